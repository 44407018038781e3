"""/iceberg-fresh: unflushed rows in unmodified engines."""

import os
import re
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import requests
from pyiceberg.exceptions import ForbiddenError
from pyiceberg.types import DoubleType

from harness import deletes, iceberg, rows, tables, upkeep
from harness.iceberg import BASE, FRESH_TABLE, ids
from harness.rows import post_ids, refusal
from harness.server import ROOT, environment, expect
from harness.waiting import wait_until


@pytest.fixture(params=["pyiceberg", pytest.param("spark", marks=pytest.mark.spark)])
def reader(request, unstarted):
    """Given the running server and storage properties, makes a function from a filter to the fresh ids."""
    spark = request.getfixturevalue("spark") if request.param == "spark" else None

    def make(sinter, **properties):
        if spark:
            iceberg.add_to_spark(spark, sinter, **properties)
            return lambda where="true": iceberg.spark_ids(spark, "fresh.db.t", where)
        client = iceberg.fresh_client(sinter, **properties)
        return lambda where="true": ids(client.load_table("db.t"), where)

    return make


def folders(sinter):
    return set(sinter.warehouse.glob("db/t/_sinter-fresh/*"))


def load(sinter):
    response = sinter.get(FRESH_TABLE)
    return expect(response, 200) | {"etag": response.headers["ETag"]}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_partitioned_table_from_before_its_first_snapshot(sinter, reader, version):
    partition = tables.BY_PART | {"shard": ("bucket[2]", "id")}
    sinter.catalog.create_namespace_if_not_exists("db")
    table = rows.create(iceberg.client(sinter), partition=partition, version=version)
    read = reader(sinter)
    assert read() == []

    rows.post(sinter, table, tables.simple_rows([0, 1, 2], "a") + tables.simple_rows([3, 4], "b/c"))
    assert read("part = 'b/c'") == [3, 4]
    assert sinter.catalog.load_table("db.t").current_snapshot() is None

    rows.flush(sinter, table)
    post_ids(sinter, table, [5, 6])
    assert read() == list(range(7))
    assert read("id = 2 OR id = 6") == [2, 6]


@pytest.mark.concurrent
@pytest.mark.parametrize("storage", ["local", pytest.param("s3", marks=pytest.mark.s3)])
def test_every_acknowledged_row_is_read_once_during_flushes_and_compactions(request, unstarted, reader, storage):
    catalog = request.getfixturevalue("s3_catalog" if storage == "s3" else "catalog")
    access = request.getfixturevalue("bucket").properties if storage == "s3" else {}
    eager = {"sinter.flush.max-rows": "10", "self-optimizing.minor.trigger.file-count": "2"}
    table = rows.create(catalog, partition=tables.BY_PART, properties=eager)
    sinter = unstarted.start()
    read = reader(sinter, **access)
    acknowledged, done = [], Event()

    def write():
        while not done.is_set():
            first = len(acknowledged)
            rows.post(sinter, table, tables.simple_rows([first], "a") + tables.simple_rows([first + 1], "b"))
            acknowledged.extend([first, first + 1])
            done.wait(0.05)

    def enough(reads):
        jobs = [sinter.metric("sinter_jobs_total", type=type_, state="succeeded") for type_ in ("flush", "compact")]
        return min(*jobs, sinter.metric("sinter_fresh_views_total", result="built"), reads) >= 3

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            for reads in range(1000):
                before = len(acknowledged)
                seen = read()
                assert seen == list(range(len(seen)))
                assert len(seen) >= before
                if enough(reads) or writer.done():
                    break
        finally:
            done.set()
    writer.result()
    assert enough(reads)
    assert read("part = 'b'") == acknowledged[1::2]


@pytest.mark.parametrize("point", ["catalog.commit", "catalog.committed", "job.trimmed"])
def test_a_load_at_each_step_of_a_flush(unstarted, point):
    table = rows.create(unstarted.catalog)
    gate = unstarted.gate(point)
    sinter = unstarted.start(gate.fault)
    fresh = iceberg.fresh_client(sinter)
    post_ids(sinter, table, [0, 1])
    earlier = fresh.load_table("db.t")
    rows.start_flush(sinter, table)
    gate.wait_until_reached()
    post_ids(sinter, table, [2])

    assert ids(fresh.load_table("db.t")) == [0, 1, 2]
    assert ids(earlier) == [0, 1]


def test_files_are_made_on_demand_and_reused(sinter):
    table = rows.create(sinter.catalog)
    tables.append(table, tables.simple_rows([1000]))
    assert load(sinter)["metadata-location"] == table.metadata_location
    post_ids(sinter, table, range(100))
    assert folders(sinter) == set()

    first, made = load(sinter), folders(sinter)
    real, temporary = first["metadata"]["snapshots"]
    assert (temporary["parent-snapshot-id"], temporary["sequence-number"]) == (real["snapshot-id"], 2)
    assert first["metadata"]["properties"] == table.properties
    assert (load(sinter), folders(sinter)) == (first, made)
    assert sinter.get(FRESH_TABLE, headers={"If-None-Match": first["etag"]}).status_code == 304

    post_ids(sinter, table, [100])
    second = load(sinter)
    assert second["etag"] != first["etag"]
    assert second["metadata"]["current-snapshot-id"] != temporary["snapshot-id"]
    tables.append(table, tables.simple_rows([1001]))
    assert ids(iceberg.fresh_client(sinter).load_table("db.t")) == [*range(101), 1000, 1001]
    assert sinter.metric("sinter_fresh_written_rows_total") == 101
    assert len(table.refresh().snapshots()) == 2


def test_each_view_has_a_metadata_name_of_its_own_in_the_usual_form(sinter):
    """ClickHouse refuses a name that does not begin with a number."""
    table = rows.create(sinter.catalog)
    names = {tables.local(table.metadata_location).name}
    for id_ in range(2):
        post_ids(sinter, table, [id_])
        name = tables.local(load(sinter)["metadata-location"]).name
        assert re.fullmatch(r"\d{5}-[0-9a-f-]{36}\.metadata\.json", name)
        names.add(name)
    assert len(names) == 3


def test_a_table_without_partition_folders_has_none_in_its_view(sinter):
    """iceberg-go cannot open a local file whose folder has a percent sign."""
    flat = {"write.object-storage.enabled": "true", "write.object-storage.partitioned-paths": "false"}
    table = rows.create(sinter.catalog, partition=tables.BY_PART, properties=flat)
    rows.post(sinter, table, tables.simple_rows([0], "b/c"))

    view = iceberg.fresh_client(sinter).load_table("db.t")
    (task,) = view.scan().plan_files()
    assert re.search(r"/db/t/_sinter-fresh/[^%=]+$", task.file.file_path)
    assert ids(view, "part = 'b/c'") == [0]


def test_growing_unflushed_rows_stay_in_few_files(sinter):
    table = rows.create(sinter.catalog)
    for id_ in range(15):
        post_ids(sinter, table, [id_])
        load(sinter)

    fresh = iceberg.fresh_client(sinter).load_table("db.t")
    assert ids(fresh) == list(range(15))
    assert len(list(fresh.scan().plan_files())) <= 4


def test_the_view_follows_the_schema_and_spares_new_rows_an_earlier_delete(sinter):
    table = rows.create(sinter.catalog)
    tables.append(table, tables.simple_rows([0, 1]))
    post_ids(sinter, table, [1])
    load(sinter)
    table.delete("id = 1")
    table.update_schema().add_column("score", DoubleType()).rename_column("note", "remark").commit()

    found = iceberg.fresh_client(sinter).load_table("db.t").scan().to_arrow().sort_by("id").to_pylist()
    assert found == [{"id": id_, "part": "a", "remark": f"note {id_}", "score": None} for id_ in (0, 1)]


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_of_each_kind_apply_to_the_older_rows_alone(sinter, spark, version):
    table = deletes.merge_on_read_table(sinter.catalog, 4, properties=deletes.ON_REQUEST | rows.MANUAL)
    sql = iceberg.add_to_spark(spark, sinter).sql
    sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('format-version' = '{version}')")
    rows.post(sinter, table, [{"id": id_, "note": "posted"} for id_ in (0, 1, 2)])
    load(sinter)
    deletes.delete_positions(spark, table, 0)
    deletes.delete_keys(spark, table, [{"id": 1}])
    expected = [(0, "posted"), (1, "posted"), (2, "note 2"), (2, "posted"), (3, "note 3")]

    def read(catalog, columns="id, note"):
        return sorted(map(tuple, sql(f"SELECT {columns} FROM {catalog}.db.t").collect()))

    assert read("fresh") == expected
    if version == 3:
        lineage = "_row_id, _last_updated_sequence_number, note"
        kept, seen = read("default", lineage), read("fresh", lineage)
        next_number = table.refresh().metadata.last_sequence_number + 1
        assert seen == kept + [(table.metadata.next_row_id + offset, next_number, "posted") for offset in range(3)]
    rows.flush(sinter, table)
    assert read("fresh") == expected


def test_a_spec_that_takes_the_id_of_a_removed_one(sinter):
    table = rows.create(sinter.catalog)

    def partition_by(transform):
        spec = {"fields": [{"source-id": 1, "name": "p", "transform": transform}]}
        return iceberg.update("add-spec", spec=spec), iceberg.update("set-default-spec", spec_id=-1)

    iceberg.committed(sinter, *partition_by("truncate[10]"))
    post_ids(sinter, table, [25])
    load(sinter)
    removal = iceberg.update("set-default-spec", spec_id=0), iceberg.update("remove-partition-specs", spec_ids=[1])
    assert iceberg.committed(sinter, *removal, *partition_by("truncate[100]"))["default-spec-id"] == 1

    assert ids(iceberg.fresh_client(sinter).load_table("db.t"), "id = 25") == [25]


@pytest.mark.concurrent
def test_loads_that_wait_for_a_view_share_it_and_hold_up_no_commit(unstarted):
    table = rows.create(unstarted.catalog)
    gate = unstarted.gate("fresh.written")
    sinter = unstarted.start(gate.fault)
    post_ids(sinter, table, [0])
    threads = 16  # of a catalog's pool
    before = sum(sinter.costs()[:2])

    with ThreadPoolExecutor(threads) as pool:
        loads = [pool.submit(requests.get, sinter.url + FRESH_TABLE, timeout=90) for _ in range(threads)]
        try:
            wait_until(lambda: sum(sinter.costs()[:2]) > before + threads, "every load to have asked the catalog")
            expect(iceberg.commit(sinter), 200)
        finally:
            gate.open()

    assert len({expect(each.result(), 200)["metadata-location"] for each in loads}) == 1


def test_folders_that_a_lost_disk_has_left_are_removed(unstarted):
    unstarted.config["fresh-retention"] = "1s"
    table = rows.create(unstarted.catalog, partition=tables.BY_PART)
    parent = tables.local(table.location()) / "_sinter-fresh"
    old, young, foreign = (parent / name for name in (str(uuid.uuid4()), str(uuid.uuid4()), "notes"))
    for folder in old, young, foreign:
        (folder / "part=a").mkdir(parents=True)
        (folder / "part=a/rows.parquet").touch()
        os.utime(folder / "part=a/rows.parquet", (time.time() - (23 if folder == young else 25) * 3600,) * 2)
    sinter = unstarted.start()
    post_ids(sinter, table, [0])
    load(sinter)

    wait_until(lambda: folders(sinter) == {young, foreign}, "the view and the old folder to go")


def test_the_retention_counts_from_the_last_load(unstarted):
    unstarted.config["fresh-retention"] = "1s"
    table = rows.create(unstarted.catalog)
    sinter = unstarted.start()
    post_ids(sinter, table, [0])
    end = time.time() + 1.5
    while (last_load := time.time()) < end:
        location, began = tables.local(load(sinter)["metadata-location"]), last_load

    wait_until(lambda: not location.exists(), "the view to expire")
    assert time.time() - began >= 1
    wait_until(lambda: not folders(sinter), "its rows to go")
    assert ids(iceberg.fresh_client(sinter).load_table("db.t")) == [0]


def test_a_view_outlives_a_crash_and_half_a_view_does_not(unstarted):
    table = rows.create(unstarted.catalog)
    sinter = unstarted.start("fresh.written=kill@2")
    post_ids(sinter, table, [0])
    earlier = iceberg.fresh_client(sinter).load_table("db.t")
    post_ids(sinter, table, [1])
    with pytest.raises(requests.ConnectionError):
        sinter.get(FRESH_TABLE)
    sinter.wait_until_killed()
    assert len(list(sinter.warehouse.glob("db/t/_sinter-fresh/*/*.metadata.json"))) == 2

    sinter.start()
    wait_until(lambda: len(folders(sinter)) == 3, "the unfinished folder to go")
    assert ids(earlier) == [0]


def test_files_in_s3_are_removed_after_a_crash(unstarted, bucket, s3_catalog):
    unstarted.config["fresh-retention"] = "2s"
    table = rows.create(s3_catalog)
    sinter = unstarted.start()
    post_ids(sinter, table, [0])
    load(sinter)
    sinter.kill()
    assert len(bucket.proxy.seen("PUT", "_sinter-fresh")) == 4
    # Earlier releases gave the metadata this name.
    (key,) = (key for key in bucket.keys("warehouse/") if "_sinter-fresh" in key and key.endswith(".metadata.json"))
    bucket.put(f"{key.rpartition('/')[0]}/fresh.metadata.json", bucket.get(key))

    sinter.start()
    wait_until(lambda: not any("_sinter-fresh" in key for key in bucket.keys("warehouse/")), "the files to go")
    assert ids(iceberg.fresh_client(sinter, **bucket.properties).load_table("db.t")) == [0]


def test_a_failed_write_fails_the_load_and_leaves_nothing(unstarted):
    table = rows.create(unstarted.catalog)
    sinter = unstarted.start("storage.publish=fail@1")
    post_ids(sinter, table, [0])

    assert "no fresh view of db.t" in refusal(sinter.get(FRESH_TABLE), 503)
    assert ids(iceberg.fresh_client(sinter).load_table("db.t")) == [0]
    assert len(folders(sinter)) == 2


def test_a_write_is_refused(sinter):
    table = rows.create(sinter.catalog)
    post_ids(sinter, table, [0])
    fresh = iceberg.fresh_client(sinter)
    view = fresh.load_table("db.t")
    for write in (
        lambda: tables.append(view, tables.simple_rows([1])),
        lambda: fresh.drop_table("db.t"),
        lambda: fresh.create_namespace("other"),
    ):
        with pytest.raises(ForbiddenError, match="at /iceberg "):
            write()
    copy = {"name": "copy", "metadata-location": view.metadata_location}

    assert "temporary" in refusal(sinter.post(f"{BASE}/namespaces/db/register", json=copy), 400)
    assert table.refresh().current_snapshot() is None


def test_spark_is_told_where_to_write(sinter, spark):
    rows.create(sinter.catalog)

    with pytest.raises(Exception, match="at /iceberg "):
        iceberg.add_to_spark(spark, sinter).sql("INSERT INTO fresh.db.t VALUES (1, 'a', 'b')")


def test_the_readmes_first_example(sinter):
    example = re.search(r"```sh\nURL=.*?\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    settings = environment(URL=sinter.url, no_proxy="127.0.0.1")

    run = subprocess.run(["bash", "-ec", example], cwd=ROOT, env=settings, capture_output=True, text=True, check=False)

    assert run.stdout.endswith("[{'id': 1}, {'id': 2}]\n"), run.stdout + run.stderr


@pytest.mark.parametrize("crash", [False, True])
def test_housekeeping_spares_a_view_that_may_be_in_use(sinter, crash):
    table = rows.create(sinter.catalog)
    tables.append(table, tables.simple_rows([0]))
    post_ids(sinter, table, [1])
    view = iceberg.fresh_client(sinter).load_table("db.t")
    rows.flush(sinter, table)
    table.refresh().overwrite(tables.to_arrow(table, tables.simple_rows([2])))
    if crash:
        sinter.kill()
        sinter.start()
    site = upkeep.LocalSite(sinter)
    orphan = site.plant(table, "data/orphan.parquet")
    site.age(table)

    upkeep.run(sinter, table, upkeep.EXPIRE, **upkeep.EVERYTHING)
    upkeep.run(sinter, table, upkeep.ORPHANS, force=True)

    assert upkeep.snapshot_ids(table) == [
        view.current_snapshot().parent_snapshot_id,
        table.current_snapshot().snapshot_id,
    ]
    assert orphan not in site.files(table)
    assert ids(view) == [0, 1]


def test_expiry_takes_the_snapshot_of_a_view_that_has_ended(unstarted):
    unstarted.config["fresh-retention"] = "1s"
    table = upkeep.rewritten(unstarted.catalog, 1, rows.MANUAL)
    sinter = unstarted.start()
    post_ids(sinter, table, [1])
    load(sinter)
    rows.flush(sinter, table)
    wait_until(lambda: not folders(sinter), "the view to end")

    upkeep.run(sinter, table, upkeep.EXPIRE, **upkeep.EVERYTHING)

    assert len(upkeep.snapshot_ids(table)) == 1
