"""Sinter sorts a table's lists for its own use, and writes them back as it found them."""

import json
from pathlib import Path

import pytest

from harness import tables
from harness.checks import ids
from harness.upkeep import QUIET


def path_of(table):
    return Path(table.refresh().metadata_location.removeprefix("file://"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_commit_keeps_the_order_of_the_lists(sinter, catalog, version):
    table = tables.fragmented(catalog, version=version, properties=QUIET)
    table.update_schema().rename_column("note", "remark").commit()
    table.update_spec().add_identity("part").commit()
    before = json.loads(path_of(table).read_text())
    by_id = {"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}
    before["sort-orders"].append({"order-id": 1, "fields": [by_id]})
    lists = "snapshots", "schemas", "partition-specs", "sort-orders"
    for key in lists:
        before[key].reverse()
    path_of(table).write_text(json.dumps(before))

    sinter.compact(table)

    after = json.loads(path_of(table).read_text())
    assert after["snapshots"].pop()["summary"]["operation"] == "replace"
    assert {key: after[key] for key in lists} == {key: before[key] for key in lists}
    assert ids(table) == list(range(6))
