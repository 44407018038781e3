"""A bad property stops only the jobs that need it, and /iceberg does not let one be set."""

from contextlib import closing

import pyarrow as pa
import pytest
from playwright.sync_api import expect as expect_in_page
from pyiceberg.exceptions import BadRequestError

from harness import browser, edits, files, iceberg, imports, queries, rows, tables, upkeep
from harness.checks import ids
from harness.cli import Cli
from harness.iceberg import BASE, commit, update
from harness.rows import refusal
from harness.server import expect
from harness.upkeep import EXPIRE, MANIFESTS, ORPHANS
from harness.waiting import wait_until

KEEP = "snapshot.keep.duration"
AUTOMATIC = {"table-expire.enabled": "true", "clean-orphan-file.enabled": "true"}
# A bad value, and the jobs that it stops.
BAD = {
    KEEP: ("five days", [EXPIRE]),
    "history.expire.min-snapshots-to-keep": ("some", [EXPIRE]),
    "history.expire.max-ref-age-ms": ("a week", [EXPIRE]),
    "clean-orphan-file.min-existing-time-minutes": ("long", [ORPHANS]),
    "sinter.manifests.trigger.count": ("many", [MANIFESTS]),
    "self-optimizing.target-size": ("large", ["compact"]),
    "write.parquet.compression-codec": ("morse", ["compact"]),
    "write.parquet.page-size-bytes": ("small", ["compact"]),
    "write.manifest.compression-codec": ("morse", ["compact", MANIFESTS]),
    "commit.retry.num-retries": ("often", ["compact", MANIFESTS, EXPIRE]),
    "write.metadata.previous-versions-max": ("few", []),
    "sinter.flush.max-wait": ("soon", []),
}


def put(table, properties, *removals):
    """Changes properties behind the server's back, and without an engine that might read them."""

    def change(metadata):
        metadata["properties"] = {k: v for k, v in metadata["properties"].items() if k not in removals} | properties

    edits.edit_metadata(table, change)


def test_each_property_stops_only_the_jobs_that_need_it(sinter, catalog):
    table = rows.create(catalog, properties=upkeep.QUIET)

    for index, (key, (value, stopped)) in enumerate(BAD.items()):
        rows.post_ids(sinter, table, [2 * index])
        put(table, {key: value}, *BAD)
        (problem,) = sinter.refresh(table)["problems"]
        assert (problem["reason-code"], problem["property"], problem["stops"]) == ("bad-property", key, stopped)
        assert value in problem["reason"]

        rows.post_ids(sinter, table, [2 * index + 1])
        assert rows.queried_ids(sinter) == list(range(2 * index + 2))
        rows.flush(sinter, table)
        for type_ in (MANIFESTS, "compact", EXPIRE, ORPHANS):
            if type_ in stopped:
                assert f'{key}: "{value}"' in upkeep.failure(sinter, table, type_)
            else:
                upkeep.run(sinter, table, type_)

    assert ids(table) == list(range(2 * len(BAD)))


def test_expiry_never_runs_on_a_default(sinter, catalog):
    table = upkeep.rewritten(catalog)
    upkeep.LocalSite(sinter).backdate(table)
    tables.set_properties(table, AUTOMATIC | {KEEP: "five days"})
    snapshots = upkeep.snapshot_ids(table)

    housekeeping = sinter.refresh(table)["housekeeping"]

    assert (housekeeping[EXPIRE]["enabled"], housekeeping[ORPHANS]["enabled"]) == (False, True)
    assert KEEP in upkeep.failure(sinter, table, EXPIRE, **upkeep.EVERYTHING)
    assert upkeep.snapshot_ids(table) == snapshots

    tables.set_properties(table, {KEEP: "5d"})
    assert sinter.refresh(table)["problems"] == []
    wait_until(lambda: len(upkeep.snapshot_ids(table)) < len(snapshots), "the expiry")


def test_a_bad_metrics_mode_puts_no_value_in_a_manifest(sinter, catalog):
    table = rows.create(catalog, properties={"write.metadata.metrics.column.note": "non"})
    rows.post(sinter, table, tables.simple_rows([1]))
    rows.flush(sinter, table)

    (file,) = files.data_files(table)
    assert file.lower_bounds.keys() == {1, 2}


def test_a_bad_name_mapping_stops_compaction_and_queries_of_imported_files(sinter, catalog, tmp_path):
    table = rows.create(catalog, properties=upkeep.QUIET)
    imported = rows.create(catalog, name="db.imported", properties=upkeep.QUIET)
    tables.append(table, tables.simple_rows([1]))
    imports.commit(imported, imports.write(tmp_path, pa.table({"id": [2]})))

    for value in ("[", "{}"):
        for each in (table, imported):
            put(each, {imports.MAPPING: value})

        (problem,) = sinter.refresh(table)["problems"]
        assert (problem["property"], problem["stops"]) == (imports.MAPPING, ["compact"])
        assert imports.MAPPING in upkeep.failure(sinter, table, "compact")
        assert rows.queried_ids(sinter) == [1]
        assert imports.MAPPING in refusal(queries.ask(sinter, "FROM db.imported"), 409)


def test_an_unknown_property_is_reported_with_the_nearest_name(sinter, catalog):
    table = rows.create(catalog, properties={"sinter.flush.max-wiat": "1s"})
    rows.post_ids(sinter, table, [1])
    rows.flush(sinter, table)
    hint = "sinter.flush.max-wiat is not a property that Sinter knows; did you mean sinter.flush.max-wait?"

    (problem,) = sinter.refresh(table)["problems"]

    assert (problem["reason-code"], problem["reason"], problem["stops"]) == ("unknown-property", hint, [])
    assert hint in Cli(sinter).text("explain", "db.t")
    assert sinter.restart().status(table)["problems"] == [problem]
    sinter.stop()
    assert hint in Cli().text("check", "--config", sinter.directory / "sinter.yaml", *sinter.flags)


@pytest.mark.browser
def test_the_dashboard_shows_problems(sinter, catalog):
    table = tables.fragmented(catalog, properties=upkeep.QUIET | {KEEP: "<b>five</b>", "sinter.flush.maxrows": "1"})
    lost = min(files.data_paths(table))
    tables.local(lost).unlink()
    upkeep.failure(sinter, table, "compact")

    with browser.launch() as chromium, closing(browser.Tab(chromium, sinter)) as tab:
        tab.open("#/table?catalog=default&namespace=db&table=t")
        for words in ('"<b>five</b>" is not a duration', "did you mean sinter.flush.max-rows", f"{lost} is left alone"):
            expect_in_page(tab.notice(words)).to_be_visible()


@pytest.fixture(params=["served", "forwarded"])
def lake(request):
    if request.param == "served":
        lake = request.getfixturevalue("sqlite_lake")
        lake.properties["warehouse"] = lake.catalog.properties["warehouse"]
        return lake
    lake = request.getfixturevalue("rest_lake")
    lake.properties["forward"] = True
    return lake


def setting(properties):
    return update("set-properties", updates=properties)


def test_iceberg_refuses_a_bad_value(lake):
    table = tables.create(lake.catalog, partition=tables.BY_PART)
    sinter = lake.sinter.start()

    for key, (value, _) in BAD.items():
        for response in iceberg.create(sinter, "u", properties={key: value}), commit(sinter, setting({key: value})):
            assert f'{key}: "{value}" is not' in refusal(response, 400, "BadRequestException")
    for key in ("self-optimizing.filter", "sinter.compaction.zorder-by", "schema.name-mapping.default"):
        assert key in refusal(commit(sinter, setting({key: "absent"})), 400)
    assert lake.catalog.load_table("db.t").metadata_location == table.metadata_location
    assert not lake.catalog.table_exists("db.u")
    with pytest.raises(BadRequestError, match=KEEP):
        tables.set_properties(iceberg.client(sinter).load_table("db.t"), {KEEP: "five days"})


def test_iceberg_accepts_what_engines_accept_and_what_is_there_already(lake):
    tables.create(lake.catalog, partition=tables.BY_PART, properties={KEEP: "five days"})
    sinter = lake.sinter.start()
    for_engines = {
        "write.parquet.compression-codec": "LZO",
        "write.parquet.compression-level": "BEST_SPEED",
        "write.parquet.row-group-size-bytes": "128MB",
        "write.parquet.dict-size-bytes": "2 megabytes",
        "write.target-file-size-bytes": "100",
        "write.metadata.metrics.default": "ignored by Java",
        "history.expire.min-snapshots-to-keep": "0",
        "sinter.of-a-later-release": "x",
        "self-optimizing.group": "x",
    }

    tables.append(iceberg.client(sinter).load_table("db.t"), tables.simple_rows([1]))
    iceberg.committed(sinter, setting({KEEP: "five days", "self-optimizing.filter": "part = 'a'"}))
    refusal(commit(sinter, setting({KEEP: "six days"})), 400)
    iceberg.committed(sinter, setting({KEEP: "six days"}), update("remove-properties", removals=[KEEP]))
    assert iceberg.committed(sinter, setting({KEEP: "6d"}))["properties"][KEEP] == "6d"
    expect(iceberg.create(sinter, "u", properties=for_engines), 200)


def test_a_transaction_with_a_bad_value_changes_no_table(rest_lake):
    rest_lake.properties["forward"] = True
    good = tables.create(rest_lake.catalog)
    tables.create(rest_lake.catalog, name="db.u", properties={KEEP: "five days"})
    sinter = rest_lake.sinter.start()

    def transact(value):
        changes = [
            {"identifier": {"namespace": ["db"], "name": name}, "requirements": [], "updates": [setting(properties)]}
            for name, properties in (("t", {"a": "b"}), ("u", {KEEP: value}))
        ]
        return sinter.post(f"{BASE}/transactions/commit", json={"table-changes": changes})

    assert f"table db.u: {KEEP}" in refusal(transact("six days"), 400)
    assert "a" not in good.refresh().properties
    assert transact("five days").status_code == 204
