"""Whatever happens to the process, its disk or its catalog, each acknowledged row reaches its table once."""

import itertools
import random
import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.waiting import wait_until

GONE = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)


def assert_flushed_once(server, table, expected):
    assert rows.queried_ids(server) == expected
    rows.wait_until_flushed(server)
    wait_until(lambda: not server.jobs(state="running") + server.jobs(state="queued"), "the jobs to end")
    assert rows.queried_ids(server) == ids(table) == expected


def test_kill_at_every_step(new_sinter):
    for step in itertools.count(1):
        server = new_sinter()
        table = rows.create(server.catalog)
        server.launch(f"*=kill@{step}")
        acknowledged = False
        with suppress(*GONE):
            if server.wait_until_listening():
                acknowledged = rows.post_ids(server, table, range(300), "k")
                (segment,) = rows.segments(server)
                rows.flush(server, table)
                wait_until(lambda s=server, file=segment: s.get("/healthz") and not file.exists(), "the trim")
                server.kill()
                break
        server.wait_until_killed()
        print(f"killed at step {step}")

        server.start()
        if not acknowledged:
            rows.post_ids(server, table, range(300), "k")
            rows.flush(server, table)
        assert_flushed_once(server, table, list(range(300)))
        assert len(table.snapshots()) == 1
        assert_no_unreferenced(table)
        server.stop()

    assert step > 15


class Traffic:
    """Writers that retry under one key until they are answered, and readers that check what they see."""

    BATCH = 5

    def __init__(self, server, table):
        self.server, self.table = server, table
        self.acknowledged = []
        self.queries = 0
        self.stopped = threading.Event()

    def answered(self, call):
        def attempt():
            with suppress(*GONE):
                return [call()]

        return wait_until(attempt, "an answer")[0]

    def write(self, writer):
        for first in itertools.count(writer * 10**6, self.BATCH):
            batch = range(first, first + self.BATCH)
            body = tables.simple_rows(batch, "ab"[writer % 2])
            self.answered(lambda body=body, key=str(first): rows.post(self.server, self.table, body, key))
            self.acknowledged.extend(batch)
            if self.stopped.wait(0.005):
                return

    def read(self):
        while not self.stopped.is_set():
            before = set(self.acknowledged)
            seen = self.answered(lambda: rows.queried_ids(self.server))
            assert len(seen) == len(set(seen))
            assert before <= set(seen)
            assert len(seen) % self.BATCH == 0
            self.queries += 1


@pytest.mark.concurrent
def test_writers_readers_flushes_compactions_and_kills(sinter, catalog):
    properties = {"sinter.flush.max-rows": "60", "self-optimizing.minor.trigger.file-count": "3"}
    table = rows.create(catalog, partition=tables.BY_PART, properties=properties | {"commit.retry.min-wait-ms": "1"})
    traffic, chance = Traffic(sinter, table), random.Random(4)

    def progress(tasks, rows_wanted, queries_wanted):
        for task in tasks:
            assert not task.done(), task.result()
        return len(traffic.acknowledged) >= rows_wanted and traffic.queries >= queries_wanted

    with ThreadPoolExecutor(5) as pool:
        tasks = [pool.submit(traffic.write, writer) for writer in range(3)]
        tasks += [pool.submit(traffic.read) for _ in range(2)]
        try:
            for _ in range(6):
                wanted = len(traffic.acknowledged) + chance.randrange(100, 600), traffic.queries + 3
                wait_until(lambda wanted=wanted: progress(tasks, *wanted), "traffic")
                sinter.kill()
                sinter.start()
            wait_until(lambda: files.rewrites(table), "a compaction")
        finally:
            traffic.stopped.set()
    for task in tasks:
        task.result()

    rows.flush(sinter, table)
    assert_flushed_once(sinter, table, sorted(traffic.acknowledged))


@pytest.mark.parametrize("point", ["catalog.commit", "catalog.committed", "job.trimmed"])
def test_a_lost_reply(unstarted, catalog, point):
    table = rows.create(catalog)
    server = unstarted.start(f"{point}=fail@1")
    rows.post_ids(server, table, [1, 2])

    rows.try_to_flush_all(server)

    assert_flushed_once(server, table, [1, 2])
    assert len(table.snapshots()) == 1


def crash_after_the_commit(server, table, posted):
    gate = server.gate("catalog.committed")
    rows.post_ids(server.restart(gate.fault), table, posted)
    rows.start_flush(server, table)
    gate.wait_until_reached()
    assert set(posted) <= set(rows.queried_ids(server))
    server.kill()


def test_the_snapshot_of_an_untrimmed_flush_expires(unstarted, catalog):
    table = rows.create(catalog)
    crash_after_the_commit(unstarted, table, [1])
    flushed = table.refresh().current_snapshot().snapshot_id
    tables.append(table, tables.simple_rows([2]))
    table.maintenance.expire_snapshots().by_id(flushed).commit()

    assert_flushed_once(unstarted.start(), table, [1, 2])


def test_a_rollback_neither_replays_flushed_rows_nor_touches_the_others(unstarted, catalog):
    table = tables.fragmented(catalog, files=1, properties=rows.MANUAL)
    base = table.current_snapshot().snapshot_id
    crash_after_the_commit(unstarted, table, [10])
    table.refresh().manage_snapshots().rollback_to_snapshot(base).commit()
    assert_flushed_once(unstarted.start(), table, [0, 1])

    rows.post_ids(unstarted, table, [11])
    rows.flush(unstarted, table)
    rows.post_ids(unstarted, table, [12])
    table.refresh().manage_snapshots().rollback_to_snapshot(base).commit()
    table.delete("id = 12")
    rows.flush(unstarted, table)

    assert_flushed_once(unstarted, table, [0, 1, 12])


def test_a_data_directory_restored_from_an_older_backup(sinter, catalog, tmp_path):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    sinter.kill()
    lake = shutil.ignore_patterns("catalog.db*", "warehouse")
    shutil.copytree(sinter.data_dir, tmp_path / "backup", ignore=lake)
    sinter.start()
    for id_ in (2, 3, 4):
        rows.post_ids(sinter, table, [id_])
    rows.flush(sinter, table)
    sinter.stop()

    shutil.rmtree(sinter.data_dir / "wal")
    for path in sinter.data_dir.glob("state.db*"):
        path.unlink()
    shutil.copytree(tmp_path / "backup", sinter.data_dir, dirs_exist_ok=True)

    assert rows.post_ids(sinter.start(), table, [5])["sequence"] == 2
    assert rows.queried_ids(sinter) == [1, 2, 3, 4, 5]
    rows.flush(sinter, table)
    assert_flushed_once(sinter, table, [1, 2, 3, 4, 5])


def test_a_damaged_log_stops_the_start(sinter, catalog):
    table = rows.create(catalog)
    for id_ in range(3):
        rows.post_ids(sinter, table, [id_])
    sinter.kill()
    (segment,) = rows.segments(sinter)
    content = segment.read_bytes()
    segment.write_bytes(content.replace(b"note 1", b"note X"))

    sinter.launch()

    assert sinter.wait_for_exit() == 1
    assert f"{segment.name} is damaged" in sinter.log
    # A write that was torn has not been noted as the end of the log.
    segment.write_bytes(content[:-1])
    (sinter.data_dir / "state.db.log-end").unlink()
    assert_flushed_once(sinter.start(), table, [0, 1])


def test_a_failed_sync_stops_the_log(unstarted, catalog):
    table = rows.create(catalog)
    server = unstarted.start("wal.sync=fail@2")
    rows.post_ids(server, table, [1])

    for id_ in (2, 3):
        assert "restarted" in rows.refusal(rows.send(server, table, tables.simple_rows([id_]), str(id_)), 503)
    assert server.get("/readyz").status_code == 503
    assert rows.queried_ids(server) == [1]

    server.restart()
    for id_ in (2, 3):
        rows.post_ids(server, table, [id_], str(id_))
    rows.flush(server, table)
    assert_flushed_once(server, table, [1, 2, 3])


def test_a_full_disk(sinter, catalog):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])

    sinter.restart("wal.write=fail")

    rows.refusal(rows.send(sinter, table, [{"id": 2}]), 507, "InsufficientStorage")
    assert_flushed_once(sinter, table, [1])
    wait_until(lambda: rows.log_of(sinter)["disk-bytes"] == 0, "the disk to be given back")


def test_keys_do_not_keep_a_disk_full(unstarted, catalog):
    """The third write is the first that copies the key out of its segment."""
    table = rows.create(catalog)
    receipt = rows.post_ids(unstarted.start("wal.write=fail@3"), table, range(300), "k")
    (segment,) = rows.segments(unstarted)
    reserve = segment.with_name("reserve")

    rows.flush(unstarted, table)

    wait_until(lambda: not segment.exists() and reserve.exists() and reserve.stat().st_size, "the trim")
    assert "cannot shorten the log" not in unstarted.log
    assert rows.post_ids(unstarted.restart(), table, range(300), "k") == receipt
    assert_flushed_once(unstarted, table, list(range(300)))


def test_a_write_that_the_kernel_cuts_short(sinter, catalog):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    (segment,) = rows.segments(sinter)
    size = segment.stat().st_size
    limits = resource.prlimit(sinter.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(sinter.process.pid, resource.RLIMIT_FSIZE, (size + 4096, limits[1]))

    rows.refusal(rows.send(sinter, table, tables.simple_rows(range(3, 1000)), "k"), 507, "InsufficientStorage")

    assert segment.stat().st_size == size
    rows.post_ids(sinter, table, [2])
    resource.prlimit(sinter.process.pid, resource.RLIMIT_FSIZE, limits)
    assert rows.queried_ids(sinter) == [1, 2]
    rows.post_ids(sinter, table, range(3, 1000), "k")
    sinter.kill()
    assert_flushed_once(sinter.start(), table, list(range(1, 1000)))


def test_a_segment_that_could_not_be_removed_is_not_replayed(unstarted, catalog):
    table = rows.create(catalog)
    rows.post_ids(unstarted.start("wal.trim=fail"), table, range(300))
    (segment,) = rows.segments(unstarted)
    rows.flush(unstarted, table)
    wait_until(lambda: "cannot shorten the log" in unstarted.log, "the warning")

    assert_flushed_once(unstarted.restart(), table, list(range(300)))
    wait_until(lambda: not segment.exists(), "the trim")


def test_a_full_backlog(unstarted, catalog):
    table = rows.create(catalog)
    unstarted.config["wal"] = {"max-backlog": "64KB"}
    gate = unstarted.gate("job.started")
    server = unstarted.start(gate.fault)
    assert "alone" in rows.refusal(rows.send(server, table, tables.simple_rows(range(5000))), 429)

    count = 0
    while (response := rows.send(server, table, tables.simple_rows(range(count, count + 200)))).ok:
        count += 200

    assert "wal.max-backlog" in rows.refusal(response, 429, "BacklogFull")
    assert "Retry-After" in response.headers
    gate.wait_until_reached()
    gate.open()
    wait_until(lambda: rows.send(server, table, [{"id": count}]).ok, "room in the log")
    rows.flush(server, table)
    assert_flushed_once(server, table, list(range(count + 1)))


def test_appends_go_on_while_the_catalog_is_down(sinter, catalog):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    files.catalog_sql(table, "ALTER TABLE iceberg_tables RENAME TO away")

    assert [job["state"] for job in rows.try_to_flush_all(sinter)] == ["failed"]
    rows.refusal(sinter.post("/api/v1/query", json={"sql": "FROM db.t"}), 503)
    rows.post_ids(sinter, table, [2])
    rows.refusal(rows.send(sinter, table, [{"id": "x"}]), 400)
    rows.post_ids(sinter, table, [3])
    assert "held" not in rows.log_of(sinter)["tables"][0]

    files.catalog_sql(table, "ALTER TABLE away RENAME TO iceberg_tables")
    rows.flush(sinter, table)
    assert_flushed_once(sinter, table, [1, 2, 3])
