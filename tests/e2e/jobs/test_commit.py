"""What a rewrite's snapshot, manifests and metadata file hold, and what other writers can do after it."""

import time

import pytest
from pyiceberg.types import DateType, LongType, StringType

from harness import edits, files, tables
from harness.checks import assert_compaction_keeps_rows, assert_no_unreferenced, ids, untouched
from harness.engines import Filter
from harness.samples import INSTANTS

VERSIONS = pytest.mark.parametrize("version", [1, 2])


def by_path(entries):
    return {entry["data_file"]["file_path"]: entry for entry in entries}


def field_ids(avro_schema):
    """Every field's id by its dotted name; a field without one is a KeyError."""
    if isinstance(avro_schema, list):
        return field_ids(avro_schema[-1])
    if isinstance(avro_schema, str):
        return {}
    found = field_ids(avro_schema["items"]) if "items" in avro_schema else {}
    for field in avro_schema.get("fields", []):
        found[field["name"]] = field["field-id"]
        found |= {f"{field['name']}.{name}": id_ for name, id_ in field_ids(field["type"]).items()}
    return found


def written_manifests(table):
    snapshot_id = table.refresh().metadata.current_snapshot_id
    return [
        files.read_avro(m["manifest_path"]) for m in files.manifests(table) if m["added_snapshot_id"] == snapshot_id
    ]


@VERSIONS
def test_others_can_append_delete_and_travel_in_time_afterwards(sinter, catalog, engine, version):
    table = tables.with_bystanders(catalog, version=version)
    first = table.snapshots()[0].snapshot_id
    job = assert_compaction_keeps_rows(sinter, engine, table, filter_on=["id", "part"])

    engine.append(table, tables.simple_rows([6]))
    engine.delete(table, Filter("id", 1))
    engine.delete(table, Filter("part", "b"))

    assert ids(table, engine) == [0, 3, 4, 5, 6]
    for snapshot_id, expected in [(first, [0, 1, 2]), (int(job["result"]["snapshot-ids"][0]), [0, 1, 2, 3, 4, 5])]:
        assert sorted(row["id"] for row in engine.rows(table, snapshot_id=snapshot_id)) == expected
    assert_compaction_keeps_rows(sinter, engine, table)


@VERSIONS
def test_the_snapshot_is_a_replace_that_names_its_job(sinter, catalog, version):
    table = tables.fragmented(catalog, version=version)
    parent, inputs = table.current_snapshot(), files.data_paths(table)

    job = sinter.compact(table)

    snapshot = table.refresh().current_snapshot()
    assert files.rewrites(table)[0]["snapshot-id"] == snapshot.snapshot_id
    assert job["result"]["snapshot-ids"] == [str(snapshot.snapshot_id)]
    assert job["result"]["bytes-written"] == sum(file.file_size_in_bytes for file in files.data_files(table))
    assert snapshot.summary["sinter.job-id"] == job["id"]
    assert snapshot.parent_snapshot_id == parent.snapshot_id
    assert snapshot.sequence_number == (parent.sequence_number + 1 if version == 2 else 0)
    assert table.format_version == version
    assert all(tables.local(path).exists() for path in inputs)
    assert_no_unreferenced(table)


def test_entries_carry_their_history_written_out(sinter, catalog):
    table = tables.with_bystanders(catalog)
    first, second, planning = table.snapshots()
    before = by_path(files.entries(table))
    bystander = next(m for m in files.manifests(table) if m["added_snapshot_id"] == planning.snapshot_id)

    sinter.compact(table)

    new_id = table.refresh().metadata.current_snapshot_id
    after = by_path(entry for manifest in written_manifests(table) for entry in manifest.records)
    history = [
        (e["status"], e["data_file"]["partition"]["part"], e["sequence_number"], e["snapshot_id"] or new_id)
        for e in after.values()
    ]
    assert sorted(history) == [
        (files.EXISTING, "b", first.sequence_number, first.snapshot_id),
        (files.ADDED, "a", planning.sequence_number, new_id),
        (files.DELETED, "a", first.sequence_number, new_id),
        (files.DELETED, "a", second.sequence_number, new_id),
    ]
    for path in before.keys() & after.keys():
        assert after[path]["file_sequence_number"] == after[path]["sequence_number"]
    carried = next(path for path, entry in after.items() if entry["status"] == files.EXISTING)
    for name, value in before[carried]["data_file"].items():
        assert after[carried]["data_file"].get(name) == value, name
    assert bystander in [{name: manifest[name] for name in bystander} for manifest in files.manifests(table)]


def test_deleted_entries_last_for_one_snapshot(sinter, catalog):
    table = tables.with_bystanders(catalog)
    sinter.compact(table)
    removed = {path for path, entry in by_path(files.entries(table)).items() if entry["status"] == files.DELETED}

    sinter.compact(table, full=True)

    assert len(removed) == 2
    assert removed.isdisjoint(by_path(entry for manifest in written_manifests(table) for entry in manifest.records))
    assert ids(table) == list(range(6))


def test_a_java_writer_sees_its_conflict_with_the_rewrite(sinter, catalog, spark):
    table = tables.fragmented(catalog)
    java_table = spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "db.t")
    row_delta = java_table.newRowDelta().validateFromSnapshot(table.metadata.current_snapshot_id)
    row_delta.validateDataFilesExist(list(files.data_paths(table)))

    sinter.compact(table)

    with pytest.raises(Exception, match="Cannot commit, missing data files"):
        row_delta.commit()


@VERSIONS
def test_avro_files_have_the_specified_schemas_and_headers(sinter, catalog, version):
    columns = {"id": LongType(), "text": StringType(), "date": DateType()}
    partition = {"a.b": ("truncate[2]", "text"), "9a": ("day", "date")}
    table = tables.create(catalog, columns, partition, version=version)
    tables.append_twice(table, [{"text": "text", "date": INSTANTS[1].date()}])
    theirs = files.read_avro(files.manifests(table)[0]["manifest_path"])
    their_list = files.read_avro(table.current_snapshot().manifest_list)

    sinter.compact(table)

    manifest_list = files.read_avro(table.refresh().current_snapshot().manifest_list)
    assert set(field_ids(manifest_list.schema).values()) >= set(field_ids(their_list.schema).values()) - {519}
    for key in ("snapshot-id", "parent-snapshot-id", "sequence-number")[: version + 1]:
        assert manifest_list.header[key] == str(files.rewrites(table)[0][key])
    assert manifest_list.header["format-version"] == str(version)

    assert written_manifests(table)
    for manifest in written_manifests(table):
        named = field_ids(manifest.schema)
        assert (named["data_file.partition.a_x2Eb"], named["data_file.partition._9a"]) == (1000, 1001)
        assert named.items() >= field_ids(theirs.schema).items()
        day = edits.field_of(manifest.schema, "data_file", "partition", "_9a")["type"][-1]
        assert (day["type"], day["logicalType"]) == ("int", "date")
        assert manifest.header.keys() >= {"schema", "partition-spec"}
        assert (manifest.header["format-version"], manifest.header["partition-spec-id"]) == (str(version), "0")
        assert version == 1 or manifest.header["content"] == "data"


def test_unknown_fields_refs_and_retention_settings_survive(sinter, catalog):
    def decorate(metadata):
        first = metadata["snapshots"][0]
        metadata["x-vendor"] = {"big": 2**63 - 1, "fraction": 0.1, "list": [None, "é/\u0000\U0001f600"]}
        first["x-vendor"] = metadata["schemas"][0]["x-vendor"] = True
        metadata["refs"]["main"] |= {"min-snapshots-to-keep": 7, "max-snapshot-age-ms": 86_400_000}
        metadata["refs"]["audit"] = {"type": "branch", "snapshot-id": first["snapshot-id"]}
        metadata["refs"]["v1"] = {"type": "tag", "snapshot-id": first["snapshot-id"], "max-ref-age-ms": 10**12}

    table = tables.fragmented(catalog, properties={"owner": "someone"})
    edits.edit_metadata(table, decorate)
    before, previous_file = files.metadata_json(table), files.metadata_location(table)

    sinter.compact(table)

    after = files.metadata_json(table)
    before["refs"]["main"]["snapshot-id"] = after["current-snapshot-id"]
    for key in ("snapshots", "snapshot-log", "metadata-log"):
        assert after[key][:-1] == before.pop(key)
    for key in before.keys() - {"current-snapshot-id", "last-sequence-number", "last-updated-ms"}:
        assert after[key] == before[key], key
    assert after["metadata-log"][-1] == {"metadata-file": previous_file, "timestamp-ms": before["last-updated-ms"]}
    assert files.catalog_sql(table, "SELECT previous_metadata_location FROM iceberg_tables") == [(previous_file,)]


def test_logs_do_not_run_backwards_after_a_writer_with_a_fast_clock(sinter, catalog, engine):
    ahead = int((time.time() + 3600) * 1000)

    def set_clock_ahead(metadata):
        metadata["last-updated-ms"] = ahead
        metadata["snapshots"][-1]["timestamp-ms"] = metadata["snapshot-log"][-1]["timestamp-ms"] = ahead

    table = tables.fragmented(catalog)
    edits.edit_metadata(table, set_clock_ahead)

    assert_compaction_keeps_rows(sinter, engine, table)

    metadata = files.metadata_json(table)
    for log in ("snapshot-log", "metadata-log"):
        times = [entry["timestamp-ms"] for entry in metadata[log]] + [metadata["last-updated-ms"]]
        assert times == sorted(times)


def test_the_metadata_log_keeps_its_configured_length(sinter, catalog):
    table = tables.fragmented(catalog, properties={"write.metadata.previous-versions-max": "2"})

    sinter.compact(table)

    assert len(files.metadata_json(table)["metadata-log"]) == 2


def test_files_go_where_the_table_says(sinter, catalog, pyiceberg, tmp_path):
    table = tables.fragmented(catalog)
    data, metadata = tmp_path / "data", tmp_path / "metadata"
    tables.set_properties(table, {"write.data.path": f"file://{data}", "write.metadata.path": f"file://{metadata}"})

    assert_compaction_keeps_rows(sinter, pyiceberg, table)

    assert all(tables.local(path).is_relative_to(data) for path in files.data_paths(table))
    assert tables.local(table.current_snapshot().manifest_list).parent == metadata
    assert tables.local(table.metadata_location).parent == metadata


def test_nothing_is_committed_that_is_not_durable(unstarted, catalog):
    table = tables.fragmented(catalog)
    sinter = unstarted.start("storage.sync=fail")

    with untouched(table):
        assert sinter.wait_for_job(sinter.submit(table))["state"] == "failed"


def test_nothing_is_committed_if_the_row_count_differs_from_the_manifests(sinter, catalog):
    table = tables.fragmented(catalog)
    edits.edit_data_files(table, record_count=3)

    with untouched(table):
        assert sinter.wait_for_job(sinter.submit(table))["state"] == "failed"
