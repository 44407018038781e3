"""Nessie's branches, tags and earlier commits use files that a table's metadata does not show."""

import pytest

from harness import iceberg, rows, tables
from harness.checks import ids
from harness.upkeep import EVERYTHING, EXPIRE, MANIFESTS, ORPHANS, QUIET, failure, run
from harness.waiting import wait_until


def keys_of(nessie, table):
    return set(nessie.bucket.keys(nessie.bucket.key(table.location())))


def ids_at(nessie, ref):
    return iceberg.ids(nessie.client(ref).load_table("db.t"))


def with_hidden_files(nessie, catalog, properties):
    """Returns the table, and the ids at each place in Nessie. Only `main` shows in the table's metadata."""
    table = tables.fragmented(catalog, properties=rows.MANUAL | properties)
    earlier = f"main@{nessie.hash_of('main')}"
    nessie.fork_main("kept", "TAG")
    nessie.fork_main("dev")
    tables.append(nessie.client("dev").load_table("db.t"), tables.simple_rows([6]))
    table.delete("id < 2")
    return table, {earlier: list(range(6)), "kept": list(range(6)), "dev": list(range(7))}


@pytest.mark.parametrize("properties", [{}, {"gc.enabled": "true"}], ids=["as Nessie sets it", "gc.enabled"])
def test_no_job_deletes_a_file(sinter, catalog, nessie, properties):
    table, hidden = with_hidden_files(nessie, catalog, properties)
    before = keys_of(nessie, table)

    rows.post_ids(sinter, table, [7])
    rows.flush(sinter, table)
    run(sinter, table, MANIFESTS)
    sinter.compact(table)
    for type_, request in (EXPIRE, EVERYTHING), (ORPHANS, {"force": True}):
        assert ("Nessie" if properties else "gc.enabled") in failure(sinter, table, type_, **request)

    assert ids(table) == [2, 3, 4, 5, 7]
    assert before <= keys_of(nessie, table)
    assert {ref: ids_at(nessie, ref) for ref in hidden} == hidden


def test_nor_does_automatic_housekeeping(unstarted, catalog, nessie):
    table, _ = with_hidden_files(nessie, catalog, {"gc.enabled": "true"})
    before = keys_of(nessie, table)
    unstarted.config["table-defaults"] |= {"table-expire.enabled": "true", "clean-orphan-file.enabled": "true"}
    sinter = unstarted.start()

    sinter.notify(table)

    (job, *_) = wait_until(lambda: sinter.jobs(type=ORPHANS, state="failed"), "orphan removal to refuse")
    assert "Nessie" in job["error"]
    assert keys_of(nessie, table) == before


@pytest.mark.parametrize("kind", ["compact", "flush"])
def test_recovery_keeps_a_commit_that_only_another_branch_still_has(unstarted, catalog, nessie, kind):
    table = tables.fragmented(catalog, properties=QUIET | rows.MANUAL)
    before = nessie.hash_of("main")
    gate = unstarted.gate("job.started")
    sinter = unstarted.start(["catalog.committed=kill", gate.fault])
    rows.post_ids(sinter, table, [6])
    job = sinter.submit(table) if kind == "compact" else rows.start_flush(sinter, table)
    gate.open()
    sinter.wait_until_killed()
    committed = ids(table)
    nessie.fork_main("rescued")
    nessie.reset_main(before)
    tables.append(table.refresh(), tables.simple_rows([7]))

    assert sinter.start().wait_for_job(job)["state"] == "succeeded"

    assert ids_at(nessie, "rescued") == committed
    assert rows.queried_ids(sinter) == list(range(8))


def test_a_purge_through_sinter_deletes_nothing(unstarted, catalog, nessie):
    table, hidden = with_hidden_files(nessie, catalog, {})
    before = keys_of(nessie, table)
    unstarted.config["catalog"]["default"]["forward"] = True

    iceberg.client(unstarted.start()).purge_table("db.t")

    assert catalog.list_tables("db") == []
    assert keys_of(nessie, table) == before
    assert {ref: ids_at(nessie, ref) for ref in hidden} == hidden
