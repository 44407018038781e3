"""Results as JSON, CSV and Parquet, whole or streamed."""

import csv
import io
import json
import socket
from contextlib import closing
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from harness import tables
from harness.engines import exactly
from harness.queries import PARQUET, QUERY, ask, begin, post, refusal, result, select
from harness.samples import PRIMITIVES, columns_of, rows_of
from harness.server import expect, table_path
from harness.waiting import DEADLINE_SECONDS

FAILS_LATE = "SELECT CASE WHEN range < 1000000 THEN range ELSE error('too far') END FROM range(1000001)"


def parquet(sinter, sql):
    response = ask(sinter, sql, PARQUET)
    assert response.headers["Content-Type"] == PARQUET, response.text
    return pq.read_table(io.BytesIO(response.content)).to_pylist()


def test_json_forms_of_types_that_no_table_has(sinter):
    forms = {
        "NULL": None,
        "(-128)::TINYINT": -128,
        "18446744073709551615::UBIGINT": 2**64 - 1,
        "-170141183460469231731687303715884105727::HUGEINT": 1 - 2**127,
        "-0.5::DECIMAL(4, 3)": "-0.500",
        "'2026-03-04 10:00:00.5'::TIMESTAMP_MS": "2026-03-04T10:00:00.500000",
        "'-infinity'::DATE": "-infinity",
        "INTERVAL '1 month 2 days 3 seconds'": "P1M2DT3.000000S",
        "'b'::ENUM('a', 'b')": "b",
        "[1, NULL]::INT[2]": [1, None],
        "(1, 'a')": {"1": 1, "2": "a"},
        "MAP {[1]: 2}": {"keys": [[1]], "values": [2]},
        "'\"\\' || chr(10) || chr(0)": '"\\\n\0',
    }

    assert select(sinter, f"SELECT {', '.join(forms)}") == [list(forms.values())]
    assert "VARCHAR" in refusal(sinter, "SELECT '01'::BIT", 400)


def test_csv(sinter):
    response = ask(sinter, """SELECT NULL AS "a,b", '' AS c, ' "x"' || chr(10) AS d, [1, 2] AS e""", "text/csv")

    assert response.text == '"a,b",c,d,e\n,""," ""x""\n","[1,2]"\n'
    assert json.loads(response.headers["Sinter-Stats"])["data-files-read"] == 0


def test_csv_for_a_spreadsheet_has_no_formula(sinter):
    def lines(**options):
        response = sinter.post(QUERY, json={"sql": sql, **options}, headers={"Accept": "text/csv"})
        return list(csv.reader(io.StringIO(response.content.decode(), newline="")))

    formulas = ["=1+1", "+1", "-1", "@SUM(1)", "\uff1d1+1"]
    marked = {formula: f"'{formula}" for formula in formulas}
    marked |= {" =1": " '=1", "\t=1": "\t'=1", "a;=1": "a;'=1", 'a\n"=1': "a\n\"'=1", "a-b=c": "a-b=c", "": ""}
    values = ", ".join(f"('{text}')" for text in marked)
    sql = f'SELECT v AS "=name", -1 AS i, -1.5 AS d, -2.5::DOUBLE AS f FROM (VALUES {values}) t(v)'

    header, numbers = ["i", "d", "f"], ["-1", "-1.5", "-2.5"]
    assert lines(**{"for-spreadsheet": True}) == [["'=name", *header], *([text, *numbers] for text in marked.values())]
    assert lines() == [["=name", *header], *([text, *numbers] for text in marked)]
    assert "text/csv" in expect(sinter.post(QUERY, json={"sql": sql, "for-spreadsheet": True}), 400)["error"]["message"]


def test_every_type_comes_through_csv_and_parquet(sinter, catalog, pyiceberg):
    table, copy = (tables.create(catalog, columns_of(PRIMITIVES), name=name) for name in ("db.t", "db.copy"))
    tables.append_twice(table, rows_of(PRIMITIVES))

    text = ask(sinter, "FROM db.t", "text/csv").content
    expect(sinter.post(f"{table_path(copy)}/rows", data=text, headers={"Content-Type": "text/csv"}), 200)

    assert exactly(select(sinter, "FROM db.copy")) == exactly(select(sinter, "FROM db.t"))
    in_utc = tables.to_arrow(table, parquet(sinter, "FROM db.t; -- all")).to_pylist()
    assert exactly(in_utc) == exactly(pyiceberg.rows(table))


def test_parquet_keeps_every_digit_and_sign(sinter, catalog):
    post(sinter, tables.create(catalog), [{"id": 2**63 - 1}, {"id": 2}])
    total = Decimal(2**63 + 1)
    sums = """SELECT sum(id) AS "it's ""x"" ", [sum(id)] AS l, {'HUGEINT': MAP {sum(id): sum(id)}} AS s FROM db.t"""
    zeros = parquet(sinter, "SELECT IF(range % 2, '0.0', '-0.0')::DOUBLE AS x FROM range(1000)")

    assert parquet(sinter, sums) == [{'it\'s "x" ': total, "l": [total], "s": {"HUGEINT": [(total, total)]}}]
    assert [repr(row["x"]) for row in zeros] == ["-0.0", "0.0"] * 500
    assert parquet(sinter, "SELECT 1::HUGEINT AS a, 2::HUGEINT AS a") == [{"a": 1, "a_1": 2}]


def test_accept(sinter):
    choices = {
        "text/csv, application/json": "text/csv",
        "application/json;q=0.5, TEXT/CSV; charset=utf-8": "text/csv",
        "text/html, */*;q=0.8": "application/json",
        "text/*": "text/csv",
        "*/*, text/csv": "text/csv",
        "application/json; q=0, */*": "text/csv",
    }
    for accept, chosen in choices.items():
        assert ask(sinter, "SELECT 1", accept).headers["Content-Type"].startswith(chosen), accept
    refusal(sinter, "SELECT 1", 406, accept="application/x-ndjson, text/csv;q=0")


@pytest.mark.concurrent
def test_large_results(sinter):
    count = 200_000
    large = result(sinter, f"FROM range({count})")

    assert large["rows"] == [[number] for number in range(count)]
    assert "seconds" in large["stats"]
    assert len(parquet(sinter, f"SELECT random() FROM range({count})")) == count
    assert select(sinter, "SELECT repeat('x', 3000000)") == [["x" * 3_000_000]]


@pytest.mark.concurrent
def test_rows_arrive_before_the_query_ends(sinter):
    with closing(begin(sinter, "FROM range(1000000000000)", "text/csv")) as connection:
        assert connection.getresponse().read(10) == b"range\n0\n1\n"


@pytest.mark.concurrent
def test_a_failure_in_mid_stream_cannot_pass_for_the_end(sinter):
    with closing(begin(sinter, FAILS_LATE, "text/csv")) as connection, pytest.raises(ConnectionResetError):
        connection.getresponse().read()

    assert "too far" in refusal(sinter, FAILS_LATE, 400, accept=PARQUET)
    assert sinter.metric("sinter_queries_total", result="failed") == 2


@pytest.mark.concurrent
def test_nor_can_it_without_chunks(sinter):
    """Proxies often speak HTTP/1.0, in which a body ends where the connection does."""
    body = json.dumps({"sql": FAILS_LATE})
    with socket.create_connection(("127.0.0.1", int(sinter.url.rpartition(":")[2])), DEADLINE_SECONDS) as client:
        client.sendall(
            f"POST {QUERY} HTTP/1.0\r\nAccept: text/csv\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )

        with client.makefile("rb") as reply, pytest.raises(ConnectionResetError):
            reply.read()
