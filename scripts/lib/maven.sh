# shellcheck shell=bash
# Installs Java libraries and programs with Maven. A file reaches .deps/ only if its checksum is in the lock.

readonly MAVEN_COPIER=org.apache.maven.plugins:maven-dependency-plugin:3.8.1

install_java() {
    have javac || apt_install default-jdk-headless
    have mvn || apt_install maven
}

# Fails unless the lock has the checksum of each file in that folder.
check_maven_files() {
    local lock=$LOCKS/maven.sha256 sums unknown

    sums=$(cd "$1" && sha256sum -- *)
    if $PINNING; then
        echo "$sums" >>"$lock"
        LC_ALL=C sort --key 2 --key 1 --unique --output "$lock" "$lock"
    fi
    unknown=$(grep --invert-match --line-regexp --fixed-strings --file "$lock" <<<"$sums") || (($? == 1))
    [[ -z $unknown ]] || die "these downloads do not have a checksum that is in $lock:"$'\n'"$unknown"
}

# maven_copy FOLDER GOAL OPTION...
maven_copy() {
    local staging

    install_java
    # shellcheck disable=SC2154 # scripts/bootstrap makes the folder
    staging=$(mktemp -d -p "$downloads")
    # Maven also downloads its own plugin, which --strict-checksums checks against the repository's checksums.
    # A run is too short for the JVM's optimising compiler to pay.
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" \
        mvn --batch-mode --quiet --strict-checksums "$MAVEN_COPIER:$2" "${@:3}" -DoutputDirectory="$staging"
    check_maven_files "$staging"
    mkdir -p "$DEPS/$1"
    mv "$staging"/* "$DEPS/$1"
}

# install_artifact FOLDER GROUP:ARTIFACT:VERSION[:TYPE[:CLASSIFIER]]: downloads one file into .deps/FOLDER.
install_artifact() {
    say "Installing with Maven into .deps/$1: $2"
    maven_copy "$1" copy -Dartifact="$2"
}

# install_jars GROUP:ARTIFACT:VERSION...: into .deps/jars, each in place of its other versions.
install_jars() {
    local jar artifact version

    install_java
    for jar; do
        IFS=: read -r _ artifact version <<<"$jar"
        [[ ! -f $DEPS/jars/$artifact-$version.jar ]] || continue
        rm -f "$DEPS/jars/$artifact"-*.jar
        install_artifact jars "$jar"
    done
}

# install_dependencies FOLDER POM TITLE: what the POM needs, in .deps/FOLDER, apart from the jars of Spark that it
# would clash with.
install_dependencies() {
    local folder=$DEPS/$1 pom=$2 version=${ICEBERG_JAR##*:} stamp

    stamp="$version $(sha256sum <"$pom")"
    [[ ! -f $folder/.installed || $(<"$folder/.installed") != "$stamp" ]] || return 0

    say "Installing with Maven into .deps/$1: $3"
    rm -rf "$folder"
    maven_copy "$1" copy-dependencies --file "$pom" -Diceberg.version="$version"
    echo "$stamp" >"$folder/.installed"
}
