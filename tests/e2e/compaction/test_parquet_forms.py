"""Whatever Iceberg's Java library reads, or PyIceberg appends, can be queried and compacted."""

import random
import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import (
    BinaryType,
    BooleanType,
    DateType,
    DecimalType,
    DoubleType,
    FixedType,
    FloatType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
    TimestamptzType,
    TimeType,
    UUIDType,
)

from harness import files, imports, parquet_forms, tables
from harness.deletes import MERGE_ON_READ, ON_REQUEST, delete_positions
from harness.edits import edit_metadata
from harness.engines import SparkEngine, exactly
from harness.queries import as_parsed, json_form, refusal, select
from harness.rows import flush, post
from harness.waiting import wait_until

PAIR = StructType(NestedField(20, "a", IntegerType()), NestedField(21, "b", StringType()))
SINGLE = StructType(NestedField(22, "a", IntegerType()))
# A column of each type that BYTE_STREAM_SPLIT can encode, with its value in row n.
FIXED_WIDTH = {
    "int": (IntegerType(), lambda n: 7 - 1000 * n),
    "float": (FloatType(), lambda n: n / 4),
    "double": (DoubleType(), lambda n: n / 3),
    "date": (DateType(), lambda n: date(2020, 1, 1) + timedelta(n)),
    "time": (TimeType(), lambda n: time(1, 2, 3, n)),
    "at": (TimestampType(), lambda n: datetime(2020, 1, 1) + timedelta(n, n, n)),
    "price": (DecimalType(9, 2), lambda n: Decimal(n - 5).scaleb(-2)),
    "total": (DecimalType(30, 2), lambda n: Decimal((n - 5) * 10**20).scaleb(-2)),
    "code": (FixedType(3), lambda n: n.to_bytes(3)),
    "uuid": (UUIDType(), lambda n: UUID(int=n << 100 | n).bytes),
    "longs": (ListType(10, LongType(), False), lambda n: [n, None, -n][: n % 4]),
}
EVERY_TYPE = FIXED_WIDTH | {
    "flag": (BooleanType(), lambda n: n % 3 == 0),
    "text": (StringType(), lambda n: "é" * (n % 5)),
    "pairs": (MapType(11, StringType(), 12, PAIR, False), lambda n: [("k", {"a": n, "b": None})][: n % 2]),
}
TWO_LEVELS = {
    "ints": (ListType(10, IntegerType(), True), lambda n: [n, -n, 3][: n % 4]),
    "pairs": (ListType(11, PAIR, True), lambda n: [{"a": n, "b": None}, {"a": None, "b": "x"}][: n % 3]),
}
LISTS_OF_SINGLES = {"v": (ListType(10, SINGLE, True), lambda n: [{"a": n}, {"a": None}][: n % 3])}
BYTES = {"v": (BinaryType(), lambda n: bytes([5, 0, n % 256, 0, 0]))}
ROWS_PER_FILE = 300
NO_METRICS = {"write.metadata.metrics.default": "none"}
SMALL_PAGES = {"row_group_size": 200, "max_rows_per_page": 70}


def annotate_bytes(converted_type, logical_type):
    annotation = {10: {logical_type: {}}} | ({6: converted_type} if converted_type else {})
    return partial(parquet_forms.edit_schema, edit=lambda element: element[4] == b"v" and element.update(annotation))


def drop_from_schema(field):
    return partial(parquet_forms.edit_schema, edit=lambda element: element.pop(field, None))


def two_levels(element_name):
    return partial(parquet_forms.make_lists_two_level, element_name=element_name)


# The columns, PyArrow's options, and what is then done to the file.
FORMS = {
    "hadoop-lz4": (EVERY_TYPE, {}, partial(parquet_forms.compress_with_old_lz4, framed=True)),
    "unframed-lz4": (EVERY_TYPE, {"use_dictionary": False}, partial(parquet_forms.compress_with_old_lz4, framed=False)),
    "byte-stream-split": (
        FIXED_WIDTH,
        {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT", "data_page_version": "2.0"},
        None,
    ),
    "bit-packed-levels": ({"v": FIXED_WIDTH["int"]}, {"use_dictionary": False}, parquet_forms.pack_levels),
    "two-level-lists": (TWO_LEVELS, {}, two_levels("element")),
    "two-level-list-from-avro": (LISTS_OF_SINGLES, {}, two_levels("array")),
    "two-level-list-from-thrift": (LISTS_OF_SINGLES, {}, two_levels("v_tuple")),
    "no-converted-types": (EVERY_TYPE, {}, drop_from_schema(6)),
    "scale-only-in-the-logical-type": ({"v": FIXED_WIDTH["price"]}, {}, drop_from_schema(7)),
    "bson": (BYTES, {}, annotate_bytes(20, 13)),
    "geometry": (BYTES, {}, annotate_bytes(None, 17)),
}


def create(catalog, columns, **options):
    options.setdefault("properties", ON_REQUEST)
    return tables.create(catalog, {"id": LongType()} | {name: form[0] for name, form in columns.items()}, **options)


def write_form(table, folder, form, ids):
    """A file with field ids in that form, and its rows. Every seventh row has only nulls."""
    columns, options, edit = form
    rows = [{"id": n} | {name: value(n) if n % 7 else None for name, (_, value) in columns.items()} for n in ids]
    options = {"compression": "none", "data_page_version": "1.0", "store_decimal_as_integer": True} | options
    path = imports.write(folder, tables.to_arrow(table, rows), **SMALL_PAGES, **options)
    if edit:
        edit(path)
    return path, rows


def add_files(table, folder, form):
    rows = []
    for first in (0, ROWS_PER_FILE):
        path, more = write_form(table, folder, form, range(first, first + ROWS_PER_FILE))
        imports.commit(table, path)
        rows += more
    return rows


def assert_query_gives(sinter, table, rows):
    row_type = table.schema().as_struct()
    found = select(sinter, f"SELECT * FROM {'.'.join(table.name())} ORDER BY id")
    assert [as_parsed(row_type, dict(enumerate(row))) for row in found] == [json_form(row_type, row) for row in rows]


def assert_only_file_holds(table, rows):
    """PyIceberg's own scan would give an empty list for a null list of structs."""
    (task,) = table.refresh().scan().plan_files()
    with table.io.new_input(task.file.file_path).open() as file:
        found = pq.read_table(file)
    assert exactly(found.to_pylist()) == exactly(tables.to_arrow(table, rows).to_pylist())


def assert_every_engine_keeps(sinter, table, rows):
    """Queries, the splice and a sort each read the table's present files, and give these rows."""
    assert_query_gives(sinter, table, rows)
    original = table.refresh().current_snapshot().snapshot_id
    for request in ({"engine": "splice"}, {"strategy": "zorder", "zorder-by": "id"}):
        sinter.compact(table, **request)
        assert_only_file_holds(table, rows)
        table.manage_snapshots().rollback_to_snapshot(original).commit()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_that_java_reads(sinter, catalog, tmp_path, form):
    table = create(catalog, form[0])
    rows = add_files(table, tmp_path, form)

    assert_every_engine_keeps(sinter, table, rows)


def test_a_two_level_list_without_field_ids(sinter, catalog, tmp_path):
    table = create(catalog, TWO_LEVELS)
    imports.set_mapping(table)

    def edit(path):
        parquet_forms.make_lists_two_level(path, "array")
        drop_from_schema(9)(path)

    rows = add_files(table, tmp_path, (TWO_LEVELS, {}, edit))
    sinter.compact(table)

    assert_only_file_holds(table, rows)


def test_two_level_lists_within_lists_are_queried_and_left_alone(sinter, catalog, tmp_path):
    """Spark reads [[1, 2], [3]] in that form as [[1, 2, 3]], and PyIceberg does not."""
    columns = {"v": (ListType(10, ListType(11, IntegerType(), True), True), lambda n: [[n, 2], [3]])}
    table = create(catalog, columns)
    rows = add_files(table, tmp_path, (columns, {}, two_levels("array")))

    assert_query_gives(sinter, table, rows)
    assert "column v.element is a two-level list" in sinter.wait_for_job(sinter.submit(table))["error"]
    assert not files.rewrites(table)


def test_files_in_s3(unstarted, s3_catalog, tmp_path):
    table = create(s3_catalog, EVERY_TYPE)
    rows = []
    for first, name in ((0, "hadoop-lz4"), (9, "no-converted-types")):
        path, more = write_form(table, tmp_path, FORMS[name], range(first, first + 9))
        imports.upload(table, path)
        rows += more

    assert_every_engine_keeps(unstarted.start(), table, rows)


@pytest.mark.parametrize("version", [2, 3])
def test_data_and_delete_files_in_the_lz4_that_java_writes(sinter, catalog, spark, version):
    table = tables.create(catalog, properties=ON_REQUEST | MERGE_ON_READ | {"write.parquet.compression-codec": "lz4"})
    spark.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('format-version' = '{version}')")
    spark.sql("INSERT INTO db.t SELECT id, null, repeat(md5(string(id)), 9) FROM range(0, 3000, 1, 1)")
    delete_positions(spark, table, 1234)
    rows = SparkEngine(spark).rows(table)

    assert_query_gives(sinter, table, rows)
    assert sinter.compact(table, full=True)["result"]["engine"] == "duckdb"
    assert exactly(SparkEngine(spark).rows(table)) == exactly(rows)


def test_rows_are_counted_beside_posted_rows_and_files_of_another_form(sinter, catalog, tmp_path):
    table = create(catalog, EVERY_TYPE)
    count = len(add_files(table, tmp_path, FORMS["hadoop-lz4"])) + 1
    post(sinter, table, [{"id": 1, "int": -1}])
    statements = ["SELECT count(*) FROM db.t", "SELECT count(*) FROM db.t WHERE int IS NULL OR int < 0"]

    assert [select(sinter, sql) for sql in statements] == [[[count]]] * 2
    flush(sinter, table)
    assert [select(sinter, sql) for sql in statements] == [[[count]]] * 2


def test_copies_are_made_only_for_the_columns_in_use_and_within_the_scratch_limit(unstarted, catalog, tmp_path):
    """A query has 1 MB. A copy takes 8 bytes or more for a row, though the file has far fewer."""
    unstarted.config |= {"scratch-limit": "2MB", "query": {"workers": 1}}
    options = {"use_dictionary": False, "column_encoding": {"v": "BYTE_STREAM_SPLIT"}, "compression": "zstd"}
    for name, count in ("db.a", 70_000), ("db.b", 70_000), ("db.large", 200_000):
        table = tables.create(catalog, {"id": LongType(), "v": LongType()}, name=name, properties=ON_REQUEST)
        step = random.Random(1).getrandbits(40) | 1 << 40
        data = pa.table([[1] * count, range(0, count * step, step)], table.schema().as_arrow())
        imports.commit(table, imports.write(tmp_path, data, **options))
        tables.append(table, [{"id": 0, "v": 0}])
    sinter = unstarted.start()

    assert select(sinter, "SELECT count(DISTINCT v) FROM db.a") == [[70_000]]
    assert select(sinter, "SELECT sum(id) FROM db.large") == [[200_000]]
    for rows in "db.large", "db.a JOIN db.b USING (v)":
        assert "scratch-limit" in refusal(sinter, f"SELECT sum(v) FROM {rows}", 422, "QueryTooLarge")


def test_a_copy_leaves_out_the_unreadable_columns_that_are_not_in_use(unstarted, catalog, tmp_path):
    table = create(catalog, BYTES)
    chance = random.Random(1)
    data = tables.to_arrow(table, [{"id": n, "v": chance.randbytes(1000)} for n in range(2000)])
    path = imports.write(tmp_path, data, compression="none", data_page_version="1.0")
    parquet_forms.compress_with_old_lz4(path, framed=True)
    imports.commit(table, path)
    unstarted.config["scratch-limit"] = "1MB"

    assert select(unstarted.start(), "SELECT count(*), max(id) FROM db.t") == [[2000, 1999]]


def test_damage_in_a_file_that_is_copied(sinter, catalog, tmp_path):
    table = create(catalog, BYTES)
    path, _ = write_form(table, tmp_path, (BYTES, {}, None), range(9))
    parquet_forms.edit_pages(
        path, lambda _, body: b"\xff" * len(body), lambda chunk: chunk.update({4: parquet_forms.LZ4})
    )
    stored = imports.commit(table, path)

    message = refusal(sinter, "SELECT * FROM db.t", 409, "TableBlocked")

    assert stored in message
    assert "does not decompress" in message
    wait_until(lambda: not list((sinter.data_dir / "sinter-scratch").rglob("copy-*")), "the copy to be removed")


def test_a_copy_keeps_the_units_of_times(sinter, catalog, tmp_path):
    columns = {"id": LongType(), "time": TimeType(), "millis": TimestamptzType(), "nanos": TimestamptzType()}
    table = tables.create(catalog, columns, properties=ON_REQUEST)
    stored = [pa.int64(), pa.time32("ms"), pa.timestamp("ms", "UTC"), pa.timestamp("ns", "UTC")]
    schema = pa.schema(field.with_type(type_) for field, type_ in zip(table.schema().as_arrow(), stored, strict=True))
    path = imports.write(tmp_path, pa.table([[7]] * 4, schema), compression="none", data_page_version="1.0")
    parquet_forms.compress_with_old_lz4(path, framed=True)
    imports.commit(table, path)

    def use_nanoseconds(metadata):
        metadata |= {"format-version": 3, "next-row-id": 0}
        metadata["schemas"][0]["fields"][3]["type"] = "timestamptz_ns"

    edit_metadata(table, use_nanoseconds)

    assert select(sinter, "SELECT * FROM db.t") == [
        [7, "00:00:00.007000", "1970-01-01T00:00:00.007000+00:00", "1970-01-01T00:00:00.000000007"]
    ]


def test_annotated_values_in_columns_of_bytes(sinter, catalog, tmp_path):
    """Java has no type for half-precision floats, and so imports them as fixed[2]."""
    columns = {"id": LongType(), "half": FixedType(2), "widened": FloatType(), "uuid": FixedType(16)}
    table = tables.create(catalog, columns, properties=ON_REQUEST)
    rows = [{"id": n, "half": struct.pack("<e", 1.5), "widened": 1.5, "uuid": bytes(range(16))} for n in range(2)]
    for row in rows:
        data, half = tables.to_arrow(table, [row]), pa.array([1.5], pa.float16())
        for index, values in enumerate([half, half, data["uuid"].cast(pa.uuid())], 1):
            data = data.set_column(index, data.field(index).with_type(values.type), values)
        imports.commit(table, imports.write(tmp_path, data))

    assert_every_engine_keeps(sinter, table, rows)


def dictionary_of(values):
    return pa.DictionaryArray.from_arrays(pa.array(range(len(values))), values)


def list_of(values):
    return pa.FixedSizeListArray.from_arrays(values, 1)


def test_every_arrow_type_that_pyiceberg_appends(sinter, catalog):
    appended = {
        "int8": (IntegerType(), pa.array([-128], pa.int8())),
        "uint16": (IntegerType(), pa.array([2**16 - 1], pa.uint16())),
        "uint32": (IntegerType(), pa.array([2**31 - 1], pa.uint32())),
        "uint32_as_long": (LongType(), pa.array([2**32 - 1], pa.uint32())),
        "uint64": (LongType(), pa.array([2**63 - 1], pa.uint64())),
        "float16": (FloatType(), pa.array([1.5], pa.float16())),
        "large_string": (StringType(), pa.array(["é"], pa.large_string())),
        "string_view": (StringType(), pa.array(["é"], pa.string_view())),
        "binary_view": (BinaryType(), pa.array([b"\xff"], pa.binary_view())),
        "seconds": (TimestampType(), pa.array([1], pa.timestamp("s"))),
        "milliseconds": (TimestamptzType(), pa.array([1], pa.timestamp("ms", "UTC"))),
        "time": (TimeType(), pa.array([1], pa.time64("us"))),
        "decimal": (DecimalType(25, 2), pa.array([Decimal("-1.25")], pa.decimal128(5, 2))),
        "coded_uint8": (IntegerType(), dictionary_of(pa.array([255], pa.uint8()))),
        "coded_int16": (IntegerType(), dictionary_of(pa.array([-300], pa.int16()))),
        "coded_string": (StringType(), dictionary_of(pa.array(["é"]))),
        "listed_uint32": (ListType(30, IntegerType(), False), list_of(pa.array([7], pa.uint32()))),
    }
    table = create(catalog, appended)
    rows = []
    for id_ in range(2):
        data = pa.table({"id": [id_]} | {name: values for name, (_, values) in appended.items()})
        table.append(data)
        rows += data.to_pylist()

    assert_every_engine_keeps(sinter, table, rows)


def test_every_half_precision_float(sinter, catalog):
    """PyIceberg stores them as they are when they come in a dictionary."""
    table = create(catalog, {"v": (FloatType(), None)}, properties=ON_REQUEST | NO_METRICS)
    halves = pa.array(range(2**16), pa.uint16()).view(pa.float16())
    data = pa.table({"id": range(2**16), "v": dictionary_of(halves)})
    table.append(data[:9])
    table.append(data[9:])
    assert {pq.read_schema(tables.local(path))[1].type for path in files.data_paths(table)} != {pa.float32()}

    assert_every_engine_keeps(sinter, table, data.to_pylist())


@pytest.mark.parametrize(
    ("type_", "values"),
    [(IntegerType(), pa.array([1, 2**31], pa.uint32())), (LongType(), pa.array([1, 2**63], pa.uint64()))],
    ids=["int", "long"],
)
def test_unsigned_values_beyond_the_type_are_left_alone(sinter, catalog, type_, values):
    table = create(catalog, {"v": (type_, None)}, properties=ON_REQUEST | NO_METRICS)
    data = pa.table({"id": [1, 2], "v": values})
    table.append(data)
    (path,) = files.data_paths(table)
    table.append(data[:1])
    table.append(data[:1])

    assert "column v holds a value outside the range" in refusal(sinter, "SELECT v FROM db.t", 409, "TableBlocked")
    assert select(sinter, "SELECT sum(id) FROM db.t") == [[5]]
    assert "column v holds a value outside the range" in sinter.wait_for_job(sinter.submit(table))["error"]
    assert path in files.data_paths(table)
    assert len(files.data_paths(table)) == 2
