"""The service and its query workers stay within 1.25 times memory-limit, whatever they are asked."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StringType

from harness import edits, iceberg, rows, tables, upkeep
from harness.checks import assert_blocked
from harness.cli import Cli
from harness.memory import resident_below, resident_bytes
from harness.proxy import FaultProxy, answer
from harness.server import expect, table_path
from harness.sketch import Sketch
from harness.waiting import DEADLINE_SECONDS, wait_until

MIB = 2**20
DEFAULT_LIMIT, SMALL_LIMIT = 2048 * MIB, 256 * MIB


def within(server, limit):
    return resident_below(server, limit * 5 // 4)


def start(unstarted, limit):
    unstarted.config["memory-limit"] = limit
    return unstarted.start()


def long_history(server, snapshot_count):
    """A table of three rows in three files. Each snapshot takes 600 bytes of its metadata."""
    table = Sketch(server, properties=upkeep.QUIET)
    table.commit(table.written(3))
    first = table.snapshots.pop(table.head)
    summary = first["summary"] | {"engine-name": "spark", "engine-version": "3.5.1", "iceberg-version": "1.6.1"}
    for back in reversed(range(snapshot_count)):
        table.snapshots[table.head - back] = first | {
            "snapshot-id": table.head - back,
            "parent-snapshot-id": table.head - back - 1,
            "timestamp-ms": first["timestamp-ms"] - 1000 * (back + 1),
            "summary": summary | {"app-id": f"application_{back:020}"},
        }
    return table.publish()


def send(server, method, path, **options):
    """On a connection of its own."""
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, server.url + path, timeout=DEADLINE_SECONDS, **options)


def until_served(server, method, path, **options):
    """Sends a request again for as long as the server asks for that."""

    def attempt():
        response = send(server, method, path, **options)
        if response.status_code not in (429, 503):
            return [response]
        assert response.headers["Retry-After"]
        return None

    return wait_until(attempt, "the request to be served")[0]


def loads_as(server, path, content):
    """Keeps no copy of a large reply, and reads it in far larger pieces than `requests` would."""
    with until_served(server, "GET", path, stream=True) as response:
        at = 0
        for piece in response.iter_content(MIB):
            if not content.startswith(piece, at):
                return False
            at += len(piece)
    return at == len(content)


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def setting(key):
    return {"requirements": [], "updates": [iceberg.update("set-properties", updates={key: "set"})]}


def assert_never_fits(response):
    assert "raise memory-limit" in expect(response, 413)["error"]["message"]


@pytest.mark.release
def test_concurrent_loads_of_a_long_history(unstarted):
    server = start(unstarted, SMALL_LIMIT)
    long_history(server, 20_000)
    first = server.get(iceberg.TABLE)

    with within(server, SMALL_LIMIT):
        assert all(at_once([lambda: loads_as(server, iceberg.TABLE, first.content)] * 32))

    assert len(expect(first, 200)["metadata"]["snapshots"]) == 20_000


@pytest.mark.release
@pytest.mark.parametrize("element", ["{}", "[[[]]]"])
def test_bodies_of_many_small_values(unstarted, element):
    server = start(unstarted, SMALL_LIMIT)
    tables.create(server.catalog)
    body = f'{{"requirements":[],"updates":[{",".join([element] * (8_000_000 // (len(element) + 1)))}]}}'

    expect(server.post("/api/v1/query", json={"sql": "SELECT 1"}), 200)  # Its idle worker keeps some of the share.

    with within(server, SMALL_LIMIT):
        assert_never_fits(send(server, "POST", iceberg.TABLE, data=body))
        paths = [iceberg.TABLE, f"{iceberg.TABLE}/metrics", f"{iceberg.BASE}/namespaces", "/api/v1/events"]
        responses = at_once([lambda path=path: until_served(server, "POST", path, data=body) for path in paths])

    assert {response.status_code for response in responses} <= {400, 413}
    expect(iceberg.commit(server), 200)


@pytest.mark.release
def test_every_route_and_job_at_once_on_a_long_history(unstarted):
    limit = 512 * MIB
    server = start(unstarted, limit)
    table = long_history(server, 20_000)
    query = {"sql": "SELECT count(*) FROM db.t"}
    reads = [iceberg.TABLE, f"{iceberg.TABLE}?snapshots=refs", iceberg.FRESH_TABLE, f"{table_path(table)}/snapshots"]
    requests_ = [("GET", path, {}) for path in reads * 3] + [
        *[("POST", iceberg.TABLE, {"json": setting(f"k{i}")}) for i in range(4)],
        *[("POST", "/api/v1/query", {"json": query})] * 2,
        ("POST", f"{table_path(table)}/refresh", {}),
        ("POST", "/api/v1/backup", {}),
    ]

    with within(server, limit):
        rows.post_ids(server, table, [3])
        responses = at_once([lambda r=r: until_served(server, r[0], r[1], **r[2]) for r in requests_])
        assert [response.text[:300] for response in responses if not response.ok] == []
        rows.post_ids(server, table, [4])
        rows.flush(server, table)
        server.compact(table, full=True)
        upkeep.run(server, table, upkeep.EXPIRE, **upkeep.EVERYTHING)

    loaded = table.load()
    assert iceberg.ids(loaded) == [0, 1, 2, 3, 4]
    assert len(loaded.snapshots()) <= 2  # a fresh view may still pin its parent
    assert {"k0", "k1", "k2", "k3"} <= set(loaded.properties)


@pytest.mark.release
def test_a_far_longer_history_is_expired_under_the_default_limit(unstarted):
    server = start(unstarted, DEFAULT_LIMIT)
    table = long_history(server, 100_000)

    with within(server, DEFAULT_LIMIT):
        upkeep.run(server, table, upkeep.EXPIRE, **upkeep.EVERYTHING)

    assert (iceberg.ids(table.load()), len(table.load().snapshots())) == ([0, 1, 2], 1)


@pytest.mark.release
def test_replies_that_no_client_takes(unstarted):
    server = start(unstarted, SMALL_LIMIT)
    long_history(server, 20_000)
    tables.create(server.catalog, name="db.small")
    host, port = server.url.removeprefix("http://").split(":")

    with within(server, SMALL_LIMIT), ExitStack() as clients:
        for _ in range(40):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            client.sendall(f"GET {iceberg.TABLE} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        wait_until(lambda: resident_bytes(server.process.pid) > SMALL_LIMIT // 4, "replies to pile up")
        expect(server.post(f"{iceberg.BASE}/namespaces/db/tables/small", json=setting("k")), 200)

    expect(until_served(server, "GET", iceberg.TABLE), 200)


@pytest.mark.release
@pytest.mark.parametrize("damage", ["metadata", "manifest"])
def test_a_small_file_that_expands_blocks_only_its_table(unstarted, damage):
    server = start(unstarted, 128 * MIB)
    table, healthy = tables.fragmented(server.catalog, 2), rows.create(server.catalog, name="db.small")
    padding = " " * (170 * MIB)
    if damage == "metadata":
        edits.edit_metadata(table, lambda metadata: metadata.update(padding=padding), gzipped=True)
    else:
        manifest = table.current_snapshot().manifests(table.io)[0].manifest_path
        edits.edit_avro(manifest, lambda avro: avro.records[0]["data_file"].update(file_path=padding))

    with within(server, 128 * MIB):
        status = server.refresh(table, rescan=True)
        if damage == "metadata":
            assert_never_fits(server.get(iceberg.TABLE))
        rows.post_ids(server, healthy, [1])
        rows.flush(server, healthy)

    assert_blocked(status, "unreadable-metadata", "raise memory-limit")
    assert iceberg.ids(healthy.refresh()) == [1]


@pytest.mark.release
def test_large_replies_of_several_forwarded_catalogs(unstarted):
    large = json.dumps({"padding": "x" * (12 * MIB)}).encode()
    with FaultProxy() as upstream:
        upstream.on("GET", "/v1/config", answer(200, '{"defaults": {}, "overrides": {}}'))
        upstream.on("GET", "/tables/large", answer(200, large))
        endless = gzip.compress(b" " * (400 * MIB), compresslevel=1)
        upstream.on("GET", "/tables/endless", answer(200, endless, {"Content-Encoding": "gzip"}))
        upstream.on("GET", "/namespaces", answer(200, '{"namespaces": []}'))
        unstarted.config["catalog"] = {f"c{i}": {"uri": upstream.url, "forward": True} for i in range(4)}
        server = start(unstarted, SMALL_LIMIT)
        paths = [f"/iceberg/v1/c{i % 4}/namespaces/db/tables/large" for i in range(48)]

        with within(server, SMALL_LIMIT):
            assert all(at_once([lambda path=path: loads_as(server, path, large) for path in paths]))
            assert_never_fits(server.get("/iceberg/v1/c0/namespaces/db/tables/endless"))


@pytest.mark.release
def test_many_query_workers(unstarted):
    unstarted.config["query"] = {"workers": 16}
    server = start(unstarted, SMALL_LIMIT)
    rows.post_ids(server, rows.create(server.catalog), range(100))
    query = {"sql": "SELECT count(*) FROM db.t, range(200000)"}

    with within(server, SMALL_LIMIT):
        responses = at_once([lambda: until_served(server, "POST", "/api/v1/query", json=query)] * 16)

    assert [response.text for response in responses if not response.ok] == []


@pytest.mark.release
def test_a_query_that_can_never_fit_is_not_to_be_repeated(unstarted):
    unstarted.config["workers"] = 1
    server = start(unstarted, 64 * MIB)

    response = server.post("/api/v1/query", json={"sql": "SELECT length(repeat('x', 45000000 + i)) FROM range(1) t(i)"})

    assert expect(response, 422)["error"]["type"] == "QueryTooLarge"


def test_a_wide_tables_cached_metadata_is_counted_by_what_it_takes(sinter):
    fields = [NestedField(i, f"column_{i}", StringType()) for i in range(1, 1001)]
    table = sinter.catalog.create_table("db.wide", Schema(*fields), properties=rows.MANUAL)
    text_bytes = tables.local(table.metadata_location).stat().st_size

    rows.post(sinter, table, [{"column_1": "a"}])

    assert 3 * text_bytes < sinter.metric("sinter_memory_budget_bytes", use="cache") < 15 * text_bytes


def test_the_default_in_a_small_container(unstarted):
    """The server gets a mount namespace, in which both versions of cgroups tell of 500 MB."""
    script = """
        mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory &&
        echo 524288000 | tee /sys/fs/cgroup/memory.max > /sys/fs/cgroup/memory/memory.limit_in_bytes && exec "$@"
    """
    unstarted.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]

    server = unstarted.start()

    assert "memory-limit is 300 MiB, 60% of the container's 500 MiB" in server.log
    assert server.metric("sinter_memory_limit_bytes") == 300 * MIB


def test_the_start_and_the_check_tell_the_limit(unstarted):
    assert "memory-limit is " in unstarted.start().log
    unstarted.stop()
    report = Cli().text(
        "check", "--data-dir", unstarted.directory, "--listen", "127.0.0.1:0", "--memory-limit", "900TB"
    )
    assert "as configured; Sinter may take 1.25 times that, and the " in report
