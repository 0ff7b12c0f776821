#!/bin/bash
# With no alert_program, root hears of a disk that died while the machine was off, and of an array
# that cannot start. The guest's sendmail only writes to a file.
#
# Usage: alerts_test.sh PACKAGE
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

has_mail() { grep -qs "^Subject: gfraid tank on .*: $1\$" /var/test-mail; }
has_login_note() { grep -qsF "tank is $1" /run/motd.d/gfraid-tank; }
has_logged_error() { [[ $(journalctl --boot --priority err --unit gfraid@tank) == *"$1"* ]]; }

set_up() {
    install_package
    rm -f /usr/sbin/sendmail
    # shellcheck disable=SC2016  # the script expands it
    printf '#!/bin/sh\n{ echo "Uptime: $(cut -d. -f1 /proc/uptime)"; cat; } >>/var/test-mail\n' \
        >/usr/sbin/sendmail
    chmod +x /usr/sbin/sendmail
    gfraid create tank --parity 1 /dev/vd[a-c]
    printf 'wait_for_members_seconds = 1\ncache_size = "40 MiB"\n' >>/etc/gfraid/tank.toml
    systemctl --quiet enable gfraid@tank
    gfraid start tank
    gfraid wait tank
    gfraid test-alert tank
    has_mail test || fail "the test sent no mail"
    rm /var/test-mail
}

with_a_dead_disk() {
    eventually has_login_note 'degraded [U_U]'
    eventually has_logged_error 'slot 1'
}

with_two_dead_disks() {
    eventually has_login_note down
    eventually systemctl --quiet is-failed gfraid@tank
    expect_state tank failed
    eventually has_mail start_failed
    has_mail member_failed || fail "the last boot's alert is not in: $(</var/test-mail)"
    # This guest's boot is never over, so nothing may be sent until that has taken two minutes.
    expect "$(awk '$1 == "Uptime:" && $2 < 119' /var/test-mail)" ""
    eventually test ! -e /etc/gfraid/tank.alerts
    gfraid stop tank
    refused "" has_login_note down
}

on_host() {
    take_package "$1"
    truncate -s 12M t{0..2}
    step boot "t0 t1 t2" ublk --root system.img -- set_up
    step boot "t0 t2" ublk --root system.img -- with_a_dead_disk
    step boot "t0" ublk --root system.img -- with_two_dead_disks
}

if [[ $1 == --in-guest ]]; then "${@:2}"; else on_host "$1"; fi
