"""Which files a job picks, and the size, codec and Parquet types of those that it writes."""

import random

import pyarrow.parquet as pq
import pytest
from pyiceberg.types import BinaryType, LongType, TimeType, UUIDType

from harness import files, tables
from harness.checks import assert_compaction_keeps_rows, untouched
from harness.samples import PRIMITIVES, columns_of, rows_of

KIB = 1024
TARGET = 1024 * KIB


def footer(data_file):
    return pq.read_metadata(tables.local(data_file.file_path))


def incompressible(catalog, file_sizes_kib, properties):
    noise = random.Random(0)
    table = tables.create(catalog, {"id": LongType(), "noise": BinaryType()}, properties=properties)
    first_id = 0
    for size in file_sizes_kib:
        rows = [{"id": first_id + index, "noise": noise.randbytes(KIB)} for index in range(size)]
        tables.append_file(table, tables.to_arrow(table, rows))
        first_id += size
    return table


def assert_near_target(table):
    """Only one file, the remainder, may be much smaller."""
    sizes = sorted(file.file_size_in_bytes for file in files.data_files(table))
    assert len(sizes) > 1
    assert sizes[1] >= TARGET / 2, sizes
    assert sizes[-1] <= TARGET * 1.25, sizes


@pytest.mark.parametrize(
    "properties",
    [
        {"self-optimizing.target-size": "1MB", "write.target-file-size-bytes": str(100 * TARGET)},
        {"write.target-file-size-bytes": str(TARGET)},
    ],
    ids=["own-property", "iceberg-property"],
)
def test_small_files_merge_into_files_near_the_target_size(sinter, catalog, pyiceberg, properties):
    table = incompressible(catalog, [250] * 11, properties)

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert_near_target(table)


def test_a_full_rewrite_splits_a_large_file(sinter, catalog, pyiceberg):
    table = incompressible(catalog, [4000], {"self-optimizing.target-size": "1MB"})

    assert_compaction_keeps_rows(sinter, pyiceberg, table, full=True)

    assert_near_target(table)


def test_a_file_of_the_target_size_is_left_alone(sinter, catalog, pyiceberg):
    table = incompressible(catalog, [1000, 10, 10], {"self-optimizing.target-size": "1MB"})
    large = max(files.data_files(table), key=lambda file: file.file_size_in_bytes)

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert large.file_path in files.data_paths(table)


def test_a_full_rewrite_takes_single_files_too(sinter, catalog, pyiceberg):
    job = assert_compaction_keeps_rows(sinter, pyiceberg, tables.with_bystanders(catalog), full=True)

    assert (job["result"]["files-removed"], job["result"]["files-added"]) == (4, 3)


def test_a_job_with_nothing_to_do_commits_nothing(sinter, catalog):
    table = tables.fragmented(catalog, files=1)

    with untouched(table):
        result = sinter.compact(table)["result"]

    assert (result["files-removed"], result["files-added"], result["snapshot-ids"]) == (0, 0, [])


def test_an_input_without_rows(sinter, catalog, pyiceberg):
    table = tables.fragmented(catalog, files=2)
    tables.append_file(table, tables.to_arrow(table, []))

    assert sinter.compact(table)["result"]["files-removed"] == 3

    assert len(pyiceberg.rows(table)) == 4


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "uncompressed"])
def test_outputs_use_the_codec_of_the_table(sinter, catalog, engine, codec):
    table = tables.create(catalog, properties={"write.parquet.compression-codec": codec})
    for id_, input_codec in enumerate(["zstd", "gzip", "snappy", "none"]):
        tables.append_file(table, tables.to_arrow(table, tables.simple_rows([id_])), compression=input_codec)

    assert_compaction_keeps_rows(sinter, engine, table)

    (output,) = files.data_files(table)
    assert footer(output).row_group(0).column(0).compression == codec.upper()


def test_parquet_types_are_those_of_the_specification(sinter, catalog):
    samples = PRIMITIVES | {"time": (TimeType(), []), "uuid": (UUIDType(), [])}
    table = tables.append_twice(tables.create(catalog, columns_of(samples)), rows_of(samples))

    sinter.compact(table)

    (output,) = files.data_files(table)
    columns = {column.name: column for column in footer(output).schema}
    for physical_type, names in {
        "BOOLEAN": ["boolean"],
        "INT32": ["int", "date", "decimal_9"],
        "INT64": ["long", "time", "timestamp", "timestamptz", "decimal_18"],
        "FLOAT": ["float"],
        "DOUBLE": ["double"],
        "BYTE_ARRAY": ["string", "binary"],
        "FIXED_LEN_BYTE_ARRAY": ["uuid", "decimal_20", "decimal_38"],
    }.items():
        assert {columns[name].physical_type for name in names} == {physical_type}, names
    for name, annotation in {
        "date": "Date",
        "time": "Time(isAdjustedToUTC=false, timeUnit=microseconds",
        "timestamp": "Timestamp(isAdjustedToUTC=false, timeUnit=microseconds",
        "timestamptz": "Timestamp(isAdjustedToUTC=true, timeUnit=microseconds",
        "decimal_20": "Decimal(precision=20, scale=5)",
        "string": "String",
        "binary": "None",
        "uuid": "UUID",
    }.items():
        assert str(columns[name].logical_type).startswith(annotation), name
