"""A statement through /iceberg acts on every row that was acknowledged before it began."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.types import LongType

from harness import edits, iceberg, rows, tables
from harness.iceberg import BASE, FRESH_TABLE, TABLE, ids, spark_ids
from harness.posting import steady_posts
from harness.proxy import Response
from harness.rest import iceberg_error
from harness.rows import refusal
from harness.server import expect
from harness.waiting import wait_until

NO_COMPACTION = {"self-optimizing.enabled": "false"}


@pytest.fixture(params=["sqlite_lake", pytest.param("rest_lake", marks=pytest.mark.spark)])
def lake(request):
    lake = request.getfixturevalue(request.param)
    if request.param == "rest_lake":
        lake.properties["forward"] = True
        lake.proxy.on("GET", "/tables/", with_etags)
    return lake


def with_etags(request, forward):
    """The reference server's own are not relied on."""
    known = request.headers["If-None-Match"]
    del request.headers["If-None-Match"]
    response = forward()
    etag = f'"{hash(response.body)}"'
    if response.status != 200:
        return response
    headers = {name: value for name, value in response.headers.items() if name.lower() != "etag"} | {"ETag": etag}
    return Response(304, headers={"ETag": etag}) if known == etag else Response(200, response.body, headers)


def total_rows(response):
    metadata = expect(response, 200)["metadata"]
    current = [s for s in metadata["snapshots"] if s["snapshot-id"] == metadata.get("current-snapshot-id")]
    return int(current[0]["summary"]["total-records"]) if current else 0


def flushes(sinter):
    return sinter.jobs(type="flush")


def test_a_delete_removes_a_row_that_was_just_posted(lake):
    sinter, table = lake.sinter.start(), rows.create(lake.catalog)
    rows.post(sinter, table, [{"id": 2, "note": "kept"}, {"id": 3, "note": "gone"}])

    iceberg.client(sinter).load_table("db.t").delete("note = 'gone'")

    assert rows.queried_ids(sinter) == ids(table.refresh()) == [2]
    assert [job["state"] for job in flushes(sinter)] == ["succeeded"]


def test_a_client_that_has_the_current_etag_gets_the_rows_too(lake):
    sinter, table = lake.sinter.start(), rows.create(lake.catalog)
    response = sinter.get(TABLE)

    for count in (1, 2):
        rows.post_ids(sinter, table, [count])
        response = sinter.get(TABLE, headers={"If-None-Match": response.headers["ETag"]})
        assert total_rows(response) == count
    assert sinter.get(TABLE, headers={"If-None-Match": response.headers["ETag"]}).status_code == 304


def test_rows_follow_a_table_that_was_renamed_behind_sinters_back(lake):
    sinter = lake.sinter.start()
    rows.post_ids(sinter, rows.create(lake.catalog, name="db.old"), [1])
    lake.catalog.rename_table("db.old", "db.t")

    assert total_rows(sinter.get(TABLE)) == 1


def test_a_table_with_no_unflushed_rows_costs_one_call_as_ever(lake):
    def calls():
        return len(lake.proxy.seen("GET", "/tables/t")) if hasattr(lake, "proxy") else sum(sinter.costs()[:2])

    sinter, table = lake.sinter.start(), rows.create(lake.catalog)
    rows.post_ids(sinter, table, [1])
    sinter.get(TABLE)
    rows.post_ids(sinter, rows.create(lake.catalog, name="db.busy"), [1])
    sinter.wait_until_idle(table)
    etag = sinter.get(TABLE).headers["ETag"]
    before = calls()

    assert sinter.get(TABLE).status_code == 200
    assert sinter.get(TABLE, headers={"If-None-Match": etag}).status_code == 304

    assert calls() - before == 2
    assert len(flushes(sinter)) == 1


def test_a_caller_whom_a_forwarded_catalog_refuses_causes_no_flush(rest_lake):
    rest_lake.properties["forward"] = True
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, rows.create(rest_lake.catalog), [1])
    refuse = iceberg_error(403, "ForbiddenException")
    rest_lake.proxy.on(
        "GET", "/tables/t", lambda r, forward: refuse(r, forward) if r.headers["Authorization"] else forward()
    )

    refusal(sinter.get(TABLE, headers={"Authorization": "Bearer a-stranger"}), 403)

    assert flushes(sinter) == []


def test_readers_fresh_views_and_tables_that_opt_out_cause_no_flush(unstarted, catalog):
    grants = {"admin": ["admin"], "reader": ["read"], "writer": ["read", "write"]}
    unstarted.config["auth"] = {"tokens": [{"token": token, "roles": roles} for token, roles in grants.items()]}
    unstarted.http.headers["Authorization"] = "Bearer admin"
    sinter = unstarted.start()
    rows.post_ids(sinter, rows.create(catalog), [1])
    rows.post_ids(sinter, rows.create(catalog, name="db.polled", properties={"sinter.flush.on-load": "false"}), [1])

    assert total_rows(sinter.get(TABLE, headers={"Authorization": "Bearer reader"})) == 0
    assert total_rows(sinter.get(FRESH_TABLE)) == 1
    assert total_rows(sinter.get(f"{BASE}/namespaces/db/tables/polled")) == 0
    assert sinter.request("HEAD", TABLE).status_code == 204
    assert flushes(sinter) == []

    assert total_rows(sinter.get(TABLE, headers={"Authorization": "Bearer writer"})) == 1


@pytest.mark.concurrent
def test_waiting_loads_share_one_flush_and_hold_up_no_other_table(unstarted, catalog):
    gate = unstarted.gate("job.rewritten", 1)
    sinter = unstarted.start(gate.fault)
    for name in ("db.t", "db.other"):
        rows.post_ids(sinter, rows.create(catalog, name=name), [1])

    with ThreadPoolExecutor(40) as pool:
        before = sinter.costs().checks
        loads = [pool.submit(sinter.get, TABLE) for _ in range(40)]
        gate.wait_until_reached()
        wait_until(lambda: sinter.costs().checks - before >= len(loads), "more loads to wait than there are threads")

        assert total_rows(sinter.get(f"{BASE}/namespaces/db/tables/other")) == 1
        assert not any(load.done() for load in loads)
        gate.open()

    assert {total_rows(load.result()) for load in loads} == {1}
    assert len(sinter.jobs(type="flush", table="db.t")) == 1


def test_a_load_waits_for_its_own_rows_and_not_for_later_ones(unstarted, catalog):
    earlier, own = unstarted.gate("job.rewritten", 1), unstarted.gate("job.committed", 2)
    sinter, table = unstarted.start([earlier.fault, own.fault]), rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    rows.start_flush(sinter, table)
    earlier.wait_until_reached()
    rows.post_ids(sinter, table, [2])

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(sinter.get, TABLE)
        earlier.open()
        own.wait_until_reached()
        rows.post_ids(sinter, table, [3])
        own.open()

    assert total_rows(load.result()) == 2
    assert (len(flushes(sinter)), rows.log_of(sinter)["rows"]) == (2, 1)


@pytest.mark.concurrent
def test_loads_keep_up_with_a_stream_of_posts(sinter, catalog):
    def load(_):
        acknowledged = len(streamed)
        assert total_rows(sinter.get(TABLE)) >= acknowledged

    with steady_posts(sinter, rows.create(catalog), 0) as streamed, ThreadPoolExecutor(4) as pool:
        wait_until(lambda: streamed, "the first post")
        list(pool.map(load, range(24)))


def test_the_flush_starts_no_compaction_during_the_statement(sinter, catalog):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT - 1, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [100])

    loaded = iceberg.client(sinter).load_table("db.t")

    status = sinter.wait_until_seen(table, loaded.current_snapshot().snapshot_id)
    assert (status["status"], status["waiting"]["reason-code"]) == ("pending", "row-level-statements")
    loaded.delete("id = 0 OR id = 100")
    assert ids(table.refresh()) == list(range(1, 22))
    assert sinter.jobs(type="compact") == []


def test_a_flush_that_fails_fails_the_load(unstarted, catalog):
    sinter = unstarted.start("job.rewritten=fail@1")
    rows.post_ids(sinter, rows.create(catalog), [1])

    response = sinter.get(TABLE)

    assert "job.rewritten" in refusal(response, 503, "ServiceUnavailableException")
    assert response.headers["Retry-After"]
    assert total_rows(sinter.get(TABLE)) == 1


def test_a_load_waits_for_a_stalled_flush_no_longer_than_the_catalogs_timeout(sqlite_lake):
    sqlite_lake.properties["timeout"] = "200ms"
    gate = sqlite_lake.sinter.gate("job.rewritten")
    sinter, table = sqlite_lake.sinter.start(gate.fault), rows.create(sqlite_lake.catalog)
    rows.post_ids(sinter, table, [1])

    for _ in range(2):
        assert "has not ended in time" in refusal(sinter.get(TABLE), 503)

    gate.open()
    rows.wait_until_flushed(sinter)
    assert total_rows(sinter.get(TABLE)) == len(flushes(sinter)) == 1


def test_held_rows_keep_no_engine_from_mending_their_table(sinter, catalog):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    with table.update_schema(allow_incompatible_changes=True) as update:
        update.add_column("needed", LongType(), required=True)
    assert rows.held_code(sinter, table) == "schema-changed"
    client = iceberg.client(sinter)

    with client.load_table("db.t").update_schema() as update:
        update.make_column_optional("needed")

    assert ids(client.load_table("db.t")) == [1]


def test_a_load_gets_the_rows_that_came_after_a_replacement(sinter, catalog):
    table = tables.fragmented(catalog, 1, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [10])
    edits.edit_metadata(table, lambda metadata: metadata.update({"current-snapshot-id": -1, "refs": {}}))
    tables.append(table.refresh(), tables.simple_rows([20]))
    rows.catch_up(sinter, table)

    for id_ in (21, 22):
        rows.post_ids(sinter, table, [id_])
        assert ids(iceberg.client(sinter).load_table("db.t")) == list(range(20, id_ + 1))


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_sparks_statements_act_on_posted_rows_and_none_fails_while_more_come(sinter, catalog, spark, mode):
    modes = {f"write.{statement}.mode": mode for statement in ("delete", "update", "merge")}
    table = rows.create(catalog, properties=NO_COMPACTION | modes)
    iceberg.add_to_spark(spark, sinter, **{"cache-enabled": "false"})

    with steady_posts(sinter, table, 100) as streamed:
        rows.post_ids(sinter, table, [0, 1])
        spark.sql("DELETE FROM lake.db.t WHERE note = 'note 0' OR note LIKE '%never%'")
        rows.post_ids(sinter, table, [2, 3])
        spark.sql("MERGE INTO lake.db.t t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE")
        rows.post_ids(sinter, table, [4])
        spark.sql("UPDATE lake.db.t SET id = 5 WHERE id % 1000000 = 4")
        rows.post_ids(sinter, table, [6])
        spark.sql("INSERT INTO lake.db.t SELECT 7, part, note FROM lake.db.t WHERE id = 6")

    assert spark_ids(spark, "lake.db.t") == [1, 3, 5, 6, 7, *streamed]


def test_an_instance_that_is_fenced_off_from_the_log_refuses_a_writers_load(new_sinter, unstarted, catalog, bucket):
    def start():
        server = new_sinter()
        server.config["catalog"] = {"default": unstarted.catalog_properties | {"manage": ["*"]}}
        server.config["wal"] = {"location": f"{bucket.uri}/log", **bucket.proxied_properties}
        return server.start()

    table = rows.create(catalog)
    old, new = start(), start()
    rows.post_ids(new, table, [1])

    for _ in range(2):
        assert "another Sinter has taken over" in refusal(old.get(TABLE), 503)
    assert ids(iceberg.client(new).load_table("db.t")) == [1]
