# shellcheck shell=bash
# What the scripts that build gfraid share.

source_root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cores=$(nproc)

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

update_package_lists() {
    as_root apt-get -qq update || echo "Some package lists could not be updated; going on." >&2
}

# list_packages GROUP... prints the packages in those groups of tools/lib/packages, one to a line.
list_packages() {
    local group names name
    while read -r group names; do
        [[ " $* " == *" $group "* ]] || continue
        for name in $names; do echo "$name"; done
    done <"$source_root/tools/lib/packages"
}

# install_packages GROUP... installs what is missing of those groups.
install_packages() {
    local name wanted missing=()
    mapfile -t wanted < <(list_packages "$@")

    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here. Assuming that you have the like of: ${wanted[*]}" >&2
        return
    fi
    for name in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$name" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$name")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing missing packages with apt-get: ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

is_x86_debian() { [[ $(uname -m) == x86_64 ]] && grep -qsx ID=debian /etc/os-release; }

is_configured() { [[ -e $1/build.ninja || -e $1/Makefile ]]; }

# configure FOLDER [CMAKE_OPTION]...
configure() {
    local generator=()
    [[ -e $1/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S "$source_root" -B "$1" "${generator[@]}" --log-level=WARNING "${@:2}"
}

# configure_preset NAME configures the build folder of that preset of CMakePresets.json.
configure_preset() { cmake -S "$source_root" --preset "$1" --log-level=WARNING; }

# build FOLDER [TARGET]...
build() { cmake --build "$1" --parallel "$cores" ${2+--target} "${@:2}"; }

# build_programs builds the three programs into build/, and needs none of the tests' packages.
build_programs() {
    is_configured "$source_root/build" || configure "$source_root/build" -DGFRAID_TESTS=OFF
    build "$source_root/build" gfraid gfraidd gfraid-bench
}

# stage TITLE COMMAND... runs the command, and says how it went and how long it took.
# Exit status 77 means that the command cannot run on this machine, which is no failure.
stage() {
    local began=$SECONDS status=0 verdict=passed
    echo "== $1"
    "${@:2}" || { status=$?; verdict=FAILED; }
    if ((status == 77)); then status=0 verdict=SKIPPED; fi
    echo "== $1: $verdict in $((SECONDS - began)) s"
    return "$status"
}
