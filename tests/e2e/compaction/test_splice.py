"""What the splice copies, what it encodes anew, when DuckDB takes over, and what damage does."""

import random
from collections import Counter
from datetime import time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import (
    BinaryType,
    DecimalType,
    FixedType,
    IntegerType,
    ListType,
    LongType,
    StringType,
    TimeType,
    UUIDType,
)

from harness import files, generated, rows, split_rows, tables
from harness.checks import assert_compaction_keeps_rows, ids, untouched
from harness.engines import SparkEngine
from harness.memory import resident_below
from harness.pages import audit_pages
from harness.waiting import wait_until

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
COLUMNS = {"id": LongType(), "kind": StringType(), "noise": BinaryType()}


def noisy_rows(table, first, count):
    chance = random.Random(first)
    made = [
        {"id": id_, "kind": f"kind {chance.randrange(first // 100, first // 100 + 5)}", "noise": chance.randbytes(100)}
        for id_ in range(first, first + count)
    ]
    return tables.to_arrow(table, made)


def noisy(catalog, sizes, properties=None, **options):
    table, first = tables.create(catalog, COLUMNS, properties=properties), 0
    for size in sizes:
        tables.append_file(table, noisy_rows(table, first, size), **({"compression": "zstd"} | options))
        first += size
    return table


def only_output(table):
    (path,) = files.data_paths(table)
    return tables.local(path)


def chunk_end(path, column):
    """The last bytes of a column in the first row group, which are within its last page."""
    chunk = pq.read_metadata(path).row_group(0).column(column)
    end = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
    return path.read_bytes()[end - min(chunk.total_compressed_size // 4, 2000) : end]


def test_plain_pages_are_copied_and_dictionaries_merged(sinter, catalog, pyiceberg):
    table = noisy(catalog, [2000] * 3, use_dictionary=["kind"], compression_level=19)
    pages = [chunk_end(tables.local(path), 2) for path in files.data_paths(table)]

    result = assert_compaction_keeps_rows(sinter, pyiceberg, table, ["id", "kind"])["result"]

    assert (result["engine"], "joining" in result["engine-reason"]) == ("splice", True)
    output = only_output(table)
    assert all(page in output.read_bytes() for page in pages)
    assert pq.read_metadata(output).num_row_groups == 1
    kind, noise = (pq.read_metadata(output).row_group(0).column(index) for index in (1, 2))
    assert (kind.has_dictionary_page, noise.has_dictionary_page) == (True, False)
    assert kind.has_column_index
    assert kind.has_offset_index
    assert len(pq.read_table(output, read_dictionary=["kind"])["kind"].chunk(0).dictionary) == 15


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_tiny_files_end_up_no_larger_than_duckdb_makes_them(sinter, catalog, use_dictionary):
    table = noisy(catalog, [40] * 25, use_dictionary=use_dictionary)

    spliced = sinter.compact(table)["result"]

    chunks = pq.read_metadata(only_output(table)).row_group(0)
    assert [chunks.column(index).has_dictionary_page for index in range(3)] == [False, True, False]
    rewritten = sinter.compact(table, full=True, engine="duckdb")["result"]
    assert (rewritten["engine"], rewritten["engine-reason"]) == ("duckdb", "the request names it")
    assert spliced["bytes-written"] <= 1.02 * rewritten["bytes-written"]


@pytest.mark.concurrent
def test_threads_share_out_many_files_and_row_groups(sinter, catalog, pyiceberg):
    properties = {"write.parquet.row-group-size-bytes": "60000", "write.parquet.bloom-filter-enabled.column.id": "true"}
    table = noisy(catalog, [100] * 32 + [3000], properties, use_dictionary=["kind"])

    assert assert_compaction_keeps_rows(sinter, pyiceberg, table)["result"]["engine"] == "splice"

    assert pq.read_metadata(only_output(table)).num_row_groups > 8
    audit_pages(only_output(table))
    assert_compaction_keeps_rows(sinter, pyiceberg, table, full=True, engine="duckdb")


def test_bloom_filters_count_towards_the_size_of_a_file(sinter, catalog):
    properties = {"self-optimizing.target-size": "200KB", "write.parquet.bloom-filter-enabled.column.id": "true"}
    table = tables.create(catalog, {"id": LongType()}, properties=properties)
    for first in range(0, 300_000, 30_000):
        data = pa.table({"id": range(first, first + 30_000)}, table.schema().as_arrow())
        tables.append_file(table, data, compression="zstd", use_dictionary=False)

    sinter.compact(table, full=True)

    footers = [pq.read_metadata(tables.local(path)) for path in files.data_paths(table)]
    assert sum(footer.num_rows for footer in footers) == 300_000
    assert max(footer.num_row_groups for footer in footers) <= 4
    sizes = sorted(file.file_size_in_bytes for file in files.data_files(table))
    assert 0.75 <= sizes[1] / (200 * 1024) <= sizes[-1] / (200 * 1024) <= 1.1


def test_row_groups_have_the_size_of_the_table_and_large_ones_stay_whole(sinter, catalog, pyiceberg):
    properties = {"write.parquet.row-group-size-bytes": "100000"}
    table = noisy(catalog, [100] * 8 + [900] + [100] * 8, properties, use_dictionary=["kind"])
    large = max(map(tables.local, files.data_paths(table)), key=lambda path: path.stat().st_size)
    pages = [chunk_end(large, column) for column in (0, 2)]

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    footer = pq.read_metadata(only_output(table))
    assert sorted(footer.row_group(index).num_rows for index in range(footer.num_row_groups)) == [800, 800, 900]
    assert all(page in only_output(table).read_bytes() for page in pages)


def test_a_row_group_of_lists_is_cut_between_rows(sinter, catalog, pyiceberg):
    columns = {"id": LongType(), "items": ListType(9, BinaryType(), element_required=False)}
    table, chance = tables.create(catalog, columns, properties={"self-optimizing.target-size": "1MB"}), random.Random(0)
    made = [{"id": id_, "items": [chance.randbytes(900) for _ in range(id_ % 7)]} for id_ in range(1200)]
    tables.append_file(table, tables.to_arrow(table, made), compression="zstd", use_dictionary=False)

    result = assert_compaction_keeps_rows(sinter, pyiceberg, table, full=True)["result"]

    assert result["engine"] == "splice"
    assert result["files-added"] >= 3


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_pages_that_begin_within_a_row(sinter, catalog, pyiceberg, use_dictionary):
    """They are encoded anew, since a page index has whole rows. Row groups are kept, joined and cut."""
    columns = {"id": LongType(), "items": ListType(9, LongType(), element_required=False)}
    table, chance = (
        tables.create(catalog, columns, properties={"write.parquet.page-row-limit": "100"}),
        random.Random(0),
    )
    for first in (0, 150):
        made = [
            {
                "id": id_,
                "items": [chance.getrandbits(63) if id_ % 9 else None for _ in range(chance.choice([0, 3, 400]))],
            }
            for id_ in range(first, first + 150)
        ]
        split_rows.append(table, tables.to_arrow(table, made), 64, use_dictionary)

    inputs = table.refresh().current_snapshot().snapshot_id
    for row_group_bytes, target_size in (200_000, "1GB"), (2**27, "1GB"), (10_000, "64KB"):
        table.refresh().manage_snapshots().set_current_snapshot(inputs).commit()
        tables.set_properties(table, {"write.parquet.row-group-size-bytes": str(row_group_bytes)})
        request = {"full": True, "engine": "splice", "target-size": target_size}

        assert_compaction_keeps_rows(sinter, pyiceberg, table, **request)

        for path in files.data_paths(table):
            audit_pages(tables.local(path))


def test_renamed_moved_and_dropped_columns_are_spliced(sinter, catalog, pyiceberg):
    table = tables.fragmented(catalog)
    with table.update_schema() as update:
        update.rename_column("note", "remark").delete_column("part").move_first("note")
    tables.append(table, [{"id": 6, "remark": "new"}])

    assert assert_compaction_keeps_rows(sinter, pyiceberg, table)["result"]["engine"] == "splice"


def test_what_the_splice_cannot_do_goes_to_duckdb_with_a_reason(sinter, catalog, pyiceberg):
    table = tables.with_bystanders(catalog)
    with table.update_schema() as update:
        update.add_column("extra", IntegerType())
    for id_ in (6, 7):
        tables.append(table, tables.simple_rows([id_], "d"))
    with untouched(table):
        refused = sinter.wait_for_job(sinter.submit(table, engine="splice", where="part = 'a'"))
    assert refused["state"] == "failed"
    assert "no column with the field id of extra" in refused["error"]
    assert sinter.status(table)["status"] != "blocked"

    result = assert_compaction_keeps_rows(sinter, pyiceberg, table)["result"]

    assert result["engine"] == "mixed"
    assert "no column with the field id of extra" in result["engine-reason"]


def test_a_page_beyond_the_memory_goes_to_duckdb(sinter, catalog):
    table = tables.fragmented(catalog, files=1)
    data = tables.to_arrow(table, [{"id": id_, "note": "x" * 9000} for id_ in range(2, 10000)])
    tables.append_file(table, data, compression="zstd", use_dictionary=False, data_page_size=2**30)

    result = sinter.compact(table)["result"]

    assert (result["engine"], "too large" in result["engine-reason"]) == ("duckdb", True)
    assert ids(table) == list(range(10000))


def test_duckdb_takes_over_after_outputs_were_published(unstarted, bucket, s3_catalog):
    """The second row group of the first file has a page that is too large."""
    properties = {"write.parquet.row-group-limit": "20000", "write.parquet.page-row-limit": "10000"}
    table = tables.create(s3_catalog, COLUMNS, properties=properties | {"self-optimizing.target-size": "1MB"})
    large = tables.to_arrow(table, [{"id": id_, "kind": f"{id_:9000}"} for id_ in range(20000, 30000)])
    table.append(pa.concat_tables([noisy_rows(table, 0, 20000), large]))
    table.append(noisy_rows(table, 30000, 10))
    inputs = {bucket.key(path) for path in files.data_paths(table)}

    result = unstarted.start().compact(table, full=True)["result"]

    assert "too large" in result["engine-reason"]
    requests = Counter((request.method, request.target) for request in bucket.proxy.seen(None, r"\.parquet"))
    assert [requests["GET", f"/{bucket.name}/{key}"] for key in inputs] == [1] * len(inputs)
    assert sum(method == "PUT" for method, _ in requests) > result["files-added"]
    assert sorted(table.refresh().scan(selected_fields=("id",)).to_arrow()["id"].to_pylist()) == list(range(30010))
    kept = inputs | {bucket.key(path) for path in files.data_paths(table)}
    wait_until(lambda: {key for key in bucket.keys() if key.endswith(".parquet")} == kept, "the first outputs to go")  # noqa: SIM118


def test_columns_that_swell_together_are_not_held_in_memory(unstarted, catalog):
    """Each would fit alone."""
    unstarted.config |= {"memory-limit": "128MB", "workers": 1}
    names = [f"text{index}" for index in range(12)]
    properties = {"write.parquet.compression-codec": "uncompressed", "self-optimizing.target-size": "1GB"}
    table = tables.create(catalog, dict.fromkeys(names, StringType()), properties=properties)
    data = pa.table(dict.fromkeys(names, pa.array(f"{id_:1000}" for id_ in range(4000))), table.schema().as_arrow())
    for _ in range(2):
        tables.append_file(table, data, compression="zstd", use_dictionary=False)
    tables.set_properties(table, {"write.parquet.dict-size-bytes": "1000"})
    sinter = unstarted.start()

    job = sinter.wait_for_job(sinter.submit(table, engine="splice"))

    assert "the row group grows too large for the memory" in job["error"]


@pytest.mark.release
def test_a_long_value_that_fills_a_page_by_its_index_is_held_once(sinter, catalog):
    """The page uses a small part of its dictionary, and its values would take 1 GB."""
    table = tables.create(catalog, {"note": StringType()})
    words = pa.array(["z" * 200_000, *map(str, range(1, 40_000))])
    notes = pa.DictionaryArray.from_arrays(pa.array([*range(40_000), *[0] * 5000], pa.int32()), words)
    schema = pa.schema([table.schema().as_arrow().field(0).with_type(notes.type)])
    options = {"compression": "zstd", "store_schema": False, "max_rows_per_page": 20_000}
    path = tables.local(tables.append_file(table, pa.table([notes], schema=schema), **options))
    tables.set_properties(table, {"write.parquet.row-group-size-bytes": str(path.stat().st_size)})

    with resident_below(sinter, 128 * 2**20):
        sinter.compact(table, full=True, engine="splice")

    found = pq.read_table(only_output(table), read_dictionary=["note"])["note"].combine_chunks()
    assert (found.dictionary, found.indices) == (words, notes.indices)


def test_deltas_that_are_wider_than_their_type_are_not_copied(sinter, catalog):
    """DuckDB writes them, and Arrow refuses them."""
    table = tables.create(catalog, {"id": IntegerType()})
    values, path = [-(2**31), 2**31 - 1, 0, -5, 2**30] * 400, generated.new_path(table)
    generated.duck().register("made", pa.table({"id": pa.array(values, pa.int32())})).execute(
        f"COPY made TO '{path}' (COMPRESSION zstd, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0, FIELD_IDS {{id: 1}})"
    )
    tables.commit_file(table, path, len(values))
    tables.set_properties(table, {"write.parquet.row-group-size-bytes": str(path.stat().st_size)})
    with pytest.raises(OSError, match="InitBlock"):
        pq.read_table(path)

    sinter.compact(table, full=True, engine="splice")

    assert ids(table) == sorted(values)


def test_the_lz4_that_java_writes(sinter, catalog, spark):
    """It has Hadoop's framing, which DuckDB lacks. A page of notes is larger than one of its blocks."""
    table = tables.create(catalog, properties={"write.parquet.compression-codec": "lz4"})
    for first, end, page_version in (0, 9, "v2"), (9, 3000, "v1"):
        tables.set_properties(table, {"write.parquet.page-version": page_version})
        spark.sql(f"INSERT INTO db.t SELECT id, null, repeat(md5(string(id)), 9) FROM range({first}, {end}, 1, 1)")
    table.refresh()

    assert assert_compaction_keeps_rows(sinter, SparkEngine(spark), table)["result"]["engine"] == "splice"


def test_a_dry_run_names_the_engine_that_the_plan_points_to(sinter, catalog):
    table = tables.fragmented(catalog)
    assert sinter.compact(table, **{"dry-run": True})["result"]["engine"] == "splice"
    result = sinter.compact(table, strategy="zorder", **{"zorder-by": "id", "dry-run": True})["result"]
    assert (result["engine"], result["engine-reason"]) == ("duckdb", "the rows are to be sorted")


@pytest.mark.parametrize("path", ["splice", "duckdb", "flush"])
def test_fixed_decimal_and_required_columns_are_stored_as_the_specification_says(sinter, catalog, engine, path):
    columns = {"id": LongType(), "code": FixedType(3), "amount": DecimalType(20, 2)}
    table = rows.create(catalog, columns, required=["id", "code"])
    made = [{"id": 0, "code": b"\xff\0a", "amount": Decimal("-1.50")}, {"id": 1, "code": b"abc", "amount": None}]
    if path == "flush":
        assert "code" in rows.refusal(rows.send(sinter, table, [{"id": 2, "code": b"ab"}]), 400)
        rows.post(sinter, table, made)
        rows.flush(sinter, table)
    else:
        for row in made:
            tables.append(table, [row])
        sinter.compact(table, engine=path)

    stored = [(c.physical_type, c.length, c.max_definition_level) for c in pq.read_metadata(only_output(table)).schema]
    assert stored == [("INT64", 0, 0), ("FIXED_LEN_BYTE_ARRAY", 3, 0), ("FIXED_LEN_BYTE_ARRAY", 9, 1)]
    assert sorted(engine.rows(table), key=lambda row: row["id"]) == made


def test_uuids_and_times_in_pages_of_every_kind(sinter, catalog, spark, pyiceberg):
    """Java itself puts no UUID in a dictionary. Spark has no time."""
    columns = {"id": LongType(), "few": UUIDType(), "many": UUIDType(), "at": TimeType()}
    properties = {"write.parquet.page-row-limit": "200", "write.parquet.bloom-filter-enabled.column.many": "true"}
    table, chance = tables.create(catalog, columns, properties=properties), random.Random(0)
    pool = [None, *(chance.randbytes(16) for _ in range(5))]
    made = [
        {"id": id_, "few": chance.choice(pool), "many": chance.randbytes(16), "at": time(id_ % 24, 0, 0, id_)}
        for id_ in range(1500)
    ]
    for first, options in (0, {}), (500, {"use_dictionary": False}), (1000, {"data_page_version": "2.0"}):
        tables.append_file(table, tables.to_arrow(table, made[first : first + 500]), compression="zstd", **options)

    assert_compaction_keeps_rows(sinter, pyiceberg, table, ["at"], engine="splice")

    audit_pages(only_output(table))
    table.update_schema().delete_column("at").commit()
    texts = [(row["id"], *(row[name] and str(UUID(bytes=row[name])) for name in ("few", "many"))) for row in made]
    assert spark.sql("SELECT * FROM db.t ORDER BY id").collect() == texts
    assert spark.sql(f"SELECT id FROM db.t WHERE many = '{texts[700][2]}'").collect() == [(700,)]


def test_a_null_in_a_required_column_is_not_committed(sinter, catalog):
    table = tables.fragmented(catalog, required=["id"])
    loose = pa.schema(field.with_nullable(True) for field in table.schema().as_arrow())
    path = tables.append_file(table, pa.Table.from_pylist([{"id": None}], loose))

    job = sinter.wait_for_job(sinter.submit(table))

    assert len(files.data_paths(table) - {path}) == 1
    assert job["state"] == "failed"
    assert "column id" in job["error"]
    assert "requires a value" in job["error"]


@pytest.mark.parametrize("engine_name", ["splice", "duckdb"])
def test_bloom_filters_hold_every_value_and_few_others(sinter, catalog, engine_name):
    table = noisy(catalog, [1500] * 2, {"write.parquet.bloom-filter-enabled.column.id": "true"})

    sinter.compact(table, engine=engine_name)

    duck, probe = (
        generated.duck(),
        f"SELECT bloom_filter_excludes FROM parquet_bloom_probe('{only_output(table)}', 'id', ?)",
    )
    excluded = [duck.execute(probe, [id_]).fetchone()[0] for id_ in range(0, 6000, 20)]
    assert not any(excluded[:150])
    assert sum(excluded[150:]) >= 145


@pytest.mark.parametrize("checksums", [True, False])
def test_a_damaged_page_is_not_copied(sinter, catalog, checksums):
    table = tables.create(catalog)
    for first in (0, 20000):
        data = tables.to_arrow(table, tables.simple_rows(range(first, first + 20000)))
        path = tables.local(
            tables.append_file(table, data, compression="zstd", use_dictionary=False, write_page_checksum=checksums)
        )
    content = bytearray(path.read_bytes())
    start = content.index(ZSTD_MAGIC, pq.read_metadata(path).row_group(0).column(2).data_page_offset) + 10
    content[start : start + 100] = b"\xff" * 100
    path.write_bytes(content)

    with untouched(table):
        job = sinter.wait_for_job(sinter.submit(table))

    assert job["state"] == "failed"
    assert path.name in job["error"]
    assert "column note" in job["error"]
    assert path.name in sinter.refresh(table)["problems"][0]["path"]
