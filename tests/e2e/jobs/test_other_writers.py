"""Automatic compaction keeps clear of other engines' row-level statements, with no setting to tell it of them."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from harness import files, rows, tables, upkeep
from harness.checks import assert_no_unreferenced, ids
from harness.cli import Cli
from harness.cluster import StandIn
from harness.deletes import MERGE_ON_READ, assert_ids, slow_merge, upgrade, upsert
from harness.sketch import HOUR, MINUTE, Sketch, due
from harness.tables import TRIGGER_FILE_COUNT, simple_rows
from harness.waiting import wait_until

STATEMENTS = "row-level-statements"
WAIT_SUSPENDED = 5  # in state.db
QUIET, DEFERRAL = "sinter.compaction.quiet-period", "sinter.compaction.max-deferral"


def assert_waits(sinter, table):
    status = sinter.refresh(table)
    assert (status["status"], status.get("waiting", {}).get("reason-code")) == ("pending", STATEMENTS), status
    assert sinter.jobs(type="compact", state="succeeded") == []
    return status["waiting"]


def assert_compacts(sinter, table):
    sinter.notify(table)
    wait_until(lambda: sinter.jobs(type="compact", state="succeeded"), "a compaction")
    sinter.wait_until_idle(table)


def with_a_delete(server, age_seconds=0, properties=None):
    """Has enough small files for a compaction, and the row with id 0 deleted."""
    table = Sketch(server, properties=properties)
    table.commit(table.written(TRIGGER_FILE_COUNT + 1), age_seconds=age_seconds + 1)
    return table.commit(removed=table.live[:1], age_seconds=age_seconds).publish()


@pytest.mark.parametrize(
    ("version", "properties"),
    [(2, MERGE_ON_READ), (3, MERGE_ON_READ), (2, {})],
    ids=["position-deletes", "deletion-vectors", "copy-on-write"],
)
def test_no_statement_fails_in_rounds_of_inserts_merge_and_delete(
    sinter, catalog, spark, tmp_path, version, properties
):
    table = tables.create(catalog, properties=properties)
    if version == 3:
        upgrade(spark)
    expected = set()

    for first in (0, 100):
        for id_ in range(first, first + 42, 21):
            spark.sql(f"INSERT INTO db.t SELECT id, 'a', 'note' FROM range({id_}, {id_ + 21}, 1, 7)")
        with slow_merge(spark, tmp_path, first):
            # Whatever Sinter does about the inserts, it does while this statement runs.
            sinter.refresh(table)
            wait_until(lambda: (now := sinter.status(table))["status"] == "idle" or "waiting" in now)
        spark.sql(f"DELETE FROM db.t WHERE id = {first + 4}")
        expected |= set(range(first + 1, first + 42)) - {first + 4}

    assert_waits(sinter, table)
    spark.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('{QUIET}' = '100ms')")
    assert_compacts(sinter, table)
    assert_ids(sinter, spark, expected)


def test_a_new_table_that_spark_fills_waits_briefly_for_a_first_statement(sinter, catalog, spark):
    table = tables.create(catalog)
    spark.sql("INSERT INTO db.t SELECT id, 'a', 'note' FROM range(0, 12, 1, 12)")
    inserted_at = table.refresh().current_snapshot().timestamp_ms / 1000

    status = sinter.refresh(table)

    starts = status["waiting"]["until"] if "waiting" in status else wait_until(sinter.jobs, "a job")[0]["created-at"]
    assert datetime.fromisoformat(starts).timestamp() >= inserted_at + 29


def test_an_old_table_waits_for_a_first_statement_too(sinter):
    table = Sketch(sinter, properties={"write.merge.mode": "copy-on-write"})
    table.commit(table.written(1), age_seconds=8 * 24 * HOUR)

    assert_waits(sinter, table.append(table.written(TRIGGER_FILE_COUNT)))


def test_an_hourly_statement_may_be_running_long_before_it_commits(sinter):
    table = Sketch(sinter)
    table.commit(table.written(3), age_seconds=5 * HOUR)
    for hours in (2, 1, 0):
        table.commit(table.written(1), table.live[:1], age_seconds=hours * HOUR + 42 * MINUTE)

    waiting = assert_waits(sinter, table.append(table.written(TRIGGER_FILE_COUNT), age_seconds=3 * MINUTE))

    assert "the next may have begun" in waiting["reason"]


def test_a_merge_that_only_inserts_counts(sinter, catalog, spark):
    table = tables.fragmented(catalog, files=2, properties={"self-optimizing.minor.trigger.file-count": "3"})

    source = "SELECT 7L id, 'a' part, 'new' note"
    spark.sql(
        f"MERGE INTO db.t USING ({source}) s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *"
    )

    assert_waits(sinter, table)


@pytest.mark.parametrize("statement", ["delete", "overwrite"])
def test_pyiceberg_commits_a_statement_that_began_before_the_event(sinter, statement):
    table = due(sinter).load()
    tables.append(table, simple_rows(range(100, 103)))
    table.delete("id = 100")

    with table.transaction() as running:
        if statement == "delete":
            running.delete("id = 101")
        else:
            running.overwrite(tables.to_arrow(table, simple_rows([103])), "id = 101")
        assert_waits(sinter, table)

    assert ids(table) == [*range(12), 102] + [103] * (statement == "overwrite")


def test_the_wait_is_explained(sinter):
    table = with_a_delete(sinter)

    waiting = assert_waits(sinter, table)

    deleted_at = table.snapshots[table.head]["timestamp-ms"] / 1000
    assert datetime.fromisoformat(waiting["until"]).timestamp() == pytest.approx(deleted_at + 2 * MINUTE, abs=1)
    explained = Cli(sinter).text("explain", "db.t")
    assert f"{STATEMENTS}: a rewrite could fail another engine's MERGE" in explained
    assert "waits until" in explained


def test_a_timer_starts_the_job_once_the_writer_is_quiet(sinter):
    table = with_a_delete(sinter, age_seconds=2 * MINUTE - 1)

    assert_compacts(sinter, table)

    assert ids(table.load()) == list(range(1, 13))


def test_a_writer_that_never_rests_is_overtaken_at_max_deferral(sinter):
    table = with_a_delete(sinter, properties={QUIET: "1d", DEFERRAL: "1s"})
    began = time.time()

    assert_compacts(sinter, table)

    (job,) = sinter.jobs()
    assert datetime.fromisoformat(job["created-at"]).timestamp() >= began + 0.7
    assert ids(table.load()) == list(range(1, 13))


def test_a_pause_does_not_use_up_max_deferral(sinter):
    table = with_a_delete(sinter)
    assert_waits(sinter, table)

    def stored_wait():
        with closing(sqlite3.connect(sinter.data_dir / "state.db")) as state:
            return state.execute("SELECT writer_wait FROM tables").fetchall()

    assert sinter.post("/api/v1/pause").ok
    wait_until(lambda: stored_wait() == [(WAIT_SUSPENDED,)], "the pause to suspend the wait")
    sinter.stop()
    with closing(sqlite3.connect(sinter.data_dir / "state.db")) as state, state:
        for column in ("deferred_since_ms", "writer_wait_until_ms"):
            state.execute(f"UPDATE tables SET {column} = {column} - ?", (7 * HOUR * 1000,))
    assert sinter.start().post("/api/v1/resume").ok

    wait_until(lambda: "not quiet yet" in sinter.status(table)["waiting"]["reason"], "the wait to go on")
    assert sinter.jobs() == []


def test_near_max_deferral_a_job_commits_after_the_statement_that_an_insert_follows(unstarted):
    table = Sketch(unstarted)
    table.commit(table.written(TRIGGER_FILE_COUNT), age_seconds=10 * MINUTE)

    def insert_and_merge(age_seconds=0):
        table.commit(inserted := table.written(2, "hot"), age_seconds=age_seconds)
        table.commit(table.written(1, "hot"), inserted[:1], age_seconds=age_seconds)

    def delete(age_seconds=0):
        table.commit(removed=[file for file in table.live if file.part == "hot"], age_seconds=age_seconds)

    for minutes in (3, 2, 1):
        insert_and_merge(minutes * MINUTE)
        delete(minutes * MINUTE)
    insert_and_merge(age_seconds=11)
    assert_waits(unstarted.start(), table.publish())
    unstarted.stop()
    with closing(sqlite3.connect(unstarted.data_dir / "state.db")) as state, state:
        state.execute("UPDATE tables SET deferred_since_ms = deferred_since_ms - ?", (331 * MINUTE * 1000,))
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)
    assert "safest moment" in assert_waits(sinter, table)["reason"]

    delete(age_seconds=10)
    sinter.notify(table.publish())
    gate.wait_until_reached()
    insert_and_merge()
    table.publish()
    loads = sinter.costs().loads
    gate.open()
    wait_until(lambda: sinter.costs().loads >= loads + 2, "the job to look for its moment again")
    assert files.rewrites(table.load()) == []
    delete()
    table.publish()

    assert sinter.wait_for_job(sinter.jobs()[0])["state"] == "succeeded"
    assert table.load().current_snapshot().parent_snapshot_id == table.head


def test_appends_alone_and_requests_do_not_wait(sinter):
    assert_compacts(sinter, due(sinter, "db.appended"))

    assert sinter.compact(with_a_delete(sinter))["result"]["files-removed"] == TRIGGER_FILE_COUNT


def test_upserts_by_equality_do_not_wait(sinter, catalog, spark):
    table = tables.fragmented(catalog, properties=MERGE_ON_READ | {"self-optimizing.minor.trigger.file-count": "4"})

    upsert(spark, table, simple_rows([0, 0, 9]))

    assert_compacts(sinter, table)
    assert_ids(sinter, spark, [*range(6), 9])


def test_flushes_do_not_prolong_the_wait(sinter):
    table = Sketch(sinter, properties=rows.MANUAL)
    table.commit(table.written(TRIGGER_FILE_COUNT), age_seconds=11 * MINUTE)
    table.commit(removed=table.live[:1], age_seconds=11 * MINUTE).publish()

    rows.post_ids(sinter, table, [100])
    rows.flush(sinter, table)

    assert_compacts(sinter, table)
    assert ids(table.load()) == [*range(1, 12), 100]


def test_statements_are_remembered_through_expiry_and_a_restart(sinter):
    table = Sketch(sinter, properties={"self-optimizing.minor.trigger.interval": "-1"})
    table.commit(table.written(2), age_seconds=20 * MINUTE).commit(removed=table.live[:1], age_seconds=20 * MINUTE)
    sinter.refresh(table.append(table.written(1), age_seconds=10 * MINUTE))
    upkeep.run(sinter, table, upkeep.EXPIRE, **upkeep.EVERYTHING)
    loaded = table.load()
    assert [snapshot.summary.operation.value for snapshot in loaded.snapshots()] == ["append"]
    sinter.restart()

    tables.set_properties(loaded, {"self-optimizing.minor.trigger.file-count": "2"})
    tables.append(loaded, simple_rows([100]))

    waiting = assert_waits(sinter, table)
    assert sinter.restart().status(table)["waiting"] == waiting
    assert sinter.costs().loads == 0


def test_a_job_that_began_before_the_first_statement_does_not_commit(unstarted):
    table = due(unstarted).load()
    tables.append(table, simple_rows([100], "b"))
    tables.append(table, simple_rows([12]))
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)
    sinter.notify(table)
    gate.wait_until_reached()
    table.delete("id = 100")

    with table.transaction() as running:
        running.delete("id = 0")
        gate.open()
        job = sinter.wait_for_job(sinter.jobs()[0])

    assert (job["state"], "MERGE" in job["error"]) == ("cancelled", True), job
    assert_waits(sinter, table)
    assert (ids(table), files.rewrites(table)) == (list(range(1, 13)), [])
    assert_no_unreferenced(table)


def test_a_spark_run_is_stopped_at_the_first_statement(unstarted):
    with closing(StandIn(unstarted, **{"min-plan-size": "0"})) as stand_in:
        table = due(unstarted)
        sinter = unstarted.start()
        sinter.notify(table)
        job = wait_until(sinter.jobs, "a job")[0]
        stand_in.wait_for_run(job)

        table.append(table.written(1)).commit(removed=table.live[:1]).publish()

        job = sinter.wait_for_job(job)
        assert (job["state"], "MERGE" in job["error"]) == ("cancelled", True), job
        assert_waits(sinter, table)
