"""Column statistics in manifests are true, encoded as specified, and follow the table's metrics modes."""

import math
import struct
from decimal import Decimal
from uuid import UUID

import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.types import BinaryType, DecimalType, DoubleType, LongType, StringType, UUIDType

from harness import files, tables
from harness.checks import assert_compaction_keeps_rows
from harness.engines import Filter
from harness.samples import PRIMITIVES, columns_of, rows_of

VALUE = 2  # The field id of the first column after `id`.
LAST_CODE_POINT = "\U0010ffff"


def table_of(catalog, type_, values, properties=None):
    """Two files without metrics, so that the output's cannot come from them."""
    table = tables.create(catalog, {"id": LongType(), "value": type_}, properties=properties)
    rows = [{"id": id_, "value": value} for id_, value in enumerate(values)]
    for half in (rows[:1], rows[1:]):
        tables.append_file(table, tables.to_arrow(table, half))
    return table


def only_file(table):
    (data_file,) = files.data_files(table)
    return data_file


def bounds(data_file, field_id=VALUE):
    return (data_file.lower_bounds or {}).get(field_id), (data_file.upper_bounds or {}).get(field_id)


def test_every_column_has_counts_and_bounds(sinter, catalog):
    samples = {name: sample for name, sample in PRIMITIVES.items() if name not in ("float", "double", "binary")}
    table = tables.append_twice(tables.create(catalog, columns_of(samples)), rows_of(samples))

    sinter.compact(table)

    output = only_file(table)
    for metric in ("column_sizes", "value_counts", "null_value_counts", "lower_bounds", "upper_bounds"):
        assert set(getattr(output, metric)) == set(table.schema().field_ids), metric


@pytest.mark.parametrize(
    ("type_", "values", "lower", "upper"),
    [
        (DecimalType(9, 2), [Decimal("-1.28"), Decimal("1.28")], b"\x80", b"\x00\x80"),
        (DecimalType(38, 0), [Decimal(-129), Decimal(0)], b"\xff\x7f", b"\x00"),
        (DoubleType(), [0.0, -0.0], struct.pack("<d", -0.0), struct.pack("<d", 0.0)),
        (DoubleType(), [0.1, 0.1 + 0.2], struct.pack("<d", 0.1), struct.pack("<d", 0.1 + 0.2)),
        (StringType(), ["a" * 16, "z" * 16], b"a" * 16, b"z" * 16),
        (StringType(), ["é" * 17, "語" * 17], ("é" * 16).encode(), ("語" * 15 + "誟").encode()),
        (BinaryType(), [b"\x00" * 17, b"\x01" + b"\xff" * 17], b"\x00" * 16, b"\x02"),
        (BinaryType(), [b"\x01", b"\xff" * 17], b"\x01", None),
        (StringType(), [None, None], None, None),
        (DoubleType(), [math.nan, math.nan], None, None),
    ],
    ids=["decimal", "wide-decimal", "zeros", "double", "whole", "truncated", "carry", "0xff", "null", "nan"],
)
def test_encoding(sinter, catalog, type_, values, lower, upper):
    table = table_of(catalog, type_, values)

    sinter.compact(table)

    assert bounds(only_file(table)) == (lower, upper)


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        (StringType(), ["a" * 5000, "z" * 5000]),
        (StringType(), ["a", "b" + LAST_CODE_POINT * 20]),
        (StringType(), ["a", LAST_CODE_POINT * 20]),
        (StringType(), ["a", "\ud7ff" * 20]),
        (StringType(), ["a", "\x7f" * 300]),
        (BinaryType(), [b"\x00" * 5000, b"\xff" * 5000]),
        (DoubleType(), [math.nan, -1.0, 1.0]),
    ],
    ids=["long", "carry", "last-code-point", "before-surrogates", "longer-successor", "long-binary", "nan"],
)
def test_a_filter_finds_the_least_and_the_greatest_value(sinter, catalog, engine, type_, values):
    assert_compaction_keeps_rows(sinter, engine, table_of(catalog, type_, values), filter_on=["value"])


def test_nans_are_counted(sinter, catalog):
    table = table_of(catalog, DoubleType(), [math.nan, 1.0, None, math.nan])

    sinter.compact(table)

    assert only_file(table).nan_value_counts[VALUE] == 2


@pytest.mark.parametrize(
    "numbers",
    [[1, 2**127 - 1], [2**127, 2**128 - 1], [1, 2**63, 2**127, 2**128 - 1], [1, 2**63, 2**64 - 1]],
    ids=["low-half", "high-half", "both-halves", "second-word"],
)
def test_uuid_bounds_hold_whether_a_reader_compares_signed_or_unsigned(sinter, catalog, numbers):
    table = table_of(catalog, UUIDType(), [UUID(int=number).bytes for number in numbers])

    sinter.compact(table)

    lower, upper = bounds(only_file(table))
    for number in numbers:
        value = UUID(int=number)
        assert list(table.scan(EqualTo("value", value)).plan_files())
        assert lower is None or struct.unpack(">qq", lower) <= struct.unpack(">qq", value.bytes)
        assert upper is None or struct.unpack(">qq", upper) >= struct.unpack(">qq", value.bytes)


def test_spark_finds_each_uuid(sinter, catalog, spark):
    """Java also compares a row group's statistics as signed numbers, and skips it if they span both signs."""
    values = [UUID(int=number) for number in (1, 2**63, 2**127, 2**128 - 1)]
    table = table_of(catalog, UUIDType(), [value.bytes for value in values])

    sinter.compact(table)

    for id_, value in enumerate(values):
        assert [row.id for row in spark.sql(f"SELECT id FROM db.t WHERE value = '{value}'").collect()] == [id_]


def test_metrics_modes(sinter, catalog, pyiceberg):
    modes = {"none": "none", "full": "full", "short": "truncate(2)"}
    properties = {f"write.metadata.metrics.column.{name}": mode for name, mode in modes.items()}
    properties["write.metadata.metrics.default"] = "counts"
    text = "a" * 30
    samples = {name: (StringType(), [text]) for name in [*modes, "other"]}
    table = tables.append_twice(tables.create(catalog, columns_of(samples), properties=properties), rows_of(samples))

    sinter.compact(table)

    output = only_file(table)
    field_ids = {name: table.schema().find_field(name).field_id for name in samples}
    assert {name: (output.value_counts.get(id_), *bounds(output, id_)) for name, id_ in field_ids.items()} == {
        "none": (None, None, None),
        "other": (4, None, None),
        "short": (4, b"aa", b"ab"),
        "full": (4, text.encode(), text.encode()),
    }
    assert len(pyiceberg.rows(table, Filter("short", text))) == 2
