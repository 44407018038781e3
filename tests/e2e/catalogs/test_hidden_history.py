"""REST catalogs that show only a table's current snapshot, as Nessie does."""

import json

import pytest

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.proxy import answer
from harness.rest import amend
from harness.upkeep import EVERYTHING, EXPIRE, ORPHANS, QUIET, failure, reachable, rewritten

TABLE = r"/tables/t$"
NESSIE_HASH = 8 * "0123abcd"
MERGING = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "1"}


def only_current(reply):
    metadata = reply["metadata"]
    current = metadata.get("current-snapshot-id")
    for key in "snapshots", "snapshot-log":
        metadata[key] = [item for item in metadata.get(key, []) if item["snapshot-id"] == current]


def without_parent(reply):
    only_current(reply)
    for snapshot in reply["metadata"]["snapshots"]:
        snapshot.pop("parent-snapshot-id", None)


def as_nessie(reply):
    without_parent(reply)
    reply["metadata"]["properties"]["nessie.commit.id"] = NESSIE_HASH


def resent_then_overtaken(table, refusal=None):
    """The commit lands, a gateway sends it again and passes on the refusal, and another writer commits."""

    def action(request, forward):
        forward()
        reply = (refusal or (lambda _, again: again()))(request, forward)
        tables.append(table.refresh(), tables.simple_rows([9]))
        return reply

    return action


def assert_whole(table):
    assert reachable(table) <= set(map(str, files.on_disk(table)))


@pytest.mark.parametrize("refusal", [None, answer(429), answer(403)], ids=["409", "429", "403"])
def test_a_commit_that_landed_is_found_by_its_manifest(rest_lake, refusal):
    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    rest_lake.proxy.on("GET", TABLE, amend(only_current))
    rest_lake.proxy.on("POST", TABLE, resent_then_overtaken(table, refusal), times=1)

    rest_lake.sinter.start().compact(table)

    assert (ids(table), len(files.data_files(table))) == ([*range(6), 9], 2)
    assert_whole(table)


@pytest.mark.parametrize("version", [1, 2])
def test_a_success_is_believed_where_the_next_commit_leaves_no_trace_of_it(rest_lake, version):
    def then_overwritten(request, forward):
        response = amend(as_nessie)(request, forward)
        table.refresh().overwrite(tables.to_arrow(table, tables.simple_rows([9])))
        return response

    table = tables.fragmented(rest_lake.catalog, version=version, properties=QUIET)
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    rest_lake.proxy.on("POST", TABLE, then_overwritten)

    job = rest_lake.sinter.start().compact(table)

    assert job["result"]["snapshot-ids"] == [str(table.snapshots()[3].snapshot_id)]
    assert_whole(table)


def test_a_success_is_not_believed_where_the_table_disproves_it(rest_lake):
    def dropped(request, forward):
        snapshot = json.loads(request.body)["updates"][0]["snapshot"]
        metadata = {"current-snapshot-id": snapshot["snapshot-id"], "snapshots": [snapshot]}
        return answer(200, json.dumps({"metadata": metadata}))(request, forward)

    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    rest_lake.proxy.on("POST", TABLE, dropped, times=1)

    rest_lake.sinter.start().compact(table)

    assert (ids(table), len(files.data_files(table))) == (list(range(6)), 1)


@pytest.mark.parametrize("version", [1, 2])
def test_nothing_is_deleted_while_the_outcome_is_not_proven(rest_lake, version):
    table = tables.fragmented(rest_lake.catalog, version=version, properties=QUIET | MERGING)
    tables.append_twice(table, [{"part": "a", "note": "more"}])
    table.delete("note = 'more'")
    tables.set_properties(table, {"commit.manifest-merge.enabled": "false"})
    tables.append(table, tables.simple_rows([7]))
    tables.set_properties(table, MERGING)
    rest_lake.proxy.on("GET", TABLE, amend(only_current))
    rest_lake.proxy.on("POST", TABLE, resent_then_overtaken(table), times=1)
    sinter = rest_lake.sinter.start()

    assert "it is not known whether" in failure(sinter, table, "compact")

    assert ids(table) == [*range(6), 7, 9]
    assert_whole(table)


@pytest.mark.parametrize("version", [1, 2])
def test_a_first_flush_is_kept_where_parents_are_hidden_too(rest_lake, version):
    table = rows.create(rest_lake.catalog, version=version, properties=MERGING)
    rest_lake.proxy.on("GET", TABLE, amend(without_parent))
    rest_lake.proxy.on("POST", TABLE, resent_then_overtaken(table), times=1)
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, table, [1, 2])

    rows.flush(sinter, table)

    assert ids(table) == [1, 2, 9]
    assert_whole(table)


@pytest.mark.parametrize("status", [409, 429, 404])
def test_a_refusal_while_the_first_send_is_still_under_way(rest_lake, status):
    def first_send_lands(request, forward):
        first = rest_lake.proxy.seen("POST")[0]
        if len(rest_lake.proxy.seen("GET", TABLE)) == loads_at_refusal[0]:
            return answer(status)(request, forward)
        rest_lake.sinter.http.post(rest_lake.proxy.upstream + first.target, json=json.loads(first.body))
        return forward()

    def refuse(request, forward):
        loads_at_refusal.append(len(rest_lake.proxy.seen("GET", TABLE)))
        return answer(status)(request, forward)

    table, loads_at_refusal = tables.fragmented(rest_lake.catalog, properties=QUIET), []
    rest_lake.proxy.on("POST", TABLE, refuse, times=1)
    rest_lake.proxy.on("POST", TABLE, first_send_lands)

    rest_lake.sinter.start().compact(table)

    assert (ids(table), len(files.data_files(table))) == (list(range(6)), 1)
    assert_whole(table)


def test_a_race_that_is_really_lost_is_still_tried_again(rest_lake):
    def overtaken(request, forward):
        for id_ in 8, 9:
            tables.append(table, tables.simple_rows([id_]))
        return forward()

    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    rest_lake.proxy.on("GET", TABLE, amend(only_current))
    rest_lake.proxy.on("POST", TABLE, overtaken, times=1)

    rest_lake.sinter.start().compact(table)

    assert (ids(table), len(files.data_files(table))) == ([*range(6), 8, 9], 3)
    assert_no_unreferenced(table)


def test_a_commit_that_a_reset_of_nessies_branch_has_hidden_keeps_its_files(rest_lake):
    table = tables.fragmented(rest_lake.catalog, properties=QUIET)
    before = table.metadata_location
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    gate = rest_lake.sinter.gate("job.started")
    job = rest_lake.sinter.start(["catalog.committed=kill", gate.fault]).submit(table)
    gate.open()
    rest_lake.sinter.wait_until_killed()
    on_other_branch = reachable(table)
    rest_lake.catalog.drop_table("db.t")
    table = rest_lake.catalog.register_table("db.t", before)
    tables.append(table, tables.simple_rows([6]))

    assert rest_lake.sinter.start().wait_for_job(job)["state"] == "succeeded"

    assert ids(table) == list(range(7))
    assert on_other_branch <= set(map(str, files.on_disk(table)))


@pytest.mark.parametrize("landed", [False, True], ids=["lost", "landed"])
def test_on_nessie_a_job_goes_on_where_the_outcome_leaves_no_trace(rest_lake, landed):
    def overtaken(request, forward):
        if landed:
            forward()
        for id_ in 6, 7:
            tables.append(table.refresh(), tables.simple_rows([id_]))
        return forward()

    table = tables.fragmented(rest_lake.catalog, properties=QUIET | MERGING)
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    rest_lake.proxy.on("POST", TABLE, overtaken, times=1)

    rest_lake.sinter.start().compact(table)

    assert ids(table) == list(range(8))
    assert len(files.data_files(table)) <= 3
    assert_whole(table)


def nessie_config(old):
    """An old Nessie lists no HEAD among its endpoints."""

    def change(reply):
        reply["overrides"]["nessie.is-nessie-catalog"] = "true"
        reply["endpoints"] = [item for item in reply["endpoints"] if not (old and item.startswith("HEAD "))]

    return amend(change)


def test_an_old_nessie_must_have_a_tables_first_snapshot_from_another_writer(rest_lake):
    """It would let a writer that loaded the empty table undo the flush."""
    table = rows.create(rest_lake.catalog)
    rest_lake.proxy.on("GET", "/config", nessie_config(old=True))
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    sinter = rest_lake.sinter.start()

    assert "upgrade Nessie" in rows.refusal(rows.send(sinter, table, tables.simple_rows([1])), 409, "TableBlocked")

    tables.append(table, tables.simple_rows([2]))
    rows.post_ids(sinter, table, [3])
    rows.flush(sinter, table)
    assert ids(table) == [2, 3]


def test_rows_for_an_empty_table_wait_for_an_upgrade_of_nessie(rest_lake):
    def reload_with(action):
        rest_lake.proxy.heal()
        rest_lake.proxy.on("GET", "/config", action)
        sinter.reload()

    table = rows.create(rest_lake.catalog)
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, table, [1])

    reload_with(nessie_config(old=True))
    assert rows.held_code(sinter, table) == "table-blocked"
    assert rows.queried_ids(sinter) == [1]
    assert not rest_lake.proxy.seen("POST")

    reload_with(nessie_config(old=False))
    assert rows.held_code(sinter, table) is None
    assert ids(table) == [1]


def test_a_commit_to_nessie_names_no_schema(rest_lake):
    """Nessie would make that schema the current one, and so undo a change made since the load."""
    table = rows.create(rest_lake.catalog)
    rest_lake.proxy.on("GET", TABLE, amend(as_nessie))
    sinter = rest_lake.sinter.start()
    rows.post_ids(sinter, table, [1])

    rows.flush(sinter, table)

    assert (ids(table), table.current_snapshot().schema_id) == ([1], None)


HIDING = {
    "snapshots": (TABLE, only_current, "hides the snapshot"),
    "a tag": (TABLE, lambda reply: reply["metadata"]["refs"].pop("kept"), "hides the branch or tag kept"),
    "by its config": (
        "/config",
        lambda reply: reply["overrides"].update({"nessie.is-nessie-catalog": "true"}),
        "Nessie",
    ),
    "by the table": (TABLE, lambda reply: reply["metadata"]["properties"].update({"nessie.commit.id": "1"}), "Nessie"),
}


@pytest.mark.parametrize(("pattern", "change", "words"), HIDING.values(), ids=HIDING)
def test_jobs_that_delete_refuse_such_a_catalog(rest_lake, disk, pattern, change, words):
    table = rewritten(rest_lake.catalog, properties={"sinter.expire.rest-delay": "0s"})
    table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "kept").commit()
    disk.age(table)
    before = disk.files(table)
    rest_lake.proxy.on("GET", pattern, amend(change))
    sinter = rest_lake.sinter.start()

    assert words in failure(sinter, table, EXPIRE, **EVERYTHING)
    assert words in failure(sinter, table, ORPHANS, force=True)

    assert disk.files(table) == before
