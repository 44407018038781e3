"""Files that are not a table's own to delete: those that another table reaches, and imported ones."""

import os

import pyarrow.parquet as pq
import pytest

from harness import edits, files, iceberg, tables
from harness.checks import ids
from harness.rest import iceberg_error
from harness.server import expect
from harness.sketch import MIB, Sketch, imagined
from harness.upkeep import EVERYTHING, EXPIRE, ORPHANS, QUIET, attempt, failure, listed, plain, run
from harness.waiting import wait_until

ROWS = list(range(6))


def lender(catalog, name="db.a"):
    return tables.fragmented(catalog, name=name, properties=QUIET)


def empty(catalog, name="db.b", **properties):
    return tables.create(catalog, name=name, properties=QUIET | properties)


def paths_of(table):
    return sorted(task.file.file_path for task in table.refresh().scan().plan_files())


def import_files(table, imported, **options):
    """What `add_files` commits. PyIceberg's own refuses files that have field ids."""
    with table.refresh().transaction() as transaction, transaction.update_snapshot(**options).fast_append() as commit:
        for file in imported:
            commit.append_data_file(file)


def data_files(table):
    return [task.file for task in table.refresh().scan().plan_files()]


def borrower(catalog, source, **options):
    table = empty(catalog, **options)
    import_files(table, data_files(source))
    return table


def write_plain_files(table, folder, count=3):
    """Parquet files without field ids, as a user has them before an import. Their ids count from 0."""
    paths = []
    for index in range(count):
        rows = tables.to_arrow(table, tables.simple_rows([2 * index, 2 * index + 1]))
        paths.append(folder(index) / f"{index}.parquet")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows.from_pylist(rows.to_pylist()), paths[-1])
    return [str(path) for path in paths]


def compact_and_expire(sinter, table):
    sinter.compact(table)
    return run(sinter, table, EXPIRE, **EVERYTHING)


def purge(sinter, name):
    return sinter.request("DELETE", f"{iceberg.BASE}/namespaces/db/tables/{name}?purgeRequested=true")


def add_bystanders(sinter, count):
    """More names for one empty table, which make the catalog too large to be listed for each job."""
    table = empty(sinter.catalog, "db.bystander")
    copies = """
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
        INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)
        SELECT 'default', 'db', 'bystander_' || i, ? FROM n"""
    files.catalog_sql(table, copies, count, table.metadata_location)
    run(sinter, empty(sinter.catalog, "db.lister"), ORPHANS)


@pytest.mark.parametrize("told", ["never", "before the import", "after it", "before a restart"])
def test_expiry_keeps_what_another_table_has_imported(unstarted, site, told):
    a, b = lender(site.catalog), empty(site.catalog)
    sinter = unstarted.start()
    if told == "before the import":
        sinter.refresh(b)
    import_files(b, data_files(a))
    shared = set(map(plain, paths_of(a)))
    if told in ("after it", "before a restart"):
        sinter.refresh(b)
    if told == "before a restart":
        sinter.restart()
    sinter.compact(a)

    dry = run(sinter, a, EXPIRE, **EVERYTHING, **{"dry-run": True})
    job = run(sinter, a, EXPIRE, **EVERYTHING)

    assert ids(a) == ids(b) == ROWS
    assert listed(sinter, dry, "kept-shared").keys() == listed(sinter, job, "kept-shared").keys() == shared
    assert listed(sinter, dry, "to-delete") == listed(sinter, job, "deleted") != {}
    assert job["result"]["warning"] == "kept 3 files that another table has"


@pytest.mark.spark
def test_sparks_add_files_on_another_tables_folder(sinter, spark):
    for name in "ab":
        spark.sql(f"CREATE TABLE db.{name} (id bigint) TBLPROPERTIES ('self-optimizing.enabled' = 'false')")
    for id_ in range(3):
        spark.sql(f"INSERT INTO db.a VALUES ({id_})")
    a = sinter.catalog.load_table("db.a")
    spark.sql(f"CALL system.add_files('db.b', '`parquet`.`{a.location()}/data`')")

    compact_and_expire(sinter, a)

    assert iceberg.spark_ids(spark, "db.b") == [0, 1, 2]


@pytest.mark.spark
def test_sparks_purge_with_the_manuals_setting(sinter, spark):
    b = borrower(sinter.catalog, lender(sinter.catalog))

    iceberg.add_to_spark(spark, sinter, **{"rest-catalog-purge": "true"}).sql("DROP TABLE lake.db.a PURGE")

    assert (sinter.catalog.list_tables("db"), ids(b)) == ([("db", "b")], ROWS)


@pytest.mark.parametrize("where", ["an old snapshot", "a branch"])
def test_any_snapshot_of_the_other_table_counts(sinter, catalog, where):
    a, b = lender(catalog), empty(catalog)
    tables.append(b, tables.simple_rows([9]))
    if where == "a branch":
        b.manage_snapshots().create_branch(b.current_snapshot().snapshot_id, "side").commit()
    import_files(b, data_files(a), **({"branch": "side"} if where == "a branch" else {}))
    importing = b.refresh().snapshots()[-1].snapshot_id
    b.delete("id < 9")
    sinter.refresh(b)

    compact_and_expire(sinter, a)

    assert sorted(b.scan(snapshot_id=importing).to_arrow()["id"].to_pylist()) == [*ROWS, 9]


def test_a_shared_file_goes_as_an_orphan_once_no_table_reaches_it(sinter, disk):
    a = lender(disk.catalog)
    b = borrower(disk.catalog, a)
    shared = set(map(plain, paths_of(a)))
    compact_and_expire(sinter, a)
    disk.age(a)

    assert listed(sinter, run(sinter, a, ORPHANS), "kept-shared").keys() == shared
    tables.set_properties(b, {"sinter.expire.delete-imported": "true"})
    assert listed(sinter, compact_and_expire(sinter, b), "kept-shared").keys() == shared
    assert listed(sinter, run(sinter, a, ORPHANS, force=True), "deleted").keys() == shared

    assert ids(a) == ids(b) == ROWS


@pytest.mark.parametrize("spelling", ["{}", "file:{}", "{}/", "link"])
def test_orphan_removal_keeps_another_tables_live_file(sinter, disk, tmp_path, spelling):
    a, b = lender(disk.catalog), empty(disk.catalog)
    folder = tables.local(a.location()) / "data/of-b"
    [path] = write_plain_files(b, lambda _: folder, 1)
    (tmp_path / "link").symlink_to(folder)
    spelled = tmp_path / "link" if spelling == "link" else spelling.format(folder)
    b.add_files([f"{spelled}/0.parquet"])
    orphan = disk.plant(a, "data/of-b/orphan.parquet")
    disk.age(a)

    job = run(sinter, a, ORPHANS)

    assert ids(b) == [0, 1]
    assert (list(listed(sinter, job, "deleted")), list(listed(sinter, job, "kept-shared"))) == ([orphan], [path])


def test_an_import_while_the_job_runs(unstarted, disk):
    a, b = lender(disk.catalog), empty(disk.catalog)
    old = data_files(a)
    gate = unstarted.gate("job.committed", hit=2)
    sinter = unstarted.start(gate.fault)
    sinter.compact(a)
    job = sinter.submit(a, type=EXPIRE, **EVERYTHING)
    gate.wait_until_reached()
    import_files(b, old)
    gate.open()

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    assert ids(b) == ROWS


def test_a_purge_keeps_what_another_table_reaches(sinter, disk):
    a = lender(disk.catalog)
    b = borrower(disk.catalog, a)
    tables.append(a, tables.simple_rows([9]))

    assert purge(sinter, "a").status_code == 204

    assert ids(b) == ROWS
    assert disk.files(a) == set(map(plain, paths_of(b)))


def test_a_table_inside_anothers_location_keeps_the_files_that_the_outer_one_imported(sinter, catalog):
    outer = empty(catalog, "db.a")
    inner = catalog.create_table("db.b", outer.schema(), location=f"{outer.location()}/inner", properties=QUIET)
    for id_ in range(2):
        tables.append(inner, tables.simple_rows([id_]))
    import_files(outer, data_files(inner))

    compact_and_expire(sinter, outer)

    assert ids(inner) == ids(outer) == [0, 1]


def test_files_in_more_folders_than_are_noted_one_by_one(sinter, catalog):
    a, b = empty(catalog, "db.a"), empty(catalog)
    paths = write_plain_files(a, lambda index: tables.local(a.location()) / f"data/{index % 5}/{index}", 40)
    for table in a, b:
        table.add_files(paths)

    assert len(listed(sinter, compact_and_expire(sinter, a), "kept-shared")) == 40
    assert ids(b) == list(range(80))


def test_nothing_goes_while_a_table_that_may_share_it_cannot_be_read(sinter, disk):
    a = lender(disk.catalog)
    b = borrower(disk.catalog, a)
    damaged = lender(disk.catalog, "db.unrelated")
    disk.delete(damaged.current_snapshot().manifest_list)
    sinter.refresh(b)
    sinter.compact(a)
    manifests = b.current_snapshot().manifest_list
    content = disk.read(manifests)
    disk.delete(manifests)

    assert "cannot tell whether default.db.b shares" in failure(sinter, a, EXPIRE, **EVERYTHING)
    assert "dropped, but not purged" in purge(sinter, "a").text
    disk.write(manifests, content)

    assert len(listed(sinter, run(sinter, a, EXPIRE, **EVERYTHING), "kept-shared")) == 3
    assert ids(a) == ids(b) == ROWS


@pytest.mark.parametrize("known", [True, False])
def test_nothing_goes_while_a_table_is_too_large_for_the_memory_limit(unstarted, known):
    unstarted.config["memory-limit"] = "128MB"
    sinter = unstarted.start()
    a, b = lender(sinter.catalog), empty(sinter.catalog)
    if known:
        sinter.refresh(b)
    import_files(b, data_files(a))
    edits.edit_metadata(b, lambda metadata: metadata.update(padding=" " * (24 * MIB)))
    sinter.compact(a)

    for _ in range(2):
        error = failure(sinter, a, EXPIRE, **EVERYTHING)
        assert "cannot tell whether default.db.b shares" in error
        assert "raise memory-limit" in error
    sinter.config["memory-limit"] = "1GB"
    sinter.restart()

    assert len(listed(sinter, run(sinter, a, EXPIRE, **EVERYTHING), "kept-shared")) == 3
    assert ids(b) == ROWS


def test_nothing_goes_while_a_table_is_too_large_for_any_limit(sinter, catalog):
    a = lender(catalog)
    b = borrower(catalog, a)
    os.truncate(tables.local(b.metadata_location), 513 * MIB)
    sinter.compact(a)

    error = failure(sinter, a, EXPIRE, **EVERYTHING)
    assert "cannot tell whether default.db.b shares" in error
    assert "larger than 512" in error


def test_a_table_of_another_catalog_and_one_that_has_moved(unstarted, new_sinter):
    other = new_sinter()
    a = lender(unstarted.catalog)
    b = other.catalog.create_table("db.b", a.schema(), location=a.location(), properties=QUIET)
    import_files(b, data_files(a))
    files.catalog_sql(b, "UPDATE iceberg_tables SET catalog_name = 'other'")
    unstarted.config["catalog"] = {
        "default": unstarted.catalog_properties | {"manage": ["*"]},
        "other": other.catalog_properties,
    }
    sinter = unstarted.start()
    refresh_b = "/api/v1/catalogs/other/namespaces/db/tables/b/refresh"
    expect(sinter.post(refresh_b), 200)
    files.catalog_sql(b, "UPDATE iceberg_tables SET catalog_name = 'default'")
    edits.edit_metadata(b, lambda metadata: metadata.update(location=f"file://{other.warehouse}/b"))
    files.catalog_sql(b, "UPDATE iceberg_tables SET catalog_name = 'other'")
    expect(sinter.post(refresh_b), 200)

    compact_and_expire(sinter, a)

    assert sorted(b.scan().to_arrow()["id"].to_pylist()) == ROWS


def expire_by_itself(sinter, table):
    sinter.compact(table)
    retention = {"snapshot.keep.duration": "0s", "sinter.expire.min-age": "0s", "sinter.expire.rest-delay": "0s"}
    tables.set_properties(table, {"table-expire.enabled": "true"} | retention)
    sinter.refresh(table)
    wait_until(lambda: sinter.jobs(type=EXPIRE, state="succeeded"), "an automatic expiry")


def test_a_rest_catalogs_tables_are_checked_too(rest_lake):
    a, b = lender(rest_lake.catalog), empty(rest_lake.catalog)
    sinter = rest_lake.sinter.start()
    sinter.refresh(b)
    import_files(b, data_files(a))

    expire_by_itself(sinter, a)

    assert (len(a.refresh().snapshots()), ids(b)) == (1, ROWS)


def test_a_large_sql_catalog_is_listed_for_automatic_jobs(unstarted, catalog):
    sinter = unstarted.start()
    a, b = lender(catalog), empty(catalog)
    add_bystanders(sinter, 1100)
    import_files(b, data_files(a))

    expire_by_itself(sinter.restart(), a)

    assert (len(a.refresh().snapshots()), ids(b)) == (1, ROWS)


@pytest.mark.parametrize(("status", "announced"), [(403, True), (403, False), (500, False), (500, True)])
def test_an_unrelated_table_that_can_no_longer_be_loaded(rest_lake, status, announced):
    a, unrelated = lender(rest_lake.catalog), lender(rest_lake.catalog, "db.unrelated")
    tables.set_properties(a, {"sinter.expire.rest-delay": "0s"})
    sinter = rest_lake.sinter.start()
    sinter.refresh(unrelated)
    rest_lake.proxy.on("GET", "/tables/unrelated", iceberg_error(status, "RESTException"))
    if announced:
        sinter.notify(unrelated)
    sinter.compact(a)

    job = attempt(sinter, a, EXPIRE, **EVERYTHING)

    # Only a table that has changed, and that may be readable later, is waited for.
    assert job["state"] == ("failed" if (status, announced) == (500, True) else "succeeded"), job
    assert (job["result"]["files-removed"] > 0) == (job["state"] == "succeeded")


def test_a_purge_that_a_forwarded_catalog_would_carry_out_is_refused(rest_lake, disk):
    a, alone = lender(rest_lake.catalog), lender(rest_lake.catalog, "db.alone")
    b = borrower(rest_lake.catalog, a)
    rest_lake.properties["forward"] = True
    sinter = rest_lake.sinter.start()

    for name in "ab":
        assert "another table has some of its files" in expect(purge(sinter, name), 400)["error"]["message"]
    assert purge(sinter, "alone").status_code == 204

    assert ids(a) == ids(b) == ROWS
    assert disk.files(alone) == set()


def test_among_many_tables_only_those_that_have_changed_or_share_are_read(unstarted, catalog):
    unstarted.config["sweep-rate"] = 100_000
    sinter = unstarted.start()
    add_bystanders(sinter, 1100)
    a, b = lender(catalog), empty(catalog)
    tables.append(b, tables.simple_rows([9]))
    sinter.refresh(b)
    sinter.restart()
    import_files(b, data_files(a))
    sinter.notify(b)
    sinter.wait_until_seen(b, b.current_snapshot().snapshot_id)
    assert sinter.metric("sinter_evaluations_total", outcome="gated") == 1
    sinter.restart()

    job = compact_and_expire(sinter, a)

    assert ids(b) == [*ROWS, 9]
    assert len(listed(sinter, job, "kept-shared")) == 3
    assert sinter.metric("sinter_catalog_lists_total") == 0
    assert sinter.costs().loads + sinter.costs().checks < 20

    # A rename that no event tells of.
    import_files(b, data_files(a))
    tables.append(a, tables.simple_rows([6]))
    sinter.refresh(b)
    renamed = catalog.rename_table("db.b", "db.c")
    compact_and_expire(sinter, a)
    assert ids(renamed) == [*sorted(2 * ROWS), 9]


def test_tables_that_share_a_hashed_data_path_do_not_read_each_other(sinter, catalog, tmp_path):
    properties = {"write.object-storage.enabled": "true", "write.data.path": f"file://{tmp_path}/data"}
    other = Sketch(sinter, "db.other", QUIET | properties)
    folder = f"file://{tmp_path}/data/0101/1100/0011/10101010/db/other"
    other.append([file._replace(path=f"{folder}/{i}.parquet") for i, file in enumerate(imagined([MIB] * 3))])
    sinter.refresh(other)
    a = tables.fragmented(catalog, name="db.a", properties=QUIET | properties)
    tables.local(other.load().current_snapshot().manifest_list).unlink()

    job = compact_and_expire(sinter, a)

    assert sum(path.endswith(".parquet") for path in listed(sinter, job, "deleted")) == 3


@pytest.mark.parametrize("delete_imported", [False, True])
def test_imported_originals_stay_unless_the_table_asks(sinter, catalog, tmp_path, delete_imported):
    table = empty(catalog, **({"sinter.expire.delete-imported": "true"} if delete_imported else {}))
    originals = write_plain_files(table, lambda _: tmp_path)
    table.add_files(originals)

    job = compact_and_expire(sinter, table)

    assert ids(table) == ROWS
    assert sorted(map(str, tmp_path.glob("*.parquet"))) == ([] if delete_imported else originals)
    assert set(originals) <= listed(sinter, job, "deleted" if delete_imported else "kept-imported").keys()
    assert ("sinter.expire.delete-imported" in job["result"].get("warning", "")) != delete_imported


def test_originals_stay_in_a_data_path_that_has_other_uses(sinter, catalog, tmp_path):
    table = empty(catalog, **{"write.data.path": str(tmp_path)})
    originals = write_plain_files(table, lambda _: tmp_path / "exports")
    table.add_files(originals)
    tables.append(table, tables.simple_rows([6]))
    [written] = set(map(plain, paths_of(table))) - set(originals)

    job = compact_and_expire(sinter, table)

    assert sorted(listed(sinter, job, "kept-imported")) == originals
    assert written in listed(sinter, job, "deleted")
