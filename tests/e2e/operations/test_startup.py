"""Configuration, the data directory and signals."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness import tables
from harness.checks import start_refusal
from harness.server import BINARY, environment
from harness.waiting import DEADLINE_SECONDS

FILE_COUNT = "self-optimizing.minor.trigger.file-count"


@pytest.mark.parametrize("sources", [["file"], ["file", "environment"], ["file", "environment", "flag"]], ids="-".join)
def test_a_flag_beats_the_environment_which_beats_the_file(unstarted, tmp_path, sources):
    unstarted.flags = ["--listen", "127.0.0.1:0"]
    unstarted.config["data-dir"] = str(tmp_path / "file")
    if "environment" in sources:
        unstarted.env["SINTER_DATA_DIR"] = str(tmp_path / "environment")
    if "flag" in sources:
        unstarted.flags += ["--data-dir", str(tmp_path / "flag")]

    unstarted.start()

    assert [path.parent.name for path in tmp_path.glob("*/state.db")] == sources[-1:]


def test_the_default_data_directory(unstarted):
    unstarted.flags = ["--listen", "127.0.0.1:0"]

    unstarted.start()

    assert {path.name for path in (unstarted.directory / "sinter-data").iterdir()} >= {"catalog.db", "state.db"}


def test_table_overrides_beat_properties_which_beat_table_defaults(unstarted, catalog):
    def needed(name, **properties):
        table = tables.fragmented(catalog, name=name, properties=properties)
        return unstarted.refresh(table)["evaluation"]["needed"]

    unstarted.flags.append("--observe")
    unstarted.config["table-defaults"][FILE_COUNT] = 3
    unstarted.start()
    assert needed("db.by_default")
    assert not needed("db.by_property", **{FILE_COUNT: "4"})

    unstarted.config["table-overrides"] = {FILE_COUNT: 3}
    unstarted.restart()
    assert needed("db.by_override", **{FILE_COUNT: "4"})


def test_an_unknown_key_is_reported_with_its_line_and_the_nearest_key(unstarted):
    unstarted.config = "# A comment.\n" * 41 + "memory-limt: 1GB\n"

    message = start_refusal(unstarted).replace(str(unstarted.directory), "")

    assert all(part in message for part in ("memory-limt", "42", "memory-limit")), message


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("memory-limit: plenty", "memory-limit"),
        ("drain-timeout: 30", "drain-timeout"),
        ("workers: -1", "workers"),
        ("workers: [1, 2]", "workers"),
        ("table-defaults: {self-optimizing.target-size: large}", "self-optimizing.target-size"),
        ("scratch-dir: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
        ("workers: [", "sinter.yaml"),
    ],
)
def test_a_bad_value_stops_the_start(unstarted, config, cause):
    unstarted.config = config

    assert cause in start_refusal(unstarted)


def test_sizes_and_durations_take_units_in_any_case(unstarted):
    unstarted.config |= {"memory-limit": "1.5 GiB", "drain-timeout": "2MIN", "workers": "${WORKER_COUNT}"}
    unstarted.env["WORKER_COUNT"] = "1"

    assert unstarted.start().get("/readyz").ok


@pytest.mark.parametrize("arguments", [["sevre"], ["serve", "--listen", "127.0.0.1:0", "--colour"]], ids=" ".join)
def test_an_unknown_argument_is_named(tmp_path, arguments):
    result = subprocess.run(
        [BINARY, *arguments], cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )

    assert result.returncode > 0
    assert arguments[-1] in result.stderr


def test_one_process_owns_a_data_directory(sinter, new_sinter):
    second = new_sinter()
    second.flags = sinter.flags

    assert str(sinter.data_dir) in start_refusal(second)

    sinter.kill()
    assert second.start().get("/readyz").ok


def test_files_that_were_in_the_data_directory_stay(unstarted):
    names = ("spark/jars/a.jar", "spark/README", "scratch/notes", "wal/notes.txt", "backup/old", "tmp/x")
    for name in names:
        (unstarted.data_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (unstarted.data_dir / name).write_text(name)

    unstarted.start().kill()
    unstarted.start()

    assert tuple((unstarted.data_dir / name).read_text() for name in names) == names


def test_a_port_in_use_is_named(sinter, new_sinter):
    address = sinter.url.removeprefix("http://")
    second = new_sinter()
    second.flags = ["--data-dir", str(second.data_dir), "--listen", address]

    assert address in start_refusal(second)


def test_state_from_a_newer_version_is_refused_and_left_as_it_is(sinter):
    sinter.stop()
    state = sinter.data_dir / "state.db"
    with closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA user_version = 9999")

    assert "state.db" in start_refusal(sinter)

    with closing(sqlite3.connect(state)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (9999,)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_stop_signal_exits_with_zero_despite_an_open_connection(sinter, number):
    assert sinter.get("/healthz").ok

    sinter.process.send_signal(number)

    assert sinter.wait_for_exit() == 0
