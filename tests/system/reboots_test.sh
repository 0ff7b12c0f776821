#!/bin/bash
# One machine through four boots. It has the array `tank` in fstab, the adopted array `old`, which
# runs only when it is started by hand, and an md array that is none of gfraid's business.
#
# Usage: reboots_test.sh PACKAGE
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# The host keeps a list of each file's hash.
write_file() {
    head -c 1500K /dev/urandom >"$1"
    sha256sum "$1" >>"hashes$(dirname "$1" | tr / -)"
}
check_files() { sha256sum --check --quiet "hashes${1//\//-}"; }

expect_md_to_have_only_its_own() {
    udevadm settle
    expect "$(grep '^md' /proc/mdstat | sed 's/.* : \([a-z]*\).* raid1 vd.\[0\]$/\1/')" active
}

is_mounted() { [[ $(</proc/mounts) == *" $1 "* ]]; }

# check_boot STATE
check_boot() {
    eventually is_mounted /srv/tank  # With `nofail`, the boot does not wait for it.
    expect_state tank "$1"
    check_files /srv/tank
    expect_md_to_have_only_its_own
}

check_initramfs_hook() {
    local image=/run/image
    mkdir -p $image/etc/mdadm
    mdadm --examine --scan >$image/etc/mdadm/mdadm.conf
    DESTDIR=$image /usr/share/initramfs-tools/hooks/gfraid
    cmp {$image,}/usr/lib/udev/rules.d/64-gfraid-members.rules
    mdadm --quiet --stop /dev/md/theirs
    mdadm --quiet --assemble --scan --config $image/etc/mdadm/mdadm.conf
    expect_md_to_have_only_its_own
}

set_up() {
    install_package
    mdadm --quiet --create /dev/md/theirs --run --level 1 --force --raid-devices 1 /dev/vdj
    mdadm --quiet --create /dev/md/old --run --level 5 --chunk 64 --assume-clean --raid-devices 3 \
        /dev/vd[g-i]
    mkfs.ext4 -q /dev/md/old
    udevadm settle
    mdadm --quiet --stop /dev/md/old
    refused "md array" gfraid create old --parity 1 /dev/vd[g-i]
    refused "" gfraid adopt old /dev/vd[gh]
    expect_md_to_have_only_its_own
    gfraid adopt old /dev/vd[g-i]
    gfraid create tank --parity 3 /dev/vd[a-f]
    udevadm trigger --settle --subsystem-match block
    expect_md_to_have_only_its_own
    step check_initramfs_hook

    printf 'wait_for_members_seconds = 3\ncache_size = "40 MiB"\n' |
        tee -a /etc/gfraid/tank.toml >>/etc/gfraid/old.toml
    systemctl --quiet --no-reload enable gfraid@tank
    gfraid start tank
    mkfs.ext4 -q /dev/gfraid/tank
    mkdir -p /srv/tank /srv/old
    echo '/dev/gfraid/tank /srv/tank ext4 nofail,x-systemd.requires=gfraid@tank.service 0 2' >/etc/fstab
    systemctl daemon-reload
    mount /srv/tank
    write_file /srv/tank/first
}

check_options_hold_for_one_start() {
    cp /etc/gfraid/old.toml /run
    echo 'backend = "gpu"' >>/etc/gfraid/old.toml
    refused "old did not start: error: " gfraid start old --force
    mv /run/old.toml /etc/gfraid
    gfraid start old --read-only
    # Else a mailer that an alert runs could not deliver.
    grep -q 'NoNewPrivs:.0' "/proc/$(systemctl show --value --property MainPID gfraid@old)/status"
    expect "$(blockdev --getro /dev/gfraid/old)" 1
    systemctl restart gfraid@old
    expect "$(blockdev --getro /dev/gfraid/old)" 0
}

# `old` is mounted by hand and left to the shutdown, with a write that is not yet on it.
after_reordering() {
    check_boot "healthy [UUUUUU]"
    expect_driver tank ublk
    systemctl --quiet is-enabled gfraid-scrub@tank.timer
    write_file /srv/tank/second
    step check_options_hold_for_one_start
    mount /dev/gfraid/old /srv/old
    write_file /srv/old/first
}

with_a_member_missing() {
    check_boot "degraded [UU_UUU]"
    write_file /srv/tank/third
    sync -f /srv/tank /
    dd if=/dev/urandom of=/srv/tank/torn bs=12K count=1000 oflag=direct,dsync status=none &
    eventually test -s /srv/tank/torn
    touch power-was-cut
    echo b >/proc/sysrq-trigger
}

after_the_power_cut() {
    check_boot "degraded [U__UUU]"
    expect_driver tank nbd
    write_file /srv/tank/fourth
    gfraid start old
    mount /dev/gfraid/old /srv/old
    check_files /srv/old
    gfraid wait tank || (($? == 1))  # Until then, md sees the space of the torn stream as dirty.
}

# The rest is for the host.

# expect_orderly_shutdown ARRAY MEMBER...
expect_orderly_shutdown() {
    local events
    events=$(grep -aoE "Unmounted .*/srv/$1|Stopping .*gfraid array $1|$1 has stopped cleanly" console |
        grep -oE 'Unmounted|Stopping|cleanly' | tail -n 3 | xargs) || :
    # systemd says "Stopping" after it has sent the signal, so a quick daemon speaks first.
    expect "${events/cleanly Stopping/Stopping cleanly}" "Unmounted Stopping cleanly"
    refused "" grep -aE 'ordering cycle|gfraid@.*(timed out|Killing)' console
    root/usr/bin/gfraid dump --output volume "${@:2}"
    [[ $(dumpe2fs -h volume 2>&1) != *needs_recovery* ]] || fail "$1 was not unmounted"
    e2fsck -fn volume &>fsck.log || fail "$(<fsck.log)"
    [[ $(mdadm --examine "$2") == *"State : clean"* ]] || fail "$1 is not clean"
}

reboot_with() { step boot "$1" "$2" --root system.img -- "$3"; }

on_host() {
    take_package "$1"
    dpkg-deb --extract gfraid.deb root
    truncate -s 12M t{0..5} o{0..2} md

    reboot_with "t0 t1 t2 t3 t4 t5 o0 o1 o2 md" ublk set_up
    expect_orderly_shutdown tank t{0..5}

    reboot_with "o2 t5 md t3 t0 o0 t4 t1 o1 t2" ublk after_reordering
    expect_orderly_shutdown tank t{0..5}
    expect_orderly_shutdown old o{0..2}

    reboot_with "t1 t0 t3 t4 t5 o0 o1 o2 md" ublk with_a_member_missing 2>cut.log || :
    [[ -e power-was-cut ]] || fail "$(<cut.log)"

    reboot_with "md t0 t3 t4 t5 o0 o1 o2" nbd after_the_power_cut
    expect_orderly_shutdown tank t0 t3 t4 t5
    expect_orderly_shutdown old o{0..2}
}

if [[ $1 == --in-guest ]]; then "${@:2}"; else on_host "$1"; fi
