"""A check of what an engine's own statements have left in db.t."""

from collections import Counter

from harness import rows
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, run


def assert_rows_outlast_maintenance(sinter, engine, spark, columns, expected):
    """The engine, Spark and Sinter find those rows, at first and after each kind of job."""
    table = sinter.catalog.load_table("db.t")

    def check():
        select = f"SELECT {columns} FROM"
        readings = engine.sql(f"{select} lake.db.t"), spark.sql(f"{select} db.t").collect()
        for found in (*readings, rows.query(sinter, f"{select} db.t")):
            assert Counter(map(tuple, found)) == Counter(expected)

    check()
    run(sinter, table, MANIFESTS)
    check()
    assert sinter.compact(table, full=True)["result"]["files-removed"] > 0
    run(sinter, table, EXPIRE, **EVERYTHING)
    check()
