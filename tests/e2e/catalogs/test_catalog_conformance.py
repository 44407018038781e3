"""What every kind of catalog must do alike."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.exceptions import CommitFailedException

from harness import files, rows, tables
from harness.checks import assert_compaction_keeps_rows, assert_no_unreferenced, ids
from harness.server import expect, table_path
from harness.waiting import wait_until

NAMESPACES = "/api/v1/catalogs/default/namespaces"


@pytest.fixture(params=["sqlite", "postgres", pytest.param("rest", marks=pytest.mark.spark)])
def lake(request):
    return request.getfixturevalue(f"{request.param}_lake")


def operations(table):
    return [snapshot.summary.operation.value for snapshot in table.refresh().snapshots()]


def held_job(lake, table):
    """A compaction whose commit is about to be sent, with the gate that holds it."""
    gate = lake.sinter.gate("catalog.commit", hit=1)
    job = lake.sinter.start(gate.fault).submit(table)
    gate.wait_until_reached()
    return job, gate


def test_listing_and_discovery(lake):
    namespaces = [("db",), ("db", "inner"), ("db", "inner", "most"), ("empty",)]
    names = [("db", "a"), ("db", "b"), ("db", "c"), ("db", "inner", "most", "a")]
    for namespace in namespaces[1:]:
        lake.catalog.create_namespace(namespace)
    for name in reversed(names):
        tables.create(lake.catalog, name=name)
    lake.sinter.config["discovery-interval"] = "200ms"
    sinter = lake.sinter.start()

    def known():
        return sorted((*table["namespace"], table["table"]) for table in sinter.tables())

    assert sinter.listed(NAMESPACES, "namespaces", limit=3) == list(map(list, namespaces))
    assert [table["table"] for table in sinter.listed(f"{NAMESPACES}/db/tables", "tables", limit=2)] == ["a", "b", "c"]
    assert sinter.listed(f"{NAMESPACES}/empty/tables", "tables") == []
    assert expect(sinter.get(f"{NAMESPACES}/absent/tables"), 404)["error"]["type"] == "NoSuchNamespace"
    wait_until(lambda: known() == names, "discovery")
    lake.catalog.drop_table("db.a")
    lake.catalog.rename_table("db.b", "db.z")
    wait_until(lambda: known() == [*names[2:], ("db", "z")], "the drop and the rename")


def test_loading(lake):
    table = tables.fragmented(lake.catalog, files=1)
    sinter = lake.sinter.start()

    for path in map(table_path, ["db.absent", "absent.t", "db.t.t"]):
        assert expect(sinter.get(path), 404)["error"]["type"] == "NoSuchTable"
    assert sinter.get(table_path("db.t") + "%FF").status_code == 404
    assert rows.queried_ids(sinter) == [0, 1]
    loads = sinter.costs().loads
    assert rows.queried_ids(sinter) == [0, 1]
    assert sinter.costs().loads == loads

    tables.append(table, tables.simple_rows([2]))
    sinter.notify(table)
    assert sinter.wait_until_seen(table, table.current_snapshot().snapshot_id)["data-files"] == 2
    assert rows.queried_ids(sinter) == [0, 1, 2]


def test_a_missing_metadata_file_is_not_a_missing_table(lake):
    table = tables.create(lake.catalog)
    path = tables.local(table.metadata_location)
    hidden = path.rename(path.with_suffix(".hidden"))
    try:
        assert lake.sinter.start().status(table)["evaluation"]["reason-code"] == "unreadable-metadata"
    finally:
        hidden.rename(path)
    assert lake.sinter.refresh(table)["status"] == "idle"


@pytest.mark.parametrize("version", [1, 2])
def test_flush_and_compaction_under_an_awkward_name(lake, pyiceberg, version):
    name = ("db", "in ner", "it's größe+100%")
    lake.catalog.create_namespace(name[:-1])
    table = rows.create(lake.catalog, name=name, version=version)
    sinter = lake.sinter.start()

    for batch in ([1, 2], [3]):
        rows.post_ids(sinter, table, batch)
        rows.flush(sinter, table)
    table.refresh().manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()
    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert ids(table) == [1, 2, 3]
    assert set(table.refs()) == {"main", "kept"}
    assert rows.MARKS in table.properties
    assert_no_unreferenced(table)


def test_a_commit_that_loses_to_an_append_is_rebased(lake):
    table = tables.fragmented(lake.catalog)
    job, gate = held_job(lake, table)

    tables.append(table, tables.simple_rows([6]))
    gate.open()

    assert lake.sinter.wait_for_job(job)["state"] == "succeeded"
    assert lake.sinter.metric("sinter_commits_total", result="conflict") == 1
    assert (ids(table), len(files.data_files(table))) == (list(range(7)), 2)
    assert_no_unreferenced(table)


def test_a_commit_never_reaches_a_namesake(lake):
    job, gate = held_job(lake, tables.fragmented(lake.catalog))

    lake.catalog.drop_table("db.t")
    namesake = tables.create(lake.catalog)
    gate.open()

    assert lake.sinter.wait_for_job(job)["state"] == "failed"
    assert operations(namesake) == []


@pytest.mark.parametrize("fault", ["catalog.commit=fail@1", "catalog.committed=fail@1", "catalog.committed=kill"])
def test_a_commit_without_a_reply_lands_once(lake, fault):
    table = tables.fragmented(lake.catalog)
    gate = lake.sinter.gate("job.started")
    sinter = lake.sinter.start([fault, gate.fault])

    job = sinter.submit(table)
    gate.open()
    if fault.endswith("kill"):
        sinter.wait_until_killed()
        sinter.start()

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    assert (ids(table), operations(table).count("replace")) == (list(range(6)), 1)
    assert_no_unreferenced(table)


@pytest.mark.concurrent
def test_no_commit_is_lost_among_racing_writers(lake):
    def append_all():
        mine = lake.catalog.load_table("db.t")
        waiting = list(range(100, 108))
        while waiting:
            try:
                tables.append(mine.refresh(), tables.simple_rows(waiting[:1]))
                waiting.pop(0)
            except CommitFailedException:
                continue

    table = rows.create(lake.catalog, properties={"commit.retry.num-retries": "50", "commit.retry.min-wait-ms": "5"})
    sinter = lake.sinter.start()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(append_all)
        for id_ in range(6):
            rows.post_ids(sinter, table, [id_])
            compaction = sinter.submit(table)
            rows.flush(sinter, table)
            assert sinter.wait_for_job(compaction)["state"] == "succeeded"
        writer.result()

    assert ids(table) == rows.queried_ids(sinter) == [*range(6), *range(100, 108)]
