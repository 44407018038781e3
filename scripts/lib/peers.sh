# shellcheck shell=bash
# Installs the other engines and catalogs that tests/e2e/peers runs. The file peers/NAME.sh defines install_NAME.

PEERS=()
for peer_script in scripts/lib/peers/*.sh; do
    # shellcheck source=/dev/null
    source "$peer_script"
    PEERS+=("$(basename "$peer_script" .sh)")
done

install_peers() {
    local peer

    # Spark reads what the peers have written, and some of them need S3.
    install_spark
    install_s3
    for peer in "${PEERS[@]}"; do
        "install_$peer"
    done
}
