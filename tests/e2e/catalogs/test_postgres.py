"""What is particular to SQL catalogs on PostgreSQL: URIs, lost connections and time-outs."""

from contextlib import closing

import pytest

from harness import files, rows, tables
from harness.checks import assert_compaction_keeps_rows, assert_no_unreferenced, ids
from harness.postgres import PASSWORD, USER
from harness.server import expect, table_path
from harness.waiting import wait_until

CATALOG = "/api/v1/catalogs/default"
SINTERS_SESSIONS = "FROM pg_stat_activity WHERE application_name = 'sinter' AND datname = current_database()"


def at_commit(lake, action):
    """Has the server do something while it commits the first change to a table's row."""
    lake.sql(f"""
        CREATE SEQUENCE commits;
        CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN IF nextval('commits') = 1 THEN PERFORM {action}; END IF; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER hook AFTER UPDATE ON iceberg_tables INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION hook()
    """)


def assert_compacted_once(sinter, job, table, unknown=1):
    assert sinter.wait_for_job(job)["state"] == "succeeded"
    assert sinter.metric("sinter_commits_total", result="unknown") >= unknown
    assert (ids(table), len(files.data_files(table)), len(table.snapshots())) == (list(range(6)), 1, 4)
    assert_no_unreferenced(table)


def test_the_uris_of_libpq_sqlalchemy_and_jdbc(postgres_lake, postgres):
    table = tables.create(postgres_lake.catalog)
    sinter = postgres_lake.sinter.start()
    database = postgres_lake.database
    forms = [{"uri": postgres.uri(database, scheme)} for scheme in ("postgres", "postgresql", "postgresql+psycopg2")]
    jdbc = {"uri": f"jdbc:postgresql://127.0.0.1:{postgres.port}/{database}?sslmode=disable"}

    for properties in [*forms, jdbc | {"jdbc.user": USER, "jdbc.password": PASSWORD}]:
        sinter.config["catalog"]["default"] = properties
        assert "not reloaded" not in sinter.reload()
        assert sinter.refresh(table)["uuid"] == str(table.metadata.table_uuid)
        assert "never-shown" not in sinter.get(CATALOG).text


def test_a_catalog_in_another_schema(postgres_lake):
    table = tables.create(postgres_lake.catalog)
    postgres_lake.sql("CREATE SCHEMA other; ALTER TABLE iceberg_tables SET SCHEMA other")
    sinter = postgres_lake.sinter.start()
    assert "iceberg_tables" in expect(sinter.get(table_path(table)), 503)["error"]["message"]

    postgres_lake.properties["uri"] += "?options=-csearch_path%3Dother"
    sinter.reload()

    assert sinter.status(table)["status"] == "idle"


def test_no_message_shows_a_password(sinter, postgres):
    host = f"127.0.0.1:{postgres.port}"
    malformed = [f"u:a@never-shown@{host}/d", f"u:never-shown/x@{host}/d", f"u:never-shown%zz@{host}/d", f"{host}?x=y"]

    for rest in malformed:
        response = sinter.post("/api/v1/catalogs", json={"name": "pg", "uri": f"postgresql://{rest}"})
        assert "percent-encoded" in expect(response, 400)["error"]["message"]
        assert "never-shown" not in response.text
    wrong = {"name": "pg", "uri": f"postgresql://{USER}:never-shown@{host}/postgres"}
    assert "never-shown" not in str(expect(sinter.post("/api/v1/catalogs", json=wrong), 201))

    message = expect(sinter.get(table_path("db.t", "pg")), 503)["error"]["message"]
    assert "password authentication failed" in message
    assert "never-shown" not in message + sinter.log


def test_the_older_schema_is_used_as_it_is_until_views_arrive(postgres_lake, pyiceberg):
    table = tables.fragmented(postgres_lake.catalog)
    postgres_lake.sql("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    sinter = postgres_lake.sinter.start()

    sinter.compact(table)

    postgres_lake.sql("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)")
    postgres_lake.sql("INSERT INTO iceberg_tables VALUES ('default', 'db', 'v', '/v.metadata.json', NULL, 'VIEW')")
    assert sinter.get(table_path("db.v")).status_code == 404
    tables.append(table.refresh(), tables.simple_rows([6]))
    assert_compaction_keeps_rows(sinter, pyiceberg, table)


def test_connections_that_the_server_has_closed_are_replaced(postgres_lake):
    table = tables.fragmented(postgres_lake.catalog)
    gate = postgres_lake.sinter.gate("storage.write", hit=4)  # the metadata file, just before the swap
    sinter = postgres_lake.sinter.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()

    assert postgres_lake.sql(f"SELECT pg_terminate_backend(pid, 60000) {SINTERS_SESSIONS}")
    gate.open()

    assert_compacted_once(sinter, job, table, unknown=0)
    assert sinter.metric("sinter_commits_total", result="unknown") == 0
    assert sinter.job(job["id"])["attempts"] == 1


def test_the_connection_is_lost_and_the_commit_with_it(postgres_lake):
    table = tables.fragmented(postgres_lake.catalog)
    at_commit(postgres_lake, "pg_terminate_backend(pg_backend_pid()), pg_sleep(60)")
    sinter = postgres_lake.sinter.start()

    assert_compacted_once(sinter, sinter.submit(table), table)


def test_the_connection_is_lost_after_the_commit(postgres_lake):
    def require_standby(name):
        postgres_lake.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        postgres_lake.sql("SELECT pg_reload_conf()")
        wait_until(lambda: postgres_lake.sql("SHOW synchronous_standby_names") == [(name,)])

    table = rows.create(postgres_lake.catalog)
    # Sinter waits for its commits whatever the database's default.
    postgres_lake.sql(f"ALTER DATABASE {postgres_lake.database} SET synchronous_commit = off")
    require_standby("absent")
    try:
        sinter = postgres_lake.sinter.start()
        rows.post_ids(sinter, table, [1, 2])
        job = rows.start_flush(sinter, table)
        waiting = f"SELECT pg_terminate_backend(pid) {SINTERS_SESSIONS} AND wait_event = 'SyncRep'"
        wait_until(lambda: postgres_lake.sql(waiting), "the commit to wait for the standby")
    finally:
        require_standby("")

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    assert sinter.metric("sinter_commits_total", result="unknown") == 1
    assert ids(table) == rows.queried_ids(sinter) == [1, 2]


def test_the_commit_is_applied_after_the_time_out(postgres_lake, postgres):
    table = tables.fragmented(postgres_lake.catalog)
    at_commit(postgres_lake, "pg_advisory_xact_lock(1)")
    postgres_lake.properties["timeout"] = "1s"
    sinter = postgres_lake.sinter.start()

    with closing(postgres.connect(postgres_lake.database)) as holder:
        holder.cursor().execute("SELECT pg_advisory_lock(1)")
        job = sinter.submit(table)
        wait_until(lambda: sinter.metric("sinter_commits_total", result="unknown"), "the time-out")

    assert_compacted_once(sinter, job, table)


def test_a_read_that_hangs_times_out(postgres_lake, postgres):
    table = tables.create(postgres_lake.catalog)
    postgres_lake.properties["timeout"] = "1s"
    sinter = postgres_lake.sinter.start()

    with closing(postgres.connect(postgres_lake.database)) as holder:
        holder.cursor().execute("BEGIN; LOCK TABLE iceberg_tables")
        assert "did not answer within 1s" in expect(sinter.get(table_path(table)), 503)["error"]["message"]
        wait_until(lambda: not postgres_lake.sql(f"SELECT 1 {SINTERS_SESSIONS}"), "the server to give up too")

    assert sinter.status(table)["status"] == "idle"


def test_a_stop_during_a_commit_that_hangs(postgres_lake):
    table = tables.fragmented(postgres_lake.catalog)
    at_commit(postgres_lake, "pg_sleep(3600)")
    postgres_lake.properties["timeout"] = "1h"
    postgres_lake.sinter.config["drain-timeout"] = "0s"
    sinter = postgres_lake.sinter.start()
    job = sinter.submit(table)
    wait_until(lambda: postgres_lake.sql(f"SELECT 1 {SINTERS_SESSIONS} AND wait_event = 'PgSleep'"), "the commit")

    sinter.stop()

    postgres_lake.sql(f"SELECT pg_terminate_backend(pid) {SINTERS_SESSIONS}")
    assert sinter.start().wait_for_job(job)["state"] == "succeeded"
    assert (ids(table), len(files.data_files(table)), len(table.snapshots())) == (list(range(6)), 1, 4)


@pytest.mark.concurrent
@pytest.mark.parametrize("point", ["job.planned", "job.intent"])
def test_a_job_outlasts_a_restart_of_the_server(postgres_lake, postgres, point):
    table = tables.fragmented(postgres_lake.catalog)
    gate = postgres_lake.sinter.gate(point, hit=1)
    sinter = postgres_lake.sinter.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()

    postgres.stop()
    gate.open()
    wait_until(lambda: sinter.job(job["id"])["state"] == "queued", "the job to give up its worker")
    postgres.start()

    assert_compacted_once(sinter, job, table, unknown=0)
