"""Random schemas and rows, written by three writers, spliced, and read by three readers."""

import os
import random

import pyarrow.parquet as pq
import pytest

from harness import files, generated, tables
from harness.audit import audit_rewrite
from harness.pages import audit_pages, java_index_faults
from harness.random_reads import CODECS, assert_arrow_and_duckdb_read, assert_spark_reads, random_properties

SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
SPARK_CODECS = CODECS[:4]
FILE_ROWS = [1, 7, 40, 40, 300, 600, 900]


def fill(chance, table, codec, writers):
    """Most files have the table's codec, so that their pages can be copied."""
    sizes = chance.sample(FILE_ROWS, len(FILE_ROWS))
    rows, first = generated.random_rows(chance, table, sum(sizes)), 0
    for index, size in enumerate(sizes):
        write = writers[index % len(writers)]
        write(chance, table, rows.slice(first, size), codec if chance.random() < 0.7 else chance.choice(CODECS))
        first += size
    return rows


def rewrite(sinter, table, engine="splice"):
    job = sinter.wait_for_job(sinter.submit(table, full=True, engine=engine))
    assert (job["error"], job["result"].get("engine")) == (None, engine)
    audit_rewrite(table)
    paths = [str(tables.local(path)) for path in files.data_paths(table)]
    for path in paths:
        audit_pages(path)
    return paths


@pytest.mark.parametrize("codec", CODECS)
def test_files_of_pyarrow_and_duckdb(sinter, catalog, codec):
    chance = random.Random(f"{SEED} {codec}")
    table = generated.create(chance, catalog, random_properties(chance, codec))
    writers = [generated.write_with_pyarrow, generated.write_with_pyarrow, generated.write_with_duckdb]
    rows = fill(chance, table, codec, writers)

    assert_arrow_and_duckdb_read(chance, rewrite(sinter, table), rows)

    # Its own outputs are inputs like any other, and DuckDB's go through the same writer.
    assert_arrow_and_duckdb_read(chance, rewrite(sinter, table), rows)
    assert_arrow_and_duckdb_read(chance, rewrite(sinter, table, "duckdb"), rows)


@pytest.mark.parametrize(("codec", "page_version"), [("zstd", "v1"), ("snappy", "v2")])
def test_files_of_all_three_writers_in_all_three_readers(sinter, catalog, spark, codec, page_version):
    def write_with_spark(chance, table, rows, codec):
        codec = codec if codec in SPARK_CODECS else "gzip"
        staged = generated.new_path(table)
        pq.write_table(rows, staged)
        frame = spark.read.parquet(str(staged)).coalesce(1).writeTo("db.t")
        frame.option("compression-codec", codec).option("check-nullability", "false").append()
        staged.unlink()
        table.refresh()

    chance = random.Random(f"{SEED} {page_version}")
    properties = random_properties(chance, codec) | {"write.parquet.page-version": page_version}
    table = generated.create(chance, catalog, properties)
    rows = fill(chance, table, codec, [write_with_spark, generated.write_with_pyarrow, generated.write_with_duckdb])

    paths = rewrite(sinter, table)

    assert_arrow_and_duckdb_read(chance, paths, rows)
    assert [fault for path in paths for fault in java_index_faults(spark, path)] == []
    assert_spark_reads(chance, spark, paths, rows)
