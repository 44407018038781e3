"""/iceberg and /iceberg-fresh in front of a REST catalog."""

import http.client
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness import iceberg, rows, tables
from harness.iceberg import BASE, FRESH_TABLE, TABLE, commit, ids, update
from harness.proxy import answer, drop
from harness.rest import amend, iceberg_error
from harness.rows import refusal
from harness.server import expect
from harness.waiting import DEADLINE_SECONDS, wait_until

CALLER = {"Authorization": "Bearer the-callers-token"}
PLAN = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan"


@pytest.fixture
def lake(rest_lake):
    rest_lake.properties.update({"forward": True, "token": "sinters-own-token", "header.X-Key": "sinters-own-key"})
    return rest_lake


def test_commits_pass_through_as_events_and_need_no_load(lake):
    elsewhere = {"uri": lake.proxy.url, "kept": "yes"}
    lake.proxy.on("GET", "/v1/config", amend(lambda body: body["overrides"].update(elsewhere)))
    sinter = lake.sinter.start()
    client = iceberg.client(sinter)
    assert (client.uri, client.properties["kept"]) == (f"{sinter.url}/iceberg", "yes")
    client.create_namespace(("db", "inner"))

    table = tables.fragmented(client, tables.TRIGGER_FILE_COUNT - 1, name="db.inner.t")
    assert sinter.wait_until_seen(table, table.current_snapshot().snapshot_id)["data-files"] == 11
    assert sinter.costs()[:2] == (0, 0)

    tables.append(table, tables.simple_rows([22]))
    wait_until(lambda: sinter.jobs(type="compact", state="succeeded"), "an automatic compaction")
    assert ids(lake.catalog.load_table("db.inner.t")) == list(range(23))
    client.rename_table("db.inner.t", "db.u")
    wait_until(lambda: [known["table"] for known in sinter.tables()] == ["u"], "the rename to be seen")
    client.drop_table("db.u")
    wait_until(lambda: sinter.tables() == [], "the drop to be seen")


def test_a_reply_that_is_overtaken_does_not_turn_the_table_back(lake):
    table = tables.create(lake.catalog)
    applied, overtaken = Event(), Event()

    def delay(request, forward):
        response = forward()
        applied.set()
        overtaken.wait(DEADLINE_SECONDS)
        return response

    lake.proxy.on("POST", "/tables/t", delay, times=1)
    sinter = lake.sinter.start()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(commit, sinter, update("set-properties", updates={"a": "b"}))
        applied.wait(DEADLINE_SECONDS)
        tables.append(iceberg.client(sinter).load_table("db.t"), tables.simple_rows([0]))
        head = table.refresh().current_snapshot().snapshot_id
        sinter.wait_until_seen(table, head)
        overtaken.set()
    expect(slow.result(), 200)

    wait_until(lambda: sum(sinter.costs()[:2]) == 1, "the catalog to be asked")
    assert sinter.status(table)["snapshot-id"] == str(head)


def test_spark_reads_and_writes_through_both(lake, spark_jvm):
    sinter = lake.sinter.start()
    spark = iceberg.add_to_spark(spark_jvm.attach(sinter), sinter)
    spark.sql("CREATE TABLE lake.db.t USING iceberg AS SELECT id FROM range(2)")
    rows.post(sinter, "db.t", [{"id": 2}])

    assert iceberg.spark_ids(spark, "fresh.db.t") == [0, 1, 2]
    assert ids(lake.catalog.load_table("db.t")) == [0, 1]


def test_each_table_of_a_transaction_is_an_event(lake):
    names = ["t", "u"]
    for name in names:
        tables.create(lake.catalog, name=f"db.{name}")
    change = {"requirements": [], "updates": [update("set-properties", updates={"a": "b"})]}
    changes = [change | {"identifier": {"namespace": ["db"], "name": name}} for name in names]

    assert lake.sinter.start().post(f"{BASE}/transactions/commit", json={"table-changes": changes}).status_code == 204
    wait_until(lambda: sorted(known["table"] for known in lake.sinter.tables()) == names, "both to be seen")


def test_only_the_callers_credentials_are_sent(lake):
    tables.create(lake.catalog)
    lake.sinter.config["auth"] = {"tokens": [{"token": "for-the-api", "roles": ["admin"]}]}
    sinter = lake.sinter.start()
    lake.proxy.on("POST", "/oauth/tokens", answer(200, '{"access_token": "issued"}'))

    for headers in (CALLER | {"X-Key": "the-callers-key"}, {}):
        marked = headers | {"User-Agent": "caller", "X-Forwarded-User": "root"}
        lake.proxy.requests.clear()
        expect(sinter.get("/iceberg/v1/config", headers=marked), 200)
        expect(sinter.get(TABLE, headers=marked), 200)
        expect(commit(sinter, headers=marked), 200)
        assert expect(sinter.post("/iceberg/v1/oauth/tokens", data={"a": "b"}, headers=marked), 200)["access_token"]

        sent = [request.headers for request in lake.proxy.seen() if request.headers["User-Agent"] == "caller"]
        found = [(each["Authorization"], each["X-Key"], each["X-Forwarded-User"]) for each in sent]
        assert found == [(headers.get("Authorization"), headers.get("X-Key"), None)] * 4


def test_the_callers_own_load_authorises_a_fresh_view(lake):
    table = rows.create(lake.catalog)
    vend = amend(lambda body: body.update(config={"vended": "to the caller"}))

    def guard(request, forward):
        if request.headers["Authorization"] == CALLER["Authorization"]:
            return vend(request, forward)
        known = request.headers["Authorization"] == "Bearer sinters-own-token"
        return forward() if known else iceberg_error(403, "ForbiddenException", "not yours")(request, forward)

    lake.proxy.on(None, "/tables/t", guard)
    sinter = lake.sinter.start()
    rows.post_ids(sinter, table, [0, 1])

    assert refusal(sinter.get(FRESH_TABLE), 403) == "not yours"
    assert sinter.metric("sinter_fresh_views_total") == 0
    assert expect(sinter.get(FRESH_TABLE, headers=CALLER), 200)["config"] == {"vended": "to the caller"}
    known = {"If-None-Match": sinter.get(FRESH_TABLE, headers=CALLER).headers["ETag"]}
    for path in FRESH_TABLE, TABLE:
        for headers in known, {"Authorization": "Bearer another"}:
            assert refusal(sinter.get(path, headers=headers), 403) == "not yours"
        assert [sinter.request("HEAD", path, headers=each).status_code for each in ({}, CALLER)] == [403, 204]
    fresh = iceberg.fresh_client(sinter, token="the-callers-token")
    assert ids(fresh.load_table("db.t")) == [0, 1]
    assert "/iceberg " in refusal(sinter.request("DELETE", FRESH_TABLE, headers=CALLER), 403)
    assert lake.proxy.seen("POST") == lake.proxy.seen("DELETE") == []
    rows.flush(sinter, table)
    assert ids(fresh.load_table("db.t")) == [0, 1]


def test_a_table_that_is_hidden_from_sinter(lake):
    table = rows.create(lake.catalog)
    sinter = lake.sinter.start()
    rows.post_ids(sinter, table, [0])
    tables.fragmented(lake.catalog, 1, name="db.u")

    def hide(request, forward):
        own = request.headers["Authorization"] == "Bearer sinters-own-token"
        return iceberg_error(404, "NoSuchTableException")(request, forward) if own else forward()

    lake.proxy.on(None, "/tables/[tu]", hide)

    assert ids(iceberg.fresh_client(sinter).load_table("db.u")) == [0, 1]
    assert "does not show Sinter the table" in refusal(sinter.get(FRESH_TABLE), 503)


def test_a_flush_during_the_callers_load_loses_no_row(lake):
    table = rows.create(lake.catalog)
    sinter = lake.sinter.start()
    rows.post_ids(sinter, table, [0])
    flushes = []

    def flush_meanwhile(request, forward):
        response = forward()
        if request.headers["Authorization"] == CALLER["Authorization"] and not flushes:
            flushes.append(rows.flush(sinter, table))
        return response

    lake.proxy.on("GET", "/tables/t", flush_meanwhile)

    assert ids(iceberg.fresh_client(sinter, token="the-callers-token").load_table("db.t")) == [0]
    assert flushes


def test_a_catalog_that_plans_scans_plans_no_fresh_view(lake):
    table = rows.create(lake.catalog)
    on_server = {"scan-planning-mode": "server"}
    insist = amend(lambda body: body.update(config=on_server))

    def restrict(request, forward):
        return insist(request, forward) if request.headers["Authorization"] == CALLER["Authorization"] else forward()

    lake.proxy.on("GET", "/v1/config", amend(lambda body: body["endpoints"].append(f"POST {PLAN}")))
    lake.proxy.on(None, "/tables/t/(plan|tasks)", answer(200, '{"status": "completed"}'))
    lake.proxy.on("GET", "/tables/t", restrict)
    sinter = lake.sinter.start()
    assert expect(sinter.get(FRESH_TABLE, headers=CALLER), 200)["config"] == on_server
    for method, path in ("POST", "plan"), ("GET", "plan/1"), ("DELETE", "plan/1"), ("POST", "tasks"):
        assert expect(sinter.request(method, f"{FRESH_TABLE}/{path}"), 200) == {"status": "completed"}

    rows.post_ids(sinter, table, [0])

    assert "plans this caller's scans" in refusal(sinter.get(FRESH_TABLE, headers=CALLER), 403)
    assert ids(iceberg.fresh_client(sinter, **on_server).load_table("db.t")) == [0]


def test_the_path_that_renews_vended_credentials_leads_through_sinter(lake):
    table = rows.create(lake.catalog)
    key, rest = "client.refresh-credentials-endpoint", "namespaces/db/tables/t/credentials"
    elsewhere = {"adls.refresh-credentials-endpoint": f"{lake.proxy.url}/v1/a%20b/c/{rest}"}
    vended = {"config": {key: f"v1/a%20b/c/{rest}", **elsewhere}}

    def strip_prefix(request, forward):
        request.target = request.target.replace("/a%20b/c/", "/")
        return amend(lambda body: body.update(vended, **{"storage-credentials": [vended | {"prefix": "s3"}]}))(
            request, forward
        )

    lake.proxy.on("GET", "/v1/config", amend(lambda body: body["overrides"].update(prefix="a b/c")))
    lake.proxy.on("GET", f"^/v1/a%20b/c/{rest}$", answer(200, '{"storage-credentials": []}'))
    lake.proxy.on(None, "^/v1/a%20b/c/", strip_prefix)
    sinter = lake.sinter.start()
    rows.post_ids(sinter, table, [0])

    for mount, path in ("/iceberg", TABLE), ("/iceberg-fresh", FRESH_TABLE):
        result = expect(sinter.get(path), 200)
        assert result["storage-credentials"][0]["config"] == {key: f"v1/default/{rest}", **elsewhere}
        assert expect(sinter.get(f"{mount}/{result['config'][key]}"), 200) == {"storage-credentials": []}


def test_sinters_own_trouble_is_no_verdict_on_the_callers_request(lake):
    lake.proxy.on("GET", "/v1/config", iceberg_error(404, "NoSuchWarehouseException"))

    assert "not sent on" in refusal(commit(lake.sinter.start()), 503)
    assert lake.proxy.seen("POST") == []


def test_a_failure_after_forwarding_is_an_unknown_outcome(lake):
    table = tables.create(lake.catalog)
    lake.proxy.on("POST", "/tables/t", drop(applied=True), times=1)
    lake.proxy.on("POST", "/tables/t", answer(307, headers={"Location": lake.proxy.url}, applied=True), times=1)
    sinter = lake.sinter.start("iceberg.forwarded=fail@2")

    for cause in ("outcome is unknown", "redirect", "answer is lost"):
        response = commit(sinter, update("set-properties", updates={"attempt": cause}))
        assert cause in refusal(response, 502)
        assert "Retry-After" not in response.headers
        assert table.refresh().properties["attempt"] == cause
    assert len(lake.proxy.seen("POST")) == 3
    refusal(commit(sinter, requirements=[{"type": "assert-default-spec-id", "default-spec-id": 5}]), 409)


def test_no_path_climbs_out_of_the_prefix(lake):
    connection = http.client.HTTPConnection(lake.sinter.start().url.removeprefix("http://"))
    for path in ("../config", "%2e%2e/config", "namespaces/..%2F..%2Fconfig", "..;/config"):
        connection.request("GET", f"{BASE}/{path}")
        response = connection.getresponse()
        assert (response.status, b"not forwarded" in response.read()) == (400, True)
    connection.close()
    assert lake.proxy.seen() == []


def test_forwarding_is_off_unless_asked_for(rest_lake):
    assert "forward: true" in refusal(rest_lake.sinter.start().get(TABLE), 400)
    assert rest_lake.proxy.seen() == []
