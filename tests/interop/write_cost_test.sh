#!/bin/bash
# The bytes that an 8+2 array writes to its members for each byte of fio's.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

# expect_cost LIMIT FIO_OPTION... The labels, the log and the final flush all count.
expect_cost() {
    local cost
    start
    run_fio "${@:2}"
    nbdcopy --flush /dev/null "$uri"  # fio does not wait for a flush at its end.
    cost=$(status '.member_bytes_written / .client_bytes_written')
    expect "$(status .state)" healthy
    stop
    printf '%.3f  %s\n' "$cost" "${*:2}"
    jq -en "$cost >= 1.25 and $cost <= $1" >/dev/null || fail "the limit is $1"
}

# trim SIZE, from the volume's start.
trim() {
    start
    run_fio --rw=trim --bs="$1" --size="$1"
    stop
}

# Members of 64 GiB, since the size of the log and of a region depend on theirs.
make_array() {
    need jq nbdcopy
    need_fio
    make_files d 10 64G
}

test_bounds() {
    local request
    make_array
    quietly gfraid create tank --parity 2 "${disks[@]}"
    serve_by_nbd 'shards = 2'
    # Unused space skips the log, whether it is new or trimmed.
    expect_cost 1.30 --rw=write --bs=1M --iodepth=32 --size=128M
    expect_cost 1.30 --rw=write --bs=4k --iodepth=1 --offset=128M --size=128M
    for request in 4k 1M; do
        trim 128M
        expect_cost 1.30 --rw=write --bs=$request --iodepth=32 --size=128M
    done
    # From here on the streams go over used space.
    # At worst each stripe has a commit to itself, with a header and a seal: 1.25 * (2 + 2 / 16).
    expect_cost 2.70 --rw=write --bs=4k --iodepth=1 --size=128M
    expect_cost 2.70 --rw=write --bs=1M --iodepth=32 --size=128M
    expect_cost 6.3 --rw=randwrite --bs=4k --iodepth=32 --size=8G --io_size=64M --norandommap
    configure 'consistency = "fast"'
    for request in 4k 12k 64k 128k 516k 1M; do
        expect_cost 1.30 --rw=write --bs=$request --iodepth=1 --size=128M
    done
    for request in 4k 1M; do
        expect_cost 1.30 --rw=write --bs=$request --iodepth=32 --size=128M
    done
}

# Nearly every write is to a region of its own, and the label is at its largest. The members are
# on tmpfs, since ext4 sets aside megabytes for each such write, and soon has no space left.
test_large_volume() {
    local folder scattered=(--rw=randwrite --bs=4k --iodepth=32 --norandommap)
    need jq nbdcopy
    need_fio
    (($(df --output=avail -BM /dev/shm | tr -dc 0-9) >= 512)) || skip "/dev/shm is too small"
    folder=$(mktemp -d /dev/shm/gfraid-cost.XXXXXX)
    at_exit rm -rf "$folder"
    make_files "$folder/d" 10 13T
    quietly gfraid create tank --parity 2 --no-checksums "${disks[@]}"
    serve_by_nbd 'shards = 2'
    expect_cost 6.5 "${scattered[@]}" --io_size=64M

    # Each write then changes a page of checksums, which has two copies. The first in a unit changes
    # all of that unit's pages. fio chooses the same places each time.
    quietly gfraid destroy tank --force
    quietly gfraid create tank --parity 2 "${disks[@]}"
    serve_by_nbd 'shards = 2'
    expect_cost 25 "${scattered[@]}" --io_size=16M
    expect_cost 8.5 "${scattered[@]}" --io_size=16M
}

kernel_count() {
    local disk fields sectors=0
    for disk in "${disks[@]}"; do
        read -ra fields <"/sys/block/${disk#/dev/}/stat"
        sectors=$((sectors + fields[6]))
    done
    echo $((sectors * 512))
}

counts_agree() { [[ $(status .member_bytes_written) == $(($(kernel_count) - $1)) ]]; }

test_counter() {
    local slot before
    need_loop_devices
    make_array
    for slot in "${!disks[@]}"; do
        disks[slot]=$(losetup --find --show "${disks[slot]}") || skip "no loop device is free"
        at_exit losetup --detach "${disks[slot]}"
    done
    create 2
    before=$(kernel_count)
    start
    run_fio --rw=write --bs=128k --size=32M
    run_fio --rw=randwrite --bs=4k --iodepth=32 --size=64M --io_size=8M --end_fsync=1
    expect "$(status .client_bytes_written)" $((40 * mib))
    eventually counts_agree "$before"
}

main "$@"
