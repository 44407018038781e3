"""ClickHouse finds a metadata file only if its location begins with the table's, letter for letter."""

import pytest

from harness import edits, iceberg, tables
from harness.server import expect


@pytest.mark.parametrize("query", ["", "?snapshots=refs"])
def test_a_load_spells_a_local_metadata_file_as_the_table_is_spelled(sinter, query):
    table = tables.fragmented(sinter.catalog, 1)
    # As Spark stores it when it commits to the database itself.
    edits.point_at(table, table.metadata_location.replace("file:///", "file:/"))

    for path in iceberg.TABLE, iceberg.FRESH_TABLE:
        assert expect(sinter.get(path + query), 200)["metadata-location"] == table.metadata_location
    tables.append(iceberg.client(sinter).load_table("db.t"), tables.simple_rows([2]))
    assert iceberg.ids(table.refresh()) == [0, 1, 2]


def test_a_file_outside_the_table_keeps_its_spelling(sinter):
    table = tables.create(sinter.catalog, properties={"write.metadata.path": f"file://{sinter.warehouse}/db/t_2"})
    stored = table.metadata_location.replace("file:///", "file:/")
    edits.point_at(table, stored)

    assert expect(sinter.get(iceberg.TABLE), 200)["metadata-location"] == stored
