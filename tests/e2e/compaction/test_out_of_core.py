"""Sorts and deletes that are many times the memory of a job."""

import math
import random

import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import DoubleType, ListType, MapType, NestedField, StringType, StructType

from harness import files, samples, tables
from harness.audit import order
from harness.checks import ids, untouched
from harness.deletes import (
    MERGE_ON_READ,
    ON_REQUEST,
    assert_ids,
    delete_keys,
    delete_positions,
    merge_on_read_table,
    upgrade,
    upsert,
)
from harness.engines import exactly
from harness.memory import resident_below
from harness.rows import query

LIMIT = 256 * 2**20
ROWS = 300_000


@pytest.fixture
def server(unstarted):
    unstarted.config["memory-limit"] = LIMIT
    return unstarted


def unsorted(catalog, row_count):
    """Has 1 KB in a row. Every third row has no `part`, the sort key."""
    table = tables.create(catalog, properties=ON_REQUEST | {"write.parquet.compression-codec": "snappy"})
    table.update_sort_order().desc("part", IdentityTransform()).commit()
    chance = random.Random(1)
    for first in range(0, row_count, 10_000):
        parts = {id_: chance.randbytes(4).hex() if id_ % 3 else None for id_ in range(first, first + 10_000)}
        tables.append(table, [{"id": id_, "part": parts[id_], "note": chance.randbytes(500).hex()} for id_ in parts])
    return table


def assert_in_order(table, row_count):
    paths = sorted(files.data_paths(table))
    parts = [
        part or "" for path in paths for part in pq.read_table(tables.local(path), columns=["part"])[0].to_pylist()
    ]
    assert parts == sorted(parts, reverse=True)
    assert ids(table) == list(range(row_count))


def scratch_files(server):
    return [path for path in (server.data_dir / "sinter-scratch").rglob("*") if path.is_file()]


@pytest.mark.release
def test_a_sort_stays_within_the_memory_limit(server, catalog):
    table = unsorted(catalog, ROWS)

    with resident_below(server.start(), LIMIT):
        server.compact(table, full=True)

    assert_in_order(table, ROWS)


def test_a_sort_that_is_killed_leaves_no_scratch_files(server, catalog):
    table = unsorted(catalog, 30_000)
    job = server.start("storage.publish=kill").submit(table, **{"target-size": "8MB"})
    server.wait_until_killed()
    assert scratch_files(server)

    assert server.start().wait_for_job(job)["state"] == "succeeded"

    assert scratch_files(server) == []
    assert_in_order(table, 30_000)


def test_a_z_order_beyond_memory(server, catalog):
    table = unsorted(catalog, 30_000)

    server.start().compact(table, strategy="zorder", **{"zorder-by": "id,part"})

    assert ids(table) == list(range(30_000))


def test_values_and_lineage_outlast_a_sort_with_deletes_that_are_both_beyond_memory(server, catalog, spark):
    nested = StructType(
        NestedField(10, "items", ListType(11, DoubleType(), False)),
        NestedField(12, "by_key", MapType(13, StringType(), 14, DoubleType(), False)),
    )
    columns = tables.SIMPLE | {"x": DoubleType(), "nested": nested}
    table = tables.create(catalog, columns, properties=MERGE_ON_READ | ON_REQUEST)
    table.update_sort_order().asc("x", IdentityTransform()).commit()
    chance = random.Random(1)

    def number():
        return chance.choice([*samples.FLOATS, None]) if chance.randrange(2) else chance.uniform(-1, 1)

    def row(id_):
        inner = {"items": chance.choice([None, [], [number(), number()]]), "by_key": {"k": number()}}
        return {"id": id_, "note": chance.randbytes(500).hex(), "x": number(), "nested": chance.choice([None, inner])}

    written = [row(id_) for id_ in range(30_000)]
    for first in range(3):
        tables.append_file(table, tables.to_arrow(table, written[first::3]), use_dictionary=False)
    spark.sql("DELETE FROM db.t WHERE id % 100 = 1")
    upgrade(spark)
    spark.sql("UPDATE db.t SET part = 'changed' WHERE id % 300 = 2")
    strangers = [{"note": f"{index:10000}"} for index in range(2000)]
    delete_keys(spark, table, strangers + [{"note": row["note"]} for row in written[3::100]], keys=["note"])
    sql = "SELECT id, part, hash(note), x, nested, _row_id, _last_updated_sequence_number FROM db.t"
    before = exactly(spark.sql(sql).collect())
    assert len(before) == 29_400
    gate = server.gate("storage.publish")

    job = server.start(gate.fault).submit(table, full=True, **{"target-size": "6MB"})
    gate.wait_until_reached()
    assert list((server.data_dir / "sinter-scratch").rglob("ranges-*"))
    gate.open()

    assert server.wait_for_job(job)["result"]["files-added"] > 2
    assert exactly(spark.sql(sql).collect()) == before
    paths = sorted(file["file_path"] for file in files.live_files(table))
    values = [x for path in paths for x in pq.read_table(tables.local(path), columns=["x"])[0].to_pylist()]
    keys = [(2,) if x is None else (1,) if math.isnan(x) else (0, order(x)) for x in values]
    assert keys == sorted(keys)
    assert {"-0.0", "0.0", "nan"} <= set(map(repr, values))


def test_a_sort_beyond_the_scratch_limit_fails(server, catalog):
    table = unsorted(catalog, 30_000)
    server.config["scratch-limit"] = "64MB"

    with untouched(table):
        assert "scratch-limit" in server.start().wait_for_job(server.submit(table))["error"]


@pytest.mark.parametrize("version", [2, 3])
def test_more_equality_keys_than_fit(server, catalog, spark, version):
    table = merge_on_read_table(catalog, 100, 100)
    delete_positions(spark, table, 1)
    spark.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('format-version' = '{version}')")
    delete_positions(spark, table, 101)
    for id_ in 2, 3, 102:
        strangers = [{"note": f"{id_} {number:10000}"} for number in range(1000)]
        delete_keys(spark, table, [*strangers, {"note": f"note {id_}"}], keys=["note"])
    upsert(spark, table, tables.simple_rows([3, 4]))
    left = sorted(set(range(200)) - {1, 101, 2, 102})

    assert query(server.start(), "SELECT id FROM db.t ORDER BY id") == [[id_] for id_ in left]
    server.compact(table)

    assert files.delete_files(table) == []
    assert_ids(server, spark, left)
