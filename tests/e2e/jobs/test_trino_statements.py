"""Flushes and Trino's statements, whose scan reports look like a query's. The requests are those of Trino 476."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import iceberg, rows
from harness.iceberg import BASE, ids

HEADERS = {"X-Client-Version": "Apache Iceberg 1.9.1"}


def send(sinter, table, steps, engine="trino"):
    path = f"{BASE}/namespaces/db/tables/{table}"
    report = {"report-type": "scan-report", "projected-field-names": ["id"], "metadata": {"engine-name": engine}}
    requests = {
        "load": ("GET", f"{path}?snapshots=all", None),
        "refresh": ("GET", path, None),
        "scan": ("POST", f"{path}/metrics", report),
        "commit": ("POST", path, {"requirements": [], "updates": []}),
    }
    for step in steps.split():
        method, target, body = requests[step]
        assert sinter.request(method, target, json=body, headers=HEADERS).ok


@pytest.mark.parametrize("statement", ["load refresh scan", "load scan refresh"])
def test_a_flush_waits_for_a_statement_longer_than_for_a_query(sinter, catalog, statement):
    changed, *others = (rows.create(catalog, name=f"db.{name}") for name in ("changed", "queried", "polled"))
    send(sinter, "changed", statement)
    send(sinter, "queried", "load refresh scan commit load scan")
    send(sinter, "polled", "load refresh scan", engine="flink")
    for table in (changed, *others):
        rows.post_ids(sinter, table, [1])

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(iceberg.client(sinter).load_table, "db.changed")
        for table in others:
            assert ids(iceberg.client(sinter).load_table(table.name())) == [1]
        assert ids(changed.refresh()) == []
        send(sinter, "changed", "refresh commit")
        assert ids(waiting.result()) == [1]
