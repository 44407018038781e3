"""Flink with Iceberg's sinks, as a mini cluster in a JVM of its own on 127.0.0.1."""

import os
import subprocess
from pathlib import Path

from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until


def class_path(*more):
    jars = sorted((ROOT / ".deps/flink").glob("*.jar"))
    assert jars, "Flink is missing: run scripts/bootstrap peers"
    return os.pathsep.join(map(str, [*jars, *ROOT.glob(".deps/jars/sqlite-jdbc-*.jar"), *more]))


def compile_jobs(classes):
    sources = Path(__file__).parent.glob("*.java")
    subprocess.run(["javac", "-proc:none", "-nowarn", "-cp", class_path(), "-d", classes, *sources], check=True)
    return classes


def java_command(directory, *more_classes):
    options = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Djava.io.tmpdir={directory}"]
    options += [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "nio", "util")]
    return ["java", *options, "-cp", class_path(*more_classes)]


class UpsertJob:
    """Upserts into `table`, which is db.t (id, note) of the Java catalog with these properties."""

    def __init__(self, classes, directory, sink, table, properties):
        self._table = table
        self._log = directory / "flink.log"
        arguments = [sink, *(f"{key}={value}" for key, value in properties.items())]
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                [*java_command(directory, classes), "UpsertJob", *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
            )

    def upsert(self, rows):
        """Commits (id, note) pairs in one checkpoint, and returns the snapshot."""
        before = self._table.refresh().metadata.last_sequence_number

        def committed():
            assert self._process.poll() is None, self._log.read_text()
            new = [snapshot for snapshot in self._table.refresh().snapshots() if snapshot.sequence_number > before]
            return next((s for s in new if s.summary["flink.job-id"] and s.summary["added-records"]), None)

        self._process.stdin.write(" ".join(f"{id_}={note}" for id_, note in rows).encode() + b"\n")
        return wait_until(committed, "Flink's commit")

    def finish(self):
        self._process.stdin.close()
        assert self._process.wait(DEADLINE_SECONDS) == 0, self._log.read_text()

    def close(self):
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()
