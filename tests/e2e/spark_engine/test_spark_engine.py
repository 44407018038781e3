"""Compactions that a real Spark runs."""

import runpy
import threading
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType

from harness import files, rows, tables
from harness.cluster import Cluster, command_lines, run_folder, use_spark
from harness.deletes import ON_REQUEST, delete_keys, java_table, upgrade
from harness.lakes import PostgresLake
from harness.postgres import PASSWORD
from harness.proxy import hold
from harness.server import ROOT, expect
from harness.waiting import wait_until

ODD = "it''s \"$(x)\"; é"  # as an SQL literal has it


def files_of(spark, name):
    """The live data files: their partitions and formats, by path."""
    found = spark.sql(f"SELECT file_path, partition, file_format FROM {name}.data_files").collect()
    return {file.file_path: (tuple(file.partition), file.file_format) for file in found}


def snapshots_of(table, job):
    return [str(s.snapshot_id) for s in table.refresh().snapshots() if s.summary["sinter.job-id"] == job["id"]]


@pytest.fixture(autouse=True)
def no_run_outlasts_its_test(unstarted):
    yield
    for lock in unstarted.data_dir.glob("spark/*/lock"):
        lock.with_name("stop").touch()


@pytest.fixture
def cluster(tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        yield cluster


def test_a_cluster_rewrites_orc_and_avro_while_a_worker_and_sinter_are_killed(
    cluster, spark_jvm, postgres, bucket, unstarted
):
    postgres.start()
    lake = PostgresLake(unstarted, postgres, warehouse=f"{bucket.uri}/lake", **bucket.properties)
    lake.properties["s3.endpoint"] = bucket.proxy.url
    use_spark(unstarted, cluster.url)
    spark = spark_jvm.attach(unstarted, **bucket.spark_options | lake.spark_properties)
    spark.sql("""
        CREATE TABLE db.t (id bigint, part string, note string) USING iceberg PARTITIONED BY (part)
        TBLPROPERTIES ('format-version' = '3', 'write.delete.mode' = 'merge-on-read',
                       'self-optimizing.enabled' = 'false', 'sinter.flush.max-wait' = '1d')
    """)
    for index, format_ in enumerate(["orc", "avro", "parquet"]):
        spark.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('write.format.default' = '{format_}')")
        parts = enumerate([f"'{ODD}'", f"'{ODD}'", "null", "'left alone'"], 10 * index)
        spark.sql(
            f"INSERT INTO db.t VALUES {', '.join(f'({id_}, {part}, {id_} || {format_!r})' for id_, part in parts)}"
        )
    spark.sql("DELETE FROM db.t WHERE id = 20")
    table, sinter = lake.catalog.load_table("db.t"), unstarted.start()
    rows.post(sinter, table, [{"id": 100}])
    rows.flush(sinter, table)
    lineage = "SELECT *, _row_id, _last_updated_sequence_number FROM db.t WHERE id <= 100 ORDER BY id"
    rows_before, files_before = spark.sql(lineage).collect(), files_of(spark, "db.t")

    # Each executor is held inside a task, at its first read of ORC or Avro. The driver reads Parquet's footers.
    released = threading.Event()
    reads = bucket.proxy.on("GET", r"/data/.*\.(orc|avro)$", hold(released))
    try:
        job = sinter.submit(table, where=f"part = '{ODD}' OR part IS NULL")
        wait_until(lambda: reads.hits >= 2 or sinter.job(job["id"])["ended-at"], "both executors to read", 180)
        assert sinter.job(job["id"])["error"] is None
        wait_until(lambda: cluster.has_had_task("worker-1"), "the first worker to have a task")
        commands = "\n".join(command_lines([sinter.process.pid, *cluster.pids]))
        assert ("SparkSubmit" in commands, commands.count("CoarseGrainedExecutorBackend")) == (True, 2)
        assert (PASSWORD in commands, bucket.server.secret in commands) == (False, False)
        sinter.kill()
        cluster.kill("worker-1")
        sinter.start()
        rows.post(sinter, table, [{"id": 101}])
        rows.flush(sinter, table)
        marks = table.refresh().properties[rows.MARKS]
        wait_until(lambda: "Lost executor" in (run_folder(sinter, job) / "log").read_text(), "Spark to miss the worker")
    finally:
        released.set()
    job = sinter.wait_for_job(job)

    assert job["state"] == "succeeded", job
    result, files_after = job["result"], files_of(spark, "db.t")
    removed, added = files_before.keys() - files_after.keys(), files_after.keys() - files_before.keys()
    assert (result["engine"], result["files-removed"], result["files-added"]) == ("spark", 7, 2)
    assert "only Spark reads ORC and Avro" in result["engine-reason"]
    assert (result["delete-files-removed"], len(removed), len(added)) == (1, 7, 3)
    assert removed == {path for path, (partition, _) in files_before.items() if partition != ("left alone",)}
    listed = sinter.listed(f"/api/v1/jobs/{job['id']}/files", "files")
    assert {file["path"] for file in listed if file["change"] == "removed"} == removed
    assert len({file["path"] for file in listed if file["change"] == "added"} & added) == 2
    assert result["snapshot-ids"] == snapshots_of(table, job) == [str(table.current_snapshot().snapshot_id)]
    assert spark.sql(lineage).collect() == rows_before
    assert table.properties[rows.MARKS] == marks
    assert spark.sql("SELECT id FROM db.t WHERE id > 100").collect() == [(101,)]
    assert cluster.log("master").count("Registered app") == 1
    assert list((sinter.data_dir / "spark").iterdir()) == []


def test_the_driver_refuses_a_runtime_that_would_harm_the_table(catalog, spark, monkeypatch):
    """No such runtime runs on this Spark, so the driver's check is given their versions."""
    monkeypatch.syspath_prepend(ROOT / "engine/spark")
    driver, table = runpy.run_path(ROOT / "engine/spark/driver.py"), tables.fragmented(catalog, files=1)

    def check(version):
        driver["check_runtime"](version, java_table(spark, table))

    table.update_spec().add_identity("part").commit()
    check("1.8.1")
    delete_keys(spark, table, [{"id": 0}], spec_id=0)
    with pytest.raises(driver["Refusal"], match=r"1\.9 to apply equality deletes"):
        check("1.8.1")
    check("1.10.0-amzn-0")
    upgrade(spark)
    with pytest.raises(driver["Refusal"], match=r"1\.12 to keep the row lineage"):
        check("1.11.0")


def test_a_z_order_through_a_rest_catalog(rest_lake, unstarted):
    use_spark(unstarted, "local[1]")
    table = tables.create(rest_lake.catalog, {"x": LongType(), "y": LongType()}, properties=ON_REQUEST)
    for y in 2, 0:
        tables.append(table, [{"x": x, "y": y} for x in (3, 2, 1, 0)])

    job = unstarted.start().compact(table, engine="spark", strategy="zorder", **{"zorder-by": "x, y"})

    assert job["result"]["snapshot-ids"] == snapshots_of(table, job) == [str(table.current_snapshot().snapshot_id)]
    assert table.scan().to_arrow().to_pydict() == {"x": [0, 1, 0, 1, 2, 3, 2, 3], "y": [0, 0, 2, 2, 0, 0, 2, 2]}


def test_deltas_are_kept_on_a_cluster_and_through_a_rest_catalog(cluster, rest_lake, unstarted):
    """The executors lack the class that the driver compiles for that."""
    use_spark(unstarted, cluster.url)
    table = tables.create(rest_lake.catalog, {"id": LongType()}, properties=ON_REQUEST)
    options = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    for first in 0, 5000:
        tables.append_file(table, pa.table([range(first, first + 5000)], table.schema().as_arrow()), **options)
    properties = table.refresh().properties

    unstarted.start().compact(table, engine="spark")

    (path,) = files.data_paths(table)
    with table.io.new_input(path).open() as file:
        assert "DELTA_BINARY_PACKED" in pq.read_metadata(file).row_group(0).column(0).encodings
    assert sorted(table.refresh().scan().to_arrow()["id"].to_pylist()) == list(range(10_000))
    assert table.properties == properties


def test_a_large_plan_goes_to_spark_by_itself(spark_jvm, unstarted):
    """The partitions have values that are hard to spell, and one of them is not due."""
    use_spark(unstarted, "local[2]", **{"min-plan-size": "1KB"})
    spark, name = spark_jvm.attach(unstarted), "db.`t'; --`"
    spark.sql(f"""
        CREATE TABLE {name} (id int, `a "b"` double, t timestamp, d decimal(9, 2), b binary, k bigint) USING iceberg
        PARTITIONED BY (`a "b"`, days(t), truncate(50, d), b, bucket(4, k))
        TBLPROPERTIES ('self-optimizing.minor.trigger.file-count' = '3', 'write.delete.mode' = 'merge-on-read')
    """)
    spark.sql(f"ALTER TABLE {name} WRITE ORDERED BY id DESC")
    due = [
        "double('NaN'), timestamp'1969-12-31 23:59:59', -0.01, x'00ff', 1",
        "double('-inf'), null, null, null, null",
        "1, timestamp'2026-03-04 00:00:00', 10, x'', 2",
    ]
    for index in range(3):
        partitions = enumerate(2 * due + ["1, timestamp'2026-03-05 00:00:00', 10, x'', 2"] * (index > 0), 10 * index)
        spark.sql(f"INSERT INTO {name} VALUES {', '.join(f'({id_}, {values})' for id_, values in partitions)}")
        if index == 1:
            spark.sql(f"DELETE FROM {name} WHERE id = 2")
    everything = f"SELECT * FROM {name} ORDER BY id"
    rows_before, table = repr(spark.sql(everything).collect()), unstarted.catalog.load_table(("db", "t'; --"))
    unstarted.config["table-defaults"]["sinter.compaction.quiet-period"] = "0s"

    sinter = unstarted.start()
    sinter.notify(table)
    job = sinter.wait_for_job(wait_until(sinter.jobs, "a job")[0])

    assert (job["state"], job["trigger"]) == ("succeeded", "automatic"), job
    result = job["result"]
    assert (result["engine"], result["files-removed"], result["files-added"]) == ("spark", 9, 3)
    assert "spark.min-plan-size is 1" in result["engine-reason"]
    assert result["snapshot-ids"] == snapshots_of(table, job)
    assert (len(result["snapshot-ids"]), result["delete-files-removed"]) == (2, 1)  # Spark's, and Sinter's sweep
    assert repr(spark.sql(everything).collect()) == rows_before
    assert spark.sql(f"SELECT * FROM {name}.delete_files").collect() == []
    in_files = spark.sql(f"SELECT collect_list(id) AS ids FROM {name} GROUP BY _file").collect()
    assert sorted(file.ids for file in in_files) == [
        [16], [23, 20, 13, 10, 3, 0], [24, 21, 14, 11, 4, 1], [25, 22, 15, 12, 5], [26]
    ]  # fmt: skip
    assert sinter.wait_until_idle(table)["data-files"] == 5
    assert len(expect(sinter.get("/api/v1/jobs"), 200)["jobs"]) == 1
