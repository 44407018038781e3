"""Metadata as other and older writers leave it is read, and carried through a rewrite."""

from datetime import date, datetime

import fastavro
import pytest
from pyiceberg.types import DateType, LongType, TimestampType

from harness import edits, files, tables
from harness.audit import audit_rewrite
from harness.checks import assert_compaction_keeps_rows, assert_reads, ids, untouched
from harness.engines import Filter
from harness.queries import select
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, ORPHANS, failure, run

COUNTS = [f"{status}_{unit}_count" for status in ("added", "existing", "deleted") for unit in ("files", "rows")]


def rename_field(avro, old, new):
    edits.field_of(avro.schema, old)["name"] = new
    for record in avro.records:
        record[new] = record.pop(old)


def remove_field_ids(schema):
    if isinstance(schema, dict):
        for key in ("field-id", "element-id"):
            schema.pop(key, None)
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            remove_field_ids(child)


def old_count_names(table):
    def edit(avro):
        for status in ("added", "existing", "deleted"):
            rename_field(avro, f"{status}_files_count", f"{status}_data_files_count")

    edits.edit_manifest_lists(table, edit)


def null_counts(table):
    def edit(avro):
        for name in COUNTS:
            edits.field_of(avro.schema, name).update(type=["null", "long" if "rows" in name else "int"], default=None)
        for record in avro.records:
            record.update(dict.fromkeys(COUNTS), partitions=None)

    edits.edit_manifest_lists(table, edit)


def null_counts_then_upgraded(table):
    null_counts(table)
    edits.upgrade_to_v2(table)


def adding(type_, value):
    def edit(avro):
        avro.schema["fields"].append({"name": "unknown", "type": type_, "field-id": 9999})
        avro.schema["fields"].reverse()
        for record in avro.records:
            record["unknown"] = value

    return edit


def reordered_and_unknown_fields(table):
    # PyIceberg cannot skip an unknown collection, so that goes in the one file that a commit always replaces.
    collection = {"type": "map", "values": {"type": "array", "items": ["null", "double"]}}
    edits.edit_manifests(table, adding(["null", "string"], None))
    edits.edit_manifest_lists(table, adding(collection, {"key": [1.5, None]}))


def misleading_headers(table):
    edits.edit_manifests(table, lambda avro: avro.header.update({"schema": "{}", "partition-spec": "[]"}))


def inline_manifests(table):
    def edit(metadata):
        for snapshot in metadata["snapshots"]:
            listed = files.read_avro(snapshot.pop("manifest-list")).records
            snapshot["manifests"] = [record["manifest_path"] for record in listed]

    edits.edit_metadata(table, edit)


def no_summaries(table):
    edits.edit_metadata(table, lambda metadata: [snapshot.pop("summary") for snapshot in metadata["snapshots"]])


def no_refs(table):
    edits.edit_metadata(table, lambda metadata: metadata.pop("refs"))


def only_what_v1_requires(table):
    def edit(metadata):
        metadata["schema"] = metadata.pop("schemas")[0]
        metadata["partition-spec"] = metadata.pop("partition-specs")[0]["fields"]
        optional = ["current-schema-id", "default-spec-id", "last-partition-id", "sort-orders", "default-sort-order-id"]
        for key in [*optional, "refs", "properties", "snapshot-log", "metadata-log"]:
            metadata.pop(key, None)

    edits.edit_metadata(table, edit)


def gzipped_metadata(table):
    edits.edit_metadata(table, lambda metadata: None, gzipped=True)


def assert_edit_is_harmless(sinter, engine, table, edit):
    """Rows are read before the edit, since not every reader accepts every edit."""
    rows = engine.rows(table)
    edit(table)

    result = sinter.compact(table)["result"]

    assert (result["files-removed"], result["files-added"]) == (2, 1)
    assert_reads(engine, table, rows, filter_on=["part"])


@pytest.mark.parametrize(
    ("edit", "version"),
    [
        (old_count_names, 2),
        (null_counts, 1),
        (null_counts_then_upgraded, 1),
        (reordered_and_unknown_fields, 2),
        (misleading_headers, 2),
        (no_summaries, 1),
        (no_refs, 2),
        (only_what_v1_requires, 1),
        (gzipped_metadata, 2),
    ],
)
def test_unusual_metadata(sinter, catalog, engine, edit, version):
    table = tables.with_bystanders(catalog, version=version)

    assert_edit_is_harmless(sinter, engine, table, edit)

    audit_rewrite(table)


def test_a_property_that_is_a_number(sinter, catalog, pyiceberg):
    def edit(table):
        edits.edit_metadata(table, lambda metadata: metadata["properties"].update({"commit.retry.num-retries": 5}))

    assert_edit_is_harmless(sinter, pyiceberg, tables.with_bystanders(catalog), edit)


def test_an_entry_with_a_value_that_would_be_lost_is_not_rewritten(sinter, catalog):
    table = tables.with_bystanders(catalog)
    edits.edit_manifests(table, adding(["null", "string"], "text"))

    with untouched(table):
        job = sinter.wait_for_job(sinter.submit(table))

    assert job["state"] == "failed"
    assert "unknown" in job["error"]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avro_codec(sinter, catalog, pyiceberg, codec):
    table = tables.with_bystanders(catalog)

    assert_edit_is_harmless(sinter, pyiceberg, table, lambda table: edits.edit_manifests(table, codec=codec))


def test_avro_without_field_ids_is_read_by_name(sinter, catalog, engine):
    def edit(table):
        edits.edit_manifests(table, lambda avro: remove_field_ids(avro.schema))
        edits.edit_manifest_lists(table, lambda avro: remove_field_ids(avro.schema))

    # Every manifest holds an input, so none without ids is left for the readers.
    table = tables.create(catalog, partition=tables.BY_PART)
    tables.append(table, tables.simple_rows([0], "a") + tables.simple_rows([1], "b"))
    tables.append(table, tables.simple_rows([2], "a"))

    assert_edit_is_harmless(sinter, engine, table, edit)


def test_inline_manifests_in_java(sinter, catalog, spark):
    """PyIceberg cannot load a table that has such a snapshot."""
    table = tables.with_bystanders(catalog, version=1)
    inline_manifests(table)

    sinter.compact(table)

    assert sorted(row.id for row in spark.sql("SELECT id FROM db.t").collect()) == list(range(6))
    assert [row.id for row in spark.sql("SELECT id FROM db.t WHERE part = 'c'").collect()] == [5]


def test_inline_manifests_once_their_snapshots_have_expired(sinter, catalog, pyiceberg):
    table = tables.with_bystanders(catalog, version=1)
    rows = pyiceberg.rows(table)
    inline_manifests(table)

    sinter.compact(table)

    edits.edit_metadata(table, lambda metadata: metadata.update(snapshots=metadata["snapshots"][-1:]))
    assert_reads(pyiceberg, table, rows, filter_on=["part"])


def test_v1_manifests_in_a_v2_table_have_sequence_number_zero(sinter, catalog, engine):
    table = tables.with_bystanders(catalog, version=1)
    edits.upgrade_to_v2(table)

    assert_compaction_keeps_rows(sinter, engine, table, filter_on=["part"])

    rewritten = [entry for entry in files.entries(table) if entry["data_file"]["partition"]["part"] != "c"]
    assert [entry["sequence_number"] for entry in rewritten] == [0, 0, 0, 0]
    assert table.current_snapshot().sequence_number == 1


@pytest.mark.parametrize("current", [-1, None])
def test_a_table_without_a_snapshot_is_idle(sinter, catalog, current):
    table = tables.create(catalog)
    edits.edit_metadata(table, lambda metadata: metadata.update({"current-snapshot-id": current}))

    status = sinter.refresh(table)

    assert (status["status"], status["snapshot-id"], status["data-files"]) == ("idle", None, 0)
    assert sinter.compact(table)["result"]["files-removed"] == 0


def test_a_day_stored_as_int_and_as_date_is_one_partition(sinter, catalog, engine):
    def store_as(type_):
        def edit(avro):
            edits.field_of(avro.schema, "data_file", "partition", "day")["type"] = ["null", type_]
            for entry in avro.records:
                entry["data_file"]["partition"]["day"] = -1

        return edit

    table = tables.create(catalog, {"id": LongType(), "date": DateType()}, {"day": ("day", "date")})
    tables.append_twice(table, [{"date": date(1969, 12, 31)}])
    for manifest, type_ in zip(files.manifests(table), ["int", {"type": "int", "logicalType": "date"}], strict=True):
        edits.edit_avro(manifest["manifest_path"], store_as(type_))
    edits.edit_manifests(table)

    job = assert_compaction_keeps_rows(sinter, engine, table, filter_on=["date"])

    assert job["result"]["files-added"] == 1


def test_a_partition_value_in_milliseconds(sinter, catalog, pyiceberg):
    def edit(avro):
        in_millis = {"type": "long", "logicalType": "timestamp-millis"}
        edits.field_of(avro.schema, "data_file", "partition", "at")["type"] = ["null", in_millis]

    at = datetime(2026, 3, 4, 5, 6, 7)
    table = tables.create(catalog, {"id": LongType(), "at": TimestampType()}, {"at": ("identity", "at")})
    tables.append_twice(table, [{"at": at}])
    edits.edit_manifests(table, edit)

    assert select(sinter, f"""SELECT count(*) FROM db.t WHERE "at" = '{at}'""") == [[2]]
    sinter.compact(table)
    assert len(pyiceberg.rows(table, Filter("at", at))) == 2


def null_partitions(table):
    def edit(avro):
        field = edits.field_of(avro.schema, "data_file", "partition")
        field["type"] = ["null", field["type"]]
        for entry in avro.records:
            entry["data_file"]["partition"] = None

    edits.edit_manifests(table, edit)


def nullable_metrics(table):
    def edit(avro):
        for name in ("value_counts", "null_value_counts", "lower_bounds", "upper_bounds"):
            array = edits.field_of(avro.schema, "data_file", name)["type"][1]
            for field in array["items"]["fields"]:
                field["type"] = ["null", field["type"]]
            array["items"] = ["null", array["items"]]
            for entry in avro.records:
                items = entry["data_file"][name]
                items += [None, items[0] | {"key": None}, items[0] | {"value": None}]

    edits.edit_manifests(table, edit)


def overstated_lengths(table):
    def edit(avro):
        for record in avro.records:
            record["manifest_length"] += 46

    edits.edit_manifest_lists(table, edit)


@pytest.mark.parametrize("edit", [null_partitions, nullable_metrics, overstated_lengths])
def test_manifests_of_big_query(sinter, disk, edit):
    table = tables.fragmented(disk.catalog)
    edit(table)

    assert select(sinter, "SELECT count(*), sum(id)::INTEGER FROM db.t WHERE id > 1") == [[4, 14]]
    assert run(sinter, table, MANIFESTS)["result"]["manifests-removed"] == 3
    assert sinter.compact(table)["result"]["files-removed"] == 3
    run(sinter, table, EXPIRE, **EVERYTHING)

    disk.assert_tidy(table)
    assert ids(table) == list(range(6))


def test_a_null_partition_of_a_partitioned_table_is_not_guessed(sinter, catalog):
    table = tables.with_bystanders(catalog)
    null_partitions(table)

    with untouched(table):
        assert "lacks a path, a format or a partition" in failure(sinter, table, "compact")


@pytest.mark.parametrize(("edit", "words"), [(overstated_lengths, "entries where"), (null_counts, "bytes where")])
def test_a_manifest_cut_between_blocks_stops_deletions(sinter, disk, edit, words):
    table = tables.with_bystanders(disk.catalog, version=1)
    edits.edit_manifests(table)
    edit(table)
    path = tables.local(files.manifests(table)[-1]["manifest_path"])
    content = path.read_bytes()
    sync = content[-16:]
    path.write_bytes(content[: content.rindex(sync, 0, -1) + len(sync)])
    disk.age(table)
    before = disk.files(table)

    assert words in failure(sinter, table, ORPHANS, force=True)
    assert words in failure(sinter, table, "compact")
    assert disk.files(table) == before


@pytest.mark.parametrize("version", [2, 3])
def test_a_list_cut_between_blocks_of_any_size_stops_deletions(sinter, disk, version):
    table = tables.fragmented(disk.catalog)
    location = table.current_snapshot().manifest_list
    avro = files.read_avro(location)
    avro.schema["fields"].append({"name": "padding", "type": "string", "field-id": 9999})
    disk.age(table)
    with tables.local(location).open("wb") as file:
        fastavro.writer(
            file, avro.schema, [record | {"padding": "x" * 20_000} for record in avro.records[:2]], sync_interval=30_000
        )
    if version == 3:
        edits.edit_metadata(table, lambda metadata: metadata.update({"format-version": 3, "next-row-id": 0}))
    before = disk.files(table)

    assert "cut short" in failure(sinter, table, ORPHANS, force=True)
    assert "cut short" in failure(sinter, table, EXPIRE, **EVERYTHING)
    assert disk.files(table) == before


def test_stored_paths_are_taken_and_written_back_literally(sinter, catalog, pyiceberg):
    table = tables.create(catalog, partition=tables.BY_PART)
    spellings = [("file://", "a%2Fb"), ("file:", "a%20b"), ("", "a b"), ("file://", "*"), ("", "[a]"), ("", "a")]
    stored = set()
    for id_, (prefix, name) in enumerate(spellings):
        data = tables.to_arrow(table, tables.simple_rows([id_]))
        stored.add(tables.append_file(table, data, name=f"{name}.parquet", partition=["a"], prefix=prefix))

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert {e["data_file"]["file_path"] for e in files.entries(table) if e["status"] == files.DELETED} == stored
    assert pyiceberg.rows(table, Filter("id", 3)) == tables.simple_rows([3])
