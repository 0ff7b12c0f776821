# shellcheck shell=bash disable=SC2034  # the scripts use these variables
# What the scripts in this folder share. Each is run as `SCRIPT PROGRAM_FOLDER FUNCTION`, works in a
# scratch folder, and ends by calling `main`. Their array is named tank.

# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

mib=$((1024 * 1024))
cleanups=()

main() {
    programs=$(realpath "$1") share=$PWD
    PATH=$programs:$PATH
    scratch=$(mktemp -d)
    cd "$scratch" || exit
    export GFRAID_CONFIG_DIR=$scratch/config GFRAID_RUN_DIR=$scratch/run
    socket=$GFRAID_RUN_DIR/tank/nbd.sock
    uri="nbd+unix:///?socket=$socket"
    trap clean_up EXIT
    "${@:2}"
    echo "passed in $SECONDS s"
}

# at_exit COMMAND... runs it when the test ends, the latest first.
at_exit() { cleanups=("${*@Q}" "${cleanups[@]}"); }

clean_up() {
    local status=$? cleanup log=$GFRAID_RUN_DIR/tank/gfraidd.log
    if ((status != 0 && status != 77)) && [[ -e $log ]]; then tail -n 12 "$log" >&2; fi
    for cleanup in "${cleanups[@]}"; do eval "$cleanup" &>/dev/null || :; done
    gfraid stop tank &>/dev/null || :
    rm -rf "$scratch"
}

need() {
    local tool
    for tool; do command -v "$tool" >/dev/null || skip "there is no $tool"; done
}

need_loop_devices() {
    need losetup
    [[ $EUID == 0 && -w /dev/loop-control ]] || skip "loop devices cannot be made here"
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "line ${BASH_LINENO[0]}: '$*' exited with $?: $output"
}

# in_vm [IN_VM_OPTION]... -- FUNCTION [ARGUMENT]... The guest has this folder as $share.
in_vm() {
    local options=()
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    "$source_root/tools/in-vm" "${options[@]}" -- "$script" "$programs" "${@:2}"
}

# make_files PREFIX COUNT SIZE sets `disks` to new sparse files.
make_files() {
    local slot
    disks=()
    for ((slot = 0; slot < $2; ++slot)); do disks+=("$1$slot"); done
    truncate -s "$3" "${disks[@]}"
}

configure() { printf '%s\n' "$@" >>"$GFRAID_CONFIG_DIR/tank.toml"; }
serve_by_nbd() { configure 'frontend = "nbd"' 'backend = "cpu"' "$@"; }

# create PARITIES [OPTION]... makes it of `disks`.
create() {
    quietly gfraid create tank --parity "$@" "${disks[@]}"
    serve_by_nbd 'shards = 2' 'cache_size = "64 MiB"'
}

start() { quietly gfraid start tank; }
stop() { quietly gfraid stop tank; }
forget() { rm "$GFRAID_CONFIG_DIR/tank.toml"; }
# status JQ_FILTER
status() { { gfraid status tank --json || :; } | jq -r "$1"; }

# Writes random bytes over the whole volume, and into the file `data`.
fill() {
    head -c "$(status .size_bytes)" /dev/urandom >data
    nbdcopy --flush data "$uri"
}

expect_volume() { nbdcopy "$uri" - | cmp - "$1" || fail "line ${BASH_LINENO[0]}: it is not $1"; }

# restart_without FILE...
restart_without() {
    stop
    rm "$@"
    start
}

need_fio() {
    need fio
    fio --enghelp=nbd &>/dev/null || skip "fio has no nbd engine"
}

# run_fio OPTION...
run_fio() {
    quietly fio --name=job --ioengine=nbd --uri="$uri" --verify_state_save=0 --verify_fatal=1 "$@"
}
