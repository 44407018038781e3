"""When delete files start an automatic job, and that the table comes to rest afterwards."""

import random

import pytest

from harness import edits, files, tables
from harness.deletes import assert_ids, delete_keys, delete_positions, merge_on_read_table, slow_merge, upsert
from harness.rows import query
from harness.server import expect, table_path
from harness.tables import simple_rows

QUIET = "sinter.compaction.quiet-period"
NO_WAIT = {QUIET: "0s"}  # for Spark's statements to end
THREE_FILES = NO_WAIT | {"self-optimizing.minor.trigger.file-count": "3"}
NO_FRAGMENTS = THREE_FILES | {"self-optimizing.min-target-size-ratio": "0.01", "self-optimizing.target-size": "32KB"}


def assert_idle(sinter, table):
    status = sinter.refresh(table, rescan=True)
    assert (status["status"], status["evaluation"]["needed"]) == ("idle", False), status


def assert_fires_once(sinter, table, code):
    """Returns the result of the one job."""
    assert sinter.jobs() == []
    expect(sinter.post("/api/v1/pause"), 200)
    assert sinter.refresh(table)["evaluation"]["reason-code"] == code
    expect(sinter.post("/api/v1/resume"), 200)
    sinter.wait_until_idle(table)
    assert_idle(sinter, table)
    (job,) = sinter.jobs()
    job = sinter.wait_for_job(job)
    assert job["state"] == "succeeded", job
    return [job["result"][key] for key in ("files-removed", "delete-files-removed", "delete-files-added")]


def test_duplicate_ratio(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 100, 100, properties=NO_WAIT)
    spark.sql("DELETE FROM db.t WHERE id < 9 OR id = 100")
    assert_idle(sinter, table)
    delete_positions(spark, table, 9)

    assert assert_fires_once(sinter, table, "duplicate-ratio") == [1, 1, 0]
    assert_ids(sinter, spark, set(range(10, 200)) - {100})


def test_position_delete_count(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 100, granularity="partition", properties=THREE_FILES)
    delete_positions(spark, table, 0, 1)
    assert_idle(sinter, table)
    delete_positions(spark, table, 2)

    assert assert_fires_once(sinter, table, "delete-count") == [0, 3, 1]
    assert_ids(sinter, spark, range(3, 100))


@pytest.mark.parametrize("spec_id", [0, 1], ids=["global", "by-partition"])
def test_equality_delete_count(sinter, catalog, spark, spec_id):
    table = merge_on_read_table(catalog, properties=NO_FRAGMENTS)
    table.update_spec().add_identity("part").commit()
    tables.append(table, simple_rows(range(100), "a") + simple_rows(range(100, 200), "b"))
    for id_ in (0, 1, 2):
        assert_idle(sinter, table)
        delete_keys(spark, table, simple_rows([id_]), spec_id=spec_id)

    assert assert_fires_once(sinter, table, "delete-count") == [1 if spec_id else 2, 3, 0]
    assert_ids(sinter, spark, range(3, 200))


def test_delete_files_that_apply_to_nothing(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 2, partition=tables.BY_PART, properties=THREE_FILES)
    for id_ in (0, 1, 2):
        assert_idle(sinter, table)
        delete_keys(spark, table, simple_rows([id_], "b"))

    assert assert_fires_once(sinter, table, "delete-count") == [0, 3, 0]
    assert_ids(sinter, spark, [0, 1])


@pytest.mark.concurrent
def test_file_counts_level_off_under_constant_upserts(sinter, catalog, spark):
    """Each rewrite is held until another upsert has landed, so that it has to rebase."""
    table = merge_on_read_table(catalog, 50, properties={"self-optimizing.minor.trigger.file-count": "6"})
    notes = {row["id"]: row["note"] for row in simple_rows(range(50))}

    def write(step):
        rows = [{"id": id_, "note": f"step {step}"} for id_ in (step, 49, 49)]
        upsert(spark, table, rows)
        notes.update({row["id"]: row["note"] for row in rows})

    for round_ in range(4):
        for step in range(3):
            write(10 * round_ + step)
        gate = sinter.gate("job.rewritten", hit=1)
        sinter.restart(gate.fault).notify(table)
        gate.wait_until_reached()
        write(10 * round_ + 3)
        gate.open()
        sinter.notify(table)
        status = sinter.wait_until_idle(table)
        assert max(status["data-files"], status["delete-files"]) <= 2
        sinter.stop()

    assert {job["state"] for job in sinter.start().jobs()} == {"succeeded"}
    assert dict(query(sinter, "SELECT id, note FROM db.t")) == notes
    assert_ids(sinter, spark, notes)


@pytest.mark.concurrent
def test_compactions_keep_landing_beside_a_writer_that_never_waits(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 50, properties={"self-optimizing.minor.trigger.file-count": "6"})
    notes = {row["id"]: row["note"] for row in simple_rows(range(50))}
    chance = random.Random(1)

    for step in range(1000):
        rows = [{"id": chance.randrange(60), "note": f"{step}.{index}"} for index in range(8)]
        upsert(spark, table, rows)
        notes.update({row["id"]: row["note"] for row in rows})
        sinter.notify(table)
        if len(files.rewrites(table)) >= 5:
            break

    assert len(files.rewrites(table)) >= 5
    status = sinter.wait_until_idle(table)
    assert max(status["data-files"], status["delete-files"]) < 12
    assert dict(spark.sql("SELECT id, note FROM db.t").collect()) == notes


@pytest.mark.parametrize("remedy", ["quiet-period", "pause"])
def test_slow_merges_finish_while_compaction_is_held_back(sinter, catalog, spark, tmp_path, remedy):
    quiet = {QUIET: "1h"} if remedy == "quiet-period" else {}
    table = merge_on_read_table(catalog, 2, 2, 2, properties=THREE_FILES | quiet)
    if remedy == "pause":
        expect(sinter.post(f"{table_path(table)}/pause", json={"for": "1h"}), 200)

    for id_ in (0, 2):
        with slow_merge(spark, tmp_path, id_):
            status = sinter.refresh(table)
            assert status["waiting" if remedy == "pause" else "evaluation"]["reason-code"].startswith(remedy)

    assert sinter.jobs() == []
    tables.set_properties(table, {QUIET: "0s"})
    expect(sinter.post(f"{table_path(table)}/resume"), 200)
    sinter.notify(table)
    assert sinter.wait_until_idle(table)["delete-files"] == 0
    assert_ids(sinter, spark, [1, 3, 4, 5])


def test_a_rewrite_fails_a_merge_that_is_running_on_its_files(sinter, catalog, spark, tmp_path):
    table = merge_on_read_table(catalog, 2, 2)

    with pytest.raises(Exception, match="missing data files"), slow_merge(spark, tmp_path, 0):
        sinter.compact(table)

    assert_ids(sinter, spark, range(4))


def test_deferral_counts_from_the_trigger_and_not_from_the_oldest_delete_file(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 100, granularity="partition", properties={QUIET: "1h"})
    expect(sinter.post("/api/v1/pause"), 200)

    def age_by_a_day(metadata):
        for snapshot in metadata["snapshots"]:
            snapshot["timestamp-ms"] -= 24 * 3600 * 1000

    def code_a_day_later_after(condition):
        edits.edit_metadata(table, age_by_a_day)
        spark.sql(f"DELETE FROM db.t WHERE {condition}")
        return sinter.refresh(table)["evaluation"]["reason-code"]

    assert code_a_day_later_after("id = 0") == "below-file-count"
    assert code_a_day_later_after("id < 20") == "quiet-period"
    assert code_a_day_later_after("id = 20") == "duplicate-ratio"
