"""A query ends at its limits, with its client or with the server, and holds nothing else up."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import tables
from harness.queries import PARQUET, begin, post, refusal, select, workers
from harness.waiting import wait_until

pytestmark = pytest.mark.concurrent

ENDLESS = "SELECT sleep_ms(1000000)"
BUSY = "SELECT max(hash(range)) FROM range(1000000000000000)"
ENDLESS_ROWS = "FROM range(1000000000000000)"


def answer(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.load(response)


def wait_for_workers(sinter, count):
    wait_until(lambda: len(workers(sinter)) == count, f"{count} query workers")
    return workers(sinter)


def is_alive(process_id):
    try:
        status = Path(f"/proc/{process_id}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return "(zombie)" not in status or "Threads:\t1\n" not in status


def assert_recovers(sinter):
    assert select(sinter, "SELECT 1") == [[1]]
    assert sinter.metric("sinter_memory_budget_bytes", use="queries") == 0


def test_time_limit(unstarted):
    unstarted.config["query"] = {"timeout": "300ms"}
    sinter = unstarted.start()

    assert "query.timeout" in refusal(sinter, BUSY, 504, "QueryTimedOut")
    assert workers(sinter) == []
    with closing(begin(sinter, ENDLESS_ROWS)):  # and never read
        wait_until(lambda: sinter.metric("sinter_queries_total", result="failed") == 2)

    sinter.config["query"] = {"timeout": "off"}
    sinter.reload()
    assert_recovers(sinter)


def test_memory_limit(unstarted):
    unstarted.config["memory-limit"] = "256MB"
    sinter = unstarted.start()

    refusal(sinter, "SELECT len(list(range)) FROM range(1000000000)", 422, "QueryTooLarge")
    # DuckDB does not count this memory.
    refusal(sinter, "SELECT len(repeat(repeat('x', 1000000), 2000 + range)) FROM range(1)", 422, "QueryTooLarge")
    assert_recovers(sinter)


def test_a_sort_spills_up_to_the_scratch_limit(unstarted):
    sort = "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY hash(range)) AS n FROM range(5000000))"
    unstarted.config["memory-limit"] = "512MB"
    sinter = unstarted.start()
    assert select(sinter, sort) == [[5_000_000]]

    sinter.config["scratch-limit"] = "1MB"
    sinter.restart()
    refusal(sinter, sort, 422, "QueryTooLarge")
    refusal(sinter, "SELECT random() FROM range(200000)", 422, "QueryTooLarge", accept=PARQUET)
    assert_recovers(sinter)
    assert [path for path in (sinter.data_dir / "sinter-scratch").rglob("*") if path.is_file()] == []


def test_a_query_ends_when_its_client_leaves(sinter):
    with closing(begin(sinter, BUSY)):
        wait_for_workers(sinter, 1)
    wait_for_workers(sinter, 0)

    with closing(begin(sinter, ENDLESS_ROWS)) as connection, connection.getresponse() as response:
        response.read(1)
    wait_for_workers(sinter, 0)
    assert_recovers(sinter)


def test_a_killed_worker_is_replaced(sinter):
    connection = begin(sinter, ENDLESS)
    os.kill(*wait_for_workers(sinter, 1), signal.SIGKILL)
    assert answer(connection)[0] == 503
    assert_recovers(sinter)

    (idle,) = workers(sinter)
    os.kill(idle, signal.SIGKILL)
    wait_until(lambda: not is_alive(idle))
    assert_recovers(sinter)


def test_other_requests_go_on_while_every_worker_is_busy(sinter, catalog):
    table = tables.create(catalog)
    with closing(begin(sinter, BUSY)), closing(begin(sinter, BUSY)):
        wait_for_workers(sinter, 2)
        post(sinter, table, [{"id": 1}])
        waiting = begin(sinter, "SELECT id FROM db.t")

        assert sinter.get("/readyz").ok
        assert sinter.notify(table)["accepted"] == 1
        assert len(workers(sinter)) == 2

    assert answer(waiting)[1]["rows"] == [[1]]


def test_many_clients_each_get_their_own_result(sinter, catalog):
    post(sinter, tables.create(catalog), tables.simple_rows(range(40)))

    def count_below(limit):
        return answer(begin(sinter, f"SELECT count(*) FROM db.t WHERE id < {limit}"))[1]["rows"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count_below, range(40))) == [[[limit]] for limit in range(40)]


def test_sigterm_ends_running_queries(unstarted):
    unstarted.config["drain-timeout"] = "100ms"
    sinter = unstarted.start()
    with closing(begin(sinter, ENDLESS_ROWS)) as streaming, streaming.getresponse():
        connection = begin(sinter, ENDLESS)
        running = wait_for_workers(sinter, 2)

        sinter.stop()

    status, body = answer(connection)
    assert (status, body["error"]["message"]) == (503, "Sinter is stopping")
    assert not any(map(is_alive, running))


def test_workers_die_with_the_server(sinter):
    with closing(begin(sinter, ENDLESS_ROWS)) as streaming, streaming.getresponse(), closing(begin(sinter, BUSY)):
        running = wait_for_workers(sinter, 2)
        sinter.kill()

        wait_until(lambda: not any(map(is_alive, running)), "the workers to end")
