"""A query sees what PyIceberg sees, together with the rows of the log."""

import math
from datetime import time
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import (
    DecimalType,
    DoubleType,
    FixedType,
    FloatType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    StringType,
    TimeType,
    UUIDType,
)

from harness import edits, tables
from harness.engines import Filter, exactly
from harness.queries import as_parsed, flush, json_form, post, quoted, refusal, result, select
from harness.samples import PRIMITIVES, columns_of, rows_of, struct_of
from harness.server import expect, table_path

EVERY_TYPE = PRIMITIVES | {
    "time": (TimeType(), [time.min, time(12, 0, 0, 500), time.max]),
    "uuid": (UUIDType(), [UUID(int=number).bytes for number in (0, 2**127 - 1, 2**127, 2**128 - 1)]),
}


def queried(sinter, table):
    *namespace, name = table.name()
    row_type = table.refresh().schema().as_struct()
    rows = select(sinter, f"FROM {quoted('.'.join(namespace))}.{quoted(name)}")
    return exactly(as_parsed(row_type, dict(enumerate(row))) for row in rows)


def scanned(engine, table):
    row_type = table.refresh().schema().as_struct()
    return exactly(json_form(row_type, row) for row in engine.rows(table))


def assert_same_around_a_flush(sinter, engine, table):
    before = queried(sinter, table)
    flush(sinter, table)
    assert before == queried(sinter, table) == scanned(engine, table)


def filled(sinter, samples):
    """Half of the rows are in a file, and half in the log."""
    table = tables.create(sinter.catalog, columns_of(samples))
    tables.append(table, rows_of(samples))
    post(sinter, table, rows_of(samples))
    return table


def test_primitive_types(sinter, pyiceberg):
    assert_same_around_a_flush(sinter, pyiceberg, filled(sinter, EVERY_TYPE))


def test_nested_types(sinter, pyiceberg):
    values = rows_of(PRIMITIVES)
    samples = {
        "struct": (struct_of(PRIMITIVES, 100), values),
        # PyIceberg reads a null list of structs as an empty one, so there is none.
        "holder": (ListType(198, ListType(199, struct_of(PRIMITIVES, 200), False), False), [[values, [], [None]]]),
        "map": (MapType(300, IntegerType(), 301, ListType(302, DoubleType(), False), False), [[(1, [math.nan])], []]),
    }

    assert_same_around_a_flush(sinter, pyiceberg, filled(sinter, samples))


def test_fixed_columns_can_be_read(sinter, catalog, pyiceberg):
    table = tables.create(catalog, {"id": LongType(), "code": FixedType(2)})
    tables.append(table, [{"id": 1, "code": b"\xff\x00"}, {"id": 2}])

    assert queried(sinter, table) == scanned(pyiceberg, table)


@pytest.mark.parametrize("version", [1, 2])
def test_evolved_schema_and_spec(sinter, catalog, pyiceberg, version):
    columns = {"id": IntegerType(), "part": StringType(), "x": FloatType(), "d": DecimalType(5, 1), "old": LongType()}
    table = tables.create(catalog, columns, tables.BY_PART, version=version)
    tables.append(table, [{"id": 1, "part": "a", "x": 0.5, "d": 1, "old": 1}])
    post(sinter, table, [{"id": 2, "part": "b", "x": 1.5, "d": 2, "old": 2}])
    with table.update_schema() as schema:
        schema.update_column("id", LongType()).update_column("x", DoubleType()).update_column("d", DecimalType(25, 1))
        schema.rename_column("part", "region").delete_column("old")
    table.update_schema().add_column("old", StringType()).move_first("old").commit()
    table.update_spec().remove_field("part").add_field("id", BucketTransform(4), "bucket").commit()
    tables.append(table, [{"id": 2**40, "region": "a", "old": "new"}])

    assert select(sinter, "SELECT id FROM db.t WHERE region = 'a' ORDER BY id") == [[1], [2**40]]
    assert select(sinter, "SELECT id FROM db.t WHERE old IS NULL AND id < 3 AND x > 1 AND d = 2") == [[2]]
    assert_same_around_a_flush(sinter, pyiceberg, table)


def test_a_partition_column_that_the_file_lacks(sinter, catalog):
    table = tables.create(catalog, partition=tables.BY_PART)
    schema = table.schema().select("id").as_arrow()
    for id_, part in enumerate(["a", "it's"]):
        tables.append_file(table, pa.Table.from_pylist([{"id": id_}], schema), partition=[part])

    assert select(sinter, "SELECT id, part FROM db.t WHERE part > 'a'") == [[1, "it's"]]


def test_empty_tables(sinter, catalog):
    table = tables.create(catalog)
    empty = result(sinter, "FROM db.t WHERE id = 1")
    post(sinter, table, [{"id": 1}])

    assert (empty["rows"], empty["stats"]["tables"]) == ([], [{"name": "db.t", "snapshot-id": None}])
    assert select(sinter, "FROM db.t") == [[1, None, None]]
    assert [row[:2] for row in select(sinter, "DESCRIBE db.t")][:2] == [["id", "BIGINT"], ["part", "VARCHAR"]]


def test_a_table_without_a_uuid(sinter, catalog):
    edits.edit_metadata(tables.fragmented(catalog, 1, version=1), lambda metadata: metadata.pop("table-uuid"))

    assert select(sinter, "SELECT count(*) FROM db.t") == [[2]]


def test_awkward_column_names(sinter, catalog):
    names = ["with space", 'double"quote', "it's", "a.b", "größe", "select", "a,b: {c}", "filename", "rowid", "c0"]
    names += ["file_row_number", "value", "VALUE"]
    samples = {name: (LongType(), [index]) for index, name in enumerate(names)}
    filled(sinter, samples)

    shown = [column["name"] for column in result(sinter, "FROM db.t")["columns"]]
    assert shown == ["id", *names[:-1], "VALUE_14"]
    for index, name in enumerate(map(quoted, shown[1:])):
        assert select(sinter, f"SELECT {name} FROM db.t WHERE {name} = {index}") == [[index]] * 2


def test_awkward_table_names(sinter, catalog):
    reserved = ["main", "temp", "TEMP", "system", "memory", "information_schema", "pg_catalog", "default"]
    names = [(namespace, "tables") for namespace in reserved]
    names += [("db", name) for name in ("t", "T", "it's", 'say "x"', "größe", "a b;--", "x.csv")]
    names += [("DB", "t"), ("db", "inner", "t"), ("temp", "main", "t"), ("a", "b", "c", "t")]
    for id_, name in enumerate(names):
        catalog.create_namespace_if_not_exists(name[:-1])
        post(sinter, tables.create(catalog, name=name), [{"id": id_}])

    for id_, (*namespace, name) in enumerate(names):
        sql = f"SELECT id FROM {quoted('.'.join(namespace))}.{quoted(name)} WHERE id >= 0"
        assert select(sinter, sql) == [[id_]], sql
        assert result(sinter, sql.replace(">=", "<"))["stats"]["wal-batches-skipped"] == 1, sql
    joined = 'SELECT count(*) FROM temp.tables, db.inner.t AS a, "default".db.t AS b, temp.main.t AS c, main.tables m'
    assert select(sinter, joined.replace("inner", '"inner"')) == [[1]]
    assert "letter case" in refusal(sinter, "FROM db.t AS a, db.T AS b", 400)
    refusal(sinter, "FROM Db.t", 404, "NoSuchTable")


def test_awkward_folder_names(sinter, catalog, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    for id_, folder in enumerate(["ab", "a*", "a[b]", "it's", "a b%20", "größe", "{a,b}", "x=1", "link"]):
        table = catalog.create_table(f"db.t{id_}", pa.schema({"id": pa.int64()}), f"file://{tmp_path}/{folder}")
        for name in ("[x]*?.parquet", "x12.parquet"):
            tables.append_file(table, tables.to_arrow(table, [{"id": id_}]), name=name)

        assert select(sinter, f"FROM db.t{id_}") == [[id_]] * 2, folder


def test_backslashes_beside_pattern_characters(sinter, catalog, tmp_path):
    """Each name has others beside it that a loose pattern would match too."""
    for id_, folder in enumerate(["a\\b", "a]b", "a[b", "a^b", "a_b", "a/b", "a\\*"]):
        table = catalog.create_table(f"db.t{id_}", pa.schema({"id": pa.int64()}), f"file://{tmp_path}/{folder}")
        for name in ("x*.parquet", "x\\*.parquet", "xy*.parquet"):
            tables.append_file(table, tables.to_arrow(table, [{"id": id_}]), name=name)

    for id_ in (0, 6):
        assert select(sinter, f"FROM db.t{id_}") == [[id_]] * 3


def test_files_outside_the_table(sinter, catalog, tmp_path):
    tables.fragmented(catalog, properties={"write.data.path": f"file://{tmp_path}"})

    assert select(sinter, "SELECT count(*) FROM db.t") == [[6]]


def test_joins(sinter, catalog):
    post(sinter, tables.fragmented(catalog), tables.simple_rows([6, 7]))
    post(sinter, tables.create(catalog, name="db.u"), tables.simple_rows([1, 7, 9], "u"))

    assert select(sinter, "SELECT id, t.part, u.part FROM db.t RIGHT JOIN db.u USING (id) ORDER BY id") == [
        [1, "a", "u"],
        [7, "a", "u"],
        [9, None, "u"],
    ]


def test_commits_of_other_engines_are_seen_without_an_event(sinter, catalog, engine):
    table = tables.fragmented(catalog, 1)
    post(sinter, table, tables.simple_rows([2]))
    assert select(sinter, "SELECT list(id ORDER BY id) FROM db.t") == [[[0, 1, 2]]]

    engine.append(table, tables.simple_rows([3]))
    engine.delete(table, Filter("id", 0))
    assert select(sinter, "SELECT list(id ORDER BY id) FROM db.t") == [[[1, 2, 3]]]

    catalog.drop_table("db.t")
    refusal(sinter, "FROM db.t", 404, "NoSuchTable")
    tables.create(catalog)
    assert select(sinter, "FROM db.t") == []


@pytest.mark.parametrize("point", ["job.intent", "catalog.committed", "job.committed", "job.trimmed"])
def test_rows_are_seen_once_during_a_flush(unstarted, catalog, point):
    gate = unstarted.gate(point)
    sinter, table = unstarted.start(gate.fault), tables.create(catalog)
    post(sinter, table, [{"id": 1}])
    expect(sinter.post(f"{table_path(table)}/flush"), 202)
    gate.wait_until_reached()
    post(sinter, table, [{"id": 2}])

    assert select(sinter, "SELECT id FROM db.t ORDER BY id") == [[1], [2]]


@pytest.mark.parametrize("point", ["job.rewritten", "catalog.committed", "job.committed"])
def test_rows_are_seen_once_during_a_compaction(unstarted, catalog, point):
    gate = unstarted.gate(point, 1)
    sinter, table = unstarted.start(gate.fault), tables.fragmented(catalog)
    post(sinter, table, [{"id": 6}])
    job = sinter.submit(table)
    gate.wait_until_reached()
    post(sinter, table, [{"id": 7}])
    expected = [[id_] for id_ in range(8)]

    assert select(sinter, "SELECT id FROM db.t ORDER BY id") == expected
    flush = expect(sinter.post(f"{table_path(table)}/flush"), 202)
    assert select(sinter, "SELECT id FROM db.t ORDER BY id") == expected
    gate.open()
    assert [sinter.wait_for_job(each)["state"] for each in (job, flush)] == ["succeeded"] * 2
    assert select(sinter, "SELECT id FROM db.t ORDER BY id") == expected
