"""A rewrite never loses a stored value: it leaves such a file alone, says why, and compacts the others."""

from contextlib import closing
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from pyiceberg.types import (
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
    TimestamptzType,
)

from harness import files, imports, tables
from harness.cluster import StandIn, use_spark
from harness.deletes import ON_REQUEST, delete_keys
from harness.imports import JULIAN_DAY_OF_1970
from harness.queries import refusal, select
from harness.waiting import wait_until

USERS = {"id": LongType(), "userid": LongType()}
USER = StructType(NestedField(7, "userid", LongType()))
STORED_USER = pa.struct([("userId", pa.int64())])
# The table's type, the stored type, a stored value, and the column's full name.
DEPTHS = {
    "struct": (USER, STORED_USER, {"userId": 7}, "v.userId"),
    "list": (ListType(8, USER, False), pa.list_(STORED_USER), [{"userId": 7}], "v.element.userId"),
    "map": (
        MapType(8, StringType(), 9, USER, False),
        pa.map_(pa.string(), STORED_USER),
        [("k", {"userId": 7})],
        "v.value.userId",
    ),
}


def add_spelling(mapping):
    for entry in mapping:
        entry["names"] += ["userId"] * ("userid" in entry["names"])
        add_spelling(entry.get("fields", []))


def import_users(table, folder, ids, partition=()):
    data = [pa.table({"id": [id_], "userId": [100 + id_]}) for id_ in ids]
    return {imports.commit(table, imports.write(folder, rows), partition) for rows in data}


def assert_leaves_alone(sinter, table, paths, *words, **request):
    """A requested compaction merges all other files into one, and fails with the reason."""
    job = sinter.wait_for_job(sinter.submit(table, **request))
    assert job["state"] == "failed", job
    assert all(word in job["error"] for word in (*words, f"{len(paths)} file")), job["error"]
    assert any(path in job["error"] for path in paths)
    assert paths < files.data_paths(table)
    assert len(files.data_paths(table)) == len(paths) + 1
    assert sinter.status(table)["status"] != "blocked"


def test_automatic_jobs_pass_over_the_files_until_the_mapping_is_mended(sinter, catalog, pyiceberg, tmp_path):
    table = tables.create(catalog, USERS, properties={"self-optimizing.minor.trigger.file-count": "3"})
    imports.set_mapping(table)
    imported = import_users(table, tmp_path, range(3))
    for id_ in (3, 4, 5):
        tables.append(table, [{"id": id_, "userid": 100 + id_}])

    sinter.notify(table)
    wait_until(lambda: files.rewrites(table), "the rewrite")
    reason = sinter.wait_until_idle(table)["evaluation"]["reason"]
    assert all(words in reason for words in ("3 files are left alone", "column userId", "spells it userid"))
    assert len(files.data_paths(table) - imported) == 1
    assert imported < files.data_paths(table)

    tables.append(table.refresh(), [{"id": 6, "userid": 106}])
    assert "3 files are left alone" in sinter.refresh(table)["evaluation"]["reason"]
    sinter.wait_until_idle(table)
    assert [job["state"] for job in sinter.jobs()] == ["succeeded"]

    imports.set_mapping(table, add_spelling)
    sinter.refresh(table)
    wait_until(lambda: not imported & files.data_paths(table), "the imported files to be compacted")
    assert sorted(row["userid"] for row in pyiceberg.rows(table)) == list(range(100, 107))
    assert "left alone" not in sinter.wait_until_idle(table)["evaluation"]["reason"]


@pytest.mark.parametrize(("type_", "stored_type", "value", "name"), DEPTHS.values(), ids=DEPTHS)
def test_a_nested_column_in_another_case(sinter, catalog, tmp_path, type_, stored_type, value, name):
    table = tables.create(catalog, {"id": LongType(), "v": type_}, properties=ON_REQUEST)
    imports.set_mapping(table)
    path = imports.commit(table, imports.write(tmp_path, pa.table({"id": [0], "v": pa.array([value], stored_type)})))
    for id_ in (1, 2):
        tables.append(table, [{"id": id_}])

    assert_leaves_alone(sinter, table, {path}, f"column {name} ", "spells it userid", full=True)

    imports.set_mapping(table, add_spelling)
    sinter.compact(table)
    (output,) = files.data_paths(table)
    (row,) = pq.read_table(tables.local(output), filters=[("id", "=", 0)]).to_pylist()
    assert str(row["v"]) == str(value).replace("userId", "userid")


def test_every_column_without_an_id_must_be_read_or_dropped(sinter, catalog, pyiceberg, tmp_path):
    table = tables.create(catalog, USERS, properties=ON_REQUEST)
    imports.set_mapping(table, add_spelling)
    unnamed = pa.table({"id": [0], "extra": ["x"]})
    named_twice = pa.table({"id": [1], "userid": [1], "userId": [2]})
    spliceable = tables.to_arrow(table, [{"id": 2}]).append_column("extra", [["x"]])
    paths = [imports.commit(table, imports.write(tmp_path, data)) for data in (unnamed, named_twice, spliceable)]
    import_users(table, tmp_path, [3, 4])

    assert_leaves_alone(sinter, table, set(paths), "column extra", "does not name it")

    table.refresh().update_schema().add_column("extra", StringType()).commit()
    table.update_schema().delete_column("extra").commit()
    assert_leaves_alone(sinter, table, {paths[1]}, "column userId", "gives it the id 2")
    assert sorted(table.refresh().scan(selected_fields=["id"]).to_arrow()["id"].to_pylist()) == list(range(5))


@pytest.mark.parametrize("own_ids", [1, 2], ids=["in place of a column", "beside all columns"])
def test_a_column_with_an_id_that_the_table_never_had(sinter, catalog, tmp_path, own_ids):
    table = tables.create(catalog, USERS)
    ids = dict(list({"id": 1, "userid": 2}.items())[:own_ids], other=6)
    schema = pa.schema(pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(id_)}) for name, id_ in ids.items())
    data = pa.table({name: [7] for name in ids}, schema)
    imported = {imports.commit(table, imports.write(tmp_path, data)) for _ in range(2)}
    tables.append_twice(table, [{"userid": 1}])

    assert_leaves_alone(sinter, table, imported, "column other", "field id 6")


def test_the_splice_drops_no_column_without_an_id(sinter, catalog, tmp_path):
    table = tables.fragmented(catalog, files=2, properties=ON_REQUEST)
    data = tables.to_arrow(table, tables.simple_rows([9])).append_column("extra", [["x"]])

    assert_leaves_alone(sinter, table, {tables.append_file(table, data)}, "column extra", "is not set")


# As Spark writes them: the Julian day and its nanoseconds.
INT96 = {
    "year-290000": (-105862232, -32509551616000),
    "year-5000-bc": (-104000, 0),
    "beyond-microseconds": (2**31 - 1, 0),
}


@pytest.fixture
def timestamps(catalog, tmp_path):
    table = tables.create(catalog, {"id": LongType(), "at": TimestamptzType()}, properties=ON_REQUEST)
    imports.set_mapping(table)
    for id_, day in enumerate((JULIAN_DAY_OF_1970 + 1, datetime.max.toordinal() + 1721425)):
        imports.commit(table, imports.write_int96(tmp_path, id_, day, 5000))
    return table


def test_int96_timestamps_that_readers_disagree_on(sinter, timestamps, tmp_path):
    paths = {imports.commit(timestamps, imports.write_int96(tmp_path, 9, *value)) for value in INT96.values()}

    assert "column at holds a value outside the range" in refusal(sinter, "SELECT * FROM db.t", 409, "TableBlocked")
    assert select(sinter, "SELECT sum(id) FROM db.t") == [[28]]
    assert_leaves_alone(sinter, timestamps, paths, "column at", "outside the range")

    (output,) = files.data_paths(timestamps) - paths
    expected = [datetime(1970, 1, 2, 0, 0, 0, 5, UTC), datetime(9999, 12, 31, 0, 0, 0, 5, UTC)]
    assert pq.read_table(tables.local(output))["at"].to_pylist() == expected


def test_int96_nanoseconds(sinter, timestamps, tmp_path):
    path = imports.commit(timestamps, imports.write_int96(tmp_path, 9, JULIAN_DAY_OF_1970, 1999))

    assert_leaves_alone(sinter, timestamps, {path}, "column at holds nanoseconds")

    assert select(sinter, 'SELECT "at" FROM db.t WHERE id = 9') == [["1970-01-01T00:00:00.000001+00:00"]]


def annotate_as_byte(footer):
    footer[2][1][6] = 15  # INT_8


OUT_OF_RANGE = {
    "milliseconds": (TimestampType(), pa.array([2**63 - 1], pa.timestamp("ms")), lambda footer: None),
    "wider-than-annotated": (IntegerType(), pa.array([300], pa.int32()), annotate_as_byte),
}


@pytest.mark.parametrize(("type_", "values", "edit"), OUT_OF_RANGE.values(), ids=OUT_OF_RANGE)
def test_a_number_outside_its_stored_type(sinter, catalog, tmp_path, type_, values, edit):
    table = tables.create(catalog, {"v": type_}, properties=ON_REQUEST)
    imports.set_mapping(table)
    paths = [imports.write(tmp_path, pa.table({"v": v})) for v in (values, *[pa.array([1], values.type)] * 2)]
    for path in paths:
        imports.edit_footer(path, edit)
    bad, *_ = [imports.commit(table, path) for path in paths]

    assert bad in refusal(sinter, "SELECT v FROM db.t", 409)
    assert_leaves_alone(sinter, table, {bad}, "column v", "outside the range")


@pytest.mark.parametrize(("type_", "zone"), [(TimestampType(), "UTC"), (TimestamptzType(), None)])
def test_the_extreme_timestamps_survive_a_change_of_zone(sinter, catalog, tmp_path, type_, zone):
    table = tables.create(catalog, {"v": type_}, properties=ON_REQUEST)
    imports.set_mapping(table)
    micros = [-(2**63), 1 - 2**63, 2 - 2**63, 0, 2**63 - 2, 2**63 - 1]
    imports.commit(table, imports.write(tmp_path, pa.table({"v": pa.array(micros, pa.timestamp("us", zone))})))

    sinter.compact(table, full=True)

    assert table.refresh().scan().to_arrow()["v"].cast(pa.int64()).to_pylist() == micros


def test_deletes_start_no_job_for_a_file_that_is_left_alone(sinter, catalog, spark, tmp_path):
    table = tables.create(catalog, USERS, properties={"self-optimizing.minor.trigger.file-count": "2"})
    imports.set_mapping(table)
    imported = import_users(table, tmp_path, range(2))
    tables.append(table, [{"id": 2}, {"id": 3}])
    for id_ in (0, 2):
        delete_keys(spark, table, [{"id": id_}])

    sinter.notify(table)
    wait_until(lambda: files.rewrites(table), "the rewrite")
    sinter.wait_until_idle(table)

    assert {job["state"] for job in sinter.jobs()} == {"succeeded"}
    spark.sql("REFRESH TABLE db.t")
    assert imported < {file.file_path for file in spark.sql("SELECT file_path FROM db.t.data_files").collect()}
    assert spark.sql("SELECT id FROM db.t ORDER BY id").collect() == [(1,), (3,)]


def commit_users(table, folder, format_, name, id_):
    """Imports a file that has a list of structs with one member of that name."""
    row, path = {"id": id_, "users": [{name: 7}]}, folder / f"{name}-{id_}.{format_}"
    if format_ == "avro":
        user = {"type": "record", "name": "user", "fields": [{"name": name, "type": ["null", "long"]}]}
        fields = [{"name": "id", "type": "long"}, {"name": "users", "type": {"type": "array", "items": user}}]
        with path.open("wb") as file:
            fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, [row])
    else:
        {"orc": orc, "parquet": pq}[format_].write_table(pa.Table.from_pylist([row]), path)
    tables.commit_file(table.refresh(), path, 1, [f"{format_}-{name}"])


def test_spark_skips_the_partitions_that_it_would_harm(unstarted, catalog, spark, tmp_path):
    use_spark(unstarted, "local[1]")
    columns = {"id": LongType(), "users": ListType(8, USER, False), "at": TimestamptzType(), "part": StringType()}
    table = tables.create(catalog, columns, tables.BY_PART, properties=ON_REQUEST)
    imports.set_mapping(table)
    for format_ in ("parquet", "orc", "avro"):
        for name in ("userid", "userId"):
            for id_ in (0, 1):
                commit_users(table, tmp_path, format_, name, id_)
    for id_ in (0, 1):
        imports.commit(table, imports.write_int96(tmp_path, id_, JULIAN_DAY_OF_1970, 1000), ["int96"])
    sinter = unstarted.start()

    def file_counts():
        spark.sql("REFRESH TABLE db.t")
        return dict(spark.sql("SELECT partition.part, file_count FROM db.t.partitions").collect())

    job = sinter.wait_for_job(sinter.submit(table, engine="spark"))

    assert job["state"] == "failed"
    assert all(words in job["error"] for words in ("6 files", "users.element.userId", "spells it userid")), job["error"]
    harmed = dict.fromkeys(["parquet-userId", "orc-userId", "avro-userId", "int96"], 2)
    assert file_counts() == {"parquet-userid": 1, "orc-userid": 1, "avro-userid": 1, **harmed}

    imports.set_mapping(table, add_spelling)
    sinter.compact(table, where="part IN ('int96', 'parquet-userId')")
    assert file_counts()["int96"] == file_counts()["parquet-userId"] == 1
    assert spark.sql("SELECT sum(users[0].userid) FROM db.t").collect() == [(12 * 7,)]


def test_an_automatic_job_takes_over_the_partition_that_spark_has_skipped(unstarted, catalog, tmp_path):
    table = tables.create(catalog, USERS, properties={"self-optimizing.minor.trigger.file-count": "2"})
    imports.set_mapping(table)
    (imported,) = import_users(table, tmp_path, [0])
    for id_ in (1, 2):
        tables.append(table, [{"id": id_}])
    report = {"commits": 0, "finished": True, "skipped": "why", "mapping": table.properties[imports.MAPPING]}

    with closing(StandIn(unstarted, **{"min-plan-size": "1KB"})) as stand_in:
        sinter = unstarted.start()
        sinter.notify(table)
        (job,) = wait_until(sinter.jobs, "the first job")
        stand_in.wait_for_run(job)
        stand_in.finish(job, report=report | {"left-alone": [{"path": imported, "reason": "why"}]})
        wait_until(lambda: files.rewrites(table), "the rewrite")

        assert f"file {imported}: why" in sinter.wait_until_idle(table)["evaluation"]["reason"]
    assert [job["state"] for job in sinter.jobs()] == ["succeeded", "succeeded"]
    assert imported in files.data_paths(table)
    assert len(files.data_paths(table)) == 2
