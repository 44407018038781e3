"""Files merge within their partition, whatever its transform, value and spec."""

import math
from datetime import time
from uuid import UUID

import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import DoubleType, FixedType, FloatType, IntegerType, LongType, StringType, TimeType, UUIDType

from harness import deletes, edits, files, rows, tables
from harness.checks import assert_compaction_keeps_rows
from harness.cluster import use_spark
from harness.queries import select
from harness.samples import PRIMITIVES, columns_of, rows_of
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, QUIET, failure, run

DECIMALS = ["decimal_9", "decimal_18", "decimal_20"]
TIMESTAMPS = ["timestamp", "timestamptz"]
SOURCES = {
    "identity": ["boolean", "int", "long", "decimal_9", "decimal_20", "date", *TIMESTAMPS],
    "bucket[7]": ["int", "long", *DECIMALS, "date", *TIMESTAMPS, "string", "binary", "fixed"],
    "year": ["date", *TIMESTAMPS],
    "month": ["date", *TIMESTAMPS],
    "day": ["date", *TIMESTAMPS],
    "hour": TIMESTAMPS,
    "void": ["int", "string"],
}


def partitioned(catalog, transform, samples, **options):
    """A table with one partition field for each sample, and two files in each partition."""
    partition = {name if transform == "identity" else f"{name}_part": (transform, name) for name in samples}
    table = tables.create(catalog, columns_of(samples), partition, **options)
    return tables.append_twice(table, rows_of(samples))


def routed_by_hand(catalog, type_, values):
    """A table with two files for each value."""
    table = tables.create(catalog, {"id": LongType(), "part": type_}, tables.BY_PART)
    for id_, value in enumerate(values * 2):
        tables.append_file(table, tables.to_arrow(table, [{"id": id_, "part": value}]), partition=[value])
    return table


def partitions(table):
    return sorted((file.spec_id, repr(file.partition)) for file in files.data_files(table))


def assert_one_file_a_partition(sinter, engine, table, filter_on):
    before = partitions(table)
    assert_compaction_keeps_rows(sinter, engine, table, filter_on)
    assert partitions(table) == sorted(set(before))


@pytest.mark.parametrize("transform", SOURCES)
def test_transform(sinter, catalog, engine, transform):
    samples = {name: PRIMITIVES[name] for name in SOURCES[transform]}

    assert_one_file_a_partition(sinter, engine, partitioned(catalog, transform, samples), samples)


@pytest.mark.parametrize("version", [1, 2])
def test_truncate(sinter, catalog, engine, version):
    samples = {
        "int": (IntegerType(), [-4, -1, 0, 5]),
        "long": (LongType(), [-(2**40), -1, 0, 2**40]),
        "string": (StringType(), ["", "ab", "abcd", "日本語です"]),
    }

    assert_one_file_a_partition(sinter, engine, partitioned(catalog, "truncate[3]", samples, version=version), samples)


def test_identity_of_time(sinter, catalog, pyiceberg):
    table = partitioned(catalog, "identity", {"time": (TimeType(), [time.min, time.max])})

    assert_one_file_a_partition(sinter, pyiceberg, table, ["time"])


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        (FloatType(), [math.nan, -math.inf, 0.0, -0.0, 1.5, None]),
        # PyIceberg reads a manifest's doubles with the precision of floats, so these must fit one.
        (DoubleType(), [math.nan, -math.inf, 0.0, -0.0, 0.25, None]),
        (PRIMITIVES["binary"][0], [b"", b"\x00/", b"\xff", None]),
        (UUIDType(), [UUID(int=1).bytes, UUID(int=2**128 - 1).bytes, None]),
        (StringType(), ["long " * 400, "long " * 400 + "er", "語" * 300, "nul\0a", "nul\0b"]),
    ],
    ids=["float", "double", "binary", "uuid", "unfit-for-a-path"],
)
def test_partition_values_that_pyiceberg_cannot_route(sinter, catalog, engine, type_, values):
    table = routed_by_hand(catalog, type_, values)

    assert_one_file_a_partition(sinter, engine, table, ["id"] if type_ == UUIDType() else ["part"])


def test_fixed_partition_values_as_java_and_as_others_store_them(sinter, catalog, spark):
    """Java puts a length before each, against Avro's specification, and cannot read one without.

    With a first byte of 4, which is that length, or a last one above 127, a manifest decodes in both ways.
    """
    table = rows.create(catalog, {"id": LongType(), "part": FixedType(2)}, tables.BY_PART, properties=QUIET)
    counts = {b"\0\x80": 2, b"\x04a": 65, b"ab": 2, None: 2}
    for value, count in counts.items():
        deletes.insert(spark, table, [{"id": 1, "part": value and value.hex()}])
        data = tables.to_arrow(table, [{"id": 2, "part": value}] * (count - 1))
        tables.append_file(table.refresh(), data, partition=[value])
    rows.post(sinter, table, [{"id": 3, "part": b"ab"}])
    rows.flush(sinter, table)
    counts[b"ab"] += 1
    conditions = {"part IS NULL" if value is None else f"part = unhex('{value.hex()}')": value for value in counts}

    for condition, value in conditions.items():
        assert select(sinter, f"SELECT count(*) FROM db.t WHERE {condition}") == [[counts[value]]]
    assert run(sinter, table, MANIFESTS)["result"]["manifests-removed"] == 9
    assert sinter.compact(table)["result"]["files-added"] == 4
    run(sinter, table, EXPIRE, **EVERYTHING)

    spark.sql("REFRESH TABLE db.t")
    for condition, value in conditions.items():
        assert [row.part for row in spark.table("db.t").where(condition).collect()] == [value] * counts[value]
    assert {file.partition[0]: file.record_count for file in files.data_files(table)} == counts


def test_fixed_partition_values_are_kept_from_spark(unstarted, catalog):
    use_spark(unstarted, "local[1]")
    table = routed_by_hand(catalog, FixedType(2), [b"ab"])

    assert "values of partition field part" in failure(unstarted.start(), table, "compact", engine="spark")


def test_awkward_string_partition_values(sinter, catalog, engine):
    values = ["", "null", "NULL", ".", "..", "../../out", "a/b", "a%2Fb", "100%", "*", "?", "[a]", "{a,b}", "a=b"]
    values += ["it's", '"', "back\\slash", " padded ", "a+b", "a b", "#1", "line\nbreak", "Ünï", "日本語", "A", "a"]
    table = partitioned(catalog, "identity", {"part": (StringType(), values)})

    assert_one_file_a_partition(sinter, engine, table, ["part"])

    data = tables.local(table.location()) / "data"
    assert all(tables.local(path).resolve().is_relative_to(data.resolve()) for path in files.data_paths(table))


@pytest.mark.parametrize("version", [1, 2])
def test_files_stay_in_their_spec(sinter, catalog, engine, version):
    def append_two(first_id):
        for id_ in (first_id, first_id + 1):
            tables.append(table, tables.simple_rows([id_], "a") + tables.simple_rows([id_ + 100], "b"))

    table = tables.create(catalog, version=version)
    append_two(0)
    table.update_spec().add_identity("part").commit()
    append_two(2)
    table.update_spec().add_field("note", BucketTransform(1), "note_bucket").commit()
    append_two(4)
    table.update_spec().remove_field("part").commit()
    append_two(6)

    assert_one_file_a_partition(sinter, engine, table, ["id", "part"])

    assert {file.spec_id for file in files.data_files(table)} == {0, 1, 2, 3}


def test_partition_source_promoted_from_int_to_long(sinter, catalog, engine):
    table = tables.create(catalog, {"id": LongType(), "part": IntegerType()}, tables.BY_PART)
    tables.append(table, [{"id": 0, "part": -1}, {"id": 1, "part": 7}])
    table.update_schema().update_column("part", LongType()).commit()
    tables.append(table, [{"id": 2, "part": -1}, {"id": 3, "part": 2**40}])

    assert_one_file_a_partition(sinter, engine, table, ["part"])


@pytest.mark.parametrize(("request_", "files_removed"), [({"full": True}, 24), ({}, 4)])
def test_many_partitions_are_planned_a_few_at_a_time(sinter, catalog, request_, files_removed):
    """A plan reads five times max-file-count files, and only a full rewrite goes beyond that count."""
    properties = {"self-optimizing.max-file-count": "4", "self-optimizing.enabled": "false"}
    table = tables.create(catalog, partition=tables.BY_PART, properties=properties)
    tables.append_twice(table, [{"part": str(part)} for part in range(12)])

    result = sinter.compact(table, **request_)["result"]

    assert (result["files-removed"], len(result["snapshot-ids"])) == (files_removed, 1 + len(request_))
    assert len(table.refresh().scan().to_arrow()) == 24


def forget_last_column(metadata):
    """As if it had been dropped, and an expiry had removed the schemas that have it."""
    (schema,) = metadata["schemas"]
    schema["fields"].pop()


@pytest.mark.parametrize(("transform", "old_files"), [("bucket[16]", 1), ("identity", 2), ("truncate[2]", 2)])
def test_an_old_spec_whose_source_column_is_in_no_schema(sinter, catalog, spark, transform, old_files):
    """Only the type of a bucket is still known, and manifests cannot be written without it."""
    partition = {"part" if transform == "identity" else "p": (transform, "part")}
    table = rows.create(catalog, {"id": LongType(), "part": LongType()}, partition, properties=QUIET)
    for id_ in (0, 1):
        deletes.insert(spark, table, [{"id": id_, "part": 34}, {"id": 7, "part": 34}])
    deletes.delete_keys(spark, table, [{"id": 7, "part": 34}])
    deletes.delete_keys(spark, table, [{"id": 0, "part": 4}])
    assert rows.queried_ids(sinter) == [0, 1]
    table.refresh().update_spec().remove_field(*partition).commit()
    for id_ in (2, 3):
        tables.append(table, [{"id": id_}])
    edits.edit_metadata(table, forget_last_column)

    assert rows.queried_ids(sinter) == [0, 1, 2, 3]
    run(sinter, table, MANIFESTS)
    sinter.compact(table)
    run(sinter, table, EXPIRE, **EVERYTHING)

    spark.sql("REFRESH TABLE db.t")
    assert sorted(row.id for row in spark.table("db.t").collect()) == [0, 1, 2, 3]
    assert sinter.refresh(table)["data-files"] == old_files + 1
    assert ("in no schema" in sinter.compact(table)["reason"]) == (old_files > 1)
