#!/bin/bash
# The block device under a real kernel, on a volume in memory.
#
# Usage: device_test.sh SERVE_MEMORY ublk|nbd [IN_VM_OPTION]...
#
# The driver named is the one that the kernel is expected to offer first.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
serve_memory=$1 driver=$2
source_root=$(realpath "$(dirname "$0")/../..")

if [[ ${3-} != --in-guest ]]; then
    share=$(mktemp -d)
    trap 'rm -rf "$share"' EXIT
    "$source_root/tools/in-vm" --share "$share" --timeout 400 "${@:3}" -- \
        "$(realpath "$0")" "$(realpath "$serve_memory")" "$driver" --in-guest
    exit
fi

device=/dev/gfraid/tank
mib=$((1024 * 1024))
cd /dev/shm

fail() { echo "FAILED: $*" >&2; exit 1; }
expect() { [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"; }
refuse() { if "$@" 2>/dev/null; then fail "line ${BASH_LINENO[0]}: '$*' worked"; fi; }
eventually() {
    for _ in {1..300}; do "$@" && return; sleep 0.1; done
    fail "line ${BASH_LINENO[0]}: '$*' never held"
}
gone() { [[ ! -e $1 && ! -L $1 ]]; }
kernel_name() { basename "$(realpath "$1")"; }
queue() { cat "/sys/block/$(kernel_name $device)/queue/$1"; }
has_udev() { [[ -S /run/udev/control ]]; }

# start NAME [read-only] sets $pid, and $output to a descriptor on what it prints.
start() {
    local line
    exec {output}< <(exec "$serve_memory" auto "$@")
    pid=$!
    read -r -u "$output" line
    expect "$line" ready
    if has_udev; then udevadm settle; fi
}
ask() { kill "-$1" "$pid"; head -n 1 <&"$output"; }
stop() { kill "$pid"; wait "$pid"; }
put() { dd of=$device status=none oflag=direct "$@"; }
get() { dd if=$device status=none iflag=direct "$@"; }

test_limits() {
    [[ $(kernel_name $device) == "$driver"* ]] || fail "the device is $(kernel_name $device)"
    expect "$(blockdev --getsize64 --getss --getro $device | xargs)" "$((128 * mib)) 512 0"
    expect "$(queue write_cache) $(queue fua)" "write back 1"
    [[ $driver == ublk ]] || return 0
    expect "$(blockdev --getpbsz --getiomin --getioopt $device | xargs)" "4096 65536 524288"
}

test_requests() {
    head -c $((9 * mib)) /dev/urandom >data
    expect "$(ask USR2)" "false false"
    sync $device
    expect "$(ask USR2)" "true false"
    put if=data bs=4096 count=1 oflag=dsync
    expect "$(ask USR2)" "true true"
    put if=data bs=3M seek=512 oflag=seek_bytes
    get bs=3M count=3 skip=512 iflag=skip_bytes | cmp - data
    refuse get bs=1M skip=100 count=1 of=/dev/null
    refuse put bs=1M seek=100 count=1 if=data
    fallocate --zero-range --offset 4096 --length 8192 $device
    get bs=4096 skip=1 count=2 | cmp - <(head -c 8192 /dev/zero)
}

test_file_system() {
    mkfs.ext4 -q -L pool $device 64M
    if has_udev; then
        eventually systemctl -q is-active dev-gfraid-tank.device
        eventually test /dev/disk/by-label/pool -ef $device
        udevadm settle
    fi
    expect "$(ask USR1)" free
    mount $device mnt
    expect "$(ask USR1)" "in use"
    cp data mnt
    fstrim mnt
    kill -STOP "$pid"
    kill -CONT "$pid"
    umount mnt
    mount $device mnt
    cmp data mnt/data
}

# One read is inside the daemon when it dies, and writes are queued up to and beyond its socket.
test_kill() {
    local reader writer old
    old=$(kernel_name $device)
    get bs=1M skip=110 count=1 of=/dev/null 2>/dev/null &
    reader=$!
    eventually grep -qv '^ *0 ' "/sys/block/$old/inflight"
    kill -STOP "$pid"
    put if=/dev/zero bs=24M seek=3 count=1 2>/dev/null &
    writer=$!
    eventually grep -qv ' 0$' "/sys/block/$old/inflight"
    kill -KILL "$pid"
    refuse wait "$reader"
    refuse wait "$writer"
    refuse dd if=data of=mnt/more conv=fsync

    start tank
    [[ $(kernel_name $device) != "$old" ]] || fail "$old is alive again under its old mount"
    get bs=4096 count=1 of=/dev/null
    if has_udev; then eventually systemctl -q is-active dev-gfraid-tank.device; fi
    umount mnt
    eventually gone "/sys/block/$old/pid"
}

test_stop() {
    local name
    name=$(kernel_name $device)
    stop
    eventually gone $device
    eventually gone "/sys/block/$name/pid"
    if has_udev; then eventually eval '! systemctl -q is-active dev-gfraid-tank.device'; fi
}

mkdir mnt
if has_udev; then
    mkdir -p /run/udev/rules.d
    cp "$source_root/systemd/61-gfraid-device.rules" /run/udev/rules.d
    udevadm control --reload
fi

start bystander read-only
bystander=$pid
start tank
refuse "$serve_memory" auto tank
for step in limits requests file_system kill stop; do
    echo "testing $step"
    "test_$step"
done

device=/dev/gfraid/bystander pid=$bystander
expect "$(blockdev --getro $device)" 1
refuse put if=data bs=4096 count=1
get bs=4096 count=1 of=/dev/null
stop
expect "$(find /dev -name 'ublk[bc]*' -o -name '*.claim')" ""
echo passed
