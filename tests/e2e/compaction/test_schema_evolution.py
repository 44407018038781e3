"""Columns are found by field id, and a missing one gets the value that a reader would give it."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import (
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
)

from harness import edits, files, tables
from harness.checks import assert_compaction_keeps_rows, assert_reads


def pair(first_id):
    return StructType(NestedField(first_id, "x", IntegerType()), NestedField(first_id + 1, "y", IntegerType()))


PAIR = {"x": 1, "y": 2}
COLUMNS = {
    "id": LongType(),
    "left": StringType(),
    "right": StringType(),
    "int": IntegerType(),
    "float": FloatType(),
    "decimal": DecimalType(9, 2),
    "struct": pair(100),
    "list": ListType(110, pair(111), False),
    "map": MapType(120, StringType(), 121, pair(122), False),
}
ROW = {
    "left": "L",
    "right": "R",
    "int": -7,
    "float": 0.1,
    "decimal": Decimal("-1.25"),
    "struct": PAIR,
    "list": [PAIR, None],
    "map": [("k", PAIR)],
}
STRUCTS = [("struct",), ("list", "element"), ("map", "value")]


def swap_names(table, parent=(), first="left", second="right"):
    for old, new in [(first, "spare"), (second, first), ("spare", second)]:
        table.update_schema().rename_column((*parent, old), new).commit()


def swap_nested_names(table):
    for parent in STRUCTS:
        swap_names(table, parent, "x", "y")


def drop_and_add_again(table):
    for path, type_ in [(("left",), StringType()), *(((*parent, "x"), IntegerType()) for parent in STRUCTS)]:
        table.update_schema().delete_column(path).commit()
        table.update_schema().add_column(path, type_).commit()


def add_fields(table):
    with table.update_schema() as update:
        update.add_column("added", pair(200))
        for parent in STRUCTS:
            update.add_column((*parent, "z"), StringType())


def drop_fields(table):
    table.update_schema().delete_column("left").delete_column("map").delete_column(("list", "element", "x")).commit()


def reorder(table):
    table.update_schema().move_first("right").move_first(("struct", "y")).commit()


def promote(table):
    with table.update_schema() as update:
        update.update_column("int", LongType())
        update.update_column("float", DoubleType())
        update.update_column("decimal", DecimalType(20, 2))
        for parent in STRUCTS:
            update.update_column((*parent, "x"), LongType())


@pytest.mark.parametrize(
    "evolve", [swap_names, swap_nested_names, drop_and_add_again, add_fields, drop_fields, reorder, promote]
)
def test_files_from_before_and_after_a_change_merge(sinter, catalog, engine, evolve):
    table = tables.create(catalog, COLUMNS)
    tables.append(table, [{"id": 0, **ROW}, {"id": 1, "list": []}])
    evolve(table)
    tables.append(table, [{"id": 2, **ROW}])

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["right", "int", "decimal"])

    assert len(files.data_files(table)) == 1


def test_schema_changed_after_the_last_snapshot(sinter, catalog, engine):
    table = tables.append_twice(tables.create(catalog, COLUMNS), [ROW])
    swap_names(table)
    add_fields(table)

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["left"])

    assert table.current_snapshot().schema_id == table.schema().schema_id


def test_imported_files_without_ids_are_read_through_the_name_mapping(sinter, catalog, engine, tmp_path):
    table = tables.create(catalog, {name: COLUMNS[name] for name in ("id", "left", "right", "struct", "list")})
    for id_ in (0, 1):
        row = {"right": "R", "id": id_, "left": "L", "struct": {"y": 2, "x": 1}, "list": [{"y": 4, "x": 3}]}
        path = tmp_path / f"imported-{id_}.parquet"
        pair_type = pa.struct([("y", pa.int32()), ("x", pa.int32())])
        types = [pa.string(), pa.int64(), pa.string(), pair_type, pa.list_(pair_type)]
        pq.write_table(pa.Table.from_pylist([row], pa.schema(zip(row, types, strict=True))), path)
        table.add_files([f"file://{path}"])
    table.update_schema().rename_column("left", "renamed").commit()
    tables.append(table, [{"id": 2, "renamed": "new", "list": []}])

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["renamed"])

    assert [row["renamed"] for row in engine.rows(table)].count("L") == 2


def test_column_absent_from_the_files_takes_its_identity_partition_value(sinter, catalog, engine):
    table = tables.create(catalog, partition=tables.BY_PART)
    rows = tables.simple_rows([0, 1], "it's")
    for row in rows:
        tables.append_file(table, tables.to_arrow(table, [row]).drop_columns("part"), partition=["it's"])

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["part"])

    assert_reads(engine, table, rows)


def test_folder_names_do_not_become_column_values(sinter, catalog, engine):
    table = tables.create(catalog)
    for id_ in (0, 1):
        data = tables.to_arrow(table, tables.simple_rows([id_], "from the file"))
        tables.append_file(table, data, name=f"part=from-the-path/extra=1/{id_}.parquet")

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["part"])


def test_column_absent_from_the_files_takes_its_initial_default(sinter, catalog, pyiceberg):
    def set_default(metadata):
        metadata["schemas"][-1]["fields"][-1]["initial-default"] = 42

    table = tables.fragmented(catalog, files=1)
    table.update_schema().add_column("added", IntegerType()).commit()
    tables.append(table, [{"id": 2, "added": None}])
    edits.edit_metadata(table, set_default)

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert {row["id"]: row["added"] for row in pyiceberg.rows(table)} == {0: 42, 1: 42, 2: None}
