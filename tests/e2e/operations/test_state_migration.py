"""A state.db of a released format opens whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import edits, files, tables
from harness.checks import ids
from harness.server import expect
from harness.upkeep import EVERYTHING, EXPIRE, QUIET, listed, run
from harness.waiting import wait_until

DUMP = Path(__file__).with_name("released") / "state-1.sql"


def stored(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def install_version_1(server):
    state = server.data_dir / "state.db"
    with closing(sqlite3.connect(state)) as database:
        database.executescript(DUMP.read_text().replace("/var/lib/sinter", str(server.directory)))
    return state


def test_version_1_keeps_its_catalogs_pauses_and_jobs_and_gains_the_imports(unstarted, catalog):
    state = install_version_1(unstarted)
    [(uuid,)] = stored(state, "SELECT uuid FROM tables")
    lender, table = tables.fragmented(catalog, name="db.lender", properties=QUIET), tables.create(catalog)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        for task in lender.scan().plan_files():
            commit.append_data_file(task.file)
    edits.edit_metadata(table, lambda metadata: metadata.update({"table-uuid": uuid}))

    sinter = unstarted.start()

    [job] = sinter.jobs()
    assert (job["state"], len(listed(sinter, job, "removed"))) == ("succeeded", 3)
    assert [item["name"] for item in expect(sinter.get("/api/v1/catalogs"), 200)["catalogs"]] == ["default", "other"]
    assert [(status["uuid"], status["pause"]["reason"]) for status in sinter.tables()] == [(uuid, "kept")]
    assert stored(f"{state}.v1", "PRAGMA user_version") == [(1,)]

    assert sinter.request("DELETE", "/api/v1/catalogs/other").ok
    sinter.compact(lender)
    assert len(listed(sinter, run(sinter, lender, EXPIRE, **EVERYTHING), "kept-shared")) == 3
    assert ids(catalog.load_table("db.t")) == list(range(6))


@pytest.mark.parametrize(
    "block",
    [
        "reason = 'bad-property'",
        "reason = 'file-format'",
        "damaged_file = 'a.parquet', setback = 'it is damaged', setback_count = 1, setback_until_ms = 1 << 62",
    ],
    ids=["property", "format", "damage"],
)
def test_a_table_that_version_1_had_blocked_is_compacted(unstarted, catalog, block):
    """Its row is up to date with the table and the configuration, so only the migration has it evaluated."""
    table = tables.fragmented(catalog, properties={"self-optimizing.minor.trigger.file-count": "2"})
    gate = unstarted.gate("job.started")
    unstarted.start(gate.fault).refresh(table)
    gate.wait_until_reached()
    query = "SELECT uuid, location, version, config_hash FROM tables"
    [current] = wait_until(lambda: stored(unstarted.data_dir / "state.db", f"{query} WHERE uuid NOT NULL"), "the row")
    unstarted.kill()
    for path in unstarted.data_dir.glob("state.db*"):
        path.unlink()
    with closing(sqlite3.connect(install_version_1(unstarted))) as database, database:
        database.execute("DELETE FROM pauses")
        database.execute(f"UPDATE tables SET uuid = ?, location = ?, version = ?, config_hash = ?, {block}", current)

    unstarted.start()

    wait_until(lambda: files.rewrites(table), "the rewrite")
    assert ids(table) == list(range(6))
