"""A table that cannot be read exactly gives an error, and never a part of its rows."""

from harness import edits, files, tables
from harness.edits import with_metadata
from harness.queries import QUERY, ask, post, refusal, result, select
from harness.server import expect


def with_data_file(change):
    return lambda table: change(tables.local(min(files.data_paths(table))))


def test_tables_that_cannot_be_read(sinter, catalog):
    cases = {
        "version": with_metadata(lambda metadata: metadata.update({"format-version": 4, "next-row-id": 0})),
        "quaternion": with_metadata(lambda metadata: metadata["schemas"][0]["fields"][2].update(type="quaternion")),
        "spiral": with_metadata(
            lambda metadata: metadata["partition-specs"][0]["fields"][0].update(transform="spiral")
        ),
        "ORC": lambda table: edits.edit_data_files(table, file_format="ORC"),
        "manifest says 7": lambda table: edits.edit_data_files(table, record_count=7),
        "cannot open": with_data_file(lambda path: path.unlink()),
        "data file": with_data_file(lambda path: path.write_bytes(b"PAR1" + b"\xff" * 60 + path.read_bytes()[64:])),
        "snap-": lambda table: tables.local(table.current_snapshot().manifest_list).unlink(),
    }
    for index, (naming, change) in enumerate(cases.items()):
        change(tables.fragmented(catalog, 1, name=f"db.t{index}", partition=tables.BY_PART))

        assert naming in refusal(sinter, f"FROM db.t{index} WHERE part = 'a'", 409, "TableBlocked")


def test_only_the_columns_that_are_used_are_read_from_the_log(sinter, catalog):
    post(sinter, tables.create(catalog), [{"id": 1, "note": "a" * 100 + "marker"}])
    (segment,) = (path for path in (sinter.data_dir / "wal").glob("*.wal") if b"marker" in path.read_bytes())
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().rindex(b"marker"))
        file.write(b"damage")

    assert select(sinter, "SELECT id, part FROM db.t") == [[1, None]]
    assert segment.name in refusal(sinter, "SELECT note FROM db.t", 409, "TableBlocked")


def test_catalog_down(sinter, catalog):
    table = tables.fragmented(catalog, 1)
    tables.create(catalog, name="db.unseen")
    post(sinter, table, [{"id": 2}])
    count = "SELECT count(*) FROM db.t"
    files.catalog_sql(table, "ALTER TABLE iceberg_tables RENAME TO away")

    assert "allow-stale" in refusal(sinter, count, 503)
    refusal(sinter, "FROM db.unseen", 503, **{"allow-stale": True})
    stale = result(sinter, count, **{"allow-stale": True})
    assert (stale["rows"], stale["stats"]["stale"]) == ([[3]], True)

    files.catalog_sql(table, "ALTER TABLE away RENAME TO iceberg_tables")
    fresh = result(sinter, count, **{"allow-stale": True})
    assert (fresh["rows"], fresh["stats"]["stale"]) == ([[3]], False)


def test_bad_requests(sinter):
    for body in ({}, {"sql": 1}, {"sql": ""}, {"sql": "SELECT 1\0 + 1"}, {"sql": "SELECT 1", "allow_stale": True}):
        expect(sinter.post(QUERY, json=body), 400)
    refusal(sinter, "SELECT 1", 404, "NoSuchCatalog", catalog="absent")
    assert "selec" in refusal(sinter, "selec 1", 400)
    assert "nope" in refusal(sinter, "SELECT nope", 400)
    assert ask(sinter, "SELECT " + "1 + " * 5000 + "1").status_code == 400
    assert ask(sinter, "SELECT " + "[" * 3000 + "]" * 3000).status_code == 400
    assert select(sinter, "SELECT 1; -- the worker still serves") == [[1]]
