#!/bin/bash
# The guest's kernel rewrites its scheduler on one processor while the other runs it. An emulator
# that gets this wrong crashes the other tests' guests now and then; this one it crashes at once.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

readonly switch=/proc/sys/kernel/sched_schedstats

patch_the_scheduler() {
    local value
    taskset --cpu-list 1 bash -c 'yes | dd bs=1 of=/dev/null' &>/dev/null &
    taskset --cpu-list --pid 0 $$ >/dev/null
    for _ in {1..100}; do
        for value in 1 0; do
            echo $value >$switch
            read -r <$switch
            expect "$REPLY" $value
        done
    done
}

if [[ ${1-} == --in-guest ]]; then
    patch_the_scheduler
else
    enter_scratch_folder
    IN_VM_EMULATE=1 "$source_root/tools/in-vm" -- "$script" --in-guest
fi
