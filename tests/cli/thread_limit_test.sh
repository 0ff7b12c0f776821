#!/bin/bash
# A limit on threads is never taken for a fault of the disks.
#
# Usage: thread_limit_test.sh PROGRAM_FOLDER FUNCTION
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"

# The limit does not bind root, and counts all the threads of a user. So the programs run as a user
# who has no others, and from copies that this user can reach.
create_as_new_user() {
    need setpriv prlimit
    ((EUID == 0)) || skip "only root can become another user"
    user=$((2000000 + $$))
    mkdir bin
    cp "$programs"/gfraid{,d} bin
    make_files d 10 8M
    chown -R $user . 2>/dev/null || skip "there are too few user ids here"
    limit=1000
    quietly gfraid create tank --parity 2 "${disks[@]}"
    serve_by_nbd 'shards = 8' 'cache_size = "128 MiB"'
}

gfraid() {
    setpriv --reuid="$user" --regid="$user" --clear-groups prlimit --nproc="$limit" bin/gfraid "$@"
}

test_serving() {
    create_as_new_user
    limit=32
    start
    quietly gfraid wait tank
    fill
    sleep 6  # The kernel retires idle workers after five.
    nbdcopy --flush --request-size=4096 data "$uri" &
    while kill -0 $! 2>/dev/null; do expect "$(status .state)" healthy; done
    wait $!
    expect_volume data
    expect "$(status '[.members[] | .read_errors + .write_errors] | add')" 0
    stop
}

test_refusal() {
    create_as_new_user
    for limit in 2 4 5 6 12 20 26; do
        refused 'too few threads; raise the limit' gfraid start tank
    done
    limit=1000
    start
    expect "$(status .state)" healthy
}

main "$@"
