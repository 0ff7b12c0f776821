#!/bin/bash
# The package holds what it should, needs nothing of NVIDIA's, and runs the demo from elsewhere.
#
# Usage: package_test.sh PACKAGE
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

take_package "$1"
dpkg-deb --extract gfraid.deb root
for file in bin/gfraid{,d,-bench} lib/systemd/system/gfraid{@.service,-scrub@.{service,timer}} \
    lib/systemd/system/{gfraid-alerts.service,{,timers.target.wants/}gfraid-alerts.timer} \
    lib/udev/rules.d/{61-gfraid-device,64-gfraid-members}.rules \
    share/initramfs-tools/hooks/gfraid share/man/{man8/gfraid{,d}.8,man1/gfraid-bench.1} \
    share/bash-completion/completions/gfraid{,d,-bench} \
    share/doc/gfraid/{config/example.toml,docs/install.md}; do
    [[ -s root/usr/$file ]] || fail "the package lacks /usr/$file"
done

# As needrestart reads its settings, and looks a unit up in them.
is_restarted() {
    perl -e 'our %nrconf = (override_rc => {qr(^dbus) => 0});
             defined do($ARGV[0]) or die "$ARGV[0]: $@$!";
             my $rules = $nrconf{override_rc};
             print((map { $rules->{$_} } grep { $ARGV[1] =~ /$_/ } keys %$rules)[0] // 1)' \
        ./root/etc/needrestart/conf.d/gfraid.conf "$1.service"
}
expect "$(for unit in gfraid{,-scrub}@tank dbus cron; do is_restarted "$unit"; done)" 0001
expect "$(dpkg-deb --info gfraid.deb conffiles)" /etc/needrestart/conf.d/gfraid.conf

depends=$(dpkg-deb --field gfraid.deb Depends)
for name in kmod libblkid1 libisal2 libsystemd0 liburing2; do
    [[ $depends == *"$name"* ]] || fail "$name is not among: $depends"
done
needs="$depends $(ldd root/usr/bin/*)"
[[ $needs != *libcuda* && $needs != *nvidia* ]] || fail "it needs NVIDIA's software: $needs"

PATH=$PWD/root/usr/bin:$PATH "$source_root/tools/demo" --installed
