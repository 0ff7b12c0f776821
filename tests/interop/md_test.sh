#!/bin/bash
# Stock mdadm under a real kernel reads what gfraid wrote, and the two take turns on one array.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/interop/md.sh
source "$(dirname "$0")/md.sh"

volume=/dev/gfraid/tank
start_ro_setting=/sys/module/md_mod/parameters/start_ro

# write_array K M CHUNK leaves its members and its bytes in the folder K+M.
write_array() {
    mkdir "$1+$2"
    make_files "$1+$2/d" $(($1 + $2)) 6M
    create "$2" --chunk "$3"
    start
    fill
    run_fio --rw=randwrite --bsrange=512-64k --iodepth=8 --io_size=2M
    restart_without "${disks[1]}"
    truncate -s 6M "${disks[1]}"
    quietly gfraid rebuild tank "${disks[1]}" --wait
    nbdcopy "$uri" "$1+$2/data"
    stop
    forget
}

test_md() {
    need mdadm jq nbdcopy mkfs.ext4
    need_fio
    write_array 4 1 4k
    write_array 6 2 512k
    write_array 8 3 64k
    in_vm --timeout 1100 -- in_guest
}

# The rest runs in the guest, whose /dev/ramN are the disks.

in_guest() {
    modprobe brd rd_nr=100 rd_size=$((12 * 1024))
    modprobe -a raid456 ublk_drv ext4
    echo 0 >$start_ro_setting
    disks_taken=0
    mkdir mnt
    step md_reads 4 1
    step md_reads 6 2
    step md_reads 8 3
    step round_trips
    step adopts_an_array_with_a_past
    step refuses_shapes
    step refuses_logs
    step refuses_unfinished
    step follows_md
    step refuses_lost_blocks
    step refuses_intents
    step shares_old_disks_early
    step shares_old_disks_when_initialized
    step trims_an_adopted_array
}

# Sets `taken` to so many blank disks.
take() {
    taken=()
    while ((${#taken[@]} < $1)); do taken+=("/dev/ram$((disks_taken++))"); done
}

# [size=SIZE] md_create LEVEL COUNT [OPTION]... leaves it running on `disks`, which are all zeros.
md_create() {
    take "$2"
    disks=("${taken[@]}")
    quietly mdadm --create $md --run --assume-clean --level="$1" --raid-devices="$2" \
        --size="${size-1M}" "${@:3}" "${disks[@]}"
}

# overwrite DEVICE, with new random bytes that are kept in `data`.
overwrite() {
    head -c "$(blockdev --getsize64 "$1")" /dev/urandom >data
    dd if=data of="$1" bs=1M conv=fsync status=none
}

expect_bytes() { cmp "$1" "${2-data}" || fail "line ${BASH_LINENO[0]}: $1 is wrong"; }

adopt() {
    quietly gfraid adopt tank "$@"
    configure 'frontend = "ublk"' 'backend = "cpu"' 'cache_size = "48 MiB"' \
        'wait_for_members_seconds = 0'
}

add_parity() {
    take 1
    extra=${taken[0]}
    quietly gfraid add-parity tank "$extra" --wait
}

lose() {
    local disk
    for disk; do head -c $((12 * mib)) /dev/zero >"$disk"; done
}

# Assembles `disks`, which mdadm must find clean and whole.
md_take_over() {
    expect "$(mdadm --examine "${disks[@]}" | grep -cE ' - correct|State : clean|State : A+ ')" \
        $((3 * ${#disks[@]}))
    md_assemble "${disks[@]}"
    expect "$(<$md_sys/degraded)" 0
}

md_reads() {
    local slot spare=$(($2 < 2 ? $2 : 2))
    take $(($1 + spare))
    disks=("${taken[@]}")
    for slot in "${!disks[@]}"; do cp "$share/$1+$2/d$slot" "${disks[slot]}"; done
    md_take_over
    md_check
    expect "$(<$md_sys/level)" raid$((4 + spare))
    expect_bytes $md "$share/$1+$2/data"
    md_stop
    md_assemble --run "${disks[@]:spare}"
    expect "$(<$md_sys/degraded)" $spare
    expect_bytes $md "$share/$1+$2/data"
    md_stop
    (($2 > 2)) || return 0
    # A dedicated parity has only a marker, which md takes neither alone nor in a member's place.
    cp "$share/$1+$2/d$(($1 + 2))" "${disks[0]}"
    refused "" mdadm --assemble --run --force $md "${disks[0]}"
    refused "" mdadm --assemble --run --force $md "${disks[@]}"
}

# A rebuild leaves out a block of a row that does not add up. md would return what lies there.
refuses_lost_blocks() {
    local offset
    take 5
    disks=("${taken[@]:0:4}")
    create 2 --no-checksums
    start
    fill
    quietly gfraid wait tank
    stop
    offset=$(gfraid examine --json "${disks[1]}" | jq '.[0].data_offset_bytes')
    echo rot | dd of="${disks[1]}" bs=4096 seek=$((offset / 4096)) conv=sync,fsync status=none
    start
    quietly gfraid fail tank 2
    disks[2]=${taken[4]}
    gfraid rebuild tank "${disks[2]}" --wait &>/dev/null || expect $? 1
    expect "$(status '.lost_ranges | length')" 1
    stop
    refused 'Invalid argument' mdadm --assemble --run --force $md "${disks[@]}"
    mdadm --stop $md 2>/dev/null || :

    start
    fill
    stop
    md_take_over
    md_check
    expect_bytes $md data
    md_stop
    forget
}

is_locked() { [[ $(mdadm --examine "${disks[@]}" | grep -c 'Feature Map : 0x80000000') == "$1" ]]; }

write_first_block() { dd if=data of=$volume bs=4096 count=1 oflag=direct,dsync conv=nocreat status=none; }

# Until the daemon's end, so that the array is never idle.
rewrite_first_block() {
    while write_first_block 2>/dev/null; do :; done
}

# With flush = "log", md would miss the writes that are only in the intent log.
refuses_intents() {
    local writer
    md_create 6 5 --chunk=64 --data-offset=1M
    md_stop
    adopt "${disks[@]}"
    configure 'flush = "log"'
    start
    overwrite $volume
    rewrite_first_block &
    writer=$!
    eventually is_locked 5
    kill -KILL "$(status .pid)"
    wait $writer
    eventually quietly gfraid dump --force --output dumped "${disks[@]:2}"
    expect_bytes dumped
    refused 'Invalid argument' mdadm --assemble --run --force $md "${disks[@]}"
    mdadm --stop $md 2>/dev/null || :

    start
    head -c 4096 /dev/urandom | dd of=data conv=notrunc status=none
    write_first_block
    eventually is_locked 0
    kill -KILL "$(status .pid)"
    eventually is_stopped
    md_assemble --force "${disks[@]}"
    expect_bytes $md
    md_wait
    md_stop
    forget
}

# add_file DEVICE wants every file so far to be right, and adds one.
add_file() {
    local name=$((++file_count))
    mount "$1" mnt
    diff -r files mnt/files
    head -c 300001 /dev/urandom >files/$name
    cp files/$name mnt/files
    umount mnt
}

# Wants gfraid to notice md's work, and to end up with three parities.
start_and_catch_up() {
    local report
    start
    quietly gfraid wait tank
    report=$(gfraid status tank)
    [[ $report == *'can lose 3'*'md has written'* ]] || fail "line ${BASH_LINENO[0]}: $report"
}

# A sum from before md's writes would have a scrub blame a member.
expect_true_checksums() {
    quietly gfraid scrub tank --wait
    expect "$(status '.checksums.covered_bytes == .used_bytes')" true
    expect "$(status '[.members[].corrupt_blocks] | add')" 0
}

# with_three_lost FIRST_SLOT COMMAND... rebuilds them afterwards, and stops the array.
with_three_lost() {
    stop
    lose "${disks[@]:$1:3}"
    start
    "${@:2}"
    quietly gfraid rebuild tank "${disks[@]:$1:3}" --wait
    stop
}

round_trips() {
    local start_ro
    size=4M md_create 6 5 --chunk=64
    mkdir -p tree/files files
    mkfs.ext4 -q -d tree $md
    file_count=0
    add_file $md
    md_stop
    adopt "${disks[@]}"
    start
    add_parity
    quietly gfraid checksums tank on --wait
    add_file $volume
    stop

    for start_ro in 1 0; do
        echo $start_ro >$start_ro_setting
        md_take_over
        [[ $start_ro == 0 ]] || expect "$(<$md_sys/array_state)" read-auto
        add_file $md
        md_check
        md_stop
        refused 'only 2 are present and up to date' gfraid dump --output stale "${disks[@]:3}" "$extra"
        start_and_catch_up
        expect_true_checksums
        with_three_lost $start_ro add_file $volume
    done
    md_take_over
    md_check
    add_file $md
    md_stop
    forget
}

# md_replace SLOT leaves the old disk as it was.
md_replace() {
    take 1
    quietly mdadm $md --fail "${disks[$1]}"
    eventually mdadm $md --remove "${disks[$1]}"
    quietly mdadm $md --add "${taken[0]}"
    disks[$1]=${taken[0]}
    eventually grep -qx 0 $md_sys/degraded
    md_wait
}

adopts_an_array_with_a_past() {
    take 4
    disks=("${taken[@]}")
    quietly mdadm --create $md --run --assume-clean --level=5 --raid-devices=4 --size=1M \
        --bitmap=internal --data-offset=variable \
        "${disks[0]}:1M" "${disks[1]}:3M" "${disks[2]}:2M" "${disks[3]}:1540K"
    md_replace 1
    (($(sort -u $md_sys/rd?/offset | wc -l) >= 3)) || fail "the data offsets do not differ"
    overwrite $md
    md_stop

    adopt "${disks[@]:1}" "${disks[0]}"
    start
    expect_bytes $volume
    overwrite $volume
    stop
    md_take_over
    md_check
    expect_bytes $md
    md_stop
    forget
}

# expect_refusal TEXT [DISK]... wants `adopt` to say TEXT and to write nothing.
expect_refusal() {
    local before
    before=$(cksum "${disks[@]}" "${@:2}")
    refused "$1" gfraid adopt tank "${disks[@]}" "${@:2}"
    expect "$(cksum "${disks[@]}" "${@:2}")" "$before"
    [[ ! -e $GFRAID_CONFIG_DIR/tank.toml ]] || fail "a refusal left a config"
}

refuses_shapes() {
    md_create 5 3 --metadata=0.90
    md_stop
    expect_refusal 'version 1.0, 1.1 or 1.2'
    md_create 5 3 --metadata=1.0
    md_stop
    expect_refusal 'has metadata 1.0'
    md_create 5 3 --layout=right-asymmetric
    md_stop
    expect_refusal --layout=left-symmetric
}

# Each is taken once the advice has been followed.
refuses_logs() {
    local journal
    md_create 5 3 --consistency-policy=ppl
    md_stop
    expect_refusal --consistency-policy=resync
    md_assemble "${disks[@]}"
    quietly mdadm --grow $md --consistency-policy=resync
    md_stop
    quietly gfraid adopt tank --dry-run "${disks[@]}"

    take 1
    journal=${taken[0]}
    md_create 5 3 --write-journal "$journal"
    md_stop
    expect_refusal 'echo resync' "$journal"
    md_assemble "${disks[@]}" "$journal"
    quietly mdadm $md --fail "$journal"
    eventually mdadm $md --remove "$journal"
    echo resync >$md_sys/consistency_policy
    md_stop
    quietly gfraid adopt tank --dry-run "${disks[@]}"
}

# Writes to md, and leaves `disks` as they were before it could mark them clean.
md_write_and_crash() {
    local slot
    echo 0 >$md_sys/safe_mode_delay
    overwrite $md
    for slot in "${!disks[@]}"; do
        dd if="${disks[slot]}" of="saved$slot" bs=1M iflag=direct status=none
    done
    md_stop
    for slot in "${!disks[@]}"; do cp "saved$slot" "${disks[slot]}"; done
}

md_grow() {
    take 1
    disks+=("${taken[0]}")
    quietly mdadm $md --add "${taken[0]}"
    quietly mdadm --grow $md --raid-devices=${#disks[@]}
}

refuses_unfinished() {
    size=4M md_create 5 3 --chunk=64 --data-offset=6M
    expect_refusal 'in use'
    md_write_and_crash
    expect_refusal 'not clean'
    md_assemble "${disks[@]}"
    md_wait

    echo 1 >$md_sys/sync_speed_min
    echo 1 >$md_sys/sync_speed_max
    md_grow
    md_stop
    expect_refusal 'being reshaped'
}

follows_md() {
    md_create 6 5 --chunk=64 --data-offset=8M
    md_stop
    adopt "${disks[@]}"
    add_parity

    echo "md replaces a member, and is cut off with the first stripe's P torn"
    md_take_over
    md_replace 3
    md_write_and_crash
    dd if=/dev/urandom of="${disks[4]}" bs=4096 seek=$((8 * 256)) count=1 status=none
    start_and_catch_up
    with_three_lost 0 expect_bytes $volume

    echo "md reshapes it"
    md_take_over
    md_check
    md_grow
    md_wait
    overwrite $md
    md_stop
    refused reshaped gfraid start tank
    refused reshaped gfraid dump --output stale "${disks[@]}" "$extra"
    quietly gfraid adopt tank --force "${disks[@]}"
    start
    expect_bytes $volume
    stop
    forget
}

# Sets `taken` to so many disks that are full of garbage, and can neither discard nor zero.
take_old() {
    local disk
    take "$1"
    for disk in "${taken[@]}"; do
        echo 0 >"/sys/block/${disk#/dev/}/queue/discard_max_bytes"
        dd if=/dev/urandom of="$disk" bs=1M count=5 conv=fsync status=none
    done
}

# put DEVICE OFFSET_KIB LENGTH_KIB writes random bytes, there and in `data`.
put() {
    head -c "$3K" /dev/urandom >piece
    dd if=piece of=data bs=1M seek="$2K" oflag=seek_bytes conv=notrunc status=none
    dd if=piece of="$1" bs=1M seek="$2K" oflag=seek_bytes conv=fsync status=none
    written+=("$2 $3")
}

# put_zeros FALLOCATE_OPTION OFFSET_KIB LENGTH_KIB sends write-zeroes.
put_zeros() {
    fallocate --punch-hole --offset "$2K" --length "$3K" data
    fallocate "$1" --offset "$2K" --length "$3K" $volume
    sync $volume
    written+=("$2 $3")
}

# Leaves a 3+2 array running, with `initialize` paused. Stripes have 192 KiB.
write_to_old_disks() {
    written=()
    take_old 5
    disks=("${taken[@]}")
    quietly gfraid create tank --parity 2 "${disks[@]}"
    configure 'frontend = "ublk"' 'backend = "cpu"' 'cache_size = "48 MiB"' \
        'wait_for_members_seconds = 0' 'task_rate_limit = "1 KiB/s"'
    start
    refused initializing gfraid cancel tank
    quietly gfraid pause tank
    expect "$(status '"\(.state) \(.can_lose) \(.task.kind) \(.initialized)"')" "healthy 2 initialize false"
    [[ $(gfraid status tank) == *'md sees the array as dirty'*'gfraid resume tank'* ]] || fail "no advice"
    rm -f data
    truncate -s "$(status .size_bytes)" data
    put $volume 192 768
    put $volume 1100 4
    put $volume 1300 300
    put_zeros --punch-hole 380 400
    put_zeros --punch-hole 1900 500
    put_zeros --zero-range 2500 400
    expect_bytes $volume
}

# md has the array, whose unused space may hold anything.
take_turns_on_old_disks() {
    local range offset length
    for range in "${written[@]}"; do
        read -r offset length <<<"$range"
        cmp --ignore-initial="${offset}K" --bytes="${length}K" $md data || fail "md misreads $range"
    done
    dd if=$md of=data bs=1M iflag=direct status=none
    put $md 1700 4
    put $md 2960 100
    md_stop
    md_assemble --run "${disks[@]:1}"
    expect_bytes $md
    put $md 8 4
    md_stop
    lose "${disks[0]}"
    start
    expect "$(status '.used_bytes == .size_bytes')" true
    expect_bytes $volume
    stop
    forget
}

shares_old_disks_early() {
    write_to_old_disks
    stop
    md_assemble "${disks[@]}"
    eventually grep -qx none $md_sys/resync_start
    expect "$(<$md_sys/last_sync_action)" resync
    md_wait
    take_turns_on_old_disks
}

shares_old_disks_when_initialized() {
    local said
    write_to_old_disks
    quietly gfraid fail tank 2
    take_old 1
    disks[2]=${taken[0]}
    quietly gfraid limit tank 512K
    said=$(timeout 100 gfraid rebuild tank "${disks[2]}" --wait 2>&1) || fail "it waits out a pause"
    [[ $said == *'can lose 2'*'gfraid resume tank'* ]] || fail "the rebuild said: $said"
    quietly gfraid resume tank
    said=$(gfraid wait tank 2>&1)
    [[ $said == *'is fully redundant'*initialize* ]] || fail "the wait said: $said"
    stop
    md_take_over
    md_check
    take_turns_on_old_disks
}

is_stopped() { [[ $(status .state) == stopped ]]; }

trims_an_adopted_array() {
    size=8M md_create 6 5 --chunk=64
    rm -r files && mkdir -p files tree/files
    mkfs.ext4 -q -d tree $md
    add_file $md
    md_stop
    adopt "${disks[@]}"
    start
    expect "$(status '.used_bytes == .size_bytes')" true
    mount $volume mnt
    fstrim mnt
    umount mnt
    expect "$(status '.used_bytes < .size_bytes / 2')" true
    add_file $volume
    kill -KILL "$(status .pid)"
    eventually is_stopped
    lose "${disks[@]:1:2}"
    start
    quietly e2fsck -fn $volume
    add_file $volume
    expect "$(status '.used_bytes < .size_bytes / 2')" true
    stop
    forget
}

main "$@"
