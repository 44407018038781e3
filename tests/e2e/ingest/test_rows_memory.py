"""Memory during and after a large backlog."""

import random

import pytest
import zstandard
from pyiceberg.transforms import IdentityTransform

from harness import rows
from harness.memory import resident_below, resident_bytes
from harness.waiting import wait_until

pytestmark = pytest.mark.release

LIMIT = 256 * 2**20


def body_of(row_bytes, body_bytes):
    chance = random.Random(1)
    count = body_bytes // row_bytes
    return rows.ndjson([{"id": id_, "note": chance.randbytes(row_bytes // 2).hex()} for id_ in range(count)]), count


@pytest.mark.parametrize(
    ("row_bytes", "backlog_bytes", "is_sorted"),
    [(200, 4 * LIMIT, False), (200, LIMIT // 2, True), (50_000, LIMIT // 2, False), (3_000_000, LIMIT // 2, False)],
)
def test_a_large_backlog_is_queried_and_flushed(unstarted, catalog, row_bytes, backlog_bytes, is_sorted):
    table = rows.create(catalog, properties={"self-optimizing.enabled": "false"})
    if is_sorted:
        table.update_sort_order().asc("note", IdentityTransform()).commit()
    unstarted.config["memory-limit"] = LIMIT
    server = unstarted.start()
    body, count = body_of(row_bytes, 4 * 2**20)
    posted = 0

    with resident_below(server, LIMIT):
        while rows.log_of(server)["bytes"] < backlog_bytes:
            rows.post(server, table, body)
            posted += count
        totals = rows.query(server, "SELECT count(*), sum(strlen(note)) FROM db.t")
        assert list(map(int, totals[0])) == [posted, posted * row_bytes]
        rows.flush(server, table)

    assert table.refresh().scan(selected_fields=("id",)).to_arrow().num_rows == posted


@pytest.mark.parametrize("limit", ["128MB", "256MB", "512MB", "2GB"])
@pytest.mark.parametrize("row_count", [1, 500])
def test_the_largest_batch_that_is_accepted_can_be_flushed(unstarted, catalog, limit, row_count):
    table = rows.create(catalog)
    unstarted.config["memory-limit"] = limit
    server = unstarted.start()

    for mebibytes in (64, 32, 16, 8, 4):
        note = "x" * ((mebibytes * 2**20 - 50_000) // row_count)
        body = zstandard.compress(rows.ndjson([{"id": id_, "note": f"{id_}{note}"} for id_ in range(row_count)]))
        if (response := rows.send(server, table, body, headers={"Content-Encoding": "zstd"})).ok:
            break
        rows.refusal(response, 413)

    rows.flush(server, table)
    assert table.refresh().scan(selected_fields=("id",)).to_arrow().num_rows == row_count


def test_memory_goes_back_to_the_system_after_flushes_and_a_compaction(sinter, catalog):
    """glibc would keep about 140 MB. The bound leaves room for huge pages, and for more threads."""
    table = rows.create(catalog, properties={"self-optimizing.enabled": "false"})
    body, count = body_of(200, 4 * 2**20)
    for _ in range(4):
        for _ in range(6):
            rows.post(sinter, table, body)
        rows.flush(sinter, table)
    sinter.compact(table, full=True)

    wait_until(lambda: resident_bytes(sinter.process.pid) < 64 * 2**20, "the server to shrink", seconds=30)

    assert table.refresh().scan(selected_fields=("id",)).to_arrow().num_rows == 24 * count
