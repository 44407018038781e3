"""A Trino server on 127.0.0.1, and a client for its HTTP protocol."""

import secrets
import socket
import subprocess
import time

import requests

from harness import manual
from harness.server import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until
from peers.scenario import STEPS, SqlEngine

HOME = ROOT / ".deps/trino"
JAVA = ROOT / ".deps/jdk/bin/java"
JVM_OPTIONS = [
    "-Xmx2g",
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseG1GC",
    "-Djdk.attach.allowAttachSelf=true",
    "--add-modules=jdk.incubator.vector",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
]
START_SECONDS = 4 * DEADLINE_SECONDS


class TrinoError(Exception):
    pass


class TrinoServer:
    """One for many tests, each of which gives it new catalogs."""

    def __init__(self, directory):
        assert HOME.exists(), "Trino is missing: run scripts/bootstrap peers"
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}"
        self._log = directory / "trino.log"
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.headers["X-Trino-User"] = "test"
        environment = f"test_{secrets.token_hex(8)}"
        settings = {
            "node.environment": environment,
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "discovery.uri": self._url,
            "web-ui.enabled": "false",
            "plugin.dir": HOME / "plugin",
            "catalog.management": "dynamic",
            "catalog.store": "memory",
        }
        config = directory / "config.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        options = [*JVM_OPTIONS, f"-Dconfig={config}", f"-Djava.io.tmpdir={directory}"]
        with self._log.open("wb") as log:
            command = [JAVA, *options, "-cp", HOME / "lib/*", "io.trino.server.TrinoServer"]
            self._process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        try:
            wait_until(self._has_started, "Trino to start", START_SECONDS)
            assert self._http.get(f"{self._url}/v1/info", timeout=DEADLINE_SECONDS).json()["environment"] == environment
        except BaseException:
            self.close()
            raise

    def _has_started(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        return "SERVER STARTED" in log

    def sql(self, statement):
        deadline, rows = time.monotonic() + 2 * DEADLINE_SECONDS, []
        response = self._http.post(f"{self._url}/v1/statement", statement.encode(), timeout=DEADLINE_SECONDS)
        while time.monotonic() < deadline:
            response.raise_for_status()
            page = response.json()
            if "error" in page:
                raise TrinoError(_describe(page["error"]["failureInfo"]))
            rows += map(tuple, page.get("data", []))
            if "nextUri" not in page:
                return rows
            response = self._http.get(page["nextUri"], timeout=DEADLINE_SECONDS)
        raise TimeoutError(f"Trino has not finished: {statement}")

    def close(self):
        self._process.kill()
        self._process.wait()
        self._http.close()


def _describe(failure):
    cause = f"\ncaused by {_describe(failure['cause'])}" if "cause" in failure else ""
    return f"{failure['type']}: {failure.get('message')}{cause}"


def _in_bucket(example, bucket):
    keys = {"s3.aws-access-key": bucket.server.key_id, "s3.aws-secret-key": bucket.server.secret}
    return {key: bucket.properties.get(key, value) for key, value in example.items()} | keys


class Trino(SqlEngine):
    """The server with the manual's catalogs for a running Sinter. Its files are local, or else in `bucket`."""

    def __init__(self, server, sinter, bucket=None, with_token=False):
        self._server = server
        lake, fresh, local_files, s3, token = map(manual.properties, manual.blocks("Trino", sinter))
        storage = _in_bucket(s3, bucket) if bucket else local_files
        more = storage | (token if with_token else {})
        for name, properties in {"lake": lake, "fresh": fresh}.items():
            connector = properties.pop("connector.name")
            pairs = ", ".join(f"\"{key}\" = '{value}'" for key, value in (properties | more).items())
            self.sql(f"DROP CATALOG IF EXISTS {name}")
            self.sql(f"CREATE CATALOG {name} USING {connector} WITH ({pairs})")

    def steps(self, version):
        return STEPS if version == 2 else {"insert"}

    def sql(self, statement):
        return self._server.sql(statement)

    def create(self, version):
        self.sql(f"""
            CREATE TABLE lake.db.t (id bigint, part varchar, note varchar)
            WITH (partitioning = ARRAY['part'], format_version = {version})
        """)
