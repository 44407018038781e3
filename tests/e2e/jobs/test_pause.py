"""Pausing and resuming a table, a catalog or everything."""

from datetime import UTC, datetime, timedelta

import pytest

from harness import files
from harness.checks import ids, untouched
from harness.server import expect, table_path
from harness.sketch import due, filled

TABLE, CATALOG, EVERYTHING = table_path("db.t"), "/api/v1/catalogs/default", "/api/v1"
each_scope = pytest.mark.parametrize("scope", [TABLE, CATALOG, EVERYTHING], ids=["table", "catalog", "everything"])


def pause(sinter, scope, body=None):
    return expect(sinter.post(f"{scope}/pause", json=body), 200)


def resume(sinter, scope):
    return expect(sinter.post(f"{scope}/resume"), 200)


@each_scope
def test_a_pause_outlasts_a_kill_and_holds_automatic_jobs_only(sinter, scope):
    table = due(sinter)

    assert pause(sinter, scope, {"reason": "a backfill"})["pause"] == {"until": None, "reason": "a backfill"}
    sinter.kill()

    status = sinter.start().refresh(table)
    assert (status["status"], status["paused"], status["waiting"]["reason-code"]) == ("pending", True, "paused")
    assert "a backfill" in status["waiting"]["reason"]
    assert sinter.compact(table, **{"dry-run": True})["result"]["files-removed"] == 12
    assert [job["trigger"] for job in sinter.jobs()] == ["request"]

    assert resume(sinter, scope)["paused"] is False
    assert sinter.wait_until_idle(table)["data-files"] == 1
    assert sinter.restart().status(table)["paused"] is False


def test_a_requested_job_runs_on_a_paused_table(sinter):
    table = due(sinter)
    pause(sinter, TABLE)

    assert sinter.compact(table)["result"]["files-removed"] == 12


@each_scope
def test_a_pause_for_a_time_ends_by_itself(sinter, scope):
    table = due(sinter)
    earliest_end = datetime.now(UTC) + timedelta(milliseconds=499)

    pause(sinter, scope, {"for": "500ms"})
    sinter.notify(table, table.head)

    assert sinter.wait_until_idle(table)["paused"] is False
    assert datetime.fromisoformat(sinter.jobs()[0]["created-at"]) >= earliest_end


def test_a_pause_covers_its_own_scope_alone(sinter, new_sinter):
    paused, unpaused = due(sinter), due(sinter, "db.unpaused")
    expect(sinter.post("/api/v1/catalogs", json={"name": "other", **new_sinter().catalog_properties}), 201)

    pause(sinter, TABLE)
    pause(sinter, "/api/v1/catalogs/other")

    assert sinter.wait_until_idle(unpaused)["data-files"] == 1
    pause(sinter, EVERYTHING)
    resume(sinter, EVERYTHING)
    assert (sinter.status(paused)["paused"], sinter.jobs(table="db.t")) == (True, [])
    pause(sinter, CATALOG)
    assert resume(sinter, TABLE)["paused"] is True


def test_a_resume_tells_which_pause_it_has_lifted_and_which_remain(sinter):
    def outcome(scope):
        reply = resume(sinter, scope)
        return reply["lifted"] and reply["lifted"]["reason"], [pause["scope"] for pause in reply["pauses"]]

    table = due(sinter)
    for scope, reason in (TABLE, "a backfill"), (CATALOG, "a move"), (EVERYTHING, "an upgrade"):
        pause(sinter, scope, {"reason": reason})
    assert [pause["reason"] for pause in sinter.status(table)["pauses"]] == ["a backfill", "a move", "an upgrade"]

    assert outcome(TABLE) == ("a backfill", ["catalog", "everything"])
    assert outcome(TABLE) == (None, ["catalog", "everything"])
    assert outcome(CATALOG) == ("a move", ["everything"])
    assert outcome(EVERYTHING) == ("an upgrade", [])


def test_a_pause_follows_a_renamed_table_and_not_its_name(sinter, catalog):
    due(sinter)
    pause(sinter, TABLE)

    catalog.rename_table("db.t", "db.renamed")
    namesake = filled(sinter, a=1)

    assert (sinter.refresh("db.renamed")["paused"], sinter.refresh(namesake)["paused"]) == (True, False)


@pytest.mark.concurrent
@each_scope
def test_cancel_running_stops_the_job_and_resume_starts_another(unstarted, scope):
    table = due(unstarted).load()
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)

    with untouched(table):
        sinter.notify(table)
        gate.wait_until_reached()
        pause(sinter, scope, {"cancel-running": True})
        gate.open()
        assert sinter.wait_for_job(sinter.jobs()[0])["state"] == "cancelled"

    resume(sinter, scope)
    assert sinter.wait_until_idle(table)["data-files"] == 1
    assert ids(table) == list(range(12))


@pytest.mark.concurrent
def test_a_plain_pause_lets_the_commit_in_hand_land(unstarted):
    table = due(unstarted).load()
    gate = unstarted.gate("job.rewritten")
    unstarted.start(gate.fault).notify(table)
    gate.wait_until_reached()

    pause(unstarted, EVERYTHING)
    gate.open()

    assert unstarted.wait_for_job(unstarted.jobs()[0])["state"] == "succeeded"
    assert len(files.rewrites(table)) == 1


def test_a_bad_pause_pauses_nothing(sinter):
    table = filled(sinter, a=1)

    for body, cause in [({"for": "10"}, "for"), ({"until": "1h"}, "until"), ({"cancel-running": "yes"}, "cancel")]:
        assert cause in expect(sinter.post(f"{TABLE}/pause", json=body), 400)["error"]["message"]
    for scope in (table_path("db.absent"), "/api/v1/catalogs/absent"):
        expect(sinter.post(f"{scope}/pause"), 404)

    assert sinter.status(table)["paused"] is False
