"""Looks at a table's files directly, with fastavro and SQLite."""

import gzip
import json
import sqlite3
from contextlib import closing
from typing import NamedTuple

import fastavro

from harness.tables import local
from harness.waiting import DEADLINE_SECONDS

EXISTING, ADDED, DELETED = range(3)
DATA, POSITIONS, EQUALITIES = range(3)


class Avro(NamedTuple):
    schema: dict
    header: dict
    records: list


def read_avro(location):
    with local(location).open("rb") as file:
        reader = fastavro.reader(file)
        return Avro(json.loads(reader.metadata["avro.schema"]), reader.metadata, list(reader))


def catalog_sql(table, statement, *parameters):
    """Runs a statement on the database of the table's catalog."""
    with closing(sqlite3.connect(table.catalog.engine.url.database, DEADLINE_SECONDS)) as database, database:
        return database.execute(statement, parameters).fetchall()


def metadata_location(table):
    """What the catalog points at now. Unlike a refresh, it works on a table that PyIceberg cannot load."""
    query = "SELECT metadata_location FROM iceberg_tables WHERE table_name = ?"
    return catalog_sql(table, query, table.name()[-1])[0][0]


def metadata_json(table):
    content = local(metadata_location(table)).read_bytes()
    return json.loads(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)


def manifests(table):
    """The records of the current manifest list."""
    return read_avro(table.refresh().current_snapshot().manifest_list).records


def entries(table):
    """The current manifest entries as they are stored, so with nothing inherited."""
    return [entry for manifest in manifests(table) for entry in read_avro(manifest["manifest_path"]).records]


def live_files(table):
    """The `data_file` records of the live entries, of data and of deletes."""
    return [entry["data_file"] for entry in entries(table) if entry["status"] != DELETED]


def delete_files(table):
    return [file for file in live_files(table) if file["content"] != DATA]


def data_files(table):
    """The live files, as PyIceberg's DataFile."""
    return [task.file for task in table.refresh().scan().plan_files()]


def data_paths(table):
    return {file.file_path for file in data_files(table)}


def rewrites(table):
    """The table's `replace` snapshots."""
    return [s for s in metadata_json(table)["snapshots"] if s.get("summary", {}).get("operation") == "replace"]


def on_disk(table):
    return {path for path in local(table.location()).rglob("*") if path.is_file()}


def unreferenced(table):
    """Files that no snapshot reaches. Metadata files are left out: their names do not say who wrote them."""
    lists = {snapshot.manifest_list for snapshot in table.refresh().snapshots()}
    listed = {record["manifest_path"] for location in lists for record in read_avro(location).records}
    data = {entry["data_file"]["file_path"] for location in listed for entry in read_avro(location).records}
    unreached = on_disk(table) - set(map(local, lists | listed | data))
    # Hadoop keeps a checksum file beside each file that Spark writes.
    return {path for path in unreached if not path.name.endswith((".metadata.json", ".crc"))}
