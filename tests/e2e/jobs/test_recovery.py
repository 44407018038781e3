"""Crashes, failed calls and lost replies leave the table whole, and no file behind."""

import itertools

import pytest
import requests

from harness import files, tables
from harness.audit import audit_rewrite
from harness.checks import assert_no_unreferenced, ids
from harness.server import table_path
from harness.waiting import wait_until

IDS = list(range(4))


def small_table(server):
    return tables.fragmented(server.catalog, files=2)


def assert_compacted_once(table, expected_ids=IDS):
    assert ids(table) == expected_ids
    assert len(files.rewrites(table)) == 1
    assert_no_unreferenced(table)


def try_to_compact(server, table):
    """The job as last seen, or None if the server died before it had accepted one."""
    job = None
    try:
        if server.wait_until_listening():
            job = server.submit(table)
            job = server.wait_for_job(job)
    except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
        pass
    return job


def crash_at(server, table, point):
    """Leaves the server dead, and returns the job that it was running."""
    gate = server.gate(point)
    job = server.start(gate.fault).submit(table)
    gate.wait_until_reached()
    server.kill()
    return job


def test_kill_at_every_step(new_sinter):
    for step in itertools.count(1):
        server = new_sinter()
        table = small_table(server)
        server.launch(f"*=kill@{step}")
        job = try_to_compact(server, table)
        if job and job["state"] == "succeeded":
            server.kill()
            break
        server.wait_until_killed()
        print(f"killed at step {step}")
        assert ids(table) == IDS

        server.start()
        # The job may have been stored without its acceptance reaching the client.
        for resumed in [job] if job else server.jobs() or [server.submit(table)]:
            assert server.wait_for_job(resumed)["state"] == "succeeded"
        assert_compacted_once(table)
        server.stop()

    assert step > 10


@pytest.mark.parametrize("point", ["job.rewritten", "job.intent", "catalog.committed"])
def test_kill_during_recovery(unstarted, point):
    table = small_table(unstarted)
    job = crash_at(unstarted, table, point)
    unstarted.launch("catalog.load=kill@1")
    unstarted.wait_until_killed()

    assert unstarted.start().wait_for_job(job)["state"] == "succeeded"
    assert_compacted_once(table)


def test_an_automatic_job_resumes_without_another_event(unstarted, catalog):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT)
    gate = unstarted.gate("job.rewritten")
    unstarted.start(gate.fault).notify(table)
    gate.wait_until_reached()
    unstarted.kill()

    unstarted.start()

    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert_compacted_once(table, list(range(2 * tables.TRIGGER_FILE_COUNT)))


@pytest.mark.parametrize("point", ["job.rewritten", "job.intent", "catalog.committed", "job.committed"])
def test_writers_move_on_while_the_server_is_down(unstarted, point):
    table = small_table(unstarted)
    job = crash_at(unstarted, table, point)
    tables.append(table.refresh(), tables.simple_rows([4]))
    table.delete("id = 0")

    job = unstarted.start().wait_for_job(job)

    assert job["state"] == "succeeded"
    assert_compacted_once(table, [1, 2, 3, 4])
    assert job["result"]["snapshot-ids"] == [str(files.rewrites(table)[0]["snapshot-id"])]


def test_a_commit_whose_snapshot_expired_before_the_restart_keeps_its_files(unstarted):
    table = small_table(unstarted)
    job = crash_at(unstarted, table, "catalog.committed")
    landed = table.refresh().metadata.current_snapshot_id
    tables.append(table, tables.simple_rows([4]))
    table.maintenance.expire_snapshots().by_id(landed).commit()
    before = files.on_disk(table)

    unstarted.start().wait_for_job(job)

    assert ids(table) == [*IDS, 4]
    assert files.on_disk(table) >= before


def test_a_commit_that_was_rolled_back_before_the_restart_keeps_its_files(unstarted, pyiceberg):
    table = small_table(unstarted)
    parent = table.metadata.current_snapshot_id
    job = crash_at(unstarted, table, "catalog.committed")
    landed = table.refresh().metadata.current_snapshot_id
    table.manage_snapshots().rollback_to_snapshot(parent).commit()

    unstarted.start().wait_for_job(job)

    assert table.refresh().metadata.current_snapshot_id == parent
    assert sorted(row["id"] for row in pyiceberg.rows(table, snapshot_id=landed)) == IDS


@pytest.mark.parametrize("point", ["catalog.commit", "catalog.committed"], ids=["not-applied", "applied"])
def test_a_lost_reply_is_settled_from_the_table(unstarted, point):
    table = small_table(unstarted)

    job = unstarted.start(f"{point}=fail@1").compact(table)

    assert_compacted_once(table)
    assert job["result"]["snapshot-ids"] == [str(table.metadata.current_snapshot_id)]
    audit_rewrite(table)


@pytest.mark.parametrize("hit", [1, 2, 3, 4])
@pytest.mark.parametrize("point", ["storage.read", "storage.write", "storage.sync", "storage.publish", "catalog.load"])
def test_one_failed_call_does_no_lasting_harm(unstarted, point, hit):
    table = small_table(unstarted)
    sinter = unstarted.start(f"{point}=fail@{hit}")

    response = sinter.post(f"{table_path(table)}/jobs", json={"type": "compact"})
    if response.status_code == 202:
        sinter.wait_for_job(response.json())

    assert ids(table) == IDS
    assert_no_unreferenced(table)
    sinter.restart().refresh(table)
    sinter.compact(table)
    assert_compacted_once(table)


def test_sigterm_during_a_job_exits_cleanly_and_loses_nothing(unstarted):
    table = small_table(unstarted)
    gate = unstarted.gate("job.rewritten")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()

    unstarted.process.terminate()
    gate.open()

    assert unstarted.wait_for_exit() == 0
    assert unstarted.start().wait_for_job(job)["state"] == "succeeded"
    assert_compacted_once(table)
