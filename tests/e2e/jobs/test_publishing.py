"""Automatic jobs leave the main branch where it is while a branch or a staged snapshot waits to be published."""

from contextlib import closing

import pytest

from harness import files, rows, tables
from harness.checks import assert_no_unreferenced, ids
from harness.cli import Cli
from harness.cluster import StandIn
from harness.deletes import assert_ids
from harness.sketch import Sketch, due, filled
from harness.tables import simple_rows
from harness.upkeep import MANIFESTS
from harness.waiting import wait_until

BRANCH, STAGED = "unpublished-branch", "staged-snapshot"
NO_STATEMENT_WAIT = {"sinter.compaction.quiet-period": "0s"}


def create_branch(table):
    table.refresh().manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    return table


def write_to_branch(table):
    create_branch(table).append(tables.to_arrow(table, simple_rows([100])), branch="audit")
    return table


def assert_waits(sinter, table, code):
    waiting = sinter.refresh(table).get("waiting", {})
    assert waiting.get("reason-code") == code, sinter.status(table)
    assert sinter.jobs(state="succeeded") == []
    return waiting["reason"]


def assert_goes_on(sinter, table, type_="compact"):
    sinter.notify(table)
    wait_until(lambda: sinter.jobs(type=type_, state="succeeded"), f"a job of type {type_}")
    assert files.rewrites(table)


def test_spark_can_fast_forward(sinter, spark):
    table = due(sinter).load()

    spark.sql("ALTER TABLE db.t CREATE BRANCH audit")
    assert_waits(sinter, table, BRANCH)
    spark.sql("INSERT INTO db.t.branch_audit VALUES (100, 'a', 'audited')")
    assert assert_waits(sinter, table, BRANCH).endswith(": audit")
    assert f"{BRANCH}: main has to stay" in Cli(sinter).text("explain", "db.t")
    spark.sql("CALL system.fast_forward('db.t', 'main', 'audit')")

    assert_goes_on(sinter, table)
    assert_ids(sinter, spark, [*range(12), 100])


@pytest.mark.parametrize(
    ("statement", "main_moves", "expected"),
    [
        ("DELETE FROM db.t WHERE note = 'note 12'", False, [*range(12), 13]),
        ("INSERT INTO db.t VALUES (100, 'a', 'staged')", True, [*range(14), 100, 200]),
    ],
    ids=["fast-forward", "cherry-pick"],
)
def test_spark_can_publish_a_staged_snapshot(sinter, spark, statement, main_moves, expected):
    table = due(sinter, properties={"write.wap.enabled": "true"} | NO_STATEMENT_WAIT).load()
    tables.append(table, simple_rows([12, 13]))
    spark.conf.set("spark.wap.id", "nightly")
    spark.sql(statement)
    spark.conf.unset("spark.wap.id")
    staged = max(table.refresh().snapshots(), key=lambda snapshot: snapshot.sequence_number)
    if main_moves:
        tables.append(table, simple_rows([200]))

    assert assert_waits(sinter, table, STAGED).endswith(f": {staged.snapshot_id}")
    spark.sql("CALL system.publish_changes('db.t', 'nightly')")

    assert_goes_on(sinter, table)
    assert_ids(sinter, spark, expected)


def test_a_snapshot_that_is_staged_without_an_id(sinter):
    table = due(sinter).load()

    table.append(tables.to_arrow(table, simple_rows([100])), branch=None)

    assert_waits(sinter, table, STAGED)


ENDINGS = {
    "dropped": lambda table: table.manage_snapshots().remove_branch("audit").commit(),
    "main-has-moved": lambda table: tables.append(table, simple_rows([200])),
    "too-old": lambda table: tables.set_properties(table, {"sinter.compaction.publish-wait": "1s"}),
    "max-deferral": lambda table: tables.set_properties(table, {"sinter.compaction.max-deferral": "1s"}),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_wait_ends(sinter, ending):
    table = due(sinter).load()
    assert sinter.post("/api/v1/pause").ok
    sinter.refresh(table)
    sinter.refresh(write_to_branch(table))
    assert sinter.post("/api/v1/resume").ok
    assert_waits(sinter, table, BRANCH)

    ENDINGS[ending](table)

    assert_goes_on(sinter, table)
    assert ids(table)[:12] == list(range(12))


def test_a_tag_holds_nothing_back(sinter):
    table = due(sinter).load()

    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "v1").commit()

    assert_goes_on(sinter, table)


def with_a_pile_of_manifests(server):
    table = Sketch(server, properties={"sinter.manifests.trigger.count": "3"})
    return table.append(table.written(4), manifest_each=True)


def test_a_manifest_rewrite_waits_too(sinter):
    table = write_to_branch(with_a_pile_of_manifests(sinter).load())

    assert_waits(sinter, table, BRANCH)
    assert sinter.restart().jobs() == []
    table.manage_snapshots().set_current_snapshot(ref_name="audit").commit()

    assert_goes_on(sinter, table, MANIFESTS)
    assert ids(table) == [0, 1, 2, 3, 100]


@pytest.mark.parametrize("make", [due, with_a_pile_of_manifests])
def test_a_job_that_began_before_the_branch_does_not_commit(unstarted, make):
    table = make(unstarted).load()
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)
    sinter.notify(table)
    gate.wait_until_reached()

    write_to_branch(table)
    gate.open()

    job = sinter.wait_for_job(sinter.jobs()[0])
    assert (job["state"], job["error"].endswith(": audit")) == ("cancelled", True), job
    assert_waits(sinter, table, BRANCH)
    assert table.refresh().snapshot_by_name("audit").parent_snapshot_id == table.current_snapshot().snapshot_id
    assert_no_unreferenced(table)


def test_a_spark_run_is_stopped_for_a_branch(unstarted):
    with closing(StandIn(unstarted, **{"min-plan-size": "0"})) as stand_in:
        table = due(unstarted).load()
        sinter = unstarted.start()
        sinter.notify(table)
        job = wait_until(sinter.jobs, "a job")[0]
        stand_in.wait_for_run(job)

        create_branch(table)

        job = sinter.wait_for_job(job)
        assert (job["state"], job["error"].endswith(": audit")) == ("cancelled", True), job


def test_posted_rows_and_requests_do_not_wait(sinter):
    table = write_to_branch(filled(sinter, properties={"sinter.flush.max-wait": "10ms"}, a=2).load())

    assert sinter.compact(table)["result"]["files-removed"] == 2
    table.refresh().manage_snapshots().remove_branch("audit").commit()
    rows.post_ids(sinter, write_to_branch(table), [200])
    rows.wait_until_flushed(sinter)

    assert ids(table) == [0, 1, 200]
