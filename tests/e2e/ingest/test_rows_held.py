"""Tables change under unflushed rows. The rows follow where they can, and are held where they cannot."""

import pytest
from pyiceberg.types import DecimalType, DoubleType, FloatType, IntegerType, LongType, StringType

from harness import edits, files, iceberg, rows, tables
from harness.checks import ids
from harness.server import expect
from harness.waiting import wait_until


@pytest.fixture
def table(sinter, catalog):
    """Ids 0 and 1 are in the table, and 10 is in the log."""
    table = tables.fragmented(catalog, files=1, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [10])
    return table


def test_rows_of_a_dropped_table_never_reach_its_namesake(sinter, catalog, table):
    rows.refusal(sinter.request("DELETE", rows.rows_path(table)), 409)
    catalog.drop_table("db.t")
    namesake = rows.create(catalog)
    assert rows.queried_ids(sinter) == []
    rows.post_ids(sinter, namesake, [20])

    assert rows.held_code(sinter, table) == "table-dropped"
    assert rows.held_code(sinter.restart(), table) == "table-dropped"
    assert rows.queried_ids(sinter) == ids(namesake) == [20]

    rows.post(sinter, namesake, rows.export(sinter, table))
    assert rows.discard(sinter, table) == 1
    sinter.kill()
    rows.wait_until_flushed(sinter.start())
    rows.refusal(sinter.get(rows.rows_path(table)), 404)
    assert ids(namesake) == [10, 20]


def test_held_rows_do_not_hold_up_trimming(sinter, catalog, table):
    busy = rows.create(catalog, name="db.busy")
    rows.post_ids(sinter, busy, range(5000))
    (segment,) = rows.segments(sinter)
    catalog.drop_table("db.t")

    assert rows.held_code(sinter, table) == "table-dropped"

    wait_until(lambda: not segment.exists(), "the segment to be trimmed")
    assert rows.log_of(sinter)["disk-bytes"] < 4096
    assert rows.exported(sinter, table) == tables.simple_rows([10])
    sinter.kill()
    assert rows.exported(sinter.start(), table) == tables.simple_rows([10])


@pytest.mark.parametrize("noticed_by", ["rows", "flush", "refresh", "query"])
def test_rows_follow_a_renamed_table(sinter, catalog, table, noticed_by):
    renamed = catalog.rename_table("db.t", "db.u")

    if noticed_by == "query":
        assert rows.queried_ids(sinter, "db.u") == [0, 1, 10]
    elif noticed_by == "rows":
        rows.post_ids(sinter, renamed, [11])
    elif noticed_by == "flush":
        assert rows.held_code(sinter, table) == "table-dropped"
        rows.flush(sinter, renamed)
    else:
        sinter.refresh(renamed)

    assert rows.held_code(sinter, table) is None
    assert ids(renamed) == [0, 1, 10] + [11] * (noticed_by == "rows")


def test_a_copy_with_the_same_uuid_does_not_get_the_rows(sinter, catalog, table):
    copy = catalog.register_table("db.copy", table.metadata_location)

    rows.refusal(rows.send(sinter, copy, [{"id": 20}]), 409, "SharedTableUuid")
    rows.try_to_flush_all(sinter)
    both = rows.ndjson([{"id": 21, "to": "t"}, {"id": 22, "to": "copy"}])
    rows.refusal(sinter.post("/api/v1/rows?table=db.{to}", data=both), 409, "SharedTableUuid")

    assert rows.log_of(sinter)["rows"] == 0
    assert (ids(table), ids(copy)) == ([0, 1, 10], [0, 1])


def test_a_hold_ends_with_rows_that_prove_to_be_flushed(unstarted, catalog):
    table = rows.create(catalog)
    rows.post_ids(unstarted.start(), table, [1])
    unstarted.kill()
    unstarted.launch("catalog.committed=kill")
    unstarted.wait_until_killed()
    catalog.rename_table("db.t", "db.away")
    assert rows.held_code(unstarted.start(), table) == "table-dropped"

    catalog.rename_table("db.away", "db.t")
    rows.flush(unstarted, table)

    rows.post_ids(unstarted, table, [2])
    assert rows.queried_ids(unstarted) == [1, 2]


@pytest.mark.parametrize("mark", [None, "older", "nonsense", '{"version":2}'])
def test_a_mark_that_vanishes_or_goes_back(sinter, table, mark):
    rows.flush(sinter, table)
    older = table.refresh().properties[rows.MARKS]
    rows.post_ids(sinter, table, [11])
    rows.flush(sinter, table)
    right = table.refresh().properties[rows.MARKS]
    rows.post_ids(sinter, table, [12])
    if mark:
        tables.set_properties(table, {rows.MARKS: older if mark == "older" else mark})
    else:
        table.transaction().remove_properties(rows.MARKS).commit_transaction()

    assert rows.held_code(sinter.restart(), table) in ("mark-lost", "table-blocked")
    assert rows.MARKS in rows.refusal(rows.send(sinter, table, [{"id": 13}]), 409)
    assert ids(table) == [0, 1, 10, 11]

    tables.set_properties(table, {rows.MARKS: right})
    assert rows.held_code(sinter, table) is None
    assert ids(table) == [0, 1, 10, 11, 12]


def test_a_discard_starts_a_table_with_a_lost_mark_afresh(sinter, table):
    rows.flush(sinter, table)
    rows.post_ids(sinter, table, [11])
    table.refresh().transaction().remove_properties(rows.MARKS).commit_transaction()
    assert rows.held_code(sinter, table) == "mark-lost"

    rows.refusal(rows.send(sinter, table, [{"id": 12}]), 409, "RowsHeld")
    saved = rows.export(sinter, table)
    rows.discard(sinter, table)
    rows.post(sinter, table, saved)

    rows.flush(sinter, table)
    assert ids(table) == [0, 1, 10, 11]


def discard_through(server, table, sequence):
    """Waits for a moment between two flushes."""
    response = wait_until(lambda: server.request("DELETE", f"{rows.rows_path(table)}?through={sequence}"), "a discard")
    return expect(response, 200)["rows"]


def test_rows_whose_flush_keeps_failing_can_be_discarded(sinter, table):
    rows.refusal(sinter.request("DELETE", f"{rows.rows_path(table)}?through=1"), 409)
    sinter.restart("job.rewritten=fail")
    assert rows.held_code(sinter, table) is None
    wait_until(lambda: "flush-error" in rows.log_of(sinter)["tables"][0], "the failure")
    last = rows.log_of(sinter)["tables"][0]["last-sequence"]
    rows.post_ids(sinter, table, [11])

    assert "through" in rows.refusal(sinter.request("DELETE", rows.rows_path(table)), 409)
    assert sinter.get(f"{rows.rows_path(table)}?through={last}").json()["id"] == 10
    assert discard_through(sinter, table, last) == 1

    assert rows.queried_ids(sinter) == [0, 1, 11]
    sinter.kill()
    rows.wait_until_flushed(sinter.start())
    assert ids(table) == [0, 1, 11]


def test_a_discard_of_some_held_rows_leaves_the_others_held(sinter, table):
    rows.flush(sinter, table)
    first, _ = (rows.post_ids(sinter, table, [id_])["sequence"] for id_ in (11, 12))
    table.refresh().transaction().remove_properties(rows.MARKS).commit_transaction()
    assert rows.held_code(sinter, table) == "mark-lost"

    assert discard_through(sinter, table, first) == 1

    assert rows.held_code(sinter.restart(), table) == "mark-lost"
    assert rows.exported(sinter, table) == tables.simple_rows([12])


def empty_out(metadata):
    """As a REPLACE with no query does."""
    metadata.update({"current-snapshot-id": -1, "refs": {}, "snapshot-log": []})


def test_a_table_replaced_during_the_flush(unstarted, catalog):
    table = tables.fragmented(catalog, files=1, properties=rows.MANUAL)
    gate = unstarted.gate("job.rewritten")
    rows.post_ids(unstarted.start(gate.fault), table, [10])
    rows.start_flush(unstarted, table)
    gate.wait_until_reached()

    edits.edit_metadata(table, empty_out)
    gate.open()

    assert rows.held_code(unstarted, table) == "table-replaced"
    assert ids(table) == []


def test_the_first_commit_to_an_emptied_table_is_no_replacement(sinter, catalog):
    table = tables.fragmented(catalog, files=1, properties=rows.MANUAL)
    edits.edit_metadata(table, empty_out)
    rows.post_ids(sinter, table, [10])

    tables.append(table.refresh(), tables.simple_rows([5]))

    rows.flush(sinter, table)
    assert ids(table) == [5, 10]


def test_a_writer_whose_clock_is_ahead_has_replaced_nothing(sinter, catalog):
    def run_ahead(metadata):
        metadata["last-updated-ms"] += 30_000
        for item in metadata["snapshots"] + metadata["snapshot-log"]:
            item["timestamp-ms"] += 30_000

    table = tables.fragmented(catalog, files=1, properties=rows.MANUAL)
    edits.edit_metadata(table, run_ahead)
    rows.post_ids(sinter, table, [10])

    rows.flush(sinter, table)
    assert ids(table) == [0, 1, 10]


def test_schema_changes_that_the_rows_survive(sinter, catalog, engine):
    columns = {"id": IntegerType(), "a": StringType(), "b": StringType(), "gone": StringType()}
    columns |= {"real": FloatType(), "price": DecimalType(4, 1)}
    table = rows.create(catalog, columns, {"bucket": ("bucket[8]", "id")})
    rows.post(sinter, table, [{"id": -7, "a": "A", "b": "B", "gone": "G", "real": 1.5, "price": "-2.5"}])

    table.update_schema().rename_column("a", "swap").delete_column("gone").commit()
    table.update_schema().rename_column("b", "a").add_column("gone", LongType()).commit()
    with table.update_schema() as update:
        update.rename_column("swap", "b").update_column("id", LongType())
        update.update_column("real", DoubleType()).update_column("price", DecimalType(20, 1))
    table.update_spec().add_identity("a").commit()

    assert rows.query(sinter, "SELECT a, b, gone, real FROM db.t WHERE id = -7") == [["B", "A", None, 1.5]]
    rows.flush(sinter, table)
    (row,) = engine.rows(table)
    assert {**row, "price": str(row["price"])} == {
        "id": -7,
        "a": "B",
        "b": "A",
        "gone": None,
        "real": 1.5,
        "price": "-2.5",
    }
    assert files.data_files(table)[0].partition[1] == "B"


def test_rows_that_no_longer_fit(sinter, table):
    rows.post(sinter, table, [{"id": 11}])
    table.update_schema(allow_incompatible_changes=True).update_column("note", required=True).commit()

    assert rows.queried_ids(sinter) == [0, 1, 10]
    assert rows.held_code(sinter, table) == "schema-changed"
    assert "note" in sinter.status(table)["wal"]["held"]["reason"]
    assert ids(table) == [0, 1, 10]

    table.update_schema().make_column_optional("note").commit()
    rows.flush(sinter, table)
    assert ids(table) == [0, 1, 10, 11]


def test_rows_that_no_longer_fit_hold_up_no_later_ones(sinter, catalog):
    table = rows.create(catalog)
    misfits = [{"id": id_, "part": None, "note": None} for id_ in (1, 3, 5)]
    for batch in (misfits[:1], tables.simple_rows([2]), misfits[1:2], misfits[2:]):
        rows.post(sinter, table, batch)
    table.update_schema(allow_incompatible_changes=True).update_column("note", required=True).commit()
    assert rows.held_code(sinter, table) == rows.held_code(sinter, table) == "schema-changed"
    assert sinter.status(table)["wal"]["held"]["rows"] == 3

    rows.post_ids(sinter, table, [6])

    assert rows.exported(sinter, table) == misfits
    assert rows.queried_ids(sinter) == ids(iceberg.fresh_client(sinter).load_table("db.t")) == [2, 6]
    assert ids(iceberg.client(sinter).load_table("db.t")) == [2, 6]
    sinter.kill()
    assert rows.held_code(sinter.start(), table) == "unflushable"
    assert "note" in sinter.status(table)["wal"]["held"]["reason"]
    assert rows.exported(sinter, table) == misfits
    assert rows.discard(sinter, table) == 3
    assert rows.queried_ids(sinter) == ids(table) == [2, 6]


def test_rows_after_held_ones_are_flushed_by_their_own_trigger(sinter, catalog):
    table = rows.create(catalog, properties={"sinter.flush.max-rows": "2"})
    rows.post(sinter, table, [{"id": 1}])
    table.update_schema(allow_incompatible_changes=True).update_column("note", required=True).commit()
    for _ in range(6):  # Each doubles the wait for the next look.
        assert rows.held_code(sinter, table) == "schema-changed"

    rows.post_ids(sinter, table, [2])

    wait_until(lambda: ids(table) == [2], "the later row")


def test_a_new_column_can_be_used_at_once(sinter, table):
    table.update_schema().add_column("extra", LongType()).commit()

    rows.post(sinter, table, [{"id": 11, "extra": 1}])


def test_rows_of_a_table_that_is_no_longer_managed(sinter, table):
    sinter.flags.append("--observe")
    assert rows.held_code(sinter.restart(), table) == "not-managed"
    assert ids(table) == [0, 1]

    sinter.flags.remove("--observe")
    rows.wait_until_flushed(sinter.restart())
    assert ids(table) == [0, 1, 10]
