"""A Flink job upserts into a v3 table while Sinter compacts it and expires all that it may."""

from contextlib import closing

import pytest

from harness.upkeep import EVERYTHING, EXPIRE, run, snapshot_ids
from harness.waiting import DEADLINE_SECONDS
from peers.flink import UpsertJob

ROUNDS = 4


@pytest.fixture(params=["sql", "rest"])
def java_catalog(request, unstarted):
    """The properties with which Iceberg's Java library reaches the server's catalog."""
    if request.param == "rest":
        return request.getfixturevalue("rest_lake").spark_properties
    uri = f"jdbc:sqlite:{unstarted.catalog_db}?busy_timeout={DEADLINE_SECONDS * 1000}"
    warehouse = f"file://{unstarted.warehouse}"
    return {"type": "jdbc", "uri": uri, "warehouse": warehouse, "jdbc.init-catalog-tables": "false"}


@pytest.mark.parametrize("sink", ["FlinkSink", "IcebergSink"])
def test_the_job_survives_compaction_and_expiry(unstarted, java_catalog, spark_jvm, classes, tmp_path, sink):
    spark = spark_jvm.attach(unstarted, **java_catalog)
    spark.sql("""
        CREATE TABLE db.t (id bigint NOT NULL, note string) USING iceberg
        TBLPROPERTIES ('format-version' = '3', 'self-optimizing.enabled' = 'false', 'sinter.expire.rest-delay' = '2s')
    """)
    table, sinter, expected = unstarted.catalog.load_table("db.t"), unstarted.start(), {}

    with closing(UpsertJob(classes, tmp_path, sink, table, java_catalog)) as flink:

        def upsert(note, *ids):
            """The first key comes twice, for which Flink writes a deletion vector."""
            snapshot = flink.upsert([(ids[0], "replaced"), *((id_, note) for id_ in ids)])
            assert snapshot.summary["added-dvs"] == "1"
            expected.update(dict.fromkeys(ids, note))
            return snapshot.snapshot_id

        first = upsert("first", 0, 1)
        for number in range(ROUNDS):
            upsert(f"before-{number}", number, number + 1)
            compaction = sinter.submit(table, full=True)
            upsert(f"during-{number}", number + 1, number + 2)
            assert sinter.wait_for_job(compaction)["state"] == "succeeded"
            expiry = sinter.submit(table, type=EXPIRE, **EVERYTHING)
            upsert(f"meanwhile-{number}", 0, 100 + number)
            assert sinter.wait_for_job(expiry)["state"] == "succeeded"
            upsert(f"after-{number}", 1, 200 + number)
        flink.finish()

    assert sorted(map(tuple, spark.sql("SELECT * FROM db.t").collect())) == sorted(expected.items())
    assert (first in snapshot_ids(table)) == (java_catalog["type"] == "rest")
    spark.sql("ALTER TABLE db.t SET TBLPROPERTIES ('snapshot.keep.flink.checkpoint-retention' = '0')")
    run(sinter, table, EXPIRE, **EVERYTHING)
    assert len(snapshot_ids(table)) == 1
    assert sorted(map(tuple, spark.sql("SELECT * FROM db.t").collect())) == sorted(expected.items())
