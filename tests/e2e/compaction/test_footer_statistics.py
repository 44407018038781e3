"""No statistics that parquet-java would ignore change a query's answer or a rewrite's rows."""

import math
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import (
    BinaryType,
    DecimalType,
    DoubleType,
    ListType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestamptzType,
)

from harness import files, imports, tables
from harness.deletes import ON_REQUEST
from harness.queries import json_form, refusal, result, select

MAX, MIN, NULL_COUNT, MAX_VALUE, MIN_VALUE = 1, 2, 3, 5, 6  # in parquet.thrift's Statistics
CREATED_BY, COLUMN_ORDERS = 6, 7
PRICE = DecimalType(25, 2)
PRICES = [Decimal(f"{number}.00") for number in range(1, 25)]


def signed_order(stored):
    return [byte - 256 * (byte > 127) for byte in stored]


def price_bytes(price):
    return int(price * 100).to_bytes(11, "big", signed=True)


def with_bounds(least, greatest, *, writer="parquet-mr version 1.8.2 (build c65)", deprecated=True, order=None):
    def edit(footer):
        low, high = (MIN, MAX) if deprecated else (MIN_VALUE, MAX_VALUE)
        footer[4][0][1][0][3][12] = {low: least, high: greatest, NULL_COUNT: footer[4][0][1][0][3][12][NULL_COUNT]}
        footer[CREATED_BY] = writer.encode()
        if deprecated:
            del footer[COLUMN_ORDERS]
        elif order:
            footer[COLUMN_ORDERS] = [{order: {}}]

    return edit


def in_signed_order(stored, **options):
    return with_bounds(min(stored, key=signed_order), max(stored, key=signed_order), **options)


OLD_PRICES = in_signed_order([price_bytes(price) for price in PRICES])
WORDS = ["apple", "pear", "élan"]
CASES = {
    "decimal-in-signed-order": (PRICE, PRICES, OLD_PRICES),
    "decimal-of-old-arrow": (
        PRICE,
        PRICES,
        in_signed_order(list(map(price_bytes, PRICES)), writer="parquet-cpp version 1.5.1-SNAPSHOT", deprecated=False),
    ),
    "string-in-signed-order": (StringType(), WORDS, in_signed_order([word.encode() for word in WORDS])),
    "damaged-string": (StringType(), WORDS, with_bounds(b"pear", b"pear", writer="parquet-mr version 1.6.0")),
    "nan-as-least": (DoubleType(), [1.0, 2.0], with_bounds(*[struct.pack("<d", math.nan)] * 2, deprecated=False)),
    "unknown-order": (
        LongType(),
        [1, 2, 1000],
        with_bounds(struct.pack("<q", 1000), struct.pack("<q", 1001), deprecated=False, order=9),
    ),
}


def write(table, folder, values, edit):
    path = imports.write(folder, pa.Table.from_pylist([{"v": value} for value in values], plain_schema(table)))
    imports.edit_footer(path, edit)
    return path


def plain_schema(table):
    return pa.schema(field.remove_metadata() for field in table.schema().as_arrow())


def assert_answers(sinter, type_, values, copies):
    forms = [json_form(type_, value) for value in values]
    for form in (forms[0], forms[-1]):
        assert select(sinter, f"SELECT count(*) FROM db.t WHERE v = '{form}'") == [[copies]]
    assert select(sinter, f"SELECT count(*) FROM db.t WHERE v <= '{forms[0]}'") == [[copies]]
    assert select(sinter, "SELECT min(v), max(v) FROM db.t") == [[forms[0], forms[-1]]]
    assert select(sinter, "SELECT v FROM db.t ORDER BY v LIMIT 1") == [[forms[0]]]
    assert select(sinter, "SELECT v, count(*) FROM db.t GROUP BY v ORDER BY v") == [[form, copies] for form in forms]
    assert select(sinter, "SELECT count(*) FROM db.t JOIN (SELECT min(v) AS v FROM db.t) USING (v)") == [[copies]]


@pytest.mark.parametrize(("type_", "values", "edit"), CASES.values(), ids=CASES)
def test_false_bounds(sinter, catalog, pyiceberg, tmp_path, type_, values, edit):
    table = tables.create(catalog, {"v": type_}, properties=ON_REQUEST)
    imports.set_mapping(table)
    for copies in (1, 2):
        imports.commit(table, write(table, tmp_path, values, edit))
        assert_answers(sinter, type_, values, copies)

    sinter.compact(table, strategy="zorder", **{"zorder-by": "v"})

    assert sorted(row["v"] for row in pyiceberg.rows(table)) == sorted(2 * values)
    assert_answers(sinter, type_, values, 2)


def test_false_bounds_of_nested_columns(sinter, catalog, tmp_path):
    nested = {
        "in_struct": (StructType(NestedField(9, "price", PRICE)), lambda price: {"price": price}, "v.price"),
        "in_list": (ListType(9, PRICE, element_required=False), lambda price: [price], "v[1]"),
    }
    for name, (type_, wrap, price) in nested.items():
        table = tables.create(catalog, {"v": type_}, name=f"db.{name}")
        imports.set_mapping(table)
        imports.commit(table, write(table, tmp_path, [*map(wrap, PRICES), None], OLD_PRICES))

        assert select(sinter, f"SELECT {price} FROM db.{name} WHERE {price} = 1.00") == [["1.00"]]
        assert select(sinter, f"SELECT count(*), count(v) FROM db.{name}") == [[25, 24]]


def test_false_bounds_that_an_importer_has_copied_to_the_manifest(sinter, catalog, pyiceberg, tmp_path):
    table = tables.create(catalog, {"v": PRICE}, properties=ON_REQUEST)
    table.add_files([str(write(table, tmp_path, PRICES, OLD_PRICES)) for _ in range(2)])
    tables.append(table, [{"v": Decimal("500.00")}])
    assert files.data_files(table)[-1].lower_bounds[1] == price_bytes(Decimal("2.00"))[-2:]

    answer = result(sinter, "SELECT count(*) FROM db.t WHERE v = 1.00")
    assert (answer["rows"], answer["stats"]["data-files-skipped"]) == ([[2]], 1)

    sinter.compact(table)
    assert len(table.refresh().scan(row_filter="v = 1.00").to_arrow()) == 2
    assert result(sinter, "SELECT * FROM db.t WHERE v = 0.50")["stats"]["data-files-skipped"] == 1


def test_sound_bounds_still_skip_row_groups(sinter, catalog, tmp_path):
    """The second row group is damaged, so only a query that skips it succeeds."""
    table = tables.create(catalog, {"v": PRICE})
    imports.set_mapping(table)
    path = imports.write(tmp_path, pa.table({"v": PRICES}, plain_schema(table)), row_group_size=12)
    offset, content = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset, path.read_bytes()
    path.write_bytes(content[:offset] + b"\xff" * 20 + content[offset + 20 :])
    imports.commit(table, path)

    assert select(sinter, "SELECT v FROM db.t WHERE v = 1.00") == [["1.00"]]


@pytest.mark.parametrize(("values", "greatest"), [([0.0, 2.5], "2.5"), ([0.0, math.nan, 2.5], "nan")])
def test_min_and_max_of_doubles_come_from_the_values(sinter, catalog, values, greatest):
    table = tables.create(catalog, {"v": DoubleType()})
    tables.append(table, [{"v": value} for value in values])

    assert select(sinter, "SELECT min(v)::VARCHAR, MAX(v)::VARCHAR FROM db.t") == [["0.0", greatest]]


def test_only_a_query_that_uses_an_int96_column_reads_it(sinter, catalog, tmp_path):
    table = tables.create(catalog, {"at": TimestamptzType(), "id": LongType()})
    imports.set_mapping(table)
    far, damaged = (imports.write_int96(tmp_path, id_, -1, 0) for id_ in (1, 2))
    imports.commit(table, far)
    for sql in (
        "SELECT t FROM db.t AS t",
        "SELECT #1 FROM db.t",
        'SELECT id FROM db.t WHERE "at" > now()',
        'SELECT id FROM db.t WHERE id IN (SELECT year("at") FROM db.t)',
        "SELECT count(*) FROM db.t AS a NATURAL JOIN db.t AS b",
    ):
        assert "outside the range" in refusal(sinter, sql, 409), sql

    offset, content = pq.read_metadata(damaged).row_group(0).column(1).dictionary_page_offset, damaged.read_bytes()
    damaged.write_bytes(content[:offset] + b"\xff" * 20 + content[offset + 20 :])
    imports.commit(table, damaged)
    assert (
        select(sinter, "SELECT sum(id) FROM db.t") == select(sinter, "SELECT sum(id) FROM db.t WHERE id > 0") == [[3]]
    )


def test_bloom_filters_hide_no_row(sinter, catalog):
    blooms = {f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in ("raw", "real")}
    table = tables.create(catalog, {"raw": BinaryType(), "real": DoubleType()}, properties=ON_REQUEST)
    for row in ({"raw": b"\x01", "real": -1.0}, {"raw": b"\x02", "real": -0.0}, {"raw": b"\x03", "real": 1.0}):
        tables.append(table, [row])
    tables.set_properties(table, blooms)
    sinter.compact(table)

    found = [select(sinter, f"SELECT raw FROM db.t WHERE {where}") for where in (r"raw = '\x02'::BLOB", "real = 0")]
    assert found == [[["02"]], [["02"]]]
