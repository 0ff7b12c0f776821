#!/bin/bash
# Disks that fail their reads, or stall together: what clients get, and what the admin is told.
#
# Usage: sick_disk_test.sh PROGRAM_FOLDER FUNCTION
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"
# shellcheck source=tests/cli/fuse_disks.sh
source "$(dirname "$0")/fuse_disks.sh"

# start_filled COUNT [SETTING]... runs a 2+2 whose first slots are the fuse_disks sick0 and so on.
start_filled() {
    local slot
    need_fuse_disks
    make_files d 4 12M
    mkdir hidden  # Or the search for members would find the files themselves.
    for ((slot = 0; slot < $1; ++slot)); do
        mv "d$slot" hidden
        fuse_disk "sick$slot" "hidden/d$slot"
        disks[slot]=sick$slot/disk
    done
    create 2
    # shellcheck disable=SC2016  # the alert program expands it
    printf '#!/bin/sh\necho "$GFRAID_EVENT" >>%q\n' "$PWD/alerts" >alert
    chmod +x alert
    configure "alert_program = \"$PWD/alert\"" "${@:2}"
    start
    quietly gfraid wait tank
    fill
}

alerted() { grep -qsx "$1" alerts; }
has() { [[ $(status "$1") == "$2" ]]; }
exit_code_of_status() { gfraid status tank >/dev/null && echo 0 || echo $?; }

test_unreadable_member() {
    start_filled 1
    fail_reads sick0
    expect_volume data
    eventually alerted member_failing
    expect "$(status '[.state, .can_lose, .members[0].state, .members[0].health] | join(" ")')" \
        'degraded 1 active failing'
    expect "$(exit_code_of_status)" 1
    expect "$(status '.advice[].commands[]')" 'gfraid replace tank 0 NEW-DEVICE'
    expect "$(gfraid status --prometheus | grep -c '^gfraid_member_health.*"failing"} 1$')" 1

    heal_reads sick0
    eventually has .can_lose 2
    expect "$(status '.members[0].read_errors > 0')" true
    quietly gfraid clear tank 0
    expect "$(status '.members[0].read_errors')" 0

    truncate -s 12M spare
    quietly gfraid add tank spare
    fail_reads sick0
    expect_volume data
    eventually has '.members[0].path' "$PWD/spare"
    eventually has .can_lose 2
    expect_volume data
}

test_dead_spare() {
    start_filled 0
    truncate -s 12M hidden/spare
    fuse_disk spare hidden/spare
    quietly gfraid add tank spare/disk
    fail_reads spare
    quietly gfraid scrub tank --wait
    eventually alerted spare_missing
    expect "$(exit_code_of_status)" 1

    stop
    rm alerts
    start
    eventually alerted spare_missing
    expect "$(status '.members[4].state')" missing
    expect "$(exit_code_of_status)" 1
    quietly eval "$(status '.advice[0].commands[0]')"
    expect "$(exit_code_of_status)" 0
}

# Single sectors, so that every write needs old blocks.
test_glitch_under_writes() {
    need qemu-io
    start_filled 3
    local slot writes=() writer
    for ((slot = 0; slot < 100; ++slot)); do writes+=(-c "write -P 7 $((slot * 135168)) 512"); done
    qemu-io -f raw data "${writes[@]}" >/dev/null
    for slot in 0 1 2; do fail_reads "sick$slot"; done
    qemu-io -f raw "$uri" "${writes[@]}" -c flush >/dev/null &
    writer=$!
    eventually alerted array_stalled
    for slot in 0 1 2; do heal_reads "sick$slot"; done
    wait "$writer" || fail "the writes failed"
    eventually has .can_lose 2
    expect "$(status '.lost_ranges | length')" 0
    expect_volume data
}

test_shared_stall() {
    start_filled 3 'io_deadline_seconds = 2'
    local slot writer
    for slot in 0 1 2; do hang "sick$slot"; done
    nbdcopy --flush data "$uri" &
    writer=$!
    eventually alerted array_stalled
    expect "$(status '.stall | contains("sick2/disk")')" true
    expect "$(exit_code_of_status)" 1
    unhang sick1 &
    unhang sick2
    wait "$writer" || fail "the writes failed"
    expect "$(status '[.members[].state] | join(" ")')" 'failed active active active'
    expect_volume data
}

test_fail_during_a_stop() {
    start_filled 1 'io_deadline_seconds = 900'
    local stopper
    hang sick0
    timeout 60 gfraid stop tank >/dev/null &
    stopper=$!
    eventually has '.members[0].health' slow
    quietly timeout 60 gfraid fail tank 0
    wait "$stopper" || fail "the stop did not end cleanly"
    start
    expect_volume data
}

main "$@"
