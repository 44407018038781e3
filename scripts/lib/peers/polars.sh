# shellcheck shell=bash

install_polars() {
    venv_install polars
}
