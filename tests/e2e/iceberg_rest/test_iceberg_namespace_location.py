"""The `location` of a namespace at /iceberg. Without one, Trino creates a table and then refuses its folder as used."""

import sqlite3
from contextlib import closing

from harness import iceberg, tables
from harness.iceberg import BASE
from harness.server import expect


def test_a_namespace_without_a_location_shows_the_folder_of_its_new_tables(sinter):
    rest, warehouse = iceberg.client(sinter), f"file://{sinter.warehouse}"
    created = expect(sinter.post(f"{BASE}/namespaces", json={"namespace": ["a", "/b"]}), 200)
    assert created["properties"] == {"location": f"{warehouse}/a._b"}
    # Other programs have made these. The second is only named by its table's row.
    sinter.catalog.create_namespace("owned", {"owner": "me"})
    tables.create(sinter.catalog)
    with closing(sqlite3.connect(sinter.catalog_db)) as database, database:
        database.execute("DELETE FROM iceberg_namespace_properties WHERE namespace = 'db'")

    assert rest.load_namespace_properties("owned") == {"owner": "me", "location": f"{warehouse}/owned"}
    for namespace in ("a./b", "a", "owned", "db"):
        location = rest.load_namespace_properties(namespace)["location"]
        assert tables.create(rest, name=f"{namespace}.new").location() == f"{location}/new"
    assert iceberg.fresh_client(sinter).load_namespace_properties("db") == {"location": f"{warehouse}/db"}


def test_only_a_location_that_a_client_has_chosen_is_stored(sinter):
    rest, direct = iceberg.client(sinter), sinter.catalog
    default, chosen = (f"file://{sinter.warehouse}/{folder}" for folder in ("db", "chosen"))

    rest.update_namespace_properties("db", updates=rest.load_namespace_properties("db") | {"owner": "me"})
    assert direct.load_namespace_properties("db") == {"exists": "true", "owner": "me"}
    for location in (chosen, default):
        rest.update_namespace_properties("db", updates={"location": location})
        assert direct.load_namespace_properties("db")["location"] == location
        assert rest.load_namespace_properties("db")["location"] == location
    assert rest.update_namespace_properties("db", {"location"}).removed == ["location"]
    assert "location" not in direct.load_namespace_properties("db")
    assert rest.load_namespace_properties("db")["location"] == default


def test_a_catalog_without_a_warehouse_shows_no_location(sqlite_lake):
    sqlite_lake.properties.pop("warehouse", None)
    assert iceberg.client(sqlite_lake.sinter.start()).load_namespace_properties("db") == {}
