"""Outputs keep the delta and split encodings of their inputs, and with them their size, and get no other."""

import importlib
import itertools
import random
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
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
    TimestamptzType,
    UUIDType,
)

from harness import edits, files, generated, rows, tables
from harness.cluster import use_spark
from harness.deletes import MERGE_ON_READ, ON_REQUEST, java_table, upgrade
from harness.pages import audit_pages, java_index_faults
from harness.random_reads import assert_same
from harness.server import ROOT

DELTA, PREFIXES, LENGTHS, SPLIT = (
    "DELTA_BINARY_PACKED",
    "DELTA_BYTE_ARRAY",
    "DELTA_LENGTH_BYTE_ARRAY",
    "BYTE_STREAM_SPLIT",
)
EVENTS = {"id": LongType(), "at": TimestamptzType()}
DELTAS = {"id": DELTA, "at": DELTA}
PAGE_VERSION = "write.parquet.page-version"
MAX_GROWTH = 1.2
FILE_ROWS = 50_000


def create(catalog, columns=EVENTS, properties=None, **options):
    return rows.create(catalog, columns, properties=ON_REQUEST | MERGE_ON_READ | (properties or {}), **options)


def events(table, first, count=FILE_ROWS, **others):
    """A row each millisecond, give or take a few microseconds."""
    chance, ids = random.Random(first), range(first, first + count)
    times = [1_700_000_000_000_000 + 1000 * id_ + chance.randrange(4) for id_ in ids]
    return pa.table({"id": ids, "at": times, **others}, table.schema().as_arrow())


def options_for(encodings, **options):
    usual = {"compression": "zstd", "data_page_version": "2.0", "use_dictionary": False, "store_schema": False}
    return usual | {"column_encoding": encodings} | options


def fill(table, file_count=3, file_rows=FILE_ROWS, encodings=DELTAS):
    """Returns the rows."""
    parts = [events(table, index * file_rows, file_rows) for index in range(file_count)]
    for part in parts:
        tables.append_file(table, part, **options_for(encodings))
    return pa.concat_tables(parts)


def paths_of(table):
    return [tables.local(file["file_path"]) for file in files.live_files(table) if file["content"] == files.DATA]


def size_of(table):
    return sum(path.stat().st_size for path in paths_of(table))


def advanced_encodings(paths):
    """The encodings of each column that has others than plain and dictionary."""
    found = {}
    for footer in map(pq.read_metadata, paths):
        for group, column in itertools.product(range(footer.num_row_groups), range(footer.num_columns)):
            chunk = footer.row_group(group).column(column)
            for encoding in {DELTA, PREFIXES, LENGTHS, SPLIT}.intersection(chunk.encodings):
                found.setdefault(chunk.path_in_schema, set()).add(encoding)
    return found


def assert_encodings(table, encodings):
    assert advanced_encodings(paths_of(table)) == {column: {encoding} for column, encoding in encodings.items()}


def assert_rows(table, expected):
    found = pq.read_table(paths_of(table), page_checksum_verification=True)
    assert found.sort_by("id").cast(expected.schema).equals(expected)


def delete_positions(table, data_path, positions):
    """PyIceberg writes no delete files, so this has it append one, and then calls its manifest one of deletes."""
    path = generated.new_path(table)
    fields = [("file_path", pa.string(), "2147483546"), ("pos", pa.int64(), "2147483545")]
    schema = pa.schema(pa.field(name, type_, False, {"PARQUET:field_id": id_}) for name, type_, id_ in fields)
    data = pa.table([[f"file://{data_path}"] * len(positions), positions], schema=schema)
    pq.write_table(data, path, **options_for({"pos": DELTA}, use_dictionary=["file_path"]))
    file = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(positions),
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    with table.refresh().transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(file)
    snapshot = table.current_snapshot()

    def relabel(manifest_list):
        for manifest in manifest_list.records:
            if manifest["added_snapshot_id"] == snapshot.snapshot_id:
                manifest["content"] = files.POSITIONS

    edits.edit_avro(snapshot.manifest_list, relabel)


def delete_a_row(table, data):
    """Returns the rows that are left."""
    path = paths_of(table)[0]
    delete_positions(table, path, [7])
    return data.filter(pc.field("id") != pq.read_table(path)["id"][7])


def compact(sinter, table, expected_engine, **request):
    """A full compaction, which must not make the table much larger."""
    before = size_of(table)
    assert sinter.compact(table, full=True, **request)["result"]["engine"] == expected_engine
    assert size_of(table) <= MAX_GROWTH * before, f"{before} bytes became {size_of(table)}"


@pytest.mark.parametrize("strategy", ["binpack", "sort", "zorder"])
def test_ids_and_times_with_a_position_delete(sinter, catalog, strategy):
    table = create(catalog)
    table.update_sort_order().asc("at", IdentityTransform()).commit()
    data = delete_a_row(table, fill(table))
    request = {"strategy": strategy} | ({"zorder-by": "id,at"} if strategy == "zorder" else {})

    # The second time, the inputs are Sinter's own.
    for _ in range(2):
        compact(sinter, table, "duckdb", engine="duckdb", **request)
        assert_encodings(table, DELTAS)
        assert_rows(table, data)


@pytest.mark.parametrize(
    ("engine_name", "codec"), [("splice", "zstd"), ("splice", "uncompressed"), ("duckdb", "snappy")]
)
def test_small_files_are_merged(sinter, catalog, codec, engine_name):
    table = create(catalog, properties={"write.parquet.compression-codec": codec})
    data = events(table, 0, 45_000)
    for first in range(0, len(data), 9000):
        tables.append_file(
            table, data.slice(first, 9000), **options_for(DELTAS, compression=codec.replace("uncompressed", "none"))
        )

    compact(sinter, table, engine_name, engine=engine_name)

    assert_encodings(table, DELTAS)
    assert_rows(table, data)


def test_a_sort_of_long_and_similar_strings_beyond_memory(unstarted, catalog):
    unstarted.config["memory-limit"] = "256MB"
    table = create(catalog, EVENTS | {"url": StringType()})
    table.update_sort_order().desc("id", IdentityTransform()).commit()
    data = events(table, 0, 60_000, url=[f"{'long/' * 200}{id_:06}" for id_ in range(60_000)])
    tables.append_file(table, data, **options_for(DELTAS | {"url": PREFIXES}))
    data = delete_a_row(table, data)

    compact(unstarted.start(), table, "duckdb")

    assert_encodings(table, DELTAS | {"url": PREFIXES})
    assert_rows(table, data)


@pytest.mark.parametrize("with_delete", [False, True])
def test_scratch_space_is_counted_without_the_deltas(unstarted, catalog, with_delete):
    """Each job has 2 MB of it. DuckDB's copy of these 200 KB takes 1 MB in zstd, and 6 MB uncompressed."""
    unstarted.config |= {"scratch-limit": "4MB", "workers": 1}
    table = create(catalog, properties={"write.parquet.compression-codec": "uncompressed"})
    data = fill(table, 2, 200_000)
    data = delete_a_row(table, data) if with_delete else data
    sinter = unstarted.start()

    refused = sinter.wait_for_job(sinter.submit(table, engine="duckdb", full=True))
    assert "needs about 6 MB of scratch space" in refused["error"]

    table.refresh().transaction().set_properties({"write.parquet.compression-codec": "zstd"}).commit_transaction()
    compact(sinter, table, "duckdb", engine="duckdb")
    assert_rows(table, data)


@pytest.mark.parametrize(("with_delete", "target_kb"), [(False, 40), (True, 40), (True, 10)])
def test_duckdbs_outputs_have_the_target_size(sinter, catalog, with_delete, target_kb):
    table = create(catalog, properties={"self-optimizing.target-size": f"{target_kb}KB"})
    data = fill(table, 4, 2000 * target_kb)
    data = delete_a_row(table, data) if with_delete else data

    compact(sinter, table, "duckdb", engine="duckdb")

    sizes = sorted(path.stat().st_size / 1024 / target_kb for path in paths_of(table))
    assert 0.75 <= sizes[1] <= sizes[-1] <= 1.1
    assert_rows(table, data)


@pytest.mark.parametrize("engine_name", ["splice", "duckdb"])
@pytest.mark.parametrize("encodings", [{}, {"at": DELTA}], ids=["plain", "one-column"])
def test_no_column_gets_an_encoding_that_its_inputs_lack(sinter, catalog, engine_name, encodings):
    table = create(catalog)
    fill(table, 2, 5000, encodings)

    sinter.compact(table, engine=engine_name)

    assert_encodings(table, encodings)


@pytest.mark.parametrize("engine_name", ["splice", "duckdb"])
def test_flushed_files_join_the_others(sinter, catalog, engine_name):
    table = create(catalog)
    data = fill(table, 2, 9000)
    rows.post(sinter, table, [{"id": id_} for id_ in range(18_000, 30_000)])
    rows.flush(sinter, table)
    flushed = pa.table({"id": range(18_000, 30_000), "at": [None] * 12_000}, data.schema)
    before = size_of(table)

    compact(sinter, table, engine_name, engine=engine_name)

    assert size_of(table) < before / 2
    assert_encodings(table, DELTAS)
    assert_rows(table, pa.concat_tables([data, flushed]))


def test_a_column_whose_start_is_unlike_the_rest(sinter, catalog):
    table = create(catalog, {"id": LongType(), "n": LongType()})
    data = pa.table({"id": range(120_000), "n": [0] * 20_000 + list(range(100_000))}, table.schema().as_arrow())
    tables.append_file(table, data, **options_for({"id": DELTA, "n": DELTA}))

    compact(sinter, table, "duckdb", engine="duckdb")

    assert_rows(table, data)


def test_imported_files_have_their_columns_found_by_the_name_mapping(sinter, catalog):
    table = create(catalog, {"id": LongType(), "items": ListType(10, LongType(), False)})
    path, encodings = generated.new_path(table), {"id": DELTA, "items.list.element": DELTA}
    data = pa.table({"id": range(20_000), "items": [[2 * id_, 2 * id_ + 1] for id_ in range(20_000)]})
    pq.write_table(data, path, **options_for(encodings))
    table.add_files([f"file://{path}"])

    compact(sinter, table, "duckdb")

    assert_encodings(table, encodings)


def test_merged_position_deletes_keep_their_deltas(sinter, catalog):
    table = create(catalog, properties={"self-optimizing.major.trigger.duplicate-ratio": "0.9"})
    fill(table, 1)
    for first in 0, 10_000:
        delete_positions(table, paths_of(table)[0], list(range(first, first + 10_000, 2)))

    sinter.compact(table)

    (merged,) = files.delete_files(table)
    assert advanced_encodings([tables.local(merged["file_path"])]) == {"pos": {DELTA}}
    assert pq.read_table(tables.local(merged["file_path"]))["pos"].to_pylist() == list(range(0, 20_000, 2))


# For each column its type, its encoding, and the value in row n, which suits that encoding.
EVERY_TYPE = {
    "small": (IntegerType(), DELTA, lambda n: (2**31 - 500 + n * 1_000_003 + 2**31) % 2**32 - 2**31),
    "large": (LongType(), DELTA, lambda n: (n * (2**62 + 12345) + n % 3) % 2**64 - 2**63),
    "day": (DateType(), DELTA, lambda n: n),
    "price": (DecimalType(9, 2), DELTA, lambda n: Decimal(n * 7 - 900) / 100),
    "total": (DecimalType(18, 2), DELTA, lambda n: Decimal(n * 10**12) / 100),
    "wide": (DecimalType(30, 2), PREFIXES, lambda n: Decimal(10**20 + n)),
    "url": (StringType(), PREFIXES, lambda n: f"https://example.com/é/{n:06}" if n % 97 else ""),
    "blob": (BinaryType(), LENGTHS, lambda n: random.Random(n).randbytes(n % 5 + 3)),
    "code": (FixedType(6), PREFIXES, lambda n: n.to_bytes(6)),
    "key": (UUIDType(), PREFIXES, lambda n: UUID(int=2**120 + n).bytes),
    "ratio": (FloatType(), SPLIT, lambda n: 1 + n / 4096),
    "score": (DoubleType(), SPLIT, lambda n: 1000 + n / 64),
}
NESTED = StructType(
    NestedField(100, "items", ListType(101, LongType(), False)),
    NestedField(102, "by_key", MapType(103, StringType(), 104, DoubleType(), False)),
)
EVERY_ENCODING = {"id": DELTA} | {name: encoding for name, (_, encoding, _) in EVERY_TYPE.items()}
EVERY_ENCODING["nested.items.list.element"] = DELTA
EVERY_ENCODING |= {"nested.by_key.key_value.key": PREFIXES, "nested.by_key.key_value.value": SPLIT}


def row_of_every_type(n):
    """Some pages have no null, some a few, and some nothing else."""
    if 1000 <= n < 2050 or (n > 3000 and n % 11 == 0):
        return {"id": n}
    nested = {"items": [3 * n, None, 3 * n + 1][: n % 4], "by_key": {f"key {n:06}": 1000 + n / 64}}
    return {"id": n, "nested": nested} | {name: value(n) for name, (*_, value) in EVERY_TYPE.items()}


def table_of_every_type(catalog):
    columns = {"id": LongType()} | {name: type_ for name, (type_, *_) in EVERY_TYPE.items()} | {"nested": NESTED}
    properties = {"write.parquet.page-row-limit": "500", "write.parquet.bloom-filter-enabled.column.url": "true"}
    table = create(catalog, columns, properties, required=["id"])
    data = tables.to_arrow(table, [row_of_every_type(n) for n in range(3600)])
    for first in range(0, len(data), 240):
        tables.append_file(table, data.slice(first, 240), **options_for(EVERY_ENCODING, store_schema=True))
    return table, data


@pytest.mark.parametrize("engine_name", ["splice", "duckdb"])
def test_every_type_in_pyarrow_and_duckdb(sinter, catalog, engine_name):
    table, data = table_of_every_type(catalog)

    compact(sinter, table, engine_name, engine=engine_name)

    (path,) = paths_of(table)
    assert_encodings(table, EVERY_ENCODING)
    audit_pages(path)
    assert_same(pq.read_table(path), data)
    in_duckdb = generated.duck().sql(f"SELECT * REPLACE (key::BLOB AS key) FROM '{path}'")
    assert_same(in_duckdb.to_arrow_table(), data)
    url = data["url"][2500].as_py()
    probe = f"SELECT bloom_filter_excludes FROM parquet_bloom_probe('{path}', 'url', ?)"
    assert [generated.duck().execute(probe, [value]).fetchall() for value in (url, "absent")] == [[(False,)], [(True,)]]
    assert rows.query(sinter, f"SELECT id FROM db.t WHERE url = '{url}'") == [[2500]]


def test_every_type_in_sparks_readers(sinter, catalog, spark):
    table, data = table_of_every_type(catalog)
    flat = [name for name in data.column_names if name != "nested"]

    def read(vectorized, columns):
        return spark.read.option("vectorization-enabled", vectorized).table("db.t").select(columns).sort("id")

    expected = read("false", data.column_names).collect()
    compact(sinter, table, "splice")
    spark.catalog.refreshTable("db.t")

    (path,) = paths_of(table)
    assert_encodings(table, EVERY_ENCODING)
    assert java_index_faults(spark, path) == []
    assert read("false", data.column_names).collect() == expected
    assert "ColumnarToRow" in read("true", flat)._jdf.queryExecution().executedPlan().toString()
    assert list(map(tuple, read("true", flat).collect())) == [tuple(row[name] for name in flat) for row in expected]
    assert [row.id for row in read("true", flat).where(f"url = '{expected[2500].url}'").collect()] == [2500]


def test_row_lineage_is_stored_as_deltas_too(sinter, catalog, spark):
    table = create(catalog)
    fill(table)
    upgrade(spark)
    spark.sql("INSERT INTO db.t VALUES (-1, null)")
    digest = "SELECT count(_row_id), bit_xor(xxhash64(id, at, _row_id, _last_updated_sequence_number)) FROM db.t"

    for engine_name in "splice", "duckdb":
        expected = spark.sql(digest).collect()
        compact(sinter, table, engine_name)
        assert spark.sql(digest).collect() == expected
        assert advanced_encodings(paths_of(table))["_row_id"] == {DELTA}
        spark.sql("DELETE FROM db.t WHERE id = 7")


def test_the_spark_engine(unstarted, catalog, spark):
    use_spark(unstarted, "local[1]")
    table = create(catalog, EVENTS | {"kind": StringType()})
    data = events(table, 0, 150_000, kind=[f"kind {id_ // 100 % 5}" for id_ in range(150_000)])
    for first in range(0, len(data), FILE_ROWS):
        tables.append_file(table, data.slice(first, FILE_ROWS), **options_for(DELTAS, use_dictionary=["kind"]))
    spark.sql("DELETE FROM db.t WHERE id = 7")
    properties = table.refresh().properties

    compact(unstarted.start(), table, "spark", engine="spark")

    assert_encodings(table, DELTAS)
    assert_rows(table, data.filter(pc.field("id") != 7))
    assert table.refresh().properties == properties


@pytest.fixture
def page_version_in_spark(spark, monkeypatch):
    """Tells what the driver would have Spark write, without starting a run."""
    monkeypatch.syspath_prepend(ROOT / "engine/spark")
    table_for_rewrite = importlib.import_module("page_version").table_for_rewrite
    everything = spark._jvm.org.apache.iceberg.expressions.Expressions.alwaysTrue()

    def find(table):
        view = table_for_rewrite(spark.sparkContext._gateway, java_table(spark, table), everything)
        return view.properties().get(PAGE_VERSION)

    return find


@pytest.mark.parametrize(
    ("type_", "values", "encodings", "version"),
    [
        (DoubleType(), lambda n: n / 3, DELTAS, "v2"),
        (StringType(), str, DELTAS | {"other": PREFIXES}, "v2"),
        (StringType(), str, DELTAS, None),
        (LongType(), int, DELTAS, None),
        (BooleanType(), lambda n: n % 2 == 0, DELTAS, None),
        (DoubleType(), lambda n: n / 3, {}, None),
    ],
    ids=["double", "prefixes", "plain-string", "plain-long", "boolean", "no-deltas"],
)
def test_spark_writes_v2_pages_only_if_no_column_gets_a_new_encoding(
    catalog, spark, page_version_in_spark, type_, values, encodings, version
):
    table = create(catalog, EVENTS | {"other": type_})
    tables.append_file(table, events(table, 0, 100, other=list(map(values, range(100)))), **options_for(encodings))

    assert page_version_in_spark(table) == version


def test_files_that_java_wrote_with_v2_pages(sinter, catalog, spark, page_version_in_spark):
    table = create(catalog, EVENTS | {"name": StringType(), "kind": StringType()}, {PAGE_VERSION: "v2"})
    values = "id, timestamp_micros(1700000000000000 + id * 1000 + abs(hash(id)) % 4), 'user ' || id, string(id % 3)"
    spark.sql(f"INSERT INTO db.t SELECT {values} FROM range(0, 90000, 1, 3)")
    spark.sql(f"ALTER TABLE db.t UNSET TBLPROPERTIES ('{PAGE_VERSION}')")
    spark.sql("DELETE FROM db.t WHERE id = 7")
    digest = "SELECT count(*), bit_xor(xxhash64(*)) FROM db.t"
    expected = spark.sql(digest).collect()
    assert page_version_in_spark(table) == "v2"

    compact(sinter, table, "duckdb")

    assert_encodings(table, DELTAS | {"name": PREFIXES})
    assert spark.sql(digest).collect() == expected
    assert page_version_in_spark(table) == "v2"
