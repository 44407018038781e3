"""Catalogs: managing them through the API, browsing them, and which of their tables Sinter writes to."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import files
from harness.checks import assert_no_unreferenced, ids, untouched
from harness.proxy import FaultProxy, answer
from harness.server import event_for, expect, table_path
from harness.sketch import Sketch, due, filled
from harness.waiting import DEADLINE_SECONDS, wait_until

CATALOGS = "/api/v1/catalogs"
DEFAULT = f"{CATALOGS}/default"
REMOTE = f"{CATALOGS}/remote"


@pytest.fixture
def lake(new_sinter):
    """Never started: it only lends its catalog, whose rows are filed under the name `default`."""
    return new_sinter()


@pytest.fixture
def without_default(unstarted, new_sinter):
    """A running server that has no embedded catalog, so that the name is free."""
    unstarted.config["catalog"] = {"configured": new_sinter().catalog_properties}
    return unstarted.start()


def test_a_catalog_is_added_changed_and_removed_for_good(without_default, lake):
    sinter, table = without_default, due(lake)
    body = {"name": "default", **lake.catalog_properties}

    assert expect(sinter.post(CATALOGS, json=body), 201)["origin"] == "api"
    expect(sinter.post(CATALOGS, json=body), 409)
    sinter.kill()
    assert sinter.start().refresh(table)["managed"] is False

    expect(sinter.request("PUT", DEFAULT, json=expect(sinter.get(DEFAULT), 200) | {"manage": ["*"]}), 200)
    assert sinter.wait_for_job(sinter.submit(table))["state"] == "succeeded"
    assert len(files.data_files(table.load())) == 1
    assert expect(sinter.restart().get(DEFAULT), 200)["manage"] == ["*"]
    assert [item["name"] for item in sinter.listed(CATALOGS, "catalogs", limit=1)] == ["configured", "default"]

    with untouched(table.load()):
        assert sinter.request("DELETE", DEFAULT).status_code == 204
    assert sinter.tables() == sinter.restart().tables() == []
    for method in ("GET", "DELETE"):
        assert expect(sinter.request(method, DEFAULT), 404)["error"]["type"] == "NoSuchCatalog"


def test_secrets_are_never_returned_or_logged(unstarted, lake):
    keys = ["credential", "token", "s3.secret-access-key", "s3.session-token", "header.Authorization", "jdbc.password"]
    properties = dict.fromkeys(keys, "hunter2") | {
        "uri": lake.catalog_properties["uri"] + "?password=hunter2",
        "s3.proxy-uri": "user:hunter2@127.0.0.1:1",
        "s3.signer.uri": "http://user:hunter2@127.0.0.1:1",
        "s3.region": "eu-west-1",
        "s3.access-key-id": "hunter2",
    }
    unstarted.config |= {"log-level": "debug", "catalog": {"configured": properties | {"token": "${LAKE_TOKEN}"}}}
    unstarted.env["LAKE_TOKEN"] = "hunter2"
    sinter = unstarted.start()

    shown = [
        sinter.post(CATALOGS, json={"name": "added", **properties}),
        sinter.request("PUT", f"{CATALOGS}/added", json=properties),
        *(sinter.get(CATALOGS + path) for path in ("", "/added", "/configured")),
    ]
    refused = [
        sinter.post(CATALOGS, json={"name": "bad", "uri": "mysql://user:hunter2@127.0.0.1:1/lake"}),
        sinter.post(CATALOGS, json={"name": "bad", **properties, "token": ["hunter2"]}),
        sinter.get(f"{CATALOGS}/added/namespaces"),
    ]

    assert all("eu-west-1" in response.text for response in shown)
    assert not any(response.ok for response in refused)
    assert "hunter2" not in "".join(response.text for response in shown + refused) + sinter.log
    assert all(path.stat().st_mode & 0o077 == 0 for path in sinter.data_dir.glob("state.db*"))


@pytest.fixture
def remote(sinter):
    """A mock of a REST catalog, which Sinter has under the name `remote`, with secrets."""
    with FaultProxy() as mock:
        mock.on("GET", "/v1/config", answer(200, '{"defaults": {}, "overrides": {}}'))
        mock.on("GET", "/v1/namespaces", answer(200, '{"namespaces": []}'))
        secrets = {"auth": {"type": "basic", "basic": {"username": "u", "password": "p"}}, "header.X-Key": "k"}
        expect(sinter.post(CATALOGS, json={"name": "remote", "uri": mock.url, **secrets}), 201)
        yield mock


def put_back(sinter, changes):
    return sinter.request("PUT", REMOTE, json=expect(sinter.get(REMOTE), 200) | changes)


def sent_secrets(sinter, mock):
    expect(sinter.get(f"{REMOTE}/namespaces"), 200)
    headers = mock.seen("GET", "/v1/namespaces")[-1].headers
    return headers["Authorization"], headers["X-Key"]


def test_a_put_keeps_the_secrets_that_it_leaves_out(sinter, remote):
    basic, _ = before = sent_secrets(sinter, remote)

    changed = expect(put_back(sinter, {"manage": ["*"], "uri": f"{remote.url}/elsewhere"}), 200)
    assert sent_secrets(sinter, remote) == sent_secrets(sinter.restart(), remote) == before
    assert sorted(changed["secrets"]) == ["auth.basic.password", "header.X-Key"]

    expect(put_back(sinter, {"header.X-Key": "new"}), 200)
    assert sent_secrets(sinter, remote) == (basic, "new")
    expect(put_back(sinter, {"header.X-Key": None}), 200)
    assert sent_secrets(sinter, remote) == (basic, None)
    for removal in ({"auth": None}, {"auth": {"basic": {"password": None}}}):
        expect(put_back(sinter, {"auth.basic.password": "p"}), 200)
        assert expect(sinter.request("PUT", REMOTE, json={"uri": remote.url, **removal}), 200)["secrets"] == []


def test_a_put_keeps_a_uri_that_holds_a_password(postgres_lake, new_sinter):
    sinter = new_sinter()
    sinter.config["catalog"] = {"configured": new_sinter().catalog_properties}
    shown = expect(sinter.start().post(CATALOGS, json={"name": "default", **postgres_lake.properties}), 201)
    assert "uri" not in shown

    expect(sinter.request("PUT", DEFAULT, json=shown), 200)

    assert sinter.restart().listed(f"{DEFAULT}/namespaces", "namespaces") == [["db"]]


@pytest.mark.parametrize("key", ["uri", "oauth2-server-uri", "s3.endpoint", "s3.proxy-uri", "auth.oauth2.token_url"])
def test_a_kept_secret_goes_to_no_other_server(sinter, remote, key):
    with FaultProxy() as other:
        message = expect(put_back(sinter, {key: other.url}), 400)["error"]["message"]
        assert all(word in message for word in (key, "auth.basic.password", "header.X-Key"))
        assert sent_secrets(sinter, remote)[1] == "k"
        assert other.requests == []

        expect(put_back(sinter, {key: other.url, "auth.basic.password": "q", "header.X-Key": None}), 200)


@pytest.mark.parametrize("origin", ["file", "embedded"])
def test_only_catalogs_from_the_api_can_be_changed_through_it(unstarted, lake, origin):
    if origin == "file":
        unstarted.config["catalog"] = {"default": lake.catalog_properties}
    sinter = unstarted.start()
    before = expect(sinter.get(DEFAULT), 200)

    expect(sinter.request("PUT", DEFAULT, json=lake.catalog_properties | {"manage": ["*"]}), 409)
    expect(sinter.request("DELETE", DEFAULT), 409)

    assert expect(sinter.get(DEFAULT), 200) == before
    assert before["origin"] == origin


def test_a_bad_catalog_is_refused_with_the_cause(sinter, lake):
    good = {"name": "new", **lake.catalog_properties}

    for change, cause in [
        ({"name": None}, "name"),
        ({"uri": None}, "uri"),
        ({"type": "glue"}, "glue"),
        ({"mange": ["*"]}, "manage"),
        ({"manage": "*"}, "list"),
        ({"table-defaults": {"self-optimizing.target-size": "huge"}}, "target-size"),
    ]:
        assert cause in expect(sinter.post(CATALOGS, json=good | change), 400)["error"]["message"]
    expect(sinter.request("PUT", f"{CATALOGS}/another", json=good), 400)

    assert len(sinter.listed(CATALOGS, "catalogs")) == 1


def test_browsing_loads_no_table(sinter, catalog):
    catalog.create_namespace("empty")
    for name in ("db.b", "db.a", "db.c", "sales.eu.orders"):
        Sketch(sinter, name).publish()

    def tables_of(namespace):
        return [t["table"] for t in sinter.listed(f"{DEFAULT}/namespaces/{namespace}/tables", "tables", limit=2)]

    namespaces = sinter.listed(f"{DEFAULT}/namespaces", "namespaces", limit=3)

    assert namespaces == [["db"], ["empty"], ["sales"], ["sales", "eu"]]
    assert list(map(tables_of, ["db", "empty", "sales", "sales%1Feu"])) == [["a", "b", "c"], [], [], ["orders"]]
    assert expect(sinter.get(f"{DEFAULT}/namespaces/absent/tables"), 404)["error"]["type"] == "NoSuchNamespace"
    assert sinter.costs().loads == 0


def test_only_tables_that_manage_names_and_exclude_does_not_are_written_to(unstarted, lake):
    managed, excluded, unnamed = (due(lake, name) for name in ("sales.orders", "sales.tmp_orders", "db.other"))
    rules = {"manage": ["sales.*"], "exclude": ["*.tmp_*"], "aliases": ["spark_prod"]}
    unstarted.config["catalog"] = {"default": lake.catalog_properties | rules}
    sinter = unstarted.start()

    for table in (excluded, unnamed):
        with untouched(table.load()):
            status = sinter.refresh(table)
            refusal = expect(sinter.post(f"{table_path(table)}/jobs", json={"type": "compact"}), 409)
            assert sinter.compact(table, **{"dry-run": True})["result"]["files-removed"] == 12
        assert (status["managed"], status["waiting"]["reason-code"]) == (False, "observed")
        assert refusal["error"]["type"] == "NotManaged"

    expect(sinter.post("/api/v1/events", json=event_for(managed) | {"catalog": "spark_prod"}), 202)
    assert sinter.wait_for_job(sinter.submit(managed))["state"] == "succeeded"
    assert len(files.rewrites(managed.load())) == 1
    listed = sinter.listed(f"{DEFAULT}/namespaces/sales/tables", "tables")
    assert [table["managed"] for table in listed] == [True, False]


@pytest.mark.concurrent
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_job_commits_nothing_once_its_table_is_no_longer_managed(without_default, lake, method):
    sinter, table = without_default, filled(lake, a=2).load()
    gate = sinter.gate("job.rewritten")
    expect(sinter.restart(gate.fault).request("PUT", DEFAULT, json=lake.catalog_properties | {"manage": ["*"]}), 200)

    with untouched(table):
        job = sinter.submit(table)
        gate.wait_until_reached()
        assert sinter.request(method, DEFAULT, json=lake.catalog_properties if method == "PUT" else None).ok
        gate.open()
        assert "no longer managed" in sinter.wait_for_job(job)["error"]


@pytest.mark.concurrent
def test_a_catalog_that_keeps_changing_under_load_harms_no_table(without_default, lake):
    sinter, many = without_default, [due(lake, f"db.t{index}") for index in range(4)]
    properties = lake.catalog_properties | {"manage": ["*"]}
    sinter.config["discovery-interval"] = "20ms"

    def repeat(calls):
        with requests.Session() as http:
            http.trust_env = False
            for method, path, body in calls * 15:
                response = http.request(method, sinter.url + path, json=body, timeout=DEADLINE_SECONDS)
                assert response.status_code < 500, response.text

    churn = [("PUT", DEFAULT, properties), ("POST", f"{DEFAULT}/pause", {"for": "5ms", "cancel-running": True})]
    churn += [("GET", "/metrics", None), ("PUT", DEFAULT, properties)] * 3 + [("DELETE", DEFAULT, None)]
    use = [
        [
            ("POST", "/api/v1/events", event_for(table)),
            ("POST", f"{table_path(table)}/jobs", {"type": "compact", "full": True}),
            ("GET", f"{table_path(table)}/partitions", None),
            ("GET", "/api/v1/jobs", None),
        ]
        for table in many
    ]
    with ThreadPoolExecutor(len(use) + 1) as pool:
        running = pool.map(repeat, [churn, *use])
        sinter.reload()
        list(running)

    wait_until(lambda: sinter.metric("sinter_unfinished_jobs") == 0, "the jobs to end")
    expect(sinter.request("PUT", DEFAULT, json=properties), 200)
    for table in many:
        sinter.compact(table)
        assert len(files.data_files(table.load())) == 1
        assert ids(table.load()) == list(range(12))
        assert_no_unreferenced(table.load())
