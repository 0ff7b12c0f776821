# shellcheck shell=bash
# Completion for gfraid, gfraidd and gfraid-bench. Commands and options are read from --help.

_gfraid_arrays() {
    local folder=${XDG_CONFIG_HOME:-$HOME/.config}/gfraid file
    ((EUID != 0)) || folder=/etc/gfraid
    for file in "${GFRAID_CONFIG_DIR:-$folder}"/*.toml; do
        [[ ! -e $file ]] || basename "$file" .toml
    done
}

# Prints the words that may come next. Where there are none, bash offers file names.
_gfraid_words() {
    local command=("$1") current=$2 previous=$3 help word
    [[ $1 == *gfraidd ]] || ((COMP_CWORD == 1)) || command+=("${COMP_WORDS[1]}")
    help=$("${command[@]}" --help 2>/dev/null)

    if [[ $current == -* ]]; then
        sed -En 's/^ +(-[a-z], *)?(--[a-z-]+).*/\2/p' <<<"$help"
    elif [[ $previous == --* && $help =~ $previous\ [A-Z]+(:\{([a-z,]+)\})? ]]; then
        echo "${BASH_REMATCH[2]//,/ }"
    elif [[ $help == *SUBCOMMAND* ]]; then
        sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p' <<<"$help"
    elif [[ $help == *$'\n  NAME '* && ! ${command[1]-} =~ ^(create|adopt)$ ]]; then
        for word in "${COMP_WORDS[@]:${#command[@]}:COMP_CWORD-${#command[@]}}"; do
            if _gfraid_arrays | grep -qxF -- "$word"; then return; fi
        done
        _gfraid_arrays
    fi
}

_gfraid() { mapfile -t COMPREPLY < <(compgen -W "$(_gfraid_words "$@")" -- "$2"); }

complete -o default -F _gfraid gfraid gfraidd gfraid-bench
