"""Sinter on a real Nessie, beside PyIceberg and Spark."""

import pytest

from harness import iceberg, rows, tables
from harness.checks import compact_around, ids
from harness.engines import SparkEngine
from harness.posting import steady_posts
from harness.upkeep import MANIFESTS, QUIET, run
from harness.waiting import wait_until

TABLE = r"/tables/t$"


def file_count(table):
    return len(table.refresh().scan().plan_files())


def append(table, id_):
    tables.append(table.refresh(), tables.simple_rows([id_]))


def test_discovery_and_events_lead_to_compaction(unstarted, catalog):
    catalog.create_namespace(("db", "inner"))
    due = tables.fragmented(catalog, files=tables.TRIGGER_FILE_COUNT, name=("db", "inner", "t"))
    later = tables.fragmented(catalog, files=1)
    unstarted.config["discovery-interval"] = "1h"
    sinter = unstarted.start()

    wait_until(lambda: file_count(due) == 1, "the discovered table to be compacted")
    sinter.wait_until_seen(later, later.current_snapshot().snapshot_id)
    for id_ in range(2, 1 + tables.TRIGGER_FILE_COUNT):
        append(later, id_)
    sinter.notify(later)

    assert sinter.wait_until_idle(later)["data-files"] == 1
    assert (ids(due), ids(later)) == (list(range(24)), list(range(13)))


def test_compaction_and_flushes_beside_another_writer(sinter, catalog, spark):
    table = tables.fragmented(catalog, properties={"sinter.flush.max-wait": "1s", "commit.retry.num-retries": "20"})

    with steady_posts(sinter, table, 100) as posted:
        for id_ in range(6, 14):
            job = sinter.submit(table)
            spark.sql(f"INSERT INTO db.t VALUES ({id_}, 'a', 'b')")
            assert sinter.wait_for_job(job)["state"] == "succeeded", sinter.job(job["id"])
    rows.wait_until_flushed(sinter)

    assert ids(table, SparkEngine(spark)) == rows.queried_ids(sinter) == [*range(14), *posted]


def test_another_writer_commits_just_after_the_reply(sinter, catalog, proxy):
    def then_overwritten(request, forward):
        response = forward()
        table.refresh().overwrite(tables.to_arrow(table, tables.simple_rows([9])))
        return response

    table = tables.fragmented(catalog, properties=QUIET)
    proxy.on("POST", TABLE, then_overwritten)

    assert sinter.compact(table)["result"]["files-removed"] == 3

    assert ids(table) == [9]


@pytest.mark.parametrize("appends", [1, 2])
def test_a_lost_race_is_rebased(unstarted, catalog, appends):
    table = tables.fragmented(catalog, properties=QUIET)

    def overtake():
        for id_ in range(6, 6 + appends):
            append(table, id_)

    assert compact_around(unstarted, table, "catalog.commit", overtake)["state"] == "succeeded"

    assert (ids(table), file_count(table)) == (list(range(6 + appends)), 1 + appends)


def test_a_lost_race_with_two_statements_that_rewrite_the_manifests(unstarted, catalog, spark):
    table = tables.fragmented(catalog, properties=QUIET | {"commit.manifest.min-count-to-merge": "1"})

    def overtake():
        for id_ in 6, 7:
            spark.sql(f"INSERT INTO db.t VALUES ({id_}, 'a', 'b')")

    job = compact_around(unstarted, table, "catalog.commit", overtake)

    assert job["state"] == "succeeded", job
    assert (ids(table), file_count(table)) == (list(range(8)), 3)


def test_a_commit_does_not_undo_a_change_of_the_schema(unstarted, catalog, spark):
    table = tables.fragmented(catalog, properties=QUIET)

    def add_column():
        spark.sql("ALTER TABLE db.t ADD COLUMN extra bigint")

    assert compact_around(unstarted, table, "catalog.commit", add_column)["state"] == "succeeded"

    assert table.refresh().schema().column_names == [*tables.SIMPLE, "extra"]
    assert (ids(table), file_count(table)) == (list(range(6)), 1)


def test_a_writer_that_loaded_the_empty_table_undoes_no_flush(sinter, catalog):
    """This Nessie accepts such a writer's commit whatever has landed since."""
    table = rows.create(catalog)
    stale = catalog.load_table("db.t")

    assert "upgrade Nessie" in rows.refusal(rows.send(sinter, table, tables.simple_rows([1])), 409, "TableBlocked")
    tables.append(stale, tables.simple_rows([2]))
    rows.post_ids(sinter, table, [1])
    rows.flush(sinter, table)

    assert ids(table) == [1, 2]


def test_deletes_are_applied_and_manifests_merged(sinter, catalog, spark):
    table = tables.fragmented(catalog, properties=QUIET | {"write.delete.mode": "merge-on-read"})
    spark.sql("DELETE FROM db.t WHERE id IN (1, 4)")
    kept = [0, 2, 3, 5]
    assert rows.queried_ids(sinter) == kept

    assert run(sinter, table, MANIFESTS)["result"]["manifests-removed"] >= 3
    assert ids(table, SparkEngine(spark)) == kept
    assert sinter.compact(table)["result"]["delete-files-removed"] > 0

    assert (ids(table, SparkEngine(spark)), file_count(table)) == (kept, 1)
    assert table.current_snapshot().summary["total-delete-files"] == "0"


def test_posted_rows_arrive_once_through_kills(unstarted, catalog):
    table = rows.create(catalog)
    append(table, 0)
    expected = [0]

    for point in "job.intent", "catalog.committed", "job.committed":
        gate = unstarted.gate("job.started")
        sinter = unstarted.restart([f"{point}=kill", gate.fault])
        expected += [len(expected), len(expected) + 1]
        rows.post_ids(sinter, table, expected[-2:-1])
        job = rows.start_flush(sinter, table)
        gate.open()
        sinter.wait_until_killed()
        append(table, expected[-1])

        assert sinter.start().wait_for_job(job)["state"] == "succeeded"
        assert ids(table) == rows.queried_ids(sinter) == expected

    assert rows.log_of(sinter)["rows"] == 0


def test_engines_write_through_sinter_and_read_fresh_rows(unstarted, nessie, spark):
    unstarted.config["catalog"]["default"]["forward"] = True
    sinter = unstarted.start()
    iceberg.add_to_spark(spark, sinter, **nessie.spark_storage, **{"cache-enabled": "false"})
    spark.sql("CREATE TABLE lake.db.t (id bigint) TBLPROPERTIES ('sinter.flush.max-wait'='1d')")
    spark.sql("INSERT INTO lake.db.t VALUES (1), (2)")
    table = nessie.client().load_table("db.t")
    sinter.wait_until_seen(table, table.current_snapshot().snapshot_id)

    rows.post(sinter, table, [{"id": 3}, {"id": 4}])

    assert iceberg.spark_ids(spark, "fresh.db.t") == [1, 2, 3, 4]
    assert iceberg.ids(iceberg.fresh_client(sinter, **nessie.bucket.properties).load_table("db.t")) == [1, 2, 3, 4]
    assert ids(table) == [1, 2]
    spark.sql("DELETE FROM lake.db.t WHERE id IN (1, 3)")
    assert ids(table) == rows.queried_ids(sinter) == [2, 4]


def test_a_catalog_on_another_branch_leaves_main_alone(unstarted, catalog, nessie):
    table = tables.fragmented(catalog, properties=QUIET)
    nessie.fork_main("dev")
    unstarted.config["catalog"]["default"]["prefix"] = "dev"

    unstarted.start().compact(table)

    assert (file_count(table), file_count(nessie.client("dev").load_table("db.t"))) == (3, 1)
