"""Statistics files stay in use through compaction and expiry, for as long as they are true."""

import re
import runpy

from pyiceberg.table.statistics import StatisticsFile

from harness import tables
from harness.checks import ids
from harness.deletes import java_list, java_table
from harness.server import ROOT
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, QUIET, listed, run, snapshot_ids

NO_DELAY = {"sinter.expire.rest-delay": "0s"}


def analyze(disk, table, name):
    path = disk.plant(table, f"metadata/{name}.stats")
    sizes = {"file_size_in_bytes": 5, "file_footer_size_in_bytes": 1, "blob_metadata": []}
    file = StatisticsFile(snapshot_id=table.refresh().current_snapshot().snapshot_id, statistics_path=path, **sizes)
    table.update_statistics().set_statistics(file).commit()
    return path


def statistics(table):
    return {file.snapshot_id: file.statistics_path for file in table.refresh().metadata.statistics}


def distinct_counts(spark):
    """What Spark's optimizer takes for the number of each column's distinct values."""
    spark.conf.set("spark.sql.cbo.enabled", "true")
    plan = spark.sql("SELECT id, part FROM db.t")._jdf.queryExecution().optimizedPlan()
    columns = plan.stats().attributeStats().toString()
    return {name: int(count) for name, count in re.findall(r"(\w+)#\w+ -> ColumnStat\(Some\((\d+)\)", columns)}


def test_the_newest_statistics_move_to_the_oldest_snapshot_that_is_kept(sinter, disk):
    table = tables.fragmented(disk.catalog, files=1, properties=QUIET)
    superseded = analyze(disk, table, "superseded")
    tables.append(table, tables.simple_rows([2]))
    newest = analyze(disk, table, "newest")
    for id_ in (3, 4, 5):
        tables.append(table, tables.simple_rows([id_]))
    request = EVERYTHING | {"retain-last": 2}

    doomed = listed(sinter, run(sinter, table, EXPIRE, **request, **{"dry-run": True}), "to-delete")
    job = run(sinter, table, EXPIRE, **request)

    assert doomed == listed(sinter, job, "deleted")
    assert superseded in doomed
    assert statistics(table) == {snapshot_ids(table)[0]: newest}

    sinter.compact(table)
    run(sinter, table, EXPIRE, **EVERYTHING)
    assert statistics(table) == dict.fromkeys(snapshot_ids(table), newest)
    assert sum(path.endswith(".parquet") for path in disk.files(table)) == 1
    assert ids(table) == list(range(6))
    disk.assert_tidy(table)


def test_each_branch_keeps_its_own_statistics(sinter, disk):
    table = tables.fragmented(disk.catalog, files=1, properties=QUIET)
    older = analyze(disk, table, "older")
    table.manage_snapshots().create_branch(snapshot_ids(table)[0], "side").commit()
    table.append(tables.to_arrow(table, tables.simple_rows([9])), branch="side")
    tables.append(table, tables.simple_rows([2]))
    newer = analyze(disk, table, "newer")
    sinter.compact(table)

    run(sinter, table, EXPIRE, **EVERYTHING)

    assert statistics(table) == {table.refs()["side"].snapshot_id: older, table.refs()["main"].snapshot_id: newer}
    disk.assert_tidy(table)


def assert_spark_keeps_its_statistics(sinter, spark, table):
    counts = {"id": 6, "part": 1}

    def partition_files():
        """By Java's reader of the current snapshot's partition statistics."""
        java = java_table(spark, table)
        scan = java.newPartitionStatisticsScan().useSnapshot(java.currentSnapshot().snapshotId()).scan()
        return [partition.dataFileCount() for partition in java_list(spark, scan)]

    spark.sql("CALL system.compute_table_stats('db.t')")
    spark.sql("CALL system.compute_partition_stats('db.t')")
    assert (distinct_counts(spark), partition_files()) == (counts, [3])

    for type_, request, files in (
        (MANIFESTS, {}, [3]),
        (EXPIRE, EVERYTHING, [3]),
        ("compact", {}, []),
        (EXPIRE, EVERYTHING, []),
    ):
        run(sinter, table, type_, **request)
        assert (distinct_counts(spark), partition_files()) == (counts, files), type_

    [file] = table.refresh().metadata.statistics
    assert tables.local(file.statistics_path).exists()
    assert (len(snapshot_ids(table)), table.metadata.partition_statistics) == (1, [])

    # Spark's own expiry leaves a file that another snapshot lists too.
    run(sinter, table, "compact", full=True)
    spark.sql("CALL system.expire_snapshots('db.t', TIMESTAMP '2999-01-01 00:00:00')")
    assert tables.local(file.statistics_path).exists()
    assert (len(snapshot_ids(table)), distinct_counts(spark)) == (1, counts)


def test_spark_reads_its_statistics_after_every_job(sinter, spark, catalog):
    table = tables.fragmented(catalog, partition=tables.BY_PART, properties=QUIET)

    assert_spark_keeps_its_statistics(sinter, spark, table)


def test_the_same_on_a_rest_catalog(rest_lake, spark_jvm):
    table = tables.fragmented(rest_lake.catalog, partition=tables.BY_PART, properties=QUIET | NO_DELAY)
    spark = spark_jvm.attach(rest_lake.sinter, **rest_lake.spark_properties)

    assert_spark_keeps_its_statistics(rest_lake.sinter.start(), spark, table)


def test_a_compaction_in_spark_carries_them_too(spark, catalog, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "engine/spark")
    driver = runpy.run_path(ROOT / "engine/spark/driver.py")
    table = tables.create(catalog, partition=tables.BY_PART)
    for id_, part in enumerate("aabb"):
        tables.append(table, tables.simple_rows([id_], part))
    spark.sql("CALL system.compute_table_stats('db.t')")
    job = {"summary": {}, "sound-keys": [], "strategy": "binpack"}
    step = {"filter": "true", "options": {"rewrite-all": "true", "partial-progress.enabled": "true"}}

    assert driver["rewrite"](spark, java_table(spark, table), job, step, {})

    assert len(snapshot_ids(table)) == 6
    assert distinct_counts(spark) == {"id": 4, "part": 2}
