"""Events cost what they announce, and none that was accepted is lost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness import files, tables
from harness.checks import ids
from harness.server import Costs, event_for, expect
from harness.sketch import MIB, Sketch, due, imagined
from harness.waiting import DEADLINE_SECONDS, wait_until

EVENTS = "/api/v1/events"


def known_table(server, name="db.t"):
    table = Sketch(server, name).append(imagined([MIB]))
    server.refresh(table)
    return table


@pytest.mark.concurrent
def test_a_thousand_events_for_one_table_load_it_once_and_no_other(sinter):
    busy, *others = (known_table(sinter, f"db.t{index}") for index in range(30))
    for table in (busy, *others):
        table.append(imagined([MIB]))
    before = sinter.costs()

    def send(count):
        with requests.Session() as http:
            http.trust_env = False
            for _ in range(count):
                expect(http.post(sinter.url + EVENTS, json=[event_for(busy)] * 5, timeout=DEADLINE_SECONDS), 202)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, [50] * 4))

    sinter.wait_until_seen(busy, busy.head)
    assert sinter.metric("sinter_events_total", result="accepted") == 1000
    assert (sinter.costs() - before).loads == 1
    assert [status["table"] for status in sinter.tables() if status["data-files"] == 2] == ["t0"]


def test_an_event_for_the_current_snapshot_costs_nothing(sinter):
    table = known_table(sinter)
    before = sinter.costs()

    for _ in range(20):
        assert sinter.notify(table, table.head)["accepted"] == 1

    # A refresh that the events had started would end before this one does.
    sinter.refresh(table)
    assert sinter.costs() - before == Costs(loads=1)


@pytest.mark.concurrent
def test_events_during_a_refresh_get_one_more(unstarted):
    table = Sketch(unstarted).append(imagined([MIB]))
    gate = unstarted.gate("storage.read", 1)
    sinter = unstarted.start(gate.fault)
    sinter.notify(table, table.head)
    gate.wait_until_reached()

    for _ in range(5):
        sinter.notify(table.append(imagined([MIB])), table.head)
    gate.open()

    assert sinter.wait_until_seen(table, table.head)["data-files"] == 6
    assert sinter.costs().loads == 2


@pytest.mark.concurrent
@pytest.mark.parametrize("point", ["job.planned", "job.committed"])
def test_an_event_during_a_job_gets_its_own_job(unstarted, point):
    table = due(unstarted, properties={"self-optimizing.minor.trigger.file-count": "2"}).load()
    gate = unstarted.gate(point, 1)
    sinter = unstarted.start(gate.fault)
    sinter.notify(table)
    gate.wait_until_reached()

    for id_ in (12, 13):
        tables.append(table.refresh(), tables.simple_rows([id_], "b"))
    sinter.notify(table, table.metadata.current_snapshot_id)
    gate.open()

    wait_until(lambda: len(files.rewrites(table)) == 2, "the second rewrite")
    assert sinter.wait_until_idle(table)["data-files"] == 2
    assert ids(table) == list(range(14))


def test_accepted_events_survive_a_kill(sinter):
    known, silent = known_table(sinter, "db.known"), known_table(sinter, "db.silent")
    sinter.restart(sinter.gate("catalog.load").fault)
    new = Sketch(sinter, "db.new")
    for table in (known, silent, new):
        table.append(imagined([MIB]))

    expect(sinter.post(EVENTS, json=[event_for(known), event_for(new)]), 202)
    sinter.kill()
    sinter.start()

    for table in (known, new):
        sinter.wait_until_seen(table, table.head)


def test_an_event_that_cannot_be_stored_is_not_acknowledged(sinter):
    table = known_table(sinter).append(imagined([MIB]))

    response = sinter.restart("state.commit=fail").post(EVENTS, json=event_for(table))

    assert (response.status_code, "Retry-After" in response.headers) == (503, True)


@pytest.mark.parametrize("with_id", [True, False], ids=["by-snapshot", "by-name"])
def test_an_event_that_outruns_its_commit_is_tried_again(sinter, with_id):
    table = known_table(sinter).commit(imagined([MIB]))
    before = sinter.costs()

    sinter.notify(table, table.head if with_id else None)
    wait_until(lambda: (sinter.costs() - before).checks > 0, "the first look")
    table.publish()

    sinter.wait_until_seen(table, table.head)
    assert (sinter.costs() - before).loads == 1


def test_events_for_unknown_tables_are_neither_kept_nor_all_looked_up(sinter):
    table = known_table(sinter).append(imagined([MIB]))
    before = sinter.costs()

    for batch in range(4):
        response = sinter.post(EVENTS, json=[event_for(f"db.absent{batch}_{index}") for index in range(2500)])
        assert (expect(response, 429)["rejected"], "Retry-After" in response.headers) == (2500, True)

    spent = sinter.costs() - before
    assert spent.loads == 0
    assert spent.checks < 1000
    assert [status["table"] for status in sinter.tables()] == ["t"]
    sinter.notify(table)
    sinter.wait_until_seen(table, table.head)
    assert len(sinter.restart().tables()) == 1


def test_a_refresh_that_fails_says_so_and_is_tried_again(sinter):
    table = known_table(sinter).append(imagined([MIB]))
    gate = sinter.gate("storage.read", 1)
    sinter.restart(["catalog.load=fail@1", gate.fault]).notify(table)

    gate.wait_until_reached()
    assert "catalog.load" in sinter.status(table)["refresh-error"]
    gate.open()

    assert "refresh-error" not in sinter.wait_until_seen(table, table.head)
