"""A retry with the same Idempotency-Key adds nothing."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import rows, tables
from harness.checks import ids
from harness.waiting import wait_until

BODY = rows.ndjson(tables.simple_rows(range(500)))


def assert_replayed(server, table, receipt):
    response = rows.send(server, table, BODY, "k")
    assert (response.json(), response.headers["Idempotent-Replayed"]) == (receipt, "true")
    rows.refusal(rows.send(server, table, [{"id": -1}], "k"), 422, "IdempotencyKeyReused")


def test_a_key_outlives_restarts_flushes_and_trimming(sinter, catalog):
    table = rows.create(catalog)
    receipt = rows.post(sinter, table, BODY, "k")
    (segment,) = rows.segments(sinter)
    assert_replayed(sinter, table, receipt)

    sinter.kill()
    assert_replayed(sinter.start(), table, receipt)
    wait_until(lambda: not segment.exists(), "the segment to be trimmed")
    assert_replayed(sinter, table, receipt)
    sinter.kill()
    assert_replayed(sinter.start(), table, receipt)

    assert rows.post(sinter, table, gzip.compress(BODY), "k", {"Content-Encoding": "gzip"}) == receipt
    assert rows.post_ids(sinter, table, [500], "other")["sequence"] > receipt["sequence"]
    rows.flush(sinter, table)
    assert ids(table) == list(range(501))


def test_a_key_belongs_to_one_table_and_survives_its_changes(sinter, catalog):
    first, second = rows.create(catalog), rows.create(catalog, name="db.u")
    receipt = rows.post(sinter, first, BODY, "k")
    assert rows.post(sinter, second, BODY, "k") != receipt

    first.update_schema().delete_column("note").commit()
    rows.catch_up(sinter, first)

    assert rows.post(sinter, first, BODY, "k") == receipt


def test_a_refused_request_does_not_use_up_its_key(unstarted, catalog):
    table = rows.create(catalog)
    server = unstarted.start("wal.write=fail@1")

    rows.refusal(rows.send(server, table, [{"id": "x"}], "k"), 400)
    rows.refusal(rows.send(server, table, [{"id": 1}], "k"), 507)
    rows.refusal(rows.send(server, table, [{"id": 1}], "k" * 256), 400)
    rows.post_ids(server, table, [2], "k")

    assert rows.queried_ids(server) == [2]


def test_a_key_is_forgotten_after_its_window(unstarted, catalog):
    table = rows.create(catalog)
    unstarted.config["wal"] = {"idempotency-window": "1ms"}
    receipt = rows.post_ids(unstarted.start(), table, [1], "k")

    unstarted.restart()

    wait_until(lambda: rows.post_ids(unstarted, table, [1], "k") != receipt, "the key to be forgotten")


@pytest.mark.concurrent
def test_concurrent_duplicates_wait_for_the_first(unstarted, catalog):
    table = rows.create(catalog)
    gate = unstarted.gate("wal.sync")
    server = unstarted.start(gate.fault)

    with ThreadPoolExecutor(8) as pool:
        sends = [pool.submit(rows.send, server, table, BODY, "k") for _ in range(8)]
        gate.wait_until_reached()
        rows.refusal(rows.send(server, table, [{"id": -1}], "k"), 422)
        assert rows.queried_ids(server) == []
        assert not any(send.done() for send in sends)
        gate.open()
    responses = [send.result() for send in sends]

    assert {response.text for response in responses} == {'{"rows":500,"sequence":1}'}
    assert sum("Idempotent-Replayed" not in response.headers for response in responses) == 1
    assert rows.queried_ids(server) == list(range(500))
