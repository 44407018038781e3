# shellcheck shell=bash
# Puts DuckDB's C library in .deps/duckdb, unless DuckDB_ROOT names another copy. CMake searches both.

# Sinter runs only with the release that engine/duckdb/duck_version.h names.
readonly DUCKDB_VERSION=1.5.6
readonly DUCKDB_NPM_VERSION="$DUCKDB_VERSION-r.1"
declare -rA DUCKDB_NPM_SHA256=(
    [x64]=1b9f82478539bb9a1d1df44bd103121a12ae52142c07158dc52b97d2ec1d69ff
    [arm64]=3a45a6305b3235a781ed9de25aa795a3862acd042782d1f864e1bdb656de212b
)
# The npm package with the library has no header. This one has, and the C API only ever grows.
readonly DUCKDB_HEADER_PACKAGE=duckdb@1.4.4
readonly DUCKDB_HEADER_SHA256=5bb967dcbcd517670ba5f169f238fb9d6787e53752c60ebe24386169d76941ed

duckdb_is_in() {
    [[ -f $1/include/duckdb.h || -f $1/duckdb.h ]] &&
        [[ -f $1/lib/libduckdb.so || -f $1/libduckdb.so || -f $1/lib/$(uname -m)-linux-gnu/libduckdb.so ]]
}

# npm_extract PACKAGE SHA256 DIRECTORY MEMBER...: files of a verified package. No install script runs.
npm_extract() {
    local tarball member

    tarball=$(cd "$3" && npm pack --silent "$1") || die "npm could not download $1"
    sha256sum --check --status <<<"$2  $3/$tarball" || die "$1 does not have the pinned checksum $2"
    for member in "${@:4}"; do
        tar -xzOf "$3/$tarball" "$member" >"$3/${member##*/}"
    done
}

# Downloads go in the directory $1.
install_duckdb() {
    local downloads=$1 sdk="$DEPS/duckdb" arch

    if [[ -n ${DuckDB_ROOT:-} ]]; then
        duckdb_is_in "$DuckDB_ROOT" || die "DuckDB_ROOT=$DuckDB_ROOT lacks duckdb.h or libduckdb.so"
        return 0
    fi
    [[ ! -f $sdk/LICENSE || ! -f $sdk/VERSION || $(<"$sdk/VERSION") != "$DUCKDB_VERSION" ]] || return 0

    case $(uname -m) in
    x86_64) arch=x64 ;;
    aarch64) arch=arm64 ;;
    *) die "DuckDB publishes no library for $(uname -m); build $DUCKDB_VERSION and set DuckDB_ROOT" ;;
    esac
    have npm || apt_install ca-certificates npm
    have npm || die "DuckDB's library comes from its npm packages. Install npm, or set DuckDB_ROOT to" \
        "a folder with duckdb.h and libduckdb.so of release $DUCKDB_VERSION"

    say "Installing DuckDB $DUCKDB_VERSION from its npm packages into .deps/duckdb"
    npm_extract "@duckdb/node-bindings-linux-$arch@$DUCKDB_NPM_VERSION" "${DUCKDB_NPM_SHA256[$arch]}" \
        "$downloads" package/libduckdb.so package/LICENSE
    npm_extract "$DUCKDB_HEADER_PACKAGE" "$DUCKDB_HEADER_SHA256" "$downloads" package/src/duckdb/src/include/duckdb.h
    install -D -m 644 "$downloads/duckdb.h" "$sdk/include/duckdb.h"
    install -D -m 755 "$downloads/libduckdb.so" "$sdk/lib/libduckdb.so"
    install -m 644 "$downloads/LICENSE" "$sdk/LICENSE"
    echo "$DUCKDB_VERSION" >"$sdk/VERSION"
}
