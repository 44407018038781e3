"""Tables that DuckDB creates and writes, and the oddities of its metadata."""

from contextlib import closing

import pytest

from harness import edits, files, rows, tables
from harness.checks import assert_blocked
from harness.cluster import use_spark
from harness.duckdb_client import DuckDb, properties
from harness.iceberg import committed, ids, update
from harness.queries import select
from harness.sql_process import SqlError
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, QUIET, failure, run

LONG_LIST_BYTES = 18_000


@pytest.fixture
def duck(sinter):
    with closing(DuckDb(sinter)) as client:
        yield client


def create(duck, catalog, version, count):
    """Has DuckDB create db.t with so many rows."""
    duck.sql(f"CREATE TABLE lake.db.t {properties(version)} AS SELECT range AS id FROM range({count})")
    return catalog.load_table("db.t")


def test_create_table(catalog, duck):
    duck.sql("CREATE TABLE lake.db.t (id BIGINT, part VARCHAR) PARTITIONED BY (part)")
    duck.sql("INSERT INTO lake.db.t VALUES (1, 'a')")

    table = catalog.load_table("db.t")
    assert [field.source_id for field in table.spec().fields] == [2]
    assert ids(table) == [1]


def test_create_table_as_select_on_local_files(catalog, duck):
    assert ids(create(duck, catalog, 2, 3)) == [0, 1, 2]


def test_a_version_3_table_is_maintained_though_its_data_files_refer_to_an_empty_path(sinter, catalog, duck):
    duck.sql(f"CREATE TABLE lake.db.t (id BIGINT) {properties(3)}")
    duck.sql("INSERT INTO lake.db.t VALUES (0), (1); INSERT INTO lake.db.t VALUES (2)")
    table = catalog.load_table("db.t")
    assert {file["referenced_data_file"] for file in files.live_files(table)} == {""}
    duck.sql("DELETE FROM lake.db.t WHERE id = 0")

    assert rows.queried_ids(sinter) == [1, 2]
    run(sinter, table, MANIFESTS)
    sinter.compact(table, full=True)
    run(sinter, table, EXPIRE, **EVERYTHING)

    assert len(files.live_files(table)) == 1
    assert ids(table.refresh()) == [1, 2]
    assert duck.sql("SELECT _row_id, id FROM lake.db.t ORDER BY id") == [[1, 1], [2, 2]]


def test_a_deletion_vector_with_an_empty_path_is_still_damage(sinter, catalog, duck):
    table = create(duck, catalog, 3, 2)
    duck.sql("DELETE FROM lake.db.t WHERE id = 0")
    edits.edit_data_files(table, referenced_data_file="")

    assert_blocked(sinter.refresh(table, rescan=True), "unreadable-metadata", "a deletion vector's place or data file")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("partitioning", ["SET PARTITIONED BY (bucket(2, id))", "RESET PARTITIONED BY"])
def test_deletes_that_are_filed_under_a_later_spec_apply_to_their_files(sinter, catalog, duck, version, partitioning):
    duck.sql(f"CREATE TABLE lake.db.t (id BIGINT, part VARCHAR) PARTITIONED BY (part) {properties(version)}")
    duck.sql("INSERT INTO lake.db.t VALUES (0, 'a'), (1, 'a'), (2, 'b'), (3, 'b')")
    duck.sql(f"ALTER TABLE lake.db.t {partitioning}; DELETE FROM lake.db.t WHERE id IN (0, 2)")
    table = catalog.load_table("db.t")
    assert [manifest["partition_spec_id"] for manifest in files.manifests(table)] == [0, 1]

    assert rows.queried_ids(sinter) == [1, 3]
    sinter.compact(table, where="part = 'a'", full=True)
    assert rows.queried_ids(sinter) == [1, 3]
    assert len(files.delete_files(table)) == 1
    sinter.compact(table, full=True)

    assert files.delete_files(table) == []
    assert ids(table.refresh()) == duck.ids("lake.db.t") == [1, 3]


def misfile_deletes(duck, catalog, version):
    """Deletes the ids below 3 of 300, too few to be worth a rewrite, in two commits."""
    duck.sql(f"CREATE TABLE lake.db.t (id BIGINT, part VARCHAR) PARTITIONED BY (part) {properties(version)}")
    duck.sql("INSERT INTO lake.db.t SELECT range, 'p' || range % 3 FROM range(300)")
    duck.sql("ALTER TABLE lake.db.t SET PARTITIONED BY (bucket(2, id)); DELETE FROM lake.db.t WHERE id < 2")
    duck.sql("DELETE FROM lake.db.t WHERE id = 2")
    return catalog.load_table("db.t")


@pytest.mark.parametrize("version", [2, 3])
def test_any_compaction_applies_such_deletes_since_spark_cannot(sinter, catalog, duck, spark, version):
    table = misfile_deletes(duck, catalog, version)
    run(sinter, table, MANIFESTS)
    assert rows.queried_ids(sinter) == list(range(3, 300))
    assert select(sinter, "SELECT min(id) FROM db.t WHERE part = 'p1' AND id < 9") == [[4]]

    assert sinter.compact(table)["result"]["delete-files-removed"] == 3

    assert sorted(row.id for row in spark.table("db.t").collect()) == list(range(3, 300))


def test_a_table_with_such_deletes_is_not_handed_to_spark(unstarted, catalog):
    use_spark(unstarted, "local[1]")
    sinter = unstarted.start()
    with closing(DuckDb(sinter)) as duck:
        table = misfile_deletes(duck, catalog, 2)

    assert "under another partition spec" in failure(sinter, table, "compact", engine="spark", full=True)


def test_such_deletes_block_the_table_where_nothing_names_their_file(sinter, catalog, duck):
    duck.sql(f"CREATE TABLE lake.db.t (id BIGINT, part VARCHAR) PARTITIONED BY (part) {properties(2)}")
    duck.sql("INSERT INTO lake.db.t VALUES (0, 'a'), (1, 'a')")
    duck.sql("ALTER TABLE lake.db.t RESET PARTITIONED BY; DELETE FROM lake.db.t WHERE id = 0")
    table = catalog.load_table("db.t")
    edits.edit_data_files(table, lower_bounds=None)

    assert_blocked(sinter.refresh(table, rescan=True), "unreadable-metadata", "partition")


def lengthen_paths(sinter, table):
    """So that few commits make a manifest list longer than a block of some Avro writers."""
    committed(sinter, update("set-properties", updates={"write.metadata.path": table.location() + f"/{'m' * 250}" * 3}))
    table.refresh()


def test_too_many_deletes_in_duckdbs_totals_do_not_make_its_manifest_list_a_cut_one(sinter, catalog, duck):
    table = create(duck, catalog, 3, 3)
    duck.sql("DELETE FROM lake.db.t WHERE id = 0; DELETE FROM lake.db.t WHERE id = 1")
    assert len(files.delete_files(table)) == 1
    assert table.current_snapshot().summary["total-delete-files"] == "2"
    lengthen_paths(sinter, table)

    # Every length is tried, so one list ends just where a full block would.
    expected = [2]
    while tables.local(table.refresh().current_snapshot().manifest_list).stat().st_size < LONG_LIST_BYTES:
        expected.append(expected[-1] + 1)
        duck.sql(f"INSERT INTO lake.db.t VALUES ({expected[-1]})")
        assert sinter.refresh(table, rescan=True)["status"] != "blocked"

    assert rows.queried_ids(sinter) == expected


def test_nor_that_of_a_later_writer_that_adds_to_those_totals(sinter, catalog):
    table = tables.fragmented(catalog, 1, properties=QUIET)
    edits.edit_metadata(table, lambda metadata: metadata["snapshots"][0]["summary"].update({"total-delete-files": "1"}))
    lengthen_paths(sinter, table)
    for id_ in range(2, 26):
        tables.append(table, tables.simple_rows([id_]))
    assert sum(len(manifest["manifest_path"]) for manifest in files.manifests(table)) > 20_000
    edits.edit_metadata(table, lambda metadata: metadata.update({"format-version": 3, "next-row-id": 0}))

    assert rows.queried_ids(sinter) == list(range(26))


def test_a_commit_that_is_sent_again_after_a_lost_reply_succeeds(unstarted, catalog):
    """After a failure DuckDB deletes the commit's files, unless it is told not to."""
    table = tables.create(catalog)
    sinter = unstarted.start(["iceberg.committed=fail@1"])

    with closing(DuckDb(sinter)) as duck:
        duck.sql(
            f"ATTACH 'default' AS plain (TYPE iceberg, ENDPOINT '{sinter.url}/iceberg', AUTHORIZATION_TYPE 'none')"
        )
        duck.sql("INSERT INTO plain.db.t VALUES (1, 'a', 'x')")

    assert ids(table.refresh()) == [1]
    assert len(table.snapshots()) == 1


def test_with_the_manuals_settings_the_files_of_a_commit_that_is_never_answered_stay(unstarted, catalog):
    table = tables.create(catalog)
    sinter = unstarted.start(["iceberg.committed=kill"])

    with closing(DuckDb(sinter)) as duck, pytest.raises(SqlError):
        duck.sql("INSERT INTO lake.db.t VALUES (1, 'a', 'x')")

    sinter.wait_until_killed()
    assert ids(table.refresh()) == [1]
