# shellcheck shell=bash
# Installs Trino's server in .deps/trino, with no plugin but Iceberg's.

readonly TRINO_VERSION=476

install_trino() {
    local folder=$DEPS/trino name=trino-server-$TRINO_VERSION

    install_jdk
    [[ ! -f $folder/.installed || $(<"$folder/.installed") != "$TRINO_VERSION" ]] || return 0

    rm -rf "$folder"
    install_artifact trino "io.trino:trino-server:$TRINO_VERSION:tar.gz"
    # A jar that several plugins have is a hard link to its first copy, so tar cannot unpack one plugin alone.
    tar --extract --file "$folder/$name.tar.gz" --directory "$folder" --strip-components 1
    rm "$folder/$name.tar.gz"
    find "$folder/plugin" -mindepth 1 -maxdepth 1 ! -name iceberg -exec rm -rf {} +
    echo "$TRINO_VERSION" >"$folder/.installed"
}
