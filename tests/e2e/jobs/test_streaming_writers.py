"""What streaming writers need of a table: their markers in its summaries, and the history that they validate."""

import pytest

from harness import files, iceberg, rows, tables
from harness.checks import ids
from harness.server import expect
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, QUIET, rewritten, run, snapshot_ids
from harness.waiting import wait_until

FLINK = {"flink.job-id": "j", "flink.operator-id": "o", "flink.max-committed-checkpoint-id": "1"}
NO_DELAY = {"sinter.expire.rest-delay": "0s"}
MARKER_KEYS = "sinter.expire.marker-keys"


def append_with(table, *summaries):
    for summary in summaries:
        row = tables.simple_rows([len(table.refresh().snapshots())])
        table.append(tables.to_arrow(table, row), snapshot_properties=summary)


def ancestry(table):
    """The main branch's snapshots, newest first, as far as a writer can walk."""
    snapshot, found = table.refresh().current_snapshot(), []
    while snapshot:
        found.append(snapshot)
        snapshot = table.snapshot_by_id(snapshot.parent_snapshot_id)
    return found


def current(table, keys):
    return {key: value for key in keys if (value := table.refresh().current_snapshot().summary[key])}


@pytest.mark.parametrize(
    "marker",
    [{"redpanda.commit-metadata": '{"offset":7}'}, {"pipeline.offset": "7"}, {"loader.topic-a": "7"}],
    ids=lambda marker: next(iter(marker)),
)
def test_the_newest_marker_outlasts_compaction_and_expiry(unstarted, disk, marker):
    if "redpanda.commit-metadata" not in marker:
        unstarted.config["table-defaults"] = {MARKER_KEYS: "pipeline.offset, loader.*"}
    table = tables.create(disk.catalog, properties=QUIET)
    append_with(table, marker, marker, {"pipeline.offset-of-another": "8"})
    sinter = unstarted.start()
    sinter.compact(table)
    history = snapshot_ids(table)

    run(sinter, table, EXPIRE, **EVERYTHING)

    assert [snapshot.snapshot_id for snapshot in ancestry(table)] == history[:0:-1]
    assert marker.items() <= ancestry(table)[-1].summary.additional_properties.items()
    disk.backdate(table, days=8)
    run(sinter, table, EXPIRE)
    assert (snapshot_ids(table), ids(table)) == (history[-1:], [0, 1, 2])


def test_markers_that_are_read_from_the_current_snapshot_are_carried(sinter, disk):
    table = rows.create(disk.catalog, properties=QUIET | {MARKER_KEYS: "pipeline.offset,added-*,flink.max-*"})
    streams = {"automq.commit.id": "a", "moonlink.table-flush-lsn": "5", "pipeline.offset": "7"}
    view = {"dependsOnTables": "db.s=1", "dependsOnTableFunctions": "false", "trino-query-start-time": "noon"}
    summary = streams | view | FLINK | {"unrelated": "x"}
    append_with(table, {}, summary)

    for type_ in (MANIFESTS, "compact"):
        run(sinter, table, type_)
        assert current(table, ["sinter.job-id"])
        assert current(table, summary) == streams | view
    assert ancestry(table)[1].summary["added-records"] is None

    rows.post_ids(sinter, table, [2])
    rows.flush(sinter, table)
    assert (current(table, summary), ids(table)) == (streams, [0, 1, 2])


def upserted_by_flink(sinter, catalog, version=3, summary=FLINK | {"added-delete-files": "1"}):
    """Three snapshots with this summary. They share one manifest list, since PyIceberg does not write v3."""
    table = tables.create(catalog, properties=rows.MANUAL | QUIET | NO_DELAY)
    append_with(table, {})
    first = table.current_snapshot()
    iceberg.committed(sinter, iceberg.update("upgrade-format-version", format_version=version))
    for id_, parent_id in (2, first.snapshot_id), (3, 2), (4, 3):
        snapshot = first.model_dump() | {"snapshot-id": id_, "parent-snapshot-id": parent_id, "sequence-number": id_}
        snapshot |= {"summary": {"operation": "overwrite", **summary}, "first-row-id": 0, "added-rows": 0}
        ref = iceberg.update("set-snapshot-ref", ref_name="main", type="branch", snapshot_id=id_)
        iceberg.committed(sinter, iceberg.update("add-snapshot", snapshot=snapshot), ref)
    return table.refresh()


def test_expiry_leaves_an_ancestry_that_ends_in_a_snapshot_without_a_parent(sinter, disk):
    """Java's validation of a deletion vector asks for that, where the writer names no snapshot to start from."""
    table = upserted_by_flink(sinter, disk.catalog)

    run(sinter, table, EXPIRE, **EVERYTHING, **{"retain-last": 2})

    assert [(snapshot.snapshot_id, snapshot.parent_snapshot_id) for snapshot in ancestry(table)] == [(4, 3), (3, None)]
    assert ids(table) == [0]
    expect(iceberg.commit(sinter, iceberg.update("sinter-unlink-parent", snapshot_id=4)), 400)


def test_files_outlast_a_validation_that_began_before_the_commit(sinter, disk):
    table = upserted_by_flink(sinter, disk.catalog)
    statistics = {"snapshot-id": 2, "statistics-path": disk.plant(table, "metadata/old"), "file-size-in-bytes": 5}
    iceberg.committed(
        sinter,
        iceberg.update("set-partition-statistics", partition_statistics=statistics),
        iceberg.update("set-properties", updates={"sinter.expire.rest-delay": "1h"}),
    )
    before = disk.files(table)

    job = sinter.submit(table, type=EXPIRE, **EVERYTHING)
    wait_until(lambda: snapshot_ids(table) == [4], "the commit")
    run(sinter, rewritten(disk.catalog, name="db.other"), EXPIRE, **EVERYTHING)

    assert sinter.job(job["id"])["state"] == "running"
    assert before < disk.files(table)


def test_an_ancestry_that_another_tool_has_broken_is_mended(sinter, disk):
    table = upserted_by_flink(sinter, disk.catalog)
    iceberg.committed(sinter, iceberg.update("remove-snapshots", snapshot_ids=snapshot_ids(table)[:2]))

    assert run(sinter, table, EXPIRE)["result"]["snapshots-expired"] == 0

    assert [snapshot.parent_snapshot_id for snapshot in ancestry(table)] == [3, None]
    mended = files.metadata_location(table)
    run(sinter, table, EXPIRE)
    assert files.metadata_location(table) == mended


@pytest.mark.parametrize("options", [{"version": 2}, {"summary": FLINK}], ids=["v2", "appends"])
def test_other_tables_keep_the_link_to_an_expired_parent(sinter, disk, options):
    table = upserted_by_flink(sinter, disk.catalog, **options)

    run(sinter, table, EXPIRE, **EVERYTHING)

    assert [(snapshot.snapshot_id, snapshot.parent_snapshot_id) for snapshot in ancestry(table)] == [(4, 3)]


def test_a_rest_catalog_keeps_the_whole_ancestry_until_the_job_has_stopped(rest_lake):
    rest_lake.properties["forward"] = True
    sinter = rest_lake.sinter.start()
    table = upserted_by_flink(sinter, rest_lake.catalog)

    assert "kept 3 old snapshots" in run(sinter, table, EXPIRE, **EVERYTHING)["result"]["warning"]
    assert (len(ancestry(table)), ancestry(table)[-1].parent_snapshot_id) == (4, None)

    stopped = {"snapshot.keep.flink.checkpoint-retention": "0"}
    iceberg.committed(sinter, iceberg.update("set-properties", updates=stopped))
    assert run(sinter, table, EXPIRE, **EVERYTHING)["result"]["snapshots-expired"] == 3
