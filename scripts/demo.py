"""Makes the same small commits to two Iceberg tables, lets Sinter maintain one of them, and compares the two."""

import argparse
import logging
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import pyarrow as pa
import requests
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table

MAX_PORT = 65535
ROWS_PER_COMMIT = 100
TIMEOUT_SECONDS = 120
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SCHEMA = pa.schema([("id", pa.int64()), ("customer", pa.string()), ("amount", pa.float64())])

T = TypeVar("T")


class Sinter:
    """The running server, and the few routes that the demonstration calls."""

    def __init__(self, url: str, process: subprocess.Popen[bytes], log: Path) -> None:
        self.url = url
        self.process = process
        self.log = log
        self.http = requests.Session()
        self.http.trust_env = False  # A proxy cannot reach this machine's loopback address.

    def call(self, method: str, path: str, body: dict[str, str] | None = None) -> Any:  # noqa: ANN401
        response = self.http.request(method, f"{self.url}/api/v1/{path}", json=body, timeout=TIMEOUT_SECONDS)
        if not response.ok:
            sys.exit(f"{method} {path} answered {response.status_code}: {response.text}")
        return response.json()

    def notify(self, table: Table) -> None:
        namespace, name = table.name()
        self.call("POST", "events", {"namespace": namespace, "table": name})

    def is_idle(self, table: Table) -> bool:
        status = self.call("POST", f"{table_path(table)}/refresh")
        if status["status"] == "blocked":
            sys.exit(f"The table is blocked: {status['evaluation']['reason']}")
        return bool(status["status"] == "idle")

    def compact(self, table: Table) -> None:
        path = "jobs/" + self.call("POST", f"{table_path(table)}/jobs", {"type": "compact"})["id"]
        wait_until(lambda: self.call("GET", path)["state"] not in ("queued", "running"), "the compaction")
        job = self.call("GET", path)
        if job["state"] != "succeeded":
            sys.exit(f"The compaction did not succeed: {job['error']}")


@dataclass
class Measurement:
    files: int
    rows: pa.Table
    scan_seconds: float


def table_path(table: Table) -> str:
    namespace, name = table.name()
    return f"catalogs/default/namespaces/{namespace}/tables/{name}"


def wait_until(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return value


def usable_port(wanted: int) -> int:
    """That port if it is free. Otherwise 0, which has Sinter take any free one."""
    try:
        socket.create_server(("127.0.0.1", wanted)).close()
    except OSError as error:
        print(f"Port {wanted} cannot be used ({os.strerror(error.errno or 0)}), so Sinter takes another.")
        return 0
    return wanted


@contextmanager
def serve(binary: Path, directory: Path, port: int) -> Iterator[Sinter]:
    log = directory / "sinter.log"

    def listening() -> re.Match[str] | None:
        if process.poll() is not None:
            sys.exit(f"Sinter did not start:\n{log.read_text()}")
        return re.search(r"listening on (http://[\d.:]+).*\n", log.read_text())

    # The user's own settings, such as SINTER_CONFIG, could point this server at real tables.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SINTER_")}
    command = [str(binary), "serve", "--data-dir", str(directory), "--listen", f"127.0.0.1:{port}"]
    with log.open("wb") as output:
        # In a session of its own, Sinter does not get the terminal's Ctrl-C, and is stopped only once, below.
        process = subprocess.Popen(command, stderr=output, env=environment, start_new_session=True)
    try:
        yield Sinter(wait_until(listening, "Sinter to start")[1], process, log)
    finally:
        # A second Ctrl-C would leave the server or its folder behind.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        process.terminate()
        process.wait()


def orders(commit: int) -> pa.Table:
    ids = range(commit * ROWS_PER_COMMIT, (commit + 1) * ROWS_PER_COMMIT)
    return pa.table([ids, [f"customer-{id_ % 997}" for id_ in ids], [id_ % 5000 / 100 for id_ in ids]], schema=SCHEMA)


def append(table: Table, rows: pa.Table) -> None:
    """Appends, and tries again if one of Sinter's commits came first."""
    for _ in range(10):
        with suppress(CommitFailedException):
            table.refresh().append(rows)
            return
    sys.exit("The append lost ten races in a row")


def measure(table: Table) -> Measurement:
    """The scan time, planning included, is the best of three."""
    table.refresh()
    timings = []
    for _ in range(3):
        start = time.perf_counter()
        rows = table.scan().to_arrow()
        timings.append(time.perf_counter() - start)
    return Measurement(len(list(table.scan().plan_files())), rows.sort_by("id"), min(timings))


def write(sinter: Sinter, neglected: Table, maintained: Table, commits: int) -> None:
    print(f"PyIceberg makes {commits} commits of {ROWS_PER_COMMIT} rows to two tables, and posts an event after each.")
    print("Automatic compaction is off for the first table and on for the second.\n")
    print(f"{'commits':>9} {'files, off':>12} {'files, on':>12}")
    for commit in range(1, commits + 1):
        for table in (neglected, maintained):
            append(table, orders(commit - 1))
            sinter.notify(table)
        if commit % 25 == 0 or commit == commits:
            off, on = (sinter.call("POST", f"{table_path(t)}/refresh")["data-files"] for t in (neglected, maintained))
            print(f"{commit:>9} {off:>12} {on:>12}", flush=True)


def report(measurements: dict[str, Measurement]) -> None:
    print(f"\n{'':<40} {'files':>7} {'rows':>9} {'scan':>10}")
    for label, measured in measurements.items():
        print(f"{label:<40} {measured.files:>7} {len(measured.rows):>9} {measured.scan_seconds * 1000:>7.0f} ms")
    first, *others = measurements.values()
    if not all(other.rows.equals(first.rows) for other in others):
        sys.exit("\nThe rows differ.")
    print("\nPyIceberg reads the same rows in each case.")


def demonstrate(sinter: Sinter, directory: Path, commits: int) -> None:
    catalog = SqlCatalog("default", uri=f"sqlite:///{directory}/catalog.db", warehouse=f"file://{directory}/warehouse")
    catalog.create_namespace("demo")
    neglected = catalog.create_table("demo.neglected", SCHEMA, properties={"self-optimizing.enabled": "false"})
    # The default, a minute between automatic plans, suits a longer run than this one.
    maintained = catalog.create_table("demo.maintained", SCHEMA, properties={"self-optimizing.min-plan-interval": "1s"})

    write(sinter, neglected, maintained, commits)
    wait_until(lambda: sinter.is_idle(maintained), "the last compaction")
    before = measure(neglected)
    sinter.compact(neglected)
    report(
        {
            "Before: never compacted": before,
            "After: compacted once, on request": measure(neglected),
            "After: compacted all along, on events": measure(maintained),
        }
    )


def keep_serving(sinter: Sinter, binary: Path) -> NoReturn:
    """Ends by a signal, or with an error if Sinter exits."""
    print(
        f"""
Sinter is still serving, with the tables demo.maintained and demo.neglected.

  Dashboard             {sinter.url}/
  Iceberg REST catalog  {sinter.url}/iceberg

Try these in another terminal:

  export PATH={shlex.quote(str(binary.resolve().parent))}:$PATH SINTER_URL={sinter.url}
  sinter tables
  sinter jobs --limit 5
  echo '{{"id": -1, "customer": "you", "amount": 9.5}}' | sinter ingest demo.maintained -
  sinter query 'SELECT * FROM demo.maintained ORDER BY id LIMIT 3'

Press Ctrl-C to stop Sinter and delete its tables.""",
        flush=True,
    )
    sinter.process.wait()
    sys.exit(f"Sinter has exited. The end of its log:\n{''.join(sinter.log.read_text().splitlines(True)[-10:])}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--sinter", type=Path, required=True, help="the program to run")
    parser.add_argument("--commits", type=int, default=200, help="commits to each table (default: %(default)s)")
    parser.add_argument("--port", type=int, default=0, help="where to listen on 127.0.0.1, if it is free")
    parser.add_argument("--serve", action=argparse.BooleanOptionalAction, help="keep serving afterwards, until Ctrl-C")
    arguments = parser.parse_args()
    if not 0 <= arguments.port <= MAX_PORT:
        parser.error(f"--port must be from 0 to {MAX_PORT}")
    # PyIceberg warns each time that it retries after one of Sinter's commits, which would break up the table.
    logging.getLogger("pyiceberg").setLevel(logging.ERROR)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="sinter-demo-") as name,
            serve(arguments.sinter, Path(name), usable_port(arguments.port)) as sinter,
        ):
            print(f"Sinter runs at {sinter.url}/, with its embedded catalog in {name}.\n", flush=True)
            demonstrate(sinter, Path(name), arguments.commits)
            if arguments.serve:
                keep_serving(sinter, arguments.sinter)
    except KeyboardInterrupt:
        print("\nSinter has stopped, and its tables are deleted.")


if __name__ == "__main__":
    main()
