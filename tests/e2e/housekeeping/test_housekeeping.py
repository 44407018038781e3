"""When housekeeping runs by itself, and what it does to a table in the long run."""

from datetime import datetime

import pytest

from harness import files, rows, tables
from harness.checks import ids
from harness.server import expect, table_path
from harness.sketch import HOUR, MIB, Sketch, imagined
from harness.upkeep import EXPIRE, MANIFESTS, ORPHANS, QUIET, reachable, rewritten, run, snapshot_ids
from harness.waiting import wait_until

ON = {"table-expire.enabled": "true", "clean-orphan-file.enabled": "true"}


def plans(server, table):
    return server.status(table)["housekeeping"]


def wait_for_success(server, type_):
    return wait_until(lambda: server.jobs(type=type_, state="succeeded"), f"an automatic {type_}")[0]


def test_nothing_is_deleted_until_it_is_turned_on_and_not_paused(unstarted, disk):
    table = rewritten(disk.catalog)
    disk.backdate(table)
    disk.plant(table, "data/orphan.parquet")
    disk.age(table)
    sinter = unstarted.start()
    assert list(sinter.refresh(table)["housekeeping"].values()) == [{"enabled": False, "next-at": None}] * 3

    expect(sinter.post(f"{table_path(table)}/pause"), 200)
    sinter.config["table-defaults"] |= ON
    sinter.reload()
    assert sinter.refresh(table)["housekeeping"][EXPIRE]["next-at"]
    assert sinter.jobs() == []
    expect(sinter.post(f"{table_path(table)}/resume"), 200)

    assert {wait_for_success(sinter, type_)["trigger"] for type_ in (EXPIRE, ORPHANS)} == {"automatic"}
    disk.assert_tidy(table)
    before = plans(sinter, table)
    assert before[EXPIRE] == {"enabled": True, "next-at": None}
    assert plans(sinter.restart(), table) == before
    assert (len(sinter.jobs()), sinter.costs().loads) == (2, 0)


def test_expiry_starts_when_a_snapshot_comes_of_age_across_a_restart(unstarted):
    sketch = Sketch(unstarted, properties=QUIET | {"table-expire.enabled": "true", "snapshot.keep.duration": "720"})
    sketch.commit(sketch.written(1), age_seconds=720 * 60 - 3).commit(sketch.written(1), age_seconds=2 * HOUR)
    sketch.append(sketch.written(1))
    unstarted.start().refresh(sketch)

    job = wait_for_success(unstarted.restart(), EXPIRE)

    assert job["result"]["snapshots-expired"] == 1
    assert snapshot_ids(sketch.load()) == list(sketch.snapshots)[1:]
    assert plans(unstarted, sketch)[EXPIRE]["next-at"] > job["ended-at"]
    assert len(unstarted.jobs()) == 1


def test_a_commit_to_a_table_that_was_long_at_rest_leaves_its_readers_their_files(sinter, disk):
    table = rewritten(disk.catalog, 1, properties={"table-expire.enabled": "true"})
    disk.backdate(table)
    reader = table.scan()
    table.overwrite(tables.to_arrow(table, tables.simple_rows([1])))

    due = datetime.fromisoformat(sinter.refresh(table)["housekeeping"][EXPIRE]["next-at"])

    assert round(due.timestamp() * 1000) == table.snapshots()[1].timestamp_ms + HOUR * 1000 + 1
    assert sinter.jobs() == []
    assert reader.to_arrow()["id"].to_pylist() == [0]
    assert run(sinter, table, EXPIRE)["result"]["snapshots-expired"] == 1


def test_a_table_at_rest_is_not_listed_again(sinter, disk):
    table = rewritten(disk.catalog, 1, properties={"clean-orphan-file.enabled": "true"})

    def edit(metadata):
        for item in metadata["snapshots"] + metadata["snapshot-log"] + metadata["metadata-log"]:
            item["timestamp-ms"] = 1000
        metadata["last-updated-ms"] = 1000

    disk.edit(table, edit)
    sinter.refresh(table)
    wait_for_success(sinter, ORPHANS)
    assert plans(sinter, table)[ORPHANS] == {"enabled": True, "next-at": None}

    tables.append(table, tables.simple_rows([1]))
    assert sinter.refresh(table)["housekeeping"][ORPHANS]["next-at"]
    assert len(sinter.jobs()) == 1


def test_manifests_are_merged_once_they_pile_up(sinter):
    sketch = Sketch(sinter).append(imagined([128 * MIB] * 99), manifest_each=True)
    assert sinter.refresh(sketch)["housekeeping"][MANIFESTS] == {"enabled": True, "next-at": None}

    sinter.refresh(sketch.append(imagined([128 * MIB])))

    assert wait_for_success(sinter, MANIFESTS)["result"]["manifests-removed"] == 100
    assert len(files.manifests(sketch.load())) == 1
    assert plans(sinter, sketch)[MANIFESTS]["next-at"] is None


@pytest.mark.concurrent
def test_a_steady_stream_levels_off(sinter, disk):
    """Partitions fill and are left behind, so compaction alone would leave a manifest for each."""
    properties = ON | {
        "snapshot.keep.duration": "0s",
        "snapshot.keep.min-count": "3",
        "sinter.expire.min-age": "0s",
        "sinter.expire.interval": "0s",
        "sinter.manifests.trigger.count": "5",
        "self-optimizing.minor.trigger.file-count": "3",
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "3",
        "commit.retry.num-retries": "20",
        "commit.retry.min-wait-ms": "5",
    }
    table = rows.create(disk.catalog, partition=tables.BY_PART, properties=properties)

    def at_rest():
        status = sinter.refresh(table)
        due = [status["housekeeping"][type_]["next-at"] for type_ in (EXPIRE, MANIFESTS)]
        return status["status"] == "idle" and not any(due) and all(job["ended-at"] for job in sinter.jobs(limit=1000))

    for period in range(3):
        for id_ in range(18 * period, 18 * (period + 1)):
            rows.post(sinter, table, tables.simple_rows([id_], f"p{id_ // 3}"))
            rows.flush(sinter, table)
        wait_until(at_rest, "all maintenance to end")
        assert ids(table) == list(range(18 * (period + 1)))
        data = {str(tables.local(path)) for path in files.data_paths(table)}
        overhead = [size for path, size in disk.sizes(table).items() if path not in data]
        assert len(data) == 6 * (period + 1)
        assert (len(snapshot_ids(table)), disk.files(table)) == (3, reachable(table))
        # The two older snapshots may hold all the manifests that a merge has just replaced.
        assert len(files.manifests(table)) <= 6
        assert len(overhead) <= 36
        assert sum(overhead) < 160_000
    assert sinter.jobs(state="failed") == []
    assert sinter.jobs(type=MANIFESTS)
