"""Options for the tests' JVMs, which start often and then do little."""

import subprocess

QUICK_JVM = [
    # Compiling well costs more than it saves.
    "-XX:TieredStopAtLevel=1",
    # That setting also shrinks the code cache to 48 MB, which Spark fills, so that code is compiled again and again.
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseSerialGC",
    # With less, loading Spark's classes causes several full collections.
    "-XX:MetaspaceSize=256m",
    # These spare most of the page faults that filling the heap takes.
    "-XX:+UseTransparentHugePages",
    # Hadoop runs chmod for each local file that it writes, by default through a further helper program.
    "-Djdk.lang.Process.launchMechanism=VFORK",
    # Verifying Spark's classes is a large part of a start. They come from javac, or from jars with pinned checksums.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]
QUICK_JVM_TEXT = " ".join(QUICK_JVM)


def compile_java(source, class_path, classes):
    """Compiles one file into the folder `classes`."""
    options = [*(f"-J{option}" for option in QUICK_JVM), "-proc:none", "-nowarn"]
    subprocess.run(["javac", *options, "-cp", class_path, "-d", classes, source], check=True)
