#!/bin/bash
# The whole daemon on a GPU: it computes the parity, and is not needed to read the data back.
# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/lib.sh"

hash_of_volume() { nbdcopy "$uri" - | sha256sum; }
show_backend() { echo "$1: $(status '{state, backend, gpu_bytes, cpu_bytes} | tostring')"; }

# The first comes while the GPU is at work, and the second after writes that are not flushed.
survive_kills() {
    head -c "$(status .size_bytes)" /dev/urandom >data
    nbdcopy data "$uri" 2>/dev/null &
    sleep 0.2
    kill -KILL "$(status .worker_pid)"
    wait $! || :
    nbdcopy data "$uri"
    kill -KILL "$(status .worker_pid)"
    expect_volume data
    show_backend "survived two kills"
    expect "$(status '.backend == "gpu" and .worker_restarts == 2')" true
}

test_main_job() {
    local size hash
    need jq nbdcopy
    nvidia-smi -L &>/dev/null || skip "there is no GPU"
    make_files d 11 560M
    quietly gfraid create tank --parity 3 "${disks[@]}"
    configure 'frontend = "nbd"' 'backend = "gpu"'
    start
    size=$(status .size_bytes)
    ((size >= 4096 * mib)) || fail "the volume has only $size bytes"
    fill
    hash=$(sha256sum <data)
    show_backend "wrote $size bytes"
    expect "$(status ".gpu_bytes >= $size and .cpu_bytes == 0")" true

    survive_kills
    hash=$(sha256sum <data)

    restart_without d0 d4 d7
    expect "$(hash_of_volume)" "$hash"
    show_backend "read without three members"
    expect "$(status '.state == "degraded" and .gpu_bytes > 0 and .cpu_bytes == 0')" true
    stop

    export CUDA_VISIBLE_DEVICES=
    ! gfraid start tank &>/dev/null || fail "it starts with backend = gpu and no GPU"
    sed -i '/^backend/d' "$GFRAID_CONFIG_DIR/tank.toml"
    start
    expect "$(hash_of_volume)" "$hash"
    show_backend "read with the GPU hidden"
    expect "$(status '.backend == "cpu" and .gpu_bytes == 0')" true
    stop

    unset CUDA_VISIBLE_DEVICES
    configure 'gpu = "63"'
    start
    expect "$(status .backend)" cpu
    sed -i 's/^gpu = .*/backend = "gpu"/' "$GFRAID_CONFIG_DIR/tank.toml"
    quietly gfraid reload tank
    expect "$(status .backend)" gpu
    make_files new 3 560M
    quietly gfraid rebuild tank "${disks[@]}" --wait
    quietly gfraid scrub tank --check-only --wait
    show_backend "rebuilt and scrubbed"
    restart_without d1 d2 d10
    expect "$(hash_of_volume)" "$hash"
}

main "$@"
