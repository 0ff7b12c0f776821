#!/bin/bash
# No command writes to a disk that is in use under another name, and none takes one disk for two.
#
# Usage: second_path_test.sh PROGRAM_FOLDER FUNCTION
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"
# shellcheck source=tests/cli/fuse_disks.sh
source "$(dirname "$0")/fuse_disks.sh"

start_filled() {
    create 1
    start
    quietly gfraid wait tank
    fill
}

test_live_member() {
    need_fuse_disks
    make_files d 3 8M
    truncate -s 8M spare
    fuse_disk other d0
    fuse_disk other-spare spare
    start_filled
    refused 'second path' gfraid replace tank 1 other/disk --force
    refused 'second path' gfraid add-parity tank other/disk --force
    quietly gfraid add tank spare
    refused 'gfraid remove tank' gfraid add tank other-spare/disk --force
    quietly gfraid remove tank spare

    quietly gfraid fail tank d2
    refused 'slot 0 of the running array tank' gfraid rebuild tank other/disk --force
    fail_reads other
    refused 'cannot be read' gfraid rebuild tank other/disk --force
    heal_reads other
    expect_volume data

    # A copy falls behind the member, and a second path does not.
    cp d0 copy
    stop
    start
    refused 'second path' gfraid rebuild tank other/disk
    quietly gfraid rebuild tank copy --wait
    expect_volume data
}

test_another_array() {
    local slot
    need_fuse_disks
    make_files d 3 8M
    for slot in 0 1 2; do fuse_disk "other$slot" "d$slot"; done
    start_filled
    truncate -s 8M e0 e1 e2
    refused 'second path' gfraid create pool --parity 1 --force e0 e1 other0/disk
    refused 'second path' gfraid adopt tank --force other{0,1,2}/disk
    quietly gfraid create pool --parity 1 e0 e1 e2
    echo 'backend = "cpu"' >>config/pool.toml
    refused 'running array tank' gfraid add pool other0/disk --force
    refused 'is a member' gfraid dump --force --output other0/disk e0 e1 e2

    sed -E 's,/d([0-2])",/other\1/disk",' config/tank.toml >config/twin.toml
    at_exit gfraid stop twin
    refused 'second path' gfraid start twin
    refused 'second path' gfraid destroy twin --force
    stop
    start
    expect "$(status .state)" healthy
    expect_volume data
}

test_blank_disk() {
    need_fuse_disks
    make_files d 3 8M
    head -c 8M /dev/urandom | tee before >new
    fuse_disk other new
    refused 'two paths to one disk' gfraid create tank --parity 1 --force d0 new other/disk
    [[ ! -e config/tank.toml ]] || fail "a config was left behind"
    start_filled
    refused 'two paths to one disk' gfraid add tank --force new other/disk
    cmp before new
}

test_partitioned_disk() {
    local first second
    need_fuse_disks
    need_loop_devices
    need addpart
    truncate -s 9M whole
    fuse_disk other whole
    first=$(losetup --find --show --partscan whole)
    at_exit losetup --detach "$first"
    second=$(losetup --find --show --partscan --direct-io=on other/disk)
    at_exit losetup --detach "$second"
    addpart "$first" 1 2048 16384
    addpart "$second" 1 2048 16384
    [[ -b ${first}p1 ]] || skip "partitions get no device nodes here"

    make_files d 2 8M
    disks+=("${first}p1")
    refused 'two paths to one disk' gfraid create tank --parity 1 "${disks[@]}" "$second"
    start_filled
    refused "${second}p1 has the label" gfraid add tank --force "$second"
    expect_volume data
}

main "$@"
