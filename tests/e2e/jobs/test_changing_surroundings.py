"""Tables, settings, catalogs and folders that are not as they were, or not as usual."""

import os
import random
import shutil

import pytest
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import BinaryType, LongType, StringType

from harness import files, tables
from harness.server import expect, table_path
from harness.waiting import wait_until

OFF = {"self-optimizing.enabled": "false"}


def test_outputs_take_the_group_of_a_shared_warehouse(unstarted, catalog):
    groups = [4242] if os.geteuid() == 0 else [*sorted(set(os.getgroups()) - {os.getegid()}), os.getegid()]
    unstarted.warehouse.mkdir(exist_ok=True)
    os.chown(unstarted.warehouse, -1, groups[0])
    unstarted.warehouse.chmod(0o2770)
    table = tables.fragmented(catalog)

    unstarted.start().compact(table)

    assert [tables.local(file.file_path).stat().st_gid for file in files.data_files(table)] == groups[:1]


@pytest.mark.parametrize("known", [False, True], ids=["unknown", "blocked"])
def test_the_pause_of_an_unreadable_table_outlasts_its_repair(sinter, catalog, known):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT)
    path = tables.local(table.metadata_location)
    content = path.read_bytes()
    path.write_bytes(content[:100])
    if known:
        assert sinter.refresh(table)["health"] == 0

    assert expect(sinter.post(f"{table_path(table)}/pause"), 200)["paused"]
    path.write_bytes(content)

    assert sinter.restart().refresh(table)["waiting"]["reason-code"] == "paused"
    assert not expect(sinter.post(f"{table_path(table)}/resume"), 200)["paused"]
    assert sinter.wait_until_idle(table)["data-files"] == 1


@pytest.mark.parametrize("change", [OFF, {"self-optimizing.filter": "part = 'none'"}], ids=["off", "filter"])
def test_an_automatic_job_follows_the_settings_between_batches(unstarted, catalog, change):
    properties = {"self-optimizing.minor.trigger.file-count": "2"}
    table = tables.create(catalog, partition=tables.BY_PART, properties=properties)
    tables.append_twice(table, [{"part": f"p{index}"} for index in range(101)])
    gate = unstarted.gate("job.committed", 1)
    unstarted.start(gate.fault).notify(table)
    gate.wait_until_reached()

    tables.set_properties(table.refresh(), change)
    gate.open()

    assert unstarted.wait_for_job(unstarted.jobs()[0])["state"] == "succeeded"
    assert len(files.rewrites(table)) == 1


def test_a_queued_job_does_not_run_on_a_namesake(unstarted, catalog):
    unstarted.config["workers"] = 1
    gate = unstarted.gate("job.planned", 1)
    sinter = unstarted.start(gate.fault)
    sinter.submit(tables.fragmented(catalog, name="db.ahead"))
    gate.wait_until_reached()
    job = sinter.submit(tables.fragmented(catalog), full=True)

    catalog.rename_table("db.t", "db.old")
    namesake = tables.fragmented(catalog)
    gate.open()

    assert sinter.wait_for_job(job)["state"] == "failed"
    assert files.rewrites(namesake) == []


def test_a_partition_that_cannot_be_merged_does_not_hold_up_the_others(sinter, catalog):
    columns = {"id": LongType(), "part": StringType(), "noise": BinaryType()}
    table = tables.create(catalog, columns, partition=tables.BY_PART, properties={"self-optimizing.target-size": "1MB"})
    with table.update_sort_order() as update:  # A splice would put both wide rows in one file.
        update.asc("id", IdentityTransform())
    for id_ in range(2):
        tables.append(table, [{"id": id_, "part": "wide", "noise": random.Random(id_).randbytes(700_000)}])
    for id_ in range(tables.TRIGGER_FILE_COUNT):
        tables.append(table, [{"id": id_, "part": "narrow", "noise": b""}])

    sinter.notify(table)

    job = sinter.wait_for_job(wait_until(sinter.jobs, "the job")[0])
    assert (job["state"], "part=wide" in job["error"]) == ("failed", True)
    assert len(files.data_files(table)) == 3


def test_the_remainders_of_a_full_rewrite_do_not_start_another(sinter, catalog):
    properties = {
        "self-optimizing.target-size": "100KB",
        "self-optimizing.full.trigger.interval": "1ms",
        "self-optimizing.minor.trigger.interval": "-1",
    }
    table = tables.create(catalog, {"id": LongType(), "noise": BinaryType()}, properties=properties)
    noise = random.Random(0)
    for index in range(20):
        tables.append(table, [{"id": 0, "noise": noise.randbytes(96)} for _ in range(830 if index % 10 else 100)])

    sinter.refresh(table)
    sinter.wait_until_idle(table)

    assert sinter.refresh(table, rescan=True)["evaluation"]["next-at"] is None
    assert sum("full rewrite" in job["reason"] for job in sinter.jobs()) == 1


def test_a_catalog_file_that_is_replaced_is_opened_again(sinter, catalog):
    table = tables.fragmented(catalog)
    sinter.refresh(table)
    backup = shutil.copy(sinter.catalog_db, sinter.directory / "backup.db")
    tables.append(table, tables.simple_rows([6]))
    assert sinter.refresh(table)["data-files"] == 4

    os.replace(backup, sinter.catalog_db)

    assert sinter.refresh(table)["data-files"] == 3
    assert sinter.compact("db.t")["result"]["files-removed"] == 3


def test_a_catalog_under_the_wrong_name_says_which_names_there_are(unstarted, catalog):
    tables.create(catalog)
    del unstarted.config["discovery-interval"]
    unstarted.config["catalog"] = {"lake": {"uri": f"sqlite:///{unstarted.catalog_db}"}}
    sinter = unstarted.start()

    problem = wait_until(lambda: expect(sinter.get("/api/v1/catalogs/lake"), 200)["discovery-error"], "the listing")

    assert "only under default" in problem
