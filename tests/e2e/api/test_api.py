"""The HTTP routes: what they answer, and how they refuse bad input."""

from datetime import datetime

import pytest

from harness import files, tables
from harness.checks import untouched
from harness.server import event_for, expect, table_path

EVENTS = "/api/v1/events"
TABLE = table_path("db.t")
JSON = {"Content-Type": "application/json"}
MIB = 2**20


def error_of(response, status):
    error = expect(response, status)["error"]
    assert error["code"] == status
    assert error["type"]
    return error


def test_probes(sinter):
    assert [sinter.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_table(sinter, catalog):
    table = tables.fragmented(catalog)
    snapshot_id = str(table.metadata.current_snapshot_id)

    status = sinter.status(table)

    expected = {
        "catalog": "default",
        "namespace": ["db"],
        "table": "t",
        "uuid": str(table.metadata.table_uuid),
        "status": "idle",
        "managed": True,
        "snapshot-id": snapshot_id,
        "data-files": 3,
        "delete-files": 0,
        "bytes": sum(file.file_size_in_bytes for file in files.data_files(table)),
    }
    assert {key: status[key] for key in expected} == expected
    expected = {"snapshot-id": snapshot_id, "needed": False, "pending-partitions": 0, "reason-code": "below-file-count"}
    assert {key: status["evaluation"][key] for key in expected} == expected
    assert str(tables.TRIGGER_FILE_COUNT) in status["evaluation"]["reason"]


def test_a_job_is_reported_the_same_after_a_restart(sinter, catalog):
    job = sinter.compact(tables.fragmented(catalog))

    expected = {"type": "compact", "table": "t", "trigger": "request", "error": None, "progress": 1, "attempts": 1}
    assert {key: job[key] for key in expected} == expected
    assert job["result"]["engine"] == "splice"
    times = [datetime.fromisoformat(job[key]) for key in ("created-at", "started-at", "ended-at")]
    assert times == sorted(times)
    assert all(time.tzinfo for time in times)
    assert sinter.restart().job(job["id"]) == job


def test_a_running_job_shows_on_its_table(unstarted, catalog):
    table = tables.fragmented(catalog)
    gate = unstarted.gate("job.planned")
    sinter = unstarted.start(gate.fault)

    job = sinter.submit(table)
    gate.wait_until_reached()

    assert sinter.job(job["id"])["state"] == sinter.status(table)["status"] == "running"


def test_jobs_are_listed_by_page_and_by_state(sinter, catalog):
    table = tables.fragmented(catalog)
    job_ids = {sinter.compact(table)["id"] for _ in range(3)}

    first = expect(sinter.get("/api/v1/jobs", params={"limit": 2}), 200)
    rest = expect(sinter.get("/api/v1/jobs", params={"limit": 2, "page-token": first["next-page-token"]}), 200)

    assert (len(first["jobs"]), len(rest["jobs"]), rest.get("next-page-token")) == (2, 1, None)
    assert {job["id"] for job in first["jobs"] + rest["jobs"]} == job_ids
    assert (len(sinter.jobs(state="succeeded")), len(sinter.jobs(state="failed"))) == (3, 0)


def test_bad_json_is_refused(sinter, catalog):
    tables.create(catalog)
    bodies = [b"", b"{", b'{"type": "compact"', b'{"type": "compact"} trailing', b"\xff\xfe\x00", b"null", b"12"]
    bodies += [b"[" * 100_000, b'{"a":' * 100_000 + b"1" + b"}" * 100_000]

    for path in (EVENTS, f"{TABLE}/jobs"):
        for body in bodies:
            assert error_of(sinter.post(path, data=body, headers=JSON), 400)["message"], (path, body[:30])

    assert sinter.jobs() == []


@pytest.mark.parametrize("chunked", [False, True], ids=["declared", "chunked"])
def test_an_oversized_body_is_refused(sinter, chunked):
    chunks = [b" " * MIB] * 8 + [b"{}"]

    response = sinter.post(EVENTS, data=iter(chunks) if chunked else b"".join(chunks), headers=JSON)

    assert error_of(response, 413)["message"]
    assert sinter.get("/healthz").ok


def test_what_does_not_exist_is_named(sinter, catalog):
    tables.create(catalog)
    absent = table_path("db.absent")

    for response in (
        sinter.get(absent),
        sinter.post(f"{absent}/refresh"),
        sinter.post(f"{absent}/jobs", json={"type": "compact"}),
    ):
        error = error_of(response, 404)
        assert error["type"] == "NoSuchTable"
        assert "absent" in error["message"]
    for path in (table_path("absent.t"), table_path("db.t", catalog="absent"), "/api/v1/jobs/absent", "/absent"):
        assert "absent" in error_of(sinter.get(path), 404)["message"]


def test_events_for_an_unknown_table_are_rejected_one_by_one(sinter, catalog):
    known, unknown = event_for(tables.create(catalog)), event_for("db.absent")

    alone = sinter.post(EVENTS, json=unknown)
    mixed = expect(sinter.post(EVENTS, json=[known, unknown]), 202)

    assert alone.status_code == 400
    assert "absent" in alone.text
    assert (mixed["accepted"], mixed["rejected"]) == (1, 1)
    assert [(problem["index"], "absent" in problem["message"]) for problem in mixed["problems"]] == [(1, True)]


def test_a_wrong_method_is_told_the_right_one(sinter):
    for method, path, allowed in [
        ("GET", EVENTS, "POST"),
        ("GET", f"{TABLE}/refresh", "POST"),
        ("DELETE", TABLE, "GET"),
        ("POST", "/metrics", "GET"),
    ]:
        response = sinter.request(method, path)
        assert method in error_of(response, 405)["message"]
        assert allowed in response.headers["Allow"]


def test_a_bad_job_request_starts_nothing(sinter, catalog):
    table = tables.fragmented(catalog)

    with untouched(table):
        for body, cause in [
            ({}, "type"),
            ({"type": "polish"}, "polish"),
            ({"type": "compact", "dry_run": True}, "dry_run"),
            ({"type": "compact", "full": "yes"}, "full"),
            ({"type": "compact", "dry-run": None}, "dry-run"),
            ({"type": "compact", "strategy": "shuffle"}, "shuffle"),
        ]:
            assert cause in error_of(sinter.post(f"{TABLE}/jobs", json=body), 400)["message"]
        twice = '{"type": "compact", "dry-run": true, "dry-run": false}'
        assert "twice" in error_of(sinter.post(f"{TABLE}/jobs", data=twice), 400)["message"]
        response = sinter.post(f"{TABLE}/jobs", params={"dry_run": "true"}, json={"type": "compact"})
        assert "dry_run" in error_of(response, 400)["message"]

    assert sinter.jobs() == []


def test_a_bad_parameter_is_named(sinter):
    for name, value in [("colour", "red"), ("limit", "many"), ("limit", "-1"), ("state", "dozing")]:
        assert name in error_of(sinter.get("/api/v1/jobs", params={name: value}), 400)["message"]
