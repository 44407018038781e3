"""Which threads parse a request's body."""

import gzip
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import rows, tables
from harness.server import event_for, table_path


def work_by_thread(server):
    """The kernel's count of the nanoseconds that the threads of each name have run."""
    work = Counter()
    for task in Path(f"/proc/{server.process.pid}/task").iterdir():
        work[(task / "comm").read_text().strip()] += int((task / "schedstat").read_text().split()[0])
    return work


@pytest.mark.parametrize("routed", [False, True], ids=["one table", "routed"])
def test_bodies_that_come_after_a_lull_are_not_parsed_on_the_catalogs_threads(sinter, catalog, routed):
    rows.post_ids(sinter, rows.create(catalog), [0])
    path = "/api/v1/rows?table=db.{part}" if routed else f"{table_path('db.t')}/rows"
    good = rows.ndjson(tables.simple_rows(range(30_000), "t"))
    bad = good + b'{"part": "t", "unknown": 1}'
    before = work_by_thread(sinter)

    for body, headers, code in (
        (good, {}, 200),
        (gzip.compress(good), {"Content-Encoding": "gzip"}, 200),
        (bad, {}, 400),
    ):
        time.sleep(0.25)  # longer than cached metadata stays fresh
        assert sinter.post(path, data=body, headers=headers).status_code == code

    work = work_by_thread(sinter) - before
    assert 4 * work["catalog"] < work["ingest"], work


@pytest.mark.parametrize("route", ["events", "jobs"])
def test_nor_are_the_bodies_of_other_requests(sinter, catalog, route):
    rows.post_ids(sinter, rows.create(catalog), [0])
    path = "/api/v1/events" if route == "events" else f"{table_path('db.t')}/jobs"
    body = event_for("db.absent") | {"padding": 20_000 * [{"a": 1}]}
    before = work_by_thread(sinter)

    for _ in range(5):
        assert not sinter.post(path, json=body).ok

    work = work_by_thread(sinter) - before
    assert 2 * work["catalog"] < work["api"], work
