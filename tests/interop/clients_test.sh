#!/bin/bash
# Other people's NBD clients on an 8+3 array, whole and with three members lost.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

size=$((64 * mib))

start_array() {
    need jq
    make_files d 11 12M
    create 3
    start
}

lose_three() {
    restart_without d0 d5 d9
    expect "$(status '"\(.state) \(.can_lose)"')" "degraded 0"
}

# Random bytes around holes, which a client sends as requests to zero.
make_image() {
    head -c $size /dev/urandom >"$1"
    fallocate --punch-hole --offset $((3 * mib + 4096)) --length $((9 * mib)) "$1"
    fallocate --punch-hole --offset $((40 * mib)) --length 8192 "$1"
}

test_libnbd() {
    local ability
    need nbdinfo nbdcopy
    start_array
    expect "$(nbdinfo --size "nbd+unix:///tank?socket=$socket")" $size
    expect "$(nbdinfo --list --json "$uri" | jq -r '.exports[]."export-name"')" tank
    for ability in write flush fua zero trim multi-conn; do
        nbdinfo --can $ability "$uri" || fail "it cannot $ability"
    done

    fill
    make_image image
    nbdcopy --connections=4 --threads=4 --flush image "$uri"
    expect_volume image
    lose_three
    expect_volume image
    nbdcopy --request-size=$((32 * mib)) data "$uri"
    nbdcopy --connections=4 --threads=4 "$uri" copy
    cmp data copy
}

test_qemu() {
    need qemu-img qemu-io nbdcopy
    start_array
    expect "$(qemu-img info --output=json "$uri" | jq '."virtual-size"')" $size
    fill
    make_image image
    qemu-img convert -n -W -f raw -O raw image "$uri"
    quietly qemu-img compare -f raw -F raw image "$uri"
    quietly qemu-io -f raw -c 'write -P 7 1001 70001' -c 'read -P 7 1001 70001' "$uri"

    truncate -s 48M image
    quietly qemu-img create -f qcow2 "$uri" 48M
    qemu-img convert -n -f raw -O qcow2 image "$uri"
    lose_three
    quietly qemu-img check -f qcow2 "$uri"
    quietly qemu-img compare -f raw -F qcow2 image "$uri"
}

# expect_map TEXT gives the offset in MiB, and the state, of each extent.
expect_map() {
    expect "$(nbdinfo --map --json "$uri" | jq -r "map(\"\(.offset / $mib):\(.type)\") | join(\" \")")" "$1"
}

test_holes() {
    need nbdinfo nbdcopy qemu-img qemu-io
    start_array
    expect_map 0:3
    quietly qemu-io -f raw -c 'write -P 7 8M 4M' -c 'write -P 8 40M 4k' "$uri"
    expect_map "0:3 8:0 12:3 40:0 40.5:3"
    quietly qemu-io -f raw -d unmap -c 'discard 9M 2M' -c flush "$uri"
    quietly gfraid wait tank
    expect_map "0:3 8:0 9:3 11:0 12:3 40:0 40.5:3"

    lose_three
    expect "$(qemu-img map -f raw --output=json "$uri" | jq 'map(select(.data).length) | add')" \
        $((5 * mib / 2))
    qemu-img convert -f raw -O raw "$uri" copy
    (($(du -k copy | cut -f 1) <= 2560)) || fail "the copy is not sparse: $(du -k copy)"
    expect_volume copy
}

test_fio() {
    local job=(--rw=randwrite --bsrange=512-256k --iodepth=16 --fsync=64 --verify=crc32c
        --numjobs=4 --size=16M --offset_increment=16M)
    need_fio
    start_array
    run_fio "${job[@]}"
    lose_three
    run_fio "${job[@]}" --verify_only
    run_fio "${job[@]}" --rw=randrw --randseed=2
}

# mount_volume [COMMAND]... runs the command on the volume first.
mount_volume() {
    nbdfuse fuse/volume "$uri" &
    fuse=$!
    eventually test -e fuse/volume
    (($# == 0)) || "$@" fuse/volume
    mount -o loop fuse/volume mnt
}

unmount_volume() {
    umount mnt
    quietly e2fsck -fn fuse/volume
    eventually umount fuse
    wait "$fuse"
}

test_ext4() {
    need nbdfuse mkfs.ext4 e2fsck
    need_loop_devices
    [[ -w /dev/fuse ]] || skip "there is no FUSE here"
    mkdir fuse mnt files
    mount -t tmpfs none mnt || skip "nothing can be mounted here"
    umount mnt
    start_array
    at_exit umount --lazy fuse
    at_exit umount mnt

    cp -r "$source_root/src" files
    head -c $((20 * mib)) /dev/urandom >files/large
    mount_volume mkfs.ext4 -q
    cp -r files mnt/first
    cp -r files mnt/trimmed
    sync -f mnt
    rm -r mnt/trimmed
    sync -f mnt
    fstrim mnt
    unmount_volume

    lose_three
    mount_volume
    cp -r files mnt/second
    unmount_volume
    mount_volume
    diff -r files mnt/first
    diff -r files mnt/second
    unmount_volume
}

main "$@"
