#!/bin/bash
# What the commands do with block devices, under a real kernel: `import` and a degraded start read
# every disk there is, so this never runs on the host.
#
# Usage: block_devices_test.sh PROGRAM_FOLDER
set -euo pipefail
programs=$(realpath "$1")
PATH=$programs:$PATH:/usr/sbin:/sbin

if [[ ${2-} != --in-guest ]]; then
    share=$(mktemp -d)
    trap 'rm -rf "$share"' EXIT
    disks=()
    for name in a b c d; do
        truncate -s 16M "$share/$name"
        disks+=(--disk "$share/$name")
    done
    "$(dirname "$0")/../../tools/in-vm" --share "$share" --timeout 400 "${disks[@]}" -- \
        "$(realpath "$0")" "$programs" --in-guest
    exit
fi

cd /dev/shm
export GFRAID_CONFIG_DIR=$PWD/config GFRAID_RUN_DIR=$PWD/run
config=$GFRAID_CONFIG_DIR/tank.toml

# expect STATUS TEXT COMMAND...
expect() {
    local status=0 output
    output=$("${@:3}" 2>&1) || status=$?
    [[ $status == "$1" && $output == *"$2"* ]] && return
    echo "FAILED: line ${BASH_LINENO[0]}: '${*:3}' gave $status: $output" >&2
    exit 1
}
create() { gfraid create tank --parity 1 "$@"; }

test_overlap_and_use() {
    local loop
    # One partition, from 1 MiB to the end.
    printf '\x83\0\0\0\0\x08\0\0\0\x78' | dd of=/dev/vda bs=1 seek=450 status=none
    printf '\x55\xaa' | dd of=/dev/vda bs=1 seek=510 status=none conv=fsync
    blockdev --rereadpt /dev/vda
    expect 2 overlap create --force /dev/vda /dev/vda1 /dev/vdb
    expect 2 'dos partition table' create /dev/vda /dev/vdb /dev/vdc

    truncate -s 16M file
    loop=$(losetup --find --show file)
    expect 2 overlap create --force file "$loop" /dev/vdb
    expect 2 "in use by $loop" create --force file /dev/vdb /dev/vdc
    losetup --detach "$loop"

    mkfs.ext4 -q /dev/vda1
    mount /dev/vda1 /mnt
    expect 2 'in use' create --force /dev/vda /dev/vdb /dev/vdc
    umount /mnt
}

test_stable_names_and_import() {
    mkdir -p /dev/disk/by-id
    ln -s ../../vdb /dev/disk/by-id/ata-B
    expect 0 Created create --force /dev/vda /dev/vdb /dev/vdc
    expect 0 '' test ! -e /sys/block/vda/vda1
    expect 0 /dev/disk/by-id/ata-B cat "$config"
    rm "$config"
    expect 0 'found 3 devices' gfraid import
    echo 'backend = "cpu"' >>"$config"

    sed -i s,/dev/vdc,/dev/vdz, "$config"
    expect 0 'healthy [UUU]' gfraid start tank
    expect 0 /dev/vdc cat "$config"
}

test_a_mounted_volume() {
    mkfs.ext4 -q /dev/gfraid/tank
    expect 2 'volume of tank itself' gfraid add tank /dev/gfraid/tank --force
    mount /dev/gfraid/tank /mnt
    expect 2 mounted gfraid stop tank
    umount /mnt
    expect 0 'healthy [UUU]' gfraid replace tank 0 /dev/vdd --wait
    expect 0 stopped gfraid stop tank
}

test_md_has_taken_the_members() {
    mdadm --assemble --readonly /dev/md0 /dev/vd[b-d]
    expect 2 'mdadm --stop /dev/md0' gfraid start tank
    mdadm --stop /dev/md0
}

test_late_disks() {
    local driver=/sys/bus/virtio/drivers/virtio_blk device
    device=$(basename "$(realpath /sys/block/vdc/device)")
    echo "$device" >$driver/unbind
    (
        until grep -q 'waiting up to' run/tank/gfraidd.log; do sleep 0.1; done
        echo "$device" >$driver/bind
    ) &
    expect 0 'healthy [UUU]' gfraid start tank
    gfraid stop tank

    echo "$device" >$driver/unbind
    echo 'wait_for_members_seconds = 1' >>"$config"
    expect 0 'degraded [UU_]' gfraid start tank
    gfraid stop tank
}

test_files_that_cannot_have_holes() {
    local written
    mount -t ramfs ramfs /mnt
    truncate -s 8M /mnt/{a,b,c}
    gfraid create thick --parity 1 /mnt/{a,b,c}
    gfraid start thick
    gfraid wait thick
    blkdiscard /dev/gfraid/thick
    written=$(gfraid status thick --json | jq .member_bytes_written)
    expect 0 '' test "$written" -lt $((4 << 20))
    gfraid stop thick
}

# Sectors that a disk has been sent: field 7 counts writes, and field 14 discards.
sectors() { awk -v field="$2" '{ print $field }' "/sys/block/${1#/dev/}/stat"; }

# Like many, they offer WRITE SAME too, which would write every block.
test_disks_that_have_only_unmap() {
    local disks before
    modprobe sd_mod
    modprobe scsi_debug add_host=3 per_host_store=1 dev_size_mb=32 lbpu=1 delay=0
    until [[ -e /dev/sdc ]]; do sleep 0.1; done
    disks=(/dev/sd{a..c})
    expect 0 writesame cat /sys/block/sda/device/scsi_disk/*/zeroing_mode
    expect 0 'only Linux md needs' gfraid create unmap --parity 1 "${disks[@]}"
    expect 0 '' test "$(sectors /dev/sda 7)" -lt $((8 * 2048))
    echo 'task_rate_limit = "1 KiB/s"' >>"$GFRAID_CONFIG_DIR/unmap.toml"
    expect 0 'can lose 1 member' gfraid start unmap
    gfraid pause unmap

    dd if=/dev/urandom of=/dev/gfraid/unmap bs=1M count=4 oflag=direct conv=fsync status=none
    before=$(sectors /dev/sda 14)
    blkdiscard --force --length 4M /dev/gfraid/unmap
    expect 0 '' cmp --bytes=4M /dev/gfraid/unmap /dev/zero
    gfraid stop unmap
    expect 0 '' test $(($(sectors /dev/sda 14) - before)) -ge $((2 * 2048))
}

modprobe --all loop ext4 raid456
test_overlap_and_use
test_stable_names_and_import
test_a_mounted_volume
test_md_has_taken_the_members
test_late_disks
test_files_that_cannot_have_holes
test_disks_that_have_only_unmap
