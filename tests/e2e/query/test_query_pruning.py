"""Pruning skips what `stats` says, and never changes a result."""

import math
import operator
import os
import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from pyiceberg.transforms import parse_transform
from pyiceberg.types import (
    BinaryType,
    BooleanType,
    DateType,
    DecimalType,
    DoubleType,
    FixedType,
    FloatType,
    IntegerType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
    TimestamptzType,
    TimeType,
    UUIDType,
)

from harness import edits, tables
from harness.engines import exactly, is_nan
from harness.queries import flush, json_form, narrowed, post, result, select

SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
CONDITIONS = int(os.environ.get("SINTER_TEST_CONDITIONS", "20"))

REALS = [-math.inf, -1.5, -0.0, 0.0, 0.1, 1.5, 1e30, math.inf, math.nan]
INSTANTS = [
    datetime(*start) + timedelta(microseconds=step)
    for start in [(1969, 12, 1), (1970, 1, 1), (2024, 3, 1, 5), (2025, 1, 1)]
    for step in (-1, 0, 1)
]
STRINGS = [
    "",
    "a",
    "a\0",
    "ab",
    "abc",
    "b",
    "it's",
    "é",
    "ÿ",
    "\U0010ffff" * 70,
    "x" * 70,
    "x" * 70 + "y",
    "日本語" * 30,
]
CALENDAR = ["identity", "year", "month", "day"]
HASHED = ["identity", "bucket[3]"]


def decimals(scale, *unscaled):
    return [Decimal(f"{number}E-{scale}") for number in (*unscaled, -11, -10, -1, 0, 9, 10)]


# The name in SQL, the type, values on both sides of each partition's borders, and the transforms.
TYPES = {
    "BOOLEAN": (BooleanType(), [False, True], ["identity"]),
    "INT": (IntegerType(), [-(2**31) + 9, -11, -10, -1, 0, 9, 10, 2**31 - 1], [*HASHED, "truncate[10]"]),
    "BIGINT": (LongType(), [-(2**63) + 9, -10, -1, 0, 10, 2**53 + 1, 2**63 - 1], [*HASHED, "truncate[10]"]),
    "FLOAT": (FloatType(), list(map(narrowed, REALS)), ["identity"]),
    "DOUBLE": (DoubleType(), REALS, ["identity"]),
    "DECIMAL(9, 2)": (DecimalType(9, 2), decimals(2, 10**9 - 1), [*HASHED, "truncate[10]"]),
    "DECIMAL(38, 3)": (DecimalType(38, 3), decimals(3, -(10**30), 2**63, 10**37), [*HASHED, "truncate[10]"]),
    "DATE": (DateType(), [*sorted({instant.date() for instant in INSTANTS}), date.max], [*CALENDAR, "bucket[3]"]),
    "TIME": (TimeType(), [time.min, time(12), time(12, 0, 0, 1), time.max], HASHED),
    "TIMESTAMP": (TimestampType(), INSTANTS, [*CALENDAR, "hour", "bucket[3]"]),
    "TIMESTAMPTZ": (TimestamptzType(), [instant.replace(tzinfo=UTC) for instant in INSTANTS], ["day", "hour"]),
    "VARCHAR": (StringType(), STRINGS, ["bucket[3]", "truncate[1]", "truncate[2]"]),
    "UUID": (UUIDType(), [UUID(int=n).bytes for n in (0, 2**63, 2**127 - 1, 2**127, 2**128 - 1)], HASHED),
    "BLOB": (BinaryType(), [b"", b"\0", b"a", b"\\x41", b"\x80", b"\xff" * 70], ["bucket[3]", "truncate[1]"]),
    "BYTEA": (FixedType(3), [b"\0\0\0", b"a\0b", b"a\0c", b"\x80ab", b"\xff" * 3], ["bucket[3]"]),
}
COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def rank(value):
    """DuckDB's order, in which NaN equals itself and is above every number."""
    return (1, 0) if is_nan(value) else (0, value)


class Conditions:
    """Random conditions, each as SQL and as a function from a row to True, False or None."""

    def __init__(self, rng, sql_type):
        self.rng, self.sql_type = rng, sql_type
        self.type, self.values, _ = TYPES[sql_type]

    def literal(self, value):
        if self.sql_type in ("BLOB", "BYTEA"):
            return f"unhex('{value.hex()}')"
        text = str(json_form(self.type, value)).replace("'", "''").replace("\0", "' || chr(0) || '")
        return f"CAST('{text}' AS {self.sql_type})"

    def test(self, column):
        def strict(holds):
            return lambda row: None if row[column] is None else holds(row[column])

        a, b, c = self.rng.choices(self.values, k=3)
        kind = self.rng.choice([*COMPARISONS, "=", "IN", "BETWEEN", "NULL", "DISTINCT", "LIKE"])
        if kind == "IN":
            listed = ", ".join(map(self.literal, (a, b, c)))
            return f"{column} IN ({listed})", strict(lambda value: rank(value) in map(rank, (a, b, c)))
        if kind == "BETWEEN":
            sql = f"{column} BETWEEN {self.literal(a)} AND {self.literal(b)}"
            return sql, strict(lambda value: rank(a) <= rank(value) <= rank(b))
        if kind == "DISTINCT":
            return f"{column} IS DISTINCT FROM {self.literal(a)}", lambda row: rank(row[column]) != rank(a)
        if kind == "LIKE" and self.sql_type == "VARCHAR":
            prefix = a[: self.rng.choice([1, 2, 70])]
            return f"{column} LIKE {self.literal(prefix + '%')}", strict(lambda value: value.startswith(prefix))
        if kind in COMPARISONS:
            return f"{column} {kind} {self.literal(a)}", strict(lambda value: COMPARISONS[kind](rank(value), rank(a)))
        return f"{column} IS NULL", lambda row: row[column] is None

    def any(self, depth=2):
        kind = self.rng.choice(["test", "test", "test", "NOT", "AND", "OR"]) if depth else "test"
        if kind == "test":
            return self.test(self.rng.choice(["v", "v", "v", "s.v"]))
        (left_sql, left), (right_sql, right) = self.any(depth - 1), self.any(depth - 1)
        if kind == "NOT":
            return f"NOT ({left_sql})", lambda row: None if left(row) is None else not left(row)

        def junction(row):
            sides, decisive = (left(row), right(row)), kind == "OR"
            return decisive if decisive in sides else None if None in sides else not decisive

        return f"({left_sql}) {kind} ({right_sql})", junction


def fill(sinter, rng, sql_type):
    """PyIceberg and flushes write under each spec, and more rows stay in the log. Returns all, with flat names."""
    type_, values, transforms = TYPES[sql_type]
    columns = {"id": LongType(), "s": StructType(NestedField(100, "other", LongType()), NestedField(101, "v", type_))}
    table = tables.create(sinter.catalog, columns | {"v": type_}, properties={"self-optimizing.enabled": "false"})
    written = []

    def some_rows(count):
        rows = []
        for value, inner in zip(*(rng.choices([*values, None], k=count) for _ in range(2)), strict=True):
            rows.append({"id": len(written), "v": value, "s": {"v": inner} if inner or rng.random() < 0.5 else None})
            written.append({"id": len(written), "v": value, "s.v": rows[-1]["s"] and inner})
        return rows

    if sql_type != "UUID":  # PyArrow cannot put one into a struct
        tables.append(table, some_rows(2))
    for transform in [None, *transforms]:
        if transform:
            with table.update_spec() as spec:
                for field in table.spec().fields:
                    spec.remove_field(field.name)
                spec.add_field("v", parse_transform(transform), f"by_{table.spec().spec_id}")
        if sql_type not in ("FLOAT", "DOUBLE", "TIME", "UUID", "BLOB", "BYTEA"):  # PyIceberg cannot partition by these
            tables.append(table, some_rows(2))
        post(sinter, table, some_rows(3))
        flush(sinter, table)
    for count in (1, 1, 2, 3):
        post(sinter, table, some_rows(count))
    return written


@pytest.mark.parametrize("sql_type", TYPES)
def test_random_conditions_on_each_type(sinter, sql_type):
    rng = random.Random(f"{SEED} {sql_type}")
    rows = fill(sinter, rng, sql_type)

    for _ in range(CONDITIONS):
        sql, holds = Conditions(rng, sql_type).any()
        found = select(sinter, f"SELECT id FROM db.t WHERE {sql} ORDER BY id")
        assert found == [[row["id"]] for row in rows if holds(row)], sql


SHAPES = [
    "SELECT a.id, b.id FROM db.t a {join} JOIN db.{other} b ON a.n = b.n AND {a} WHERE {b}",
    "SELECT a.id, b.id FROM db.t a {join} JOIN db.{other} b ON a.id = b.n AND {b} WHERE {a}",
    "SELECT a.id, b.id FROM (SELECT * FROM db.t a WHERE {a}) a {join} JOIN db.{other} b ON a.n < b.id AND {b}",
    "WITH c AS (SELECT * FROM db.t) SELECT a.id, b.id FROM c a, c b WHERE {a} AND {b} AND a.n = b.n",
    "WITH c AS MATERIALIZED (SELECT * FROM db.t) SELECT id FROM c a WHERE {a} UNION ALL SELECT id FROM c b WHERE {b}",
    "SELECT id, (SELECT count(*) FROM db.{other} b WHERE b.n = a.n) FROM db.t a WHERE {a}",
    "SELECT id FROM db.t a WHERE {a} AND NOT EXISTS (SELECT 1 FROM db.{other} b WHERE b.id = a.n AND {b})",
    "SELECT id FROM db.t a WHERE {a} OR n NOT IN (SELECT n FROM db.{other} b WHERE {b})",
    "SELECT id FROM db.t a WHERE {a} EXCEPT SELECT n FROM db.{other} b WHERE {b}",
    "SELECT id FROM (SELECT * FROM db.t ORDER BY id DESC LIMIT 7) a WHERE {a}",
    "SELECT id, r FROM (SELECT *, count(*) OVER (PARTITION BY n ORDER BY id) AS r FROM db.t) a WHERE {a}",
    "SELECT n FROM (SELECT n, max(id) AS id FROM db.t b WHERE {b} GROUP BY n) a WHERE {a}",
    "SELECT id FROM (SELECT n AS id, id AS n FROM db.t) a WHERE {a}",
]


def test_random_conditions_in_joins_and_subqueries(sinter, catalog):
    """SQLite gives the expected rows."""
    rng = random.Random(SEED)

    def condition(alias):
        tests = ["= {0}", "< {0}", ">= {0}", "<> {0}", "IN ({0}, {1})", "+ 1 > {0}", "IS NULL", "IS NOT NULL"]
        return f"{alias}.{rng.choice(['id', 'n'])} {rng.choice(tests).format(*rng.sample(range(12), 2))}"

    with closing(sqlite3.connect(":memory:")) as reference:
        reference.execute("ATTACH ':memory:' AS db")
        for name in ("t", "u"):
            table = tables.create(
                catalog, {"id": LongType(), "n": LongType()}, {"p": ("truncate[3]", "n")}, name=f"db.{name}"
            )
            rows = [{"id": id_, "n": rng.choice([*range(8), None])} for id_ in range(12)]
            tables.append(table, rows[:8])
            post(sinter, table, rows[8:10])
            post(sinter, table, rows[10:])
            reference.execute(f"CREATE TABLE db.{name} (id, n)")
            reference.executemany(f"INSERT INTO db.{name} VALUES (:id, :n)", rows)

        for shape in SHAPES * (CONDITIONS // 5):
            join, other = rng.choice(["INNER", "LEFT", "RIGHT", "FULL"]), rng.choice("tu")
            sql = shape.format(a=condition("a"), b=condition("b"), join=join, other=other)
            assert exactly(select(sinter, sql)) == exactly(map(list, reference.execute(sql))), sql


def test_a_member_of_a_null_struct_is_null_whatever_the_counts_say(sinter, catalog):
    """Java counts the nulls of a float or double only where its struct is there."""
    table = tables.create(catalog, {"id": LongType(), "s": StructType(NestedField(100, "x", DoubleType()))})
    tables.append(table, [{"id": 1, "s": None}, {"id": 2, "s": {"x": 1}}])
    edits.edit_data_files(table, null_value_counts=[{"key": table.schema().find_field("s.x").field_id, "value": 0}])

    assert select(sinter, "SELECT id FROM db.t WHERE s.x IS NULL") == [[1]]


def test_nulls_are_distinct_from_a_value_inside_an_or(sinter, catalog):
    """DuckDB by itself skips these row groups."""
    table = tables.create(catalog)
    tables.append(table, [{"id": None}])
    tables.append(table, [{"id": None}, {"id": 5}])

    for test in ("id IS DISTINCT FROM 5", "NOT (id IS NOT DISTINCT FROM 5)", "(id = 5) IS NOT TRUE"):
        assert select(sinter, f"SELECT count(*) FROM db.t WHERE id = 1 OR {test}") == [[2]], test
        assert select(sinter, f"SELECT count(*) FROM db.t WHERE NOT (id <> 1 AND NOT ({test}))") == [[2]], test


def test_the_least_int_is_found_after_a_promotion(sinter, catalog):
    """Truncating it wraps around in 32 bits, and not in 64."""
    table = tables.create(catalog, {"id": IntegerType()}, {"p": ("truncate[10]", "id")})
    post(sinter, table, [{"id": -(2**31)}])
    flush(sinter, table)
    table.update_schema().update_column("id", LongType()).commit()

    assert select(sinter, f"FROM db.t WHERE id = {-(2**31)}") == [[-(2**31)]]


def counts(sinter, where, *kinds):
    stats = result(sinter, f"SELECT count(*) FROM db.t WHERE {where}")["stats"]
    return [(stats[f"{kind}-read"], stats[f"{kind}-skipped"]) for kind in kinds]


def test_counts_of_manifests_and_files(sinter, catalog):
    tables.with_bystanders(catalog)
    expected = {
        "true": [(3, 0), (4, 0)],
        "part = 'c'": [(1, 2), (1, 3)],
        "part = 'b'": [(1, 2), (1, 3)],
        "part IN ('b', 'c')": [(2, 1), (2, 2)],
        "part = 'b' OR part = 'c'": [(2, 1), (2, 2)],
        "part LIKE 'c%'": [(1, 2), (1, 3)],
        "part IS NULL": [(0, 3), (0, 4)],
        "part IS NULL OR part = 'c'": [(1, 2), (1, 3)],
        "id BETWEEN 2 AND 3": [(3, 0), (2, 2)],
        "part = 'a' AND id > 1": [(2, 1), (1, 3)],
        "id % 2 = 0": [(3, 0), (4, 0)],
    }

    assert {where: counts(sinter, where, "manifests", "data-files") for where in expected} == expected


def test_every_ordered_type_prunes(sinter, catalog):
    ordered = {name: TYPES[name] for name in TYPES if name not in ("UUID", "BLOB", "BYTEA")}
    table = tables.create(catalog, {name: type_ for name, (type_, _, _) in ordered.items()})
    for index in (0, 1):
        post(sinter, table, [{name: values[index] for name, (_, values, _) in ordered.items()}])

    for name, (_, values, _) in ordered.items():
        where = f'"{name}" = {Conditions(None, name).literal(values[1])}'
        assert counts(sinter, where, "wal-batches") == [(1, 1)], where


def test_a_skipped_segment_is_not_opened(sinter, catalog):
    """Each start begins a segment, and a flush of the rows before it."""
    table = tables.create(catalog)
    post(sinter, table, [{"id": 1, "note": "the first segment"}])
    sinter.restart(sinter.gate("job.started").fault)
    post(sinter, table, tables.simple_rows([2, 3]))
    post(sinter, table, tables.simple_rows([4]))
    assert counts(sinter, "id > 0", "wal-segments", "wal-batches") == [(2, 0), (3, 0)]
    for segment in (sinter.data_dir / "wal").glob("*.wal"):
        if b"the first segment" in segment.read_bytes():
            segment.unlink()

    assert counts(sinter, "id = 3", "wal-segments", "wal-batches") == [(1, 1), (1, 2)]
    assert result(sinter, "FROM db.t WHERE id = 3")["stats"]["wal-rows-read"] == 2
