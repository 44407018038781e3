"""Readers skip pages by a spliced file's indexes and row groups by its dictionaries, and must miss no row."""

import math
import random
from collections import Counter
from decimal import Decimal
from uuid import UUID

import pytest
from pyiceberg.types import DecimalType, DoubleType, FixedType, ListType, LongType, StringType, UUIDType

from harness import files, split_rows, tables
from harness.pages import audit_pages, java_index_faults

ROWS = 3000
STEM = "é" * 31  # With four more digits it is longer than an index's bounds.
COLUMNS = {
    "id": LongType(),
    "falling": DecimalType(20, 2),
    "gappy": LongType(),
    "text": StringType(),
    "code": FixedType(3),
    "score": DoubleType(),
    "items": ListType(99, LongType(), element_required=False),
}

# Each matches rows in a few pages only.
NARROW = [
    "id = 1000",
    "id < 100 OR id >= 2900",
    "id IN (99, 100, 1999, 2000)",
    "falling >= -0.01 AND falling <= 0.5",
    "gappy IS NULL",
    "gappy > 1150 AND gappy < 1650",
    f"text = '{STEM}1234'",
    f"text LIKE '{STEM}29%'",
]
OTHERS = ["gappy IS NOT NULL", "gappy != 7", "NOT gappy <=> 7", "score > 2990", "score = double('NaN')"]
OTHERS += ["code >= X'7FF000' AND code < X'801000'"]


def row_of(chance, id_):
    return {
        "id": id_,
        "falling": Decimal(1500 - id_) / 100,
        "gappy": None if 1190 <= id_ < 1610 else id_,
        "text": f"{STEM}{id_:04}",
        "code": (id_ * 5500).to_bytes(3),
        "score": math.nan if id_ == 77 else id_,
        "items": [chance.getrandbits(63) for _ in range(chance.choice([0, 3, 50]))],
    }


def rows_scanned(frame):
    scan = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
    return scan.metrics().apply("numOutputRows").value()


@pytest.mark.parametrize("row_group_bytes", [250_000, 2**27], ids=["kept", "joined"])
def test_spark_skips_pages_by_their_indexes(sinter, catalog, spark, row_group_bytes):
    """The inputs' pages end at other rows in each column, and those of the list end within rows."""
    properties = {"write.parquet.page-row-limit": "100", "write.parquet.row-group-size-bytes": str(row_group_bytes)}
    table, chance = tables.create(catalog, COLUMNS, properties=properties), random.Random(0)
    for first in range(0, ROWS, 1000):
        data = tables.to_arrow(table, [row_of(chance, id_) for id_ in range(first, first + 1000)])
        split_rows.append(table, data, 900, data_page_size=500, write_batch_size=70, use_dictionary=["gappy"])
    before = spark.createDataFrame(table.scan().to_arrow())
    expected = {where: sorted(before.where(where).select("id", "items").collect()) for where in NARROW + OTHERS}

    sinter.compact(table, engine="splice")

    (path,) = map(tables.local, files.data_paths(table))
    for where, rows in expected.items():
        frame = spark.read.parquet(str(path)).where(where).select("id", "items")
        assert sorted(frame.collect()) == rows != [], where
        assert where in OTHERS or rows_scanned(frame) < 900, where
    audit_pages(path)
    assert java_index_faults(spark, path) == []


@pytest.mark.parametrize(
    ("engine_name", "row_group_bytes"), [("splice", 2**27), ("splice", 700), ("duckdb", 2**27)], ids=str
)
def test_uuids_are_found_by_a_range(sinter, catalog, spark, engine_name, row_group_bytes):
    """Java would compare a dictionary's UUIDs as signed, and skip its row group."""
    properties = {"write.parquet.row-group-size-bytes": str(row_group_bytes)}
    table = tables.create(catalog, {"key": UUIDType()}, properties=properties)
    chance, keys = random.Random(0), [UUID(f"{digit}0000000-0000-4000-8000-000000000000") for digit in "1f"]
    made = [chance.choice(keys) for _ in range(4000)]
    for part in made[:2000], made[2000:]:
        tables.append_file(table, tables.to_arrow(table, [{"key": key.bytes} for key in part]), compression="zstd")

    sinter.compact(table, engine=engine_name)

    for where, key in ("key > '2", keys[1]), ("key < 'e", keys[0]), ("key = '1", keys[0]):
        found = spark.table("db.t").where(f"{where}0000000-0000-4000-8000-000000000000'").collect()
        assert Counter(found) == {(str(key),): made.count(key)}, where
