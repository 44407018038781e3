"""Short forms of scripts/soak, and proof that its judges object to what they should."""

import os
from contextlib import closing, nullcontext

import pytest

from soak.gauges import MIB, Gauges
from soak.kill_run import KillSoak
from soak.model import ABSENT, Model, row_of, rows_of
from soak.outage_run import OutageSoak

SEED = int(os.environ.get("SINTER_TEST_SEED", 1))

pytestmark = pytest.mark.filterwarnings("ignore:Merge on read is not yet supported")


def test_with_spark(unstarted, spark_jvm):
    with closing(KillSoak(unstarted, spark_jvm, SEED)) as soak:
        soak.kill_often(8)
        soak.assert_sound()


@pytest.mark.concurrent
def test_without_spark(unstarted):
    with closing(KillSoak(unstarted, None, SEED + 1)) as soak:
        soak.kill_often(4)
        soak.live_long(2)
        soak.assert_sound()


@pytest.mark.release
def test_with_outages(unstarted, postgres, s3_server):
    postgres.start()
    with closing(OutageSoak(unstarted, None, postgres, s3_server, SEED)) as soak:
        soak.run(2, longest_seconds=3)
        soak.assert_sound()


@pytest.mark.parametrize(
    ("found", "fault"),
    [
        ([(1, 7)], "1 rows lost"),
        ([(1, 7), (2, 0), (2, 0)], "1 rows doubled"),
        ([(0, 0), (1, 7), (2, 0)], "1 rows back from the dead"),
        ([(1, 0), (2, 0)], "1 rows with wrong values"),
    ],
)
def test_the_model_objects(found, fault):
    model = Model("db.t")
    for change in (model.new_rows(3), {0: ABSENT, 1: 7}):
        with model.changing(change):
            pass

    with pytest.raises(AssertionError, match=fault):
        model.check("a reader", lambda: [row_of(*row) for row in found], sees_log=True)


def test_a_posted_row_may_be_missing_from_the_table_only_until_it_has_been_seen_there():
    model = Model("db.t")
    with model.changing(change := model.new_rows(1), posted=True):
        model.check("a query", list, sees_log=True)
    model.check("an engine", list, sees_log=False)
    model.check("an engine", lambda: rows_of(change), sees_log=False)

    with pytest.raises(AssertionError, match="lost"):
        model.check("an engine", list, sees_log=False)


@pytest.mark.parametrize(("ceiling", "level"), [(25, True), (100, False)])
def test_growth_is_told_from_warming_up(ceiling, level):
    gauges = Gauges(None)
    gauges.samples["memory"] = [(50 + min(step, ceiling)) * MIB for step in range(100)]

    with nullcontext() if level else pytest.raises(AssertionError, match="still growing: memory"):
        gauges.assert_level()
