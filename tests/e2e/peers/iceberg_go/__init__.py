"""iceberg-go, in the program of main.go, with the manual's settings."""

import json
import re
import subprocess

from harness import manual
from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS
from peers.scenario import SqlEngine

DRIVER = ROOT / ".deps/iceberg-go/driver"
CATALOG = re.compile(r'catalog\.Load\(ctx, "(\w+)", iceberg\.Properties(\{.*\})\)')
COLUMNS = {"id": "long", "part": "string", "note": "string"}
RETRIES = {"commit.retry.num-retries": "4"}  # as the manual advises


def equal(column, value):
    return {"type": "eq", "term": column, "value": value}


def objects(rows):
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


class IcebergGo(SqlEngine):
    def __init__(self, sinter, bucket=None, delete_mode="merge-on-read", **settings):
        assert DRIVER.exists(), "iceberg-go is missing: run scripts/bootstrap iceberg_go"
        self._delete_mode = delete_mode
        block = manual.blocks("iceberg-go", sinter)[0]
        self._catalogs = {name: json.loads(properties) | settings for name, properties in CATALOG.findall(block)}
        environment = {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(sinter.directory)}
        if bucket:
            environment |= {"AWS_ACCESS_KEY_ID": bucket.server.key_id, "AWS_SECRET_ACCESS_KEY": bucket.server.secret}
        self._process = subprocess.Popen(
            [DRIVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def call(self, action, catalog="lake", table="t", **members):
        """Sends one request of main.go, and returns the rows that it has read."""
        request = {"action": action, "catalog": self._catalogs[catalog], "table": ["db", table], "filter": True}
        print(json.dumps(request | members), file=self._process.stdin, flush=True)
        outcome = json.loads(self._process.stdout.readline())
        assert "error" not in outcome, outcome["error"]
        return [row for batch in outcome["batches"] or [] for row in batch]

    def create(self, version):
        fields = [
            {"id": id_, "name": name, "type": type_, "required": False}
            for id_, (name, type_) in enumerate(COLUMNS.items(), 1)
        ]
        self.call(
            "create",
            schema={"type": "struct", "fields": fields},
            spec={
                "spec-id": 0,
                "fields": [{"source-id": 2, "field-id": 1000, "name": "part", "transform": "identity"}],
            },
            properties={"format-version": str(version), "write.delete.mode": self._delete_mode, **RETRIES},
        )

    def insert(self, new_rows):
        self.call("append", rows=objects(new_rows))

    def update(self, id_, note):
        (row,) = self.call("read", filter=equal("id", id_))
        self.call("overwrite", filter=equal("id", id_), rows=[row | {"note": note}])

    def delete(self, id_):
        self.call("delete", filter=equal("id", id_))

    def read(self, catalog):
        return [[row[column] for column in COLUMNS] for row in self.call("read", catalog)]

    def find(self, catalog, table, column=None, text=None):
        if not column:
            return self.call("read", catalog, table)
        value = int(text) if column in ("int", "long") else text
        return self.call("read", catalog, table, filter=equal(column, value))

    def copy(self, source, target):
        self.call("append", table=target, rows=self.call("read", table=source))

    def close(self):
        self._process.communicate(timeout=DEADLINE_SECONDS)
