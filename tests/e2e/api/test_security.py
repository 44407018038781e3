"""Tokens and roles, TLS, the guards of a server without tokens, and clients that are too slow."""

import re
import select
import socket
import ssl
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from harness import queries, rows, tables
from harness.certificates import new_identity
from harness.checks import start_refusal
from harness.server import ROOT, event_for, expect, table_path
from harness.waiting import DEADLINE_SECONDS, wait_until

ROLES = ["events", "ingest", "read", "write", "admin"]
TOKENS = {role: f"{role}-token-never-shown" for role in ROLES}
# Reserved for documentation, so no machine has it and it cannot be bound.
FOREIGN_ADDRESS = "192.0.2.1:8420"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def with_tokens(server, tokens=TOKENS):
    server.config["auth"] = {"tokens": [{"token": token, "roles": [role]} for role, token in tokens.items()]}
    return server


def with_tls(server, identity):
    server.config["tls"] = {"certificate": str(identity.certificate), "key": str(identity.key)}
    server.http.verify = str(identity.certificate)
    return server


def operations():
    """Each method and path, with the role that the API's description gives it."""
    document = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
    for path, item in document["paths"].items():
        if path.startswith("/{root}"):  # Iceberg's protocol, whose roles depend on the catalog
            continue
        example = re.sub(r"\{.*?\}", "absent", path.replace("{file}", "main.js"))
        for method in item.keys() - {"parameters"}:
            security = item[method].get("security", document["security"])
            yield method.upper(), example, security[0]["token"][0] if security else None


def test_every_route_with_no_token_a_wrong_one_and_each_role(unstarted):
    sinter = with_tokens(unstarted).start()
    right = TOKENS["admin"]
    wrong = [{}, bearer("wrong"), bearer(right[:-1]), bearer(right + "x"), {"Authorization": f"Basic {right}"}]
    tried = list(operations())
    assert {role for *_, role in tried} == {None, *ROLES} - {"write"}
    assert {path for _, path, role in tried if not role} == {"/healthz", "/readyz", "/", "/dashboard/main.js"}

    for method, path, needed in tried:
        for headers in wrong:
            response = sinter.request(method, path, headers=headers)
            assert response.status_code == (401 if needed else 200), (method, path, headers)
            assert ("WWW-Authenticate" in response.headers) == bool(needed)
        for role, token in TOKENS.items():
            response = sinter.request(method, path, headers=bearer(token))
            assert response.status_code != 401
            assert (response.status_code == 403) == (needed is not None and role not in (needed, "admin")), (path, role)
            assert token not in response.text


@pytest.mark.parametrize("root", ["/iceberg", "/iceberg-fresh"])
def test_every_endpoint_of_icebergs_protocol_with_no_token_a_wrong_one_and_each_role(unstarted, root):
    sinter = with_tokens(unstarted).start()
    endpoints = expect(sinter.get("/iceberg/v1/config", headers=bearer(TOKENS["events"])), 200)["endpoints"]
    assert "DELETE /v1/{prefix}/namespaces/{namespace}/tables/{table}" in endpoints

    for method, pattern in map(str.split, ["GET /v1/config", *endpoints]):
        path = root + re.sub(r"\{.*?\}", "absent", pattern.replace("{prefix}", "default"))
        if path.endswith("/config"):
            allowed = ROLES
        elif method in ("GET", "HEAD") or path.endswith("/metrics"):
            allowed = ["read", "admin"]
        else:
            allowed = ["write", "admin"] if root == "/iceberg" else []
        for headers in ({}, bearer("wrong")):
            assert sinter.request(method, path, headers=headers).status_code == 401, (method, path)
        for role, token in TOKENS.items():
            code = sinter.request(method, path, headers=bearer(token)).status_code
            assert code in ((200, 204, 400, 404) if role in allowed else (403,)), (method, path, role)


def test_a_refused_request_does_nothing(unstarted, catalog):
    table = rows.create(catalog)
    sinter = with_tokens(unstarted, TOKENS).start()

    assert rows.send(sinter, table, [{"id": 1}]).status_code == 401
    assert rows.send(sinter, table, [{"id": 2}], headers=bearer(TOKENS["read"])).status_code == 403
    assert sinter.post("/api/v1/pause", headers=bearer(TOKENS["ingest"])).status_code == 403
    assert sinter.get("/no/such/route").status_code == 401
    rows.post(sinter, table, [{"id": 3}], headers={"Authorization": f"bearer {TOKENS['ingest']}"})

    sinter.http.headers.update(bearer(TOKENS["read"]))
    assert rows.queried_ids(sinter) == [3]
    assert not sinter.status(table)["paused"]
    assert sinter.get("/no/such/route").status_code == 404


def test_tokens_are_reloaded_and_never_logged(unstarted):
    def code(token):
        return sinter.get("/metrics", headers=bearer(token)).status_code

    unstarted.config["log-level"] = "debug"
    unstarted.env["NEW_TOKEN"] = "new-token-never-shown"
    sinter = with_tokens(unstarted).start()
    assert (code(TOKENS["read"]), code("new-token-never-shown")) == (200, 401)

    sinter.config["auth"]["tokens"] = [{"token": "${NEW_TOKEN}", "roles": ["events", "read"]}]
    sinter.reload()
    assert (code(TOKENS["read"]), code("new-token-never-shown")) == (401, 200)

    sinter.config["auth"]["tokens"] = [{"token": "other-never-shown", "roles": ["raed"]}]
    assert "not reloaded" in sinter.reload()
    assert (code("other-never-shown"), code("new-token-never-shown")) == (401, 200)
    assert "never-shown" not in sinter.all_logs


@pytest.mark.parametrize(
    ("auth", "naming"),
    [
        ({"tokens": "never-shown"}, "needs a list"),
        ({"tokens": ["never-shown"]}, "entry 1"),
        ({"tokens": [{"never-shown": ["read"]}]}, "token and roles"),
        ({"tokens": [{"token": "never-shown"}]}, "roles needs a list"),
        ({"tokens": [{"token": "never-shown", "roles": ["amdin"]}]}, "admin"),
        ({"tokens": [{"token": "never-shown ", "roles": ["read"]}]}, "no spaces"),
        ({"tokens": [{"token": "", "roles": ["read"]}]}, "token needs"),
        ({"tokns": []}, "auth.tokens"),
        ({"allowed-hosts": ["sinter:8420"]}, "without a port"),
    ],
)
def test_bad_access_rules_stop_the_start(unstarted, auth, naming):
    unstarted.config["auth"] = auth

    assert naming in start_refusal(unstarted)
    assert "never-shown" not in unstarted.log


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({}, "without a token"),
        ({"tokens": []}, "without a token"),
        ({"allow-anonymous": True}, "cannot listen"),
        ({"tokens": [{"token": "t", "roles": ["read"]}]}, "cannot listen"),
    ],
)
def test_beyond_loopback_takes_tokens_or_an_explicit_choice(unstarted, auth, message):
    unstarted.config["auth"] = auth
    unstarted.flags[-1] = FOREIGN_ADDRESS

    assert message in start_refusal(unstarted)


def test_without_tokens_no_other_site_can_drive_it(unstarted):
    unstarted.config["auth"] = {"allowed-hosts": ["sinter.example"]}
    sinter = unstarted.start()
    port = urlsplit(sinter.url).port
    rebound = f"rebound.example:{port}"
    origins = ["https://other.example", "null", "http://127.0.0.1:1", f"{sinter.url}.other.example"]
    hosts = [rebound, "127.0.0.1.rebound.example", "localhost.rebound.example"]
    refused = [{"Origin": origin} for origin in origins] + [{"Host": host} for host in hosts]

    for headers in [*refused, {"Host": rebound, "Origin": f"http://{rebound}"}]:
        assert expect(sinter.post("/api/v1/pause", headers=headers), 403)["error"]["type"] == "Forbidden"
        assert sinter.get("/api/v1/tables", headers=headers).status_code == 403
        assert sinter.get("/healthz", headers=headers).ok
    for headers in [{"Origin": sinter.url}, *({"Host": h} for h in (f"localhost:{port}", "[::1]:1", "Sinter.Example"))]:
        assert not expect(sinter.get("/api/v1/catalogs", headers=headers), 200)["paused"]

    with_tokens(sinter).reload()
    assert sinter.get("/api/v1/tables", headers={"Host": rebound, **bearer(TOKENS["read"])}).ok


@pytest.mark.concurrent
def test_everything_works_over_tls(unstarted, catalog, tmp_path):
    table = rows.create(catalog)
    sinter = with_tls(with_tokens(unstarted), new_identity(tmp_path)).start()
    sinter.http.headers.update(bearer(TOKENS["admin"]))
    count = 50_000

    assert sinter.url.startswith("https://")
    rows.post_ids(sinter, table, range(count))
    assert len(queries.select(sinter, "FROM db.t")) == count
    rows.flush(sinter, table)
    expect(sinter.post("/api/v1/events", json=event_for(table)), 202)
    with pytest.raises(requests.ConnectionError):
        sinter.http.get(sinter.url.replace("https", "http") + "/healthz", timeout=DEADLINE_SECONDS)


def test_the_certificate_is_reloaded(unstarted, tmp_path):
    def shown():
        return ssl.get_server_certificate(("127.0.0.1", urlsplit(sinter.url).port))

    old, new = new_identity(tmp_path, "old"), new_identity(tmp_path, "new")
    sinter = with_tls(unstarted, old).start()

    assert "not reloaded" in with_tls(sinter, new._replace(key=old.key)).reload()
    assert shown() == old.certificate.read_text()
    del sinter.config["tls"]
    assert "takes a restart" in sinter.reload()
    with_tls(sinter, new).reload()
    assert shown() == new.certificate.read_text()


def test_bad_tls_settings_stop_the_start(unstarted, tmp_path):
    identity = new_identity(tmp_path)
    key_text = identity.key.read_text()

    assert "tls.key" in start_refusal(with_tls(unstarted, identity._replace(key=tmp_path / "absent")))
    assert "PEM" in start_refusal(with_tls(unstarted, identity._replace(certificate=identity.key)))
    assert "paths" in start_refusal(with_tls(unstarted, identity._replace(key=key_text)))
    del unstarted.config["tls"]["key"]
    assert "both" in start_refusal(unstarted)
    assert key_text.splitlines()[1] not in unstarted.all_logs


def test_slow_and_idle_clients_are_dropped_and_slow_handlers_are_not(unstarted, catalog):
    def dropped(client, drip):
        try:
            client.sendall(drip)
            return select.select([client], [], [], 0)[0] and not client.recv(65536)
        except ConnectionError:
            return True

    table = tables.create(catalog)
    gate = unstarted.gate("catalog.load")
    unstarted.config["client-timeout"] = "1s"
    sinter = unstarted.start(gate.fault)
    waiting_client = socket.create_connection(("127.0.0.1", urlsplit(sinter.url).port), DEADLINE_SECONDS)
    waiting_client.sendall(f"GET {table_path(table)} HTTP/1.1\r\n\r\n".encode())
    gate.wait_until_reached()
    habits = [
        (b"", b""),
        (b"GET /healthz HTTP/1.1\r\n\r\n", b""),
        (b"GET /healthz HTTP/1.1\r\nX-Slow: ", b"x"),
        (b"POST /api/v1/events HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n", b" "),
    ]
    clients = {socket.create_connection(waiting_client.getpeername()): habit for habit in habits}
    for client, (opening, _) in clients.items():
        client.sendall(opening)

    wait_until(lambda: sum(bool(dropped(client, drip)) for client, (_, drip) in clients.items()) == len(habits))

    gate.open()
    assert waiting_client.recv(65536).startswith(b"HTTP/1.1 200")
    for client in [waiting_client, *clients]:
        client.close()
