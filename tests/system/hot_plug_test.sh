#!/bin/bash
# Under systemd and udev: disks that are pulled and put back, an address that comes late, and swap.
#
# Usage: hot_plug_test.sh PACKAGE
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

driver=/sys/bus/virtio/drivers/virtio_blk
volume=/dev/gfraid/tank

is() { [[ $({ gfraid status tank --json || :; } | jq "$1") == true ]]; }

# pull SLOT and put_back SLOT. The disk may come back under another name.
pull() { echo "${devices[$1]}" >$driver/unbind; }
put_back() { echo "${devices[$1]}" >$driver/bind; }

set_up() {
    local name
    install_package
    for name in vd{a..e}; do devices+=("$(basename "$(realpath "/sys/block/$name/device")")"); done
    gfraid create tank --parity 3 /dev/vd[a-e] >/dev/null
    gfraid set tank wait_for_members_seconds=1 cache_size=48M backend=cpu
    gfraid start tank
    mkfs.ext4 -q $volume
    mount $volume /mnt
}

# One of md's members, and a dedicated parity.
disks_return_under_load() {
    local writer
    head -c 2M /dev/urandom >/run/data
    (while [[ ! -e /run/enough ]]; do dd if=/run/data of=/mnt/file bs=64k conv=fsync status=none; done) &
    writer=$!
    pull 1
    pull 4
    eventually is '.can_lose == 1'
    put_back 1
    put_back 4
    eventually is '.state == "healthy" and .clients == [{"kind": "mount", "name": "/mnt"}]'
    touch /run/enough
    wait $writer
    umount /mnt
    gfraid scrub tank --check-only --wait
}

it_starts_when_its_disks_come() {
    local slot
    gfraid stop tank
    for slot in 0 1 2 3; do pull $slot; done
    refused "needs 2 of its 5 members" gfraid start tank
    for slot in 0 1 2 3; do put_back $slot; done
    eventually is '.state == "healthy"'
    mount $volume /mnt
    cmp /run/data /mnt/file
    umount /mnt
}

# The guest has no network, so the address can only be one of its loopback device.
it_listens_on_an_address_that_comes_later() {
    gfraid set tank nbd_tcp_address=192.0.2.1:10809
    busybox ip link set lo up
    busybox ip address add 192.0.2.1/32 dev lo
    expect "$(nbdinfo --size nbd://192.0.2.1)" "$(blockdev --getsize64 $volume)"
}

a_stop_waits_for_swapoff() {
    mkswap $volume &>/dev/null
    swapon $volume
    systemctl stop --no-block gfraid@tank
    eventually journalctl --quiet --unit gfraid@tank --grep 'waits up to 5 minutes for swapoff'
    head -c 4k $volume >/dev/null
    swapoff $volume
    eventually is '.stopped_cleanly'
}

in_guest() {
    devices=()
    step set_up
    step disks_return_under_load
    step it_starts_when_its_disks_come
    step it_listens_on_an_address_that_comes_later
    step a_stop_waits_for_swapoff
}

on_host() {
    take_package "$1"
    truncate -s 12M t{0..4}
    boot "t0 t1 t2 t3 t4" ublk -- in_guest
}

if [[ $1 == --in-guest ]]; then "${@:2}"; else on_host "$1"; fi
