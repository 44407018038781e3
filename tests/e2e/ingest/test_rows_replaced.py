"""REPLACE TABLE under unflushed rows. They never enter the new table, which takes rows of its own at once."""

import pytest
from pyiceberg.types import LongType

from harness import edits, iceberg, rows, tables
from harness.checks import ids
from harness.engines import SparkEngine
from harness.server import expect
from harness.waiting import wait_until

SAME_COLUMNS = "(id bigint, part string, note string)"
SAME_QUERY = "AS SELECT 5L AS id, 'a' AS part, 'b' AS note"


def post(server, table, id_):
    return rows.post(server, table, [{"id": id_}])


def exported_ids(server, table):
    return [row["id"] for row in rows.exported(server, table)]


def assert_only_new_rows_enter(server, table, kept, engine=None):
    """Id 10 was posted before the table was replaced by one with the ids `kept`."""
    assert rows.queried_ids(server) == kept
    post(server, table, 11)
    assert rows.held_code(server, table) == "table-replaced"
    post(server, table, 12)
    rows.flush(server, table)
    assert rows.queried_ids(server) == ids(table, engine) == [*kept, 11, 12]
    assert exported_ids(server, table) == [10]


def with_rows(catalog, **options):
    return tables.fragmented(catalog, files=1, properties=rows.MANUAL, **options)


def made_by_spark(spark, catalog, properties=None, partitioning=""):
    listed = ", ".join(f"'{key}'='{value}'" for key, value in (rows.MANUAL | (properties or {})).items())
    spark.sql(f"CREATE TABLE db.t {SAME_COLUMNS} {partitioning} TBLPROPERTIES ({listed})")
    return catalog.load_table("db.t")


@pytest.mark.parametrize(
    ("made", "definition", "kept"),
    [
        ("with rows", "AS SELECT 5L AS id", [5]),
        ("with rows", "(id bigint)", []),
        ("empty", SAME_COLUMNS, []),
        ("empty by Spark", SAME_QUERY, [5]),
        ("empty by Spark", "(id bigint, note int)", []),
        ("empty by Spark", SAME_COLUMNS, []),
        ("empty by Spark", "(id bigint, part string, other string)", []),
        ("empty by Spark", "(id bigint, part string, note string, day date) PARTITIONED BY (day)", []),
        ("empty by Spark", f"PARTITIONED BY (part) {SAME_QUERY}", [5]),
        ("empty by Spark", f"{SAME_QUERY}, 1 AS extra WHERE false", []),
    ],
)
def test_straight_at_the_catalog(sinter, spark, catalog, made, definition, kept):
    if made == "empty by Spark":
        table = made_by_spark(spark, catalog)
    else:
        table = with_rows(catalog) if made == "with rows" else rows.create(catalog)
    post(sinter, table, 10)

    spark.sql(f"REPLACE TABLE db.t {definition}")

    assert_only_new_rows_enter(sinter, table, kept, SparkEngine(spark))


def test_through_sinter_where_the_table_shows_no_trace(unstarted, spark, catalog):
    table = made_by_spark(spark, catalog, {"sinter.flush.on-load": "false"})
    sinter = unstarted.start("job.started=fail")
    post(sinter, table, 10)

    iceberg.add_to_spark(spark, sinter).sql(f"REPLACE TABLE lake.db.t {SAME_COLUMNS}")

    sinter.kill()
    assert_only_new_rows_enter(sinter.start(), table, [], SparkEngine(spark))


def test_through_sinter_with_the_default_settings(sinter, spark, catalog):
    table = rows.create(catalog)
    post(sinter, table, 10)

    iceberg.add_to_spark(spark, sinter).sql(f"REPLACE TABLE lake.db.t {SAME_QUERY}")

    post(sinter, table, 11)
    rows.flush(sinter, table)
    assert rows.queried_ids(sinter) == ids(table, SparkEngine(spark)) == [5, 11]


def test_spark_expires_the_new_root(sinter, spark, catalog):
    table = with_rows(catalog)
    post(sinter, table, 10)

    spark.sql(f"REPLACE TABLE db.t {SAME_QUERY}")
    spark.sql("INSERT INTO db.t (id) VALUES (6)")
    load_in_java(spark).expireSnapshots().expireOlderThan(2**62).commit()

    assert len(table.refresh().snapshots()) == 1
    assert_only_new_rows_enter(sinter, table, [5, 6], SparkEngine(spark))


def load_in_java(spark):
    return spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "db.t")


@pytest.mark.parametrize(
    "statements",
    [
        ["ALTER TABLE db.t DROP COLUMN note", "INSERT INTO db.t (id) VALUES (5)"],
        [
            "MERGE INTO db.t t USING (SELECT 5L AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE "
            "WHEN NOT MATCHED THEN INSERT (id, part, note) VALUES (s.id, 'a', 'b')"
        ],
        ["ALTER TABLE lake.db.t ADD COLUMN extra int", "INSERT INTO lake.db.t (id) VALUES (5)"],
    ],
    ids=["insert", "merge", "through Sinter"],
)
def test_ordinary_statements_on_an_empty_table_replace_nothing(sinter, spark, catalog, statements):
    table = rows.create(catalog, properties={"sinter.flush.on-load": "false"})
    post(sinter, table, 10)

    for statement in statements:
        iceberg.add_to_spark(spark, sinter).sql(statement)

    assert rows.held_code(sinter, table) is None
    assert ids(table) == [5, 10]


def test_a_backfill_and_changes_to_an_empty_table_of_sparks_replace_nothing(sinter, spark, catalog):
    table = made_by_spark(spark, catalog, {"kept": "1"}, "PARTITIONED BY (part)")
    post(sinter, table, 10)

    for change in (
        "SET TBLPROPERTIES ('kept'='1')",
        "ADD COLUMNS (a int, b int)",
        "DROP COLUMN a",
        "WRITE ORDERED BY id",
    ):
        spark.sql(f"ALTER TABLE db.t {change}")
    table.refresh().update_schema().delete_column("b").add_column("c", LongType()).commit()
    table.transaction().set_properties(kept="1").commit_transaction()
    spark.sql("REFRESH TABLE db.t")
    spark.sql("INSERT OVERWRITE db.t PARTITION (part='yesterday') VALUES (5, 'note', 1)")

    assert rows.held_code(sinter, table) is None
    assert ids(table) == [5, 10]


def test_a_first_commit_that_also_adds_a_column_replaces_nothing(sinter, catalog):
    table = rows.create(catalog)
    post(sinter, table, 10)

    with table.transaction() as transaction:
        transaction.update_schema().add_column("extra", LongType()).commit()
        transaction.append(tables.to_arrow(table, tables.simple_rows([5])))

    assert rows.held_code(sinter, table) is None
    assert ids(table) == [5, 10]


def test_an_expiry_between_the_rows_and_their_flush_replaces_nothing(sinter, catalog):
    table = with_rows(catalog)
    post(sinter, table, 10)
    for id_ in (2, 3):
        tables.append(table, tables.simple_rows([id_]))

    table.maintenance.expire_snapshots().by_ids([old.snapshot_id for old in table.snapshots()[:-1]]).commit()

    assert rows.held_code(sinter, table) is None
    assert ids(table) == [0, 1, 2, 3, 10]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("had_rows", [True, False])
def test_deleting_all_rows_and_expiring_them_replaces_nothing(sinter, catalog, version, had_rows):
    table = rows.create(catalog, version=version)
    if had_rows:
        tables.append(table, tables.simple_rows([0]))
    post(sinter, table, 10)
    tables.append(table, tables.simple_rows([1]))
    table.delete()
    tables.append(table, tables.simple_rows([2]))

    table.maintenance.expire_snapshots().by_ids([old.snapshot_id for old in table.snapshots()[:-1]]).commit()

    assert rows.queried_ids(sinter) == [2, 10]
    post(sinter, table, 11)
    assert rows.held_code(sinter, table) is None
    assert ids(table) == [2, 10, 11]


def replace_by(table, id_):
    """Leaves what a REPLACE TABLE AS SELECT does."""
    edits.edit_metadata(table, lambda metadata: metadata.update({"current-snapshot-id": -1, "refs": {}}))
    tables.append(table.refresh(), tables.simple_rows([id_]))


@pytest.mark.parametrize("version", [1, 2])
def test_a_writer_whose_clock_is_behind(sinter, catalog, version):
    def set_back(metadata):
        metadata["snapshots"][-1]["timestamp-ms"] = metadata["snapshots"][0]["timestamp-ms"] + 1

    table = with_rows(catalog, version=version)
    post(sinter, table, 10)
    replace_by(table, 5)
    edits.edit_metadata(table, set_back)

    assert_only_new_rows_enter(sinter, table, [5])


def test_a_replacement_that_overlaps_a_flush_and_loses_its_mark(sinter, catalog):
    table = with_rows(catalog)
    before = table.metadata_location
    post(sinter, table, 9)
    rows.flush(sinter, table)
    post(sinter, table, 10)

    edits.point_at(table, before)
    replace_by(table, 5)

    assert_only_new_rows_enter(sinter, table, [5])


def test_held_rows_outlast_flushes_trims_and_restarts(sinter, catalog):
    table = with_rows(catalog)
    for old, new in (10, range(1000, 2000)), (20, range(2000, 3000)):
        sequence = post(sinter, table, old)["sequence"]
        replace_by(table, 5)
        rows.catch_up(sinter, table)
        rows.post_ids(sinter, table, new)
        rows.flush(sinter, table)
        sinter.kill()
        sinter.start()
    wait_until(lambda: rows.log_of(sinter)["disk-bytes"] < 4096, "the trim")
    sinter.kill()

    backlog = sinter.start().status(table)["wal"]
    assert (backlog["rows"], backlog["held"]["reason-code"]) == (2, "table-replaced")
    assert sinter.metric("sinter_wal_held_rows") == 2
    assert expect(sinter.post("/api/v1/query", json={"sql": "FROM db.t LIMIT 0"}), 200)["stats"]["wal-rows-held"] == 2
    assert ids(table) == [5, *range(2000, 3000)]

    assert expect(sinter.request("DELETE", f"{rows.rows_path(table)}?through={sequence - 1}"), 200)["rows"] == 1
    post(sinter.restart(), table, 30)
    assert exported_ids(sinter, table) == [20]
    assert rows.discard(sinter, table) == 1
    sinter.kill()
    rows.wait_until_flushed(sinter.start())
    assert ids(table) == [5, 30, *range(2000, 3000)]
