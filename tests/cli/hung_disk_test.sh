#!/bin/bash
# A member that hangs holds up no command. Where a command must not wait for the deadline, that is
# far longer than `answers` allows.
#
# Usage: hung_disk_test.sh PROGRAM_FOLDER FUNCTION
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"
# shellcheck source=tests/cli/fuse_disks.sh
source "$(dirname "$0")/fuse_disks.sh"

never=900

# answers TEXT COMMAND... wants the command to say TEXT, and to end, as a pipe from it would see.
answers() {
    timeout 60 cat <("${@:2}" 2>&1 || :) >answer || fail "line ${BASH_LINENO[0]}: '${*:2}' hangs"
    grep -qF -- "$1" answer || fail "line ${BASH_LINENO[0]}: '${*:2}' said: $(<answer)"
}

# start_filled DEADLINE runs a 2+2 whose slot 0 is the fuse_disk `sick`.
start_filled() {
    make_disks_with_one_on_fuse sick 4
    create 2
    configure "io_deadline_seconds = $1"
    start
    quietly gfraid wait tank
    fill
}

is_stopping() { [[ $(status '.notes[]') == *stopping* ]]; }
has_dropped_it() { [[ $(status '.members[0].failure.cause') == *'did not answer'* ]]; }
takes_back() { gfraid add tank sick/disk --wait &>/dev/null; }

test_dropped_member() {
    start_filled $never
    quietly gfraid fail tank 0
    freeze sick
    answers degraded gfraid status tank
    answers 'is failed' gfraid fail tank 1
    answers 'has stopped' gfraid stop tank
    answers 'sick/disk has not answered' gfraid status tank
    answers 'degraded [_' gfraid start tank
    expect_volume data
    answers 'has stopped' gfraid stop tank
}

test_start() {
    start_filled 3
    stop
    hang sick
    answers 'degraded [_UUU]' gfraid start tank
    expect_volume data
    unhang sick
    eventually takes_back
    expect "$(status .state)" healthy

    stop
    rm d1 d2
    hang sick
    answers 'did not start' gfraid start tank
}

test_spin_up() {
    start_filled $never
    stop
    hang sick
    answers 'sick/disk has not answered' gfraid status tank
    { sleep 3 && unhang sick; } &
    answers 'healthy [UUUU]' gfraid start tank
}

# More reads than FUSE takes at once.
test_many_reads() {
    start_filled 3
    hang sick
    answers same eval "nbdcopy --request-size=65536 '$uri' back && cmp back data && echo same"
    eventually has_dropped_it
}

test_stop() {
    start_filled 3
    printf '#!/bin/sh\ntouch %q\n' "$PWD/alerted" >alert
    chmod +x alert
    configure "alert_program = \"$PWD/alert\""
    nbdcopy data "$uri"
    freeze sick
    answers flushed eval "nbdcopy --flush data '$uri' && echo flushed"
    eventually test -e alerted
    answers 'has stopped' gfraid stop tank
    # The write that hangs may yet land, so the disk must not return by another path.
    ln hidden/d0 d0
    answers 'degraded [_UUU]' gfraid start tank
    expect_volume data
}

# Its write is still on its way when the worker dies, so nobody may serve until that has landed.
test_dead_worker() {
    start_filled $never
    head -c 1M /dev/urandom >part
    dd if=part of=data conv=notrunc status=none
    hang sick
    nbdcopy part "$uri"
    sleep 1
    kill -KILL "$(status .worker_pid)"
    ! timeout 3 nbdinfo --size "$uri" &>/dev/null || fail "it serves with an old write outstanding"
    unhang sick
    expect_volume data
    expect "$(status '"\(.state) \(.worker_restarts)"')" "healthy 1"
}

test_commands_meanwhile() {
    start_filled $never
    truncate -s 12M new
    fuse_disk newcomer new
    hang newcomer
    gfraid add tank newcomer/disk &>added &
    sleep 1
    answers healthy gfraid status tank
    answers 'is failed' gfraid fail tank 3

    hang sick
    gfraid stop tank &>stopped &
    eventually is_stopping
    eventually grep -q 'stopped while waiting' added
    unhang sick
    answers 'UUU' gfraid start tank
    eventually grep -q 'has stopped' stopped
}

main "$@"
