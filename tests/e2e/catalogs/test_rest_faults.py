"""Commits to a REST catalog whose outcome is hidden or misreported, and catalogs that are down."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.lakes import PostgresLake
from harness.proxy import FaultProxy, answer, cut, drop, hold
from harness.rest import iceberg_error
from harness.server import event_for, expect, table_path
from harness.waiting import DEADLINE_SECONDS, wait_until

TABLE = r"/tables/t$"
DOWN = iceberg_error(503, "ServiceUnavailableException")


def assert_compacted_once(sinter, job, table):
    job = sinter.wait_for_job(job)
    assert job["state"] == "succeeded", job
    assert (ids(table), len(files.data_files(table)), len(table.snapshots())) == (list(range(6)), 1, 4)
    assert job["result"]["snapshot-ids"] == [str(table.current_snapshot().snapshot_id)]
    assert_no_unreferenced(table)


def wait_until_standing_by(sinter, job):
    wait_until(lambda: f"job {job['id']} waits for its catalog" in sinter.log, "the job to meet the outage")
    wait_until(lambda: sinter.job(job["id"])["state"] == "queued", "the job to give up its worker")


def twice(request, forward):
    """What a gateway does that sends a request again by itself."""
    forward()
    return forward()


LOST_OR_WRONG = {
    "applied, 503": (answer(503, applied=True), 1),
    "applied, 500": (answer(500, applied=True), 1),
    "applied, no reply": (drop(applied=True), 1),
    "applied, half a reply": (cut(), 1),
    "applied, 409": (twice, 1),
    "not applied, 200": (answer(200, "{}"), 2),
    "not applied, 504": (answer(504), 2),
    "not applied, no reply": (drop(), 2),
    "not applied, 429": (answer(429), 2),
}


@pytest.mark.parametrize(("action", "sends"), LOST_OR_WRONG.values(), ids=LOST_OR_WRONG)
def test_a_commit_lands_once_whatever_the_reply(rest_lake, action, sends):
    table = tables.fragmented(rest_lake.catalog)
    rest_lake.proxy.on("POST", TABLE, action, times=1)
    sinter = rest_lake.sinter.start()

    assert_compacted_once(sinter, sinter.submit(table), table)

    bodies = [request.body for request in rest_lake.proxy.seen("POST")]
    assert bodies == sends * bodies[:1]


@pytest.mark.parametrize("action", [answer(503, applied=True), answer(200, "{}")], ids=["applied", "not applied"])
def test_rows_are_flushed_once_whatever_the_reply(rest_lake, action):
    table = rows.create(rest_lake.catalog)
    rest_lake.proxy.on("POST", TABLE, action, times=1)
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, table, [1, 2])

    rows.flush(sinter, table)

    assert ids(table) == rows.queried_ids(sinter) == [1, 2]


@pytest.mark.parametrize("winner", ["first send", "second send"])
def test_a_commit_that_arrives_after_the_time_out(rest_lake, winner):
    def late(request, forward):
        released.wait(DEADLINE_SECONDS)
        late_codes.append(forward().status)

    def overtaken(request, forward):
        released.set()
        wait_until(lambda: late_codes)
        return forward()

    released, late_codes = threading.Event(), []
    table = tables.fragmented(rest_lake.catalog)
    rest_lake.properties["timeout"] = "2s"
    rest_lake.proxy.on("POST", TABLE, late, times=1)
    if winner == "first send":
        rest_lake.proxy.on("POST", TABLE, overtaken, times=1)
    sinter = rest_lake.sinter.start()

    job = sinter.wait_for_job(sinter.submit(table))
    released.set()

    assert wait_until(lambda: late_codes) == [200 if winner == "first send" else 409]
    assert_compacted_once(sinter, job, table)


@pytest.mark.parametrize("kind", ["compact", "flush"])
def test_killed_after_the_commit_whose_snapshot_then_expires(rest_lake, kind):
    table = tables.fragmented(rest_lake.catalog, properties=rows.MANUAL)
    gate = rest_lake.sinter.gate("job.started")
    sinter = rest_lake.sinter.start(["catalog.committed=kill", gate.fault])
    rows.post_ids(sinter, table, [6])
    job = sinter.submit(table) if kind == "compact" else rows.start_flush(sinter, table)
    gate.open()
    sinter.wait_until_killed()
    committed = table.refresh().current_snapshot()
    assert committed.summary["sinter.job-id"] == job["id"]
    tables.append(table, tables.simple_rows([7]))
    table.maintenance.expire_snapshots().by_id(committed.snapshot_id).commit()

    job = sinter.start().wait_for_job(job)

    assert job["state"] == "succeeded", job
    rows.flush(sinter, table)
    assert ids(table) == list(range(8))


def test_a_refused_commit_leaves_nothing_behind(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    rest_lake.proxy.on("POST", TABLE, iceberg_error(403, "ForbiddenException", "no write access"))
    sinter = rest_lake.sinter.start()

    assert "no write access" in sinter.wait_for_job(sinter.submit(table))["error"]

    assert len(rest_lake.proxy.seen("POST")) == 1
    assert_no_unreferenced(table)


@pytest.mark.parametrize("action", [answer(429), DOWN, drop(), cut()], ids=["429", "503", "no reply", "half a reply"])
def test_a_read_is_tried_again(rest_lake, action):
    table = tables.create(rest_lake.catalog)
    rule = rest_lake.proxy.on("GET", TABLE, action, times=2)

    assert rest_lake.sinter.start().status(table)["status"] == "idle"
    assert rule.hits == 2


def test_retry_after_beyond_the_time_out_is_not_waited_for(rest_lake):
    rule = rest_lake.proxy.on(None, "", answer(429, headers={"Retry-After": "3600"}))

    assert "429" in expect(rest_lake.sinter.start().get(table_path("db.t")), 503)["error"]["message"]
    assert rule.hits == 1


def test_a_stop_does_not_wait_for_retry_after(unstarted):
    with FaultProxy() as catalog:
        rule = catalog.on(None, "", answer(429, headers={"Retry-After": "1000"}))
        unstarted.config |= {"discovery-interval": "1h", "catalog": {"default": {"uri": catalog.url, "timeout": "1h"}}}
        sinter = unstarted.start()
        wait_until(lambda: rule.hits, "the discovery")

        sinter.stop()

    assert rule.hits == 1


def job_in_an_outage(lake, table, applied):
    """A compaction whose commit has taken the catalog down."""

    def last_gasp(request, forward):
        if applied:
            forward()
        lake.proxy.on(None, "", DOWN)

    lake.proxy.on("POST", TABLE, last_gasp, times=1)
    job = (lake.sinter if lake.sinter.running else lake.sinter.start()).submit(table)
    wait_until_standing_by(lake.sinter, job)
    return job


@pytest.mark.concurrent
@pytest.mark.parametrize("applied", [False, True])
def test_work_outlasts_an_outage(rest_lake, applied):
    table, fresh = tables.fragmented(rest_lake.catalog), rows.create(rest_lake.catalog, name="db.fresh")
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, fresh, [1])
    job = job_in_an_outage(rest_lake, table, applied)
    flushes = expect(sinter.post("/api/v1/flush"), 202)["jobs"]

    # Only probes reach the catalog, and waiting uses up none of a job's tries.
    wait_until(lambda: len(rest_lake.proxy.seen("GET", "/config")) > 8, "probes")
    assert sinter.job(job["id"])["attempts"] == 1
    rest_lake.proxy.heal()

    assert_compacted_once(sinter, job, table)
    assert [sinter.wait_for_job(flush)["state"] for flush in flushes] == ["succeeded"]
    assert ids(fresh) == [1]


def test_catalogs_that_are_down_for_a_minute(rest_lake, postgres, new_sinter):
    """The outage's length is the point: it outlasts the time-outs and the retries, at their defaults."""

    def begin_work(lake):
        table = tables.fragmented(lake.catalog)
        fed = tables.create(lake.catalog, name="db.fed", properties={"sinter.flush.max-rows": "2"})
        gate = lake.sinter.gate("job.intent", hit=1)
        sinter = lake.sinter.start(gate.fault)
        rows.post_ids(sinter, fed, [1])
        job = sinter.submit(table)
        gate.wait_until_reached()
        return sinter, gate, job, table, fed

    postgres.start()
    work = [begin_work(rest_lake), begin_work(PostgresLake(new_sinter(), postgres))]
    rest_lake.proxy.on(None, "", drop())
    postgres.stop()
    for sinter, gate, job, _, fed in work:
        gate.open()
        wait_until_standing_by(sinter, job)
        rows.post_ids(sinter, fed, [2])

    time.sleep(60)
    rest_lake.proxy.heal()
    postgres.start()

    for sinter, _, job, table, fed in work:
        assert_compacted_once(sinter, job, table)
        rows.wait_until_flushed(sinter)
        assert ids(fed) == [1, 2]
        assert not sinter.jobs(state="failed")


def test_an_automatic_job_plans_anew_after_an_outage(rest_lake):
    table = tables.fragmented(rest_lake.catalog, properties={"self-optimizing.minor.trigger.file-count": "3"})
    gate = rest_lake.sinter.gate("job.rewritten", hit=1)
    sinter = rest_lake.sinter.start(gate.fault)
    sinter.notify(table)
    gate.wait_until_reached()
    (job,) = sinter.jobs()

    rest_lake.proxy.on(None, "", drop())
    gate.open()
    wait_until_standing_by(sinter, job)
    rest_lake.proxy.heal()

    assert_compacted_once(sinter, job, table)


def test_a_job_that_stands_by_survives_a_restart(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    job = job_in_an_outage(rest_lake, table, applied=True)

    wait_until_standing_by(rest_lake.sinter.restart(), job)
    rest_lake.proxy.heal()

    assert_compacted_once(rest_lake.sinter, job, table)


def test_a_job_that_stands_by_can_be_cancelled_and_keeps_its_files(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    job = job_in_an_outage(rest_lake, table, applied=True)

    assert rest_lake.sinter.post(f"/api/v1/jobs/{job['id']}/cancel").ok

    assert rest_lake.sinter.wait_for_job(job)["state"] == "cancelled"
    assert (ids(table), len(files.data_files(table))) == (list(range(6)), 1)


@pytest.mark.concurrent
def test_a_silent_catalog_holds_no_shared_thread(rest_lake, new_sinter):
    def submit(table):
        return expect(sinter.post(f"{table_path(table, 'dead')}/jobs", json={"type": "compact"}), 202)

    other_server = new_sinter()
    healthy = tables.fragmented(other_server.catalog)
    stuck = [tables.fragmented(rest_lake.catalog, name=f"db.{name}") for name in "tuv"]
    rest_lake.properties["timeout"] = "2s"
    sinter = rest_lake.sinter
    sinter.config["catalog"] = {
        "dead": rest_lake.properties,
        "default": other_server.catalog_properties | {"manage": ["*"]},
    }
    sinter.config["workers"] = 1
    gate, back = sinter.gate("job.started", hit=1), threading.Event()
    sinter.start(gate.fault)
    jobs = [submit(table) for table in stuck]
    gate.wait_until_reached()
    for table in stuck:
        expect(sinter.get(table_path(table, "dead")), 200)
    rest_lake.proxy.requests.clear()

    rest_lake.proxy.on(None, "", hold(back))
    gate.open()
    try:
        sinter.compact(healthy)
        wait_until(lambda: all(sinter.job(job["id"])["state"] == "queued" for job in jobs), "the jobs to stand by")
        assert len(rest_lake.proxy.seen(None, "/tables/")) <= len(stuck)
    finally:
        back.set()

    for job, table in zip(jobs, stuck, strict=True):
        assert_compacted_once(sinter, job, table)


@pytest.mark.concurrent
def test_events_for_a_silent_catalog_hold_up_no_others(unstarted, new_sinter):
    def notify_dead(index):
        return unstarted.post("/api/v1/events", json=event_for(f"db.t{index}") | {"catalog": "dead"}).status_code

    other_server, back = new_sinter(), threading.Event()
    table = tables.create(other_server.catalog)
    with FaultProxy() as dead, ThreadPoolExecutor(4) as pool:
        held = dead.on(None, "", lambda *_: back.wait(2 * DEADLINE_SECONDS) and None)
        unstarted.config["catalog"] = {
            "dead": {"uri": dead.url, "timeout": "1h"},
            "default": other_server.catalog_properties,
        }
        sinter = unstarted.start()
        codes = pool.map(notify_dead, range(4))
        try:
            wait_until(lambda: held.hits == 4, "the look-ups")
            assert sinter.notify(table)["accepted"] == 1
        finally:
            back.set()
        assert list(codes) == 4 * [503]


def test_look_ups_that_fail_in_one_catalog_leave_the_others_theirs(unstarted, new_sinter):
    other_server = new_sinter()
    table = tables.create(other_server.catalog)
    with FaultProxy() as lost:
        lost.on("GET", "/config", answer(200, "{}"))
        lost.on(None, "", iceberg_error(404, "NoSuchTableException"))
        unstarted.config["catalog"] = {"lost": {"uri": lost.url}, "default": other_server.catalog_properties}
        events = [event_for(f"db.t{index}") | {"catalog": "lost"} for index in range(500)]

        outcome = expect(unstarted.start().post("/api/v1/events", json=[*events, event_for(table)]), 202)

    assert outcome["accepted"] == 1
    assert len(lost.requests) < len(events)
