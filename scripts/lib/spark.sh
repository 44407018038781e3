# shellcheck shell=bash
# Installs Spark with Iceberg's Java runtime, the tests' second writer and reader.

readonly ICEBERG_JAR=org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0
readonly AWS_JAR=org.apache.iceberg:iceberg-aws-bundle:1.12.0
readonly POSTGRES_JAR=org.postgresql:postgresql:42.7.15
readonly SQLITE_JAR=org.xerial:sqlite-jdbc:3.53.4.0

install_rest_server() {
    install_dependencies rest-server tests/e2e/harness/rest-server/pom.xml "Iceberg's reference REST server"
}

# The kit's tests are those of iceberg-core, so it runs with the REST server's jars. It is released less often.
install_rest_kit() {
    local folder=$DEPS/rest-kit artifact
    local artifacts=(
        org.apache.iceberg:iceberg-open-api:1.11.0:jar:{tests,test-fixtures}
        "org.apache.iceberg:iceberg-api:${ICEBERG_JAR##*:}:jar:tests"
        org.junit.platform:junit-platform-console-standalone:1.14.0
        org.assertj:assertj-core:3.27.6
        net.bytebuddy:byte-buddy:1.17.7
    )

    [[ ! -f $folder/.installed || $(<"$folder/.installed") != "${artifacts[*]}" ]] || return 0

    rm -rf "$folder"
    for artifact in "${artifacts[@]}"; do
        install_artifact rest-kit "$artifact"
    done
    echo "${artifacts[*]}" >"$folder/.installed"
}

install_pyspark() {
    pip_install setuptools
    pip_install spark --no-build-isolation
}

install_spark() {
    install_pyspark
    install_jars "$ICEBERG_JAR" "$AWS_JAR" "$POSTGRES_JAR" "$SQLITE_JAR"
    install_rest_server
    install_rest_kit
}
