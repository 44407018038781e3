"""Iceberg's reference REST catalog, in a JVM of its own on 127.0.0.1."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from pyiceberg.catalog.rest import RestCatalog

from harness.jvm import QUICK_JVM
from harness.proxy import answer
from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until

LISTENING = re.compile(r"listening on port (\d+)\n")


def iceberg_error(status, type_, message="brought about by a test"):
    """A proxy's action that answers as a catalog does."""
    return answer(status, json.dumps({"error": {"code": status, "type": type_, "message": message}}))


def amend(change):
    """A proxy's action that has `change` edit the JSON of a successful reply."""

    def action(request, forward):
        response = forward()
        if response.status == 200:
            change(body := json.loads(response.body))
            response.body = json.dumps(body).encode()
        return response

    return action


def shuffle_lists(reply, random):
    """For `amend`. Lakekeeper keeps these in hash maps, so that each reply has another order."""
    metadata = reply.get("metadata", {})
    for key in "snapshots", "schemas", "partition-specs", "sort-orders", "statistics", "partition-statistics":
        random.shuffle(metadata.get(key, []))
    for schema in metadata.get("schemas", []):
        random.shuffle(schema.get("identifier-field-ids", []))
    for key in {"refs", "properties"} & metadata.keys():
        metadata[key] = dict(random.sample(list(metadata[key].items()), len(metadata[key])))


def class_path():
    own = sorted((ROOT / ".deps/rest-server").glob("*.jar"))
    assert own, "the REST server is missing: run scripts/bootstrap spark"
    shared = [jar for name in ("sqlite-jdbc", "iceberg-aws-bundle") for jar in ROOT.glob(f".deps/jars/{name}-*.jar")]
    spark = Path(find_spec("pyspark").origin).parent / "jars"
    borrowed = [jar for name in ("hadoop-client", "commons-logging", "jcl-over") for jar in spark.glob(f"{name}-*.jar")]
    return os.pathsep.join(map(str, own + shared + borrowed))


class RestServer:
    """Keeps its tables in a JdbcCatalog on SQLite. `properties` are further ones of that catalog."""

    def __init__(self, directory, **properties):
        self._database = directory / "catalog.db"
        properties = {
            "type": "jdbc",
            "uri": f"jdbc:sqlite:{self._database}?busy_timeout={DEADLINE_SECONDS * 1000}",
            "jdbc.schema-version": "V1",
            "warehouse": f"file://{directory}/warehouse",
            **properties,
        }
        source = Path(__file__).with_name("rest-server") / "RestServer.java"
        command = ["java", "-Xmx512m", *QUICK_JVM, "-cp", class_path(), source]
        log = directory / "server.log"
        with log.open("wb") as output:
            arguments = [f"{key}={value}" for key, value in properties.items()]
            self._process = subprocess.Popen(
                [*command, *arguments], stdin=subprocess.PIPE, stdout=output, stderr=output
            )
        wait_until(lambda: LISTENING.search(log.read_text()) or self._process.poll() is not None, "the REST server")
        assert self._process.poll() is None, log.read_text()
        self.url = f"http://127.0.0.1:{LISTENING.search(log.read_text())[1]}"
        self.client().list_namespaces()  # which makes the database

    def client(self, **properties):
        return RestCatalog("default", uri=self.url, **properties)

    def clear(self):
        shutil.rmtree(self._database.with_name("warehouse"), ignore_errors=True)
        with closing(sqlite3.connect(self._database, DEADLINE_SECONDS)) as database:
            database.executescript("DELETE FROM iceberg_tables; DELETE FROM iceberg_namespace_properties")

    def close(self):
        self._process.stdin.close()
        self._process.wait(DEADLINE_SECONDS)
