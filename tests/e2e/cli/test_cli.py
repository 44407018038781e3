"""The commands that call a server, but for ingest and backup."""

import io
import json
import re
import signal
import socket
import stat
import unicodedata
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from harness import checks, files, rows, tables, upkeep
from harness.certificates import new_identity
from harness.cli import FAILED, UNAVAILABLE, USAGE, Cli
from harness.proxy import FaultProxy, answer
from harness.server import ROOT, expect
from harness.sketch import Sketch, filled, imagined
from harness.waiting import DEADLINE_SECONDS

# Sets the title, clears the screen in both ranges of controls, reverses the line, and forges another.
HOSTILE = "\x1b]0;x\x07\x1b[2J\x9b2J\x7f\u202e\r\nforged"
SHOWN = r"\x1b]0;x\x07\x1b[2J\u009b2J\x7f\u202e\r\nforged"


def cells(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def facts(text):
    return dict(cells(text.split("\n\n")[0]))


def test_help_and_the_manuals_name_every_command_and_flag():
    cli = Cli()
    commands = re.findall(r"^  (\w+) ", cli.text("--help"), re.MULTILINE)
    reference = (ROOT / "docs/cli.md").read_text()
    man_page = (ROOT / "packaging/sinter.1").read_text().replace("\\-", "-")
    helps = {name: cli.text(name, "--help") for name in commands}
    flags = {flag for text in helps.values() for flag in re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)}

    assert {"serve", "check", "tables", "backup"} <= set(commands)
    assert cli.text("help", "query") == helps["query"]
    assert all(text.startswith(f"usage: sinter {name}") for name, text in helps.items())
    for manual in (reference, man_page):
        assert [name for name in commands if f"sinter {name}" not in manual] == []
        assert flags - set(re.findall(r"--[\w-]+", manual)) == set()


def test_wrong_arguments_are_named_and_reach_no_server():
    with FaultProxy() as nobody:
        for arguments, cause in [
            (["tabels"], 'did you mean "tables"'),
            (["--json", "tables"], "goes before --json"),
            (["orphans", "db.t", "--dry_run"], 'did you mean "--dry-run"'),
            (["orphans", "db.t", "--dry-run=no"], "neither true nor false"),
            (["expire", "db.t", "--older-than", "--dry-run"], "--older-than needs a value"),
            (["expire", "db.t", "--retain-last", "few"], "--retain-last"),
            (["compact"], "compact needs TABLE"),
            (["compact", "db.t", "db.u"], '"db.u" is one argument too many'),
            (["compact", "orders"], "namespace.table"),
            (["compact", 'db."t'], "namespace.table"),
            (["resume", ""], "empty"),
            (["resume", "--catalog="], "--catalog needs a value"),
            (["jobs", "--wait"], "ID"),
            (["tables", "--url", "localhost:8420"], "--url"),
        ]:
            assert cause in Cli(nobody).error(*arguments, code=USAGE)
        assert nobody.requests == []


def test_a_server_that_is_absent_busy_or_not_sinter():
    with socket.socket() as silent, FaultProxy() as other:
        silent.bind(("127.0.0.1", 0))
        absent = SimpleNamespace(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        other.on(None, "/tables", answer(200, "<html>"))
        other.on(None, "/jobs", answer(404, "<html>"))
        other.on(None, "/pause", answer(503, '{"error": {"message": "stopping"}}'))

        message = Cli(absent).error("flush", code=UNAVAILABLE)
        assert absent.url in message
        assert "Trying again" not in message
        assert "SINTER_URL" in Cli(other).error("tables")
        assert "404" in Cli(other).error("jobs")
        assert Cli(other).error("pause", code=UNAVAILABLE) == "sinter: stopping\n"


def test_ready_waits_for_a_server_that_is_starting(unstarted):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        cli = Cli(SimpleNamespace(url=f"http://{address}"))
        assert "Trying again" not in cli.error("ready", code=UNAVAILABLE)
        waiting = cli.start("ready", "--retry-for", "1min")
        assert b"Trying again" in waiting.stderr.readline()
    unstarted.flags += ["--listen", address]
    unstarted.start()

    assert cli.finish(waiting)[0] == b"The server is ready.\n"


def test_tokens_and_tls(unstarted, tmp_path):
    identity = new_identity(tmp_path)
    unstarted.config["tls"] = {"certificate": str(identity.certificate), "key": str(identity.key)}
    unstarted.config["auth"] = {"tokens": [{"token": role * 3, "roles": [role]} for role in ("read", "admin")]}
    (tmp_path / "token").write_text("adminadminadmin\r\n")
    sinter = unstarted.start()
    reader = Cli(sinter, SINTER_CA_FILE=str(identity.certificate), SINTER_TOKEN="readreadread")

    assert "certificate" in Cli(sinter).error("tables", code=UNAVAILABLE)
    assert "SINTER_TOKEN" in Cli(sinter).error("tables", "--ca-file", identity.certificate)
    assert Cli(sinter).json("ready", "--ca-file", identity.certificate) == {"status": "ok"}
    assert reader.json("tables") == {"tables": []}
    assert "admin" in reader.error("pause")
    assert reader.json("pause", "--token-file", tmp_path / "token")["paused"]


def test_tables_and_explain(unstarted):
    unstarted.flags.append("--observe")
    wide = Sketch(unstarted, "db.wide")
    wide.append([file for part in range(5100) for file in imagined([100], f"p{part:04}")] + imagined([100] * 12, "z"))
    filled(unstarted, "db.表", a=2)
    Sketch(unstarted, "db.bad", {"self-optimizing.target-size": "?"}).publish()
    broken = filled(unstarted, "db.broken", a=1)
    tables.local(files.metadata_location(broken.load())).write_text("{")
    sinter = unstarted.start()
    cli = Cli(sinter)
    for name in ("db.wide", "db.表", "db.bad", "db.broken"):
        sinter.refresh(name)

    listed = cli.text("tables", "--sort", "health")
    row = next(row for row in cells(listed) if row[1] == "db.wide")
    assert row[:3] + row[4:] == ["default", "db.wide", "pending", "5112", "0", "499.2 KiB", "0", "file-count, observed"]
    assert [row[1] for row in cells(listed)[1:]] == [f"db.{t['table']}" for t in sinter.tables(sort="health")]
    starts = {
        sum(
            1 + (unicodedata.east_asian_width(c) == "W")
            for c in line[: re.search("STATUS|idle|pend|bloc", line).start()]
        )
        for line in listed.splitlines()
    }
    assert len(starts) == 1
    assert cli.json("tables") == {"tables": sinter.tables()}
    assert [t["table"] for t in cli.json("tables", "db.b*", "--status=blocked", "--limit=1")["tables"]] == ["bad"]

    explained = cli.text("explain", "db.wide", "--limit", "2")
    partitions = cells(explained.split("\n\n")[1])
    assert facts(explained)["verdict"] == f"file-count: {sinter.status(wide)['evaluation']['reason']}"
    assert facts(explained)["waiting"].startswith("observed: ")
    assert [row[:2] + row[5:7] for row in partitions[1:3]] == [
        ["part=z", "12", "12", "yes"],
        ["part=p0000", "1", "1", "no"],
    ]
    assert partitions[3] == ["and 5099 more; --limit 0 shows all"]
    assert len({p["partition"] for p in cli.json("explain", "db.wide")["partitions"]}) == 5101
    assert facts(cli.text("explain", "db.broken"))["verdict"].startswith("unreadable-metadata: ")
    assert cli.json("explain", "db.broken", "--refresh")["partitions"] is None
    assert "db.absent" in cli.error("explain", "db.absent")
    assert "only a dry run" in cli.error("compact", "db.表")


def test_jobs_of_every_type(sinter, disk):
    cli = Cli(sinter)
    table = filled(sinter, properties=upkeep.QUIET, a=3, b=2).load()
    before = files.on_disk(table)

    dry = cli.text("compact", "db.t", "--dry-run", "--files")
    assert (facts(dry)["files removed"], facts(dry)["files added"]) == ("5", "2")
    assert {row[2] for row in cells(dry.split("\n\n")[1])[1:]} == set(files.data_paths(table))
    assert cli.json("expire", "db.t", "--dry-run")["request"]["dry-run"]
    assert files.on_disk(table) == before

    job_id = cli.text("compact", "db.t", "--where", "part = 'a'", "--target-size=1MB").strip()
    assert facts(cli.text("jobs", job_id, "--wait"))["files removed"] == "3"
    assert cli.json("manifests", "db.t", "--wait")["state"] == "succeeded"
    expired = cli.json("expire", "db.t", "--older-than", "0s", "--retain-last", "1", "--force", "--files")
    assert len(expired["files"]) == expired["result"]["files-removed"] > 3
    orphan = disk.plant(table, "data/orphan.parquet")
    disk.age(table)
    assert orphan in cli.text("orphans", "db.t", "--dry-run", "--files")
    assert orphan in disk.files(table)
    cli.run("orphans", "db.t", "--wait", "--older-than=5d")
    assert orphan not in disk.files(table)
    assert checks.ids(table) == [0, 1, 2, 3, 4]

    listed = cells(cli.text("jobs", "--type", "compact", "--table", "db.t", "--since", "1h", "--limit", "1"))
    assert listed[1][:5] + listed[1][-1:] == [job_id, "compact", "default", "db.t", "succeeded", "-3 files, +1 file"]
    assert listed[2] == ["and more; --limit 0 shows all"]
    assert cli.json("jobs") == {"jobs": sinter.jobs()}
    assert "already succeeded" in cli.error("cancel", job_id)

    damaged = filled(sinter, "db.damaged", upkeep.QUIET, a=2)
    tables.local(damaged.live[0].path).write_bytes(b"not Parquet")
    out, errors = cli.run("compact", "db.damaged", "--wait", "--json", code=FAILED)
    assert json.loads(out)["error"] in errors


def test_waiting_shows_progress_and_outlasts_a_restart(unstarted):
    table = filled(unstarted, a=3)
    gates = [unstarted.gate("job.planned", hit) for hit in (1, 2)]
    sinter = unstarted.start(gates[0].fault)
    sinter.flags[-1] = sinter.url.removeprefix("http://")
    cli = Cli(sinter)

    def crash():
        sinter.kill()
        sinter.start(gates[1].fault)

    shown = cli.on_terminal("compact", "db.t", "--wait", when=("0% running", crash))
    assert "\r[------------------------------]   0% running" in shown
    assert re.search(r"^state +succeeded\n.*^attempts +2$", shown, re.MULTILINE | re.DOTALL)
    assert len(files.data_paths(table.load())) == 1

    job = sinter.submit(filled(sinter, "db.second", a=2))
    gates[1].wait_until_reached()
    waiting = cli.start("jobs", job["id"], "--wait")
    assert job["id"] in cli.text("cancel", job["id"])
    gates[1].open()
    assert cli.finish(waiting, FAILED)[1] == f"sinter: job {job['id']} was cancelled\n"
    assert cli.json("cancel", job["id"], "--wait")["state"] == "cancelled"


def test_pauses_and_the_choice_of_a_catalog(unstarted, catalog):
    catalog.create_namespace(("db", "inner"))
    tables.create(catalog, name=("db", "inner", 'v1.2 "é"/x'))
    name = 'db.inner."v1.2 ""é""/x"'
    unstarted.config["catalog"] = {"default": unstarted.catalog_properties}
    sinter = unstarted.start()
    cli = Cli(sinter)

    assert cli.text("pause", name, "--for", "2h", "--reason", "a backfill").startswith(
        f"Table {name} is paused until 2"
    )
    assert cells(cli.text("tables", name))[1][1] == name
    job = cli.json("compact", name, "--dry-run")
    assert cli.json("jobs", "--table", name) == {"jobs": [job]}
    assert cli.text("pause") == "Everything is paused until it is resumed.\n"
    assert cli.json("pause", "--catalog", "default", "--reason=x", "--cancel-running")["pause"]["reason"] == "x"
    lifted, *remaining = cli.text("resume", name).splitlines()
    assert lifted.startswith(f"Table {name}: its pause is lifted (it was until 2")
    assert remaining == [
        "It is still paused with catalog default (until resumed: x); `sinter resume --catalog default` lifts that.",
        "It is still paused with everything (until resumed); `sinter resume` lifts that.",
    ]
    assert cli.text("resume", name).startswith(f"Table {name} had no pause of its own.")
    cli.run("resume")
    assert facts(cli.text("explain", name))["catalog paused"] == "until resumed: x"
    cli.run("resume", "--catalog", "default")
    assert not sinter.tables()[0]["paused"]

    sinter.config["catalog"] = {"one": sinter.catalog_properties}
    sinter.reload()
    assert "db.t" in cli.error("explain", "db.t")
    expect(sinter.post("/api/v1/catalogs", json={"name": "two", **sinter.catalog_properties}), 201)
    assert "--catalog: one, two" in cli.error("explain", "db.t", code=USAGE)
    for listing in ("tables", "jobs"):
        assert cli.json(listing, "--catalog", "two") == {listing: []}
        assert "tow" in cli.error(listing, "--catalog", "tow")


def test_queries_and_flushes(sinter, catalog, tmp_path):
    cli = Cli(sinter)
    table = rows.create(catalog)
    rows.post(sinter, table, [{"id": 2**63 - 1, "note": "a,\nb"}, {"id": 5, "note": None}])
    sql = "-- every digit\nSELECT sum(id) OVER () * 4 AS n, id, note, [1.5] AS l FROM db.t ORDER BY id"

    assert cli.text("query", sql).splitlines() == [
        "                   n                   id  note   l",
        '36893488147419103248                    5  NULL   ["1.5"]',
        '36893488147419103248  9223372036854775807  a,\\nb  ["1.5"]',
    ]
    assert cli.json("query", "-", stdin=sql.encode())["rows"][1] == [(2**63 + 4) * 4, 2**63 - 1, "a,\nb", ["1.5"]]
    assert cli.text("query", "--format=csv", "SELECT note FROM db.t WHERE id > 5") == 'note\n"a,\nb"\n'
    cli.run("query", "FROM range(100000)", "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 100000
    assert pq.read_table(io.BytesIO(cli.run("query", "FROM db.t", "--format", "parquet")[0])).num_rows == 2

    # The failure comes after the reply has begun.
    late = "SELECT CASE WHEN range < 900000 THEN range ELSE error('late') END FROM range(1000000)"
    assert "broke off" in cli.error(
        "query", late, "--output", tmp_path / "out.parquet", "--format=csv", code=UNAVAILABLE
    )
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 100000
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]
    assert "nonsense" in cli.error("query", "SELECT nonsense FROM db.t")
    with open("/dev/full", "w") as full:
        assert "cannot write the output" in cli.error("query", "SELECT 1", stdout=full)

    assert facts(cli.text("flush", "db.t", "--wait"))["rows"] == "2"
    rows.post_ids(sinter, table, [6])
    assert [job["state"] for job in cli.json("flush", "--wait")["jobs"]] == ["succeeded"]
    assert checks.ids(table) == [5, 6, 2**63 - 1]


def test_an_output_file_is_what_its_name_says_and_keeps_its_permissions(sinter, tmp_path):
    cli, private = Cli(sinter), tmp_path / "OUT.PARQUET"
    private.touch(0o600)

    cli.run("query", "SELECT 1 AS n", "--output", private)
    cli.run("query", "SELECT 1 AS n", "--output", tmp_path / "out.txt", "--format=csv")

    assert pq.read_table(private).to_pylist() == [{"n": 1}]
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert (tmp_path / "out.txt").read_text() == "n\n1\n"
    for name in ("out.xlsx", "out.tsv", "out.csv.gz"):
        assert "--format" in cli.error("query", "SELECT 1", "--output", tmp_path / name, code=USAGE)
    (tmp_path / "link").symlink_to(private)
    assert "not a plain file" in cli.error("query", "SELECT 1", "--output", tmp_path / "link")


@pytest.mark.parametrize("command", [["backup"], ["query", "SELECT 1", "--output"]])
def test_an_interrupted_download_leaves_no_file(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(DEADLINE_SECONDS)
        cli = Cli(SimpleNamespace(url=f"http://127.0.0.1:{silent.getsockname()[1]}"))
        process = cli.start(*command, tmp_path / "out")
        with silent.accept()[0]:
            assert len(list(tmp_path.iterdir())) == 1
            process.terminate()
            cli.finish(process, -signal.SIGTERM)

    assert list(tmp_path.iterdir()) == []


def test_no_name_or_value_steers_the_terminal(sinter, catalog):
    cli = Cli(sinter)
    rows.create(catalog, partition=tables.BY_PART, properties=upkeep.QUIET)
    table = catalog.rename_table("db.t", ("db", HOSTILE))
    name = f"db.{HOSTILE}"
    rows.post(sinter, table, [{"id": 1, "part": HOSTILE}])
    rows.flush(sinter, table)
    quoted = HOSTILE.replace("'", "''")
    sql = f"""SELECT '{quoted}' AS "{HOSTILE}", ['{quoted}'] AS nested"""

    screens = {
        "pause": cli.on_terminal("pause", name, "--reason", HOSTILE),
        "tables": cli.on_terminal("tables"),
        "explain": cli.on_terminal("explain", name),
        "jobs": cli.on_terminal("jobs"),
        "job": cli.on_terminal("compact", name, "--full", "--files"),
        "query": cli.on_terminal("query", sql),
        "csv": cli.on_terminal("query", sql, "--format", "csv"),
        "error": cli.on_terminal("query", f"SELECT error('{quoted}')", code=FAILED),
        "json": cli.on_terminal("query", sql, "--json"),
        "json list": cli.on_terminal("tables", "--json"),
        "parquet": cli.on_terminal("query", sql, "--format", "parquet", code=USAGE),
        "archive": cli.on_terminal("backup", "-", code=USAGE),
    }

    for kind, screen in screens.items():
        allowed = "\n\r" if kind == "job" else "\n"
        assert [c for c in screen if unicodedata.category(c) in ("Cc", "Cf") and c not in allowed] == [], kind
        assert kind == "csv" or "\nforged" not in screen, kind
    assert all(SHOWN in screens[kind] for kind in ("pause", "tables", "explain", "jobs", "job", "query"))
    assert json.loads(screens["json"])["rows"] == [[HOSTILE, [HOSTILE]]]
    assert json.loads(screens["json list"])["tables"][0]["table"] == HOSTILE
