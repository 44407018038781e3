"""A table that Sinter does not fully understand, or cannot read, is left alone and says why."""

import pyarrow.parquet as pq
import pytest

from harness import edits, files, tables
from harness.checks import assert_blocked, assert_compaction_keeps_rows, ids, untouched
from harness.edits import with_metadata
from harness.server import table_path
from harness.waiting import wait_until


def assert_job_is_refused(sinter, table):
    response = sinter.post(f"{table_path(table)}/jobs", json={"type": "compact", "full": True})
    if response.status_code != 409:
        assert response.status_code == 202, response.text
        job = sinter.wait_for_job(response.json())
        assert job["state"] == "failed"
        assert job["error"]


def assert_left_alone(sinter, table, code, naming):
    with untouched(table):
        assert_blocked(sinter.refresh(table, rescan=True), code, naming)
        assert_job_is_refused(sinter, table)


def with_version(version):
    return with_metadata(lambda metadata: metadata.update({"format-version": version, "next-row-id": 0}))


def with_property(name, value):
    return with_metadata(lambda metadata: metadata["properties"].update({name: value}))


def with_column(type_):
    def change(metadata):
        metadata["schemas"][0]["fields"].append({"id": 4, "name": "odd", "required": False, "type": type_})
        metadata["last-column-id"] = 5

    return with_metadata(change)


def with_unknown_transform(table):
    edits.edit_metadata(table, lambda metadata: metadata["partition-specs"][0]["fields"][0].update(transform="spiral"))


def with_unknown_sort_transform(metadata):
    field = {"source-id": 1, "transform": "spiral", "direction": "asc", "null-order": "nulls-first"}
    metadata.update({"sort-orders": [{"order-id": 1, "fields": [field]}], "default-sort-order-id": 1})


def with_data_files(**values):
    return lambda table: edits.edit_data_files(table, **values)


VARIANT_LIST = {"type": "list", "element-id": 5, "element-required": False, "element": "variant"}
BAD_PROPERTIES = {
    "self-optimizing.target-size": "large",
    "self-optimizing.minor.trigger.file-count": "-3",
    "self-optimizing.enabled": "perhaps",
    "write.parquet.compression-codec": "morse",
    "write.metadata.metrics.default": "truncate(x)",
}
NOT_UNDERSTOOD = {
    "v4": (with_version(4), "format-version", "4"),
    "unknown-sort-transform": (with_metadata(with_unknown_sort_transform), "sort-order", "binpack"),
    "nothing-to-sort-by": (with_property("sinter.compaction.strategy", "sort"), "sort-order", "no sort order"),
    "nothing-to-zorder-by": (with_property("sinter.compaction.strategy", "zorder"), "bad-property", "zorder-by"),
    "nested-variant": (with_column(VARIANT_LIST), "unsupported-type", "variant"),
    "unknown-type": (with_column("quaternion"), "unsupported-type", "quaternion"),
    "unknown-transform": (with_unknown_transform, "unsupported-transform", "spiral"),
    "encrypted-table": (with_property("encryption.key-id", "key"), "encryption", ""),
    "encrypted-file": (with_data_files(key_metadata=b"key"), "encryption", ""),
    "amoros-change-store": (with_property("mixed-format.table-store", "change"), "mixed-format", "Amoro"),
    "orc": (with_data_files(file_format="ORC"), "file-format", ""),
    "avro": (with_data_files(file_format="AVRO"), "file-format", ""),
    **{name: (with_property(name, value), "bad-property", name) for name, value in BAD_PROPERTIES.items()},
}


@pytest.mark.parametrize(("change", "code", "naming"), NOT_UNDERSTOOD.values(), ids=NOT_UNDERSTOOD)
def test_what_is_not_understood(sinter, catalog, change, code, naming):
    table = tables.fragmented(catalog, files=2, partition=tables.BY_PART)
    change(table)

    assert_left_alone(sinter, table, code, naming)


def test_correcting_a_property_lifts_the_block(sinter, catalog):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT, properties={"self-optimizing.target-size": "large"})
    assert_blocked(sinter.refresh(table), "bad-property")

    tables.set_properties(table, {"self-optimizing.target-size": "64MB"})
    sinter.notify(table)

    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert len(files.data_files(table)) == 1


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "empty": lambda path: path.write_bytes(b""),
    "garbled": lambda path: path.write_bytes(path.read_bytes()[:4] + b"\xff" * (path.stat().st_size - 4)),
    "missing": lambda path: path.unlink(),
}
METADATA_FILES = {
    "metadata": lambda table: table.metadata_location,
    "manifest-list": lambda table: table.current_snapshot().manifest_list,
    "manifest": lambda table: files.manifests(table)[0]["manifest_path"],
}


def assert_repair_lifts_the_block(sinter, pyiceberg, table, path, content):
    path.write_bytes(content)
    assert sinter.refresh(table)["status"] != "blocked"
    assert_compaction_keeps_rows(sinter, pyiceberg, table)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", METADATA_FILES)
def test_damaged_metadata(sinter, catalog, pyiceberg, kind, damage):
    table = tables.fragmented(catalog, files=2)
    path = tables.local(METADATA_FILES[kind](table))
    content = path.read_bytes()
    DAMAGE[damage](path)

    assert_left_alone(sinter, table, "unreadable-metadata", path.name)

    assert_repair_lifts_the_block(sinter, pyiceberg, table, path, content)


def test_a_manifest_cut_between_two_blocks(sinter, catalog):
    """What is left is valid Avro; only the manifest list shows that an entry is gone."""
    table = tables.with_bystanders(catalog)
    edits.edit_manifests(table)
    path = tables.local(next(m["manifest_path"] for m in files.manifests(table) if m["added_files_count"] == 2))
    content = path.read_bytes()
    sync_marker = content[-16:]
    path.write_bytes(content[: content.rindex(sync_marker, 0, -1) + len(sync_marker)])

    assert len(files.read_avro(str(path)).records) == 1
    assert_left_alone(sinter, table, "unreadable-metadata", path.name)


@pytest.mark.parametrize(
    "change",
    [
        lambda metadata: metadata.update({"current-snapshot-id": 7, "refs": {}}),
        lambda metadata: metadata.update({"current-schema-id": 7}),
        lambda metadata: metadata.update({"snapshots": "none"}),
        lambda metadata: metadata.pop("location"),
    ],
    ids=["unknown-snapshot", "unknown-schema", "wrong-type", "missing-field"],
)
def test_inconsistent_metadata(sinter, catalog, change):
    table = tables.fragmented(catalog, files=2)
    edits.edit_metadata(table, change)

    assert_left_alone(sinter, table, "unreadable-metadata", tables.local(files.metadata_location(table)).name)


def test_a_flipped_bit_that_only_the_page_checksum_reveals(sinter, catalog):
    table = tables.fragmented(catalog, files=2)
    data = tables.to_arrow(table, tables.simple_rows([1234]))
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    path = tables.local(tables.append_file(table, data, **options))
    path.write_bytes(path.read_bytes().replace(b"note 1234", b"note 1235"))
    assert pq.read_table(path)["note"].to_pylist() == ["note 1235"]

    job = sinter.wait_for_job(sinter.submit(table))

    assert f"{path.name}: " in job["error"]
    assert "checksum" in job["error"]
    assert len(files.data_files(table)) == 2


@pytest.mark.concurrent
def test_damage_blocks_that_table_alone(sinter, catalog):
    damaged, sound = (tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT, name=name) for name in ("db.a", "db.b"))
    path = tables.local(METADATA_FILES["manifest"](damaged))
    DAMAGE["truncated"](path)

    with untouched(damaged):
        sinter.notify(damaged)
        sinter.notify(sound)
        wait_until(lambda: sinter.status(damaged)["status"] == "blocked", "the block")

    assert_blocked(sinter.status(damaged), "unreadable-metadata", path.name)
    assert sinter.wait_until_idle(sound)["data-files"] == 1
    assert ids(sound) == list(range(2 * tables.TRIGGER_FILE_COUNT))
    assert sinter.metric("sinter_tables", status="blocked") == 1
