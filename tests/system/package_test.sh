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

depends=$(dpkg-deb --field gfraid.deb Depends)
for name in kmod libblkid1 libisal2 libsystemd0 liburing2; do
    [[ $depends == *"$name"* ]] || fail "$name is not among: $depends"
done
needs="$depends $(ldd root/usr/bin/*)"
[[ $needs != *libcuda* && $needs != *nvidia* ]] || fail "it needs NVIDIA's software: $needs"

PATH=$PWD/root/usr/bin:$PATH "$source_root/tools/demo" --installed
