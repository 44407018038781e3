"""The embedded catalog is the SQL catalog that other programs know, in either version of its schema."""

import sqlite3
from contextlib import closing

from harness import files, tables
from harness.checks import assert_compaction_keeps_rows
from harness.server import table_path

SCHEMA = "SELECT sql FROM sqlite_master ORDER BY name"


def test_a_catalog_without_iceberg_type_is_used_as_it_is(unstarted, pyiceberg):
    with closing(sqlite3.connect(unstarted.catalog_db)) as database:
        database.executescript("""
            CREATE TABLE iceberg_tables (
                catalog_name TEXT NOT NULL, table_namespace TEXT NOT NULL, table_name TEXT NOT NULL,
                metadata_location TEXT, previous_metadata_location TEXT,
                PRIMARY KEY (catalog_name, table_namespace, table_name));
            CREATE TABLE iceberg_namespace_properties (
                catalog_name TEXT NOT NULL, namespace TEXT NOT NULL, property_key TEXT, property_value TEXT,
                PRIMARY KEY (catalog_name, namespace, property_key));
        """)
    table = tables.fragmented(unstarted.catalog)
    schema = files.catalog_sql(table, SCHEMA)

    assert_compaction_keeps_rows(unstarted.start(), pyiceberg, table)

    assert files.catalog_sql(table, SCHEMA) == schema


def test_a_row_without_a_type_is_a_table(sinter, catalog, pyiceberg):
    table = tables.fragmented(catalog)
    files.catalog_sql(table, "UPDATE iceberg_tables SET iceberg_type = NULL")

    assert_compaction_keeps_rows(sinter, pyiceberg, table)


def test_views_and_other_catalogs_in_the_same_database_are_not_its_tables(unstarted, catalog):
    table = tables.fragmented(catalog, files=tables.TRIGGER_FILE_COUNT)
    others = [
        ("default", "db", "a_view", table.metadata_location, None, "VIEW"),
        ("other", "db", "foreign", table.metadata_location, None, "TABLE"),
        ("other", "db", "t", table.metadata_location, None, "TABLE"),
    ]
    for row in others:
        files.catalog_sql(table, "INSERT INTO iceberg_tables VALUES (?, ?, ?, ?, ?, ?)", *row)
    del unstarted.config["discovery-interval"]
    sinter = unstarted.start()

    sinter.notify(table)
    sinter.wait_until_idle(table)

    assert sinter.get(table_path("db.a_view")).status_code == 404
    assert sinter.get(table_path("db.foreign")).status_code == 404
    assert set(files.catalog_sql(table, "SELECT * FROM iceberg_tables")) > set(others)
    assert [job["table"] for job in sinter.jobs()] == ["t"]


def test_nested_namespaces_and_awkward_table_names(sinter, catalog, pyiceberg):
    name = ("outer", "inner space", "it's 100% größe")
    catalog.create_namespace(name[:-1])
    table = tables.fragmented(catalog, name=name)

    job = assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert (*job["namespace"], job["table"]) == name
