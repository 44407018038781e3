# shellcheck shell=bash
# Installs Spark with Iceberg's Java runtime, the tests' second writer and reader.

readonly ICEBERG_JAR=org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0
readonly AWS_JAR=org.apache.iceberg:iceberg-aws-bundle:1.12.0
readonly POSTGRES_JAR=org.postgresql:postgresql:42.7.15
readonly SQLITE_JAR=org.xerial:sqlite-jdbc:3.53.4.0

# Of iceberg-core's tests jar, which has the reference REST server, in the version of ICEBERG_JAR.
readonly REST_SERVER_SHA256=82d00f5b715dfcf484d6c671904ea980e0b66e8bcb45e241731b59ca6247b96f
readonly MAVEN_COPIER=org.apache.maven.plugins:maven-dependency-plugin:3.8.1

install_jar() {
    local artifact version

    IFS=: read -r _ artifact version <<<"$1"
    [[ ! -f $DEPS/jars/$artifact-$version.jar ]] || return 0

    say "Installing with Maven into .deps/jars: $1"
    rm -f "$DEPS/jars/$artifact"-*.jar
    mvn --batch-mode --quiet "$MAVEN_COPIER:copy" -Dartifact="$1" -DoutputDirectory="$DEPS/jars"
}

install_java() {
    have javac || apt_install default-jdk-headless
    have mvn || apt_install maven
}

install_jars() {
    local jar

    install_java
    for jar; do
        install_jar "$jar"
    done
}

# install_artifact FOLDER GROUP:ARTIFACT:VERSION[:TYPE[:CLASSIFIER]]: downloads one file into .deps/FOLDER.
install_artifact() {
    install_java
    say "Installing with Maven into .deps/$1: $2"
    mvn --batch-mode --quiet "$MAVEN_COPIER:copy" -Dartifact="$2" -DoutputDirectory="$DEPS/$1"
}

# install_dependencies FOLDER POM TITLE [CHECK]: what the POM needs, in .deps/FOLDER, apart from the jars of Spark that
# it would clash with. The command CHECK must accept the folder.
install_dependencies() {
    local folder=$DEPS/$1 pom=$2 version=${ICEBERG_JAR##*:} stamp

    stamp="$version $(sha256sum <"$pom")"
    [[ ! -f $folder/.installed || $(<"$folder/.installed") != "$stamp" ]] || return 0

    install_java
    say "Installing with Maven into .deps/$1: $3"
    rm -rf "$folder"
    mvn --batch-mode --quiet --file "$pom" "$MAVEN_COPIER:copy-dependencies" \
        -Diceberg.version="$version" -DoutputDirectory="$folder"
    "${4:-true}" "$folder"
    echo "$stamp" >"$folder/.installed"
}

check_rest_server() {
    sha256sum --check --quiet <<<"$REST_SERVER_SHA256  $1/iceberg-core-${ICEBERG_JAR##*:}-tests.jar" ||
        die "the REST server's jar does not have the pinned checksum"
}

install_rest_server() {
    install_dependencies rest-server tests/e2e/harness/rest-server/pom.xml "Iceberg's reference REST server" \
        check_rest_server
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

    say "Installing with Maven into .deps/rest-kit: Iceberg's REST Compatibility Kit"
    rm -rf "$folder"
    for artifact in "${artifacts[@]}"; do
        mvn --batch-mode --quiet "$MAVEN_COPIER:copy" -Dartifact="$artifact" -DoutputDirectory="$folder"
    done
    echo "${artifacts[*]}" >"$folder/.installed"
}

install_spark() {
    pip_install spark
    install_jars "$ICEBERG_JAR" "$AWS_JAR" "$POSTGRES_JAR" "$SQLITE_JAR"
    install_rest_server
    install_rest_kit
}
