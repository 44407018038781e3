"""Flushing every table at once, and that every job which is asked for ends."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import iceberg, rows
from harness.checks import ids
from harness.cli import Cli
from harness.faults import Gate
from harness.server import expect, table_path
from harness.sketch import filled
from harness.waiting import DEADLINE_SECONDS, wait_until

# Of the jobs that wait behind another on their table.
MAX_BEHIND = 1000


def test_an_upgrade_flushes_more_tables_than_any_limit_on_jobs(unstarted, catalog, tmp_path):
    def fill(index):
        expect(iceberg.create(sinter, f"t{index}", properties=rows.MANUAL), 200)
        rows.post(sinter, f"db.t{index}", [{"id": index}])

    count = MAX_BEHIND + 10
    unstarted.config["job-history"] = 10
    gate = unstarted.gate("job.started")
    sinter, cli = unstarted.start(gate.fault), Cli(unstarted)
    fill(0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fill, range(1, count)))

    assert len(expect(sinter.post("/api/v1/flush"), 202)["jobs"]) == count
    command = cli.start("flush", "--wait", "--json")
    # The second request adds a job only where the first one's has begun.
    wait_until(lambda: sinter.metric("sinter_unfinished_jobs") > count, "the second request")
    gate.open()

    out, _ = cli.finish(command)
    assert out.count(b'"state":"succeeded"') == count
    assert sinter.metric("sinter_jobs_total", type="flush") < count + 100
    assert rows.log_of(sinter)["rows"] == 0
    cli.run("backup", tmp_path / "before-upgrade.tar")
    sinter.restart()
    assert cli.text("ready", "--retry-for", "1min") == "The server is ready.\n"
    for index in range(0, count, 101):
        assert ids(catalog.load_table(f"db.t{index}")) == [index]


def test_the_jobs_that_pile_up_on_one_table_leave_room_for_the_others(unstarted, catalog):
    stalled, healthy = rows.create(catalog, name="db.stalled"), filled(unstarted, "db.healthy", a=2)
    gate = unstarted.gate("job.started", 1)
    sinter = unstarted.start(gate.fault)
    first = rows.start_flush(sinter, stalled)
    gate.wait_until_reached()
    for _ in range(MAX_BEHIND):
        rows.start_flush(sinter, stalled)

    refused = sinter.post(f"{table_path(stalled)}/flush")
    assert first["id"] in rows.refusal(refused, 429)
    assert "Retry-After" in refused.headers
    jobs = [sinter.submit(healthy) for _ in range(3)]

    assert [sinter.wait_for_job(job)["state"] for job in jobs] == ["succeeded"] * 3
    gate.open()
    wait_until(lambda: sinter.metric("sinter_unfinished_jobs") == 0, "every job to end")


@pytest.mark.concurrent
def test_flushes_that_are_requested_during_a_discard_end(unstarted, catalog, tmp_path):
    table = rows.create(catalog)
    gate = Gate(tmp_path / "open", "wal.write")
    gate.open()
    sinter = unstarted.start(gate.fault)
    rows.post_ids(sinter, table, [1])
    catalog.drop_table("db.t")
    assert rows.held_code(sinter, table) == "table-dropped"
    for name in ("open", "open.reached"):
        (tmp_path / name).unlink(missing_ok=True)

    with ThreadPoolExecutor() as pool, requests.Session() as session:
        session.trust_env = False
        discard = pool.submit(session.delete, sinter.url + rows.rows_path(table), timeout=DEADLINE_SECONDS)
        try:
            gate.wait_until_reached()
            (cancelled,) = expect(sinter.post("/api/v1/flush"), 202)["jobs"]
            assert expect(sinter.post(f"/api/v1/jobs/{cancelled['id']}/cancel"), 202)["state"] == "cancelled"
            (job,) = expect(sinter.post("/api/v1/flush"), 202)["jobs"]
            assert sinter.job(job["id"])["state"] == "queued"
        finally:
            gate.open()
        assert expect(discard.result(), 200)["rows"] == 1

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    assert sinter.metric("sinter_unfinished_jobs") == 0
