"""The orders in which a commit's updates may come: every one that Iceberg's Java library accepts, and DuckDB's."""

import itertools

from harness import tables
from harness.iceberg import BASE, SCHEMA, commit, committed, update
from harness.rows import refusal
from harness.server import expect

SPEC = {"fields": [{"source-id": 1, "name": "shard", "transform": "bucket[2]"}]}
ORDER = {"fields": [{"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}]}
ADD_SCHEMA, ADD_SPEC = update("add-schema", schema=SCHEMA), update("add-spec", spec=SPEC)
ADD_ORDER, ADD_UNSORTED = (update("add-sort-order", sort_order=order) for order in (ORDER, {"fields": []}))


def create_by_commit(sinter, name, *updates):
    location = update("set-location", location=f"file://{sinter.warehouse}/db/{name}")
    body = {"requirements": [{"type": "assert-create"}], "updates": [*updates, location]}
    return sinter.post(f"{BASE}/namespaces/db/tables/{name}", json=body)


def layout_of(table):
    return table.schema().column_names, [field.name for field in table.spec().fields], table.sort_order().order_id


def test_a_new_table_may_choose_its_schema_spec_and_order_at_any_point(sinter, catalog):
    choices = [
        update("set-current-schema", schema_id=0),
        update("set-default-spec", spec_id=0),
        update("set-default-sort-order", sort_order_id=1),
    ]
    for choice, place in itertools.product(choices, range(4)):
        updates = [ADD_SCHEMA, ADD_SPEC, ADD_ORDER, *(other for other in choices if other != choice)]
        updates.insert(place, choice)
        name = f"{choice['action']}-{place}"

        expect(create_by_commit(sinter, name, *updates), 200)

        assert layout_of(catalog.load_table(("db", name))) == (["id"], ["shard"], 1)


def test_a_new_table_that_chooses_none_has_the_first_of_each(sinter, catalog):
    assert "no sort order 0" in refusal(create_by_commit(sinter, "t", ADD_SCHEMA, ADD_SPEC, ADD_ORDER), 400)
    assert "no partition spec 0" in refusal(create_by_commit(sinter, "t", ADD_SCHEMA, ADD_UNSORTED), 400)
    assert "no schema 0" in refusal(create_by_commit(sinter, "t", ADD_SPEC, ADD_SCHEMA, ADD_UNSORTED), 400)

    expect(create_by_commit(sinter, "t", ADD_SCHEMA, ADD_SPEC, ADD_UNSORTED), 200)

    assert layout_of(catalog.load_table("db.t")) == (["id"], ["shard"], 0)


def test_a_spec_may_be_chosen_before_it_is_added(sinter, catalog):
    table = tables.create(catalog)
    choice = update("set-default-spec", spec_id=1)
    assert "no partition spec 1" in refusal(commit(sinter, choice), 400)

    committed(sinter, choice, ADD_SPEC)

    assert layout_of(table.refresh())[1] == ["shard"]


def test_a_spec_may_use_a_new_column_whose_schema_becomes_current_last(sinter, catalog):
    table = tables.create(catalog)
    column = {"id": 4, "name": "region", "type": "string", "required": False}
    updates = [
        update("add-schema", schema={"fields": [*SCHEMA["fields"], column]}),
        update("add-spec", spec={"fields": [{"source-id": 4, "name": "region", "transform": "identity"}]}),
        update("set-default-spec", spec_id=-1),
    ]
    assert "uses column 4" in refusal(commit(sinter, *updates), 400)

    committed(sinter, *updates, update("set-current-schema", schema_id=-1))

    assert layout_of(table.refresh()) == (["id", "region"], ["region"], 0)
