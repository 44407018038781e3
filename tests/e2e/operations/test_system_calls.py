"""Each system call by which an append, a flush or a commit changes a file fails in turn, or is the process's last."""

import errno
import shutil
from contextlib import suppress

import pytest
import requests

from harness import rows, tables, upkeep
from harness.checks import assert_no_unreferenced, ids
from harness.disk import FOR_GOOD, KILL, FailingDisk
from harness.server import expect, table_path
from harness.waiting import wait_until

GONE = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)
IDS = list(range(4))


def wait_for_jobs(server):
    wait_until(lambda: not server.jobs(state="queued") + server.jobs(state="running"), "the jobs to end")


def restart_with_an_empty_log(server):
    """So that every round makes the log's folder, and its cleaner has no earlier segment to work on."""
    server.kill()
    with suppress(FileNotFoundError):
        shutil.rmtree(server.data_dir / "wal")
    (server.data_dir / "state.db.log-end").unlink(missing_ok=True)
    server.start()


class Append:
    """The first request begins a segment of the log, and the second continues it."""

    def __init__(self, server, name):
        restart_with_an_empty_log(server)
        self.server, self.table = server, rows.create(server.catalog, name=name)
        self.receipts = {}

    def _send(self, id_):
        return rows.send(self.server, self.table, tables.simple_rows([id_, id_ + 1]), str(id_))

    def run(self):
        for id_ in IDS[::2]:
            response = self._send(id_)
            assert response.status_code in (200, 503, 507), response.text
            if response.ok:
                self.receipts.setdefault(id_, response.json())

    def check(self, hit):
        assert (len(self.receipts) == 2) == (not hit), "a request must fail if a call did, and only then"
        if self.server.get("/readyz").ok:
            self.run()
            assert len(self.receipts) == 2, "the log has not stopped, and yet takes no rows"
        self.server.kill()
        self.server.start()
        for id_ in IDS[::2]:
            response = self._send(id_)
            receipt = expect(response, 200)
            if id_ in self.receipts:
                assert (receipt, response.headers["Idempotent-Replayed"]) == (self.receipts[id_], "true")
        rows.flush(self.server, self.table)
        assert ids(self.table) == IDS


class Job:
    """An accepted job ends, and succeeds in spite of a kill. Whatever its end, the table gets one commit."""

    job = None

    def run(self):
        response = self.request()
        assert response.status_code in (202, 503), response.text
        if response.ok:
            self.job = response.json()
            self.server.wait_for_job(self.job)

    def check(self, hit):
        wait_for_jobs(self.server)
        state = self.job and self.server.job(self.job["id"])["state"]
        assert state != "failed" or (hit and not hit.killed)
        if hit and not hit.killed and hit.call in ("write", "sync") and self.server.warehouse in hit.path.parents:
            assert state == "failed", "the table has a file that may not last"
        if state != "succeeded":
            assert self.server.wait_for_job(expect(self.request(), 202))["state"] == "succeeded"
        assert ids(self.table) == IDS
        assert sum(bool(snapshot.summary["sinter.job-id"]) for snapshot in self.table.snapshots()) == 1
        self.assert_no_unreferenced()

    def assert_no_unreferenced(self):
        assert_no_unreferenced(self.table)


class Flush(Job):
    def __init__(self, server, name):
        self.server, self.table = server, rows.create(server.catalog, name=name)
        rows.post(server, self.table, [{"id": id_, "note": "wide" * 500} for id_ in IDS], "key")
        self.segment = rows.segments(server)[-1]

    def request(self):
        return self.server.post(f"{table_path(self.table)}/flush")

    def check(self, hit):
        super().check(hit)
        assert rows.log_of(self.server)["rows"] == 0


class FlushAndTrim(Flush):
    """The log's own writes go on after the job: it copies the key, and removes the segment."""

    def __init__(self, server, name):
        restart_with_an_empty_log(server)
        super().__init__(server, name)

    def run(self):
        super().run()
        wait_until(lambda: self.server.disk.hits or not self.segment.exists(), "the trim")

    def check(self, hit):
        self.server.restart()
        rows.post(self.server, self.table, [{"id": id_, "note": "wide" * 500} for id_ in IDS], "key")
        super().check(hit)
        wait_until(lambda: not self.segment.exists(), "the trim")


class Compaction(Job):
    def __init__(self, server, name):
        self.server, self.table = server, tables.fragmented(server.catalog, files=2, name=name)

    def request(self):
        return self.server.post(f"{table_path(self.table)}/jobs", json={"type": "compact"})


class CompactionInS3(Compaction):
    """Downloads and outputs are renamed in the scratch space."""

    def assert_no_unreferenced(self):
        unreached = self.server.site.files(self.table) - upkeep.reachable(self.table)
        assert [uri for uri in unreached if not uri.endswith(".metadata.json")] == []


class ClientCommit:
    """Only a 500, or no answer, leaves a client in doubt. After any other error it deletes the commit's files."""

    status = None

    def __init__(self, server, name):
        self.server, self.table = server, tables.create(server.catalog, name=name)

    def _commit(self, key):
        body = {"requirements": [], "updates": [{"action": "set-properties", "updates": {key: "set"}}]}
        return self.server.post(f"/iceberg/v1/default/namespaces/db/tables/{self.table.name()[-1]}", json=body)

    def run(self):
        self.status = self._commit("first").status_code

    def check(self, hit):
        expect(self._commit("second"), 200)
        applied = "first" in self.table.refresh().properties
        assert self.status in ((200, 500, None) if applied else (503, 500, None))
        assert not hit or self.status != 200, "the failure was not reported"


def suffer(server, operation, call, nth, error, under, count):
    """Runs the operation while its nth such call fails. Leaves the server running, and returns that call."""
    server.disk.fail(nth, error, count=count, under=under, kinds=[call])
    with suppress(*GONE if error == KILL else ()):
        operation.run()
    hit = server.disk.heal()
    print(call, nth, hit)
    if hit and hit.killed:
        server.wait_until_killed()
        server.start()
    return hit


def fail_each_call(server, kind, under, error, count=1):
    """Returns the kinds of call that were hit.

    Each kind is numbered apart. SQLite writes more pages in one round than in the next, and a single row of numbers
    would then step over the sync that follows them.
    """
    server.disk = FailingDisk(server)
    server.start()

    def finish(operation, hit):
        operation.check(hit)
        # In a catalog that grows, one commit would write more pages than the next.
        server.catalog.drop_table(operation.table.name())

    unharmed = kind(server, "db.unharmed")
    counts = server.disk.count(unharmed.run, under=under)
    finish(unharmed, None)
    hit_calls = set()
    for call, most in counts.items():
        for nth in range(1, most + 1):
            operation = kind(server, f"db.{call}{nth:03}")
            hit = suffer(server, operation, call, nth, error, under, count)
            finish(operation, hit)
            hit_calls |= {hit.call} if hit else set()
    return hit_calls


# Calls are counted for one part of the data directory at a time, so that other threads shift their numbers least.
CALLS = {
    (Append, "wal"): {"mkdir", "write", "sync"},
    (Flush, "warehouse"): {"mkdir", "link", "write", "sync"},
    (Flush, "catalog.db"): {"write", "sync", "unlink"},
    (FlushAndTrim, "wal"): {"write", "sync", "unlink"},
    (Compaction, "warehouse"): {"link", "write", "sync"},
    (Compaction, "catalog.db"): {"write", "sync", "unlink"},
    (ClientCommit, "warehouse"): {"write", "sync"},
    (ClientCommit, "catalog.db"): {"write", "sync", "unlink"},
}


@pytest.mark.parametrize("error", [errno.EIO, KILL], ids=["error", "kill"])
@pytest.mark.parametrize(("kind", "under"), CALLS)
def test_every_call(unstarted, kind, under, error):
    assert fail_each_call(unstarted, kind, under, error) >= CALLS[kind, under]


def test_a_sync_of_the_data_directory_counts_only_for_the_part_that_needs_it(unstarted):
    """Otherwise the catalog's would shift the numbers of the log's calls."""
    disk = FailingDisk(unstarted)
    server = unstarted.start()
    first, second = ClientCommit(server, "db.first"), ClientCommit(server, "db.second")

    assert disk.count(first.run, under="wal") == {}
    disk.fail(2, errno.EIO, under="catalog.db", kinds=["sync"])
    second.run()
    assert disk.heal() == ("sync", server.data_dir.resolve(), False)


def test_an_append_cannot_clean_up_either(unstarted):
    """The disk stays broken from the nth call to the end of the operation."""
    assert fail_each_call(unstarted, Append, "wal", errno.ENOSPC, FOR_GOOD) >= CALLS[Append, "wal"]


@pytest.mark.parametrize("kind", [Flush, Compaction])
def test_every_call_on_the_state(unstarted, kind):
    """The tests of recovery kill the server at each of these transactions."""
    assert fail_each_call(unstarted, kind, "state.db", errno.EIO) >= {"write", "sync"}


@pytest.mark.parametrize("kind", [Flush, Compaction])
def test_every_call_in_the_scratch_space(unstarted, kind):
    """A start empties it, so one kill there is like another."""
    assert fail_each_call(unstarted, kind, "sinter-scratch", errno.EIO) >= {"mkdir", "write"}


def test_every_call_for_a_table_in_s3(unstarted, bucket):
    unstarted.site = upkeep.S3Site(unstarted, bucket)
    unstarted.catalog = unstarted.site.catalog

    assert fail_each_call(unstarted, CompactionInS3, "sinter-scratch", errno.EIO) >= {"write", "rename"}


def test_a_job_that_ends_while_the_disk_is_full_is_recorded_later(unstarted, catalog):
    table = tables.fragmented(catalog, files=2)
    disk, gate = FailingDisk(unstarted), unstarted.gate("job.rewritten")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    disk.fail(1, errno.ENOSPC, count=FOR_GOOD, under="state.db")
    gate.open()
    wait_until(lambda: unstarted.metric("sinter_jobs_total", state="failed"), "the job to fail")
    assert unstarted.job(job["id"])["state"] == "running"

    disk.heal()

    assert unstarted.job(job["id"])["state"] == "failed"
    assert_no_unreferenced(table)
    unstarted.compact(table)
    assert ids(table) == IDS
