"""Random schemas and rows, posted, flushed, and read by three readers."""

import os
import random

from harness import files, generated, queries, rows, tables
from harness.audit import audit_data_file
from harness.pages import audit_pages, java_index_faults
from harness.random_reads import CODECS, assert_arrow_and_duckdb_read, assert_spark_reads, random_properties

SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
BATCH_ROWS = [1, 7, 40, 300, 900]


def flushed(sinter, catalog, chance, codec):
    """The paths of a new table's files, and its rows."""
    table = generated.create(chance, catalog, random_properties(chance, codec) | rows.MANUAL)
    posted, first = generated.random_rows(chance, table, sum(BATCH_ROWS)), 0
    for size in chance.sample(BATCH_ROWS, len(BATCH_ROWS)):
        queries.post(sinter, table, posted.slice(first, size).to_pylist())
        first += size
    queries.flush(sinter, table)
    for data_file in files.data_files(table):
        audit_data_file(table, data_file)
        audit_pages(tables.local(data_file.file_path))
    return [str(tables.local(path)) for path in files.data_paths(table)], posted


def test_in_pyarrow_and_duckdb(sinter, catalog):
    chance = random.Random(SEED)

    assert_arrow_and_duckdb_read(chance, *flushed(sinter, catalog, chance, chance.choice(CODECS)))


def test_in_spark(sinter, catalog, spark):
    chance = random.Random(f"{SEED} spark")

    paths, posted = flushed(sinter, catalog, chance, "zstd")

    assert [fault for path in paths for fault in java_index_faults(spark, path)] == []
    assert_spark_reads(chance, spark, paths, posted)
