"""The log, as text and as JSON, names the table and the job of each line."""

import json
from datetime import datetime

from harness import rows
from harness.server import table_path
from harness.sketch import Sketch, filled
from harness.waiting import wait_until

NAME = 'line\n"break"'


def test_lines_name_their_table_and_job(unstarted, catalog):
    def compacted():
        job = sinter.compact(table, full=True)
        return job["id"], wait_until(lambda: [line for line in lines() if job["id"] in line], "the job's line")[-1]

    def lines():
        return sinter.log.splitlines()

    unstarted.config |= {"log-format": "json", "log-level": "debug"}
    sinter = unstarted.start()
    catalog.create_namespace(("db", "eu"))
    table = filled(sinter, f"db.eu.{NAME}", a=3)
    job_id, _ = compacted()
    sinter.refresh(Sketch(sinter, "db.blocked", {"self-optimizing.target-size": "?"}).publish())
    rows.refusal(rows.send(sinter, table, [{"id": "x"}]), 400)
    sinter.get(table_path("db.t") + "%FF")

    entries = [json.loads(line) for line in (sinter.directory / "sinter-1.log").read_bytes().splitlines()]
    assert all(datetime.fromisoformat(entry.pop("time")).tzinfo for entry in entries)
    about = {"catalog": "default", "namespace": "db.eu", "table": NAME}
    assert entries[0].keys() == {"level", "message"}
    merged = entries.index({"level": "info", **about, "job": job_id, "message": f"job {job_id} merged 3 files into 1"})
    assert [(entry["level"], entry.get("table"), "job" in entry) for entry in entries[merged + 1 :]] == [
        ("warning", "blocked", False),
        ("debug", NAME, False),
        ("debug", "t\ufffd", False),
    ]

    sinter.config["log-format"] = "text"
    sinter.reload()
    job_id, line = compacted()
    assert line.endswith(f' info    default.db.eu.line\\x0a"break": job {job_id} merged 1 file into 1')

    sinter.config["log-format"] = "xml"
    assert '"xml" is not text or json' in sinter.reload()
