"""SIGHUP applies a good configuration whole, and nothing of a bad one."""

import pytest

from harness.server import expect
from harness.sketch import due, filled
from harness.waiting import wait_until

pytestmark = pytest.mark.concurrent

FILE_COUNT = "self-optimizing.minor.trigger.file-count"


def test_new_table_defaults_reach_known_tables_without_an_event(sinter):
    table = filled(sinter, a=3)
    assert sinter.refresh(table)["status"] == "idle"

    sinter.config["table-defaults"][FILE_COUNT] = 3
    sinter.reload()

    assert sinter.wait_for_job(wait_until(sinter.jobs, "the job")[0])["result"]["files-removed"] == 3


def test_an_unchanged_file_loads_no_table(sinter):
    table = filled(sinter, a=3)
    sinter.refresh(table)

    sinter.reload()

    sinter.refresh(table)
    assert sinter.costs().loads == 2


def test_observe_can_be_turned_off(unstarted):
    table = due(unstarted)
    unstarted.config["observe"] = True
    assert unstarted.start().refresh(table)["managed"] is False

    del unstarted.config["observe"]
    unstarted.reload()

    assert unstarted.wait_until_idle(table)["data-files"] == 1


def test_catalogs_come_and_go(unstarted, new_sinter):
    lake = new_sinter()
    table = filled(lake, a=1)
    unstarted.config["catalog"] = {"old": lake.catalog_properties}
    sinter = unstarted.start()

    sinter.config["catalog"] = {"default": lake.catalog_properties}
    sinter.reload()
    assert sinter.refresh(table)["data-files"] == 1
    expect(sinter.get("/api/v1/catalogs/old"), 404)

    sinter.config["catalog"] = {"new": lake.catalog_properties}
    sinter.reload()
    assert sinter.tables() == []


def test_a_bad_file_is_reported_and_changes_nothing(sinter):
    table = filled(sinter, a=1)
    sinter.refresh(table)

    for rest, cause in [
        ("wokers: 3", "workers"),
        ("windows: [noon]", "noon"),
        ("catalog: {lake: {type: sql}}", "uri"),
        ("table-defaults: {", "sinter.yaml"),
    ]:
        sinter.config = f"observe: true\n{rest}\n"
        log = sinter.reload()
        assert "not reloaded" in log
        assert cause in log
        assert sinter.status(table)["managed"] is True


def test_a_key_that_takes_a_restart_is_named_and_the_rest_applies(sinter):
    table = filled(sinter, a=1)

    sinter.config |= {"workers": 1, "observe": True}

    assert "workers has changed" in sinter.reload()
    assert sinter.status(table)["managed"] is False
