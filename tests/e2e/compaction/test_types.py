"""Every type, and every column name, comes through a compaction unchanged."""

import math
from datetime import time
from uuid import UUID

import pytest
from pyiceberg.types import (
    DoubleType,
    FloatType,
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

from harness import files, tables
from harness.checks import assert_compaction_keeps_rows
from harness.samples import PRIMITIVES, columns_of, rows_of, struct_of


def table_of(catalog, samples, **options):
    return tables.append_twice(tables.create(catalog, columns_of(samples), **options), rows_of(samples))


def point(first_id):
    return StructType(NestedField(first_id, "x", IntegerType()), NestedField(first_id + 1, "y", DoubleType()))


@pytest.mark.parametrize("version", [1, 2])
def test_primitive_types(sinter, catalog, engine, version):
    table = table_of(catalog, PRIMITIVES, version=version)

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=PRIMITIVES)

    assert len(files.data_files(table)) == 1


def test_time(sinter, catalog, pyiceberg):
    table = table_of(catalog, {"time": (TimeType(), [time.min, time(12, 0, 0, 500), time.max])})

    assert_compaction_keeps_rows(sinter, pyiceberg, table, filter_on=["time"])


def test_uuid(sinter, catalog, engine):
    values = [UUID(int=number).bytes for number in (0, 1, 2**127 - 1, 2**127, 2**128 - 1)]

    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, {"uuid": (UUIDType(), values)}))


def test_nested_types(sinter, catalog, engine):
    points = [{"x": 1, "y": -0.0}, {"x": None, "y": None}, {"x": 3, "y": math.nan}]
    deep = StructType(
        NestedField(150, "inner", point(151)),
        NestedField(153, "by_name", MapType(154, StringType(), 155, ListType(156, point(157), False), False)),
    )
    samples = {
        "struct": (point(100), points),
        "list": (ListType(110, LongType(), False), [[], [None], [3, 1, None, 2]]),
        "matrix": (ListType(111, ListType(112, StringType(), False), False), [[[]], [None, ["a", None], []]]),
        "points": (ListType(120, point(121), False), [[], [*points, None]]),
        "map": (MapType(130, StringType(), 131, IntegerType(), False), [[], [("b", 1), ("a", None), ("", 3)]]),
        "places": (MapType(140, IntegerType(), 141, point(142), False), [[(1, points[0]), (2, None)]]),
        "deep": (deep, [{"inner": None, "by_name": None}, {"inner": points[0], "by_name": [("k", points)]}]),
    }

    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, samples))


def test_every_primitive_type_inside_a_struct_and_a_list(sinter, catalog, engine):
    values = rows_of(PRIMITIVES)
    samples = {
        "struct": (struct_of(PRIMITIVES, 100), values),
        "list": (ListType(199, struct_of(PRIMITIVES, 200), False), [values]),
    }

    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, samples))


def test_required_fields(sinter, catalog, engine):
    columns = {
        "id": LongType(),
        "struct": StructType(NestedField(100, "x", IntegerType(), required=True)),
        "list": ListType(110, StringType(), element_required=True),
        "map": MapType(120, StringType(), 121, LongType(), value_required=True),
    }
    table = tables.create(catalog, columns, required=columns)
    tables.append_twice(table, [{"struct": {"x": 1}, "list": ["a"], "map": [("k", 1)]}])

    assert_compaction_keeps_rows(sinter, engine, table)


@pytest.mark.parametrize("zeros", [(0.0, -0.0), (-0.0, 0.0)], ids=["positive-first", "negative-first"])
def test_zeros_keep_their_sign_where_a_dictionary_would_pay(sinter, catalog, engine, zeros):
    values = list(zeros) * 500
    samples = {
        "float": (FloatType(), values),
        "double": (DoubleType(), values),
        "list": (ListType(100, DoubleType(), False), [values]),
    }

    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, samples))


@pytest.mark.parametrize(
    "names",
    [
        ["with space", 'double"quote', "single'quote", "back`tick", "9lives", "größe", "select", "a,b: {c}"],
        ["a.b", "a.c"],
        ["value", "Value", "VALUE", "value_1"],
        ["filename", "file_row_number", "file_index", "rowid", "__duckdb_field_id"],
    ],
    ids=["punctuation", "dots", "letter-case", "meaningful-to-duckdb"],
)
def test_awkward_column_names(sinter, catalog, engine, names):
    samples = {name: (LongType(), [10 * index, 10 * index + 1]) for index, name in enumerate(names)}
    struct = StructType(*(NestedField(index, name, LongType()) for index, name in enumerate(names, 100)))
    samples["struct"] = (struct, rows_of(samples))

    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, samples))
