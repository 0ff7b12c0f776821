#!/bin/bash
# Rebuild and catch-up in the real daemon, under fio.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

# expect_dump FILE SLOT... wants the volume to be the file without those of `disks`.
expect_dump() {
    local slot left=("${disks[@]}")
    for slot in "${@:2}"; do unset "left[$slot]"; done
    gfraid dump "${left[@]}" 2>log | cmp - "$1" || fail "without slots ${*:2}: $(<log)"
}

test_three_at_once() {
    local disk a b c passes=0 others=(0 2 3 4 5 7 8 9) job=(--bsrange=4k-128k --verify=crc32c)
    need jq nbdcopy
    need_fio
    make_files d 11 7M
    create 3
    configure 'task_rate_limit = "1 MiB/s"'
    start
    # Only the rebuild can put this part on the new members, since it is not written again.
    run_fio "${job[@]}" --rw=write --offset=8M
    restart_without d1 d6 d10
    for disk in d1 d6 d10; do head -c 7M /dev/urandom >$disk; done

    quietly gfraid rebuild tank d1 d6 d10
    expect "$(status '[.members[] | select(.state == "rebuilding").slot] | @sh')" "1 6 10"
    while [[ $(status .task.kind) == rebuild ]]; do
        run_fio "${job[@]}" --rw=randwrite --size=8M --iodepth=8 --randseed=$((++passes))
        run_fio "${job[@]}" --rw=write --offset=8M --verify_only
    done
    ((passes > 0)) || fail "the rebuild was over before fio began"
    expect "$(status '"\(.state) \(.can_lose)"')" "healthy 3"
    run_fio "${job[@]}" --rw=randwrite --size=8M --iodepth=8 --randseed=$passes --verify_only
    nbdcopy "$uri" data
    stop

    for a in "${others[@]}"; do
        for b in "${others[@]}"; do
            for c in "${others[@]}"; do
                if ((a < b && b < c)); then expect_dump data "$a" "$b" "$c"; fi
            done
        done
    done
}

# The volume has 10 GiB, in 321 regions, of which four are written while a member is away.
test_catch_up() {
    local member_bytes=$((1366 * mib)) written job=(--rw=write --bs=1M --size=1M --verify=crc32c
        --numjobs=4 --offset=1G --offset_increment=2G)
    need jq
    need_fio
    make_files d 10 $member_bytes
    create 2
    mkdir drawer
    mv d3 drawer
    start
    (($(status .size_bytes) >= 10240 * mib)) || fail "the array is too small"
    run_fio "${job[@]}"
    stop
    start

    mv drawer/d3 .
    quietly gfraid add tank d3 --wait
    expect "$(status '"\(.state) \(.can_lose)"')" "healthy 2"
    written=$(status .member_bytes_written)
    echo "The catch-up wrote $written bytes, to all members; one has $member_bytes."
    ((written * 100 < member_bytes * 3)) || fail "that is 3% or more"
    restart_without d0 d7
    run_fio "${job[@]}" --verify_only
}

main "$@"
