"""What goes to Spark, and how runs fail, are stopped and are found again. spark-submit is a stand-in here."""

import json
import os
import signal
from contextlib import closing
from uuid import UUID

import pytest
from pyiceberg.types import LongType, TimeType, UUIDType

from harness import deletes, edits, files, rows, tables
from harness.checks import assert_blocked, ids, untouched
from harness.cluster import StandIn, is_alive, run_folder
from harness.server import table_path
from harness.sketch import MIB, Sketch, imagined
from harness.waiting import wait_until

NOTHING_TO_DO = {"commits": 0, "finished": True}


@pytest.fixture
def stand_in(unstarted):
    with closing(StandIn(unstarted)) as stand_in:
        yield stand_in


@pytest.fixture
def table(catalog):
    return tables.fragmented(catalog)


def cancel(sinter, job):
    assert sinter.post(f"/api/v1/jobs/{job['id']}/cancel").ok


def wait_until_gone(run):
    wait_until(lambda: not any(map(is_alive, [*run["pids"], run["supervisor"]])), "the run's processes to end")


def foreseen(sinter, table, **request):
    return sinter.compact(table, **{"dry-run": True}, **request)["result"]


def test_which_plans_go_to_spark(unstarted, catalog, table):
    orc = tables.fragmented(catalog, name="db.orc")
    edits.edit_data_files(orc, file_format="ORC")
    other = tables.fragmented(catalog, name="db.other")
    edits.edit_data_files(other, file_format="LANCE")
    timed = tables.append_twice(tables.create(catalog, {"id": LongType(), "at": TimeType()}, name="db.timed"), [{}])
    sinter = unstarted.start()

    assert_blocked(sinter.refresh(orc), "file-format", "configure spark.master")
    response = sinter.post(f"{table_path(table)}/jobs", json={"type": "compact", "engine": "spark"})
    assert "configure spark.master" in rows.refusal(response, 400)

    with closing(StandIn(sinter)):
        sinter.restart()
        assert sinter.refresh(orc)["status"] == "idle"
        assert_blocked(sinter.refresh(other), "file-format", "LANCE")
        assert "spark.master" not in sinter.status(other)["evaluation"]["reason"]
        assert "ORC and Avro" in foreseen(sinter, orc)["engine-reason"]
        assert "is not Parquet" in sinter.wait_for_job(sinter.submit(orc, engine="duckdb"))["error"]
        assert foreseen(sinter, table)["engine"] != "spark"
        assert foreseen(sinter, table, engine="spark")["engine-reason"] == "the request asked for Spark"

        sinter.config["spark"]["min-plan-size"] = "1KB"
        sinter.restart()
        assert foreseen(sinter, table)["engine"] == "spark"
        assert foreseen(sinter, table, engine="duckdb")["engine"] == "duckdb"
        assert foreseen(sinter, timed)["engine"] != "spark"
        assert "type time, which Spark lacks" in sinter.wait_for_job(sinter.submit(timed, engine="spark"))["error"]
        marked = tables.fragmented(catalog, name="db.marked")
        marked.append(tables.to_arrow(marked, tables.simple_rows([9])), {"automq.commit.id": "a"})
        assert foreseen(sinter, marked)["engine"] != "spark"
        table.update_spec().add_identity("part").commit()
        assert foreseen(sinter, table)["engine"] != "spark"
        assert not (sinter.data_dir / "spark").exists()


def test_what_the_driver_is_given(unstarted, stand_in):
    secrets = {"client.secret-access-key": "s3 $(secret)", "spark.hadoop.fs.s3a.secret.key": "conf\nsecret"}
    name, value = ("a b", "$(touch x)`'\"; --"), "'\"\\\n$HOME é"
    unstarted.catalog.create_namespace(name[:1])
    table = tables.create(unstarted.catalog, partition=tables.BY_PART, name=name)
    tables.append_twice(table, [{"part": value}])
    tables.append(table, tables.simple_rows([9], "alone"))
    unstarted.config["catalog"] = {
        "default": unstarted.catalog_properties
        | {"manage": ["*"], "s3.endpoint": "127.0.0.1:1", "s3.region": "eu-1", "spark.io-impl": "my.FileIO"}
        | {"spark.uri": "jdbc:postgresql://127.0.0.1:1/lake?password=in-a-url&ssl=true"}
        | {"client.access-key-id": "an id", "client.secret-access-key": secrets["client.secret-access-key"]}
    }
    unstarted.config["spark"]["conf"] = {"spark.jars": "a b.jar,$c.jar", **dict([*secrets.items()][1:])}
    unstarted.env["SINTER_TOKEN"] = "for clients"
    sinter = unstarted.start()

    job = sinter.submit(table, engine="spark")
    run = stand_in.wait_for_run(job)

    assert run["arguments"] == [
        *("--master", "spark://127.0.0.1:1", "--deploy-mode", "client", "--conf", "spark.jars=a b.jar,$c.jar"),
        str(run_folder(sinter, job) / "driver.py"),
    ]
    assert "SINTER_TOKEN" not in run["environment"]
    assert run["modes"] == [0o700, 0o600]
    given = run["job"]
    assert (given["catalog"], given["table"], given["uuid"]) == ("default", [*name], str(table.metadata.table_uuid))
    assert given["conf"]["spark.hadoop.fs.s3a.secret.key"] == "conf\nsecret"
    assert given["summary"] == {"sinter.job-id": job["id"]}
    assert (
        given["properties"].items()
        >= {
            "s3.endpoint": "https://127.0.0.1:1",
            "s3.path-style-access": "true",
            "client.region": "eu-1",
            "s3.access-key-id": "an id",
            "s3.secret-access-key": "s3 $(secret)",
            "io-impl": "my.FileIO",
        }.items()
    )
    (step,) = given["passes"]
    assert json.loads(step["filter"]) == {
        "type": "and",
        "left": {"type": "eq", "term": "part", "value": value},
        "right": True,
    }

    error = f"{given['properties']['uri']} denied: {' and '.join(secrets.values())}"
    job = stand_in.finish(job, status=1, report={"error": error})
    assert "lake?password=***&ssl=true denied: *** and ***;" in job["error"]
    assert [path.name for path in (sinter.data_dir / "spark").iterdir()] == [f"{job['id']}.log"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conf": {"executor.memory": "1g"}}, "not a Spark property"),
        ({"conf": {"spark.submit.deployMode": "cluster"}}, "the driver runs beside Sinter"),
        ({"conf": {"spark.jars.repositories": "https://me:hunter2@127.0.0.1/m2"}}, "would be on a command line"),
        ({"conf": {"spark.driver.extraJavaOptions": "-Daws.secretAccessKey=hunter2"}}, "would be on a command line"),
        ({"conf": {"spark.driver.extraJavaOptions": "-Dvault.apiKey=hunter2"}}, "would be on a command line"),
        ({"conf": {"spark.jars": "https://127.0.0.1/a.jar?X-Amz-Signature=hunter2"}}, "would be on a command line"),
        ({"master": "k8s://https://me:hunter2@127.0.0.1:6443"}, "would be on a command line"),
        ({"timeout": "2d"}, "23h at most"),
    ],
)
def test_bad_settings(unstarted, settings, message):
    unstarted.config["spark"] = {"master": "local", **settings}
    unstarted.launch()

    assert unstarted.wait_for_exit() == 1
    assert message in unstarted.log
    assert "hunter2" not in unstarted.log


def test_the_catalog_and_not_the_run_decides(unstarted, stand_in, table):
    sinter = unstarted.start()

    def error_after(**orders):
        job = stand_in.finish(sinter.submit(table, engine="spark"), **orders)
        assert (job["state"], job["result"]["engine"], job["result"]["snapshot-ids"]) == ("failed", "spark", [])
        return job["error"]

    with untouched(table):
        assert "status 0 before the rewrite was done" in error_after()
        assert "1 commit, and the catalog has 0" in error_after(report={"commits": 1, "finished": True})
        error = error_after(status=3, prints="starting\nSparkException: no master\n\tat Main\nshutting down")
        assert "status 3 before the rewrite was done: SparkException: no master; its log is" in error
        assert "shutting down" in tables.local(error.rpartition("its log is ")[2]).read_text()

    job = sinter.submit(table, engine="spark")
    stand_in.wait_for_run(job)
    table.delete("id < 2", snapshot_properties={"sinter.job-id": job["id"]})
    job = stand_in.finish(job, report={"commits": 1, "finished": True})
    assert "is no faithful rewrite" in job["error"]
    assert job["result"]["snapshot-ids"] == [str(table.current_snapshot().snapshot_id)]

    stand_in.program.unlink()
    assert "No such file or directory; see spark.submit" in error_after()


def test_an_automatic_run_that_does_nothing_is_not_repeated(unstarted, stand_in, catalog):
    unstarted.config["spark"]["min-plan-size"] = "0"
    table = tables.fragmented(catalog, properties={"self-optimizing.minor.trigger.file-count": "3"})
    sinter = unstarted.start()
    sinter.notify(table)

    job = stand_in.finish(wait_until(sinter.jobs, "a job")[0], report=NOTHING_TO_DO)

    assert "Spark found nothing to rewrite" in job["error"]
    assert sinter.refresh(table)["waiting"]["reason-code"] == "back-off"
    assert len(sinter.jobs()) == 1


@pytest.mark.concurrent
def test_runs_hold_no_worker_and_take_turns(unstarted, stand_in, catalog, table):
    unstarted.config["workers"] = unstarted.config["spark"]["max-runs"] = 1
    second, third, local = (tables.fragmented(catalog, 2, name=f"db.{name}") for name in ("second", "third", "local"))
    sinter = unstarted.start()
    job = sinter.submit(table, engine="spark")
    run = stand_in.wait_for_run(job)
    waiting, withdrawn = sinter.submit(second, engine="spark"), sinter.submit(third, engine="spark")

    assert sinter.metric("sinter_memory_budget_bytes", use="jobs") == 0
    assert sinter.compact(local)["result"]["files-removed"] == 2
    cancel(sinter, withdrawn)
    assert sinter.wait_for_job(withdrawn)["state"] == "cancelled"
    assert stand_in.runs(waiting) == []

    cancel(sinter, job)
    job = sinter.wait_for_job(job)

    assert (job["state"], job["error"]) == ("cancelled", "cancelled on request")
    assert not is_alive(run["pids"][0])
    wait_until_gone(run)
    assert stand_in.finish(waiting, report=NOTHING_TO_DO)["state"] == "succeeded"
    assert list((sinter.data_dir / "spark").iterdir()) == []


def test_the_time_out_ends_a_stubborn_run_while_sinter_is_down(unstarted, stand_in, table):
    unstarted.config["spark"]["timeout"] = "2s"
    stand_in.ignore_sigterm()
    sinter = unstarted.start()
    job = sinter.submit(table, engine="spark")
    run = stand_in.wait_for_run(job)
    sinter.kill()

    wait_until_gone(run)

    assert not (run_folder(sinter, job) / "job.json").exists()
    job = sinter.start().wait_for_job(job)
    assert job["state"] == "failed"
    assert "see spark.timeout" in job["error"]
    assert len(stand_in.runs(job)) == 1


def test_one_run_outlasts_every_restart(unstarted, stand_in, table):
    gate = unstarted.gate("spark.prepared")
    sinter = unstarted.start(gate.fault)
    job = sinter.submit(table, engine="spark")
    gate.wait_until_reached()
    sinter.kill()
    assert stand_in.runs(job) == []

    sinter.start()
    run = stand_in.wait_for_run(job)
    del sinter.config["spark"]
    for end in (sinter.kill, sinter.stop, sinter.kill, sinter.kill):
        end()
        sinter.start()
        wait_until(lambda: sinter.job(job["id"])["state"] != "queued", "the job to go on")

    assert all(map(is_alive, run["pids"]))
    assert stand_in.finish(job, report=NOTHING_TO_DO)["state"] == "succeeded"
    assert stand_in.runs(job) == [run]


def test_a_lost_run_fails_its_job_and_is_not_started_again(unstarted, stand_in, table):
    sinter = unstarted.start()
    job = sinter.submit(table, engine="spark")
    run = stand_in.wait_for_run(job)
    sinter.kill()
    os.kill(run["supervisor"], signal.SIGKILL)
    wait_until(lambda: not is_alive(run["pids"][0]), "spark-submit to go with its supervisor")

    job = sinter.start().wait_for_job(job)

    assert "it was lost" in job["error"]
    assert stand_in.runs(job) == [run]
    assert ids(table) == list(range(6))


def test_a_run_ends_once_it_is_not_wanted(unstarted, stand_in, table):
    sinter = unstarted.start()
    job = sinter.submit(table, engine="spark")
    run = stand_in.wait_for_run(job)
    sinter.config["observe"] = True
    sinter.reload()

    assert sinter.wait_for_job(job)["error"] == "the table is no longer managed"
    wait_until_gone(run)

    sinter.config["observe"] = False
    sinter.reload()
    run = stand_in.wait_for_run(sinter.submit(table, engine="spark"))
    sinter.stop()
    for path in sinter.data_dir.glob("state.db*"):
        path.unlink()
    sinter.start()

    wait_until_gone(run)
    assert files.rewrites(table) == []


def test_partitions_are_put_in_passes_and_a_pause_ends_them(unstarted, stand_in):
    """With a target of 128 MB: a size tier leaves larger files alone, and any two planned files fit in one output."""
    unstarted.config["spark"]["min-plan-size"] = "0"
    table = Sketch(unstarted)
    tiers = [file for part in range(100) for file in imagined(12 * [MIB // 4] + [10 * MIB], str(part))]
    table.commit(tiers + imagined(2 * [70 * MIB], "halves"))
    sinter = unstarted.start()
    sinter.notify(table.publish())
    job = wait_until(sinter.jobs, "a job")[0]

    passes = stand_in.wait_for_run(job)["job"]["passes"]

    assert [step["filter"].count('"eq"') for step in passes] == [100, 1]
    sizes = [[int(step["options"][f"{key}-file-size-bytes"]) for key in ("min", "target")] for step in passes]
    assert sizes == [[MIB // 4 + 1, 128 * MIB], [70 * MIB + 1, 140 * MIB + 1]]

    assert sinter.post(f"{table_path(table)}/pause").ok
    wait_until((run_folder(sinter, job) / "hold").exists, "the driver to be told")
    job = stand_in.finish(job, status=1, report={"commits": 0, "finished": False})
    assert (job["state"], "paused" in job["error"]) == ("cancelled", True), job


def test_deletes_that_spark_would_miss_keep_a_plan_from_it(unstarted, stand_in, spark, catalog):
    unstarted.config["spark"]["min-plan-size"] = "0"
    table = tables.create(catalog, {"id": LongType(), "key": UUIDType()}, properties=deletes.ON_REQUEST)
    keyed = [{"id": id_, "key": str(UUID(int=id_ << 126))} for id_ in range(4)]
    deletes.insert(spark, table, keyed)
    deletes.delete_keys(spark, table, keyed[:1])
    sinter = unstarted.start()
    assert foreseen(sinter, table)["engine"] == "spark"

    deletes.delete_keys(spark, table, keyed[2:3], keys=["key"])

    assert "by key, and Spark may miss" in sinter.wait_for_job(sinter.submit(table, engine="spark"))["error"]
    assert sinter.compact(table)["result"]["engine"] == "duckdb"
    assert ids(table) == [1, 3]
