"""When a flush starts, and what it does not wait for."""

import pytest

from harness import files, rows, tables
from harness.checks import ids
from harness.server import expect
from harness.waiting import wait_until


@pytest.mark.parametrize(("setting", "value"), [("max-rows", "101"), ("max-bytes", "2KB"), ("max-wait", "50ms")])
def test_each_trigger_flushes_its_own_table_once(sinter, catalog, setting, value):
    table = rows.create(catalog, properties={f"sinter.flush.{setting}": value})
    waiting, quiet = rows.create(catalog, name="db.waiting"), rows.create(catalog, name="db.quiet")
    rows.post_ids(sinter, waiting, [1])
    if setting != "max-wait":
        rows.post_ids(sinter, table, [0])
        assert sinter.status(table)["wal"]["rows"] == 1

    rows.post_ids(sinter, table, range(setting != "max-wait", 101))

    wait_until(lambda: rows.log_of(sinter)["rows"] == 1, "the flush")
    (job,) = sinter.jobs(type="flush")
    assert f"sinter.flush.{setting}" in str(sinter.wait_for_job(job))
    assert ids(table) == list(range(101))
    assert [len(t.refresh().snapshots()) for t in (table, waiting, quiet)] == [1, 0, 0]


def test_a_table_without_rows_gets_no_commit(sinter, catalog):
    table, other = (
        rows.create(catalog, name=name, properties={"sinter.flush.max-wait": "1ms"}) for name in ("db.t", "db.u")
    )
    rows.post_ids(sinter, table, [1])
    rows.wait_until_flushed(sinter)
    location = files.metadata_location(table)

    for id_ in range(2):
        rows.post(sinter, table, [])
        rows.flush(sinter, table)
        rows.post_ids(sinter, other, [id_])
        rows.wait_until_flushed(sinter.restart())

    assert files.metadata_location(table) == location
    assert rows.try_to_flush_all(sinter) == []


def test_a_flush_waits_for_neither_a_compaction_nor_a_pause(unstarted, catalog):
    table = tables.fragmented(catalog, files=2, properties={"sinter.flush.max-rows": "1"})
    unstarted.config["workers"] = 1
    gate = unstarted.gate("job.rewritten", hit=1)
    compaction = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    expect(unstarted.post("/api/v1/pause"), 200)

    rows.post_ids(unstarted, table, [4])

    rows.wait_until_flushed(unstarted)
    gate.open()
    assert unstarted.wait_for_job(compaction)["state"] == "succeeded"
    assert ids(table) == list(range(5))


def test_a_flush_is_evaluated_like_any_commit(sinter, catalog):
    table = rows.create(catalog, properties={"self-optimizing.minor.trigger.file-count": "2"})

    for id_ in range(2):
        rows.post_ids(sinter, table, [id_])
        rows.flush(sinter, table)

    wait_until(lambda: files.rewrites(table), "the compaction")
    assert ids(table) == [0, 1]


def test_a_flush_commits_on_top_of_another_writer(unstarted, catalog):
    table = rows.create(catalog)
    gate = unstarted.gate("job.intent")
    rows.post_ids(unstarted.start(gate.fault), table, [1])
    job = rows.start_flush(unstarted, table)
    gate.wait_until_reached()

    tables.append(table, tables.simple_rows([2]))
    rows.post_ids(unstarted, table, [3])
    gate.open()

    assert unstarted.wait_for_job(job)["state"] == "succeeded"
    assert (ids(table), rows.queried_ids(unstarted)) == ([1, 2], [1, 2, 3])
