"""/metrics follows Prometheus's conventions and counts what happened."""

from harness import files, tables
from harness.prometheus import promtool
from harness.server import event_for
from harness.waiting import wait_until


def assert_promtool_accepts(text):
    promtool("check", "metrics", text=text)


def test_a_new_server(sinter):
    response = sinter.get("/metrics")

    assert response.headers["Content-Type"].startswith("text/plain")
    assert "sinter_" in response.text
    assert_promtool_accepts(response.text)


def test_after_a_compaction(sinter, catalog):
    table = tables.fragmented(catalog, tables.TRIGGER_FILE_COUNT, name=("db", 'needs "escaping" \\'))
    sinter.notify(table)
    sinter.post("/api/v1/events", json=event_for("db.absent"))
    sinter.wait_until_idle(table)
    wait_until(lambda: sinter.metric("sinter_jobs_total", type="compact", state="succeeded") == 1, "the job's count")

    assert_promtool_accepts(sinter.get("/metrics").text)
    assert sinter.metric("sinter_events_total", result="accepted") == 1
    assert sinter.metric("sinter_events_total", result="rejected") == 1
    assert sinter.metric("sinter_tables", status="idle") == sinter.metric("sinter_tables") == 1
    assert sinter.metric("sinter_event_to_job_seconds_count") == 1
    assert sinter.metric("sinter_evaluations_total") >= 2
    assert sinter.metric("sinter_manifests_read_total") >= tables.TRIGGER_FILE_COUNT
    assert sinter.metric("sinter_written_bytes_total") >= files.data_files(table)[0].file_size_in_bytes
