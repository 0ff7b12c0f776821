#!/bin/bash
# The man pages name just the commands and options that completion reads from --help.
#
# Usage: help_test.sh PROGRAM_FOLDER
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=packaging/completion.bash
source "$source_root/packaging/completion.bash"
PATH=$1:$PATH

options_in() { { grep -oE -- '--[a-z-]+' || :; } | sed '/^--help$/d; /^--version$/d' | sort | xargs; }

# offered WORD... prints the completions of the last word.
offered() (
    set +eo pipefail
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _gfraid "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}" | sort | xargs
)

# check_options SYNOPSES PROGRAM [COMMAND]
check_options() {
    expect "${*:2}: $(grep "^${*:2} " <<<"$1" | options_in)" \
        "${*:2}: $(offered "${@:2}" -- | options_in)"
}

for page in "$source_root"/packaging/man/*; do
    program=$(basename "${page%.*}")
    expect "$(groff -man -ww -z "$page" 2>&1)" ""
    synopses=$(sed -n 's/\\-/-/g; s/^\.B //p' "$page")
    commands=$(sed -n "s/^$program \([a-z][a-z-]*\) .*/\1/p" <<<"$synopses" | sort | xargs)
    [[ $program == gfraidd ]] || expect "$commands" "$(offered "$program" '')"
    for command in $commands; do check_options "$synopses" "$program" "$command"; done
    [[ $commands ]] || check_options "$synopses" "$program"
done

enter_scratch_folder
export GFRAID_CONFIG_DIR=$PWD
touch tank.toml pool.toml
expect "$(offered gfraid re)" "rebuild reload remove rename replace reshape resume"
expect "$(offered gfraid stop '')" "pool tank"
expect "$(offered gfraid scrub --wait t)" tank
expect "$(offered gfraid add tank '')" ""
expect "$(offered gfraid create '')" ""
expect "$(offered gfraid create new --layout '')" "md rotating"
expect "$(offered gfraidd p)" pool
expect "$(offered gfraidd tank --backend '')" "auto cpu gpu"
