"""The Java reporter and the PyIceberg hook. Writers run in processes of their own where exit is under test."""

import json
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import TableAlreadyExistsError

import sinter_pyiceberg
from harness import files, reporter, tables
from harness.server import ROOT, environment, expect
from harness.waiting import DEADLINE_SECONDS, wait_until

TOKEN = "token-that-must-not-be-logged"
REPORTER = "io.sinter.iceberg.SinterMetricsReporter"

PYICEBERG_WRITER = """
import sys
import sinter_pyiceberg
from pyiceberg.catalog.sql import SqlCatalog
from harness import tables

catalog = sinter_pyiceberg.attach(SqlCatalog("default", uri=sys.argv[1], warehouse=sys.argv[2]))
tables.fragmented(catalog, files=int(sys.argv[3]))
"""

SPARK_WRITER = """
import json, sys
from unittest.mock import Mock
from harness.spark import Spark

plan = json.loads(sys.argv[1])
jvm = Spark(plan["directory"])
for properties, statements in plan["sessions"]:
    session = jvm.attach(Mock(catalog_db=plan["catalog_db"], warehouse=plan["warehouse"]), **properties)
    session.sparkContext.setLogLevel("WARN")
    for statement in statements:
        session.sql(statement).collect()
"""

SERIALIZED_REPORTER = """
java = session._jvm
table = java.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, "db.copied")
copy = java.org.apache.commons.lang3.SerializationUtils.clone(table.reporter())
java.org.apache.iceberg.BaseTable(table.operations(), 'a "copy"', copy).newAppend().commit()
"""


class Receiver(ThreadingHTTPServer):
    """Stands in for Sinter. It gives the `replies` in turn and then repeats the last, each once `released`."""

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = replies
        self.requests = []
        self.released = threading.Event()

    @property
    def events(self):
        return [event for _, _, batch in self.requests for event in batch]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        batch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.replies[min(len(self.server.requests), len(self.server.replies) - 1)]
        self.server.requests.append((self.path, self.headers["Authorization"], batch))
        self.server.released.wait()
        with suppress(ConnectionError):  # The sender may have given up.
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b'{"problems": [{"index": 0, "message": "no such table"}]}' if status == 400 else b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def new_receiver():
    with ExitStack() as cleanup:

        def make(*replies, silent=False):
            receiver = cleanup.enter_context(Receiver(replies or [202]))
            threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
            cleanup.callback(receiver.shutdown)
            cleanup.callback(receiver.released.set)
            if not silent:
                receiver.released.set()
            return receiver

        yield make


@pytest.fixture
def broken_urls(new_receiver):
    """Each way in which Sinter can let a sender down. The first port is reserved but takes no connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {
            "down": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "silent": new_receiver(silent=True).url,
            "failing": new_receiver(500).url,
            "malformed": "not a URL",
        }


def run_writer(script, *arguments, **variables):
    """Returns what the script printed."""
    path = f"{ROOT / 'tests/e2e'}:{ROOT / 'integrations/python'}"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=environment(PYTHONPATH=path, **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3 * DEADLINE_SECONDS,
    )
    assert done.returncode == 0, done.stdout
    assert TOKEN not in done.stdout
    return done.stdout


def run_pyiceberg(sinter, commits, url, token=TOKEN):
    properties = sinter.catalog.properties
    arguments = properties["uri"], properties["warehouse"], commits
    return run_writer(PYICEBERG_WRITER, *arguments, SINTER_URL=url, SINTER_TOKEN=token)


def ids_in(table):
    return sorted(table.refresh().scan().to_arrow()["id"].to_pylist())


@pytest.fixture
def guarded(unstarted):
    """A running server that takes events only with the token."""
    unstarted.config["auth"] = {"tokens": [{"token": TOKEN, "roles": ["events"]}]}
    return unstarted.start()


def test_pyiceberg_commits_lead_to_compaction(guarded, catalog):
    run_pyiceberg(guarded, tables.TRIGGER_FILE_COUNT, guarded.url)

    table = catalog.load_table("db.t")
    wait_until(lambda: files.rewrites(table), "a compaction")
    assert ids_in(table) == list(range(2 * tables.TRIGGER_FILE_COUNT))


def test_sinter_follows_the_hook_through_rename_and_drop(sinter, catalog):
    def known():
        return [row["table"] for row in expect(sinter.get("/api/v1/tables"), 200)["tables"]]

    sinter_pyiceberg.attach(catalog, url=sinter.url, sinter_catalog="default")
    tables.create(catalog)
    wait_until(lambda: known() == ["t"], "the new table")
    catalog.rename_table("db.t", "db.u")
    wait_until(lambda: known() == ["u"], "the new name")
    catalog.drop_table("db.u")
    wait_until(lambda: known() == [], "the drop")


def test_hook_reports_every_kind_of_change(catalog, new_receiver):
    def reported():
        assert sinter_pyiceberg.flush(DEADLINE_SECONDS)
        events = receiver.events
        receiver.requests.clear()
        return events

    def event(action, name="t", **fields):
        return {"action": action, "catalog": "prod", "namespace": ["db"], "table": name, **fields}

    receiver = new_receiver()
    for _ in range(2):
        sinter_pyiceberg.attach(catalog, url=receiver.url + "/", token=TOKEN, sinter_catalog="prod")

    table = tables.create(catalog)
    assert wait_until(lambda: receiver.requests)[0][:2] == ("/api/v1/events", f"Bearer {TOKEN}")
    assert reported() == [event("create")]
    with pytest.raises(TableAlreadyExistsError):
        tables.create(catalog)
    assert reported() == []

    tables.append(table, tables.simple_rows([1]))
    assert reported() == [event("commit", **{"snapshot-id": str(table.metadata.current_snapshot_id)})]
    with table.transaction() as transaction:
        transaction.append(tables.to_arrow(table, tables.simple_rows([2])))
        transaction.set_properties(owner="sales")
    assert reported() == [event("commit")]

    catalog.create_table_transaction("db.staged", table.schema()).commit_transaction()
    catalog.register_table(identifier=("db", "copy"), metadata_location=table.metadata_location)
    catalog.rename_table("db.copy", to_identifier="db.u")
    catalog.purge_table("db.staged")
    assert reported() == [
        event("create", "staged"),
        event("create", "copy"),
        event("rename", "copy", **{"new-namespace": ["db"], "new-table": "u"}),
        event("drop", "staged"),
    ]


def test_hook_coalesces_commits_made_while_sinter_is_silent(catalog, new_receiver):
    receiver = new_receiver(silent=True)
    table = tables.create(sinter_pyiceberg.attach(catalog, url=receiver.url))
    wait_until(lambda: receiver.requests, "the first request")
    for id_ in range(5):
        tables.append(table, tables.simple_rows([id_]))
    receiver.released.set()

    assert sinter_pyiceberg.flush(DEADLINE_SECONDS)
    commits = [event for event in receiver.events if event["action"] == "commit"]
    assert commits == [{"action": "commit", "namespace": ["db"], "table": "t"}]


@pytest.mark.parametrize(("replies", "attempts"), [([429, 202], 2), ([500], 5), ([400], 1), ([307], 1)])
def test_hook_retries_are_bounded(catalog, new_receiver, replies, attempts):
    receiver = new_receiver(*replies)
    tables.create(sinter_pyiceberg.attach(catalog, url=receiver.url))

    wait_until(lambda: sinter_pyiceberg.flush(0.05), "the sender to finish")
    assert len(receiver.requests) == attempts


class ForgetfulCatalog(NoopCatalog):
    """Unlike an SQL catalog, it can be pickled."""

    def drop_table(self, identifier):
        pass


def test_a_pickled_catalog_goes_on_reporting(new_receiver):
    receiver = new_receiver()
    catalog = sinter_pyiceberg.attach(ForgetfulCatalog("c", **{"sinter.url": receiver.url}))
    pickle.loads(pickle.dumps(catalog)).drop_table("db.t")

    assert wait_until(lambda: receiver.events) == [{"action": "drop", "namespace": ["db"], "table": "t"}]


@pytest.mark.parametrize("fault", ["down", "silent", "failing", "malformed"])
def test_pyiceberg_commits_succeed_without_sinter(unstarted, catalog, broken_urls, fault):
    run_pyiceberg(unstarted, 3, broken_urls[fault])

    assert ids_in(catalog.load_table("db.t")) == list(range(6))


def test_hook_does_not_log_a_token_that_is_no_header(unstarted, new_receiver):
    assert "sinter.token" in run_pyiceberg(unstarted, 1, new_receiver().url, token=f"{TOKEN}\nx")


@pytest.fixture(scope="session")
def reporter_jar(tmp_path_factory):
    return reporter.build_jar(tmp_path_factory.mktemp("reporter"))


@pytest.fixture
def run_spark(reporter_jar, unstarted, catalog, tmp_path):
    """Runs sessions, each a pair of catalog properties and statements, in a JVM that has the reporter."""

    def run(sessions, epilogue="", **variables):
        plan = {
            "directory": str(tmp_path),
            "catalog_db": str(unstarted.catalog_db),
            "warehouse": str(unstarted.warehouse),
            "sessions": [({"metrics-reporter-impl": REPORTER, **properties}, sql) for properties, sql in sessions],
        }
        script = SPARK_WRITER + epilogue
        return run_writer(script, json.dumps(plan), SPARK_DIST_CLASSPATH=str(reporter_jar), **variables)

    return run


def inserts(name, count):
    rows = [f"INSERT INTO db.{name} VALUES ({id_})" for id_ in range(count)]
    return [f"CREATE TABLE db.{name} (id bigint) USING iceberg", *rows]


@pytest.mark.spark
def test_spark_commits_lead_to_compaction(guarded, catalog, run_spark):
    run_spark([({"sinter.url": guarded.url, "sinter.token": TOKEN}, inserts("t", tables.TRIGGER_FILE_COUNT))])

    table = catalog.load_table("db.t")
    wait_until(lambda: files.rewrites(table), "a compaction")
    assert ids_in(table) == list(range(tables.TRIGGER_FILE_COUNT))


@pytest.mark.spark
def test_spark_commits_succeed_without_sinter(catalog, run_spark, broken_urls, new_receiver):
    settings = {fault: {"sinter.url": url, "sinter.token": TOKEN} for fault, url in broken_urls.items()}
    settings = {"token": {"sinter.url": new_receiver().url, "sinter.token": f"{TOKEN}\nx"}, **settings, "unset": {}}
    output = run_spark([(properties, inserts(f"t_{fault}", 2)) for fault, properties in settings.items()])

    assert "sinter.token" in output
    for fault in settings:
        assert ids_in(catalog.load_table(f"db.t_{fault}")) == [0, 1]


@pytest.mark.spark
def test_reporter_retries_survives_serialization_and_drains_at_exit(catalog, run_spark, new_receiver):
    def report(name, table_name):
        snapshot_id = catalog.load_table(name).metadata.current_snapshot_id
        return {"report-type": "commit-report", "table-name": table_name, "snapshot-id": snapshot_id}

    early, failing, last = new_receiver(400, 202), new_receiver(500), new_receiver(503, 202)
    sessions = [
        ({"sinter.url": early.url, "sinter.catalog": "prod"}, ["CREATE TABLE db.ctas USING iceberg AS SELECT 1 id"]),
        ({"sinter.url": failing.url}, [*inserts("t", 1), "SELECT * FROM db.t"]),
        ({}, inserts("copied", 0)),
    ]
    run_spark(sessions, SERIALIZED_REPORTER, SINTER_URL=last.url, SINTER_TOKEN=TOKEN)

    assert early.events == 2 * [{**report("db.ctas", "db.ctas"), "catalog": "prod"}]
    assert failing.events == 5 * [report("db.t", "default.db.t")]
    assert last.requests == 2 * [("/api/v1/events", f"Bearer {TOKEN}", [report("db.copied", 'a "copy"')])]


def test_reports_from_icebergs_own_serializers_are_accepted(sinter, catalog, spark):
    iceberg = spark._jvm.org.apache.iceberg
    serializers = [
        iceberg.metrics.CommitReportParser.toJson,
        lambda report: iceberg.rest.requests.ReportMetricsRequestParser.toJson(
            iceberg.rest.requests.ReportMetricsRequest.of(report), True
        ),
    ]
    sinter.refresh(tables.fragmented(catalog, files=1))
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "db.t")
    reports = iceberg.metrics.InMemoryMetricsReporter()
    table.combineMetricsReporter(reports)

    for serialize in serializers:
        table.newAppend().commit()
        assert expect(sinter.post("/api/v1/events", data=serialize(reports.commitReport())), 202)["accepted"] == 1
        wait_until(lambda: sinter.status("db.t")["snapshot-id"] == str(table.currentSnapshot().snapshotId()))

    table.newScan().planFiles().close()
    scan = iceberg.metrics.ScanReportParser.toJson(reports.scanReport())
    assert expect(sinter.post("/api/v1/events", data=scan), 202)["ignored"] == 1
