"""A query cannot write, change a setting, load an extension, or read a file, URL or environment variable."""

import ctypes
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness import files, tables
from harness.checks import untouched
from harness.queries import PARQUET, ask, refusal, select, workers
from harness.server import BINARY

SECRET = "swordfish"


def assert_refused(sinter, statements):
    for sql in statements:
        for accept in (None, PARQUET):
            response = ask(sinter, sql, accept)
            assert response.status_code in (400, 404), sql
            assert SECRET not in response.text


def test_only_one_select_runs(sinter, catalog, tmp_path):
    table = tables.fragmented(catalog, 1)
    statements = [
        "INSERT INTO db.t VALUES (1, 'a', 'b')",
        "DELETE FROM db.t",
        "CREATE TABLE u AS SELECT 1",
        "CREATE MACRO m() AS 1",
        "WITH gone AS (DELETE FROM db.t RETURNING id) FROM gone",
        f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
        f"SELECT 1')) TO '{tmp_path}/out.csv' --",
        f"SELECT 1; ATTACH '{tmp_path}/out.db'",
        f"EXPORT DATABASE '{tmp_path}/out'",
        f"LOAD '{tmp_path}/none.duckdb_extension'",
        f"INSTALL '{tmp_path}/none.duckdb_extension'",
        "SET TimeZone = 'Asia/Tokyo'",
        "SELECT 1; SET TimeZone = 'Asia/Tokyo'",
        "RESET memory_limit",
        "PRAGMA database_size",
        "CALL enable_logging()",
        "FROM enable_profiling()",
        "EXPLAIN ANALYZE SELECT 1",
        "COMMIT",
        "SHOW ALL TABLES",
        "FROM db.t AT (VERSION => 1)",
    ]

    with untouched(table):
        assert_refused(sinter, statements)

    assert list(tmp_path.iterdir()) == []
    assert select(sinter, "SELECT count(*), hour(to_timestamp(0)) FROM db.t") == [[2, 0]]


def test_no_file_is_read_by_name(sinter, catalog, tmp_path):
    """Not even a file of a table that the worker has just read."""
    table = tables.create(catalog)
    tables.append(table, [{"note": SECRET}])
    (tmp_path / "secret.csv").write_text(SECRET)
    assert select(sinter, "SELECT count(*) FROM db.t") == [[1]]

    for path in (tmp_path / "secret.csv", tables.local(*files.data_paths(table))):
        sources = [
            f"'{path}'",
            f'"{path.with_suffix("")}".{path.suffix[1:]}',
            f"read_blob('{path}')",
            f"system.main.READ_TEXT('{path}')",
            f"glob('{path}')",
            f"query('FROM ''{path}''')",
            f"query_table('{path}')",
            f"histogram('{path}', note)",
            f"unnest((SELECT list(f) FROM '{path}' AS f))",
            f"db.t, LATERAL (FROM '{path}')",
            f"range(1) WHERE EXISTS (FROM '{path}')",
            f"(DESCRIBE '{path}')",
            f"(SUMMARIZE '{path}')",
            f"(UNPIVOT '{path}' ON COLUMNS(*))",
            f'(WITH "{path}" AS (FROM "{path}") FROM "{path}")',
            f'(WITH RECURSIVE "{path}" AS (FROM "{path}") FROM "{path}")',
            f'(WITH RECURSIVE "{path}" AS (FROM "{path}" UNION FROM "{path}") FROM "{path}")',
            f'(WITH a AS (FROM "{path}"), "{path}" AS (SELECT 1) FROM a)',
            f'(WITH "{path}" AS (SELECT 1) SELECT 1), "{path}"',
            f'((WITH "{path}" AS (SELECT 1) SELECT 1) UNION ALL BY NAME FROM "{path}")',
        ]
        assert_refused(sinter, (f"FROM {source}" for source in sources))


def test_no_url_is_fetched(sinter):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert_refused(sinter, [f"FROM '{url}/a.csv'", f"FROM read_json('{url}')", f"INSTALL none FROM '{url}'"])

        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_setting_or_variable_is_read(unstarted):
    unstarted.env["QUERY_TEST_SECRET"] = SECRET
    sinter = unstarted.start()
    statements = [
        "SELECT getenv('QUERY_TEST_SECRET')",
        "SELECT main.CURRENT_SETTING('threads')",
        "SELECT ('threads').current_setting()",
        "SELECT list_transform([1], lambda x: current_setting('threads'))",
        "FROM duckdb_settings()",
        "FROM pg_settings",
        "FROM pg_catalog.pg_settings",
        "FROM system.main.duckdb_views",
        "FROM information_schema.tables",
        "FROM sinter_rows(0, 0, 0)",
    ]

    assert_refused(sinter, statements)

    (worker,) = workers(sinter)
    assert SECRET not in Path(f"/proc/{worker}/environ").read_text()


def test_ordinary_sql_passes(sinter):
    statements = [
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT max(i) FROM N",
        "WITH a AS MATERIALIZED (SELECT 3), b AS (FROM a) SELECT (FROM b) UNION FROM a",
        "SELECT sum(value::INT) FROM json_each('[1, 2]')",
        "FROM (PIVOT (SELECT 'a' AS k, 3 AS v) ON k IN ('a') USING first(v))",
        "VALUES (length('getenv') // 2)",
        "SELECT 3 WHERE 1e400 > 0",
    ]
    for sql in statements:
        assert select(sinter, sql) == [[3]], sql


def duckdb_functions():
    """The scalar and aggregate functions and macros of the library that the server runs with."""
    (path,) = re.findall(r"=> (\S*libduckdb\S*)", subprocess.check_output(["ldd", BINARY], text=True))
    library = ctypes.CDLL(path)
    library.duckdb_value_varchar.restype = ctypes.c_char_p
    database, connection, found = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(256)
    sql = b"""SELECT string_agg(DISTINCT function_name, ' ') FROM duckdb_functions()
              WHERE function_type IN ('scalar', 'aggregate', 'macro')"""
    assert library.duckdb_open(None, ctypes.byref(database)) == 0
    assert library.duckdb_connect(database, ctypes.byref(connection)) == 0
    assert library.duckdb_query(connection, sql, found) == 0
    names = library.duckdb_value_varchar(found, ctypes.c_uint64(0), ctypes.c_uint64(0)).decode().split()
    library.duckdb_destroy_result(found)
    library.duckdb_disconnect(ctypes.byref(connection))
    library.duckdb_close(ctypes.byref(database))
    return {name for name in names if name.isidentifier() and not name.startswith("icu_collate_")}


def test_every_function_is_classified(sinter):
    """A function that a new DuckDB brings goes into the guard's refusals, or else into harmless_functions.txt."""
    harmless = set(Path(__file__).with_name("harmless_functions.txt").read_text().split())

    for name in duckdb_functions() - harmless:
        assert "not allowed" in refusal(sinter, f'SELECT "{name}"()', 400), name
