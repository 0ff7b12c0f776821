#!/bin/bash
# File systems stay mounted, and under writes, while systemd's daemon loses workers and is reloaded.
#
# Usage: takeover_test.sh PACKAGE ublk|nbd KILLS RELOADS FILE_SYSTEM...
#
# Each file system takes that many, half of them with the array whole and half degraded.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

readonly device=/dev/gfraid/tank tree=/run/tree members=(/dev/vd{a..e})

field() { { gfraid status tank --json || :; } | grep -m1 -oP "\"$1\": \K\d+"; }
is_replaced() { [[ $(field worker_pid) != "$1" ]]; }

# fio's writes are answered, never flushed, and read back. The copies go through the page cache.
write_and_verify() {
    local round=0
    until [[ -e /run/enough ]]; do
        fio --name=load --filename=/mnt/load --size=6M --rw=randwrite --bsrange=4k-1m --direct=1 \
            --ioengine=libaio --iodepth=8 --verify=crc32c --verify_fatal=1 --thread --max-jobs=2 \
            --randseed=$((++round)) --aux-path=/run --output=/run/fio.log &
        interrupt_until_it_ends $! || fail "$(</run/fio.log)"
        rm -rf /mnt/copy
        cp -r $tree /mnt/copy
        sync -f /mnt
    done
}

interrupt_until_it_ends() {
    while kill -STOP "$1" && kill -CONT "$1"; do sleep 0.2; done 2>/dev/null
    wait "$1"
}

# disturb KILLS RELOADS
disturb() {
    local turn worker
    for ((turn = 0; turn < $1; ++turn)); do
        worker=$(field worker_pid)
        sleep 0.$((RANDOM % 10))
        kill -KILL "$worker"
        eventually is_replaced "$worker"
    done
    for ((turn = 0; turn < $2; ++turn)); do
        sed -i "s/^shards = .*/shards = $((1 + turn % 2))/" /etc/gfraid/tank.toml
        systemctl reload gfraid@tank
    done
}

# survive ext4|xfs|btrfs KILLS RELOADS
survive() {
    local restarts writer
    case $1 in
    ext4) mkfs.ext4 -qF -b 4096 $device ;;
    xfs) TEST_DIR=1 TEST_DEV=1 QA_CHECK_FS=1 mkfs.xfs -qf $device ;;  # Else it wants 300 MiB.
    btrfs) mkfs.btrfs -qf $device >/dev/null ;;
    esac
    mount $device /mnt
    restarts=$(field worker_restarts)
    rm -f /run/enough
    write_and_verify &
    writer=$!
    eventually test -s /mnt/load

    step disturb $(($2 / 2)) $(($3 / 2))
    gfraid fail tank 1 >/dev/null
    step disturb $(($2 - $2 / 2)) $(($3 - $3 / 2))
    expect_state tank degraded
    touch /run/enough
    wait $writer
    expect "$(field worker_restarts)" $((restarts + $2))

    echo 3 >/proc/sys/vm/drop_caches
    diff -r $tree /mnt/copy
    umount /mnt
    case $1 in
    ext4) e2fsck -fn $device ;;
    xfs) xfs_repair -n $device ;;
    btrfs) btrfs check --check-data-csum $device ;;
    esac &>fsck.log || fail "$(<fsck.log)"
    gfraid add tank "${members[1]}" --wait >/dev/null
    gfraid scrub tank --check-only --wait | grep 'no damage'
}

# More requests than the driver has tags, and none of them answered.
survive_a_full_queue() {
    local worker
    worker=$(field worker_pid)
    kill -STOP "$worker"
    fio --name=deep --filename=$device --size=8M --rw=randread --direct=1 --ioengine=libaio \
        --iodepth=512 --number_ios=512 --thread --max-jobs=2 --output=/run/fio.log &
    eventually grep -qE '^ *1[0-9]{2} ' "/sys/block/$(basename "$(realpath $device)")/inflight"
    kill -KILL "$worker"
    wait $! || fail "$(</run/fio.log)"
}

keep_the_members_between_workers() {
    local supervisor worker
    supervisor=$(field pid) worker=$(field worker_pid)
    kill -STOP "$supervisor"
    kill -KILL "$worker"
    eventually grep -q zombie "/proc/$worker/status"
    refused busy wipefs --all "${members[0]}"
    kill -CONT "$supervisor"
    expect_state tank healthy
}

upgrade_under_a_mount() {
    local worker
    mount $device /mnt
    worker=$(field worker_pid)
    install_package
    is_replaced "$worker" || fail "the upgrade has reloaded nothing"
    expect "$(readlink "/proc/$(field worker_pid)/exe")" "$(realpath "$(command -v gfraidd)")"
    cp -r $tree /mnt/upgraded
    sync -f /mnt
}

hear_of_a_restart_under_a_mount() {
    exec {held}>/mnt/held  # Else systemd would unmount it, once the device is gone.
    systemctl restart gfraid@tank
    gfraid status tank | grep '/mnt is on a dead device'
    journalctl --quiet --priority err --unit gfraid@tank | grep 'is stopping while .* is mounted'
    exec {held}>&-
    ! mountpoint -q /mnt || umount /mnt
}

# With the keeper, which would have failed the requests.
fail_requests_once_every_process_is_killed() {
    exec {held}<$device
    systemctl kill --signal=KILL gfraid@tank
    eventually systemctl --quiet is-failed gfraid@tank
    expect "$(timeout 60 dd iflag=direct bs=4k count=1 status=none <&$held 2>/dev/null | wc -c)" 0
    exec {held}<&-
}

in_guest() {
    local file_system
    cp -r /usr/include/linux/usb $tree
    step install_package
    gfraid create tank --parity 1 "${members[@]}" >/dev/null
    printf '%s\n' 'cache_size = "48 MiB"' 'shards = 2' >>/etc/gfraid/tank.toml
    gfraid start tank
    expect_driver tank "$1"
    for file_system in "${@:4}"; do step survive "$file_system" "$2" "$3"; done
    step survive_a_full_queue
    step keep_the_members_between_workers
    ! dmesg | grep -E "I/O error|WARNING:|BUG:" || fail "the kernel has complained"
    step upgrade_under_a_mount
    step hear_of_a_restart_under_a_mount
    step fail_requests_once_every_process_is_killed
}

if [[ $1 == --in-guest ]]; then
    "${@:2}"
else
    take_package "$1"
    truncate -s 64M disk{0..4}
    boot "$(echo disk{0..4})" "$2" --timeout $((900 + 20 * ($3 + $4) * ($# - 4))) -- in_guest "${@:2}"
fi
