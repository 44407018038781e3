# shellcheck shell=bash

install_flink() {
    install_dependencies flink tests/e2e/peers/flink/pom.xml "Flink, with Iceberg's sinks"
}
