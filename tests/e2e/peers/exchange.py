"""Files of every type and partition transform, written by Sinter for an engine and by an engine for Sinter.

db.reference has the same rows as db.t, written by PyIceberg. So a reader is compared with itself, and no test has to
know how it spells a value. A driver gives:

- `find(catalog, table, column=None, text=None)`: all rows, or those whose column has the value with that text;
- `copy(source, target)`, which appends one table's rows to another.
"""

from datetime import UTC, date, datetime
from decimal import Decimal

from pyiceberg.types import IntegerType, ListType, MapType, NestedField, StringType, StructType

from harness import iceberg, rows, samples, tables
from harness.checks import assert_reads
from harness.engines import SparkEngine, exactly
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, QUIET, run

EARLY, LATE = datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 2, 29, 12, 30, 15, 123456)
VALUES = {
    "boolean": [False, True],
    "int": [-(2**31), 7],
    "long": [-129, 2**63 - 1],
    "float": [-1.5, 0.25],
    "double": [-0.1, 1e300],
    "decimal_9": [Decimal("-1.29"), Decimal("9999999.99")],
    "decimal_38": [Decimal("-0.0000000129"), Decimal("9" * 28 + ".0000000001")],
    "date": [EARLY.date(), date(2024, 2, 29)],
    "timestamp": [EARLY, LATE],
    "timestamptz": [EARLY.replace(tzinfo=UTC), LATE.replace(tzinfo=UTC)],
    "string": ["a/b c", "日本語" * 20],
    "binary": [b"\x00", b"bytes"],
}
PRIMITIVES = {name: (samples.PRIMITIVES[name][0], values) for name, values in VALUES.items()}
# The third row has a null in each primitive column. ClickHouse has no null lists, maps or structs.
NESTED = {
    "list": (ListType(100, IntegerType(), False), [[1, None], [], [2]]),
    "map": (MapType(101, StringType(), 102, IntegerType(), False), [{"k": 1}, {"l": None}, {}]),
    "struct": (StructType(NestedField(103, "s", StringType())), [{"s": "x"}, {"s": ""}, {"s": None}]),
}
PARTITION = {
    "day": ("day", "timestamp"),
    "month": ("month", "date"),
    "hour": ("hour", "timestamptz"),
    "shard": ("bucket[4]", "long"),
    "prefix": ("truncate[3]", "string"),
    "decimal_9": ("identity", "decimal_9"),
}
# Each must find the second row of every batch, by the bounds and partition values that are stored.
FILTERS = {
    "int": "7",
    "long": str(2**63 - 1),
    "decimal_9": "9999999.99",
    "date": "2024-02-29",
    "timestamp": LATE.isoformat(),
    "string": "日本語" * 20,
}


class Exchange:
    def __init__(self, sinter, engine, spark, version, partition):
        self.sinter, self.engine, self.spark = sinter, engine, SparkEngine(spark)
        every_type = PRIMITIVES | NESTED
        self.rows = [{"id": id_, **row} for id_, row in enumerate(samples.rows_of(every_type)[:3])]
        self.reference = tables.create(
            sinter.catalog, samples.columns_of(every_type), name="db.reference", properties=QUIET
        )
        # Sinter makes the table, since PyIceberg cannot write version 3.
        rows.create(
            iceberg.client(sinter), samples.columns_of(every_type), partition, version=version, properties=QUIET
        )
        self.table = sinter.catalog.load_table("db.t")

    def engine_reads_what_sinter_writes(self):
        for _ in range(2):
            tables.append(self.reference, self.rows)
            rows.post(self.sinter, self.table, self.rows)
            self.assert_engine_reads("fresh")
            rows.flush(self.sinter, self.table)
        for engine in "splice", "duckdb":
            tables.append(self.reference, self.rows)
            rows.post(self.sinter, self.table, self.rows)
            rows.flush(self.sinter, self.table)
            self.sinter.compact(self.table, full=True, engine=engine)
            self.assert_engine_reads("lake")
        run(self.sinter, self.table, MANIFESTS)
        run(self.sinter, self.table, EXPIRE, **EVERYTHING)
        self.assert_engine_reads("lake")

    def assert_engine_reads(self, catalog):
        for condition in [(), *FILTERS.items()]:
            expected = self.engine.find("lake", "reference", *condition)
            assert expected, condition
            assert exactly(self.engine.find(catalog, "t", *condition)) == exactly(expected), condition

    def sinter_reads_what_the_engine_writes(self):
        tables.append(self.reference, self.rows)
        expected = []
        for engine in "splice", "duckdb":
            for _ in range(2):
                self.engine.copy("reference", "t")
                expected += self.spark.original_rows(self.reference)
            self.assert_sinter_reads()
            assert self.sinter.compact(self.table, full=True, engine=engine)["result"]["files-removed"] > 0
            assert_reads(self.spark, self.table, expected, filter_on=["long", "timestamp"])
            self.assert_sinter_reads()

    def assert_sinter_reads(self):
        for condition in ["true", *(f""""{column}" = '{text}'""" for column, text in FILTERS.items())]:
            found, expected = (
                rows.query(self.sinter, f"SELECT DISTINCT * FROM db.{name} WHERE {condition} ORDER BY id")
                for name in ("t", "reference")
            )
            assert found == expected != [], condition
