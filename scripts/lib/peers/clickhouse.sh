# shellcheck shell=bash
# Installs ClickHouse in .deps/clickhouse, as the Python package chdb.

install_clickhouse() {
    venv_install clickhouse
}
