# shellcheck shell=bash
# Paths, messages, apt and builds for every script. Source it from the repository's root.

readonly DEPS="$PWD/.deps"
# shellcheck disable=SC2034 # the scripts use it
readonly VENV="$DEPS/venv"
export PATH="$DEPS/bin:$PATH"

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "this needs root or sudo: $*"
    fi
}

# Refreshes apt's package lists, at most once in a run.
apt_update() {
    [[ -z ${apt_is_updated:-} ]] || return 0
    as_root apt-get update -qq
    apt_is_updated=yes
}

# Installs those of the named packages that are missing.
apt_install() {
    local package missing=()

    if ! have apt-get; then
        say "This system has no apt; assuming that it has the equivalents of: $*"
        return 0
    fi
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    say "Installing with apt: ${missing[*]}"
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build_preset PRESET [TARGET]: configures and builds one CMake preset, which leaves build/PRESET/sinter.
build_preset() {
    say "Building build/$1"
    cmake --preset "$1" --log-level=WARNING
    cmake --build --preset "$1" --target "${2:-all}"
}
