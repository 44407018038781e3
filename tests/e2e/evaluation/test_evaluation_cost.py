"""An evaluation takes the cheapest step that can settle it."""

import pytest

from harness.server import Costs
from harness.sketch import HOUR, MIB, Sketch, imagined
from harness.tables import TRIGGER_FILE_COUNT

OUTCOMES = ("cached", "gated", "scanned")


@pytest.fixture
def sinter(unstarted):
    unstarted.flags.append("--observe")
    return unstarted.start()


def evaluate(sinter, table):
    """The table's status after a refresh, the step that settled it, and the cost."""

    def outcomes():
        return {outcome: sinter.metric("sinter_evaluations_total", outcome=outcome) for outcome in OUTCOMES}

    costs, before = sinter.costs(), outcomes()
    status = sinter.refresh(table)
    (step,) = (outcome for outcome, count in outcomes().items() if count != before[outcome])
    return status, step, (sinter.costs() - costs)._replace(checks=0)


def test_one_append_to_a_thousand_manifests_reads_at_most_one(sinter):
    table = Sketch(sinter).append(imagined([128 * MIB] * 1000), manifest_each=True)
    assert evaluate(sinter, table)[2].manifests == 1000

    status, step, cost = evaluate(sinter, table.append(imagined([MIB])))
    assert (status["data-files"], step, cost) == (1001, "gated", Costs(loads=1))

    # The scan also has to read the manifest that the gate passed over.
    status, step, cost = evaluate(sinter, table.append(imagined([128 * MIB])))
    assert (status["data-files"], step, cost) == (1002, "scanned", Costs(loads=1, manifest_lists=1, manifests=2))

    status, step, cost = evaluate(sinter, table.append(imagined([MIB] * TRIGGER_FILE_COUNT)))
    assert (status["evaluation"]["needed"], cost) == (True, Costs(loads=1, manifest_lists=1, manifests=1))


def test_the_cache_drops_what_has_left_a_table_and_nothing_else(sinter):
    busy = Sketch(sinter, "db.busy").append(imagined([MIB] * 20), manifest_each=True)
    quiet = Sketch(sinter, "db.quiet").append(imagined([128 * MIB] * 20), manifest_each=True)
    sinter.refresh(quiet)
    sinter.refresh(busy)
    held = [sinter.metric("sinter_memory_budget_bytes", use="cache")]

    for _ in range(10):
        sinter.refresh(busy.commit(imagined([MIB] * 20), busy.live).publish())
        held.append(sinter.metric("sinter_memory_budget_bytes", use="cache"))

    assert held[-1] < held[1] + 100 < held[0]
    assert evaluate(sinter, quiet.append(imagined([128 * MIB])))[2] == Costs(loads=1, manifest_lists=1, manifests=1)


def test_the_gate_reads_nothing_until_a_trigger_could_be_met(sinter):
    table = Sketch(sinter).append(imagined([MIB]))
    sinter.refresh(table)

    for count in range(2, TRIGGER_FILE_COUNT):
        status, step, cost = evaluate(sinter, table.append(imagined([MIB])))
        assert (status["data-files"], status["bytes"], step, cost) == (count, count * MIB, "gated", Costs(loads=1))
        assert status["evaluation"]["next-at"]

    status, step, _ = evaluate(sinter, table.append(imagined([MIB])))
    assert (status["evaluation"]["reason-code"], step) == ("file-count", "scanned")


def test_the_gate_goes_by_the_fullest_partition_and_not_by_the_average(sinter):
    healthy = [file for part in range(100) for file in imagined([128 * MIB], str(part))]
    table = Sketch(sinter).append(healthy + imagined([MIB] * (TRIGGER_FILE_COUNT - 1), "busy"))
    assert not sinter.refresh(table)["evaluation"]["needed"]

    status = sinter.refresh(table.append(imagined([MIB], "busy")))

    assert status["evaluation"]["pending-partitions"] == 1
    assert "part=busy" in status["evaluation"]["reason"]


def with_wrong_total(table):
    table.commit(imagined([MIB])).snapshots[table.head]["summary"]["total-data-files"] = "7"


def with_gap_in_history(table):
    gone = table.commit(imagined([MIB])).head
    del table.commit(imagined([MIB])).snapshots[gone]


def with_new_setting(table):
    table.commit(imagined([MIB])).properties["self-optimizing.fragment-ratio"] = "4"


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda table: table.commit(imagined([MIB]), table.live), id="overwrite"),
        pytest.param(lambda table: table.commit(imagined([MIB]), counters=False), id="no-counters"),
        pytest.param(lambda table: table.commit(imagined([MIB]), age_seconds=2 * HOUR), id="interval-due"),
        with_wrong_total,
        with_gap_in_history,
        with_new_setting,
    ],
)
def test_the_gate_trusts_only_a_whole_chain_of_appends(sinter, change):
    table = Sketch(sinter).append(imagined([MIB]))
    sinter.refresh(table)
    change(table)

    status, step, _ = evaluate(sinter, table.publish())

    assert (status["data-files"], step) == (len(table.live), "scanned")


def test_an_evaluation_is_reused_after_a_restart(sinter):
    pending = Sketch(sinter, "db.pending").append(imagined([MIB] * 20, "a") + imagined([MIB] * 15, "b"))
    idle = Sketch(sinter, "db.idle").append(imagined([MIB] * 2))
    for table in (pending, idle):
        sinter.refresh(table)
    before = sinter.tables()

    assert sinter.restart().tables() == before
    assert sinter.costs().loads == 0

    status, step, cost = evaluate(sinter, pending)
    assert (status["evaluation"]["pending-partitions"], step, cost) == (2, "cached", Costs(loads=1))
    assert evaluate(sinter, idle.append(imagined([MIB])))[1:] == ("gated", Costs(loads=1))


def test_only_a_property_that_is_a_setting_makes_a_new_evaluation(sinter):
    table = Sketch(sinter).append(imagined([MIB] * 3))
    sinter.refresh(table)

    table.properties["comment"] = "new"
    assert evaluate(sinter, table.publish())[1] == "cached"

    table.properties["self-optimizing.minor.trigger.file-count"] = "3"
    status, step, cost = evaluate(sinter, table.publish())
    assert (status["evaluation"]["needed"], step, cost.manifests) == (True, "scanned", 0)


def test_a_job_after_a_restart_takes_the_stored_pending_partitions(sinter):
    table = Sketch(sinter)
    table.append(table.written(TRIGGER_FILE_COUNT))
    assert sinter.refresh(table)["status"] == "pending"
    sinter.flags.remove("--observe")
    gate = sinter.gate("job.planned")

    sinter.restart(gate.fault)

    gate.wait_until_reached()
    assert sinter.metric("sinter_evaluations_total", outcome="scanned") == 0
    assert sinter.costs().manifests == 1
