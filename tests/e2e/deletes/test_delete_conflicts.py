"""Deletes land, or are reorganised by another tool, while a compaction is under way."""

import pytest
from py4j.protocol import Py4JJavaError

from harness import files, tables
from harness.checks import assert_no_unreferenced, compact_around
from harness.deletes import (
    assert_ids,
    assert_true_totals,
    delete_keys,
    delete_positions,
    insert,
    java_table,
    merge_on_read_table,
    upsert,
)
from harness.tables import simple_rows

POINTS = ["job.planned", "catalog.commit"]
MERGE_ONLY = {"target-size": "1KB"}


def assert_ends_with(server, spark, table, job, ids):
    assert job["state"] == "succeeded", job
    assert_ids(server, spark, ids)
    assert_true_totals(table)


@pytest.mark.parametrize("point", POINTS)
def test_a_late_equality_delete_stays_for_the_outputs(unstarted, catalog, spark, point):
    table = merge_on_read_table(catalog, 2, 2)
    delete_keys(spark, table, [{"id": 0}])

    def interfere():
        delete_keys(spark, table, [{"id": 1}, {"id": 2}])
        insert(spark, table, simple_rows([0, 2]))

    job = compact_around(unstarted, table, point, interfere)

    assert_ends_with(unstarted, spark, table, job, [0, 2, 3])
    assert (job["result"]["files-removed"], job["result"]["delete-files-removed"]) == (2, 1)
    assert len(files.delete_files(table)) == 1
    assert_no_unreferenced(table)


@pytest.mark.parametrize("granularity", ["file", "partition"])
@pytest.mark.parametrize("point", POINTS)
def test_a_late_position_delete_has_the_partition_planned_again(unstarted, catalog, spark, point, granularity):
    table = merge_on_read_table(catalog, 3, 3, granularity=granularity)
    delete_positions(spark, table, 0)

    job = compact_around(unstarted, table, point, lambda: spark.sql("DELETE FROM db.t WHERE id IN (1, 4)"))

    assert_ends_with(unstarted, spark, table, job, [2, 3, 5])
    assert files.delete_files(table) == []
    assert_no_unreferenced(table)


@pytest.mark.parametrize(("deleted", "plans"), [((1, 5001), 1), ((1, 10001), 2)], ids=["others", "an-input"])
def test_a_late_delete_file_for_several_data_files_conflicts_only_with_those(unstarted, catalog, spark, deleted, plans):
    table = merge_on_read_table(catalog, 5000, 5000, 3, 3, granularity="partition")
    target = {"target-size": max(file["file_size_in_bytes"] for file in files.live_files(table))}
    gate = unstarted.gate("job.rewritten")
    job = unstarted.start([gate.fault, f"job.planned=fail@{plans + 1}"]).submit(table, **target)
    gate.wait_until_reached()
    spark.sql(f"DELETE FROM db.t WHERE id IN {deleted}")
    gate.open()

    job = unstarted.wait_for_job(job)

    assert_ends_with(unstarted, spark, table, job, set(range(10006)) - set(deleted))
    assert job["result"]["files-removed"] == 2
    assert_no_unreferenced(table)


def test_a_late_delete_file_that_cannot_be_read_is_a_conflict(unstarted, catalog, spark):
    table = merge_on_read_table(catalog, 3, 3, granularity="partition")
    tables.set_properties(table, {"write.delete.format.default": "avro"})

    job = compact_around(unstarted, table, "job.rewritten", lambda: spark.sql("DELETE FROM db.t WHERE id IN (1, 4)"))

    assert "only Parquet" in job["error"]
    assert files.rewrites(table) == []


def test_only_the_partition_with_the_conflict_is_redone(unstarted, catalog, spark):
    table = merge_on_read_table(catalog, 2, 2, partition=tables.BY_PART)
    for id_ in (4, 5):
        tables.append(table, simple_rows([id_], "b"))

    job = compact_around(unstarted, table, "job.rewritten", lambda: delete_positions(spark, table, 0))

    assert_ends_with(unstarted, spark, table, job, range(1, 6))
    assert [snapshot["summary"]["added-records"] for snapshot in files.rewrites(table)] == ["2", "3"]


def test_a_late_delete_by_a_column_that_the_outputs_lack(unstarted, catalog, spark):
    table = merge_on_read_table(catalog, 2, 2)
    table.update_schema().delete_column("note").commit()

    def delete_as_an_outdated_writer():
        delete_keys(spark, table, [{"note": "note 1"}], keys=["note"], schema_id=0)

    job = compact_around(unstarted, table, "job.rewritten", delete_as_an_outdated_writer)

    assert_ends_with(unstarted, spark, table, job, [0, 2, 3])


def test_a_delete_file_that_is_withdrawn_is_not_applied(unstarted, catalog, spark):
    table = merge_on_read_table(catalog, 2, 2)
    delete_keys(spark, table, [{"id": 0}])
    java = java_table(spark, table)
    withdrawal = java.newRewrite().deleteFile(java.currentSnapshot().addedDeleteFiles(java.io()).iterator().next())

    job = compact_around(unstarted, table, "job.rewritten", withdrawal.commit)

    assert_ends_with(unstarted, spark, table, job, range(4))


def test_upserts_after_the_plan_of_a_full_rewrite(unstarted, catalog, spark):
    table = merge_on_read_table(catalog)
    upsert(spark, table, simple_rows([0, 1, 1]))

    job = compact_around(unstarted, table, "job.intent", lambda: upsert(spark, table, simple_rows([1, 1])), full=True)

    assert_ends_with(unstarted, spark, table, job, [0, 1])
    assert len(files.rewrites(table)) == 1


@pytest.mark.parametrize(
    ("statement", "also_deleted", "delete_files"),
    [
        ("DELETE FROM db.t WHERE id = 3", {3}, 2),
        ("CALL system.rewrite_position_delete_files(table => 'db.t', options => map('rewrite-all', 'true'))", set(), 1),
        ("CALL system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'))", set(), 0),
    ],
    ids=["delete", "merge", "rewrite"],
)
def test_a_merge_of_delete_files_races_with(unstarted, catalog, spark, statement, also_deleted, delete_files):
    table = merge_on_read_table(catalog, 100, granularity="partition")
    delete_positions(spark, table, 1, 2)

    job = compact_around(unstarted, table, "job.rewritten", lambda: spark.sql(statement), **MERGE_ONLY)

    assert_ends_with(unstarted, spark, table, job, set(range(100)) - {1, 2} - also_deleted)
    assert len(files.delete_files(table)) == delete_files


def test_a_rewrite_that_was_planned_before_the_deletes_cannot_undo_their_merge(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 100, granularity="partition")
    java = java_table(spark, table)
    planned = java.currentSnapshot()
    data = planned.addedDataFiles(java.io()).iterator().next()
    copy = spark._jvm.org.apache.iceberg.DataFiles.builder(java.spec()).copy(data).withPath(data.location() + "2")
    rewrite = java.newRewrite().validateFromSnapshot(planned.snapshotId()).dataSequenceNumber(planned.sequenceNumber())
    rewrite.deleteFile(data).addFile(copy.build())
    delete_positions(spark, table, 1, 2)

    assert sinter.compact(table, **MERGE_ONLY)["result"]["delete-files-added"] == 1

    with pytest.raises(Py4JJavaError, match="found new position delete"):
        rewrite.commit()


def test_a_kill_after_the_commit_keeps_the_merged_delete_file(unstarted, catalog, spark):
    table = merge_on_read_table(catalog, 100, granularity="partition")
    delete_positions(spark, table, 1, 2)
    gate = unstarted.gate("job.committed")
    job = unstarted.start(gate.fault).submit(table, **MERGE_ONLY)
    gate.wait_until_reached()
    unstarted.kill()

    job = unstarted.start().wait_for_job(job)

    assert_ends_with(unstarted, spark, table, job, set(range(100)) - {1, 2})
    assert (job["result"]["delete-files-removed"], job["result"]["delete-files-added"]) == (2, 1)
    assert_no_unreferenced(table)
