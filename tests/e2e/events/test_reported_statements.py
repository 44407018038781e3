"""Through /iceberg, Spark's scan report tells that a statement has begun, even on a table that has had only appends."""

import pytest

from harness import iceberg, tables
from harness.deletes import MERGE_ON_READ, slow_merge
from harness.sketch import HOUR, Sketch, due
from harness.tables import TRIGGER_FILE_COUNT
from harness.waiting import wait_until


def assert_compacts(sinter, table):
    sinter.notify(table)
    wait_until(lambda: sinter.jobs(type="compact", state="succeeded"), "a compaction")


def is_held_back(sinter, table):
    return "one began at" in sinter.refresh(table).get("waiting", {}).get("reason", "")


def report_scan(sinter, columns, path=iceberg.TABLE, token="admin"):
    report = {"report-type": "scan-report", "projected-field-names": columns}
    headers = {"X-Client-Version": "Apache Iceberg 1.12.0", "Authorization": f"Bearer {token}"}
    assert sinter.post(f"{path}/metrics", json=report, headers=headers).status_code == 204


@pytest.mark.parametrize("properties", [{}, MERGE_ON_READ], ids=["copy-on-write", "merge-on-read"])
def test_a_one_off_merge_is_waited_for_and_a_query_is_not(sinter, spark, tmp_path, properties):
    assert sinter.post("/api/v1/pause").ok
    table, queried = Sketch(sinter, properties=properties), due(sinter, "db.queried")
    table.append(table.written(TRIGGER_FILE_COUNT + 1), age_seconds=30 * 24 * HOUR)
    sinter.refresh(table)
    sinter.refresh(queried)
    iceberg.add_to_spark(spark, sinter).sql("USE lake")
    assert iceberg.spark_ids(spark, "db.queried") == list(range(12))

    with slow_merge(spark, tmp_path, 0):
        assert sinter.post("/api/v1/resume").ok
        assert_compacts(sinter, queried)
        assert is_held_back(sinter, table)

    assert iceberg.ids(table.load()) == list(range(1, 13))
    tables.set_properties(table.load(), {"sinter.compaction.quiet-period": "1ms"})
    wait_until(lambda: sinter.refresh(table)["status"] == "idle", "the wait to end with the statement")


def test_a_job_that_began_before_the_statement_does_not_commit(unstarted):
    table = due(unstarted)
    gate = unstarted.gate("job.rewritten")
    sinter = unstarted.start(gate.fault)
    sinter.notify(table)
    gate.wait_until_reached()

    report_scan(sinter, ["id", "_file"])
    gate.open()

    assert sinter.wait_for_job(sinter.jobs()[0])["state"] == "cancelled"
    assert is_held_back(sinter, table)


def test_callers_who_cannot_write_hold_nothing_back(unstarted):
    grants = {"admin": ["admin"], "reader": ["read"]}
    unstarted.config["auth"] = {"tokens": [{"token": token, "roles": roles} for token, roles in grants.items()]}
    unstarted.http.headers["Authorization"] = "Bearer admin"
    sinter = unstarted.start()
    table = Sketch(sinter)
    sinter.refresh(table.append(table.written(1)))

    report_scan(sinter, ["_file"], token="reader")
    report_scan(sinter, ["_file"], path=iceberg.FRESH_TABLE)

    assert_compacts(sinter, table.append(table.written(TRIGGER_FILE_COUNT)))
