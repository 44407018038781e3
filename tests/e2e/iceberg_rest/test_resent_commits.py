"""A client's commit that arrives twice, because the reply to the first was lost."""

import pytest

from harness import files, tables
from harness.iceberg import SCHEMA, commit, committed, ids, update
from harness.rows import refusal
from harness.server import expect


@pytest.fixture
def snapshot(catalog):
    """The first snapshot of a table that has been dropped. Its one row has the id 1."""
    table = tables.create(catalog)
    tables.append(table, tables.simple_rows([1]))
    snapshot = files.metadata_json(table)["snapshots"][0]
    catalog.drop_table("db.t")
    return snapshot


def moving_main_to(snapshot):
    move = update("set-snapshot-ref", ref_name="main", type="branch", snapshot_id=snapshot["snapshot-id"])
    return update("add-snapshot", snapshot=snapshot), move


def test_it_succeeds_and_changes_nothing_also_after_later_commits(sinter, catalog, snapshot):
    table = tables.create(catalog)
    committed(sinter, *moving_main_to(snapshot))
    tables.append(table.refresh(), tables.simple_rows([2]))

    assert expect(commit(sinter, *moving_main_to(snapshot)), 200)["metadata-location"] == table.metadata_location
    assert ids(table.refresh()) == [1, 2]


def test_so_does_one_that_creates_the_table(sinter, snapshot):
    def send(snapshot):
        layout = [
            update("set-location", location=f"file://{sinter.warehouse}/db/t"),
            update("add-schema", schema=SCHEMA),
            update("add-spec", spec={"fields": []}),
            update("add-sort-order", sort_order={"fields": []}),
        ]
        return commit(sinter, *layout, *moving_main_to(snapshot), requirements=[{"type": "assert-create"}])

    first = expect(send(snapshot), 200)

    assert expect(send(snapshot), 200) == first
    assert "already exists" in refusal(send(snapshot | {"snapshot-id": 5}), 409)


def test_another_commit_with_the_same_snapshot_id_is_a_conflict(sinter, catalog, snapshot):
    tables.create(catalog)
    add, move = moving_main_to(snapshot)
    committed(sinter, add)
    refusal(commit(sinter, add, move), 409)

    committed(sinter, move)
    refusal(commit(sinter, *moving_main_to(snapshot | {"manifest-list": f"{snapshot['manifest-list']}.2"})), 409)


def test_one_that_expects_a_later_state_or_another_table_is_not_taken_for_it(sinter, catalog, snapshot):
    table = tables.create(catalog)
    committed(sinter, *moving_main_to(snapshot))
    tables.append(table.refresh(), tables.simple_rows([2]))
    later = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": table.metadata.current_snapshot_id}
    other = {"type": "assert-table-uuid", "uuid": "00000000-0000-0000-0000-000000000001"}

    for requirement in later, other:
        refusal(commit(sinter, *moving_main_to(snapshot), requirements=[requirement]), 409)
