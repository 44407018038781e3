"""No CSV line that could be a row is skipped on a guess, and no header is stored as a row."""

import itertools

import pytest
from pyiceberg.types import LongType, StringType

from harness import rows
from harness.cli import Cli
from harness.server import Sinter, expect, table_path

TEXTS = {"word": StringType(), "note": StringType(), "extra": StringType()}
NUMBERED = {"id": LongType(), "note": StringType()}
WORD = {"word": StringType()}
MARK = "\ufeff"
NAMES = (f"db.t{number}" for number in itertools.count())

# The columns, the body, its options, the first column's values, and the lines of title and headers that are skipped.
TAKEN = {
    "a header that cannot be a row": (NUMBERED, "id,note\n1,a\nid,note\n2,b", {}, [1, 2], 0, 1),
    "in another spelling": (NUMBERED, 'id,note\r\n1,a\r\n\r\n"ID", Note,\n2,b', {}, [1, 2], 0, 1),
    "a file with no rows": (NUMBERED, "id,note\nid,note\n1,a\nid,note\n", {}, [1], 0, 2),
    "marks": (TEXTS, f'{MARK}word,note\na,b\n{MARK}"word","note"\nc,d', {}, ["a", "c"], 0, 1),
    "a mark and no header": (WORD, f"word\na\n{MARK}b", {}, ["a", "b"], 0, 0),
    "titles": (NUMBERED, "March\n\nid,note\n1,b\nApril\n\nid,note\n2,d", {}, [1, 2], 2, 1),
    "the same title": (TEXTS, "Words\nword,note\na,b\nWords\nword,note\nc,d", {}, ["a", "c"], 2, 1),
    "a title after a mark": (TEXTS, f"March\nword,note\na,b\n{MARK}April\nword,note\nc,d", {}, ["a", "c"], 2, 1),
    "a row before a header": (NUMBERED, "Numbers\nid\n1\n2\nid\n3", {}, [1, 2, 3], 1, 1),
    "a word before a header": (
        WORD,
        "Word list\nword\napple\npear\nword\nplum",
        {"titles": "skip", "repeated-headers": "skip"},
        ["apple", "pear", "plum"],
        1,
        1,
    ),
    "padded titles": (NUMBERED, f"A;\nB;\nid;note\n1;\n{MARK}C;\nD;\nid;note\n2;", {}, [1, 2], 4, 1),
    "a header to skip": (TEXTS, "word,note\na,b\nword,note\nc,d", {"repeated-headers": "skip"}, ["a", "c"], 0, 1),
    "a header to keep": (WORD, "word\na\nword", {"repeated-headers": "keep"}, ["a", "word"], 0, 0),
    "values that are names": (TEXTS, "word,note\nword,x\nnote,note\nnote,", {}, ["word", "note", "note"], 0, 0),
    "a title that is no number": (NUMBERED, "Numbers\nid\n1", {}, [1], 1, 0),
    "a separator hint": (TEXTS, "sep=,\nword,note\na,b", {}, ["a"], 1, 0),
    "a title to skip": (WORD, "Fruit\nword\npear\nFruit", {"titles": "skip"}, ["pear", "Fruit"], 1, 0),
}

REFUSED = {
    "a header that could be a row": (TEXTS, "word,note\na,b\nword,note\nc,d", "line 3", "repeated-headers=skip"),
    "of one column": (WORD, "word\na\nWord\nb", "line 3", "repeated-headers=keep"),
    "another order": (NUMBERED, "id,note\n1,a\nnote,id\nb,2", "line 3", "another order"),
    "other columns": (TEXTS, f"word,note\na,b\n{MARK}word,extra\nc,d", "line 3", "other columns"),
    "a word above the header": (WORD, "apple\nword\npear", "line 1", "titles=skip"),
    "a number above the header": (NUMBERED, "Numbers\n\n7\nid\n8", "line 3", "titles=skip"),
    "a row with a null above the header": (NUMBERED, "7,\nid,note\n8,a", "line 1", "titles=skip"),
    "a whole row above the header": (TEXTS, "a,b\nword,note\nc,d", "line 1", "titles=skip"),
    "a bad row above the header": (NUMBERED, "seven,a\nid,note\n8,b", "line 1", "titles=skip"),
    "a row where a title was": (NUMBERED, "A,\nid,note\n1,a\n2,\nid,note\n3,c", "line 4", "by itself"),
    "a short row where a title was": (TEXTS, "My report\nword,note\na,b\nc\nword,note\ne,f", "line 4", "by itself"),
    "a short row above the header": (TEXTS, "a,b\nword,note,extra\nc,d,e", "line 1", "titles=skip"),
    "a lone number above the header": (NUMBERED, "1\nid,note\n2,b", "line 1", "titles=skip"),
    "a short row before a header": (NUMBERED, "id,note\n1\nid,note\n3,c", "line 2", "1 cell"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Sinter(tmp_path_factory.mktemp("sinter"))
    yield server.start()
    server.close()


def new_table(server, columns):
    return rows.create(server.catalog, columns, name=next(NAMES))


def first_column(server, table):
    rows.flush(server, table)
    return table.refresh().scan().to_arrow().column(0).to_pylist()


def ingest(table, options=None):
    """Each line is a batch of its own, so every place where a file can be cut is tried."""
    flags = [f"--{name}={value}" for name, value in (options or {}).items()]
    return "ingest", ".".join(table.name()), "-", "--batch-size=1", *flags


@pytest.mark.parametrize("case", TAKEN)
def test_what_is_skipped_is_counted(server, case):
    columns, body, options, values, titles, headers = TAKEN[case]
    table = new_table(server, columns)

    receipt = expect(server.post(f"{table_path(table)}/rows", params=options, data=body.encode()), 200)
    outcome = Cli(server).json(*ingest(table, options), stdin=body.encode())

    assert first_column(server, table) == values * 2
    for reply in receipt, outcome:
        counts = reply["rows"], reply.get("title-lines", 0), reply.get("repeated-headers", 0)
        assert counts == (len(values), titles, headers)


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_ambiguous_is_refused(server, case):
    columns, body, *causes = REFUSED[case]
    table = new_table(server, columns)

    posted = rows.refusal(rows.send(server, table, body), 400)
    ingested = Cli(server).error(*ingest(table), stdin=body.encode())

    assert [cause for cause in causes if cause not in posted or cause not in ingested] == [], (posted, ingested)
    assert "?" not in ingested
    assert server.status(table)["wal"]["rows"] == 0


@pytest.mark.parametrize(
    ("columns", "body"),
    [(WORD, "Word list\nword\napple\npear\nword\nplum"), (TEXTS, "Words\nword,note\na,b\nc,\nword,note\ne,f")],
)
def test_skipping_titles_covers_only_those_of_the_first_header(server, columns, body):
    table = new_table(server, columns)

    rows.refusal(server.post(f"{table_path(table)}/rows?titles=skip", data=body.encode()), 400)
    Cli(server).error(*ingest(table, {"titles": "skip"}), stdin=body.encode())

    assert server.status(table)["wal"]["rows"] == 0


def test_routed_rows(server):
    table = rows.create(server.catalog, NUMBERED, name="db.routed_a")

    def route(body):
        return server.post("/api/v1/rows?table=db.routed_{kind}", data=body.encode())

    assert "repeated-headers=skip" in rows.refusal(route("kind,id\na,1\nkind,id\na,2"), 400)
    assert "titles=skip" in rows.refusal(route("a,\nkind,id\na,1"), 400)
    receipt = expect(route(f"March\nkind,id\na,1\n{MARK}April\nkind,id\na,2"), 200)

    assert (receipt["title-lines"], receipt["repeated-headers"]) == (2, 1)
    assert first_column(server, table) == [1, 2]


def test_a_retry_and_the_command_tell_what_was_skipped(server):
    table, body = new_table(server, NUMBERED), "March\nid,note\n1,a\nid,note\n2,b"
    receipt = rows.post(server, table, body, "key")

    assert (receipt["title-lines"], receipt["repeated-headers"]) == (1, 1)
    assert rows.post(server.restart(), table, body, "key") == receipt
    _, told = Cli(server).run(*ingest(table), stdin=body.encode())
    assert "Skipped 1 line of title.\nSkipped 1 repeated header.\n" in told
