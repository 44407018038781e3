"""Parquet files as writers outside Iceberg leave them, and tables that import them."""

import io
import json
import struct
import uuid
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table.name_mapping import create_mapping_from_schema

from harness import tables, thrift

MAPPING = "schema.name-mapping.default"
JULIAN_DAY_OF_1970 = 2440588


def write(folder, data, **options):
    """A file without field ids."""
    path = folder / f"part-{uuid.uuid4()}.parquet"
    pq.write_table(data, path, store_schema=False, **options)
    return path


def edit_footer(path, edit):
    """`edit` changes the footer in place; see `thrift` for its form."""
    content = path.read_bytes()
    footer = thrift.read_footer(io.BytesIO(content))
    edit(footer)
    encoded = thrift.encode(footer)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    path.write_bytes(content[:start] + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")


def set_mapping(table, edit=lambda mapping: None):
    """Maps the schema's own names, after `edit` has changed that JSON in place."""
    mapping = json.loads(create_mapping_from_schema(table.refresh().schema()).model_dump_json())
    edit(mapping)
    tables.set_properties(table, {MAPPING: json.dumps(mapping)})


def commit(table, path, partition=()):
    """Commits the file without column metrics, and returns its stored path."""
    return tables.commit_file(table.refresh(), path, pq.read_metadata(path).num_rows, partition)


def upload(table, path):
    """Copies a file with field ids into the table's storage, and commits it."""
    location = f"{table.location()}/data/{path.name}"
    with table.io.new_output(location).create() as file:
        file.write(path.read_bytes())
    tables.commit_file(table.refresh(), path, pq.read_metadata(path).num_rows, location=location)


def write_int96(folder, id_, julian_day, nanoseconds):
    """A file of one row, with the columns `id` and `at`."""
    data = pa.table({"id": [id_], "at": pa.array([datetime(1970, 1, 1)], pa.timestamp("us"))})
    path = write(folder, data, use_deprecated_int96_timestamps=True, compression="none", write_statistics=False)
    content, written = path.read_bytes(), struct.pack("<qi", 0, JULIAN_DAY_OF_1970)
    assert content.count(written) == 1
    path.write_bytes(content.replace(written, struct.pack("<qi", nanoseconds, julian_day)))
    return path
