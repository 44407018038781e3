"""Replies tell programs where a body was refused, and where a CSV's header ends."""

import pytest
from pyiceberg.types import LongType, StringType

from harness import rows
from harness.cli import Cli
from harness.proxy import FaultProxy
from harness.server import Sinter, expect, table_path

MARK = "\ufeff"

PLACES = {
    "a JSON row": ('{"id": 1}\n\n{"id": "x"}', {"row": 2}),
    "a CSV row": ('Title\nid,note\n1,"a\nb"\nx,c', {"row": 2, "line": 5}),
    "an empty row": ("id,note\n1,a\n,\n", {"row": 2, "line": 3, "parameter": "empty-rows"}),
    "another header": ("id,note\n1,a\nnote,id", {"row": 2, "line": 3, "parameter": "repeated-headers"}),
    "a row above the header": ("\n7,a\nid,note", {"line": 2, "parameter": "titles"}),
    "no header": ("1,a", {}),
    "text after the array": ('[{"id": 1}] x', {}),
}

# The start of the body, what follows it, the status of a dry run, the delimiter, and the lines of title.
HEADERS = {
    "plain": ("id,note\n", "1,a", 200, ",", 0),
    "nothing else": ("id|note", "", 200, "|", 0),
    "titles": ("März\r\n\r\nid;note\r\n", "1;a\r\nApril\r\nid;note\r\n2;b", 200, ";", 1),
    "a bad row": ("id\tnote\n", "x\ta", 400, "\t", 0),
    "a row that is cut short": ("id,note\n", '1,"a\n', 400, ",", 0),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Sinter(tmp_path_factory.mktemp("sinter"))
    server.start()
    rows.create(server.catalog, {"id": LongType(), "note": StringType()})
    yield server
    server.close()


def post(server, body, **parameters):
    return server.post(f"{table_path('db.t')}/rows", params=parameters, data=body.encode())


@pytest.mark.parametrize("case", PLACES)
def test_a_refusal_has_its_place(server, case):
    body, place = PLACES[case]

    reply = expect(post(server, body), 400)

    assert {key: value for key, value in reply["error"].items() if key not in ("code", "type", "message")} == place
    assert "header" not in reply


@pytest.mark.parametrize("mark", ["", MARK], ids=["bare", "marked"])
@pytest.mark.parametrize("case", HEADERS)
def test_a_dry_run_tells_the_header(server, case, mark):
    start, rest, code, delimiter, titles = HEADERS[case]

    reply = expect(post(server, mark + start + rest, **{"dry-run": "true"}), code)

    assert reply["header"] == {"end": len(start.encode()), "delimiter": delimiter, "title-lines": titles}


def test_a_routed_dry_run_tells_the_header_of_rows_that_have_no_table(server):
    reply = expect(server.post("/api/v1/rows?table=db.{kind}&dry-run=true", data=b"kind;id\nabsent;1"), 404)

    assert reply["header"] == {"end": 8, "delimiter": ";", "title-lines": 0}
    assert "row" not in reply["error"]


def test_the_command_needs_one_dry_run_to_find_the_header(server):
    sent = []

    def count(request, forward):
        sent.append(request)
        return forward()

    with FaultProxy(server.url) as proxy:
        proxy.on("POST", "dry-run=true", count)
        outcome = Cli(proxy).json("ingest", "db.t", "-", "--dry-run", stdin=b"A\nB\nC\nid;note\n1;a\n")

    assert (outcome["rows"], outcome["title-lines"], outcome["batches"], len(sent)) == (1, 3, 1, 2)


def test_the_command_takes_a_file_whose_start_ends_inside_a_cell(server):
    note = "a\n" * 400_000
    content = f'Title\nid;note\n1;"{note}"\n2;"{note}"\n3;c\n'.encode()

    outcome = Cli(server).json("ingest", "db.t", "-", "--dry-run", "--batch-size=1", stdin=content)

    assert (outcome["rows"], outcome["title-lines"], outcome["batches"]) == (3, 1, 3)
