"""From a commit event to a compacted table, and to no more work than that."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import files, tables
from harness.audit import audit_rewrite
from harness.checks import ids, untouched
from harness.server import event_for, expect, table_path
from harness.tables import TRIGGER_FILE_COUNT
from harness.waiting import DEADLINE_SECONDS, wait_until


def due(catalog, **options):
    """A table with just enough small files to start a compaction."""
    return tables.fragmented(catalog, TRIGGER_FILE_COUNT, **options)


@pytest.mark.concurrent
@pytest.mark.parametrize("version", [1, 2])
def test_the_twelfth_small_file_starts_a_compaction(sinter, catalog, version):
    table = tables.create(catalog, version=version)

    def commit(id_):
        tables.append(table, tables.simple_rows([id_]))
        assert sinter.notify(table)["accepted"] == 1
        return sinter.wait_until_idle(table)

    for id_ in range(TRIGGER_FILE_COUNT - 1):
        status = commit(id_)
        assert (status["data-files"], status["evaluation"]["reason-code"]) == (id_ + 1, "below-file-count")
    assert sinter.jobs() == []

    assert commit(TRIGGER_FILE_COUNT - 1)["data-files"] == 1
    (job,) = sinter.jobs()
    assert (job["trigger"], sinter.wait_for_job(job)["state"]) == ("automatic", "succeeded")
    assert ids(table) == list(range(TRIGGER_FILE_COUNT))
    audit_rewrite(table)


def test_a_compacted_table_stays_idle(sinter, catalog):
    table = due(catalog)
    sinter.notify(table)
    sinter.wait_until_idle(table)

    with untouched(table):
        sinter.notify(table)
        for status in (sinter.refresh(table), sinter.refresh(table, rescan=True), sinter.restart().refresh(table)):
            assert (status["status"], status["evaluation"]["needed"]) == ("idle", False)

    assert len(sinter.jobs()) == len(files.rewrites(table)) == 1


def test_one_fragmented_partition_among_many_is_found_and_merged_alone(sinter, catalog):
    table = tables.create(catalog, partition=tables.BY_PART)
    tables.append(table, [row for id_ in range(30) for row in tables.simple_rows([id_], f"quiet-{id_ // 2}")])
    tables.append(table, tables.simple_rows([30], "quiet-0"))
    assert sinter.refresh(table)["status"] == "idle"
    quiet = files.data_paths(table)

    for id_ in range(TRIGGER_FILE_COUNT):
        tables.append(table, tables.simple_rows([100 + id_], "busy"))
        sinter.notify(table)

    assert sinter.wait_until_idle(table)["data-files"] == len(quiet) + 1
    assert files.data_paths(table) > quiet


def test_an_event_loads_its_own_table_alone(sinter, catalog):
    named = tables.fragmented(catalog, name="db.named")
    others = [tables.create(catalog, name=f"db.other{index}") for index in range(5)]

    sinter.notify(named)
    sinter.wait_until_idle(named)

    assert 0 < sinter.metric("sinter_catalog_loads_total") < len(others)
    assert sinter.metric("sinter_tables") == 1


def test_an_event_is_only_a_hint(sinter, catalog):
    table = tables.fragmented(catalog)

    expect(sinter.post("/api/v1/events", json=event_for(table) | {"snapshot-id": "12345"}), 202)

    assert sinter.wait_until_idle(table)["data-files"] == 3


def test_manifests_are_read_once(sinter, catalog):
    table = tables.fragmented(catalog)
    sinter.refresh(table, rescan=True)
    read = sinter.metric("sinter_manifests_read_total")

    sinter.refresh(table)
    assert sinter.metric("sinter_manifests_read_total") == read == 3
    tables.append(table, tables.simple_rows([6]))
    assert sinter.refresh(table)["data-files"] == 4
    assert sinter.metric("sinter_manifests_read_total") <= read + 1


def test_a_known_table_is_reported_without_the_catalog_even_after_a_restart(sinter, catalog):
    table = tables.fragmented(catalog)
    before = sinter.refresh(table)

    after = sinter.restart("catalog.load=fail").status(table)

    for key in ("uuid", "status", "snapshot-id", "data-files", "bytes"):
        assert after[key] == before[key]


def test_discovery_finds_a_table_that_sent_no_event(unstarted, catalog):
    table = due(catalog)
    del unstarted.config["discovery-interval"]

    unstarted.start()

    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert len(files.data_files(table)) == 1


def test_automatic_compaction_can_be_turned_off(sinter, catalog):
    table = due(catalog, properties={"self-optimizing.enabled": "false"})

    assert sinter.refresh(table)["status"] == "idle"
    assert sinter.jobs() == []
    assert sinter.compact(table)["result"]["files-removed"] == TRIGGER_FILE_COUNT


def test_the_interval_trigger_merges_a_few_old_files(sinter, catalog):
    table = tables.fragmented(catalog, properties={"self-optimizing.minor.trigger.interval": "1s"})

    sinter.notify(table)

    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert ids(table) == list(range(6))


def test_an_observing_server_reports_and_writes_nothing(unstarted, catalog):
    table = due(catalog)
    unstarted.flags.append("--observe")
    sinter = unstarted.start()

    with untouched(table):
        status = sinter.refresh(table)
        expect(sinter.post(f"{table_path(table)}/jobs", json={"type": "compact"}), 409)

    assert (status["managed"], status["evaluation"]["needed"]) == (False, True)
    assert sinter.jobs() == []


@pytest.mark.concurrent
def test_a_burst_of_requests_compacts_each_table_once(sinter, catalog):
    properties = {"self-optimizing.minor.trigger.file-count": "3"}
    many = [tables.fragmented(catalog, name=f"db.t{index}", properties=properties) for index in range(5)]

    def pester(table):
        with requests.Session() as http:
            http.trust_env = False
            for _ in range(10):
                expect(http.post(f"{sinter.url}/api/v1/events", json=event_for(table), timeout=DEADLINE_SECONDS), 202)
                expect(http.post(f"{sinter.url}{table_path(table)}/refresh", timeout=DEADLINE_SECONDS), 200)
                assert http.get(f"{sinter.url}/metrics", timeout=DEADLINE_SECONDS).ok

    with ThreadPoolExecutor(2 * len(many)) as pool:
        list(pool.map(pester, many * 2))

    for table in many:
        assert sinter.wait_until_idle(table)["data-files"] == 1
        assert len(files.rewrites(table)) == 1
        assert ids(table) == list(range(6))
