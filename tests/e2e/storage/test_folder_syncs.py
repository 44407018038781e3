"""A file is durable only once its name is, and the names of the folders above it."""

import errno
from contextlib import suppress

import pytest
import requests

from harness import iceberg, rows, tables
from harness.checks import ids
from harness.disk import FOR_GOOD, KILL, FailingDisk
from harness.server import expect
from harness.waiting import wait_until


@pytest.mark.parametrize("error", [errno.EIO, KILL], ids=["error", "kill"])
def test_the_parent_of_a_new_folder_is_synced_again_at_the_next_try(unstarted, catalog, error):
    table, disk = rows.create(catalog), FailingDisk(unstarted)
    location = unstarted.warehouse.resolve() / "db/t"
    rows.post_ids(unstarted.start(), table, [1])
    rows.flush(unstarted, table)
    rows.post_ids(unstarted, table, [2])
    tables.set_properties(table, {"write.data.path": f"file://{location}/new"})

    def fail_first_sync(how, flush):
        disk.fail(1, how, under="warehouse/db/t", kinds=["sync"])
        with suppress(requests.RequestException):
            flush()
        wait_until(lambda: disk.hits, "a sync")
        return disk.heal().path

    assert fail_first_sync(error, lambda: rows.try_to_flush_all(unstarted)) == location
    assert (location / "new").is_dir()
    if error == KILL:
        unstarted.wait_until_killed()
    retry = unstarted.start if error == KILL else lambda: rows.try_to_flush_all(unstarted)
    assert fail_first_sync(errno.EIO, retry) == location

    wait_until(lambda: rows.try_to_flush_all(unstarted) == [], "the rows to be flushed")
    assert ids(table) == [1, 2]


def test_no_commit_relies_on_a_journal_whose_folder_was_not_synced(unstarted, catalog):
    table, disk = tables.create(catalog), FailingDisk(unstarted)
    body = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"key": "set"}}]}
    unstarted.start()

    disk.fail(2, errno.EIO, under="catalog.db", kinds=["sync"])
    response = unstarted.post(iceberg.TABLE, json=body)

    assert disk.heal().path == unstarted.data_dir.resolve()
    assert "cannot flush its folder to disk" in response.text
    assert "key" not in table.refresh().properties
    expect(unstarted.post(iceberg.TABLE, json=body), 200)


def test_the_note_of_the_logs_end_is_synced_until_that_succeeds(unstarted, catalog):
    table, disk = rows.create(catalog), FailingDisk(unstarted)
    unstarted.start()

    disk.fail(2, errno.EIO, under="state.db.log-end", kinds=["sync"], count=FOR_GOOD)
    rows.post_ids(unstarted, table, [1])
    wait_until(lambda: disk.hits >= 2, "another try")
    assert disk.heal() == ("sync", unstarted.data_dir.resolve(), False)

    calls = disk.count(lambda: [rows.post_ids(unstarted, table, [id_]) for id_ in (2, 3)], under="state.db.log-end")

    assert calls["sync"] == 2
