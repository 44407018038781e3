"""What /readyz, `sinter ready` and the metrics say while rows are accepted and cannot be flushed."""

import shutil

from harness import rows
from harness.checks import ids
from harness.cli import Cli
from harness.server import expect
from harness.waiting import wait_until

AT_ONCE = {"sinter.flush.max-rows": "1"}


def wait_for_readiness(sinter, code, status=None):
    def reached():
        response = sinter.get("/readyz")
        return response.status_code == code and status in (None, response.json().get("status")) and response.json()

    return wait_until(reached, f"/readyz to answer {code}")


def test_a_table_that_cannot_be_flushed_is_told_of_and_the_server_stays_ready(unstarted, catalog):
    sick, healthy = (rows.create(catalog, name=name, properties=AT_ONCE) for name in ("db.sick", "db.healthy"))
    obstacle = unstarted.warehouse / sick.location().removeprefix(f"file://{unstarted.warehouse}/") / "data"
    obstacle.touch()
    sinter = unstarted.start()

    rows.post_ids(sinter, sick, [1, 2])
    rows.post_ids(sinter, healthy, [3])

    assert wait_for_readiness(sinter, 200, "degraded") == {"status": "degraded", "stuck-tables": 1, "stuck-rows": 2}
    assert "cannot flush 2 rows of 1 table;" in Cli(sinter).text("ready")
    names = ("sinter_wal_stuck_tables", "sinter_wal_stuck_rows", "sinter_flushes_up")
    assert [sinter.metric(name) for name in names] == [1, 2, 1]
    obstacle.unlink()
    rows.flush(sinter, sick)
    assert wait_for_readiness(sinter, 200, "ok") == {"status": "ok"}
    assert ids(sick) == [1, 2]


def test_a_state_that_cannot_be_written_makes_the_server_unready(unstarted, catalog):
    table = rows.create(catalog, properties=AT_ONCE)
    sinter = unstarted.start()
    rows.post_ids(sinter, table, [1])
    rows.wait_until_flushed(sinter)
    sinter.restart("state.commit=fail")

    rows.post_ids(sinter, table, [2])

    assert "state.db cannot be written" in wait_for_readiness(sinter, 503)["error"]["message"]
    assert "no rows can be flushed" in Cli(sinter).error("ready", code=3)
    assert sinter.metric("sinter_flushes_up") == 0
    expect(sinter.get("/healthz"), 200)
    rows.wait_until_flushed(sinter.restart())
    assert ids(table) == [1, 2]


def test_the_server_is_ready_again_once_its_scratch_folder_can_be_written(sinter, catalog):
    table = rows.create(catalog, properties=AT_ONCE)
    scratch = sinter.data_dir / "sinter-scratch"
    shutil.rmtree(scratch)
    scratch.touch()

    rows.post_ids(sinter, table, [1])

    assert "scratch folder cannot be written" in wait_for_readiness(sinter, 503)["error"]["message"]
    scratch.unlink()
    wait_for_readiness(sinter, 200)
    rows.flush(sinter, table)
    assert ids(table) == [1]
