"""`sinter ingest`: files of any size and form arrive once and whole, or not at all."""

import csv
import gzip
import io
import json
import os
import random
import re

import cramjam
import pytest
from pyiceberg.types import LongType, StringType

from harness import rows, tables
from harness.cli import UNAVAILABLE, Cli
from harness.proxy import FaultProxy, answer, drop
from harness.server import expect, table_path

SEED = int(os.environ.get("SINTER_TEST_SEED", "1"))
COLUMNS = ["id", "part", "note"]


def awkward_rows(part, count=40):
    """Their notes have whatever could be taken for the end of a record."""
    chance = random.Random(f"{SEED}{part}")
    pieces = ['"', ",", ";", "\t", "\n", "\r\n", "]", "}", "\\", " ", "é", "id"]
    return [[id_, part, "x" + "".join(chance.choices(pieces, k=8))] for id_ in range(count)]


def as_csv(records, above="", **dialect):
    out = io.StringIO(newline="")
    csv.writer(out, **dialect).writerows([COLUMNS, *records])
    return above + out.getvalue()


def as_objects(records):
    return [dict(zip(COLUMNS, record, strict=True)) for record in records]


FORMS = {
    "plain.csv": lambda r: as_csv(r).encode(),
    "titled.csv": lambda r: as_csv(r, "note\r\n\r\n", delimiter=";").encode("utf-8-sig"),
    "report.csv": lambda r: as_csv(r, "Sorted by,id\nMarch\n,,\n", quoting=csv.QUOTE_ALL).encode(),
    "old-mac.csv": lambda r: as_csv(r, lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "unicode.txt": lambda r: as_csv(r, delimiter="\t").encode("utf-16"),
    "packed.csv.gz": lambda r: gzip.compress(as_csv(r).encode()),
    "lines.ndjson": lambda r: rows.ndjson(as_objects(r)),
    "array.json": lambda r: json.dumps(as_objects(r)).encode(),
    "pretty": lambda r: json.dumps(as_objects(r), indent=2).encode("utf-8-sig"),
    "packed.zst": lambda r: bytes(cramjam.zstd.compress(rows.ndjson(as_objects(r)))),
}


@pytest.fixture
def table(catalog):
    return rows.create(catalog)


def stored(sinter, part=None):
    return rows.query(sinter, f"FROM db.t WHERE part = '{part}' ORDER BY id" if part else "FROM db.t ORDER BY id")


def test_every_form_is_cut_between_its_rows(sinter, table, tmp_path):
    cli = Cli(sinter)
    for name, encode in FORMS.items():
        (tmp_path / name).write_bytes(encode(awkward_rows(name)))

        outcome = cli.json("ingest", "db.t", tmp_path / name, "--batch-size", "200")

        assert (outcome["rows"], outcome["batches"] > 3) == (40, True), name
        assert stored(sinter, name) == awkward_rows(name), name

    inches = b'id;part;note\n1;inches;5" disk\n2;inches;a,"b\n3;inches;caf\xe9'
    assert "--encoding" in cli.error("ingest", "db.t", "-", stdin=inches)
    cli.run("ingest", "db.t", "-", "--encoding", "windows-1252", "--batch-size=1", stdin=inches)
    assert [note for *_, note in stored(sinter, "inches")] == ['5" disk', 'a,"b', "café"]
    for nothing in (b"", b"[ ]", b"id,part\n"):
        assert cli.text("ingest", "db.t", "-", stdin=nothing) == "Appended 0 rows.\n"


def test_a_row_that_looks_like_a_header_is_kept_at_the_start_of_a_batch(sinter, catalog):
    tables.create(catalog, dict.fromkeys(COLUMNS, StringType()))

    Cli(sinter).run("ingest", "db.t", "-", "--batch-size=1", stdin=b"note\nfirst\nid|part\nlast\n")

    assert rows.query(sinter, "SELECT note FROM db.t ORDER BY note") == [["first"], ["id|part"], ["last"]]


def test_a_header_is_found_below_more_than_a_megabyte(unstarted, catalog):
    rows.create(catalog)
    unstarted.config |= {"memory-limit": "64MB", "workers": 1}
    cli = Cli(unstarted.start())
    size, records = 1_200_000, awkward_rows("a")

    for above, titles in [
        ("Report\n" + "x" * size + "\n", 2),
        ('"' + "x\n" * (size // 2) + '"\n', 1),
        ("\n" * size, 0),
        ("note" + "\n" * size, 1),
    ]:
        outcome = cli.json(
            "ingest", "db.t", "-", "--dry-run", "--batch-size=500", stdin=as_csv(records, above).encode()
        )
        assert (outcome["rows"], outcome["title-lines"]) == (len(records), titles)
    # The search ends at what this server can take, and still names the real cause.
    assert "no header" in cli.error("ingest", "db.t", "-", stdin=b"1,a,x\n" * 1_000_000)


def test_a_bad_row_is_named_by_its_place_in_the_file_and_nothing_is_appended(sinter, table, tmp_path):
    cli = Cli(sinter)
    good = "".join(f'{id_},"two\nlines"\n' for id_ in range(50))
    objects = "".join(f'{{"id": {id_}}},\n' for id_ in range(50))

    for content, cause in [
        (f"Title\nid,note\n{good}fifty,x\n", "standard input: row 51 (line 103): column id"),
        (f'id,note\n{good}50,"open\n', "row 51 (line 102): a quote is never closed"),
        (f"id,note\n{good},\n", "--empty-rows=keep"),
        (good, "no header"),
        (f'[{objects}{{"id": 1.5}}]', "row 51: column id"),
        (f"[{objects}", "line 51: malformed JSON"),
        (f'[{objects}{{"id": 1}}] x', "nothing after the array"),
        ('{"id": 1,}\n{"id": 2}\n', 'line 1: malformed JSON: expected a name in double quotes at "}"\n'),
        ("PAR1\x15", "Parquet"),
    ]:
        assert cause in cli.error("ingest", "db.t", "-", "--batch-size=100", stdin=content.encode())
    assert "ends too early" in cli.error("ingest", "db.t", "-", stdin=gzip.compress(good.encode())[:-9])
    assert "absent.csv" in cli.error("ingest", "db.t", tmp_path / "absent.csv")
    assert "directory" in cli.error("ingest", "db.t", tmp_path)
    assert "db.absent" in cli.error("ingest", "db.absent", "-", stdin=b"id\n1\n")
    assert cli.text("ingest", "db.t", "-", "--dry-run", stdin=f"id,note\n{good}".encode()) == "Would append 50 rows.\n"

    assert rows.log_of(sinter)["rows"] == 0


def test_a_dry_run_neither_uses_nor_takes_a_key(sinter, table):
    def dry_run(ids):
        body = rows.ndjson(tables.simple_rows(ids))
        return sinter.post(f"{table_path(table)}/rows?dry-run=true", data=body, headers={"Idempotency-Key": "k"})

    assert expect(dry_run([1, 2]), 200) == {"rows": 2, "sequence": 0}
    rows.post_ids(sinter, table, [3], key="k")
    assert expect(dry_run([4, 5]), 200)["rows"] == 2
    assert rows.queried_ids(sinter) == [3]


def test_lost_replies_and_a_repeated_run_add_no_row_twice(sinter, table, tmp_path):
    path, real = tmp_path / "rows.csv", "dry-run=false"
    path.write_text(as_csv(awkward_rows("a")), newline="")
    command = ["ingest", "db.t", path, "--batch-size=100"]
    with FaultProxy(sinter.url) as proxy:
        cli = Cli(proxy)
        proxy.on("POST", real, lambda _, forward: forward(), times=2)
        proxy.on("POST", real, drop(applied=True))
        message = cli.error(*command, "--retry-for=0s", code=UNAVAILABLE)
        (key,) = set(re.findall(r"--key (\S+)", message))
        assert int(re.search(r"The first (\d+) rows", message)[1]) < len(before := stored(sinter)) < 40

        proxy.heal()
        proxy.on("POST", real, lambda _, forward: forward(), times=4)
        proxy.on("POST", real, answer(429, '{"error": {"message": "full"}}'), times=1)
        proxy.on("POST", real, drop(applied=True), times=2)
        assert cli.json(*command, "--key", key)["replayed-rows"] >= len(before)
        assert stored(sinter) == awkward_rows("a")

        path.write_text(as_csv(awkward_rows("b")), newline="")
        assert "other rows" in cli.error(*command, "--key", key)
        assert len(stored(sinter)) == 40


def test_a_quoted_name_in_the_only_catalog(unstarted, catalog):
    catalog.name = "lake"
    catalog.create_namespace("db")
    rows.create(catalog, name=("db", "v1.2"))
    unstarted.config["catalog"] = {"lake": unstarted.catalog_properties | {"manage": ["*"]}}

    assert Cli(unstarted.start()).json("ingest", 'db."v1.2"', "-", stdin=b'{"id": 4}')["rows"] == 1


def test_a_token_for_rows_alone_routing_and_rows_that_swell(unstarted, catalog):
    rows.create(catalog, {f"c{i}": LongType() for i in range(200)}, name="db.wide")
    for name in ("db.t_a", "db.t_b"):
        rows.create(catalog, name=name)
    unstarted.config |= {
        "memory-limit": "128MB",
        "auth": {"tokens": [{"token": r, "roles": [r]} for r in ("ingest", "read")]},
    }
    sinter = unstarted.start()
    sinter.http.headers["Authorization"] = "Bearer read"
    cli = Cli(sinter, SINTER_TOKEN="ingest")

    cli.run("ingest", "db.t_{part}", "-", "--batch-size=1", stdin=b"Title\nid,part\n1,a\n2,b\n3,a\n")
    cli.run("ingest", 'db."t_b"', "-", stdin=b'{"id": 4}')
    swollen = cli.json("ingest", "db.wide", "-", stdin=b"c0\n" + b"1\n" * 5000)

    assert (swollen["rows"], swollen["batches"] > 1) == (5000, True)
    assert {t["table"]: t["rows"] for t in rows.log_of(sinter)["tables"]} == {"t_a": 2, "t_b": 2, "wide": 5000}
