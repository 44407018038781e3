"""Position deletes are applied, merged and dropped without a reader noticing."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType

from harness import edits, files, tables
from harness.checks import assert_no_unreferenced, ids, untouched
from harness.deletes import (
    MERGE_ON_READ,
    ON_REQUEST,
    assert_compactions_keep,
    assert_ids,
    assert_true_totals,
    delete_positions,
    java_list,
    java_table,
    merge_on_read_table,
    write_changes,
)
from harness.rows import query
from harness.server import expect, table_path

MODES = {
    "file": MERGE_ON_READ | {"write.delete.granularity": "file"},
    "partition": MERGE_ON_READ | {"write.delete.granularity": "partition"},
    "copy-on-write": {},
}


@pytest.mark.parametrize("mode", MODES)
def test_delete_update_and_merge(sinter, catalog, spark, mode):
    table = tables.create(catalog, partition=tables.BY_PART, properties=MODES[mode] | ON_REQUEST)
    for first in (0, 10):
        tables.append(
            table, [row for id_ in range(first, first + 10) for row in tables.simple_rows([id_], "ab"[id_ % 2])]
        )
    spark.sql("DELETE FROM db.t WHERE id IN (0, 1, 10)")
    spark.sql("UPDATE db.t SET note = NULL, part = 'b' WHERE id IN (2, 12, 13)")
    spark.sql(
        "MERGE INTO db.t USING (SELECT id FROM VALUES 2, 5, 30 AS s(id)) s ON t.id = s.id "
        "WHEN MATCHED AND s.id = 2 THEN DELETE WHEN MATCHED THEN UPDATE SET note = 'merged' "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)"
    )

    assert query(sinter, "SELECT id, note FROM db.t WHERE part = 'b' AND id IN (1, 2, 5)") == [[5, "merged"]]
    assert_compactions_keep(sinter, spark, table, {*range(3, 20), 30} - {10})


def test_a_delete_file_stays_until_all_that_it_covers_is_rewritten(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 5000, 3, 3, granularity="partition")
    spark.sql("DELETE FROM db.t WHERE id IN (1, 5001)")
    covering = files.delete_files(table)
    large = max(file["file_size_in_bytes"] for file in files.live_files(table))

    job = sinter.compact(table, **{"target-size": large})

    assert (job["result"]["files-removed"], job["result"]["delete-files-removed"]) == (2, 0)
    assert files.delete_files(table) == covering
    assert_compactions_keep(sinter, spark, table, set(range(5006)) - {1, 5001})


def test_full_leaves_no_delete_file_when_it_takes_several_commits(sinter, catalog, spark):
    table = merge_on_read_table(catalog, *[3000] * 4, granularity="partition")
    spark.sql("DELETE FROM db.t WHERE id % 3000 = 1")

    job = sinter.compact(table, full=True, **{"target-size": "1KB"})

    assert len(job["result"]["snapshot-ids"]) > 1
    assert files.delete_files(table) == []
    assert query(sinter, "SELECT count(*), count(*) FILTER (id % 3000 = 1) FROM db.t") == [[11996, 0]]


@pytest.mark.parametrize("deleted", [["1", "2"], ["1, 101", "2, 102"]], ids=["one-data-file", "several"])
def test_merging_leaves_the_data_alone(sinter, catalog, spark, deleted):
    table = merge_on_read_table(catalog, 100, 100, granularity="partition")
    for listed in deleted:
        spark.sql(f"DELETE FROM db.t WHERE id IN ({listed})")
    data, newest = files.data_paths(table), table.current_snapshot().sequence_number
    tables.append(table, tables.simple_rows([200]))

    result = sinter.compact(table, **{"target-size": "1KB"})["result"]

    assert (result["files-removed"], result["delete-files-removed"], result["delete-files-added"]) == (0, 2, 1)
    assert data < files.data_paths(table)
    (merged,) = (e for e in files.entries(table) if e["status"] != files.DELETED and e["data_file"]["content"])
    assert merged["sequence_number"] == newest
    positions = [
        tuple(row.values()) for row in pq.read_table(tables.local(merged["data_file"]["file_path"])).to_pylist()
    ]
    assert positions == sorted(positions)
    assert_true_totals(table)
    assert_no_unreferenced(table)
    left = set(range(201)) - set(map(int, ",".join(deleted).split(",")))
    assert ids(table) == sorted(left)
    assert_compactions_keep(sinter, spark, table, left)


def test_a_file_whose_rows_are_all_deleted(sinter, catalog, spark):
    table = tables.create(catalog, properties=ON_REQUEST)
    write_changes(spark, table, [(True, {"id": 1}), (False, {"id": 1})])

    assert_compactions_keep(sinter, spark, table, [])

    assert files.live_files(table) == []


def test_columns_named_like_those_that_the_scan_adds(sinter, catalog, spark):
    names = ["id", "file_row_number", "file_index", "file_path", "pos", "place", "sequence", "r", "f"]
    table = tables.create(catalog, dict.fromkeys(names, LongType()), properties=MERGE_ON_READ | ON_REQUEST)
    for first in (0, 3):
        tables.append(table, [dict.fromkeys(names, 0) | {"id": id_} for id_ in range(first, first + 3)])
    delete_positions(spark, table, 4)

    assert_compactions_keep(sinter, spark, table, [0, 1, 2, 3, 5])


def test_deletes_outlast_their_data_file_being_listed_anew(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 100, 100, granularity="partition", partition=tables.BY_PART)
    spark.sql("DELETE FROM db.t WHERE id IN (1, 101)")
    java = java_table(spark, table)
    relisting = java.newRewrite().validateFromSnapshot(java.currentSnapshot().snapshotId()).dataSequenceNumber(2)
    for task in java_list(spark, java.newScan().planFiles()):
        relisting.deleteFile(task.file()).addFile(task.file())
    relisting.commit()

    sinter.compact(table, **{"target-size": "1KB"})

    assert_compactions_keep(sinter, spark, table, set(range(200)) - {1, 101})


def test_a_delete_file_that_is_filed_under_another_partition(sinter, catalog, spark):
    """Java either rejects such a table or goes by the path, so dropping the file could bring a row back."""
    table = merge_on_read_table(catalog, 3, partition=tables.BY_PART)
    delete_positions(spark, table, 1)
    java = java_table(spark, table)
    filed = java.currentSnapshot().addedDeleteFiles(java.io()).iterator().next()
    builder = spark._jvm.org.apache.iceberg.FileMetadata.deleteFileBuilder(java.spec())
    misfiled = builder.copy(filed).withPartitionPath("part=b").withReferencedDataFile(*files.data_paths(table)).build()
    java.newRowDelta().removeDeletes(filed).addDeletes(misfiled).commit()
    for id_ in (3, 4):
        tables.append(table.refresh(), tables.simple_rows([id_], "b"))

    sinter.compact(table, where="part = 'b'")
    assert len(files.delete_files(table)) == 1
    sinter.compact(table, full=True)

    assert_ids(sinter, spark, [0, 2, 3, 4])


def test_a_path_that_is_spelled_otherwise_than_in_the_manifest_is_refused(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 3, 3)
    delete_positions(spark, table, 1)

    def respell(manifest):
        for entry in manifest.records:
            entry["data_file"]["file_path"] = entry["data_file"]["file_path"].replace("file:///", "file:/")

    edits.edit_manifests(table, respell)

    with untouched(table):
        assert "spells" in sinter.wait_for_job(sinter.submit(table))["error"]
    assert "spells" in expect(sinter.post("/api/v1/query", json={"sql": "FROM db.t"}), 409)["error"]["message"]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PAR1")])
def test_a_damaged_delete_file_is_named(sinter, catalog, spark, damage):
    table = merge_on_read_table(catalog, 3, 3)
    delete_positions(spark, table, 1)
    path = tables.local(files.delete_files(table)[0]["file_path"])
    damage(path)

    with untouched(table):
        assert path.name in sinter.wait_for_job(sinter.submit(table))["error"]
    assert path.name in sinter.post("/api/v1/query", json={"sql": "FROM db.t"}).json()["error"]["message"]


def test_unflushed_rows_beside_deletes(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 3)
    delete_positions(spark, table, 1)
    write_changes(spark, table, [(False, {"id": 2})])
    expect(sinter.post(f"{table_path(table)}/rows", json=[{"id": 2}]), 200)

    assert query(sinter, "SELECT id, note FROM db.t ORDER BY id") == [[0, "note 0"], [2, None]]
    assert sinter.wait_for_job(expect(sinter.post(f"{table_path(table)}/flush"), 202))["state"] == "succeeded"
    assert_true_totals(table)
    assert_compactions_keep(sinter, spark, table, [0, 2])
