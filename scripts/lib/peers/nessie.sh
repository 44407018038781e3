# shellcheck shell=bash
# Installs the Nessie server in .deps/nessie.

readonly NESSIE_VERSION=0.99.0

install_nessie() {
    install_jdk
    [[ -f $DEPS/nessie/nessie-quarkus-$NESSIE_VERSION-runner.jar ]] || {
        rm -rf "$DEPS/nessie"
        install_artifact nessie "org.projectnessie.nessie:nessie-quarkus:$NESSIE_VERSION:jar:runner"
    }
}
