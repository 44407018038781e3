"""Orphan removal deletes old files that nothing reaches, and nothing at all when it is in doubt."""

import pyarrow.parquet as pq
import pytest

from harness import edits, iceberg, rows, tables
from harness.checks import ids
from harness.tables import local
from harness.upkeep import ORPHANS, QUIET, failure, listed, plain, reachable, rejection, rewritten, run

FLINK_MANIFEST = f"metadata/{'a' * 32}-{'b' * 32}-00000-0-7-00001.avro"


def with_orphan(site, versions=2, **options):
    table = rewritten(site.catalog, versions, **options)
    orphan = site.plant(table, "data/orphan.parquet")
    site.age(table)
    return table, orphan


def assert_refused(server, site, table, words):
    before = site.files(table)
    assert words in failure(server, table, ORPHANS, force=True)
    assert site.files(table) == before


def test_only_old_unreached_visible_files_go(unstarted, site):
    columns = {"id": tables.SIMPLE["id"], "_p": tables.SIMPLE["part"]}
    table = tables.create(site.catalog, columns, {"_p": ("identity", "_p")}, properties=QUIET)
    for id_ in range(3):
        tables.append(table, [{"id": id_, "_p": "a"}])
    table.delete("id = 0")
    namesake = rewritten(site.catalog, 1, name="db.t_2")
    statistics = {"snapshot-id": table.current_snapshot().snapshot_id, "file-size-in-bytes": 5}
    statistics |= {"file-footer-size-in-bytes": 1, "blob-metadata": []}
    unlogged = plain(table.metadata.metadata_log[0].metadata_file)

    def edit(metadata):
        del metadata["metadata-log"][0]
        for key in ("statistics", "partition-statistics"):
            metadata[key] = [statistics | {"statistics-path": site.plant(table, f"metadata/{key}.bin")}]

    site.edit(table, edit)
    for name in ("_SUCCESS", "_hidden/x.parquet", "data/.x", "data/_p=a/_x", "metadata/version-hint.text"):
        site.plant(table, name)
    orphans = {site.plant(table, name) for name in ("data/_p=a/x.parquet", "metadata/x.avro", "top")} | {unlogged}
    site.age(table)
    site.age(namesake)
    site.plant(table, "data/young.parquet")
    before, others = site.sizes(table), site.files(namesake)
    sinter = unstarted.start()

    dry = run(sinter, table, ORPHANS, **{"dry-run": True})
    assert site.sizes(table) == before
    job = run(sinter, table, ORPHANS)

    assert listed(sinter, dry, "to-delete") == listed(sinter, job, "deleted") == {p: before[p] for p in orphans}
    assert dry["result"] == job["result"]
    assert job["result"]["bytes-removed"] == sum(before[path] for path in orphans)
    assert (site.files(table), site.files(namesake)) == (before.keys() - orphans, others)
    assert all(f"job {job['id']} deleted {path}" in sinter.log.replace("file://", "") for path in orphans)
    assert ids(table) == [1, 2]


def test_a_renamed_table_and_its_successor_share_a_location(unstarted, site):
    rewritten(site.catalog, 1)
    renamed = site.catalog.rename_table("db.t", "db.renamed")
    table, _ = with_orphan(site, versions=1)
    sinter = unstarted.start()

    assert_refused(sinter, site, table, "db.renamed keeps files")
    assert_refused(sinter, site, renamed, "db.t keeps files")
    site.catalog.drop_table("db.renamed")
    assert_refused(sinter, site, table, f"metadata of another table, {renamed.metadata.table_uuid}")


def test_another_table_inside_or_a_copy(unstarted, site):
    table, orphan = with_orphan(site, versions=1)
    sinter = unstarted.start()
    site.catalog.register_table("db.copy", table.metadata_location)
    assert_refused(sinter, site, table, "db.copy has this table's UUID")
    site.catalog.drop_table("db.copy")

    guest = tables.create(site.catalog, name="db.guest", properties={"write.data.path": f"{table.location()}/guest"})
    sinter.refresh(guest)
    assert_refused(sinter, site, table, "db.guest keeps files")
    site.catalog.drop_table("db.guest")

    inner = site.catalog.create_table("db.inner", table.schema(), location=f"{table.location()}/inner")
    assert_refused(sinter, site, table, "db.inner keeps files")
    site.catalog.drop_table("db.inner")
    assert_refused(sinter, site, table, "metadata of another table")

    site.delete(inner.metadata_location)
    assert listed(sinter, run(sinter, table, ORPHANS), "deleted").keys() == {orphan}


def test_a_location_in_another_tables_data_folder_or_around_sinters_own_files(sinter, disk):
    outer = rewritten(disk.catalog, 1)
    sinter.refresh(outer)
    inner = disk.catalog.create_table("db.inner", outer.schema(), location=f"{outer.location()}/data")
    disk.age(outer)
    assert_refused(sinter, disk, inner, "db.t keeps files")

    around = disk.catalog.create_table("db.around", outer.schema(), location=f"file://{sinter.data_dir}")
    assert "Sinter keeps its own files" in failure(sinter, around, ORPHANS, force=True)


def test_commits_through_another_catalog_stop_it_and_a_failed_commit_does_not(unstarted, site):
    table = rewritten(site.catalog, 1)
    known, before = table.metadata_location, site.files(table)
    tables.append(table, tables.simple_rows([1]))
    first = site.files(table) - before
    tables.append(table, tables.simple_rows([2]))
    second = table.metadata_location
    edits.point_at(table, known)
    site.age(table)
    sinter = unstarted.start()

    assert_refused(sinter, site, table, f"{second} is of commits")
    tables.set_properties(table, {"has": "gone its own way"})
    assert_refused(sinter, site, table, f"{second} is of commits")

    site.delete(second)
    assert first < listed(sinter, run(sinter, table, ORPHANS, force=True), "deleted").keys()
    site.assert_tidy(table)


def test_the_files_of_a_fresh_view_are_kept(sinter, disk):
    table = rows.create(disk.catalog)
    rows.post_ids(sinter, table, [1])
    view = iceberg.fresh_client(sinter).load_table("db.t")
    disk.age(table)

    assert run(sinter, table, ORPHANS, force=True)["result"]["files-removed"] == 0

    assert iceberg.ids(view) == [1]


def test_a_missing_or_unreadable_live_file_stops_it(unstarted, site):
    table, _ = with_orphan(site)
    sinter = unstarted.start()
    first = table.snapshots()[0]
    [task] = table.scan(snapshot_id=first.snapshot_id).plan_files()

    site.delete(task.file.file_path)
    assert_refused(sinter, site, table, f"{task.file.file_path}, which the listing")
    site.write(first.manifest_list, b"damaged")
    assert_refused(sinter, site, table, first.manifest_list)


def test_links_are_not_followed_and_hide_no_live_file(sinter, disk, tmp_path):
    table, orphan = with_orphan(disk, versions=1)
    folder = local(table.location())
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/precious").write_text("precious")
    (folder / "data/out").symlink_to(tmp_path / "outside")
    (tmp_path / "alias").symlink_to(folder)
    pq.write_table(tables.to_arrow(table, tables.simple_rows([7])), folder / "data/aliased.parquet")
    table.add_files([f"file://{tmp_path}/alias/data/aliased.parquet"])
    edits.point_at(table, table.metadata_location.replace(str(folder), f"{tmp_path}/alias"))
    disk.age(table)

    assert listed(sinter, run(sinter, table, ORPHANS), "deleted").keys() == {orphan}

    assert (tmp_path / "outside/precious").exists()
    assert ids(table) == [0, 7]


def test_the_age_and_the_share_are_limited(sinter, disk):
    table = rewritten(disk.catalog, 1, properties={"clean-orphan-file.min-existing-time-minutes": "5"})
    orphans = {disk.plant(table, f"data/{index}.parquet") for index in range(10)}
    for index in range(10):
        disk.plant(table, f"data/.{index}.parquet.crc")
    disk.age(table, days=0.9)
    assert "24h at least" in rejection(sinter, table, ORPHANS, force=True, **{"older-than": "23h"})
    assert run(sinter, table, ORPHANS)["result"]["files-removed"] == 0
    disk.age(table, days=2)
    tables.set_properties(table, {"clean-orphan-file.min-existing-time-minutes": "2160"})
    assert "below the table's own" in rejection(sinter, table, ORPHANS, **{"older-than": "25h"})

    assert "sinter.orphans.max-share" in failure(sinter, table, ORPHANS)
    dry = run(sinter, table, ORPHANS, **{"dry-run": True})
    assert "sinter.orphans.max-share" in dry["result"]["warning"]
    assert listed(sinter, dry, "to-delete").keys() == orphans <= disk.files(table)

    run(sinter, table, ORPHANS, force=True)
    disk.assert_tidy(table)
    tables.set_properties(table, {"gc.enabled": "false"})
    assert_refused(sinter, disk, table, "gc.enabled")


def test_what_flink_has_yet_to_commit_is_kept(unstarted, site):
    table = rewritten(site.catalog, 1)
    committed = table.metadata_location
    tables.append(table, tables.simple_rows([5]))
    snapshot = table.current_snapshot()
    manifest = snapshot.manifests(table.io)[0]
    pending = {site.plant(table, FLINK_MANIFEST, site.read(manifest.manifest_path))}
    pending |= {plain(entry.data_file.file_path) for entry in manifest.fetch_manifest_entry(table.io)}
    edits.point_at(table, committed)
    site.age(table)

    run(unstarted.start(), table, ORPHANS, force=True)

    assert site.files(table) - reachable(table) == pending
    site.plant(table, FLINK_MANIFEST, b"damaged")
    site.age(table)
    assert_refused(unstarted, site, table, "Flink")


@pytest.mark.concurrent
def test_the_outputs_of_a_running_job_are_kept(unstarted, disk):
    table = tables.fragmented(disk.catalog, files=2, properties=QUIET)
    gate = unstarted.gate("job.intent")
    compaction = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    disk.age(table)
    assert disk.files(table) - reachable(table)

    assert run(unstarted, table, ORPHANS, force=True)["result"]["files-removed"] == 0

    gate.open()
    assert unstarted.wait_for_job(compaction)["state"] == "succeeded"
    assert ids(table) == [0, 1, 2, 3]


@pytest.mark.parametrize("point", ["job.listed", "job.planned"])
def test_a_commit_in_the_middle_may_take_an_old_file_in(unstarted, disk, point):
    table, orphan = with_orphan(disk, versions=1)
    imported = local(table.location()) / "data/imported.parquet"
    pq.write_table(tables.to_arrow(table, tables.simple_rows([7])), imported)
    disk.age(table)
    gate = unstarted.gate(point)
    job = unstarted.start(gate.fault).submit(table, type=ORPHANS)
    gate.wait_until_reached()
    table.add_files([str(imported)])
    tables.append(table, tables.simple_rows([8]))
    gate.open()

    assert listed(unstarted, unstarted.wait_for_job(job), "deleted").keys() == {orphan}

    assert ids(table) == [0, 7, 8]
    disk.assert_tidy(table)


def test_a_crash_while_deleting(unstarted, disk):
    table, _ = with_orphan(disk)
    disk.plant(table, "data/second.parquet")
    disk.age(table)
    gate = unstarted.gate("job.started")
    job = unstarted.start([gate.fault, "storage.remove=kill@2"]).submit(table, type=ORPHANS)
    gate.open()
    unstarted.wait_until_killed()
    assert len(disk.files(table) - reachable(table)) == 1

    assert unstarted.start().wait_for_job(job)["state"] == "succeeded"

    assert ids(table) == [1]
    disk.assert_tidy(table)
