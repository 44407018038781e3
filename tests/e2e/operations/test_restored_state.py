"""A state.db that is behind the table, as one restored from a backup is, costs no live file."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import files, tables
from harness.checks import ids
from harness.sketch import filled


def back_up(sinter):
    path = sinter.directory / "backup.db"
    with closing(sqlite3.connect(sinter.data_dir / "state.db")) as state, closing(sqlite3.connect(path)) as backup:
        state.backup(backup)
    return path


def restore(sinter, backup):
    for path in sinter.data_dir.glob("state.db*"):
        path.unlink()
    shutil.copy(backup, sinter.data_dir / "state.db")


def nothing(table, landed):
    pass


def expire_the_rewrite(table, landed):
    table.maintenance.expire_snapshots().by_id(landed).commit()


def expire_all_history(table, landed):
    old = [s.snapshot_id for s in table.snapshots() if s.snapshot_id != table.metadata.current_snapshot_id]
    table.maintenance.expire_snapshots().by_ids(old).commit()


def roll_back_past_the_rewrite(table, landed):
    table.manage_snapshots().create_tag(table.metadata.current_snapshot_id, "kept").commit()
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()


def leave_its_files_to_a_tag_alone(table, landed):
    roll_back_past_the_rewrite(table, landed)
    expire_the_rewrite(table, landed)


@pytest.mark.parametrize(
    "afterwards",
    [nothing, expire_the_rewrite, expire_all_history, roll_back_past_the_rewrite, leave_its_files_to_a_tag_alone],
)
@pytest.mark.parametrize("point", ["job.rewritten", "job.intent"])
def test_a_backup_taken_during_a_job(unstarted, pyiceberg, point, afterwards):
    table = filled(unstarted, a=2).load()
    gate = unstarted.gate(point, 1)
    sinter = unstarted.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()
    backup = back_up(sinter)
    # The commit that the backup knows of loses to this one, and its files land in a later attempt.
    tables.append(table, tables.simple_rows([2], "b"))
    gate.open()
    (landed,) = sinter.wait_for_job(job)["result"]["snapshot-ids"]
    sinter.stop()
    tables.append(table.refresh(), tables.simple_rows([3], "c"))
    newest = table.metadata.current_snapshot_id
    afterwards(table, int(landed))
    before, rows = files.on_disk(table), ids(table)

    restore(sinter, backup)
    assert sinter.start().wait_for_job(job)["attempts"] == 2
    sinter.stop()

    assert files.on_disk(table) >= before
    assert ids(table) == rows
    assert sorted(row["id"] for row in pyiceberg.rows(table, snapshot_id=newest)) == [0, 1, 2, 3]


@pytest.mark.parametrize("version", [1, 2])
def test_a_crash_before_a_commit_is_recorded_costs_a_tag_no_file(unstarted, catalog, pyiceberg, version):
    table = tables.fragmented(catalog, files=2, version=version)
    parent = table.metadata.current_snapshot_id
    gate = unstarted.gate("catalog.committed")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    unstarted.kill()
    landed = table.refresh().metadata.current_snapshot_id
    tables.append(table, tables.simple_rows([4]))
    tagged = table.metadata.current_snapshot_id
    table.manage_snapshots().create_tag(tagged, "kept").commit()
    table.manage_snapshots().rollback_to_snapshot(parent).commit()
    expire_the_rewrite(table, landed)

    unstarted.start().wait_for_job(job)
    unstarted.stop()

    assert sorted(row["id"] for row in pyiceberg.rows(table, snapshot_id=tagged)) == [0, 1, 2, 3, 4]
    assert table.refresh().metadata.current_snapshot_id == parent
