#!/bin/bash
# That the benchmarks run, check their results and destroy nothing; not how fast anything is.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../interop/lib.sh"

brief=(--seconds 0 --rounds 1)

# expect_status STATUS ARGUMENT...
expect_status() {
    local status=0
    gfraid-bench "${@:2}" &>/dev/null || status=$?
    expect "${*:2}: $status" "${*:2}: $1"
}

# bench JQ_FILTER ARGUMENT... applies the filter to the results.
bench() { gfraid-bench "${@:2}" "${brief[@]}" --json | jq -c ".results | $1"; }

test_codec() {
    local small=(codec --shape 4+2 2+8 --chunk '4 KiB' --memory 1M)
    need jq
    [[ $(gfraid-bench "${small[@]}" "${brief[@]}") == *ISA-L*4+2*2+8* ]] || fail "no table"
    expect "$(bench 'map(.isal_dram_gb_per_s > 0)' "${small[@]}")" '[true,true]'
    expect "$(bench 'all(.auto_gb_per_s > 0)' "${small[@]}" --routing)" true
    expect_status 64
    expect_status 64 codec --shape 8+9
    expect_status 64 codec --shape 8
    expect_status 64 codec --chunk 5K
    expect_status 64 codec --rounds 0
    expect_status 2 codec --chunk 1M --memory 1M
}

test_array() {
    local small=(array --cache-size 48M --backend cpu) ran='[length, all(.gb_per_s > 0)]'
    need jq
    expect "$(bench "$ran" "${small[@]}" --size 24M --shape 4+1 2+3 --chunk 256K --shards 2)" \
        '[20,true]'
    expect "$(bench "$ran" "${small[@]}" --free-members --size 256M --nbd --clients 2)" '[10,true]'
    quietly gfraid-bench "${small[@]}" --free-members --size 1G --shape 16+4 --shards 2 --job scrub
    # Free members are never filled, yet their space is used: only write-new skips the log.
    expect "$(bench 'map(.member_bytes_per_byte | floor)' "${small[@]}" --free-members --size 256M \
        --shape 4+2 --job write write-new)" '[3,1]'
    small+=(--size 24M --shape 4+2 --job write)
    expect "$(bench '.[0].member_bytes_per_byte | floor' "${small[@]}" --fast)" 1
    # By default, 4+2 writes each byte one and a half times in the log, and again in place.
    expect "$(bench '.[0].member_bytes_per_byte | floor' "${small[@]}")" 3
    expect "$(bench '.[0].member_bytes_per_byte | floor' "${small[@]}" --strict)" 3
    expect_status 64 array --job format
    expect_status 64 array --free-members --members a b c
}

test_given_members() {
    local before given=(array --shape 2+1 --size 4M --cache-size 40M --job write "${brief[@]}" --members)
    make_files d 3 16M
    echo 'past the part that is used' | dd of=d0 bs=1M seek=12 conv=notrunc status=none
    before=$(cksum d?)
    quietly gfraid-bench "${given[@]}" d0 d1 d2
    expect "$(cksum d?)" "$before"

    echo 'no signature, but data' | dd of=d2 bs=1M seek=5 conv=notrunc status=none
    before=$(cksum d?)
    refused 'd2 holds data' gfraid-bench "${given[@]}" d0 d1 d2
    refused 'takes 3 members' gfraid-bench "${given[@]}" d0 d1
    expect "$(cksum d?)" "$before"

    create 1
    before=$(cksum d?)
    refused 'a member of the gfraid array tank' gfraid-bench "${given[@]}" d0 d1 d2
    expect "$(cksum d?)" "$before"
}

main "$@"
