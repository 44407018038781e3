"""Tables that Spark wrote read the same after a compaction, in Spark and in PyIceberg."""

import pytest

from harness import files
from harness.checks import assert_compaction_keeps_rows, assert_reads
from harness.engines import SparkEngine

# Each column's value in the row with a given `n`; n = 3 is a row of nulls.
COLUMNS = {
    "flag": "n = 1",
    "small": "CAST(n * 1000 - 1500 AS INT)",
    "ratio": "CAST(ARRAY('NaN', '-Infinity', '1.5')[n] AS FLOAT)",
    "score": "CAST(ARRAY('-0.0', 'Infinity', '-2.5')[n] AS DOUBLE)",
    "price": "CAST(n * 1.25 - 1.3 AS DECIMAL(9, 2))",
    "total": "CAST(n * 1e15 - 0.5 AS DECIMAL(24, 4))",
    "day": "ARRAY(DATE'1969-12-31', DATE'1970-01-01', DATE'2024-02-29')[n]",
    "at": "TIMESTAMP'1969-12-31 23:59:59.999999' + MAKE_DT_INTERVAL(n * 400)",
    "wall": "TIMESTAMP_NTZ'1969-12-31 23:30:00' + MAKE_DT_INTERVAL(n * 400)",
    "name": "ARRAY('a/b c%', '*?[x]', '日本語です')[n]",
    "blob": "ARRAY(X'00', X'FFFFFFFF', X'4142')[n]",
    "nested": "NAMED_STRUCT('x', n, 'tags', ARRAY('t', NULL), 'by_key', MAP('k', NAMED_STRUCT('y', n)))",
}
FILTERABLE = [name for name in COLUMNS if name not in ("nested", "score")]


def select(first_id):
    values = ", ".join(f"IF(n < 3, {value}, NULL) AS `{name}`" for name, value in COLUMNS.items())
    return f"SELECT id, {values} FROM (SELECT id, CAST(id % 4 AS INT) n FROM RANGE({first_id}, {first_id + 4}, 1, 1))"


def create(spark, catalog, partitioning="", **properties):
    """Two commits, which leave two files in each partition."""
    clauses = f"PARTITIONED BY ({partitioning})" if partitioning else ""
    listed = ", ".join(f"'{name}' = '{value}'" for name, value in ({"format-version": 2} | properties).items())
    spark.sql(f"CREATE TABLE db.t USING iceberg {clauses} TBLPROPERTIES ({listed}) AS {select(0)}")
    spark.sql(f"INSERT INTO db.t {select(4)}")
    return catalog.load_table("db.t")


def assert_both_read_the_same(sinter, spark, pyiceberg, table, filter_on):
    rows, file_count = pyiceberg.rows(table), len(files.data_files(table))

    assert_compaction_keeps_rows(sinter, SparkEngine(spark), table, filter_on)

    assert_reads(pyiceberg, table, rows, filter_on)
    assert len(files.data_files(table)) < file_count


@pytest.mark.parametrize("version", [1, 2])
def test_unpartitioned(sinter, catalog, spark, pyiceberg, version):
    table = create(spark, catalog, **{"format-version": version})

    assert_both_read_the_same(sinter, spark, pyiceberg, table, FILTERABLE)


@pytest.mark.parametrize(
    ("partitioning", "filter_on"),
    [
        ("flag, small, price, total, day, at, wall, name, blob", ["price", "at", "name", "blob"]),
        ("ratio, score", ["ratio"]),
        ("bucket(3, small), bucket(3, price), bucket(3, at), bucket(3, name)", ["small", "price", "name"]),
        ("truncate(7, small), truncate(50, price), truncate(2, name), truncate(2, blob)", ["small", "price", "name"]),
        ("years(day), months(at), days(wall)", ["day", "at", "wall"]),
        ("days(day), hours(at), nested.x", ["day", "at"]),
    ],
    ids=["identity", "floats", "bucket", "truncate", "calendar", "hour-and-nested-source"],
)
def test_partitioned(sinter, catalog, spark, pyiceberg, partitioning, filter_on):
    assert_both_read_the_same(sinter, spark, pyiceberg, create(spark, catalog, partitioning), filter_on)


@pytest.mark.parametrize("version", [1, 2])
def test_evolved_spec_and_schema(sinter, catalog, spark, pyiceberg, version):
    table = create(spark, catalog, "flag", **{"format-version": version})
    spark.sql("ALTER TABLE db.t DROP PARTITION FIELD flag")
    spark.sql("ALTER TABLE db.t ADD PARTITION FIELD months(at)")
    spark.sql("ALTER TABLE db.t ALTER COLUMN small TYPE BIGINT")
    for first_id in (8, 12):
        spark.sql(f"INSERT INTO db.t {select(first_id)}")
    spark.sql("ALTER TABLE db.t RENAME COLUMN name TO title")
    spark.sql("ALTER TABLE db.t ADD COLUMNS (name STRING, nested.by_key.value.z INT)")

    assert_both_read_the_same(sinter, spark, pyiceberg, table, ["flag", "at", "small", "title", "name"])


def test_merged_manifests_and_earlier_deletes(sinter, catalog, spark, pyiceberg):
    table = create(spark, catalog, "flag", **{"commit.manifest.min-count-to-merge": 2})
    spark.sql(f"INSERT INTO db.t {select(8)}")
    spark.sql("DELETE FROM db.t WHERE id IN (0, 5)")

    assert_both_read_the_same(sinter, spark, pyiceberg, table, ["id", "flag"])
