"""REST catalogs whose refusals of a commit do not mean what their status codes say."""

import json

import pytest

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.rest import iceberg_error
from harness.upkeep import MANIFESTS, QUIET, failure, run

TABLE = r"/tables/t$"
BAD_REQUEST = iceberg_error(400, "InvalidTableUpdate")


def stale_after(interfere):
    """Lakekeeper answers 409 only where a requirement fails, and 400 to an update that no longer applies."""

    def action(request, forward):
        interfere()
        assert forward().status != 200
        return BAD_REQUEST(request, forward)

    return action


@pytest.mark.parametrize("kind", ["compact", "flush", MANIFESTS])
def test_a_commit_whose_sequence_number_another_branch_took_is_rebased(rest_lake, kind):
    def write_to_branch():
        table.append(tables.to_arrow(table, tables.simple_rows([9])), branch="audit")

    table = tables.fragmented(rest_lake.catalog, properties=QUIET | rows.MANUAL)
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    rest_lake.proxy.on("POST", TABLE, stale_after(write_to_branch), times=1)
    sinter = rest_lake.sinter.start()

    if kind == "flush":
        rows.post_ids(sinter, table, [6])
        job = rows.flush(sinter, table)
    else:
        job = run(sinter, table, kind)

    assert job["result"]["snapshot-ids"] == [str(table.refresh().current_snapshot().snapshot_id)]
    assert ids(table) == list(range(7 if kind == "flush" else 6))
    assert len(rest_lake.proxy.seen("POST")) == 2
    assert_no_unreferenced(table)


def test_a_commit_without_row_ids_is_rebased_after_an_upgrade(rest_lake, rest_server):
    def upgrade():
        commit = {"requirements": [], "updates": [{"action": "upgrade-format-version", "format-version": 3}]}
        assert sinter.http.post(f"{rest_server.url}/v1/namespaces/db/tables/t", json=commit).ok

    table = tables.fragmented(rest_lake.catalog, properties=QUIET | rows.MANUAL)
    rest_lake.proxy.on("POST", TABLE, stale_after(upgrade), times=1)
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, table, [6])

    rows.flush(sinter, table)

    sent = [json.loads(request.body)["updates"][0]["snapshot"] for request in rest_lake.proxy.seen("POST")]
    assert [snapshot.get("first-row-id") for snapshot in sent] == [None, 0]
    assert ids(table) == list(range(7))


def test_a_commit_that_is_bad_on_the_new_head_too_fails(rest_lake):
    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    rest_lake.proxy.on("POST", TABLE, stale_after(lambda: tables.append(table, tables.simple_rows([6]))), times=1)
    rest_lake.proxy.on("POST", TABLE, BAD_REQUEST)

    assert "400 InvalidTableUpdate" in failure(rest_lake.sinter.start(), table, "compact")

    assert len(rest_lake.proxy.seen("POST")) == 2
    assert_no_unreferenced(table)


def test_a_400_that_says_the_outcome_is_unknown_is_no_refusal(rest_lake):
    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    rest_lake.proxy.on("POST", TABLE, iceberg_error(400, "CommitStateUnknownException"), times=1)

    rest_lake.sinter.start().compact(table)

    first, second = rest_lake.proxy.seen("POST")
    assert first.body == second.body
    assert (ids(table), len(files.data_files(table))) == (list(range(6)), 1)
