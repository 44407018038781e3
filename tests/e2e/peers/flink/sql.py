"""Flink SQL, through SqlShell.java."""

import json
import select
import subprocess

from harness import manual
from harness.waiting import DEADLINE_SECONDS
from peers.flink import java_command
from peers.scenario import SqlEngine


class FlinkError(Exception):
    pass


class SqlShell:
    """One JVM for many tests. It has one session at a time, and at most one job in the background."""

    def __init__(self, directory, *classes):
        self._log = directory / "flink.log"
        with self._log.open("wb") as log:
            command = [*java_command(directory, *classes), "SqlShell"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)

    def call(self, *command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        self._process.stdin.flush()
        if not select.select([self._process.stdout], [], [], 2 * DEADLINE_SECONDS)[0]:
            self._process.kill()
            raise TimeoutError(f"Flink has not answered {command}")
        line = self._process.stdout.readline()
        assert line, self._log.read_text()
        reply = json.loads(line)
        if "error" in reply:
            raise FlinkError(reply["error"])
        return reply["result"]

    def open(self, statements, settings):
        self.call("open", settings)
        for statement in statements:
            self.call("sql", statement)

    def close(self):
        self._process.kill()
        self._process.communicate()


def manual_catalogs(sinter):
    return manual.statements(manual.blocks("Flink", sinter)[0])


class Flink(SqlEngine):
    """It updates by upserts, and deletes through a stream of changes. Both write equality deletes."""

    def __init__(self, shell, sinter):
        self._shell = shell
        # Flink would otherwise drop the delete of a row that the same job has not inserted.
        shell.open(manual_catalogs(sinter), {"table.exec.sink.upsert-materialize": "NONE"})

    def sql(self, statement):
        return self._shell.call("sql", statement)

    def create(self, version):
        # Each statement is a job of its own, and expiry would keep the last commit of each.
        self.sql(f"""
            CREATE TABLE lake.db.t (id BIGINT, part STRING, note STRING, PRIMARY KEY (id, part) NOT ENFORCED)
            PARTITIONED BY (part)
            WITH ('format-version' = '{version}', 'snapshot.keep.flink.checkpoint-retention' = '0',
                  'sinter.ingest.allow-duplicate-keys' = 'true')
        """)

    def update(self, id_, note):
        self.sql(f"""
            INSERT INTO lake.db.t /*+ OPTIONS('upsert-enabled' = 'true') */
            SELECT id, part, '{note}' FROM lake.db.t WHERE id = {id_}
        """)

    def delete(self, id_):
        (row,) = self.sql(f"SELECT * FROM lake.db.t WHERE id = {id_}")
        self._shell.call("delete", "lake.db.t", row)
