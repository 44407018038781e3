"""`sinter backup`, the restores of docs/operations.md, and the copy before a migration."""

import itertools
import shutil
import sqlite3
import stat
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import checks, iceberg, rows, tables
from harness.cli import UNAVAILABLE, Cli
from harness.proxy import FaultProxy, cut
from harness.server import expect, table_path
from harness.sketch import filled


def restore(sinter, archive, *, catalog_too):
    """As the manual has it. The warehouse stays."""
    for path in sinter.data_dir.glob("state.db*"):
        path.unlink()
    shutil.rmtree(sinter.data_dir / "wal", ignore_errors=True)
    if catalog_too:
        sinter.catalog.close()
        sinter.catalog_db.unlink()
    subprocess.run(["tar", "--extract", "--skip-old-files", "--file", archive, "-C", sinter.data_dir], check=True)


def test_a_restore_brings_back_state_rows_and_keys(unstarted, catalog, tmp_path):
    table, archive = rows.create(catalog), tmp_path / "backup.tar"
    gate = unstarted.gate("backup.pinned", 1)
    sinter = unstarted.start(gate.fault)
    cli = Cli(sinter)
    expect(sinter.post("/api/v1/catalogs", json={"name": "other", **sinter.catalog_properties}), 201)
    expect(sinter.post(f"{table_path(table)}/pause", json={"reason": "kept"}), 200)
    rows.post_ids(sinter, table, [1], key="flushed")
    job = rows.flush(sinter, table)
    rows.post_ids(sinter, table, range(2, 20000))

    # These rows are flushed after the log is taken, and before the catalog is.
    backup = cli.start("backup", archive)
    gate.wait_until_reached()
    assert "another backup" in cli.error("backup", tmp_path / "second.tar", code=UNAVAILABLE)
    rows.flush(sinter, table)
    gate.open()
    cli.finish(backup)
    rows.post_ids(sinter, table, [20000])
    later = tmp_path / "later.tar"
    later.write_bytes(cli.run("backup", "-")[0])
    rows.post_ids(sinter, table, [-1])
    rows.flush(sinter, table)

    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert "exists" in cli.error("backup", archive)
    with FaultProxy(sinter.url) as proxy:
        proxy.on("POST", "", cut())
        Cli(proxy).error("backup", tmp_path / "cut.tar", code=UNAVAILABLE)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.tar", "later.tar"]
    with tarfile.open(archive) as members:
        assert {name.split("/")[0] for name in members.getnames()} == {"state.db", "wal", "catalog.db"}

    for source, catalog_too, ids in [
        (archive, False, [-1, *range(1, 20001)]),
        (later, True, list(range(1, 20001))),
        (archive, True, list(range(1, 20000))),
    ]:
        sinter.kill()
        restore(sinter, source, catalog_too=catalog_too)
        sinter.start()
        rows.post_ids(sinter, table, [1], key="flushed")
        rows.wait_until_flushed(sinter)
        assert checks.ids(table) == ids
        assert sinter.status(table)["pause"]["reason"] == "kept"
        assert sinter.job(job["id"]) == job
        assert sinter.get("/api/v1/catalogs/other").ok
    assert stat.S_IMODE((sinter.data_dir / "state.db").stat().st_mode) == 0o600


def test_restoring_a_backup_taken_during_a_job_spoils_no_later_one(unstarted, tmp_path):
    table = filled(unstarted, a=3).load()
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()
    Cli(sinter).run("backup", tmp_path / "during.tar")
    gate.open()
    sinter.wait_for_job(job)
    Cli(sinter).run("backup", tmp_path / "after.tar")

    for name in ("during.tar", "after.tar"):
        sinter.kill()
        restore(sinter, tmp_path / name, catalog_too=True)
        assert sinter.start().wait_for_job(job)["state"] == "succeeded"
        assert checks.ids(table) == [0, 1, 2]


def test_a_rehearsal_leaves_the_running_servers_fresh_views_alone(sinter, new_sinter, tmp_path):
    def lease_count(server):
        with closing(sqlite3.connect(server.data_dir / "state.db")) as state:
            return state.execute("SELECT count(*) FROM fresh_folders").fetchone()[0]

    rows.post_ids(sinter, rows.create(sinter.catalog), [1])
    view = iceberg.fresh_client(sinter).load_table("db.t")
    Cli(sinter).run("backup", tmp_path / "backup.tar")
    rehearsal = new_sinter()
    restore(rehearsal, tmp_path / "backup.tar", catalog_too=False)
    rehearsal.flags.append("--observe")

    # A lease is what has a server remove a folder, once its time has passed.
    assert (lease_count(sinter) > 0, lease_count(rehearsal)) == (True, 0)
    assert rows.log_of(rehearsal.start())["rows"] == 1
    assert iceberg.ids(view) == [1]


@pytest.mark.concurrent
def test_backups_amid_appends_flushes_and_compactions_have_each_acknowledged_row_once(sinter, catalog, tmp_path):
    table = tables.create(catalog, properties={"sinter.flush.max-rows": "200"})
    acknowledged, done = [0], threading.Event()

    def append():
        for start in itertools.count(0, 50):
            rows.post_ids(sinter, table, range(start, start + 50))
            acknowledged[0] = start + 50
            if done.wait(0.005):
                return

    least = {}
    with ThreadPoolExecutor(1) as pool:
        appending = pool.submit(append)
        try:
            for archive in (tmp_path / f"{number}.tar" for number in range(3)):
                least[archive] = acknowledged[0]
                Cli(sinter).run("backup", archive)
        finally:
            done.set()
        appending.result()

    assert max(least.values()) > 0
    for archive, count in least.items():
        sinter.kill()
        restore(sinter, archive, catalog_too=True)
        rows.wait_until_flushed(sinter.start())
        ids = checks.ids(table)
        assert ids == list(range(len(ids)))
        assert len(ids) >= count


def test_state_is_copied_before_it_is_migrated(unstarted):
    state, copy = unstarted.data_dir / "state.db", unstarted.data_dir / "state.db.v0"

    def contents(path):
        with closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA user_version").fetchone(), list(database.iterdump())

    with closing(sqlite3.connect(state)) as database:
        database.executescript("CREATE TABLE older (note); INSERT INTO older VALUES ('kept')")
    before = contents(state)
    copy.mkdir()

    unstarted.launch()
    assert unstarted.wait_for_exit() == 1
    assert "not migrated without a copy" in unstarted.log
    assert contents(state) == before

    copy.rmdir()
    unstarted.start()
    assert contents(copy) == before != contents(state)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert [path.name for path in unstarted.data_dir.glob("state.db.*")] == [copy.name]
