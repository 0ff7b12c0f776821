#!/bin/bash
# Under a real kernel: md arrays and devices of the less usual kinds, and the files that damage hits.
# Each remedy that a message names is followed.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/interop/md.sh
source "$(dirname "$0")/md.sh"

volume=/dev/gfraid/tank

# The host damages an array, and leaves the list of the files that differ.
test_real_devices() {
    need mdadm jq nbdcopy mkfs.ext4 mkfs.btrfs mkfs.xfs debugfs dmsetup
    need_fio
    damage_an_ext4
    in_vm --memory 1536 --timeout 900 -- in_guest
}

# With one parity and no checksums, a wrong block leaves its row undecided.
damage_an_ext4() {
    mkdir tree copy
    head -c 200M /dev/urandom | split --bytes=100k --suffix-length=3 - tree/
    make_files ext4- 3 136M
    create 1 --no-checksums
    start
    quietly mkfs.ext4 -q -b 4096 -d tree image "$(($(status .size_bytes) / 1024))k"
    nbdcopy --sparse=0 --allocated --flush image "$uri"
    stop
    spoil_rows_of_files
    refused "10000 undecided rows" gfraid scrub tank --check-only
    quietly gfraid dump --output image "${disks[@]}"
    quietly debugfs -R "rdump / copy" image
    { diff --brief tree copy || :; } | sed -n 's|^Files tree\(.*\) and .*|mnt\1|p' | sort >differing
    (($(wc -l <differing) > 1000)) || fail "only $(wc -l <differing) files differ"
    rm -r tree copy image
}

# Every other row of the first member, where its data lies in no block of the file system's own.
spoil_rows_of_files() {
    local offset
    offset=$(gfraid examine --json "${disks[0]}" | jq '.[0].data_offset_bytes')
    # shellcheck disable=SC2016  # it is awk's
    for file in tree/*; do echo "blocks ${file#tree}"; done | debugfs -f - image 2>/dev/null |
        awk -v offset="$offset" '
            /^[0-9]/ { for (i = 1; i <= NF; ++i) is_file[$i] = 1 }
            END {
                print "fio version 2 iolog\next4-0 add\next4-0 open"
                for (row = 0; count < 10000 && row < 32768; row += 2) {
                    block = int(row / 16) * 32 + row % 16
                    if (!is_file[block] || !is_file[block + 16]) continue
                    print "ext4-0 write", offset + row * 4096, 4096
                    ++count
                }
            }' >iolog
    quietly fio --name=spoil --read_iolog=iolog --refill_buffers
}

# The rest runs in the guest.

in_guest() {
    modprobe -a raid456 ublk_drv loop ext4 xfs btrfs sd_mod dm-multipath dm-round-robin
    mkdir mnt
    step names_every_file_that_differs
    step names_a_file_on xfs 170M
    step names_a_file_on btrfs 72M
    step adopts_metadata_1_1
    step copies_metadata_1_0
    step makes_room_before_the_data
    step follows_multipath
    step takes_larger_sectors
    step names_why_a_device_is_unusable
}

serve_device() { configure 'frontend = "ublk"' 'backend = "cpu"' 'cache_size = "48 MiB"'; }

# new_loops COUNT [LOSETUP_OPTION]... sets `loops` to new devices of 12 MiB.
new_loops() {
    local file
    loops=()
    while ((${#loops[@]} < $1)); do
        file=$(mktemp --tmpdir=.)
        truncate -s 12M "$file"
        loops+=("$(losetup --find --show "${@:2}" "$file")")
    done
}

# md_with_data OPTION... leaves a stopped RAID 5 on `loops`, whose first bytes are `data`.
md_with_data() {
    new_loops 3
    quietly mdadm --create $md --run --assume-clean --level=5 --raid-devices=3 --chunk=64 "$@" "${loops[@]}"
    head -c 4M /dev/urandom >data
    dd if=data of=$md bs=1M conv=fsync status=none
    md_stop
}

expect_data_in() { cmp --bytes=4M "$1" data || fail "line ${BASH_LINENO[0]}: $1 is wrong"; }

adopt_and_read() {
    quietly gfraid adopt tank "${loops[@]}"
    serve_device
    start
    expect_data_in $volume
    expect_state tank healthy
    stop
    forget
}

names_every_file_that_differs() {
    quietly gfraid import "$share"/ext4-?
    serve_device
    quietly gfraid start tank --read-only
    mount -o ro,noload $volume mnt
    { gfraid damage tank --files --json || expect $? 1; } >list
    expect "$(jq '[.[] | .length] | add / 8192' list)" 10000
    jq -r '.[].files[]' list | sed "s|^$PWD/||" | sort -u >named
    expect "$(comm -13 named "$share/differing")" ""
    echo "$(wc -l <"$share/differing") files differ, and $(wc -l <named) are named"
    umount mnt
    stop
    forget
}

# names_a_file_on TYPE MEMBER_SIZE
names_a_file_on() {
    local disk offset
    make_files "$1-" 3 "$2"
    quietly gfraid create tank --parity 1 --no-checksums "${disks[@]}"
    serve_device
    start
    quietly "mkfs.$1" -q $volume
    mount $volume mnt
    head -c 1M /dev/zero >mnt/before
    { head -c 512k /dev/zero; echo needle; head -c 512k /dev/zero; } >"mnt/the \"one\""
    head -c 1M /dev/zero >mnt/after
    umount mnt
    stop
    for disk in "${disks[@]}"; do
        offset=$(grep -abom1 needle "$disk" | cut -d: -f1) && break
    done
    echo NEEDLE | dd of="$disk" bs=1 seek="$offset" conv=notrunc status=none
    refused "1 undecided row" gfraid scrub tank --check-only
    start
    refused "Mount it" gfraid damage tank --files
    mount -o ro $volume mnt
    expect "$(gfraid damage tank --files || :)" "undecided  $PWD/mnt/the \"one\""
    umount mnt
    stop
    forget
    rm "${disks[@]}"
}

adopts_metadata_1_1() {
    md_with_data --metadata=1.1 --bitmap=internal
    gfraid dump --output copy "${loops[@]:1}" 2>/dev/null
    expect_data_in copy
    adopt_and_read
    cmp --bytes=4096 "${loops[0]}" /dev/zero || fail "the old superblock is still there"
    md_assemble "${loops[@]}"
    expect_data_in $md
    md_stop
}

copies_metadata_1_0() {
    md_with_data --metadata=1.0 --bitmap=internal
    refused "gfraid dump --output /dev/gfraid/NEW" gfraid adopt tank "${loops[@]}"
    make_files new 3 20M
    quietly gfraid create tank --parity 1 "${disks[@]}"
    serve_device
    start
    quietly gfraid dump --output $volume "${loops[@]:1}"
    expect_data_in $volume
    stop
    forget
}

makes_room_before_the_data() {
    local advice
    md_with_data --data-offset=136K
    advice=$(gfraid adopt tank "${loops[@]}" 2>&1) && fail "it is adopted"
    [[ $advice == *"shrink the file system on it to 16384K"* ]] || fail "$advice"
    advice=${advice#*run: }
    md_assemble "${loops[@]}"
    MDADM_NO_SYSTEMCTL=1 bash -c "${advice//mdX/md0}" &>log || md_is_idle || fail "$(<log)"
    eventually mdadm --stop $md &>/dev/null
    adopt_and_read
}

follows_multipath() {
    modprobe scsi_debug add_host=2 vpd_use_hostno=0 dev_size_mb=12 delay=0
    eventually test -b /dev/sdb
    new_loops 2
    quietly gfraid create tank --parity 1 /dev/sda "${loops[@]}"
    serve_device
    expect "$(status '.members[0] | .model == "scsi_debug" and .serial != ""')" true
    export DM_DISABLE_UDEV=1
    dmsetup create mpatha --uuid mpath-1 \
        --table "0 24576 multipath 0 0 1 1 round-robin 0 2 1 /dev/sda 1 /dev/sdb 1"
    start
    expect "$(status '.state + " " + .members[0].path')" "healthy /dev/dm-0"
}

# It goes on with that array.
takes_larger_sectors() {
    local viewer
    quietly mkfs.ext4 -q -b 1024 $volume
    new_loops 1 --sector-size 4096
    quietly gfraid replace tank 0 "${loops[0]}" --wait
    [[ $(status '.notes[0]') == *"losetup --sector-size 512 --find --show /dev/mdX" ]] || fail "no note"
    mapfile -t disks < <(status '.members[].path')
    stop
    md_assemble "${disks[@]}"
    refused "" mount $md mnt
    viewer=$(losetup --sector-size 512 --find --show $md)
    mount -o ro "$viewer" mnt
    umount mnt
    losetup --detach "$viewer"
    eventually mdadm --stop $md &>/dev/null
}

# follow TEXT DEVICE wants `add` to name a remedy that begins so, and then to work.
follow() {
    local said
    said=$(gfraid add tank --force "$2" 2>&1) && fail "$2 was added"
    [[ $said == *"run: $1"* ]] || fail "$said"
    bash -c "${said##*run: }"
    quietly gfraid add tank --force "$2"
}

names_why_a_device_is_unusable() {
    start
    new_loops 4
    blockdev --setro "${loops[0]}"
    follow "blockdev --setrw" "${loops[0]}"
    quietly mkfs.ext4 -q "${loops[1]}"
    mkdir "a folder"
    mount "${loops[1]}" "a folder"
    follow umount "${loops[1]}"
    quietly mkswap "${loops[2]}"
    swapon "${loops[2]}"
    follow swapoff "${loops[2]}"
    dmsetup create linear --table "0 8 linear ${loops[3]} 0"
    follow "dmsetup remove" "${loops[3]}"
    truncate -s 12M frozen
    chattr +i frozen
    follow "chattr -i" frozen
    refused "the multipath device /dev/dm-0" gfraid add tank /dev/sdb
    expect_state tank healthy
}

main "$@"
