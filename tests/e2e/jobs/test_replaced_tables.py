"""Spark's REPLACE TABLE keeps the history and the ids of columns, whatever it does to their types."""

import pytest

from harness import iceberg, rows, tables
from harness.checks import ids
from harness.queries import select
from harness.upkeep import EVERYTHING, EXPIRE, ORPHANS, QUIET, plain, reachable, run, snapshot_ids


def define(spark, verb, part_type, partitioning="part", version=2):
    properties = {"format-version": version} | QUIET | rows.MANUAL
    spark.sql(f"""
        {verb} TABLE db.t (id bigint, part {part_type}) USING iceberg PARTITIONED BY ({partitioning})
        TBLPROPERTIES ({", ".join(f"'{key}' = '{text}'" for key, text in properties.items())})
    """)


def data_files(spark):
    return {plain(row.path) for row in spark.sql("SELECT _file AS path FROM db.t").collect()}


def visible_files(disk, table):
    return {path for path in disk.files(table) if not path.endswith(".crc")}


# In the first the spec keeps its id. In the second the old one no longer fits, and v1 carries its field on as void.
@pytest.mark.parametrize(
    ("version", "part_type", "partitioning", "value"),
    [(2, "int", "part", 7), (1, "struct<x: int>", "bucket(1, id)", {"x": 7})],
    ids=["int", "struct"],
)
def test_a_replaced_table_is_maintained(sinter, disk, spark, version, part_type, partitioning, value):
    define(spark, "CREATE", "string", version=version)
    spark.sql("INSERT INTO db.t VALUES (0, 'a')")
    spark.sql("ALTER TABLE db.t CREATE TAG before")
    spark.sql("ALTER TABLE db.t CREATE BRANCH aside")
    ended = data_files(spark)
    table = disk.catalog.load_table("db.t")
    sinter.refresh(table)
    define(spark, "REPLACE", part_type, partitioning, version)

    for id_ in (1, 2):
        rows.post(sinter, table, [{"id": id_, "part": value}])
        rows.flush(sinter, table)
    assert sinter.compact(table, full=True)["result"]["files-removed"] == 2
    orphan = disk.plant(table, "data/orphan.parquet")
    disk.age(table)
    run(sinter, table, EXPIRE, **EVERYTHING)
    run(sinter, table, ORPHANS)

    assert len(snapshot_ids(table)) == 2
    assert ended < visible_files(disk, table) == reachable(table) - {orphan}

    spark.sql("ALTER TABLE db.t DROP TAG before")
    spark.sql("ALTER TABLE db.t DROP BRANCH aside")
    assert not run(sinter, table, EXPIRE, **EVERYTHING)["result"].get("warning")

    assert visible_files(disk, table) == reachable(table) - ended
    assert ids(table) == [1, 2]
    assert select(sinter, "SELECT id::INTEGER FROM db.t ORDER BY id") == [[1], [2]]


def test_files_from_before_a_replace_are_kept_from_other_tables_and_purged_with_their_own(sinter, disk, spark):
    lender = tables.fragmented(disk.catalog, name="db.lender", properties=QUIET)
    define(spark, "CREATE", "string")
    spark.sql("INSERT INTO db.t VALUES (0, 'a')")
    table = disk.catalog.load_table("db.t")
    (borrowed,) = (task.file.file_path for task in lender.scan("id = 0").plan_files())
    tables.commit_file(table, tables.local(borrowed), 2, ["a"])
    define(spark, "REPLACE", "int")
    sinter.compact(lender)

    run(sinter, lender, EXPIRE, **EVERYTHING)
    assert disk.files(lender) == reachable(lender) | {plain(borrowed)}

    assert sinter.request("DELETE", iceberg.TABLE, params={"purgeRequested": "true"}).status_code == 204
    assert disk.files(table) == set()
