"""A table that is registered from another's metadata has its UUID, and must not get its rows."""

from harness import rows, tables
from harness.checks import ids


def copied(sinter, catalog):
    table = tables.fragmented(catalog, 1, properties=rows.MANUAL)
    rows.post_ids(sinter, table, [10])
    return table, catalog.register_table("db.copy", table.metadata_location)


def test_a_flush_of_a_copy_leaves_the_rows_to_their_table(sinter, catalog):
    table, copy = copied(sinter, catalog)
    assert "same UUID" in sinter.wait_for_job(rows.start_flush(sinter, copy))["error"]
    rows.flush(sinter, table)
    assert (ids(table), ids(copy)) == ([0, 1, 10], [0, 1])


def test_a_query_of_a_copy_lacks_the_other_tables_rows(sinter, catalog):
    copied(sinter, catalog)
    assert rows.queried_ids(sinter, "db.copy") == [0, 1]
