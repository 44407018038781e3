"""The strategies sort and zorder."""

import random
from datetime import time
from functools import cmp_to_key
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import parse_transform
from pyiceberg.types import DoubleType, FixedType, LongType, NestedField, StructType, TimeType, UUIDType

from harness import files, samples, tables
from harness.audit import leaves, order
from harness.checks import assert_compaction_keeps_rows, ids, untouched
from harness.deletes import MERGE_ON_READ, ON_REQUEST, assert_compactions_keep, delete_keys, delete_positions
from harness.engines import SparkEngine, is_nan
from harness.rows import flush, post_ids
from harness.server import expect, table_path

SMALL_FILES = {"target-size": "6KB"}


def sort_by(table, *fields):
    """Each field is (transform, column), and then optionally whether it descends and whether nulls come first."""
    with table.refresh().update_sort_order() as update:
        for transform, column, descending, nulls_first in ((*field, False, True)[:4] for field in fields):
            nulls = NullOrder.NULLS_FIRST if nulls_first else NullOrder.NULLS_LAST
            (update.desc if descending else update.asc)(column, parse_transform(transform), nulls)


def sort_keys(table, data_file):
    """The keys of a file's rows, as they lie, by PyIceberg's transforms."""
    data = pq.ParquetFile(tables.local(data_file.file_path)).read()
    columns = dict(leaves(table.schema().as_struct(), data.schema, data.columns))

    def keys(field):
        transform = field.transform.transform(table.schema().find_type(field.source_id))
        sign = -1 if field.direction.value == "desc" else 1
        key = cmp_to_key(lambda a, b: sign * ((a > b) - (a < b)))
        null = (-1 if field.null_order == NullOrder.NULLS_FIRST else 1,)
        values = map(transform, columns[field.source_id])
        return [null if v is None else (0, key((1,) if is_nan(v) else (0, order(v)))) for v in values]

    return list(zip(*map(keys, table.sort_order().fields), strict=True))


def assert_sorted(table):
    """Every file is sorted and says so, and no two share a value of the leading key."""
    ranges = []
    for data_file in files.data_files(table):
        keys = sort_keys(table, data_file)
        assert keys == sorted(keys), table.sort_order()
        assert data_file.sort_order_id == table.sort_order().order_id
        ranges.append((keys[0][0], keys[-1][0]))
    assert all(before[1] < after[0] for before, after in pairwise(sorted(ranges)))


def of_every_type(catalog):
    table = tables.create(catalog, samples.columns_of(samples.PRIMITIVES), properties=ON_REQUEST)
    return tables.append_twice(table, samples.rows_of(samples.PRIMITIVES))


def shuffled(catalog, row_count=12000, **properties):
    table = tables.create(catalog, properties=ON_REQUEST | properties)
    rows = tables.simple_rows(random.Random(1).sample(range(row_count), row_count))
    for first in range(3):
        tables.append(table, rows[first::3])
    return table


TRANSFORMED = {
    "identity": list(samples.PRIMITIVES),
    "bucket[5]": ["int", "decimal_9", "decimal_38", "date", "timestamptz", "string", "binary", "fixed"],
    "truncate[2]": ["long", "decimal_18", "string", "binary"],
    "year": ["date"],
    "month": ["timestamp"],
    "day": ["timestamptz"],
    "hour": ["timestamp"],
}


@pytest.mark.parametrize("transform", TRANSFORMED)
def test_each_transform_and_type(sinter, catalog, pyiceberg, transform):
    table = of_every_type(catalog)
    for index, column in enumerate(TRANSFORMED[transform]):
        sort_by(table, (transform, column, index % 2, index % 3), ("identity", "id", True, False))

        assert_compaction_keeps_rows(sinter, pyiceberg, table, filter_on=())

        assert_sorted(table)


@pytest.mark.parametrize("column", ["double", "long"])
def test_each_direction_and_null_order(sinter, catalog, pyiceberg, column):
    table = of_every_type(catalog)
    for descending in (False, True):
        for nulls_first in (False, True):
            sort_by(table, ("identity", column, descending, nulls_first))

            assert_compaction_keeps_rows(sinter, pyiceberg, table, filter_on=())

            assert_sorted(table)


@pytest.mark.parametrize("request_", [{}, {"strategy": "zorder", "zorder-by": "code, id"}], ids=["sort", "zorder"])
def test_rows_with_a_fixed_column_are_cut_into_files(sinter, catalog, pyiceberg, request_):
    table = tables.create(catalog, {"id": LongType(), "code": FixedType(20)}, properties=ON_REQUEST)
    tables.append_twice(table, [{"code": random.Random(index).randbytes(20)} for index in range(5000)])
    sort_by(table, ("identity", "code"))

    job = assert_compaction_keeps_rows(sinter, pyiceberg, table, ["code"], **request_, **{"target-size": "40KB"})

    assert job["result"]["files-added"] > 2
    if not request_:
        assert_sorted(table)


def test_uuid_and_time(sinter, catalog, pyiceberg):
    uuids = [number.to_bytes(16) for number in (2**128 - 1, 2**127, 2**127 - 1, 2**64, 2**63, 1, 0)]
    columns = {"uuid": (UUIDType(), uuids), "time": (TimeType(), [time.max, time(12, 0, 0, 500), time.min])}
    table = tables.create(catalog, samples.columns_of(columns), properties=ON_REQUEST)
    tables.append_twice(table, samples.rows_of(columns))
    for transform in ("identity", "bucket[5]"):
        for column in columns:
            sort_by(table, (transform, column, transform != "identity", False))

            assert_compaction_keeps_rows(sinter, pyiceberg, table, filter_on=())

            assert_sorted(table)
    assert_compaction_keeps_rows(sinter, pyiceberg, table, strategy="zorder", **{"zorder-by": "uuid, time"})


def test_a_nested_key(sinter, catalog, pyiceberg):
    nested = StructType(NestedField(10, "x", DoubleType()))
    table = tables.create(catalog, {"id": LongType(), "nested": nested})
    tables.append_twice(table, [{"nested": {"x": x}} for x in [*samples.FLOATS, None]] + [{"nested": None}])
    sort_by(table, ("identity", "nested.x"))

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert_sorted(table)


@pytest.mark.parametrize("leading", [("identity", "note"), ("truncate[50]", "id", True, False)], ids=["note", "id"])
def test_outputs_do_not_overlap_and_a_second_request_does_nothing(sinter, catalog, pyiceberg, leading):
    table = shuffled(catalog)
    sort_by(table, leading, ("identity", "part"))

    assert assert_compaction_keeps_rows(sinter, pyiceberg, table, **SMALL_FILES)["result"]["files-added"] > 2

    assert_sorted(table)
    with untouched(table):
        assert sinter.compact(table, **SMALL_FILES)["result"]["files-removed"] == 0


def test_only_the_files_that_new_rows_overlap_are_sorted_again(sinter, catalog):
    table = shuffled(catalog)
    sort_by(table, ("identity", "id"))
    sinter.compact(table, **SMALL_FILES)
    tables.append(table.refresh(), tables.simple_rows([7, 5]))

    assert sinter.compact(table, **SMALL_FILES)["result"]["files-removed"] == 2

    assert_sorted(table)
    assert ids(table) == sorted([*range(12000), 5, 7])


def test_an_automatic_merge_sorts(sinter, catalog):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT)
    sort_by(table, ("identity", "id", True, False))

    sinter.notify(table)

    assert sinter.wait_until_idle(table)["data-files"] == 1
    assert_sorted(table)


def test_binpack_claims_no_order(sinter, catalog):
    table = tables.fragmented(catalog)
    sort_by(table, ("identity", "id", True, False))

    sinter.compact(table, strategy="binpack")

    assert [file.sort_order_id for file in files.data_files(table)] == [0]


def test_sort_with_deletes(sinter, catalog, spark):
    table = shuffled(catalog, 6000, **MERGE_ON_READ, **{"self-optimizing.target-size": "12KB"})
    delete_positions(spark, table, 1)
    delete_keys(spark, table, [{"id": 2}])
    sort_by(table, ("identity", "id", True, False))

    assert_compactions_keep(sinter, spark, table, set(range(6000)) - {1, 2})

    assert_sorted(table)


def test_spark_reads_sorted_floats_unchanged(sinter, catalog, spark):
    table = tables.create(catalog, {"id": LongType(), "x": DoubleType()})
    tables.append_twice(table, [{"x": x} for x in samples.FLOATS])
    spark.sql("ALTER TABLE db.t WRITE ORDERED BY x DESC")

    assert_compaction_keeps_rows(sinter, SparkEngine(spark), table)

    assert_sorted(table)


def test_zorder_tightens_the_bounds_of_each_column(sinter, catalog, pyiceberg):
    table = tables.create(catalog, {"id": LongType(), "x": LongType(), "y": DoubleType()}, properties=ON_REQUEST)
    draw = random.Random(1).randrange
    tables.append_twice(table, [{"x": draw(1000), "y": draw(1000) / 1e6} for _ in range(10000)])

    assert_compaction_keeps_rows(
        sinter, pyiceberg, table, strategy="zorder", **{"zorder-by": "x, y", "target-size": "8KB"}
    )

    outputs = [pq.read_table(tables.local(path)).to_pydict() for path in files.data_paths(table)]
    for column, whole in [("x", 1000), ("y", 1e-3)]:
        assert sum(max(rows[column]) - min(rows[column]) for rows in outputs) < 0.7 * whole * len(outputs)
    assert not any(file.sort_order_id for file in files.data_files(table))


@pytest.mark.parametrize("columns", [list(samples.PRIMITIVES)[first : first + 7] for first in (0, 7)], ids=["a", "b"])
def test_zorder_by_every_type(sinter, catalog, pyiceberg, columns):
    table = of_every_type(catalog)
    tables.set_properties(
        table, {"sinter.compaction.strategy": "zorder", "sinter.compaction.zorder-by": ",".join(columns)}
    )

    assert_compaction_keeps_rows(sinter, pyiceberg, table)


@pytest.mark.parametrize("distinct", [10**9, 300])
def test_a_large_sort_is_cut_between_its_row_groups(sinter, catalog, engine, distinct):
    """With few distinct keys, a cut moves into a row group."""
    table = tables.create(catalog, properties=ON_REQUEST)
    chance = random.Random(1)
    for _ in range(2):
        keys = [chance.randrange(distinct) for _ in range(30000)]
        tables.append(table, [{"id": key, "note": chance.randbytes(4).hex()} for key in keys])
    sort_by(table, ("identity", "id"))
    target = 100 * 1024

    assert_compaction_keeps_rows(sinter, engine, table, **{"target-size": target})

    assert_sorted(table)
    outputs = sorted(files.data_files(table), key=lambda file: file.file_path)
    assert len(outputs) > 2
    assert all(0.75 * target <= file.file_size_in_bytes <= 1.1 * target for file in outputs[:-1])
    assert pq.ParquetFile(tables.local(outputs[0].file_path)).num_row_groups > 2


@pytest.mark.parametrize("fields", [{"strategy": "sort"}, {"strategy": "zorder", "zorder-by": "missing"}])
def test_a_strategy_that_cannot_be_applied_is_refused_at_once(sinter, catalog, fields):
    table = tables.fragmented(catalog, files=2)

    error = expect(sinter.post(f"{table_path(table)}/jobs", json={"type": "compact", **fields}), 400)["error"]

    assert fields.get("zorder-by", "no sort order") in error["message"]
    assert sinter.jobs() == []


def test_unsorted_files_have_the_order_0_which_trino_needs(sinter, catalog):
    table = tables.fragmented(catalog)
    sinter.compact(table, full=True)
    post_ids(sinter, table, [100])
    flush(sinter, table)
    assert [file.sort_order_id for file in files.data_files(table)] == [0, 0]
