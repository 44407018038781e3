"""A Sinter process with a data directory of its own, and a client for its HTTP API."""

import os
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import requests
import yaml
from pyiceberg.catalog.sql import SqlCatalog

from harness.faults import Gate
from harness.waiting import DEADLINE_SECONDS, wait_until

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SINTER_BIN", ROOT / "build/asan/sinter")).resolve()

LISTENING = re.compile(r"listening on (https?://127\.0\.0\.1:\d+)\b.*\n")
RELOADED = re.compile(r"the configuration is (not )?reloaded.*\n")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|: runtime error: ")
SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def identifier(table):
    """The name of a PyIceberg table, of a dotted string or of a tuple, as a tuple."""
    if isinstance(table, str):
        return tuple(table.split("."))
    return table if isinstance(table, tuple) else table.name()


def table_path(table, catalog="default"):
    *namespace, name = (quote(part, safe="") for part in identifier(table))
    return f"/api/v1/catalogs/{catalog}/namespaces/{'%1F'.join(namespace)}/tables/{name}"


def event_for(table, snapshot_id=None):
    *namespace, name = identifier(table)
    event = {"catalog": "default", "namespace": namespace, "table": name}
    return event | ({"snapshot-id": str(snapshot_id)} if snapshot_id else {})


def expect(response, status):
    """The JSON body of a response that must have this status."""
    assert response.status_code == status, f"{response.request.method} {response.url}: {response.text}"
    return response.json()


def environment(**extra):
    """This process's environment, less whatever would configure a server."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SINTER_")}
    return {
        "TSAN_OPTIONS": f"suppressions='{ROOT / 'tests/tsan.supp'}'",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        **inherited,
        **extra,
    }


def preloading(name):
    """The variables that load that library of tests/preload into the program."""
    library = BINARY.parent / f"tests/{name}.so"
    assert library.exists(), f"{library} is missing: build the tests too"
    return {
        "LD_PRELOAD": str(library),
        "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    }


class Costs(NamedTuple):
    loads: int = 0
    checks: int = 0
    manifest_lists: int = 0
    manifests: int = 0

    def __sub__(self, earlier):
        return Costs(*(now - then for now, then in zip(self, earlier, strict=True)))


class Sinter:
    """Changes to `config`, `env` and `flags` take effect at the next start."""

    def __init__(self, directory):
        self.directory = directory
        self.data_dir = directory / "data"
        self.data_dir.mkdir(parents=True)
        self.config = {"discovery-interval": "off", "table-defaults": {"self-optimizing.min-plan-interval": "0s"}}
        self.env = {}
        self.flags = ["--data-dir", str(self.data_dir), "--listen", "127.0.0.1:0"]
        self.launcher = []  # a command that executes the server's, in the same process
        self.url = None
        self.process = None
        self._logs = []
        self._gates = []
        self._catalog = None
        self.http = requests.Session()
        self.http.trust_env = False

    # The process

    def _write_config(self):
        path = self.directory / "sinter.yaml"
        path.write_text(self.config if isinstance(self.config, str) else yaml.safe_dump(self.config))
        return path

    def launch(self, faults=()):
        """Starts the process without waiting for it. `config` may also be the file's text."""
        assert self.process is None, "the server is already running"
        config_file = self._write_config()
        env = environment(**self.env)
        if faults:
            env["SINTER_FAULTS"] = faults if isinstance(faults, str) else ",".join(faults)
        self._logs.append(self.directory / f"sinter-{len(self._logs) + 1}.log")
        with self._logs[-1].open("wb") as log:
            command = [*self.launcher, BINARY, "serve", "--config", config_file, *self.flags]
            self.process = subprocess.Popen(command, cwd=self.directory, env=env, stdout=log, stderr=log)

    def wait_until_listening(self):
        """False if the process ended instead."""
        wait_until(lambda: LISTENING.search(self.log) or not self.running, "the server to listen")
        if match := LISTENING.search(self.log):
            self.url = match[1]
        return bool(match)

    def start(self, faults=()):
        """Starts the server, with faults such as "job.intent=kill", and returns once it is ready."""
        self.launch(faults)
        assert self.wait_until_listening(), f"the server did not start:\n{self.log}"
        return self

    def wait_for_exit(self):
        """The exit status of a process that is expected to end."""
        status = self.process.wait(DEADLINE_SECONDS)
        self.process = None
        self.http.close()
        return status

    def wait_until_killed(self):
        assert self.wait_for_exit() == -signal.SIGKILL, self.log

    def stop(self):
        assert self.running, f"the server died with status {self.process.returncode}:\n{self.log}"
        self.process.terminate()
        assert self.wait_for_exit() == 0, f"the server did not stop cleanly:\n{self.log}"

    def kill(self):
        self.process.kill()
        self.wait_until_killed()

    def restart(self, faults=()):
        if self.process:
            self.stop()
        return self.start(faults)

    def reload(self):
        """Rewrites the file from `config`, sends SIGHUP, and returns what the server logged about it."""
        before = len(self.log)
        self._write_config()
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: RELOADED.search(self.log, before), "the reload")
        return self.log[before:]

    def gate(self, point, hit=None):
        """A place to hold the server; pass its `fault` to `start`."""
        self._gates.append(Gate(self.directory / f"gate-{len(self._gates)}", point, hit))
        return self._gates[-1]

    def close(self):
        """Stops the server. Fails if it had died unexpectedly or if a sanitizer spoke in any of its runs."""
        try:
            for gate in self._gates:
                gate.open()
            if self.process:
                self.stop()
        finally:
            if self.running:
                self.kill()
            if self._catalog:
                self._catalog.close()
        assert not SANITIZER_REPORT.search(self.all_logs), self.all_logs

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        """What the latest run has printed."""
        return self._logs[-1].read_text(errors="replace")

    @property
    def all_logs(self):
        return "\n".join(log.read_text(errors="replace") for log in self._logs)

    # The embedded catalog, as other programs see it

    @property
    def catalog_db(self):
        return self.data_dir / "catalog.db"

    @property
    def warehouse(self):
        return self.data_dir / "warehouse"

    @property
    def catalog_properties(self):
        """What makes it a configured catalog, of this server or another, under the name `default`."""
        return {"type": "sql", "uri": f"sqlite:///{self.catalog_db}"}

    @property
    def catalog(self):
        """PyIceberg's view of the catalog, with a namespace `db`. It works while the server is down too."""
        if not self._catalog:
            uri = f"sqlite:///{self.catalog_db}?timeout={DEADLINE_SECONDS}"
            self._catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{self.warehouse}")
            self._catalog.create_namespace_if_not_exists("db")
        return self._catalog

    @catalog.setter
    def catalog(self, catalog):
        self._catalog = catalog

    # HTTP. A `table` is whatever `identifier` takes.

    def request(self, method, path, **options):
        return self.http.request(method, self.url + path, timeout=DEADLINE_SECONDS, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def listed(self, path, key, **parameters):
        """Every item of a list, through all its pages."""
        items = []
        while True:
            page = expect(self.get(path, params=parameters), 200)
            assert len(page[key]) <= parameters.get("limit", 100)
            items += page[key]
            if not page["next-page-token"]:
                return items
            parameters["page-token"] = page["next-page-token"]

    def notify(self, table, snapshot_id=None):
        """Posts a commit event."""
        return expect(self.post("/api/v1/events", json=event_for(table, snapshot_id)), 202)

    def tables(self, **filters):
        """The known tables. Unlike `status`, this never makes the server load one."""
        return self.listed("/api/v1/tables", "tables", **filters)

    def wait_until_seen(self, table, snapshot_id):
        """The table's status, once the server has come to that snapshot without being asked."""

        def seen():
            known = self.tables(name=".".join(identifier(table)))
            return next((status for status in known if status["snapshot-id"] == str(snapshot_id)), None)

        return wait_until(seen, f"snapshot {snapshot_id} of {identifier(table)} to be seen")

    def status(self, table):
        return expect(self.get(table_path(table)), 200)

    def refresh(self, table, rescan=False):
        return expect(self.post(f"{table_path(table)}/refresh", params={"rescan": "true"} if rescan else None), 200)

    def submit(self, table, **fields):
        """Requests a compaction and returns the job as accepted."""
        return expect(self.post(f"{table_path(table)}/jobs", json={"type": "compact", **fields}), 202)

    def job(self, job_id):
        return expect(self.get(f"/api/v1/jobs/{job_id}"), 200)

    def jobs(self, **filters):
        return expect(self.get("/api/v1/jobs", params=filters), 200)["jobs"]

    def wait_for_job(self, job):
        """The job, once it has ended in whatever way."""
        wait_until(lambda: self.job(job["id"])["state"] not in ("queued", "running"), f"job {job['id']} to end")
        return self.job(job["id"])

    def compact(self, table, **fields):
        """Runs a compaction that must succeed, and returns its job."""
        job = self.wait_for_job(self.submit(table, **fields))
        assert job["state"] == "succeeded", job
        return job

    def wait_until_idle(self, table):
        """The table's status, once the server has seen the current snapshot and has nothing left to do."""

        def idle():
            status = self.status(table)
            assert status["status"] != "blocked", status
            head = self.catalog.load_table(identifier(table)).metadata.current_snapshot_id
            return status["status"] == "idle" and status["snapshot-id"] == (head and str(head)) and status

        return wait_until(idle, f"{identifier(table)} to be idle")

    def metric(self, name, **labels):
        """The sum of the series of `name` that have these labels."""
        return sum(
            float(value)
            for sample_name, sample_labels, value in SAMPLE.findall(self.get("/metrics").text)
            if sample_name == name and labels.items() <= dict(LABEL.findall(sample_labels)).items()
        )

    def costs(self):
        """What the server has asked of catalogs and storage so far. Costs can be subtracted."""
        samples = {name: value for name, _, value in SAMPLE.findall(self.get("/metrics").text)}
        names = ("catalog_loads", "catalog_checks", "manifest_lists_read", "manifests_read")
        return Costs(*(int(float(samples[f"sinter_{name}_total"])) for name in names))
