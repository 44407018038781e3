"""What a job request can ask for, and how jobs and their files are listed."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import files
from harness.checks import ids, untouched
from harness.server import expect, table_path
from harness.sketch import KIB, Sketch, filled
from harness.waiting import DEADLINE_SECONDS


def files_of(sinter, job, change):
    listed = sinter.listed(f"/api/v1/jobs/{job['id']}/files", "files", limit=2)
    return [file for file in listed if file["change"] == change]


def submit_with_key(sinter, table, key, **fields):
    url = f"{sinter.url}{table_path(table)}/jobs"
    with requests.Session() as http:
        http.trust_env = False
        headers = {"Idempotency-Key": key}
        return http.post(url, json={"type": "compact", **fields}, headers=headers, timeout=DEADLINE_SECONDS)


def test_a_job_lists_the_files_that_it_removed_and_added(sinter):
    table = filled(sinter, a=3, b=2)

    job = sinter.compact(table)

    removed, added = files_of(sinter, job, "removed"), files_of(sinter, job, "added")
    assert sorted((f["path"], f["bytes"], f["records"]) for f in removed) == sorted(
        (file.path, file.size, file.records) for file in table.live
    )
    assert {file["path"] for file in added} == files.data_paths(table.load())
    assert {file["snapshot-id"] for file in removed + added} == set(job["result"]["snapshot-ids"])


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(sinter):
    table = filled(sinter, a=3, b=2, c=1).load()

    with untouched(table):
        dry = sinter.compact(table, **{"dry-run": True})
    real = sinter.compact(table)

    for key in ("partitions", "files-removed", "files-added", "bytes-removed"):
        assert dry["result"][key] == real["result"][key] > 0
    assert dry["result"]["snapshot-ids"] == []
    assert files_of(sinter, dry, "removed") == [f | {"snapshot-id": None} for f in files_of(sinter, real, "removed")]


def test_where_chooses_partitions(sinter):
    table = filled(sinter, a=2, b=2, c=2)

    assert sinter.compact(table, where="part = 'z'")["result"]["snapshot-ids"] == []
    job = sinter.compact(table, where="part IN ('a', 'c')")

    assert {f["path"] for f in files_of(sinter, job, "removed")} == {f.path for f in table.live if f.part != "b"}
    assert ids(table.load()) == list(range(6))


def test_a_bad_where_or_target_size_is_refused_at_once(sinter):
    table = filled(sinter, a=2)
    bad = [("where", text) for text in ("part =", "nothing = 1", "note = 'x'", "", "part = 'a'; DROP TABLE t")]

    for field, value in [*bad, ("target-size", "big"), ("target-size", 10), ("target-size", True)]:
        response = sinter.post(f"{table_path(table)}/jobs", json={"type": "compact", field: value})
        assert field in expect(response, 400)["error"]["message"]

    assert sinter.jobs() == []


def test_target_size_holds_for_that_job_alone(sinter):
    table = Sketch(sinter)
    table.append(table.written(10, rows=1000))

    sinter.compact(table, **{"target-size": "16KB"})

    sizes = [file.file_size_in_bytes for file in files.data_files(table.load())]
    assert len(sizes) > 1
    assert max(sizes) <= 1.1 * 16 * KIB
    assert sinter.compact(table)["result"]["files-added"] == 1
    assert ids(table.load()) == list(range(table.row_count))


@pytest.mark.concurrent
def test_an_idempotency_key_names_one_job_of_one_table(sinter):
    table, other = filled(sinter, a=2), filled(sinter, "db.other", a=2)

    with ThreadPoolExecutor(4) as pool:
        (job_id,) = set(pool.map(lambda _: expect(submit_with_key(sinter, table, "k"), 202)["id"], range(8)))
    sinter.wait_for_job({"id": job_id})
    sinter.restart()

    again = submit_with_key(sinter, table, "k", full=False)
    assert (expect(again, 202)["state"], again.headers["Location"]) == ("succeeded", f"/api/v1/jobs/{job_id}")
    assert job_id in expect(submit_with_key(sinter, table, "k", full=True), 422)["error"]["message"]
    expect(submit_with_key(sinter, table, "k" * 256), 400)
    assert len(sinter.jobs()) == 1
    assert expect(submit_with_key(sinter, other, "k"), 202)["id"] != job_id


def test_jobs_are_filtered(sinter):
    older, newer = (sinter.compact(filled(sinter, name, a=2)) for name in ("db.older", "db.newer"))

    assert sinter.jobs(catalog="default", type="compact", since="1h") == [newer, older]
    assert sinter.jobs(table="older") == sinter.jobs(table="db.older") == [older]
    assert sinter.jobs(since=newer["created-at"]) == [newer]
    assert sinter.jobs(catalog="other") == sinter.jobs(state="failed") == []
