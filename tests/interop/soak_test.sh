#!/bin/bash
# The daemon under sustained load: no wrong byte, and bounded, flat use of memory and descriptors.
#
# SOAK_SECONDS=N makes the soak longer, and SOAK_BACKEND=gpu runs it on a GPU.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

soak_seconds=${SOAK_SECONDS-15}
connections=4

export GFRAID_CORE_DUMPS=1  # Else only root may list its descriptors.

memory_kib() { awk -v key="$1:" '$1 == key { print $2 }' "/proc/$pid/status"; }
count_descriptors() { find "/proc/$pid/fd" -mindepth 1 ! -lname 'socket:*' | wc -l; }
count_sockets() { find "/proc/$pid/fd" -lname 'socket:*' | wc -l; }
has_sockets() { (($(count_sockets) == $1)); }

# Each connection writes and verifies a part of its own, over and over, until `enough` appears.
start_fio() {
    local part=$(($(status .size_bytes) / connections / mib))M
    fio --name=soak --ioengine=nbd --uri="$uri" --numjobs=$connections --size="$part" \
        --offset_increment="$part" --rw=randwrite --bssplit=4k/50:64k/30:1M/20 --iodepth=8 \
        --fsync=256 --verify=crc32c --verify_fatal=1 --verify_state_save=0 --verify_backlog=64 \
        --time_based --runtime=1d --trigger-file="$scratch/enough" --group_reporting \
        --output=fio.log &
    fio=$!
    at_exit kill "$fio"
}

finish_fio() {
    kill -0 "$fio" || fail "fio gave up: $(<fio.log)"
    touch enough
    wait "$fio" || fail "$(<fio.log)"
    grep 'READ: bw=' fio.log || fail "fio verified nothing: $(<fio.log)"
    grep 'WRITE: bw=' fio.log
}

# Up to three members fail. Each comes back as it was, to catch up, or blank.
lose_and_mend() {
    local slot lost=()
    for slot in $(shuf -i 0-10 -n $((1 + RANDOM % 3)) | sort -n); do
        quietly gfraid fail tank "$slot"
        lost+=("$(status ".members[] | select(.slot == $slot) | .path")")
        ((RANDOM % 2)) || { truncate -s 0 "${lost[-1]}" && truncate -s 24M "${lost[-1]}"; }
    done
    sleep 0.5
    quietly gfraid rebuild tank "${lost[@]}" --wait
    quietly gfraid scrub tank --wait
    expect "$(status '[.state, ([.members[].corrupt_blocks] | add)] | tostring')" '["healthy",0]'
}

test_soak() {
    local descriptors sockets cycles=0 early_kib='' late_kib
    need jq
    need_fio
    make_files d 11 24M
    quietly gfraid create tank --parity 3 "${disks[@]}"
    configure 'frontend = "nbd"' "backend = \"${SOAK_BACKEND-cpu}\"" 'shards = 2' \
        'cache_size = "64 MiB"'
    start
    pid=$(status .worker_pid)
    sleep 1  # For the daemon to close that connection.
    descriptors=$(count_descriptors) sockets=$(count_sockets)
    start_fio
    for ((SECONDS = 0; SECONDS < soak_seconds || cycles < 3; ++cycles)); do
        lose_and_mend
        kill -0 "$fio" || fail "fio gave up: $(<fio.log)"
        ((cycles > 0 && SECONDS > soak_seconds / 4)) || early_kib=$(memory_kib VmRSS)
    done
    late_kib=$(memory_kib VmRSS)
    finish_fio
    echo "$cycles cycles; resident: $early_kib KiB after a quarter of the time, $late_kib at the end"
    status '"\(.gpu_bytes) bytes coded on the GPU, \(.cpu_bytes) on the CPU"'
    ((late_kib <= early_kib + 8 * 1024)) || fail "its memory grew"
    expect "$(count_descriptors)" "$descriptors"
    eventually has_sockets "$sockets"
    echo "$descriptors descriptors and $sockets sockets, before and after"
}

# expect_peak_within CACHE_MIB
expect_peak_within() {
    local peak_mib
    pid=$(status .worker_pid)
    peak_mib=$(($(memory_kib VmHWM) / 1024))
    echo "a cache of $1 MiB: at most $peak_mib MiB resident"
    ((peak_mib <= $1 + 64)) || fail "that is more than the cache and 64 MiB"
}

# stay_within_memory CHUNK CACHE_MIB, with nearly as many clients as are let in.
stay_within_memory() {
    local crowd=(--numjobs=120 --thread --iodepth=128 --norandommap --randrepeat=0)
    make_files "$1-" 11 64M
    quietly gfraid create tank --parity 3 --chunk "$1" "${disks[@]}"
    serve_by_nbd 'shards = 8' "cache_size = \"$2 MiB\""
    start
    quietly gfraid fail tank 0
    run_fio "${crowd[@]}" --rw=randrw --bs=4k --io_size=1M
    run_fio "${crowd[@]}" --rw=randrw --bs=4M --iodepth=2 --io_size=16M
    echo -n "chunks of $1 and "
    expect_peak_within "$2"
    stop
    forget
    rm "${disks[@]}"
}

test_memory() {
    need jq
    need_fio
    stay_within_memory 4k 256
    stay_within_memory 64k 64
    stay_within_memory 1M 512
}

# The writes are scattered, so that they touch all of the map of used space.
test_pebibyte() {
    local folder began
    local job=(--rw=randwrite --bs=4k --iodepth=32 --io_size=2M --norandommap --verify=crc32c)
    need jq
    need_fio
    (($(df --output=avail -BM /dev/shm | tr -dc 0-9) >= 512)) || skip "/dev/shm is too small"
    folder=$(mktemp -d /dev/shm/gfraid-huge.XXXXXX)
    at_exit rm -rf "$folder"
    make_files "$folder/d" 10 129T
    create 2
    start
    (($(status .size_bytes) >= 1 << 50)) || fail "the array is too small"
    run_fio "${job[@]}"
    expect_peak_within 64
    stop
    began=${EPOCHREALTIME/[.,]/}
    start
    echo "It started in $(((${EPOCHREALTIME/[.,]/} - began) / 1000)) ms."
    run_fio "${job[@]}" --verify_only
    expect_peak_within 64
}

main "$@"
