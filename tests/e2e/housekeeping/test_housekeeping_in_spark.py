"""Sinter and Spark's procedures, each on a copy of one table, keep the same snapshots and files."""

import shutil
from datetime import UTC, datetime, timedelta

from harness import edits, files, tables
from harness.deletes import MERGE_ON_READ, java_table, upsert
from harness.upkeep import DAY_MS, EXPIRE, MANIFESTS, ORPHANS, QUIET, run

ENTRIES = "SELECT snapshot_id, sequence_number, file_sequence_number, data_file FROM db.t.entries WHERE status < 2"


def with_long_history(spark, disk):
    """Position and equality deletes from version 2, and vectors from version 3."""
    table = tables.create(disk.catalog, partition=tables.BY_PART, properties=MERGE_ON_READ | QUIET)
    tables.append(table, tables.simple_rows(range(5)) + tables.simple_rows(range(5, 10), "b"))
    spark.sql("ALTER TABLE db.t CREATE TAG lapsed RETAIN 2 DAYS")
    spark.sql("DELETE FROM db.t WHERE id = 1")
    upsert(spark, table, tables.simple_rows([2]))
    spark.sql("ALTER TABLE db.t CREATE TAG kept")
    spark.sql("ALTER TABLE db.t CREATE BRANCH side WITH SNAPSHOT RETENTION 2 SNAPSHOTS")
    for id_ in (20, 21, 22):
        spark.sql(f"INSERT INTO db.t.branch_side VALUES ({id_}, 'c', 'side')")
    spark.sql("INSERT INTO db.t VALUES (30, 'd', 'undone')")
    java = java_table(spark, table)
    java.manageSnapshots().rollbackTo(java.currentSnapshot().parentId()).commit()
    spark.sql("ALTER TABLE db.t SET TBLPROPERTIES ('format-version' = '3')")
    spark.sql("INSERT INTO db.t VALUES (40, 'e', 'gone')")
    spark.sql("DELETE FROM db.t WHERE id IN (3, 6)")
    spark.sql("DELETE FROM db.t WHERE id = 7")
    spark.sql("DELETE FROM db.t WHERE part = 'e'")
    spark.sql("DELETE FROM db.t WHERE id = 8")

    def backdate(metadata):
        for item in metadata["snapshots"] + metadata["snapshot-log"]:
            item["timestamp-ms"] -= 10 * DAY_MS

    edits.edit_metadata(table, backdate)
    spark.sql("INSERT INTO db.t VALUES (50, 'a', 'young')")
    spark.sql("ALTER TABLE db.t SET TBLPROPERTIES ('write.wap.enabled' = 'true')")
    spark.conf.set("spark.wap.id", "staged")
    spark.sql("INSERT INTO db.t VALUES (60, 'a', 'staged')")
    spark.conf.unset("spark.wap.id")
    return table


def state(disk, table):
    """Each tool names its own new metadata file, and only Hadoop deletes its checksum files."""
    metadata = files.metadata_json(table)
    paths = disk.files(table) - {str(tables.local(files.metadata_location(table)))}
    return {
        "snapshots": {snapshot["snapshot-id"] for snapshot in metadata["snapshots"]},
        "refs": metadata["refs"],
        "log": metadata["snapshot-log"],
        "files": {path for path in paths if not path.endswith(".crc")},
    }


def vectors(spark):
    query = "SELECT file_path, content_offset FROM db.t.all_delete_files WHERE content_offset IS NOT NULL"
    return set(map(tuple, spark.sql(query).collect()))


def read(spark, versions):
    return {v: sorted(spark.sql(f"SELECT * FROM db.t VERSION AS OF {v!r}").collect()) for v in versions}


def test_the_three_jobs_beside_sparks_procedures(sinter, spark, disk, tmp_path):
    table = with_long_history(spark, disk)
    disk.plant(table, "data/part=a/orphan.parquet")
    disk.plant(table, "data/_hidden/kept.parquet")
    disk.age(table)
    folder, location, start = tables.local(table.location()), files.metadata_location(table), state(disk, table)
    shutil.copytree(folder, tmp_path / "copy")
    all_vectors = vectors(spark)
    three_days_ago = datetime.now(UTC) - timedelta(days=3)

    spark.sql("CALL system.expire_snapshots('db.t')")
    expired = state(disk, table)
    spark.sql(f"CALL system.remove_orphan_files('db.t', TIMESTAMP '{three_days_ago:%Y-%m-%d %H:%M:%S}')")
    cleaned = state(disk, table)
    contents = read(spark, [*cleaned["snapshots"], *cleaned["refs"]])
    assert {path.rpartition(".")[2] for path in start["files"] - expired["files"]} == {"avro", "parquet", "puffin"}
    assert {path for path, _ in all_vectors - vectors(spark)} & {path for path, _ in vectors(spark)}, (
        "a shared Puffin file"
    )
    assert set(cleaned["refs"]) == {"main", "kept", "side"}
    assert cleaned["files"] < expired["files"]

    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "copy", folder)
    edits.point_at(table, location)
    assert run(sinter, table, EXPIRE)["result"]["refs-removed"] == 1
    assert state(disk, table) == expired
    run(sinter, table, ORPHANS)
    assert state(disk, table) == cleaned
    assert read(spark, contents) == contents

    def seen():
        lineage = spark.sql("SELECT *, _row_id, _last_updated_sequence_number FROM db.t ORDER BY id").collect()
        return lineage, sorted(map(repr, spark.sql(ENTRIES).collect()))

    before = seen()
    assert run(sinter, table, MANIFESTS)["result"]["manifests-added"] == 2
    assert seen() == before
    spark.sql("INSERT INTO db.t VALUES (70, 'a', 'later')")
    row_ids = [row["_row_id"] for row in seen()[0]]
    assert len(set(row_ids) - {None}) == len(row_ids) == len(before[0]) + 1
