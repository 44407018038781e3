"""Flushes and Spark's statements: none lands under a statement, and none is missed by a Spark that caches."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from harness import iceberg, rows, tables
from harness.iceberg import TABLE, ids, spark_ids
from harness.posting import steady_posts
from harness.server import expect

NO_COMPACTION = {"self-optimizing.enabled": "false"}
CACHED = {"cache.expiration-interval-ms": "-1"}
UNCACHED = {"cache-enabled": "false"}
JAVA = {"X-Client-Version": "Apache Iceberg 1.12.0"}

MERGE = """MERGE INTO lake.db.t t USING (SELECT {}L AS id, 'a' AS part, 'merged' AS note) s ON t.id = s.id
           WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
POLL_SECONDS = 0.1
CONFLICT = "Found conflicting files"


@contextmanager
def polling(sinter, streamed):
    """Each load must have the rows that were acknowledged before it."""
    stopped = Event()

    def poll_until_stopped():
        client = iceberg.client(sinter)
        while not stopped.wait(POLL_SECONDS):
            acknowledged = set(streamed)
            assert acknowledged <= set(ids(client.load_table("db.t")))

    with ThreadPoolExecutor(1) as pool:
        poller = pool.submit(poll_until_stopped)
        try:
            yield
        finally:
            stopped.set()
        poller.result()


def notes(table):
    return sorted((row["id"], row["note"]) for row in table.refresh().scan().to_arrow().to_pylist())


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_neither_a_poller_nor_a_trigger_fails_a_statement(sinter, catalog, spark, mode):
    modes = {f"write.{statement}.mode": mode for statement in ("delete", "merge")}
    table = rows.create(catalog, properties=NO_COMPACTION | modes | {"sinter.flush.max-wait": "200ms"})
    iceberg.add_to_spark(spark, sinter, **UNCACHED)
    rows.post_ids(sinter, table, [0, 1, 2])
    rows.flush(sinter, table)
    # A JVM's first MERGE can take longer than a flush waits.
    spark.sql(MERGE.format(0))

    with steady_posts(sinter, table, 100) as streamed, polling(sinter, streamed):
        spark.sql(MERGE.format(1))
        spark.sql("DELETE FROM lake.db.t WHERE id % 1000000 = 2")

    assert spark_ids(spark, "lake.db.t") == [0, 1, *streamed]
    assert notes(table)[:2] == [(0, "merged"), (1, "merged")]
    assert "cache-enabled" not in sinter.log


def test_with_snapshot_isolation_a_statement_may_read_its_own_table_while_rows_come(sinter, catalog, spark):
    table = rows.create(catalog, properties=NO_COMPACTION | {"write.delete.isolation-level": "snapshot"})
    iceberg.add_to_spark(spark, sinter, **UNCACHED)
    rows.post_ids(sinter, table, [0, 1])

    with steady_posts(sinter, table, 100) as streamed:
        spark.sql("DELETE FROM lake.db.t WHERE id IN (SELECT min(id) FROM lake.db.t)")

    assert spark_ids(spark, "lake.db.t") == [1, *streamed]


def test_a_statement_that_never_commits_fails_no_other_load(sqlite_lake):
    sqlite_lake.properties["timeout"] = "6s"
    sinter, table = sqlite_lake.sinter.start(), rows.create(sqlite_lake.catalog)
    expect(sinter.get(f"{TABLE}?snapshots=all", headers=JAVA), 200)
    report = {"report-type": "scan-report", "projected-field-names": ["id", "_file"]}
    assert sinter.post(f"{TABLE}/metrics", json=report, headers=JAVA).ok
    rows.post_ids(sinter, table, [1])

    assert ids(iceberg.client(sinter).load_table("db.t")) == [1]


@pytest.fixture(params=["sqlite_lake", pytest.param("rest_lake", marks=pytest.mark.spark)])
def lake(request):
    lake = request.getfixturevalue(request.param)
    if request.param == "rest_lake":
        lake.properties["forward"] = True
    return lake


def test_a_spark_that_caches_the_table_acts_on_posted_rows_or_fails(lake, spark):
    sinter, table = lake.sinter.start(), rows.create(lake.catalog, properties=NO_COMPACTION)
    iceberg.add_to_spark(spark, sinter, **CACHED)
    spark.sql("INSERT INTO lake.db.t VALUES (1, 'a', 'kept')")

    rows.post(sinter, table, [{"id": 2, "note": "gone"}])
    spark.sql("DELETE FROM lake.db.t WHERE note = 'gone'")
    assert rows.queried_ids(sinter) == [1]

    for id_, statement in (3, MERGE.format(3)), (4, "UPDATE lake.db.t SET note = 'updated' WHERE id = 4"):
        rows.post_ids(sinter, table, [id_])
        with pytest.raises(Exception, match=CONFLICT):
            spark.sql(statement)
        spark.sql(statement)
    assert notes(table) == [(1, "kept"), (3, "merged"), (4, "updated")]

    rows.post_ids(sinter, table, [5])
    spark.sql("TRUNCATE TABLE lake.db.t")
    assert rows.queried_ids(sinter) == []
    assert sinter.log.count("set cache-enabled=false") == 1


@pytest.mark.parametrize("retries", ["0", "1"])
def test_posted_rows_fail_no_insert_of_a_spark_that_caches_the_table(sinter, catalog, spark, retries):
    table = rows.create(catalog, properties=NO_COMPACTION | {"commit.retry.num-retries": retries})
    iceberg.add_to_spark(spark, sinter, **CACHED)

    with steady_posts(sinter, table, 100) as streamed:
        for id_ in range(3):
            spark.sql(f"INSERT INTO lake.db.t VALUES ({id_}, 'a', 'x')")

    rows.flush(sinter, table)
    assert ids(table.refresh()) == [0, 1, 2, *streamed]


def test_a_spark_that_caches_the_table_inserts_but_deletes_nothing_while_flushes_fail(unstarted, catalog, spark):
    sinter, table = (
        unstarted.start("job.rewritten=fail"),
        rows.create(catalog, properties={"commit.retry.num-retries": "1"}),
    )
    iceberg.add_to_spark(spark, sinter, **CACHED)
    spark.sql("INSERT INTO lake.db.t VALUES (1, 'a', 'x')")
    rows.post_ids(sinter, table, [2])

    spark.sql("INSERT INTO lake.db.t VALUES (3, 'a', 'x')")
    with pytest.raises(Exception, match="has not seen the rows that were posted"):
        spark.sql("TRUNCATE TABLE lake.db.t")

    assert ids(table.refresh()) == [1, 3]


def test_spark_mends_a_table_whose_flush_keeps_failing(sinter, catalog, spark):
    table = rows.create(catalog)
    tables.append(table, tables.simple_rows([1]))
    tables.set_properties(table, {"write.data.path": f"{table.metadata_location}/beneath-a-file"})
    rows.post_ids(sinter, table, [2])

    messages = [rows.refusal(sinter.get(TABLE), 503) for _ in range(10)]

    assert all("Not a directory" in message for message in messages)
    assert len(sinter.jobs(type="flush")) < 5
    body, path = messages[-1].split(" POST ")[1].split(". ")[0].split(" to ")
    expect(sinter.post(path, data=body), 200)
    iceberg.add_to_spark(spark, sinter, **UNCACHED)
    spark.sql("ALTER TABLE lake.db.t UNSET TBLPROPERTIES ('write.data.path', 'sinter.flush.on-load')")
    assert spark_ids(spark, "lake.db.t") == [1, 2]
