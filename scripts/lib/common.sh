# shellcheck shell=bash
# Paths, messages and package installation for every script. Source it from the repository's root.

readonly DEPS="$PWD/.deps"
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

# Installs requirements/NAME.txt into the virtual environment, unless it is there already.
pip_install() {
    local requirements="requirements/$1.txt" stamp="$VENV/.installed-$1" digest

    if ! "$VENV/bin/python" -m pip --version &>/dev/null; then
        apt_install python3 python3-venv
        say "Creating a Python environment in .deps/venv"
        python3 -m venv --clear "$VENV"
    fi
    digest=$(cat requirements/*.txt | sha256sum)
    [[ ! -f $stamp || $(<"$stamp") != "$digest" ]] || return 0

    say "Installing with pip into .deps/venv: $(grep '^[[:alpha:]]' "$requirements" | paste -sd ' ')"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    echo "$digest" >"$stamp"
}

# Installs requirements/NAME.in into a virtual environment of its own, .deps/NAME.
venv_install() {
    local requirements=requirements/$1.in folder=$DEPS/$1

    ! cmp --silent "$requirements" "$folder/.installed" || return 0
    say "Installing with pip into .deps/$1"
    python3 -m venv --clear "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$folder/.installed"
}

# conda_install FOLDER PACKAGE PROGRAM: a package of conda-forge, unless .deps/FOLDER/bin/PROGRAM is there already.
conda_install() {
    local client

    [[ ! -x $DEPS/$1/bin/$3 ]] || return 0
    for client in micromamba mamba conda; do
        have "$client" || continue
        say "Installing with $client into .deps/$1: $2"
        "$client" create --yes --quiet --prefix "$DEPS/$1" --override-channels --channel conda-forge "$2"
        return
    done
    die "$3 comes from conda-forge, and no conda client is on PATH. Install micromamba (one binary; see" \
        "\"Micromamba Installation\" in Mamba's documentation) or Miniforge, and run this again." \
        "Or put the program at .deps/$1/bin/$3"
}

# Configures and builds one CMake preset, which leaves build/PRESET/sinter.
build_preset() {
    say "Building build/$1"
    cmake --preset "$1" --log-level=WARNING
    cmake --build --preset "$1"
}
