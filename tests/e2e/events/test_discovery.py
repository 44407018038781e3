"""Discovery and the sweep catch what no event announced, and load no table that is unchanged."""

import json

import pytest

from harness.proxy import FaultProxy, answer
from harness.rest import iceberg_error
from harness.sketch import MIB, Sketch, imagined
from harness.waiting import wait_until

pytestmark = pytest.mark.concurrent

FALLBACK = "self-optimizing.evaluation.fallback-interval"


def wait_for_listings(sinter, count):
    goal = sinter.metric("sinter_catalog_lists_total") + count
    wait_until(lambda: sinter.metric("sinter_catalog_lists_total") >= goal, "more listings")


def names(sinter):
    return [status["table"] for status in sinter.tables()]


def test_discovery_follows_the_catalog_and_loads_only_what_changed(unstarted, catalog):
    changed, *others = (Sketch(unstarted, f"db.t{index}").append(imagined([MIB])) for index in range(10))
    unstarted.config["discovery-interval"] = "50ms"
    sinter = unstarted.start()
    for table in (changed, *others):
        sinter.wait_until_seen(table, table.head)

    wait_for_listings(sinter, 3)
    assert sinter.costs().loads == 10

    changed.append(imagined([MIB]))
    created = Sketch(sinter, "db.u").append(imagined([MIB]))
    catalog.drop_table("db.t1")
    for table in (changed, created):
        sinter.wait_until_seen(table, table.head)
    wait_until(lambda: "t1" not in names(sinter), "the dropped table to go")
    assert sinter.costs().loads == 12

    wait_for_listings(sinter.restart(), 3)
    assert (len(names(sinter)), sinter.costs().loads) == (10, 0)


def test_discovery_pages_through_a_large_catalog(unstarted):
    for index in range(1005):
        Sketch(unstarted, f"db{index % 2}.t{index}").publish()
    unstarted.config |= {"discovery-interval": "1h", "sweep-rate": 1}

    sinter = unstarted.start()

    wait_until(lambda: sinter.get("/api/v1/catalogs/default").json()["discovered-at"], "the listing")
    assert sinter.metric("sinter_tables") == 1005
    # The sweep's rate keeps them from all being loaded at once.
    assert sinter.costs().loads < 100


def test_the_sweep_reads_no_file_of_an_unchanged_table(sinter):
    swept = Sketch(sinter, "db.swept", {FALLBACK: "1s"}).append(imagined([MIB]))
    never = Sketch(sinter, "db.never", {FALLBACK: "-1"}).append(imagined([MIB]))
    for table in (swept, never):
        sinter.refresh(table)
    never.append(imagined([MIB]))
    before = sinter.costs()

    wait_until(lambda: sinter.costs().checks > before.checks, "the sweep")
    assert sinter.costs()._replace(checks=0) == before._replace(checks=0)

    sinter.wait_until_seen(swept.append(imagined([MIB])), swept.head)
    assert sinter.status(never)["data-files"] == 1


def test_a_catalog_that_cannot_be_listed_keeps_its_tables_and_says_why(unstarted, new_sinter):
    owner = new_sinter()
    table = Sketch(owner).append(imagined([MIB]))
    unstarted.config |= {"discovery-interval": "50ms", "catalog": {"default": owner.catalog_properties}}
    unstarted.start().wait_until_seen(table, table.head)
    unstarted.stop()
    away = owner.catalog_db.rename(owner.catalog_db.with_suffix(".away"))

    def discovery_error():
        return unstarted.get("/api/v1/catalogs/default").json()["discovery-error"]

    unstarted.start()
    assert "catalog.db" in wait_until(discovery_error, "the error")
    assert names(unstarted) == ["t"]

    away.rename(owner.catalog_db)
    wait_until(lambda: not discovery_error(), "the catalog to be back")


@pytest.mark.parametrize("count", [1000, 2500])
def test_a_rest_listing_of_whole_and_partial_slices_finds_every_table(unstarted, count):
    expected = [f"t{index:04}" for index in range(count)]
    identifiers = [{"namespace": ["db"], "name": name} for name in expected]
    with FaultProxy() as catalog:
        catalog.on("GET", "/config", answer(200, '{"defaults": {}, "overrides": {}}'))
        catalog.on("GET", "parent=", answer(200, '{"namespaces": []}'))
        catalog.on("GET", r"/namespaces\?", answer(200, '{"namespaces": [["db"]]}'))
        catalog.on("GET", r"/tables\?", answer(200, json.dumps({"identifiers": identifiers})))
        catalog.on(None, "", iceberg_error(403, "ForbiddenException"))
        unstarted.config |= {"catalog": {"default": {"uri": catalog.url}}, "discovery-interval": "1h", "sweep-rate": 1}
        sinter = unstarted.start()
        wait_until(lambda: sinter.get("/api/v1/catalogs/default").json()["discovered-at"], "the listing")

        assert [status["table"] for status in sinter.tables(limit=1000)] == expected
