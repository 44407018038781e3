"""Nanosecond timestamps, which Iceberg's Java library writes and reads. Spark's SQL has no such type."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import files, rows, tables
from harness.deletes import ON_REQUEST, delete_keys, insert, java_table
from harness.pages import audit_pages
from harness.rows import query

INSTANTS = ["1969-12-31T23:59:59.999999999", "2026-03-04T22:31:08.000000001", "2026-03-04T22:31:08.123456789"]
NANOS = [-1, 1772663468000000001, 1772663468123456789]


def create(catalog, spark, kind, transform=None):
    table = tables.create(catalog, properties=ON_REQUEST | rows.MANUAL)
    java = java_table(spark, table)
    iceberg = spark._jvm.org.apache.iceberg
    java.updateProperties().set("format-version", "3").commit()
    java.updateSchema().addColumn("at", iceberg.types.Types.fromPrimitiveString(kind)).commit()
    if transform:
        java.updateSpec().addField(transform(iceberg.expressions.Expressions)).commit()
    return table, java


def rows_of(kind, first_id):
    zone = "+00:00" if kind == "timestamptz_ns" else ""
    return [{"id": id_, "at": instant + zone} for id_, instant in enumerate(INSTANTS, first_id)]


def read(spark, java, nanos):
    """The ids that Java finds through a filter, and so through partitions and bounds."""
    iceberg = spark._jvm.org.apache.iceberg
    expressions = iceberg.expressions.Expressions
    java.refresh()
    records = iceberg.data.IcebergGenerics.read(java).where(expressions.equal("at", expressions.nanos(nanos))).build()
    return sorted(record.getField("id") for record in records.iterator())


@pytest.mark.parametrize("kind", ["timestamp_ns", "timestamptz_ns"])
def test_every_digit_outlasts_a_flush_a_query_and_a_sort(sinter, catalog, spark, kind):
    table, java = create(catalog, spark, kind)
    iceberg = spark._jvm.org.apache.iceberg
    java.replaceSortOrder().desc(iceberg.expressions.Expressions.ref("at"), iceberg.NullOrder.NULLS_LAST).commit()
    insert(spark, table, rows_of(kind, 0))
    insert(spark, table, rows_of(kind, 3))
    delete_keys(spark, table, rows_of(kind, 0)[1:2], keys=["at"])
    rows.post(sinter, table, rows_of(kind, 6))
    expected = [[id_, INSTANTS[id_ % 3]] for id_ in (0, 2, 3, 5, 6, 7, 8)]

    for step in lambda: None, lambda: rows.flush(sinter, table), lambda: sinter.compact(table):
        step()
        assert query(sinter, 'SELECT id, "at" FROM db.t ORDER BY id') == expected
        assert query(sinter, f"""SELECT id FROM db.t WHERE "at" = '{INSTANTS[1]}'""") == [[7]]

    assert [read(spark, java, nanos) for nanos in NANOS] == [[0, 3, 6], [7], [2, 5, 8]]
    [file] = files.live_files(table)
    stored = pq.read_table(tables.local(file["file_path"]))["at"]
    assert stored.type == pa.timestamp("ns", "UTC" if kind == "timestamptz_ns" else None)
    assert stored.cast("int64").to_pylist() == [NANOS[2]] * 3 + [NANOS[1]] + [NANOS[0]] * 3


@pytest.mark.parametrize(
    "transform",
    [lambda terms: terms.ref("at"), lambda terms: terms.hour("at"), lambda terms: terms.bucket("at", 1000)],
    ids=["identity", "hour", "bucket"],
)
def test_partitions_are_those_that_java_computes(sinter, catalog, spark, transform):
    table, java = create(catalog, spark, "timestamptz_ns", transform)
    insert(spark, table, rows_of("timestamptz_ns", 0))
    partitions = [file["partition"] for file in files.live_files(table)]
    rows.post(sinter, table, rows_of("timestamptz_ns", 3))

    rows.flush(sinter, table)
    assert sinter.compact(table)["result"]["engine"] == "splice"

    for file in files.live_files(table):
        audit_pages(tables.local(file["file_path"]))
    assert sorted(repr(file["partition"]) for file in files.live_files(table)) == sorted(map(repr, partitions))
    assert [read(spark, java, nanos) for nanos in NANOS] == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("instant", ["2263-01-01T00:00:00", "2026-03-04T22:31:08.1234567891"])
def test_what_nanoseconds_cannot_hold_is_refused(sinter, catalog, spark, instant):
    table, _ = create(catalog, spark, "timestamp_ns")

    assert "column at" in rows.refusal(rows.send(sinter, table, [{"at": instant}]), 400)
