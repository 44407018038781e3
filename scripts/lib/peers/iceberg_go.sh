# shellcheck shell=bash
# Builds .deps/iceberg-go/driver, the tests' program around iceberg-go, with a Go that is newer than Debian's.

install_iceberg_go() {
    local source=tests/e2e/peers/iceberg_go folder=$DEPS/iceberg-go digest

    digest=$(cat "$source"/{go.mod,go.sum,*.go} | sha256sum)
    [[ ! -f $folder/.installed || $(<"$folder/.installed") != "$digest" ]] || return 0
    conda_install go go-nocgo=1.26.3 go
    say "Building .deps/iceberg-go/driver, which takes a few minutes the first time"
    # Each module is checked against go.sum. The tests' tables are too small to repay the time that optimizing takes.
    env -u GOROOT CGO_ENABLED=0 GOTOOLCHAIN=local GOWORK=off \
        "$DEPS/go/bin/go" build -C "$source" -mod=readonly -buildvcs=false -gcflags='all=-N -l' -o "$folder/driver"
    echo "$digest" >"$folder/.installed"
}
