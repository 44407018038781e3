"""The REST protocol as catalogs speak it, and authentication. The proxy adds what the reference server lacks."""

import base64
import json
import ssl
from urllib.parse import parse_qs

import pytest
from botocore.credentials import Credentials

from harness import rows, tables
from harness.certificates import new_identity
from harness.checks import ids
from harness.proxy import FaultProxy, Response, answer
from harness.rest import amend, iceberg_error
from harness.server import expect, table_path
from harness.signatures import assert_signed
from harness.waiting import wait_until

CATALOG = "/api/v1/catalogs/default"
TABLE = r"/tables/t$"
SECRET = "s3cret&=+ never-shown"


def problem(sinter, status=503):
    return expect(sinter.post(f"{table_path('db.t')}/refresh"), status)["error"]["message"]


def names_in(sinter, namespace="db"):
    return [table["table"] for table in sinter.listed(f"{CATALOG}/namespaces/{namespace}/tables", "tables")]


def test_defaults_overrides_prefix_and_headers(rest_lake, rest_server):
    def without_prefix(request, forward):
        request.target = request.target.replace("/v1/shop/main%7Cx/", "/v1/")
        return forward()

    def configure(config):
        config["defaults"] = {"prefix": "shop/main%7Cx", "header.A": "default", "header.B": "default"}
        config["overrides"] |= {"uri": f"{moved.url}/", "header.C": "override"}

    table = tables.fragmented(rest_lake.catalog)
    rest_lake.properties |= {"warehouse": "s3://a b/c", "header.B": "own", "header.C": "own"}
    with FaultProxy(rest_server.url) as moved:
        moved.on(None, "^/v1/shop/main%7Cx/", without_prefix)
        moved.on(None, "", answer(500))
        rest_lake.proxy.on("GET", "/config", amend(configure))

        rest_lake.sinter.start().compact(table)

    assert [request.target for request in rest_lake.proxy.requests] == ["/v1/config?warehouse=s3%3A%2F%2Fa%20b%2Fc"]
    assert {tuple(request.headers[name] for name in "ABC") for request in moved.requests} == {
        ("default", "own", "override")
    }
    assert ids(table) == list(range(6))


def test_only_the_endpoints_that_the_catalog_lists_are_used(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    only_load = ["GET /v1/{prefix}/namespaces/{namespace}/tables/{table}"]
    rest_lake.proxy.on("GET", "/config", amend(lambda config: config.update(endpoints=only_load)))
    sinter = rest_lake.sinter.start()

    assert "read-only" in sinter.wait_for_job(sinter.submit(table))["error"]
    assert "does not offer" in sinter.get(f"{CATALOG}/namespaces").text
    assert {request.method for request in rest_lake.proxy.requests} == {"GET"}


def test_a_catalog_that_lists_no_endpoints_and_names_no_separator(rest_lake):
    rest_lake.catalog.create_namespace("db.inner")
    table = tables.fragmented(rest_lake.catalog, name="db.inner.t")
    rest_lake.proxy.on("GET", "/config", answer(200, '{"defaults": {}, "overrides": {}}'))

    rest_lake.sinter.start().compact(table)

    assert rest_lake.proxy.seen("POST", "/db%1Finner/tables/t$")
    assert not rest_lake.proxy.seen("HEAD")


def test_paging(rest_lake):
    for name in "cab":
        tables.create(rest_lake.catalog, name=f"db.{name}")
        rest_lake.catalog.create_namespace(name)
    rest_lake.properties["rest-page-size"] = 2
    sinter = rest_lake.sinter.start()

    assert names_in(sinter) == ["a", "b", "c"]
    assert len(rest_lake.proxy.seen("GET", r"/tables\?")) == 2
    assert sinter.listed(f"{CATALOG}/namespaces", "namespaces") == [["a"], ["b"], ["c"], ["db"]]

    rest_lake.proxy.on("GET", r"/tables\?", answer(200, '{"identifiers": [], "next-page-token": "a+b&c"}'))
    assert "repeats a page" in sinter.get(f"{CATALOG}/namespaces/db/tables").text
    assert rest_lake.proxy.requests[-1].target.endswith("pageToken=a%2Bb%26c")


@pytest.mark.parametrize(
    "children", [iceberg_error(400, "BadRequestException"), answer(200, '{"namespaces": [["db"], ["closed"]]}')]
)
def test_discovery_in_a_catalog_of_one_level_with_a_forbidden_namespace(rest_lake, children):
    rest_lake.catalog.create_namespace("closed")
    tables.create(rest_lake.catalog)
    rest_lake.proxy.on("GET", "parent=", children)
    rest_lake.proxy.on("GET", "/closed/tables", iceberg_error(403, "ForbiddenException"))
    del rest_lake.sinter.config["discovery-interval"]
    sinter = rest_lake.sinter.start()

    assert [table["table"] for table in wait_until(sinter.tables)] == ["t"]
    assert "403" in sinter.get(f"{CATALOG}/namespaces/closed/tables").text


def test_an_unchanged_table_is_not_sent_again(rest_lake):
    def note(request, forward):
        response = forward()
        codes.append(response.status)
        return response

    codes = []
    table = tables.fragmented(rest_lake.catalog, files=1)
    sinter = rest_lake.sinter.start()
    assert rows.queried_ids(sinter) == [0, 1]
    rest_lake.proxy.on("GET", TABLE, note)

    assert (rows.queried_ids(sinter), codes) == ([0, 1], [304])
    tables.append(table, tables.simple_rows([2]))
    assert (rows.queried_ids(sinter), codes) == ([0, 1, 2], [304, 200])


def test_names_that_would_reach_another_resource_are_never_sent(rest_lake):
    rest_lake.catalog.create_namespace("db.inner")
    tables.create(rest_lake.catalog, name="db.inner.t")
    sinter = rest_lake.sinter.start()

    for namespace, name in [(["db"], ".."), ([".."], "t"), (["db.inner"], "t")]:
        event = {"catalog": "default", "namespace": namespace, "table": name}
        assert "has no table" in sinter.post("/api/v1/events", json=event).text
    assert not rest_lake.proxy.seen(None, "/namespaces")


@pytest.mark.parametrize(
    ("action", "naming"),
    [
        (answer(404, "<html>no such route</html>"), "404"),
        (iceberg_error(404, "NoSuchWarehouseException"), "NoSuchWarehouse"),
        (answer(200, "<html>sign in</html>"), "not a JSON object"),
        (answer(200, "{}"), "no metadata"),
        (answer(307, headers={"Location": "/elsewhere"}), "redirects"),
    ],
)
def test_a_strange_reply_does_not_make_the_table_a_dropped_one(rest_lake, action, naming):
    table = rows.create(rest_lake.catalog)
    sinter = rest_lake.sinter.start()
    sinter.status(table)
    rows.post_ids(sinter, table, [1])
    rest_lake.proxy.on("GET", TABLE, action)

    assert naming in problem(sinter)
    assert "held" not in sinter.wait_for_job(rows.start_flush(sinter, table))["error"]
    assert len(sinter.tables()) == 1
    rest_lake.proxy.heal()
    rows.flush(sinter, table)
    assert ids(table) == [1]


def test_a_table_that_only_the_catalog_may_plan_is_blocked(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    rest_lake.proxy.on("GET", TABLE, amend(lambda result: result.update(config={"scan-planning-mode": "server"})))

    assert "lets no client read" in rest_lake.sinter.start().status(table)["evaluation"]["reason"]


class Issuer:
    """Has the proxy hand out tokens, and demand one of them."""

    def __init__(self, proxy, path="/v1/oauth/tokens", lifetime=3600, refusal=401):
        self.valid, self.forms, self.refusals = set(), [], 0
        self._lifetime, self._refusal = lifetime, refusal
        proxy.on("POST", f"^{path}$", self._issue)
        proxy.on(None, "", self._demand)

    def _issue(self, request, _):
        form = {key: value for key, (value,) in parse_qs(request.body.decode()).items()}
        basic = "Basic " + base64.b64encode(f"sinter:{SECRET}".encode()).decode()
        if form.get("client_secret") != SECRET and request.headers["Authorization"] != basic:
            return Response(401, json.dumps({"error": "invalid_client", "error_description": str(form)}).encode())
        self.forms.append(form)
        self.valid.add(token := f"token-{len(self.forms)}-never-shown")
        reply = {"access_token": token, "token_type": "bearer", "expires_in": self._lifetime}
        return Response(200, json.dumps(reply).encode())

    def _demand(self, request, forward):
        sent = request.headers["Authorization"] or ""
        if sent.removeprefix("Bearer ") in self.valid:
            return forward()
        self.refusals += 1
        return iceberg_error(self._refusal, "NotAuthorizedException", f"{sent} is not valid")(request, forward)


@pytest.mark.parametrize("refusal", [401, 419])
def test_a_token_that_expires_just_before_the_commit(rest_lake, refusal):
    table = tables.fragmented(rest_lake.catalog)
    issuer = Issuer(rest_lake.proxy, refusal=refusal)
    rest_lake.properties |= {"credential": f"sinter:{SECRET}", "audience": "lake"}
    gate = rest_lake.sinter.gate("catalog.commit")
    sinter = rest_lake.sinter.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()

    issuer.valid.clear()
    gate.open()

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    form = {"grant_type": "client_credentials", "client_id": "sinter", "client_secret": SECRET, "scope": "catalog"}
    assert issuer.forms == 2 * [form | {"audience": "lake"}]
    assert sinter.metric("sinter_commits_total") == 1
    assert ids(table) == list(range(6))


def test_a_token_is_replaced_before_it_expires(rest_lake):
    table = tables.create(rest_lake.catalog)
    issuer = Issuer(rest_lake.proxy, "/login", lifetime=1)
    section = {
        "client_id": "sinter",
        "client_secret": SECRET,
        "token_url": f"{rest_lake.proxy.url}/login",
        "scope": "s",
    }
    rest_lake.properties["auth"] = {"type": "oauth2", "oauth2": section}
    sinter = rest_lake.sinter.start()

    wait_until(lambda: sinter.refresh(table) and len(issuer.forms) > 1, "a second token")

    assert (issuer.refusals, issuer.forms[0]) == (0, {"grant_type": "client_credentials", "scope": "s"})
    assert "never-shown" not in sinter.get(CATALOG).text


@pytest.mark.parametrize(
    ("properties", "naming"),
    [
        ({"credential": "sinter:wrong-never-shown"}, "invalid_client"),
        ({"token": "wrong-never-shown"}, "check its token"),
        ({"header.Authorization": "Bearer wrong-never-shown"}, "is not valid"),
    ],
)
def test_refused_secrets_are_not_shown_though_the_catalog_quotes_them(rest_lake, properties, naming):
    Issuer(rest_lake.proxy)
    rest_lake.properties |= properties
    rest_lake.sinter.config |= {"log-level": "debug", "discovery-interval": "1h"}
    sinter = rest_lake.sinter.start()

    assert naming in problem(sinter)
    assert naming in wait_until(lambda: sinter.get(CATALOG).json()["discovery-error"])
    assert "never-shown" not in problem(sinter) + sinter.get(CATALOG).text + sinter.log


@pytest.mark.parametrize("status", [302, 401])
def test_a_secret_is_not_shown_though_it_is_quoted_with_escapes(unstarted, status):
    body = r'{"error": {"message": "Bearer never-shown\/1\u003d is not valid"}}'
    with FaultProxy() as catalog:
        catalog.on(None, "", answer(status, body))
        unstarted.config["catalog"] = {"default": {"uri": catalog.url, "token": "never-shown/1="}}

        assert "Bearer ************** is not valid" in problem(unstarted.start())


@pytest.mark.parametrize(
    ("properties", "header"),
    [
        ({"token": "fixed"}, "Bearer fixed"),
        ({"auth": {"type": "basic", "basic": {"username": "a", "password": "b"}}}, "Basic YTpi"),
    ],
)
def test_fixed_credentials_and_a_token_for_one_table(rest_lake, properties, header):
    table = tables.fragmented(rest_lake.catalog)
    rest_lake.properties |= properties
    rest_lake.proxy.on("GET", TABLE, amend(lambda result: result.update(config={"token": "for-t"})))
    rest_lake.proxy.on("POST", TABLE, iceberg_error(401, "NotAuthorizedException"), times=1)

    rest_lake.sinter.start().compact(table)

    assert {request.headers["Authorization"] for request in rest_lake.proxy.seen("GET")} == {header}
    assert [request.headers["Authorization"] for request in rest_lake.proxy.seen("POST")] == ["Bearer for-t", header]


def test_signatures_are_those_of_botocore(rest_lake):
    name = ("db", "in ner", "größe+1")
    rest_lake.catalog.create_namespace(name[:-1])
    table = tables.fragmented(rest_lake.catalog, name=name)
    keys = Credentials("key-id", "key-secret", "session")
    rest_lake.properties |= {
        "rest.sigv4-enabled": True,
        "rest.signing-name": "s3tables",
        "rest.signing-region": "eu-test-1",
        "client.access-key-id": keys.access_key,
        "client.secret-access-key": keys.secret_key,
        "client.session-token": keys.token,
        "warehouse": "arn:aws:s3tables:eu-test-1:1:bucket/b",
        "token": "inner",
    }
    sinter = rest_lake.sinter.start()

    sinter.compact(table)
    sinter.listed(f"{CATALOG}/namespaces", "namespaces")

    for request in rest_lake.proxy.requests:
        headers = assert_signed(request, keys.access_key, keys.secret_key, "s3tables", "eu-test-1")
        assert (headers["original-authorization"], headers["x-amz-security-token"]) == ("Bearer inner", "session")
    assert {request.method for request in rest_lake.proxy.requests} == {"GET", "HEAD", "POST"}


def test_tls_is_verified_and_never_given_up(rest_lake, rest_server, tmp_path):
    table = tables.create(rest_lake.catalog)
    identity = new_identity(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*identity)
    with FaultProxy(rest_server.url, tls=context) as proxy:
        rest_lake.properties["uri"] = proxy.url
        sinter = rest_lake.sinter.start()
        assert "certificate" in problem(sinter)
        assert not proxy.requests

        rest_lake.properties["ssl"] = {"cabundle": str(identity.certificate)}
        sinter.reload()
        assert sinter.refresh(table)["status"] == "idle"

        proxy.on("GET", "/config", amend(lambda config: config["overrides"].update(uri=rest_lake.proxy.url)))
        sinter.reload()
        assert "not https" in problem(sinter)
        assert not rest_lake.proxy.requests


@pytest.mark.parametrize(
    ("properties", "naming"),
    [
        ({"type": "hive"}, "only rest and sql"),
        ({"type": "rest", "uri": "thrift://never-shown"}, "uri"),
        ({"timeout": "30"}, "timeout"),
        ({"auth": {"type": "google"}}, "auth.type"),
        ({"auth": {"type": "oauth2", "oauth2": {"client_secret": "never-shown"}}}, "token_url"),
        ({"credential": "a:never-shown", "oauth2-server-uri": "login"}, "OAuth2 server"),
        ({"rest.sigv4-enabled": "true"}, "rest.signing-region"),
        ({"ssl": {"client": {"cert": "client.pem"}}}, "not supported"),
    ],
)
def test_bad_properties_are_refused(sinter, properties, naming):
    with FaultProxy() as nothing:
        response = sinter.post("/api/v1/catalogs", json={"name": "rest", "uri": nothing.url, **properties})

    assert naming in expect(response, 400)["error"]["message"]
    assert "never-shown" not in response.text
