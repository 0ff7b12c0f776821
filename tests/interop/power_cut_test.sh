#!/bin/bash
# Power cuts under a real kernel, while two arrays take random writes. After each, the host reads
# them with none and with m members lost; and in the end md reads them with none lost.
#
# A member is a loop device, whose cache in the guest's memory holds all that is not flushed, over
# dm-delay, which makes it slow, over a disk of the guest. POWER_CUTS=N asks for more cuts.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/interop/md.sh
source "$(dirname "$0")/md.sh"

cuts=${POWER_CUTS-2}
# Data members, parities and consistency.
arrays=(4-2-fast 3-3-strict)
chunk_bytes=16384
member_sectors=$((6 * 2048))

# Sets `k`, `m`, `consistency`, `stripe_bytes`, and `disks` to its files in the folder named.
describe() {
    IFS=- read -r k m consistency <<<"$1"
    stripe_bytes=$((k * chunk_bytes))
    disks=("$2/$1"/d?)
}

make_array() {
    describe "$1" .
    mkdir "$1"
    make_files "$1/d" $((k + m)) $((member_sectors * 512))
    create "$m" --chunk $chunk_bytes
    start
    fill
    stop
    forget
    mv data "$1/before"
}

cut_power() {
    local array disk kept options=(--disk canary)
    rm -f canary
    truncate -s $((member_sectors * 512)) canary
    for array in "${arrays[@]}"; do
        for disk in "$array"/d?; do options+=(--disk "$disk"); done
    done
    in_vm "${options[@]}" -- write_until_cut "$1" $((${#options[@]} / 2)) 2>guest.log &&
        fail "the power stayed on"
    (($? != 77)) || skip "$(<guest.log)"
    kept=$(tr -d '\0' <canary)
    [[ $kept == flushed ]] || fail "the cut kept '$kept', not just what was flushed: $(<guest.log)"
}

# judge_without FOLDER EXCUSED_STRIPE_BYTES SLOT... recovers a copy of `disks` in the real daemon.
judge_without() {
    local slot left=("${disks[@]}")
    for slot in "${@:3}"; do unset "left[$slot]"; done
    rm -rf copy && mkdir copy && cp "${left[@]}" copy
    quietly gfraid import copy/*
    serve_by_nbd 'cache_size = "40 MiB"'
    start
    # Where stripes skipped the log, nothing vouches for the parity.
    (($2 == 0)) || refused 'not checked' gfraid scrub tank --trust-parity --wait
    nbdcopy "$uri" after
    stop
    forget
    echo -n "$1, without slots '${*:3}': "
    witness judge "$1/history" "$1/before" after "$2"
}

# judge_cut ARRAY CUT
judge_cut() {
    local first excused=0 folder=cut$2/$1
    cp -r "$1" "$folder"
    describe "$1" "cut$2"
    judge_without "$folder" 0
    mv after "$1/before"
    [[ $consistency == strict ]] || excused=$stripe_bytes
    for ((first = 0; first <= k; ++first)); do
        # shellcheck disable=SC2046  # a word for each slot
        judge_without "$folder" "$excused" $(seq "$first" $((first + m - 1)))
    done
}

test_power_cuts() {
    local array cut folder
    need mdadm dmsetup losetup jq nbdcopy
    for array in "${arrays[@]}"; do make_array "$array"; done
    for ((cut = 1; cut <= cuts; ++cut)); do
        step cut_power $cut
        mkdir "cut$cut"
        for array in "${arrays[@]}"; do judge_cut "$array" $cut; done
    done
    step in_vm -- read_with_md "$cuts"
    for folder in cut*/*; do
        echo -n "$folder, through md: "
        witness judge "$folder/history" "$folder/before" "$folder/from-md" 0
    done
}

# The rest runs in the guests.

# make_slow_disks COUNT makes /dev/dm-N of the guest's disks, each with its own delay for writes.
make_slow_disks() {
    local number disk tables='' letters=({a..z})
    for ((number = 0; number < $1; ++number)); do
        disk=/dev/vd${letters[number]}
        tables+="slow$number,,$number,,0 $member_sectors delay $disk 0 0 $disk 0 $((4 + RANDOM % 29));"
    done
    dmsetup --noudevsync create --concise "${tables%;}"
}

# Sets `member` to a device with a volatile cache, on the next slow disk.
make_member() {
    member=$(losetup --find --show "/dev/dm-$disks_taken")
    ((++disks_taken))
}

start_array() {
    local slot
    describe "$1" "$share"
    for slot in "${!disks[@]}"; do
        make_member
        disks[slot]=$member
    done
    export GFRAID_CONFIG_DIR=$scratch/$1/config GFRAID_RUN_DIR=$scratch/$1/run
    quietly gfraid import "${disks[@]}"
    serve_by_nbd 'shards = 2' 'cache_size = "36 MiB"' "consistency = \"$consistency\""
    start
    quietly gfraid wait tank
    quietly gfraid status tank
}

has_history() { [[ -e $1 ]] && (($(wc -c <"$1") > 12000)); }

# write_until_cut SEED DISK_COUNT
write_until_cut() {
    local array canary client clients=()
    RANDOM=$1 disks_taken=0
    modprobe -a dm-delay loop
    echo 360000 >/proc/sys/vm/dirty_writeback_centisecs # Only a flush empties a cache.
    make_slow_disks "$2"
    make_member
    canary=$member
    for array in "${arrays[@]}"; do start_array "$array"; done
    for array in "${arrays[@]}"; do
        describe "$array" "$share"
        rm -f "$share/$array/history"
        witness record "$share/$array/history" "$array/run/tank/nbd.sock" "$stripe_bytes" "$RANDOM" &
        clients+=($!)
    done
    for array in "${arrays[@]}"; do eventually has_history "$share/$array/history"; done

    # The host must find the first word, and not the second.
    printf flushed | dd of="$canary" bs=4096 conv=sync,fsync oflag=direct status=none
    printf cached | dd of="$canary" bs=4096 seek=1 conv=sync oflag=direct status=none
    for client in "${clients[@]}"; do kill -0 "$client"; done
    echo b >/proc/sysrq-trigger
}

read_with_md() {
    local folder slot members disks_taken=0
    modprobe raid456
    modprobe brd rd_nr=$(($1 * 16)) rd_size=$((member_sectors / 2))
    for folder in "$share"/cut*/*; do
        describe "${folder##*/}" "${folder%/*}"
        members=()
        for ((slot = 0; slot < k + (m < 2 ? m : 2); ++slot)); do
            members+=("/dev/ram$((disks_taken++))")
            cp "${disks[slot]}" "${members[slot]}"
        done
        md_assemble "${members[@]}"
        dd if=$md of="$folder/from-md" bs=1M status=none
        md_stop
    done
}

main "$@"
