"""A REST catalog that lists snapshots, schemas, specs and sort orders in another order each time, as Lakekeeper does.

Besides its own tests, this file runs those of others that depend on the order of commits.
"""

import os
from contextlib import closing
from random import Random

import pytest
from pyiceberg.types import IntegerType, LongType

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.lakes import RestLake
from harness.rest import amend, shuffle_lists
from harness.server import table_path
from harness.upkeep import EVERYTHING, EXPIRE, QUIET, run, snapshot_ids
from ingest.test_rows_replaced import test_an_expiry_between_the_rows_and_their_flush_replaces_nothing  # noqa: F401
from jobs.test_conflicts import test_a_rollback_past_the_planning_snapshot_ends_the_job  # noqa: F401

SEED = int(os.environ.get("SINTER_TEST_SEED", 1))


@pytest.fixture
def unstarted(unstarted, rest_server):
    """Its catalog shuffles, and then calls each of `changes` with the table's metadata."""

    def disorder(reply):
        shuffle_lists(reply, random)
        for change in unstarted.changes:
            change(reply["metadata"])

    random, unstarted.changes = Random(SEED), []
    unstarted.config["table-defaults"]["sinter.expire.rest-delay"] = "0s"
    with closing(RestLake(unstarted, rest_server)) as lake:
        lake.proxy.on(None, r"/tables/[^/]+$", amend(disorder))
        yield unstarted


def newest_first(metadata):
    metadata["snapshots"].sort(key=lambda snapshot: -snapshot["timestamp-ms"])


def in_one_millisecond(metadata):
    for snapshot in metadata["snapshots"]:
        snapshot["timestamp-ms"] = 1_700_000_000_000


def with_clocks_running_backwards(metadata):
    for snapshot in metadata["snapshots"]:
        snapshot["timestamp-ms"] = 4_000_000_000_000 - snapshot["timestamp-ms"]


@pytest.mark.parametrize("version", [1, 2])
def test_the_route_pages_through_snapshots_newest_first(sinter, catalog, version):
    table = tables.fragmented(catalog, files=5, version=version, properties=QUIET)
    expected = [str(id_) for id_ in reversed(snapshot_ids(table))]

    for sinter.changes in [], [in_one_millisecond], [with_clocks_running_backwards]:
        listed = sinter.listed(f"{table_path(table)}/snapshots", "snapshots", limit=2)
        assert [snapshot["snapshot-id"] for snapshot in listed] == expected


@pytest.mark.parametrize("version", [1, 2])
def test_an_append_during_a_job_is_no_rollback_whatever_the_clocks(unstarted, catalog, version):
    table = tables.fragmented(catalog, version=version, properties=QUIET)
    unstarted.changes = [newest_first, with_clocks_running_backwards]
    gate = unstarted.gate("job.rewritten")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()

    tables.append(table, tables.simple_rows([6]))
    gate.open()

    assert unstarted.wait_for_job(job)["state"] == "succeeded"
    assert (ids(table), len(files.data_files(table))) == (list(range(7)), 2)


def test_a_job_pins_only_the_snapshots_since_its_start(unstarted, catalog):
    table = tables.fragmented(catalog, version=1, properties=QUIET)
    unstarted.changes = [newest_first]
    gate = unstarted.gate("job.rewritten")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    for id_ in 6, 7:
        tables.append(table, tables.simple_rows([id_]))
    since_start = snapshot_ids(table)[2:]

    run(unstarted, table, EXPIRE, **EVERYTHING)

    assert snapshot_ids(table) == since_start
    gate.open()
    assert unstarted.wait_for_job(job)["state"] == "succeeded"


def test_a_commit_that_was_never_sent_is_settled_in_an_expired_history(unstarted, catalog):
    table = tables.fragmented(catalog, version=1, properties=QUIET)
    table.maintenance.expire_snapshots().by_id(snapshot_ids(table)[0]).commit()
    unstarted.changes = [newest_first]
    gate = unstarted.gate("job.started")
    job = unstarted.start(["job.intent=kill", gate.fault]).submit(table)
    gate.open()
    unstarted.wait_until_killed()
    tables.append(table.refresh(), tables.simple_rows([6]))

    job = unstarted.start().wait_for_job(job)

    assert job["state"] == "succeeded", job
    assert (ids(table), len(files.data_files(table))) == (list(range(7)), 1)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("file_count", [0, 3])
def test_posted_rows_outlast_other_commits(sinter, catalog, version, file_count):
    table = tables.fragmented(catalog, files=file_count, version=version, properties=rows.MANUAL)
    sinter.changes = [newest_first]
    rows.post_ids(sinter, table, [100])
    for id_ in 6, 7, 8:
        tables.append(table, tables.simple_rows([id_]))
    rows.catch_up(sinter, table)
    rows.post_ids(sinter, table, [101])

    assert rows.held_code(sinter, table) is None

    assert ids(table) == rows.queried_ids(sinter) == [*range(2 * file_count), 6, 7, 8, 100, 101]
    assert_no_unreferenced(table)


def test_the_newest_schema_that_has_a_dropped_partition_column_gives_its_type(sinter, catalog):
    table = tables.create(catalog, {"id": LongType(), "n": IntegerType()}, {"n": ("identity", "n")}, properties=QUIET)
    table.update_schema().update_column("n", LongType()).commit()
    tables.append_twice(table, [{"n": 2**40}])
    table.update_spec().remove_field("n").commit()
    table.update_schema().delete_column("n").commit()
    sinter.changes = [lambda metadata: metadata["schemas"].sort(key=lambda schema: -schema["schema-id"])]

    sinter.compact(table)

    (partition,) = sinter.listed(f"{table_path(table)}/partitions", "partitions")
    assert (partition["partition"], partition["data-files"]) == (f"n={2**40}", 1)
