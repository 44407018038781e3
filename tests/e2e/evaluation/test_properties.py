"""What each table property does to the verdict, and to the jobs that follow."""

import uuid

import pytest

from harness import files, tables
from harness.checks import assert_blocked, ids
from harness.server import Sinter
from harness.sketch import HOUR, KIB, MIB, MINUTE, Sketch, due, filled, imagined
from harness.waiting import wait_until

ENABLED = "self-optimizing.enabled"
TARGET = "self-optimizing.target-size"
FRAGMENT_RATIO = "self-optimizing.fragment-ratio"
MIN_RATIO = "self-optimizing.min-target-size-ratio"
FILE_COUNT = "self-optimizing.minor.trigger.file-count"
INTERVAL = "self-optimizing.minor.trigger.interval"
DUPLICATE_RATIO = "self-optimizing.major.trigger.duplicate-ratio"
FULL_INTERVAL = "self-optimizing.full.trigger.interval"
MAX_FILES = "self-optimizing.max-file-count"
PLAN_INTERVAL = "self-optimizing.min-plan-interval"
FILTER = "self-optimizing.filter"
TOLERANCE = "self-optimizing.evaluation.file-size.mse-tolerance"
FALLBACK = "self-optimizing.evaluation.fallback-interval"
QUIET = "sinter.compaction.quiet-period"
DEFERRAL = "sinter.compaction.max-deferral"
ICEBERG_TARGET = "write.target-file-size-bytes"

TRIGGERS = {"file-count", "undersized", "interval", "full-interval"}
DOZEN = [MIB] * 12

# Properties, file sizes by the age of their commit, and the reason code.
VERDICTS = [
    ({}, {0: [MIB] * 11}, "below-file-count"),
    ({}, {0: DOZEN}, "file-count"),
    ({}, {0: [10 * KIB] * 11 + [MIB] * 11}, "below-file-count"),
    ({}, {0: [100 * MIB] * 50}, "below-file-count"),
    ({ENABLED: "false"}, {0: DOZEN}, "disabled"),
    ({FILE_COUNT: "3"}, {0: [MIB] * 3}, "file-count"),
    ({FILE_COUNT: "1"}, {0: [MIB]}, "below-file-count"),
    ({TARGET: "8MB"}, {0: [MIB] * 7}, "below-file-count"),
    ({TARGET: "8MB"}, {0: [MIB] * 8}, "undersized"),
    ({ICEBERG_TARGET: str(8 * MIB)}, {0: [MIB] * 8}, "undersized"),
    ({ICEBERG_TARGET: str(8 * MIB), TARGET: "64MB"}, {0: [MIB] * 8}, "below-file-count"),
    ({FRAGMENT_RATIO: "128"}, {0: DOZEN}, "file-count"),
    ({FRAGMENT_RATIO: "129"}, {0: DOZEN}, "below-file-count"),
    ({}, {0: [64 * MIB] * 2}, "undersized"),
    ({MIN_RATIO: "0.5"}, {0: [64 * MIB] * 2}, "below-file-count"),
    ({}, {2 * HOUR: [MIB], 0: [MIB]}, "interval"),
    ({}, {2 * HOUR: [MIB]}, "below-file-count"),
    ({}, {2 * HOUR: [10 * MIB, MIB]}, "below-file-count"),
    ({INTERVAL: "10800000"}, {2 * HOUR: [MIB] * 2}, "below-file-count"),
    ({INTERVAL: "-1"}, {2 * HOUR: [MIB] * 2}, "below-file-count"),
    ({FULL_INTERVAL: "1h"}, {2 * HOUR: [50 * MIB, MIB]}, "full-interval"),
    ({FULL_INTERVAL: "3h"}, {2 * HOUR: [50 * MIB, MIB]}, "below-file-count"),
    ({FULL_INTERVAL: "1h"}, {2 * HOUR: [128 * MIB, MIB]}, "below-file-count"),
    ({TOLERANCE: "95MB"}, {0: DOZEN}, "file-count"),
    ({TOLERANCE: "96MB"}, {0: DOZEN}, "within-tolerance"),
    ({FILTER: "part = 'a'"}, {0: DOZEN}, "file-count"),
    ({FILTER: "part = 'b'"}, {0: DOZEN}, "below-file-count"),
    ({DUPLICATE_RATIO: "0.5"}, {0: DOZEN}, "file-count"),
    ({QUIET: "10min"}, {20 * MINUTE: DOZEN}, "file-count"),
    ({QUIET: "10min"}, {20 * MINUTE: DOZEN, 0: [128 * MIB]}, "quiet-period"),
    ({QUIET: "10min"}, {7 * HOUR: DOZEN, 0: [MIB]}, "file-count"),
    ({QUIET: "10min", DEFERRAL: "8h"}, {7 * HOUR: DOZEN, 0: [MIB]}, "quiet-period"),
    ({QUIET: "10min", DEFERRAL: "off"}, {70 * HOUR: DOZEN, 0: [MIB]}, "quiet-period"),
]

BAD_VALUES = {
    ENABLED: "yes please",
    TARGET: "12",
    FRAGMENT_RATIO: "0",
    MIN_RATIO: "1.5",
    FILE_COUNT: "many",
    INTERVAL: "soon",
    DUPLICATE_RATIO: "-0.1",
    FULL_INTERVAL: "1 fortnight",
    MAX_FILES: "1",
    PLAN_INTERVAL: "-5",
    FILTER: "note = 'not a partition column'",
    TOLERANCE: "small",
    FALLBACK: "1x",
    QUIET: "30",
    DEFERRAL: "30",
}


@pytest.fixture(scope="module")
def observer(tmp_path_factory):
    server = Sinter(tmp_path_factory.mktemp("observer"))
    server.flags.append("--observe")
    yield server.start()
    server.close()


def new_table(server, properties):
    return Sketch(server, f"db.t{uuid.uuid4().hex}", properties)


@pytest.mark.parametrize(("properties", "commits", "code"), VERDICTS)
def test_the_verdict(observer, properties, commits, code):
    table = new_table(observer, properties)
    for age, sizes in commits.items():
        table.commit(imagined(sizes), age_seconds=age)

    evaluation = observer.refresh(table.publish())["evaluation"]

    assert (evaluation["reason-code"], evaluation["needed"]) == (code, code in TRIGGERS), evaluation
    assert code == "disabled" or any(map(str.isdigit, evaluation["reason"]))


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_bad_value_blocks_the_table_and_is_named(observer, name):
    table = new_table(observer, {name: BAD_VALUES[name]}).append(imagined(DOZEN))

    assert_blocked(observer.refresh(table), "bad-property", name)


def test_a_quiet_period_holds_only_the_partition_that_is_written_to(observer):
    table = new_table(observer, {QUIET: "10min"})
    table.commit(imagined(DOZEN, "a") + imagined(DOZEN, "b"), age_seconds=20 * MINUTE)

    evaluation = observer.refresh(table.append(imagined([MIB], "a")))["evaluation"]

    assert evaluation["pending-partitions"] == 1
    assert "part=b" in evaluation["reason"]


def test_health_falls_with_the_share_of_needless_files(observer):
    layouts = [[128 * MIB] * 100, [128 * MIB] * 100 + [MIB] * 20, [KIB] * 1000]

    best, middle, worst = (observer.refresh(new_table(observer, {}).append(imagined(s)))["health"] for s in layouts)

    assert 100 == best > middle > worst >= 0


@pytest.mark.parametrize("properties", [{QUIET: "500ms"}, {QUIET: "1h", DEFERRAL: "500ms"}], ids=["quiet", "deferral"])
def test_a_timer_ends_the_wait_for_quiet(sinter, properties):
    table = due(sinter, properties=properties)

    sinter.notify(table, table.head)

    (rewrite,) = wait_until(lambda: files.rewrites(table.load()), "the rewrite")
    assert rewrite["timestamp-ms"] >= table.snapshots[table.head]["timestamp-ms"] + 500


def test_a_job_takes_at_most_max_file_count(sinter):
    table = filled(sinter, properties={MAX_FILES: "5", FILE_COUNT: "4"}, a=13)

    sinter.notify(table)

    assert sinter.wait_until_idle(table)["data-files"] == 1
    assert [job["result"]["files-removed"] for job in sinter.jobs()] == [5, 5, 5]
    assert ids(table.load()) == list(range(13))


def test_the_first_plan_starts_at_once_and_the_next_waits_for_min_plan_interval(sinter):
    table = filled(sinter, properties={PLAN_INTERVAL: "1h", FILE_COUNT: "2"}, a=2).load()
    sinter.notify(table)
    sinter.wait_until_idle(table)
    tables.append(table.refresh(), tables.simple_rows([2]))

    for status in (sinter.refresh(table), sinter.restart().status(table)):
        assert (status["status"], status["waiting"]["reason-code"]) == ("pending", "min-plan-interval")
    assert len(sinter.jobs()) == 1

    tables.set_properties(table, {PLAN_INTERVAL: "1"})
    sinter.notify(table)
    assert sinter.wait_until_idle(table)["data-files"] == 1


def test_the_filter_confines_automatic_and_requested_jobs(sinter):
    table = filled(sinter, properties={FILTER: "part <> 'b'", FILE_COUNT: "2"}, a=2, b=2)
    outside = {file.path for file in table.live if file.part == "b"}

    sinter.notify(table)
    assert sinter.wait_until_idle(table)["data-files"] == 3
    assert sinter.compact(table, full=True)["result"]["files-removed"] == 1

    assert files.data_paths(table.load()) > outside


def test_the_full_interval_rewrites_large_files_too_and_only_once(sinter):
    table = Sketch(sinter, properties={FULL_INTERVAL: "1h", TARGET: "32KB"})
    (large,) = table.written(1, rows=3000)
    assert large.size > 24 * KIB
    table.append([large, *table.written(2)], age_seconds=2 * HOUR)

    sinter.notify(table)

    sinter.wait_until_idle(table)
    assert [job["result"]["files-removed"] for job in sinter.jobs()] == [3]
    assert ids(table.load()) == list(range(table.row_count))
