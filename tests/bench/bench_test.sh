#!/bin/bash
# usage: test-bench GFRAID_BENCH
set -euo pipefail
bench=$1
brief=(codec --shape 4+2 2+8 --chunk 4K --memory 1M --seconds 0 --rounds 1)

[[ $("$bench" "${brief[@]}") == *ISA-L*4+2*2+8* ]]
[[ $("$bench" "${brief[@]}" --json) =~ \"isal_dram_gb_per_s\":\ [0-9] ]]
[[ $("$bench" "${brief[@]}" --routing --json) =~ \"auto_gb_per_s\":\ [0-9] ]]

expect_status() {
  local status=0
  "$bench" "${@:2}" 2>/dev/null || status=$?
  ((status == $1)) || { echo "gfraid-bench ${*:2}: exit status $status, not $1"; exit 1; }
}
expect_status 64
expect_status 64 codec --shape 8+9
expect_status 64 codec --shape 8
expect_status 64 codec --chunk 5K
expect_status 64 codec --rounds 0
expect_status 2 codec --chunk 1M --memory 1M
