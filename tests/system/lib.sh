# shellcheck shell=bash
# What the scripts in this folder share. One that boots a guest runs itself there, as
# `SCRIPT --in-guest FUNCTION [ARGUMENT]...`, in a folder that the host sees too.

set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
source_root=$(realpath "$(dirname "$0")/../..")
script=$(realpath "$0")

fail() { echo "FAILED: $*" >&2; exit 1; }
skip() { echo "Skipped: $*"; exit 77; }
expect() { [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"; }
step() { echo "[$SECONDS s] $*"; "$@"; }

# refused TEXT COMMAND... wants the command to fail, and to say TEXT.
refused() {
    local output
    if output=$("${@:2}" 2>&1); then fail "line ${BASH_LINENO[0]}: '${*:2}' worked"; fi
    [[ $output == *"$1"* ]] || fail "line ${BASH_LINENO[0]}: '${*:2}' said: $output"
}

eventually() {
    for _ in {1..180}; do "$@" && return; sleep 1; done
    fail "line ${BASH_LINENO[0]}: '$*' never held"
}

enter_scratch_folder() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch"
}

# take_package FILE puts it into a new scratch folder, as gfraid.deb.
take_package() {
    [[ -e $1 ]] || skip "no package could be made here"
    enter_scratch_folder
    cp "$1" gfraid.deb
}

# boot 'DISK...' ublk|nbd [IN_VM_OPTION]... -- FUNCTION [ARGUMENT]...
# The kernel is one whose best driver is the one named. The guest's journal goes to `console`.
boot() {
    local disk options=(--systemd --console console --timeout 900) status=0
    for disk in $1; do options+=(--disk "$disk"); done
    [[ $2 == ublk ]] || options+=(--kernel linux-image-amd64)
    shift 2
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    "$source_root/tools/in-vm" "${options[@]}" -- "$script" --in-guest "${@:2}" || status=$?
    ((status == 0 || status == 77)) || grep -aiE 'gfraid|error|fail' console | tail -n 60 >&2
    return "$status"
}

# The rest is for guests.

# With a database of its own, because under emulation the host's takes a minute to read.
run_dpkg() { dpkg --admindir /var/lib/gfraid-test-dpkg --force-depends "$@"; }

install_package() {
    local output
    mkdir -p /var/lib/gfraid-test-dpkg
    output=$(run_dpkg --install gfraid.deb 2>&1) || fail "$output"
}

# expect_state ARRAY TEXT wants TEXT in the first line of its status.
expect_state() {
    local output
    output=$(gfraid status "$1") || :
    [[ ${output%%$'\n'*} == *"$2"* ]] || fail "line ${BASH_LINENO[0]}: not '$2': $output"
}

# expect_driver ARRAY ublk|nbd
expect_driver() {
    [[ $(realpath "/dev/gfraid/$1") == "/dev/$2"* ]] || fail "$1 is not on $2: $(ls -l /dev/gfraid)"
}
