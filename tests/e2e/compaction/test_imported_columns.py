"""Which column of a file without field ids a query reads, and when a compaction may settle that for good."""

import json

import pyarrow as pa
import pytest
from pyiceberg.types import ListType, LongType, MapType, NestedField, StringType, StructType

from harness import files, imports, tables
from harness.cluster import use_spark
from harness.queries import select
from harness.upkeep import QUIET, failure

COLUMNS = {"a": LongType(), "b": LongType()}


def map_names(table, names):
    mapping = [{"field-id": id_, "names": each} for id_, each in names.items()]
    tables.set_properties(table, {imports.MAPPING: json.dumps(mapping)})


def commit_twice(table, folder, **columns):
    return {imports.commit(table, imports.write(folder, pa.table(columns))) for _ in range(2)}


@pytest.mark.parametrize(
    ("stored_name", "names", "condition", "row"),
    [
        ("b", {1: ["a"]}, "b IS NULL", [1, None]),
        ("B", {1: ["a"], 2: ["b"]}, "b IS NULL", [1, None]),
        ("b", {1: ["b"], 2: ["a"]}, "b = 1", [2, 1]),
    ],
    ids=["unmapped", "spelling lost", "swapped"],
)
def test_a_filter_agrees_with_a_full_scan_once_the_mapping_has_changed(
    sinter, catalog, tmp_path, stored_name, names, condition, row
):
    table = tables.create(catalog, COLUMNS, properties=QUIET)
    path = imports.write(tmp_path, pa.table({"a": [1], "b": [2]}))
    table.add_files([str(path)])
    # PyIceberg imports no other spelling than the schema's, so that one is put in afterwards.
    imports.write(tmp_path, pa.table({"a": [1], stored_name: [2]})).replace(path)
    map_names(table, names)

    assert select(sinter, "FROM db.t") == select(sinter, f"FROM db.t WHERE {condition}") == [row]


def test_a_dropped_column_that_the_mapping_has_lost_is_meant_to_go(sinter, catalog, pyiceberg, tmp_path):
    table = tables.create(catalog, COLUMNS, properties=QUIET)
    commit_twice(table, tmp_path, a=[1], b=[2])
    table.update_schema().delete_column("b").commit()
    map_names(table, {1: ["a"]})

    assert sinter.compact(table)["result"]["files-removed"] == 2
    assert pyiceberg.rows(table) == [{"a": 1}] * 2


def test_without_a_mapping_columns_whose_names_and_positions_agree_are_compacted(sinter, catalog, engine, tmp_path):
    nested = {"list": ListType(8, LongType(), False), "map": MapType(9, StringType(), 10, LongType(), False)}
    table = tables.create(catalog, COLUMNS | nested | {"later": LongType()}, properties=QUIET)
    pairs = pa.array([[("k", 4)]], pa.map_(pa.string(), pa.int64()))
    commit_twice(table, tmp_path, a=[1], b=[2], list=[[3]], map=pairs)
    table.update_schema().rename_column("a", "first").delete_column("b").commit()

    assert select(sinter, "SELECT first, list[1], map['k'], later FROM db.t") == [[1, 3, 4, None]] * 2
    assert sinter.compact(table)["result"]["files-removed"] == 2

    found = [(row["first"], row["list"], dict(row["map"]), row["later"]) for row in engine.rows(table)]
    assert found == [(1, [3], {"k": 4}, None)] * 2


MEMBER = StructType(NestedField(7, "x", LongType()))
# The type of the table's column b, the stored columns, the row that Java reads, and the column that is at stake.
AT_STAKE = {
    "other order": (LongType(), {"b": [1], "a": [2]}, [1, 2], "b"),
    "other name": (LongType(), {"a": [1], "B": [2]}, [1, 2], "B"),
    "one more": (LongType(), {"a": [1], "b": [2], "c": [3]}, [1, 2], "c"),
    "struct": (MEMBER, {"a": [1], "b": [{"x": 2}]}, [1, None], "b.x"),
    "list of structs": (ListType(8, MEMBER, False), {"a": [1], "b": [[{"x": 2}]]}, [1, None], "b.element.x"),
}


@pytest.mark.parametrize(("type_", "stored", "row", "name"), AT_STAKE.values(), ids=AT_STAKE)
def test_others_are_read_by_position_and_left_alone(sinter, catalog, spark, tmp_path, type_, stored, row, name):
    table = tables.create(catalog, {"a": LongType(), "b": type_}, properties=QUIET)
    paths = commit_twice(table, tmp_path, **stored)

    assert select(sinter, "FROM db.t") == [list(each) for each in spark.table("db.t").collect()] == [row] * 2
    assert f"its column {name} has no field id" in failure(sinter, table, "compact")
    assert files.data_paths(table) == paths


def test_spark_is_not_given_them_either(unstarted, catalog, tmp_path):
    use_spark(unstarted, "local[1]")
    table = tables.create(catalog, COLUMNS, properties=QUIET)
    paths = commit_twice(table, tmp_path, b=[1], a=[2], c=[3])

    assert "it lacks field ids" in failure(unstarted.start(), table, "compact", engine="spark")
    assert files.data_paths(table) == paths
