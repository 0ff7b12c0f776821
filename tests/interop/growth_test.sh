#!/bin/bash
# Under a real kernel: md keeps off an array that grows, and takes it afterwards; and mounted file
# systems grow into the new space.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/interop/md.sh
source "$(dirname "$0")/md.sh"

volume=/dev/gfraid/tank

test_growth() {
    need mdadm jq mkfs.ext4 mkfs.xfs
    in_vm --memory 1536 -- in_guest
}

# The rest runs in the guest, whose /dev/ramN are the disks.

in_guest() {
    modprobe brd rd_nr=12 rd_size=$((192 * 1024))
    modprobe -a raid456 ublk_drv nbd ext4 xfs
    mkdir mnt
    head -c 6M /dev/urandom >data
    step md_keeps_off_and_then_reads
    step xfs_grows_while_mounted
}

# begin DRIVER MKFS makes a 2+2 of `disks`, with `data` in a mounted file system.
begin() {
    quietly gfraid create tank --parity 2 "${disks[@]:0:4}"
    configure 'frontend = "ublk"' "block_driver = \"$1\"" 'backend = "cpu"' 'cache_size = "64 MiB"'
    start
    quietly "$2" -q $volume
    mount $volume mnt
    cp data mnt/old
}

size_of_file_system() { df --block-size=1M --output=size mnt | tail -n 1; }

has_moved_some() { [[ $(status '.task.done_bytes > 0') == true ]]; }

# This kernel's ublk cannot resize a device, so that takes a restart.
md_keeps_off_and_then_reads() {
    local before
    truncate -s 16M file{0..5}
    modprobe loop
    mapfile -t disks < <(for file in file?; do losetup --find --show "$file"; done)
    begin ublk mkfs.ext4
    before=$(size_of_file_system)
    quietly gfraid limit tank 100K
    quietly gfraid grow tank "${disks[@]:4}"
    eventually has_moved_some
    umount mnt
    stop
    refused "" mdadm --assemble --run --force $md "${disks[@]}"
    mdadm --stop $md &>/dev/null || :

    start
    quietly gfraid wait tank
    if (($(blockdev --getsize64 $volume) != $(status .size_bytes))); then
        expect "$(status '.notes | any(contains("next start"))')" true
        stop
        start
    fi
    mount $volume mnt
    quietly resize2fs $volume
    (($(size_of_file_system) > before * 3 / 2)) || fail "ext4 has not grown"
    cat data data data data >mnt/new
    umount mnt
    cp $volume volume
    quietly gfraid wait tank
    stop

    md_assemble "${disks[@]}"
    expect "$(<$md_sys/raid_disks) $(<$md_sys/degraded)" "6 0"
    cmp $md volume
    md_check
    quietly e2fsck -fn $md
    md_stop
    forget
}

xfs_grows_while_mounted() {
    local before
    disks=(/dev/ram{0..4})
    begin nbd mkfs.xfs
    before=$(size_of_file_system)
    quietly gfraid grow tank "${disks[4]}"
    cp data mnt/meanwhile
    quietly gfraid wait tank
    expect "$(blockdev --getsize64 $volume)" "$(status .size_bytes)"
    quietly xfs_growfs mnt
    (($(size_of_file_system) > before * 5 / 4)) || fail "XFS has not grown"
    fallocate --length "${before// /}M" mnt/large
    cp data mnt/new
    umount mnt
    quietly xfs_repair -n $volume
    mount $volume mnt
    for file in old meanwhile new; do cmp data mnt/$file; done
    umount mnt
}

main "$@"
