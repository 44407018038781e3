"""Other writers commit while a compaction is under way."""

import itertools
import time

import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.types import StringType

from harness import files, tables
from harness.audit import audit_rewrite
from harness.checks import assert_no_unreferenced, assert_reads, compact_around, ids
from harness.engines import Filter
from harness.waiting import DEADLINE_SECONDS

BEFORE_THE_SWAP = ["job.planned", "job.rewritten", "job.intent", "catalog.commit"]


@pytest.mark.concurrent
@pytest.mark.parametrize("version", [1, 2])
def test_a_writer_that_never_pauses_loses_no_row_and_does_not_starve_compaction(sinter, catalog, version):
    table = tables.create(catalog, version=version)
    deadline = time.monotonic() + DEADLINE_SECONDS
    committed = []

    for id_ in itertools.count():
        try:
            tables.append(table.refresh(), tables.simple_rows([id_]))
        except CommitFailedException:
            continue
        committed.append(id_)
        sinter.notify(table)
        if len(files.rewrites(table)) >= 3:
            break
        assert time.monotonic() < deadline, sinter.jobs()

    sinter.wait_until_idle(table)
    assert ids(table) == committed
    assert {job["state"] for job in sinter.jobs()} == {"succeeded"}


@pytest.mark.parametrize("point", BEFORE_THE_SWAP)
def test_an_append_does_not_conflict(unstarted, catalog, point):
    table = tables.fragmented(catalog)
    planning = table.current_snapshot()
    outputs = set()

    def append():
        outputs.update(path for path in files.unreferenced(table) if path.suffix == ".parquet")
        tables.append(table, tables.simple_rows([6]))

    job = compact_around(unstarted, table, point, append)

    assert (job["state"], job["result"]["files-removed"]) == ("succeeded", 3)
    assert ids(table) == list(range(7))
    audit_rewrite(table)
    *_, appended, rewrite = table.snapshots()
    assert (rewrite.parent_snapshot_id, rewrite.sequence_number) == (appended.snapshot_id, appended.sequence_number + 1)
    (output,) = (entry for entry in files.entries(table) if job["id"] in entry["data_file"]["file_path"])
    assert output["sequence_number"] == planning.sequence_number
    assert outputs <= {tables.local(output["data_file"]["file_path"])}
    assert_no_unreferenced(table)


@pytest.mark.concurrent
@pytest.mark.parametrize("point", BEFORE_THE_SWAP)
def test_a_copy_on_write_delete_is_not_undone(unstarted, catalog, engine, point):
    table = tables.fragmented(catalog)

    job = compact_around(unstarted, table, point, lambda: engine.delete(table, Filter("id", 1)))

    assert ids(table, engine) == [0, 2, 3, 4, 5]
    assert job["state"] == "succeeded"
    assert len(files.data_files(table)) == 1
    assert_no_unreferenced(table)


def test_a_delete_of_a_whole_file_is_not_undone(unstarted, catalog):
    table = tables.fragmented(catalog)

    job = compact_around(unstarted, table, "job.rewritten", lambda: table.delete("id < 2"))

    assert ids(table) == [2, 3, 4, 5]
    assert job["state"] == "succeeded"
    assert_no_unreferenced(table)


@pytest.mark.parametrize("point", ["job.rewritten", "catalog.commit"])
def test_a_merge_on_read_delete_is_not_undone(unstarted, catalog, spark, point):
    table = tables.fragmented(catalog, properties={"write.delete.mode": "merge-on-read"})

    compact_around(unstarted, table, point, lambda: spark.sql("DELETE FROM db.t WHERE id = 1"))

    assert [row.id for row in spark.sql("SELECT id FROM db.t ORDER BY id").collect()] == [0, 2, 3, 4, 5]
    assert ids(table) == [0, 2, 3, 4, 5]
    assert [len(files.data_files(table)), len(files.delete_files(table))] == [1, 0]
    assert_no_unreferenced(table)


def test_a_delete_in_another_partition_of_the_same_manifest_is_kept(unstarted, catalog):
    table = tables.with_bystanders(catalog)

    job = compact_around(unstarted, table, "job.intent", lambda: table.delete("part = 'b'"))

    assert job["state"] == "succeeded"
    assert ids(table) == [0, 1, 3, 4, 5]
    audit_rewrite(table)


@pytest.mark.parametrize("procedure", ["rewrite_manifests('db.t')", "rewrite_data_files('db.t')"])
def test_maintenance_by_another_tool_duplicates_nothing(unstarted, catalog, spark, procedure):
    table = tables.fragmented(catalog, files=5)

    job = compact_around(unstarted, table, "job.rewritten", lambda: spark.sql(f"CALL system.{procedure}"))

    assert job["state"] == "succeeded"
    assert ids(table) == list(range(10))
    assert len(files.data_files(table)) == 1


@pytest.mark.parametrize("point", ["job.rewritten", "catalog.commit"])
def test_changes_that_add_no_snapshot_are_kept(unstarted, catalog, pyiceberg, point):
    table = tables.fragmented(catalog)
    rows = pyiceberg.rows(table)

    def alter():
        table.update_schema().add_column("added", StringType()).commit()
        table.update_spec().add_identity("part").commit()
        table.manage_snapshots().create_tag(table.metadata.current_snapshot_id, "tagged").commit()
        tables.set_properties(table, {"owner": "someone"})

    assert compact_around(unstarted, table, point, alter)["state"] == "succeeded"

    assert_reads(pyiceberg, table, [row | {"added": None} for row in rows])
    assert (table.spec().spec_id, table.properties["owner"]) == (1, "someone")
    assert "tagged" in table.refs()


def test_a_rollback_past_the_planning_snapshot_ends_the_job(unstarted, catalog):
    table = tables.with_bystanders(catalog)
    # Both inputs are live in this snapshot too, so only the ancestry shows the rollback.
    target = table.current_snapshot().parent_snapshot_id

    def roll_back():
        table.manage_snapshots().rollback_to_snapshot(target).commit()

    job = compact_around(unstarted, table, "job.rewritten", roll_back)

    assert job["state"] == "failed"
    assert table.refresh().metadata.current_snapshot_id == target
    assert_no_unreferenced(table)


@pytest.mark.parametrize("point", ["job.rewritten", "catalog.commit"])
def test_a_namesake_is_never_committed_to(unstarted, catalog, point):
    table = tables.fragmented(catalog)

    def recreate():
        catalog.drop_table("db.t")
        tables.fragmented(catalog, files=2)

    job = compact_around(unstarted, table, point, recreate)

    namesake = catalog.load_table("db.t")
    assert job["state"] == "failed"
    assert files.rewrites(namesake) == []
    assert ids(namesake) == [0, 1, 2, 3]
    assert unstarted.refresh(namesake)["uuid"] == str(namesake.metadata.table_uuid)


def test_a_dropped_table_stays_dropped(unstarted, catalog):
    table = tables.fragmented(catalog)

    job = compact_around(unstarted, table, "catalog.commit", lambda: catalog.drop_table("db.t"))

    assert job["state"] == "failed"
    assert not catalog.table_exists("db.t")
