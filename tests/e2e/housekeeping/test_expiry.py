"""Snapshot expiry: what is kept, what is deleted, and what may happen meanwhile."""

from contextlib import closing

import pytest
from pyiceberg.manifest import DataFile

from harness import edits, iceberg, queries, rows, tables
from harness.checks import ids
from harness.proxy import FaultProxy, answer, drop
from harness.server import expect, table_path
from harness.sketch import File, Sketch
from harness.upkeep import (
    DAY_MS,
    EVERYTHING,
    EXPIRE,
    MANIFESTS,
    QUIET,
    attempt,
    failure,
    listed,
    plain,
    reachable,
    rejection,
    rewritten,
    run,
    snapshot_ids,
)
from harness.waiting import wait_until


def ids_at(table, snapshot_id):
    return sorted(table.refresh().scan(snapshot_id=snapshot_id).to_arrow()["id"].to_pylist())


def tag(table, snapshot_id, name="kept", **retention):
    table.refresh().manage_snapshots().create_tag(snapshot_id, name, **retention).commit()


def add_again(table, file, path):
    """Commits the file that `file` describes under that path."""
    members = ("content", "file_format", "partition", "record_count", "file_size_in_bytes")
    entry = DataFile.from_args(file_path=path, **{member: getattr(file, member) for member in members})
    entry.spec_id = table.spec().spec_id
    with table.refresh().transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(entry)


def held_at(server, table, point, **fields):
    gate = server.gate(point, hit=1)
    job = server.start(gate.fault).submit(table, type=EXPIRE, **fields)
    gate.wait_until_reached()
    return gate, job


def test_a_tag_a_second_branch_and_a_file_that_came_back(unstarted, site):
    table = rewritten(site.catalog, versions=4)
    history = snapshot_ids(table)
    tagged, branched = history[0], history[2]
    [returning] = table.scan(snapshot_id=history[4]).plan_files()
    tag(table, tagged)
    table.manage_snapshots().create_branch(branched, "second").commit()
    table.append(tables.to_arrow(table, tables.simple_rows([10])), branch="second")
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(returning.file)
    table.append(tables.to_arrow(table, tables.simple_rows([20])))
    table.delete("id = 20")
    site.backdate(table)
    heads = {name: ref.snapshot_id for name, ref in table.refs().items()}
    before, count = site.sizes(table), len(table.snapshots())
    sinter = unstarted.start()

    dry = run(sinter, table, EXPIRE, **{"dry-run": True})
    assert site.sizes(table) == before
    job = run(sinter, table, EXPIRE)

    deleted = {path: before[path] for path in before.keys() - site.files(table)}
    assert listed(sinter, dry, "to-delete") == listed(sinter, job, "deleted") == deleted
    totals = {"snapshots-expired": count - 3, "files-removed": len(deleted), "bytes-removed": sum(deleted.values())}
    assert dry["result"] == job["result"] == totals | {"refs-removed": 0, "snapshot-ids": []}
    assert sum(path.endswith(".parquet") for path in deleted) == 1
    assert all(f"job {job['id']} deleted {path}" in sinter.log.replace("file://", "") for path in deleted)
    assert sinter.metric("sinter_deleted_files_total", type=EXPIRE) == len(deleted)
    assert {name: ids_at(table, id_) for name, id_ in heads.items()} == {"main": [2, 3], "kept": [0], "second": [1, 10]}
    assert set(snapshot_ids(table)) == set(heads.values())
    site.assert_tidy(table)


def test_a_file_that_came_back_under_another_path(sinter, disk, tmp_path):
    table = rewritten(disk.catalog, versions=4)
    files = [task.file for id_ in snapshot_ids(table)[:-1] for task in table.scan(snapshot_id=id_).plan_files()]
    folder = plain(table.location())
    (tmp_path / "link").symlink_to(folder)
    for file, spelling in zip(files, (f"file:{folder}", f"file://{folder}/", f"{tmp_path}/link"), strict=True):
        add_again(table, file, plain(file.file_path).replace(folder, spelling))
    # Now the expiring manifests have both paths of each file.
    run(sinter, table, MANIFESTS)

    job = run(sinter, table, EXPIRE, **EVERYTHING)

    assert {path.rpartition(".")[2] for path in listed(sinter, job, "deleted")} == {"avro"}
    assert ids(table) == [0, 1, 2, 3]


def test_on_request_imported_files_go_unless_another_table_has_them_or_they_are_out_of_reach(unstarted, site):
    table, lender = rewritten(site.catalog, 1), rewritten(site.catalog, 1, name="db.t_2")
    [task] = lender.scan().plan_files()
    unclaimed = f"{table.location()}_3/unclaimed.parquet"
    site.write(unclaimed, site.read(task.file.file_path))
    for path in (task.file.file_path, unclaimed, "tape://archive/old.parquet"):
        add_again(table, task.file, path)
    table.delete()
    tables.set_properties(table, {"sinter.expire.delete-imported": "true"})
    sinter = unstarted.start()
    sinter.refresh(lender)

    job = run(sinter, table, EXPIRE, **EVERYTHING)

    assert "kept 1 file that another table has; 1 file outside the table's folders" in job["result"]["warning"]
    assert plain(unclaimed) in listed(sinter, job, "deleted")
    assert len(listed(sinter, job, "to-delete")) == 1
    assert ids(lender) == [0]
    assert "warning" not in run(sinter, table, EXPIRE, **EVERYTHING)["result"]
    site.assert_tidy(table)


def test_an_unreadable_manifest_that_remains_stops_everything(unstarted, site):
    table = rewritten(site.catalog)
    tag(table, snapshot_ids(table)[0])
    manifest = table.snapshots()[0].manifests(table.io)[0].manifest_path
    site.write(manifest, site.read(manifest)[:-20])
    before = site.files(table)

    assert manifest in failure(unstarted.start(), table, EXPIRE, **EVERYTHING)

    assert site.files(table) == before


def test_a_lost_manifest_list_of_an_expired_snapshot_does_not(sinter, disk):
    table = rewritten(disk.catalog)
    disk.delete(table.snapshots()[0].manifest_list)

    assert "could not be read" in run(sinter, table, EXPIRE, **EVERYTHING)["result"]["warning"]

    assert (len(snapshot_ids(table)), ids(table)) == (1, [2])


def test_statistics_go_with_their_snapshots_and_old_metadata_by_its_property(sinter, disk):
    properties = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "9"}
    table = rewritten(disk.catalog, versions=2, properties=properties)
    first, _, last = snapshot_ids(table)
    paths = {name: disk.plant(table, f"metadata/{name}.stats") for name in ("old", "shared", "new")}

    def entry(id_, name):
        sizes = {"file-size-in-bytes": 5, "file-footer-size-in-bytes": 1, "blob-metadata": []}
        return {"snapshot-id": id_, "statistics-path": paths[name], **sizes}

    def edit(metadata):
        metadata["statistics"] = [entry(first, "shared"), entry(last, "shared")]
        metadata["partition-statistics"] = [entry(first, "old"), entry(last, "new")]
        metadata["properties"]["write.metadata.previous-versions-max"] = "1"

    disk.edit(table, edit)

    run(sinter, table, EXPIRE, **EVERYTHING)

    assert {name for name, path in paths.items() if path in disk.files(table)} == {"shared", "new"}
    assert sum(path.endswith(".json") for path in disk.files(table)) == 2
    disk.assert_tidy(table)


def test_what_needs_force_and_what_is_refused(sinter, disk):
    properties = {"history.expire.max-snapshot-age-ms": str(2 * DAY_MS), "history.expire.min-snapshots-to-keep": "2"}
    table = rewritten(disk.catalog, properties=properties)
    disk.backdate(table, days=1)
    refusals = [
        ({"older-than": "30min"}, "under 1h"),
        ({"older-than": "12h"}, "below the table's own 2d"),
        ({"retain-last": 1}, "below the table's own 2"),
        ({"retain-last": 0, "force": True}, "retain-last"),
        ({"older-than": 5, "force": True}, "not a duration"),
        ({"dry_run": True}, "dry_run"),
        ({"force": "yes"}, "force"),
    ]
    for fields, words in refusals:
        assert words in rejection(sinter, table, EXPIRE, **fields)
    assert run(sinter, table, EXPIRE)["result"]["snapshots-expired"] == 0

    tables.set_properties(table, {"gc.enabled": "false"})
    assert "gc.enabled" in failure(sinter, table, EXPIRE, **EVERYTHING)
    tables.set_properties(table, {"gc.enabled": "true"})
    copy = disk.catalog.register_table("db.copy", table.metadata_location)
    sinter.refresh(copy)
    assert "db.copy has this table's UUID" in failure(sinter, table, EXPIRE, **EVERYTHING)
    assert len(snapshot_ids(table)) == 5

    disk.catalog.drop_table("db.copy")
    assert run(sinter, table, EXPIRE, **EVERYTHING)["result"]["snapshots-expired"] == 3


def test_an_observed_table_allows_only_a_dry_run(unstarted, disk):
    table = rewritten(disk.catalog, properties={"table-expire.enabled": "true"})
    disk.backdate(table)
    unstarted.flags.append("--observe")
    sinter = unstarted.start()

    expect(sinter.post(f"{table_path(table)}/jobs", json={"type": EXPIRE}), 409)

    assert run(sinter, table, EXPIRE, **{"dry-run": True})["result"]["snapshots-expired"] == 4
    assert (len(sinter.jobs()), len(snapshot_ids(table))) == (1, 5)


def test_a_streaming_writer_finds_its_last_commit(sinter, disk):
    table = tables.create(disk.catalog, properties=QUIET)
    flink = {"flink.job-id": "j", "flink.max-committed-checkpoint-id": "1"}
    for id_, summary in enumerate([flink, {}, flink, {}, {}]):
        table.append(tables.to_arrow(table, tables.simple_rows([id_])), snapshot_properties=summary)
    history = snapshot_ids(table)
    disk.backdate(table, days=6)

    run(sinter, table, EXPIRE)
    assert snapshot_ids(table) == history[2:]

    tables.set_properties(table, {"snapshot.keep.flink.checkpoint-retention": "5d"})
    run(sinter, table, EXPIRE)
    assert snapshot_ids(table) == history[4:]


def test_rows_that_a_replace_holds_stay_held(sinter, disk):
    table = rewritten(disk.catalog, versions=1, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [7])

    def begin_anew(metadata):
        del metadata["current-snapshot-id"], metadata["refs"]

    disk.edit(table, begin_anew)
    for id_ in (1, 2):
        tables.append(table, tables.simple_rows([id_]))

    assert run(sinter, table, EXPIRE, **EVERYTHING)["result"]["snapshots-expired"] == 1

    assert rows.held_code(sinter, table) == "table-replaced"
    assert ids(table) == [1, 2]


@pytest.mark.concurrent
def test_the_snapshots_of_a_running_job_and_query_are_kept(unstarted, disk):
    table = tables.fragmented(disk.catalog, files=2, properties=QUIET)
    gate = unstarted.gate("job.rewritten", hit=1)
    sinter = unstarted.start(gate.fault)
    queried = snapshot_ids(table)[-1]
    with closing(queries.begin(sinter, "SELECT * FROM db.t, range(1000000000000000)")) as query:
        assert query.getresponse().status == 200
        tables.append(table, tables.simple_rows([4]))
        tables.append(table, tables.simple_rows([5]))
        compaction = sinter.submit(table)
        gate.wait_until_reached()
        tables.append(table, tables.simple_rows([6]))
        tables.append(table, tables.simple_rows([7]))
        since_plan = snapshot_ids(table)[-3:]

        run(sinter, table, EXPIRE, **EVERYTHING)

        assert snapshot_ids(table) == [queried, *since_plan]
    gate.open()
    assert sinter.wait_for_job(compaction)["state"] == "succeeded"
    wait_until(lambda: run(sinter, table, EXPIRE, **EVERYTHING) and len(snapshot_ids(table)) == 1, "the pins to go")
    assert ids(table) == list(range(8))
    disk.assert_tidy(table)


@pytest.mark.concurrent
def test_files_outlast_a_query_that_loaded_just_before_the_commit(unstarted, disk):
    table = rewritten(disk.catalog, versions=1)
    old_files = {path for path in reachable(table) if path.endswith(".parquet")}
    gate = unstarted.gate("catalog.commit", hit=1)
    sinter = unstarted.start(gate.fault)
    table.overwrite(tables.to_arrow(table, tables.simple_rows([1])))
    job = sinter.submit(table, type=EXPIRE, **EVERYTHING)
    gate.wait_until_reached()
    newest = table.metadata_location
    # This lets the query load the doomed snapshot after the job's last look at the pins.
    edits.point_at(table, table.metadata.metadata_log[-1].metadata_file)
    with closing(queries.begin(sinter, "SELECT * FROM db.t, range(1000000000000000)")) as query:
        assert query.getresponse().status == 200
        edits.point_at(table, newest)
        gate.open()
        wait_until(lambda: len(snapshot_ids(table)) == 1, "the commit")
        run(sinter, rewritten(disk.catalog, name="db.other"), EXPIRE, **EVERYTHING)
        assert sinter.job(job["id"])["state"] == "running"
        assert old_files < disk.files(table)
    assert sinter.wait_for_job(job)["state"] == "succeeded"
    disk.assert_tidy(table)


@pytest.mark.parametrize("point", ["job.planned", "job.intent"])
def test_a_new_tag_and_a_commit_in_the_middle(unstarted, site, point):
    table = rewritten(site.catalog)
    first = snapshot_ids(table)[0]
    gate, job = held_at(unstarted, table, point, **EVERYTHING)
    tag(table, first)
    if point == "job.planned":
        tables.append(table, tables.simple_rows([9]))
    gate.open()

    assert unstarted.wait_for_job(job)["result"]["snapshots-expired"] == 3

    assert ids_at(table, first) == [0]
    assert ids(table) == ([2, 9] if point == "job.planned" else [2])
    site.assert_tidy(table)


@pytest.mark.parametrize("point", ["job.intent", "job.committed"])
def test_a_tag_through_sinters_own_rest_routes_is_kept_or_refused(unstarted, disk, point):
    table = rewritten(disk.catalog)
    first = snapshot_ids(table)[0]
    gate, job = held_at(unstarted, table, point, **EVERYTHING)
    ref = {"action": "set-snapshot-ref", "ref-name": "late", "type": "tag", "snapshot-id": first}
    expect(iceberg.commit(unstarted, ref), 200 if point == "job.intent" else 400)
    tables.append(iceberg.client(unstarted).load_table("db.t"), tables.simple_rows([9]))
    gate.open()

    assert unstarted.wait_for_job(job)["state"] == "succeeded"

    contents = {name: ids_at(table, ref.snapshot_id) for name, ref in table.refresh().refs().items()}
    assert contents == {"main": [2, 9]} | ({"late": [0]} if point == "job.intent" else {})
    disk.assert_tidy(table)


def test_a_file_that_is_added_again_after_the_commit_is_kept(unstarted, disk):
    table = rewritten(disk.catalog)
    [task] = table.scan(snapshot_id=snapshot_ids(table)[0]).plan_files()
    gate, job = held_at(unstarted, table, "job.committed", **EVERYTHING)
    assert plain(task.file.file_path) in listed(unstarted, job, "to-delete")
    with table.refresh().transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(task.file)
    gate.open()

    assert unstarted.wait_for_job(job)["state"] == "succeeded"

    assert ids(table) == [0, 2]
    assert listed(unstarted, job, "to-delete") == {}
    disk.assert_tidy(table)


@pytest.mark.parametrize("fault", ["job.intent=kill", "catalog.committed=kill", "storage.remove=kill"])
def test_a_crash_loses_neither_data_nor_the_list(unstarted, site, fault):
    table = rewritten(site.catalog)
    if fault.startswith("storage"):  # S3 takes all the files in one request.
        fault += "@1" if table.location().startswith("s3:") else "@4"
    gate = unstarted.gate("job.started")
    job = unstarted.start([gate.fault, fault]).submit(table, type=EXPIRE, **EVERYTHING)
    before = site.files(table)
    gate.open()
    unstarted.wait_until_killed()
    assert reachable(table) <= site.files(table)

    result = unstarted.start().wait_for_job(job)["result"]

    assert (result["snapshots-expired"], result["files-removed"]) == (4, len(before - site.files(table)))
    assert ids(table) == [2]
    assert site.files(table) - reachable(table) == set()


def test_a_long_list_goes_on_after_a_crash_between_two_batches(unstarted, disk):
    sketch = Sketch(unstarted, properties=QUIET)
    old = [File(disk.plant(sketch.publish().load(), "data/0"), "a", 5, 1)]
    for number in range(1, 4500):
        old.append(old[0]._replace(path=old[0].path[:-1] + str(number)))
        tables.local(old[-1].path).hardlink_to(old[0].path)
    table = sketch.commit(old).commit(sketch.written(1), set(old)).publish().load()
    gate = unstarted.gate("job.started")
    job = unstarted.start([gate.fault, "job.deleted=kill"]).submit(table, type=EXPIRE, **EVERYTHING)
    gate.open()
    unstarted.wait_until_killed()
    assert len({file.path for file in old} & disk.files(table)) == 500

    assert unstarted.start().wait_for_job(job)["result"]["files-removed"] == 4502

    assert sum("/t/data/" in path for path in disk.files(table)) == 1
    assert ids(table) == [0]


def test_a_lost_reply_is_settled_and_the_next_run_deletes_what_one_could_not(unstarted, disk):
    table = rewritten(disk.catalog)
    sinter = unstarted.start(["catalog.committed=fail@1", "storage.remove=fail@2"])

    job = attempt(sinter, table, EXPIRE, **EVERYTHING)
    assert "1 file could not be deleted" in job["error"]
    assert job["result"]["snapshots-expired"] == 4
    assert listed(sinter, job, "to-delete").keys() == disk.files(table) - reachable(table)

    assert run(sinter, table, EXPIRE)["result"]["files-removed"] == 1
    disk.assert_tidy(table)


@pytest.mark.parametrize("point", ["job.planned", "job.committed"])
def test_an_expiry_plans_anew_after_an_outage_of_its_catalog(rest_lake, disk, point):
    table = rewritten(rest_lake.catalog, properties={"sinter.expire.rest-delay": "0s"})
    gate = rest_lake.sinter.gate(point, hit=1)
    sinter = rest_lake.sinter.start(gate.fault)
    job = sinter.submit(table, type=EXPIRE, **EVERYTHING)
    gate.wait_until_reached()
    before = disk.files(table)

    rest_lake.proxy.on(None, "", drop())
    gate.open()
    wait_until(lambda: f"job {job['id']} waits for its catalog" in sinter.log, "the job to meet the outage")
    assert disk.files(table) == before
    rest_lake.proxy.heal()

    job = sinter.wait_for_job(job)
    assert (job["state"], job["result"]["snapshots-expired"]) == ("succeeded", 4), job
    assert ids(table) == [2]
    assert {path for path in disk.files(table) if not path.endswith(".crc")} == reachable(table)


def test_on_a_rest_catalog_only_what_the_catalog_shows_gone_is_deleted(rest_lake, rest_server, disk):
    table = rewritten(rest_lake.catalog, properties={"sinter.expire.rest-delay": "200ms"})
    first = snapshot_ids(table)[0]
    tag(table, first)
    with closing(FaultProxy(rest_server.url)) as proxy:
        rest_lake.properties["uri"] = proxy.url
        sinter = rest_lake.sinter.start()
        before = disk.files(table)
        proxy.on("POST", "/tables/t$", answer(200, "{}"), times=1)

        assert "still shows 3" in failure(sinter, table, EXPIRE, **EVERYTHING)
        assert disk.files(table) == before

        proxy.on("POST", "/tables/t$", answer(503, applied=True), times=1)
        assert run(sinter, table, EXPIRE, **EVERYTHING)["result"]["snapshots-expired"] == 3
    assert (ids_at(table, first), ids(table)) == ([0], [2])
    assert {path for path in disk.files(table) if not path.endswith(".crc")} == reachable(table)
