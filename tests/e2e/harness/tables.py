"""Creates and fills tables with PyIceberg."""

import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField, StringType

TRIGGER_FILE_COUNT = 12
SIMPLE = {"id": LongType(), "part": StringType(), "note": StringType()}
BY_PART = {"part": ("identity", "part")}


def local(location):
    """The file behind a stored path, which is never percent-decoded."""
    return Path("/" + location.removeprefix("file:").lstrip("/"))


def create(catalog, columns=SIMPLE, partition=None, *, name="db.t", version=2, properties=None, required=()):
    """`columns` maps names to types; `partition` maps partition field names to (transform, column)."""
    ids = {column: index for index, column in enumerate(columns, 1)}
    schema = Schema(*(NestedField(ids[c], c, columns[c], required=c in required) for c in columns))
    fields = (
        PartitionField(ids[column], field_id, parse_transform(transform), field)
        for field_id, (field, (transform, column)) in enumerate((partition or {}).items(), 1000)
    )
    properties = {"format-version": str(version), **(properties or {})}
    return catalog.create_table(name, schema, partition_spec=PartitionSpec(*fields), properties=properties)


def to_arrow(table, rows):
    schema = table.schema().as_arrow()
    # PyArrow cannot build an extension type, here the UUID, from Python values.
    plain = pa.schema(field.with_type(getattr(field.type, "storage_type", field.type)) for field in schema)
    return pa.Table.from_pylist(rows, plain).cast(schema)


def append(table, rows):
    table.append(to_arrow(table, rows))


def append_twice(table, rows):
    """Commits the rows twice under distinct ids, which leaves two files in each of their partitions."""
    for first_id in (0, len(rows)):
        append(table, [{"id": id_, **row} for id_, row in enumerate(rows, first_id)])
    return table


def simple_rows(ids, part="a"):
    return [{"id": id_, "part": part, "note": f"note {id_}"} for id_ in ids]


def fragmented(catalog, files=3, **options):
    """A table of SIMPLE columns with two rows a file; ids count from 0."""
    table = create(catalog, **options)
    for index in range(files):
        append(table, simple_rows([2 * index, 2 * index + 1]))
    return table


def with_bystanders(catalog, **options):
    """Partition `a` has two files. The only file of `b` shares a manifest with one of them; that of `c` does not."""
    table = create(catalog, partition=BY_PART, **options)
    append(table, simple_rows([0, 1], "a") + simple_rows([2], "b"))
    append(table, simple_rows([3, 4], "a"))
    append(table, simple_rows([5], "c"))
    return table


def append_file(table, data, *, name=None, partition=(), prefix="file://", **parquet_options):
    """Commits a Parquet file written by PyArrow, without column metrics, and returns its stored path."""
    path = local(table.location()) / "data" / (name or f"{uuid.uuid4()}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pq.write_table(data, file, store_decimal_as_integer=True, **parquet_options)
    return commit_file(table, path, len(data), partition, prefix)


def commit_file(table, path, row_count, partition=(), prefix="file://", location=None):
    data_file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=location or f"{prefix}{path}",
        file_format={".orc": FileFormat.ORC, ".avro": FileFormat.AVRO}.get(path.suffix, FileFormat.PARQUET),
        partition=Record(*partition),
        record_count=row_count,
        file_size_in_bytes=path.stat().st_size,
    )
    data_file.spec_id = table.spec().spec_id
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(data_file)
    return data_file.file_path


def set_properties(table, properties):
    table.refresh().transaction().set_properties(properties).commit_transaction()
