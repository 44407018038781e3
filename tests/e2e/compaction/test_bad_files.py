"""A file that cannot be compacted is left alone and reported, and holds up no other."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import ListType, LongType, NestedField, StructType

from harness import files, tables, upkeep
from harness.checks import compact_around, ids, untouched
from harness.cli import Cli
from harness.cluster import use_spark
from harness.deletes import ON_REQUEST, delete_keys, delete_positions, insert, merge_on_read_table, upgrade
from harness.server import table_path
from harness.waiting import wait_until

TRIGGER = "self-optimizing.minor.trigger.file-count"
PLAIN = {"compression": "none", "use_dictionary": False, "write_statistics": False}


def replace(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def garble_footer(path):
    content = path.read_bytes()
    size = int.from_bytes(content[-8:-4], "little")
    path.write_bytes(content[: -8 - size] + b"\xff" * size + content[-8:])


def garble_page(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 12 + content[16:])


def add_row(path):
    data = pq.read_table(path)
    pq.write_table(pa.concat_tables([data, data]), path)


def change_type(path):
    data = pq.read_table(path)
    pq.write_table(data.set_column(0, data.field(0).with_type(pa.string()), [["x"]]), path)


# What happens to a file, and words of the cause that is reported.
DAMAGE = {
    "zeros": (zero, "Parquet"),
    "missing": (lambda path: path.unlink(), "No such file"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-20]), "Parquet"),
    "footer": (garble_footer, "footer"),
    "page": (garble_page, "page"),
    "row-count": (add_row, "manifest says 1"),
    "type": (change_type, "column id"),
    "not-utf-8": (lambda path: replace(path, b"note ", b"not\xff "), "UTF"),
}


def add_file(table, id_):
    return tables.append_file(table, tables.to_arrow(table, tables.simple_rows([id_])), **PLAIN)


def reported(sinter, table):
    return {problem["path"]: problem for problem in sinter.status(table)["problems"]}


def spark_ids(spark):
    spark.sql("REFRESH TABLE db.t")
    return sorted(row.id for row in spark.sql("SELECT id FROM db.t").collect())


def failure(sinter, table, **request):
    job = sinter.wait_for_job(sinter.submit(table, **request))
    assert job["state"] == "failed", job
    assert sinter.status(table)["status"] != "blocked"
    return job["error"]


@pytest.mark.parametrize("way", ["splice", "duckdb", "sort", "zorder"])
def test_every_kind_of_damage_is_reported_and_the_rest_compacted(sinter, catalog, way):
    table = tables.create(catalog, properties=ON_REQUEST)
    if way == "sort":
        table.update_sort_order().asc("id", IdentityTransform()).commit()
    paths = [add_file(table, id_) for id_ in range(len(DAMAGE) + 3)]
    contents = {path: tables.local(path).read_bytes() for path in paths[2:-1]}
    for path, (damage, _) in zip(contents, DAMAGE.values(), strict=True):
        damage(tables.local(path))
    request = {"sort": {}, "zorder": {"strategy": way, "zorder-by": "id,note"}}.get(way, {"engine": way})

    error = failure(sinter, table, **request)

    assert f"{len(DAMAGE)} files are left alone" in error
    assert paths[2] in error
    problems = reported(sinter, table)
    assert problems.keys() == contents.keys()
    for path, (_, cause) in zip(contents, DAMAGE.values(), strict=True):
        assert problems[path]["reason-code"] == "unreadable-data-file"
        assert cause in problems[path]["reason"]
    (output,) = files.data_paths(table) - contents.keys()
    assert sorted(pq.read_table(tables.local(output))["id"].to_pylist()) == [0, 1, len(paths) - 1]

    for path, content in contents.items():
        tables.local(path).write_bytes(content)
    sinter.compact(table)
    assert (ids(table), len(files.data_paths(table))) == (list(range(len(paths))), 1)
    assert reported(sinter, table) == {}


def test_a_null_deep_in_a_required_field(sinter, catalog):
    item = StructType(NestedField(4, "x", LongType(), required=True))
    table = tables.create(catalog, {"id": LongType(), "items": ListType(3, item, False)}, properties=ON_REQUEST)
    tables.append_twice(table, [{"items": [{"x": 1}, None]}, {"items": None}])
    id_field, items = table.schema().as_arrow()
    element = items.type.value_field
    loose = element.with_type(pa.struct([element.type.field(0).with_nullable(True)]))
    schema = pa.schema([id_field, items.with_type(pa.list_(loose))])
    path = tables.append_file(table, pa.Table.from_pylist([{"id": 9, "items": [{"x": None}]}], schema))

    assert f"{path}: its column items holds a null" in failure(sinter, table)
    assert len(files.data_paths(table) - {path}) == 1


def test_an_automatic_job_compacts_the_other_six_and_is_not_repeated(sinter, catalog):
    table = tables.create(catalog, properties={TRIGGER: "7"})
    bad = [add_file(table, id_) for id_ in range(7)][3]
    zero(tables.local(bad))

    sinter.notify(table)
    wait_until(lambda: files.rewrites(table), "the rewrite")

    assert bad in sinter.wait_until_idle(table)["evaluation"]["reason"]
    assert len(files.data_paths(table) - {bad}) == 1
    assert f"unreadable-data-file: file {bad} is left alone" in Cli(sinter).text("explain", "db.t")
    tables.set_properties(table, {TRIGGER: "2"})
    assert sinter.refresh(table, rescan=True)["status"] == "idle"
    assert sinter.restart().refresh(table, rescan=True)["status"] == "idle"
    assert reported(sinter, table).keys() == {bad}
    assert [job["state"] for job in sinter.jobs()] == ["succeeded"]


def test_a_repaired_file_is_taken_up_again(sinter, catalog):
    table = tables.create(catalog, properties={TRIGGER: "2", "self-optimizing.min-plan-interval": "0s"})
    _, _, repaired, lost = (tables.local(add_file(table, id_)) for id_ in range(4))
    content = repaired.read_bytes()
    zero(repaired)
    lost.unlink()
    sinter.notify(table)
    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert sinter.wait_until_idle(table)["evaluation"]["next-at"]
    assert len(sinter.restart().refresh(table)["problems"]) == 2

    repaired.write_bytes(content)

    assert [tables.local(problem["path"]) for problem in sinter.refresh(table)["problems"]] == [lost]
    wait_until(lambda: len(files.data_paths(table)) == 2, "the second rewrite")
    assert sinter.wait_until_idle(table)["problems"]


def test_a_file_that_leaves_the_table_is_no_longer_reported(sinter, catalog):
    table = tables.fragmented(catalog, properties=ON_REQUEST)
    bad, other, _ = files.data_files(table)
    for file in (bad, other):
        zero(tables.local(file.file_path))
    failure(sinter, table)

    with table.refresh().transaction() as transaction, transaction.update_snapshot().overwrite() as commit:
        commit.delete_data_file(bad)

    assert [problem["path"] for problem in sinter.refresh(table)["problems"]] == [other.file_path]


def test_a_passing_fault_of_the_storage_blames_no_file(unstarted, catalog):
    """Each of the job's first reads fails in one of the runs."""
    table = tables.fragmented(catalog, files=2, properties=ON_REQUEST)
    outcomes = set()

    for hit in range(1, 9):
        sinter = unstarted.start(f"storage.read=fail@{hit}")
        response = sinter.post(f"{table_path(table)}/jobs", json={"type": "compact", "full": True})
        if response.status_code == 202:
            job = sinter.wait_for_job(response.json())
            outcomes.add(job["state"])
            assert "left alone" not in (job["error"] or "")
        sinter.stop()

    assert "failed" in outcomes


def test_one_orc_file_among_parquet_files(sinter, catalog, tmp_path):
    table = tables.fragmented(catalog, properties=ON_REQUEST)
    orc.write_table(pa.table({"id": [9]}), tmp_path / "one.orc")
    path = tables.commit_file(table, tmp_path / "one.orc", 1)

    assert f"file {path}: it has format ORC" in failure(sinter, table)

    assert reported(sinter, table)[path]["reason-code"] == "file-format"
    assert len(files.data_paths(table) - {path}) == 1


@pytest.mark.parametrize("prefix", ["file://", "file:"], ids=["one spelling", "two spellings"])
def test_a_file_that_is_committed_twice(sinter, catalog, prefix):
    table = tables.create(catalog, properties=ON_REQUEST)
    path = add_file(table, 0)
    tables.commit_file(table, tables.local(path), 1, prefix=prefix)
    rows_before = ids(table)

    with untouched(table):
        assert f"file {path}: the table lists it more than once" in failure(sinter, table)
        assert "more than once" in sinter.compact(table, **{"dry-run": True})["reason"]
    assert reported(sinter, table)[path]["reason-code"] == "duplicate-file"

    for id_ in (1, 2):
        add_file(table, id_)
    failure(sinter, table, full=True)
    assert (ids(table), len(files.live_files(table))) == ([*rows_before, 1, 2], 3)


def test_spark_reads_the_same_rows_where_a_file_is_committed_twice(sinter, catalog, spark):
    """One delete file covers that file and two others, which are rewritten."""
    table = merge_on_read_table(catalog, 3, 3, 3, granularity="partition")
    spark.sql("DELETE FROM db.t WHERE id IN (1, 4, 7)")
    twice = next(file for file in files.data_files(table) if file.lower_bounds[1] == bytes(8))
    with table.refresh().transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(twice)
    rows_before = spark_ids(spark)

    assert "more than once" in failure(sinter, table, full=True)

    assert spark_ids(spark) == rows_before == [0, 0, 1, 2, 2, 3, 5, 6, 8]
    assert len(files.data_paths(table)) == 2


def test_a_file_that_is_committed_twice_starts_one_automatic_job(sinter, catalog):
    table = tables.create(catalog, properties={TRIGGER: "2"})
    path = add_file(table, 0)
    tables.commit_file(table, tables.local(path), 1)

    sinter.notify(table)
    wait_until(lambda: sinter.jobs(state="succeeded"), "the job")

    assert "more than once" in sinter.wait_until_idle(table)["evaluation"]["reason"]
    assert len(sinter.jobs()) == 1


def test_a_file_that_is_committed_again_during_the_job(sinter, catalog):
    table = tables.create(catalog, properties=ON_REQUEST)
    paths = [add_file(table, id_) for id_ in range(3)]

    job = compact_around(
        sinter, table, "job.rewritten", lambda: tables.commit_file(table.refresh(), tables.local(paths[0]), 1)
    )

    assert ids(table) == [0, 0, 1, 2], job


def test_a_file_that_is_listed_in_two_partitions(sinter, catalog):
    table = tables.create(catalog, partition=tables.BY_PART, properties=ON_REQUEST)
    data = tables.to_arrow(table, tables.simple_rows([0]))
    path = tables.append_file(table, data, partition=["a"])
    tables.commit_file(table, tables.local(path), 1, ["b"])
    tables.append(table, tables.simple_rows([1]))

    job = sinter.wait_for_job(sinter.submit(table))

    assert ids(table) == [0, 0, 1], job
    assert job["result"]["files-removed"] == 2 or "more than once" in job["error"], job


@pytest.mark.parametrize("kind", ["positions", "vector", "keys", "orc"])
def test_a_bad_delete_file_holds_only_its_data_files(sinter, catalog, spark, kind):
    table = merge_on_read_table(catalog, 3)
    (held,) = files.data_paths(table)
    if kind == "keys":
        delete_keys(spark, table, [{"id": 1}])
    else:
        if kind == "orc":
            tables.set_properties(table, {"write.delete.format.default": "orc"})
        for first in (3, 6):
            tables.append(table.refresh(), tables.simple_rows(range(first, first + 3)))
        if kind == "vector":
            upgrade(spark)
        spark.sql("REFRESH TABLE db.t")
        delete_positions(spark, table, 1)
    (bad,) = (file["file_path"] for file in files.delete_files(table))
    if kind == "keys":
        for first in (3, 6):
            insert(spark, table, tables.simple_rows(range(first, first + 3)))
    spark.sql("ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.format.default' = 'parquet')")
    delete_positions(spark, table, 4)
    content = tables.local(bad).read_bytes()
    zero(tables.local(bad))

    assert bad in failure(sinter, table)

    live = {file["file_path"] for file in files.live_files(table)}
    assert len(live - {held, bad}) == 1
    assert {held, bad} < live
    assert reported(sinter, table).keys() == {bad}
    tables.local(bad).write_bytes(content)
    assert spark_ids(spark) == [0, 2, 3, 5, 6, 7, 8]


def test_a_plan_that_spark_cannot_read_is_taken_over(unstarted, catalog, spark):
    use_spark(unstarted, "local[1]", **{"min-plan-size": "1KB"})
    table = tables.create(catalog, properties={TRIGGER: "4", "self-optimizing.min-plan-interval": "0s"})
    bad = [add_file(table, id_) for id_ in range(4)][1]
    content = tables.local(bad).read_bytes()
    zero(tables.local(bad))
    sinter = unstarted.start()

    sinter.notify(table)
    wait_until(lambda: files.rewrites(table), "the rewrite")

    assert [problem["path"] for problem in sinter.wait_until_idle(table)["problems"]] == [bad]
    assert [job["result"]["engine"] for job in sinter.jobs()] == ["splice", "spark"]
    tables.local(bad).write_bytes(content)
    assert spark_ids(spark) == [0, 1, 2, 3]


def test_a_requested_job_that_does_nothing_says_why(sinter, catalog):
    table = tables.create(catalog, partition=tables.BY_PART, properties=ON_REQUEST)

    def reason(**request):
        with untouched(table):
            return sinter.compact(table, **request)["reason"]

    assert "no data file" in reason()
    tables.append(table, tables.simple_rows([0]))
    assert "no partition has two undersized files" in reason()
    assert "no partition matches" in reason(where="part = 'z'")
    for type_ in ("flush", upkeep.EXPIRE, upkeep.ORPHANS, upkeep.MANIFESTS):
        assert upkeep.run(sinter, table, type_)["reason"].startswith("nothing to ")
    assert sinter.compact(table, full=True)["reason"] is None
    tables.set_properties(table, {"self-optimizing.filter": "part = 'z'"})
    assert "self-optimizing.filter" in reason(full=True)
