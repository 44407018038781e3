# shellcheck shell=bash
# Installs a JDK in .deps/jdk for Trino and Nessie, which need a newer one than Debian has.

install_jdk() {
    conda_install jdk openjdk=25.0.2 java
}
