# shellcheck shell=bash
# Installs Python packages. requirements/NAME.in lists those that are wanted, and locks/NAME.txt adds their
# dependencies and the checksums of all.

# These share .deps/venv, so they must agree on the version of each dependency.
readonly SHARED_REQUIREMENTS=(bench demo lint setuptools spark test)

# Prefers the distribution's Python if it is new enough. It is built with profile-guided optimisation, which pyenv's
# is not, and so runs the tests faster.
base_python() {
    if /usr/bin/python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        echo /usr/bin/python3
    else
        echo python3
    fi
}

# install_locked ENVIRONMENT NAME [PIP-OPTION...]: does nothing if that lock is installed there already.
install_locked() {
    local environment=$1 lock=$LOCKS/$2.txt stamp=$1/.installed-$2

    ! cmp --silent "$lock" "$stamp" || return 0
    if ! "$environment/bin/python" -m pip --version &>/dev/null; then
        apt_install python3 python3-venv
        "$(base_python)" -m venv --clear "$environment"
    fi
    say "Installing with pip into .deps/${environment##*/}: $(grep '^[[:alpha:]]' "requirements/$2.in" | paste -sd ' ')"
    "$environment/bin/python" -m pip install --quiet --disable-pip-version-check --require-hashes "${@:3}" -r "$lock"
    cp "$lock" "$stamp"
}

# pip_install NAME [PIP-OPTION...]: into .deps/venv.
pip_install() {
    install_locked "$VENV" "$@"
}

# venv_install NAME: into an environment of its own, .deps/NAME.
venv_install() {
    install_locked "$DEPS/$1" "$1"
}

resolve_python_packages() {
    uv pip compile --quiet --python-version 3.11 --no-header --no-annotate "$@"
}

# The shared packages are resolved for every Python from 3.11 on. A peer may have no build for the newest one.
pin_python_packages() {
    local file name versions options shared=("${SHARED_REQUIREMENTS[@]/#/requirements/}")

    have uv || die "--pin needs uv, the Python package manager, on PATH"
    say "Pinning the Python packages"
    versions=$(resolve_python_packages --universal "${shared[@]/%/.in}")
    for file in requirements/*.in; do
        name=$(basename "$file" .in)
        options=(--generate-hashes --output-file "$LOCKS/$name.txt")
        [[ " ${SHARED_REQUIREMENTS[*]} " != *" $name "* ]] || options+=(--universal --constraints -)
        resolve_python_packages "${options[@]}" "$file" <<<"$versions"
    done
}
