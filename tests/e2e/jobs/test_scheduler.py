"""Which job runs when: batches, fairness, back-off, time windows, cancellation and the history."""

from datetime import UTC, datetime, timedelta

import pytest

from harness import files, tables
from harness.audit import audit_rewrite
from harness.checks import assert_no_unreferenced, ids, untouched
from harness.server import expect, table_path
from harness.sketch import Sketch, due, filled
from harness.waiting import wait_until

pytestmark = pytest.mark.concurrent

# A commit takes a few times the target size, so this job needs three or more for a table of 40 files.
MANY_COMMITS = {"full": True, "target-size": "1KB"}


def wide(server, name="db.wide"):
    return filled(server, name, **{f"p{index}": 1 for index in range(40)})


def cancel(sinter, job):
    return sinter.post(f"/api/v1/jobs/{job['id']}/cancel")


def waiting_code(status):
    return status.get("waiting", {}).get("reason-code")


def test_many_pending_partitions_go_in_ranked_batches_without_a_new_scan(sinter):
    table = Sketch(sinter, properties={"self-optimizing.minor.trigger.file-count": "2"})
    # The partitions that sort first by name cost the most bytes for each file removed.
    costly = [file for index in range(5) for file in table.written(2, f"a{index}", rows=100)]
    table.append(costly + [file for index in range(100) for file in table.written(2, f"b{index}")])

    sinter.notify(table, table.head)

    job = sinter.wait_for_job(wait_until(sinter.jobs, "the job")[0])
    rewrites = files.rewrites(table.load())
    assert [rewrite["summary"]["changed-partition-count"] for rewrite in rewrites] == ["100", "5"]
    assert job["result"]["snapshot-ids"] == [str(rewrite["snapshot-id"]) for rewrite in rewrites]
    listed = sinter.listed(f"/api/v1/jobs/{job['id']}/files", "files")
    last = {
        f["path"] for f in listed if (f["change"], f["snapshot-id"]) == ("removed", str(rewrites[1]["snapshot-id"]))
    }
    assert last == {file.path for file in costly}
    # One scan found the work, and one followed the job.
    assert sinter.metric("sinter_evaluations_total") == 2
    assert (sinter.status(table)["status"], len(sinter.jobs())) == ("idle", 1)
    assert ids(table.load()) == list(range(table.row_count))
    audit_rewrite(table.load())


def test_a_huge_table_takes_turns_with_the_others(unstarted):
    huge, automatic, requested = wide(unstarted), due(unstarted, "db.automatic"), filled(unstarted, "db.asked", a=2)
    unstarted.config["workers"] = 1
    first, fourth = unstarted.gate("job.committed", 1), unstarted.gate("job.committed", 4)
    sinter = unstarted.start([first.fault, fourth.fault])
    job = sinter.submit(huge, **MANY_COMMITS)
    first.wait_until_reached()

    assert sinter.refresh(automatic)["status"] == "pending"
    assert sinter.submit(requested)["state"] == "queued"
    assert sinter.metric("sinter_busy_workers") == 1
    first.open()

    fourth.wait_until_reached()
    assert [len(files.rewrites(table.load())) for table in (automatic, requested)] == [1, 1]
    assert 0 < sinter.job(job["id"])["progress"] < 1
    fourth.open()
    assert sinter.wait_for_job(job)["result"]["files-removed"] == 40
    assert ids(huge.load()) == list(range(40))


def test_jobs_on_one_table_hold_one_worker_between_them(unstarted):
    busy, other = filled(unstarted, "db.busy", a=2), filled(unstarted, "db.other", a=2)
    gate = unstarted.gate("job.planned", 1)
    sinter = unstarted.start(gate.fault)
    jobs = [sinter.submit(busy) for _ in range(3)]
    gate.wait_until_reached()

    sinter.compact(other)

    assert [sinter.job(job["id"])["state"] for job in jobs] == ["running", "queued", "queued"]
    gate.open()
    assert [sinter.wait_for_job(job)["result"]["files-removed"] for job in jobs] == [2, 0, 0]


def test_a_failing_table_backs_off_says_why_and_holds_up_no_other(unstarted):
    failing, healthy = due(unstarted, "db.failing"), due(unstarted, "db.healthy")
    unstarted.config["workers"] = 1
    sinter = unstarted.start("job.rewritten=fail@1")
    sinter.notify(failing)
    job = sinter.wait_for_job(wait_until(sinter.jobs, "the job")[0])

    sinter.notify(failing)
    sinter.notify(healthy)

    assert sinter.wait_until_idle(healthy)["data-files"] == 1
    for status in (sinter.status(failing), sinter.restart().refresh(failing)):
        assert (job["state"], status["status"], waiting_code(status)) == ("failed", "pending", "back-off")
        assert job["error"] in status["waiting"]["reason"]
    assert len(sinter.jobs(table="db.failing")) == 1
    assert_no_unreferenced(failing.load())

    expect(sinter.post(f"{table_path(failing)}/resume"), 200)
    assert sinter.wait_until_idle(failing)["data-files"] == 1


def test_the_back_off_doubles_until_a_job_succeeds(unstarted):
    table = filled(unstarted, a=2)
    sinter = unstarted.start("job.planned=fail")
    waits = []

    for _ in range(3):
        job = sinter.wait_for_job(sinter.submit(table))
        until = datetime.fromisoformat(sinter.status(table)["waiting"]["until"])
        waits.append((until - datetime.fromisoformat(job["ended-at"])) // timedelta(seconds=30))

    assert waits == [1, 2, 4]
    sinter.restart().compact(table)
    assert "waiting" not in sinter.status(table)


def test_a_table_with_a_lost_file_is_tried_once(unstarted):
    damaged, healthy = due(unstarted, "db.damaged"), due(unstarted, "db.healthy")
    tables.local(damaged.live[0].path).unlink()
    unstarted.config["workers"] = 1
    sinter = unstarted.start()

    for table in (damaged, healthy):
        sinter.refresh(table)

    assert sinter.wait_until_idle(healthy)["data-files"] == 1
    sinter.wait_until_idle(damaged)
    assert [problem["path"] for problem in sinter.refresh(damaged)["problems"]] == [damaged.live[0].path]
    assert len(sinter.jobs(table="db.damaged")) == 1


def test_automatic_jobs_wait_for_a_window_and_requested_ones_do_not(unstarted):
    def window(first_hour, last_hour):
        return "-".join(f"{now + timedelta(hours=hours):%H:%M}" for hours in (first_hour, last_hour))

    now = datetime.now(UTC).replace(second=0, microsecond=0)
    automatic, requested = due(unstarted, "db.automatic"), due(unstarted, "db.requested")
    unstarted.config["windows"] = [window(5, 6), window(2, 3)]
    sinter = unstarted.start()

    status = sinter.refresh(automatic)
    sinter.compact(requested)

    assert (status["status"], waiting_code(status)) == ("pending", "outside-window")
    assert datetime.fromisoformat(status["waiting"]["until"]) == now + timedelta(hours=2)
    assert sinter.jobs(table="db.automatic") == []
    sinter.config["windows"] = [window(-1, 1)]
    sinter.reload()
    assert sinter.wait_until_idle(automatic)["data-files"] == 1


def test_a_cancelled_job_leaves_nothing_and_is_not_started_again(unstarted):
    table = due(unstarted).load()
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)

    with untouched(table):
        sinter.notify(table)
        gate.wait_until_reached()
        (job,) = sinter.jobs()
        expect(cancel(sinter, job), 202)
        gate.open()
        assert sinter.wait_for_job(job)["state"] == "cancelled"

    status = sinter.refresh(table)
    assert (status["status"], waiting_code(status)) == ("pending", "back-off")
    assert "cancelled" in status["waiting"]["reason"]
    assert expect(cancel(sinter, job), 202)["state"] == "cancelled"
    expect(cancel(sinter, sinter.compact(table)), 409)


def test_a_queued_job_is_cancelled_at_once(unstarted):
    first, second = filled(unstarted, "db.first", a=2), filled(unstarted, "db.second", a=2)
    unstarted.config["workers"] = 1
    gate = unstarted.gate("job.planned")
    sinter = unstarted.start(gate.fault)
    running = sinter.submit(first)
    gate.wait_until_reached()

    for table in (first, second):
        job = expect(cancel(sinter, sinter.submit(table)), 202)
        assert (job["state"], job["started-at"]) == ("cancelled", None)

    gate.open()
    assert sinter.wait_for_job(running)["state"] == "succeeded"
    assert sinter.compact(second)["result"]["files-removed"] == 2


def test_a_job_that_is_cancelled_half_way_lists_its_commit(unstarted):
    table = wide(unstarted)
    gate = unstarted.gate("job.committed")
    job = unstarted.start(gate.fault).submit(table, **MANY_COMMITS)
    gate.wait_until_reached()

    expect(cancel(unstarted, job), 202)
    gate.open()

    job = unstarted.wait_for_job(job)
    (rewrite,) = files.rewrites(table.load())
    assert (job["state"], job["result"]["snapshot-ids"]) == ("cancelled", [str(rewrite["snapshot-id"])])
    assert ids(table.load()) == list(range(40))
    assert_no_unreferenced(table.load())


def test_only_the_newest_jobs_are_kept(unstarted):
    table = filled(unstarted, a=2)
    unstarted.config["job-history"] = 3
    sinter = unstarted.start()

    job_ids = [sinter.compact(table, **{"dry-run": True})["id"] for _ in range(6)]

    assert [job["id"] for job in sinter.jobs()] == job_ids[:-4:-1]
    for path in ("", "/files"):
        assert "job-history" in expect(sinter.get(f"/api/v1/jobs/{job_ids[0]}{path}"), 404)["error"]["message"]
