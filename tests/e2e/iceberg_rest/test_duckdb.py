"""DuckDB as a client. It reads a table as of its transaction's start, which comes before the load."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from harness import edits, rows, tables
from harness.duckdb_client import DuckDb
from harness.iceberg import TABLE, ids
from harness.posting import steady_posts
from harness.server import expect
from harness.sql_process import SqlError

HOUR_MS = 3_600_000

each_url = pytest.mark.parametrize("name", ["fresh.db.t", "lake.db.t"])


@pytest.fixture
def duck(sinter):
    with closing(DuckDb(sinter)) as client:
        yield client


@each_url
def test_a_select_has_the_rows_that_were_just_posted(sinter, catalog, duck, name):
    table = rows.create(catalog, properties={"self-optimizing.enabled": "false"})
    assert duck.ids(name) == []

    for id_ in range(3):
        rows.post_ids(sinter, table, [id_])
        assert duck.ids(name) == list(range(id_ + 1))

    rows.post_ids(sinter, table, [3])
    tables.append(table.refresh(), tables.simple_rows([4]))
    assert duck.ids(name) == [0, 1, 2, 3, 4]


@each_url
@pytest.mark.parametrize("meanwhile", ["flush", "two flushes", "compaction", "another writer", "property"])
def test_commits_between_the_start_and_the_load_hide_no_posted_row(sinter, catalog, duck, name, meanwhile):
    table = tables.fragmented(catalog, 2, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [4])
    duck.sql("BEGIN")

    if meanwhile == "another writer":
        tables.append(table, tables.simple_rows([9]))
    elif meanwhile == "compaction":
        sinter.compact(table)
    else:
        rows.flush(sinter, table)
    if meanwhile == "two flushes":
        rows.post_ids(sinter, table, [9])
        rows.flush(sinter, table)
    elif meanwhile == "property":
        tables.set_properties(table, {"comment": "later"})

    assert duck.ids(f"{name} WHERE id < 9") == [0, 1, 2, 3, 4]


def test_delete_and_update_act_on_posted_rows_while_more_come(sinter, catalog, duck):
    table = rows.create(catalog, properties={"self-optimizing.enabled": "false"})

    with steady_posts(sinter, table, 100) as streamed:
        for id_ in (0, 2, 4):
            rows.post_ids(sinter, table, [id_, id_ + 1])
            assert duck.sql(f"DELETE FROM lake.db.t WHERE id = {id_}") == [[1]]
        rows.post_ids(sinter, table, [6])
        assert duck.sql("UPDATE lake.db.t SET id = 7 WHERE id = 6") == [[1]]
        duck.sql("INSERT INTO lake.db.t VALUES (8, 'a', 'x')")

    rows.flush(sinter, table)
    assert ids(table.refresh()) == [1, 3, 5, 7, 8, *streamed]


def test_a_delete_that_has_read_an_earlier_snapshot_is_not_committed_on_a_later_one(sinter, catalog, duck):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [0, 1])
    duck.sql("BEGIN")
    rows.flush(sinter, table)
    table.refresh().delete("id = 1")

    with pytest.raises(SqlError, match="409"):
        duck.sql("DELETE FROM lake.db.t WHERE id = 0; COMMIT")

    assert ids(table.refresh()) == [0]


def test_stored_dates_and_those_that_other_clients_get_stay_true(sinter, catalog, duck):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [0])
    posted = datetime.now(UTC)
    assert duck.ids("lake.db.t") == [0]

    stored = table.refresh().metadata
    served = expect(sinter.get(TABLE), 200)["metadata"]
    assert stored.snapshot_log[-1].timestamp_ms >= int(posted.timestamp() * 1000)
    assert served["snapshot-log"][-1]["timestamp-ms"] == stored.snapshot_log[-1].timestamp_ms
    assert len(served["metadata-log"]) == 1


def test_time_travel_to_older_flushes_goes_by_their_own_dates(sinter, catalog, duck):
    def backdate(metadata):
        """The rows came three hours ago, and their flushes two hours and one hour ago."""
        for hours, snapshot, entry in zip((2, 1), metadata["snapshots"], metadata["snapshot-log"], strict=True):
            snapshot["timestamp-ms"] = entry["timestamp-ms"] = entry["timestamp-ms"] - hours * HOUR_MS
            snapshot["summary"]["sinter.oldest-row-ms"] = str(entry["timestamp-ms"] - (3 - hours) * HOUR_MS)

    table = rows.create(catalog)
    for id_ in (0, 1):
        rows.post_ids(sinter, table, [id_])
        rows.flush(sinter, table)
    edits.edit_metadata(table.refresh(), backdate)
    rows.catch_up(sinter, table)
    rows.post_ids(sinter, table, [2])

    between = datetime.now(UTC) - timedelta(minutes=90)
    assert duck.ids(f"lake.db.t AT (TIMESTAMP => TIMESTAMP '{between:%F %T}')") == [0]
    assert duck.ids("lake.db.t") == [0, 1, 2]


@each_url
@pytest.mark.parametrize("change", ["delete", "rollback"])
def test_time_travel_shows_the_rows_that_another_writer_has_just_removed(sinter, catalog, duck, name, change):
    table = rows.create(catalog)
    for id_ in (0, 1):
        tables.append(table, tables.simple_rows([id_]))
    rows.post_ids(sinter, table, [2])
    before = datetime.now(UTC)

    if change == "delete":
        table.delete("id = 1")
    else:
        table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()

    assert duck.ids(f"{name} AT (TIMESTAMP => TIMESTAMP '{before:%F %T.%f}')") == [0, 1]
    assert duck.ids(name) == [0, 2]
