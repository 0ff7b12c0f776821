# shellcheck shell=bash
# Linux md, for guests.

md=/dev/md0
md_sys=/sys/block/md0/md

md_assemble() { quietly mdadm --assemble $md "$@"; }
md_stop() { quietly mdadm --stop $md; }
md_is_idle() { [[ $(<$md_sys/sync_action) == idle ]]; }
md_wait() { eventually md_is_idle; }

md_check() {
    echo check >$md_sys/sync_action
    md_wait
    expect "$(<$md_sys/last_sync_action) $(<$md_sys/mismatch_cnt)" "check 0"
}
