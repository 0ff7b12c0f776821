#!/bin/bash
# The last commit builds from a git URL without CUDA, installs, and runs the demo with no checkout.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

git -C "$source_root" rev-parse HEAD &>/dev/null || skip "this is not a git checkout"
enter_scratch_folder
git clone --quiet "file://$source_root" checkout
# Not optimized, which halves the time.
cmake -S checkout -B build -G Ninja -DGFRAID_TESTS=OFF -DGFRAID_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_INSTALL_PREFIX="$PWD/prefix" >log
cmake --build build --parallel "$(nproc)" >log || fail "$(tail -n 40 log)"
cmake --install build >log
rm -rf checkout build

PATH=$PWD/prefix/bin:$PATH "$source_root/tools/demo" --installed
