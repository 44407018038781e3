# shellcheck shell=bash
# Installs programs from conda-forge. A lock names each package of an environment with its checksum, which the
# client verifies before it unpacks the package.

# conda_create FOLDER PACKAGE...
conda_create() {
    local client

    for client in micromamba mamba conda; do
        have "$client" || continue
        rm -rf "${DEPS:?}/$1"
        "$client" create --yes --quiet --prefix "$DEPS/$1" --override-channels --channel conda-forge "${@:2}"
        return
    done
    die "$1 comes from conda-forge, and no conda client is on PATH. Install micromamba (one binary; see" \
        "\"Micromamba Installation\" in Mamba's documentation) or Miniforge, and run this again." \
        "Or put the program in .deps/$1/bin"
}

conda_installed_packages() {
    python3 - "$DEPS/$1"/conda-meta/*.json <<'END'
import json, sys
for path in sys.argv[1:]:
    print("{name}={version}={build}[sha256={sha256}]".format_map(json.load(open(path))))
END
}

# conda_install FOLDER NAME=VERSION PROGRAM: does nothing if .deps/FOLDER/bin/PROGRAM is there already.
conda_install() {
    local lock packages

    lock=$LOCKS/conda-$1-$(uname -m).txt
    $PINNING || [[ ! -x $DEPS/$1/bin/$3 ]] || return 0
    say "Installing from conda-forge into .deps/$1: $2"
    if $PINNING; then
        conda_create "$1" "$2"
        conda_installed_packages "$1" >"$lock"
    elif [[ -f $lock ]]; then
        grep --quiet "^$2=" "$lock" || die "$lock does not have $2; run scripts/bootstrap --pin"
        mapfile -t packages <"$lock"
        conda_create "$1" "${packages[@]}"
    else
        say "Nothing is pinned for $(uname -m), so the checksums are those of conda-forge's index"
        conda_create "$1" "$2"
    fi
}
