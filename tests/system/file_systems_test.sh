#!/bin/bash
# File systems on an 8+3 array that systemd runs, while members fail, memory runs short and the
# daemon is killed.
#
# Usage: file_systems_test.sh PACKAGE ublk|nbd
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

readonly memory_mib=256 device=/dev/gfraid/tank tree=/run/tree
readonly virtio=/sys/bus/virtio/drivers/virtio_blk
members=(/dev/vd{a..k})

# make_array OPTION... DEVICE...
make_array() {
    gfraid create tank "$@" >/dev/null
    printf '%s\n' 'cache_size = "40 MiB"' 'wait_for_members_seconds = 0' >>/etc/gfraid/tank.toml
    gfraid start tank
}

refuse_a_second_daemon() {
    refused "already running" gfraidd tank
    GFRAID_RUN_DIR=/run/elsewhere refused "in use" gfraidd tank
}

check_file_system() {
    case $1 in
    ext4) e2fsck -fn $device ;;
    xfs) xfs_repair -n $device ;;
    esac &>fsck.log || fail "$(<fsck.log)"
}

# Round after round until the file `enough` appears. A round ends only when it has read back all that
# it wrote, so what is verified does not depend on the machine's speed.
write_and_verify() {
    local round=0
    while :; do
        fio --name=load --filename=/mnt/load --size=2M --rw=randwrite --bsrange=4k-256k --direct=1 \
            --ioengine=libaio --iodepth=4 --fsync=16 --verify=crc32c --verify_backlog=8 \
            --verify_fatal=1 --randseed=$((++round)) --rate=,512k --max-jobs=2 --aux-path=/run \
            --output=fio.log || fail "$(<fio.log)"
        grep -q 'READ: bw=.*io=2048KiB' fio.log || fail "fio did not verify it all: $(<fio.log)"
        [[ ! -e /run/enough ]] || return 0
    done
}

start_fio() {
    rm -f /run/enough
    write_and_verify &
    fio=$!
    eventually test -s /mnt/load
}

finish_fio() {
    touch /run/enough
    wait "$fio"
}

has_failed() { [[ $(gfraid status tank) == *"can lose $1"* ]]; }

# The first is unplugged without warning. All three come back blank.
lose_and_rebuild() {
    local plug
    plug=$(basename "$(realpath "/sys/block/${members[$1]#/dev/}/device")")
    echo "$plug" >$virtio/unbind
    cp -r $tree /mnt/before
    sync -f /mnt
    eventually has_failed 2
    gfraid fail tank "$2" >/dev/null
    gfraid fail tank "$3" >/dev/null
    expect_state tank degraded
    cp -r $tree /mnt/during
    sync -f /mnt
    echo 1 >/proc/sys/vm/drop_caches
    diff -r $tree /mnt/before

    echo "$plug" >$virtio/bind
    members[$1]=/dev/$(ls "$virtio/$plug/block")
    local slot blanks=("${members[$1]}" "${members[$2]}" "${members[$3]}")
    for slot; do blkdiscard --force "${members[slot]}" 2>/dev/null; done
    step gfraid rebuild tank "${blanks[@]}" --wait
}

# survive_three_failures ext4|xfs SLOT SLOT SLOT
survive_three_failures() {
    case $1 in
    ext4) mkfs.ext4 -qF -b 4096 $device ;;
    xfs) TEST_DIR=1 TEST_DEV=1 QA_CHECK_FS=1 mkfs.xfs -qf $device ;;  # Else it wants 300 MiB.
    esac
    mount $device /mnt
    step start_fio
    step lose_and_rebuild "${@:2}"
    finish_fio
    expect_state tank "healthy [UUUUUUUUUUU]"
    umount /mnt
    check_file_system "$1"
    mount $device /mnt
    diff -r $tree /mnt/before
    diff -r $tree /mnt/during
    step survive_a_trim "$1"
}

used_bytes() { gfraid status tank --json | grep -oP '"used_bytes": \K\d+' || :; }
uses_at_most() { (($(used_bytes) <= $1)); }

# It is mounted. The daemon is killed after fstrim, and three members come back blank.
survive_a_trim() {
    local before slot
    head -c 8M /dev/urandom >/mnt/trimmed
    sync -f /mnt
    before=$(used_bytes)
    rm /mnt/trimmed
    mount -o remount,ro /mnt # XFS frees a file's blocks in the background.
    mount -o remount,rw /mnt
    fstrim /mnt
    eventually uses_at_most $((before - 6 * 1024 * 1024)) # Nor does it wait for its discards.
    cp -r $tree /mnt/after
    sync -f /mnt
    systemctl kill --kill-who=main --signal=KILL gfraid@tank
    eventually systemctl --quiet is-failed gfraid@tank
    umount /mnt 2>/dev/null || ! mountpoint -q /mnt # systemd may get there first.

    for slot in 1 4 8; do blkdiscard --force "${members[slot]}" 2>/dev/null; done
    gfraid start tank
    expect_state tank "can lose no member"
    mount $device /mnt
    for slot in before during after; do diff -r $tree /mnt/$slot; done
    umount /mnt
    check_file_system "$1"
    gfraid rebuild tank "${members[1]}" "${members[4]}" "${members[8]}" --wait
}

# The kernel cuts it every 4 GiB or so, in the middle of a stripe.
free_all_with_one_discard() {
    local gib
    gfraid stop tank  # The guest has memory for only one array.
    truncate -s 4G /run/thin{0..3}
    gfraid create thin --parity 1 /run/thin{0..3} >/dev/null
    echo 'cache_size = "40 MiB"' >>/etc/gfraid/thin.toml
    gfraid start thin
    for gib in 4 8; do
        dd if=/dev/urandom of=/dev/gfraid/thin bs=1M seek=$((gib * 1024 - 1)) count=2 oflag=direct status=none
    done
    blkdiscard /dev/gfraid/thin
    gfraid status thin | grep 'used  *0 B'
    gfraid stop thin
    rm /run/thin{0..3} /etc/gfraid/thin.toml
}

# On a new array, with one parity because they are slow to emulate. It is larger than memory.
write_four_times_the_memory() {
    rm /etc/gfraid/tank.toml
    make_array --parity 1 --force "${members[@]:0:5}"
    mkfs.ext4 -qF -b 4096 $device
    mount $device /mnt
    for _ in 1 2 3 4; do
        dd if=/dev/zero of=/mnt/large bs=1M count=$memory_mib conv=notrunc status=none
    done
    sync /mnt/large
    umount /mnt
}

survive_sigkill() {
    local writer
    mount $device /mnt
    refused mounted gfraid stop tank
    head -c 3M /dev/urandom >/run/kept
    dd if=/run/kept of=/mnt/kept bs=1M conv=fsync status=none
    exec {held}>/mnt/held  # Else systemd would unmount it, once the device is gone.
    while dd if=/run/kept of=/mnt/lost bs=1M conv=fsync,notrunc status=none; do :; done 2>dd.log &
    writer=$!
    eventually test -s /mnt/lost
    systemctl kill --kill-who=main --signal=KILL gfraid@tank
    wait "$writer"
    grep -E 'Input/output error|Read-only file system' dd.log
    eventually systemctl --quiet is-failed gfraid@tank
    refused "its daemon died" gfraid status tank
    exec {held}>&-
    ! mountpoint -q /mnt || umount /mnt

    gfraid start tank
    mount $device /mnt
    cmp /run/kept /mnt/kept
    diff -r $tree /mnt/during
    umount /mnt
    check_file_system ext4
}

scrub_as_the_timer_would() {
    systemctl start gfraid-scrub@tank
    gfraid status tank | grep 'scrub  *finished .*: no damage'
}

remove_package() {
    refused "gfraid stop tank" run_dpkg --remove gfraid
    gfraid stop tank
    run_dpkg --remove gfraid &>/dev/null
    [[ ! -e /usr/bin/gfraid && -e /etc/gfraid/tank.toml ]] || fail "the wrong files were removed"
}

in_guest() {
    cp -r /usr/include/linux/usb $tree
    step install_package
    step make_array --parity 3 --chunk 16K "${members[@]}"
    expect_driver tank "$1"
    step refuse_a_second_daemon
    [[ $1 == nbd ]] || step survive_three_failures xfs 0 5 10
    step survive_three_failures ext4 2 3 7
    step survive_sigkill
    step scrub_as_the_timer_would
    step free_all_with_one_discard
    step write_four_times_the_memory
    step remove_package
}

if [[ $1 == --in-guest ]]; then
    "${@:2}"
else
    take_package "$1"
    truncate -s 84M disk{0..4}
    truncate -s 10M disk{5..10}
    boot "$(echo disk{0..10})" "$2" --memory $memory_mib -- in_guest "$2"
    ! grep -aE -A 30 'for want of the capability|Out of memory|blocked for more than' console ||
        fail "the kernel has complained"
fi
