#!/bin/bash
# Usage: make_package.sh BUILD_FOLDER OUTPUT
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

rm -f "$2"
command -v dpkg-shlibdeps >/dev/null || skip "there is no dpkg-dev"
enter_scratch_folder
cpack --config "$1/CPackConfig.cmake" -B .
mv gfraid_*.deb "$2"
