"""Rewriting manifests changes how entries are filed, and nothing in them."""

from collections.abc import Mapping

import pytest

from harness import edits, files, tables
from harness.checks import assert_no_unreferenced, ids, untouched
from harness.sketch import Sketch, imagined
from harness.upkeep import MANIFESTS, QUIET, failure, listed, plain, run


def fields(entry):
    values = [entry.data_file[index] for index in range(len(entry.data_file))]
    return [dict(value) if isinstance(value, Mapping) else value for value in values]


def live_entries(table):
    """Each file's entry, with what it inherits, by PyIceberg."""
    manifests = table.refresh().current_snapshot().manifests(table.io)
    entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    return {
        e.data_file.file_path: (e.snapshot_id, e.sequence_number, e.file_sequence_number, fields(e)) for e in entries
    }


def scattered(catalog, **options):
    table = tables.create(catalog, partition=tables.BY_PART, properties=QUIET, **options)
    for id_ in range(0, 6, 2):
        tables.append(table, tables.simple_rows([id_], "b") + tables.simple_rows([id_ + 1], "a"))
    return table


@pytest.mark.parametrize("version", [1, 2])
def test_entries_keep_every_field(unstarted, site, version):
    table = scattered(site.catalog, version=version)
    table.delete("id = 0")
    with table.update_spec() as update:
        update.add_identity("note")
    tables.append(table, tables.simple_rows([6]))
    entries, before = live_entries(table), site.sizes(table)
    sinter = unstarted.start()

    dry = run(sinter, table, MANIFESTS, **{"dry-run": True})
    assert site.sizes(table) == before
    job = run(sinter, table, MANIFESTS)

    assert job["result"] | {"snapshot-ids": []} == dry["result"]
    assert (job["result"]["manifests-removed"], job["result"]["manifests-added"]) == (3, 1)
    removed = listed(sinter, job, "removed")
    assert listed(sinter, dry, "removed") == removed == {path: before[path] for path in removed}
    assert live_entries(table) == entries
    assert len(table.current_snapshot().manifests(table.io)) == 2
    assert table.current_snapshot().summary.operation.value == "replace"
    assert sorted(table.scan("part = 'b'").to_arrow()["id"].to_pylist()) == [2, 4]
    assert run(sinter, table, MANIFESTS)["result"]["snapshot-ids"] == []
    site.assert_tidy(table)


def test_manifests_are_cut_at_the_target_size_in_the_order_of_partitions(sinter):
    sketch = Sketch(sinter, properties=QUIET | {"commit.manifest.target-size-bytes": "30000"})
    for _ in range(4):
        sketch.commit([file for part in range(50) for file in imagined([1] * 20, f"{part * 7 % 50:02}")])
    table = sketch.publish().load()

    run(sinter, table, MANIFESTS)

    ranges = [(m["partitions"][0]["lower_bound"], m["partitions"][0]["upper_bound"]) for m in files.manifests(table)]
    bounds = [bound for pair in ranges for bound in pair]
    assert len(ranges) > 2
    assert bounds == sorted(bounds)
    assert sorted(file["file_path"] for file in files.live_files(table)) == sorted(file.path for file in sketch.live)


@pytest.mark.parametrize("deletes", [False, True], ids=["append", "delete"])
def test_a_commit_in_the_middle(unstarted, catalog, deletes):
    table = scattered(catalog)
    gate = unstarted.gate("job.rewritten", hit=1)
    job = unstarted.start(gate.fault).submit(table, type=MANIFESTS)
    gate.wait_until_reached()
    first_outputs = listed(unstarted, job, "added").keys()
    if deletes:
        table.delete("id = 0")
    else:
        tables.append(table, tables.simple_rows([6]))
    entries = live_entries(table)
    gate.open()

    assert unstarted.wait_for_job(job)["result"]["manifests-removed"] == 3

    assert live_entries(table) == entries
    assert (first_outputs < {plain(manifest["manifest_path"]) for manifest in files.manifests(table)}) != deletes
    assert_no_unreferenced(table)


@pytest.mark.concurrent
def test_a_compaction_commits_over_it(unstarted, catalog):
    table = scattered(catalog)
    gate = unstarted.gate("job.intent", hit=1)
    compaction = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    run(unstarted, table, MANIFESTS)
    gate.open()

    assert unstarted.wait_for_job(compaction)["result"]["files-removed"] == 6

    assert ids(table) == list(range(6))


@pytest.mark.parametrize("point", ["job.rewritten", "job.intent", "catalog.committed"])
def test_a_crash(unstarted, catalog, point):
    table = scattered(catalog)
    entries = live_entries(table)
    gate = unstarted.gate("job.started")
    job = unstarted.start([gate.fault, f"{point}=kill"]).submit(table, type=MANIFESTS)
    gate.open()
    unstarted.wait_until_killed()

    assert unstarted.start().wait_for_job(job)["result"]["manifests-added"] == 1

    assert (live_entries(table), len(files.rewrites(table))) == (entries, 1)
    assert_no_unreferenced(table)


def test_a_field_that_cannot_be_carried_stops_it(sinter, catalog):
    table = scattered(catalog)

    def edit(manifest):
        edits.field_of(manifest.schema, "data_file")["type"]["fields"].append(
            {"name": "novel", "type": "long", "field-id": 999}
        )
        for entry in manifest.records:
            entry["data_file"]["novel"] = 1

    edits.edit_manifests(table, edit)

    with untouched(table):
        assert "novel" in failure(sinter, table, MANIFESTS)
