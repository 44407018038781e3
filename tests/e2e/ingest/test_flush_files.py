"""What a flush writes: every type, in the right partition and the right order, as other engines read it."""

import random
from datetime import time
from decimal import Decimal
from uuid import UUID

import pyarrow.parquet as pq
import pytest
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import IdentityTransform, TruncateTransform
from pyiceberg.types import (
    DecimalType,
    DoubleType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
    TimeType,
    UUIDType,
)

from harness import files, rows, samples, tables
from harness.audit import audit_data_file
from harness.checks import assert_reads, ids
from harness.engines import exactly

UUIDS = [UUID(int=0), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7"), UUID(int=2**127 - 1)]
NOT_IN_SPARK = {"time": (TimeType(), [time(0), time(23, 59, 59, 999999)]), "uuid": (UUIDType(), UUIDS)}
POINT = StructType(NestedField(110, "x", IntegerType(), required=True), NestedField(111, "tag", StringType()))
NESTED = {
    "struct": (
        StructType(NestedField(100, "point", POINT), NestedField(101, "price", DecimalType(9, 2))),
        [{"point": {"x": 1, "tag": None}, "price": Decimal("-1.50")}, {"point": None, "price": None}],
    ),
    "list": (
        ListType(102, ListType(103, DoubleType(), element_required=False), element_required=False),
        [[[1.5, None], None, []], [], [[None if i % 3 else float(i) for i in range(5000)]]],
    ),
    "map": (
        MapType(104, StringType(), 105, StructType(NestedField(106, "n", LongType())), value_required=False),
        [{"keys": {"n": 1}}, {}, {"": None}],
    ),
}
PARTITIONS = {
    "identity": ["boolean", "int", "long", "decimal_9", "decimal_38", "date", "timestamp", "timestamptz", "string"],
    "bucket[1000]": ["int", "long", "decimal_9", "decimal_38", "date", "timestamp", "timestamptz", "string", "binary"],
    "truncate[2]": ["int", "long", "decimal_9", "decimal_38", "string", "binary"],
    "year": ["date", "timestamp", "timestamptz"],
    "month": ["date", "timestamp", "timestamptz"],
    "day": ["date", "timestamp", "timestamptz"],
    "hour": ["timestamp", "timestamptz"],
    "void": ["int"],
}
# Truncating the least decimal would take it out of its type's range.
PARTITIONED = samples.PRIMITIVES | {
    name: (samples.PRIMITIVES[name][0], samples.PRIMITIVES[name][1][1:]) for name in ("decimal_9", "decimal_38")
}
# Spark puts the whole value into a folder's name.
PARTITIONED["string"] = (StringType(), ["", "NULL", "it's", "日本語", "\U0001f600" * 3])


def numbered(columns):
    return [{"id": id_, **row} for id_, row in enumerate(samples.rows_of(columns))]


def flushed(server, columns, partition=None, **options):
    """A table with the samples of these columns, which have been through the log and an export of it."""
    table = rows.create(server.catalog, samples.columns_of(columns), partition, **options)
    first = rows.create(server.catalog, samples.columns_of(columns), name="db.first")
    rows.post(server, first, numbered(columns))
    rows.post(server, table, rows.export(server, first))
    fresh = rows.query(server, "FROM db.first ORDER BY id")
    rows.flush(server, table)
    assert exactly(rows.query(server, "FROM db.t ORDER BY id")) == exactly(fresh)
    return table


@pytest.mark.parametrize("version", [1, 2])
def test_primitives(sinter, engine, version):
    table = flushed(sinter, samples.PRIMITIVES, version=version)

    expected = rows.create(sinter.catalog, samples.columns_of(samples.PRIMITIVES), name="db.expected")
    tables.append(expected, numbered(samples.PRIMITIVES))
    assert_reads(engine, table, engine.original_rows(expected), filter_on=("long", "string", "decimal_38"))
    audit_data_file(table, *files.data_files(table))


def test_time_and_uuid(sinter, pyiceberg):
    table = flushed(sinter, NOT_IN_SPARK)

    assert pyiceberg.rows(table) == numbered(NOT_IN_SPARK)


def test_nested_types(sinter, engine):
    table = flushed(sinter, NESTED)

    found = [row | {"map": None if row["map"] is None else dict(row["map"])} for row in engine.rows(table)]
    expected = numbered(NESTED)
    if engine.name == "pyiceberg":
        expected[-1]["map"] = {}  # It reads a null map of structs as an empty one.
    assert found == expected
    audit_data_file(table, *files.data_files(table))


def test_a_map_with_keys_that_are_not_text(sinter, catalog, pyiceberg):
    table = rows.create(catalog, {"map": MapType(100, POINT, 101, IntegerType(), value_required=False)})

    rows.post(sinter, table, [{"map": {"keys": [{"x": 1}, {"x": 2, "tag": "a"}], "values": [None, 7]}}])
    rows.flush(sinter, table)

    assert pyiceberg.rows(table) == [{"map": [({"x": 1, "tag": None}, None), ({"x": 2, "tag": "a"}, 7)]}]


def partitioned(server, transform, columns):
    spec = {f"p_{name}": (transform, name) for name in columns}
    return flushed(server, {name: (PARTITIONED | NOT_IN_SPARK)[name] for name in columns}, spec)


@pytest.mark.parametrize("transform", PARTITIONS)
def test_partition_values_are_those_of_pyiceberg(sinter, transform):
    extra = list(NOT_IN_SPARK) if transform.startswith("bucket") else []
    table = partitioned(sinter, transform, PARTITIONS[transform] + extra)

    assert len(ids(table)) > 4
    for data_file in files.data_files(table):
        audit_data_file(table, data_file)


@pytest.mark.parametrize("transform", PARTITIONS)
def test_partition_values_are_those_of_spark(sinter, spark, transform):
    partitioned(sinter, transform, PARTITIONS[transform])

    # Spark writes the rows again, into the partitions that it computes for them.
    spark.sql("INSERT INTO db.t SELECT * FROM db.t")

    found = spark.sql("SELECT id, to_json(_partition) AS partition FROM db.t").collect()
    assert len(found) == 2 * len(set(found)) == 2 * len({row.id for row in found}) > 8


def test_partition_values_that_make_poor_folder_names(sinter, catalog, pyiceberg):
    table = rows.create(catalog, partition=tables.BY_PART)
    posted = [
        tables.simple_rows([1], part)[0] for part in ("../up", "a/b", "%2F", "..", "é" * 50, "x" * 300, "x" * 9000)
    ]

    rows.post(sinter, table, posted)
    rows.flush(sinter, table)

    assert exactly(pyiceberg.rows(table)) == exactly(posted)


def test_a_v1_spec_whose_field_has_been_dropped(sinter, catalog):
    table = rows.create(catalog, partition=tables.BY_PART, version=1)
    rows.post_ids(sinter, table, [1])
    table.update_spec().remove_field("part").commit()

    rows.flush(sinter, table)

    assert ids(table) == [1]


def test_files_are_in_the_sort_order(sinter, catalog):
    table = rows.create(catalog, tables.SIMPLE | {"real": DoubleType()}, tables.BY_PART)
    with table.update_sort_order() as update:
        update.desc("note", TruncateTransform(2), NullOrder.NULLS_FIRST)
        update.asc("real", IdentityTransform(), NullOrder.NULLS_LAST)
        update.desc("id", IdentityTransform(), NullOrder.NULLS_LAST)
    chance = random.Random(1)
    notes, reals = [None, "", "a", "a\0", "ab", "abc", "é"], [None, float("-inf"), -1.5, 0.0, 2.0]
    posted = [
        {"id": id_, "part": chance.choice("ab"), "note": chance.choice(notes), "real": chance.choice(reals)}
        for id_ in chance.sample(range(-3000, 3000), 6000)
    ]
    for first in range(0, len(posted), 1500):
        rows.post(sinter, table, posted[first : first + 1500])

    rows.flush(sinter, table)

    posted.sort(key=lambda row: -row["id"])
    posted.sort(key=lambda row: (row["real"] is None, row["real"] or 0))
    posted.sort(key=lambda row: (row["note"] is None, (row["note"] or "")[:2]), reverse=True)
    assert len(files.data_files(table)) == 2
    for data_file in files.data_files(table):
        assert data_file.sort_order_id == table.sort_order().order_id > 0
        found = pq.ParquetFile(tables.local(data_file.file_path)).read().to_pylist()
        assert found == [row for row in posted if row["part"] == data_file.partition[0]]
