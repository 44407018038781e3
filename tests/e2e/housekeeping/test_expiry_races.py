"""A ref is made on a REST catalog while its snapshot is being expired, which no requirement can rule out."""

import pytest

from harness import iceberg, tables
from harness.checks import ids
from harness.proxy import answer
from harness.rest import iceberg_error
from harness.upkeep import DAY_MS, EVERYTHING, EXPIRE, reachable, rewritten, run, snapshot_ids

COMMIT = ("POST", "/tables/t$")


def ids_of_refs(table):
    refs = table.refresh().refs()
    return {name: table.scan(snapshot_id=ref.snapshot_id).to_arrow()["id"].to_pylist() for name, ref in refs.items()}


def held_expiry(lake, point, *faults):
    table = rewritten(lake.catalog, properties={"sinter.expire.rest-delay": "0s"})
    lake.properties["forward"] = True
    gate = lake.sinter.gate(point, hit=1)
    job = lake.sinter.start([gate.fault, *faults]).submit(table, type=EXPIRE, **EVERYTHING)
    gate.wait_until_reached()
    return table, gate, job


def tag_the_first(table):
    first = snapshot_ids(table)[0]
    table.manage_snapshots().create_tag(first, "late", max_ref_age_ms=DAY_MS).commit()
    return first


def test_a_tag_that_comes_while_the_files_are_listed_keeps_its_snapshot(rest_lake):
    table, gate, job = held_expiry(rest_lake, "job.planned")
    first = tag_the_first(table)
    gate.open()

    assert rest_lake.sinter.wait_for_job(job)["result"]["snapshots-expired"] == 3

    assert ids_of_refs(table) == {"main": [2], "late": [0]}
    assert table.refs()["late"].snapshot_id == first


@pytest.mark.parametrize("trouble", ["none", "lost replies", "crash"])
def test_refs_that_come_just_before_the_commit_are_restored(rest_lake, disk, trouble):
    faults = ["catalog.committed=kill"] if trouble == "crash" else []
    table, gate, job = held_expiry(rest_lake, "job.intent", *faults)
    sinter = rest_lake.sinter
    tag_the_first(table)
    through_sinter = iceberg.client(sinter).load_table("db.t")
    through_sinter.manage_snapshots().create_branch(snapshot_ids(table)[2], "side").commit()
    if trouble == "lost replies":
        rest_lake.proxy.on(*COMMIT, answer(503, applied=True), times=2)
    gate.open()
    if trouble == "crash":
        sinter.wait_until_killed()
        tables.set_properties(table, {"owner": "another"})
        sinter.start()

    job = sinter.wait_for_job(job)

    assert job["state"] == "succeeded"
    assert trouble != "none" or "the ref late was made while" in job["result"]["warning"]
    assert ids_of_refs(table) == {"main": [2], "late": [0], "side": [1]}
    assert table.refs()["late"].max_ref_age_ms == DAY_MS
    assert {path for path in disk.files(table) if not path.endswith(".crc")} == reachable(table)
    table.append(tables.to_arrow(table, tables.simple_rows([9])), branch="side")
    assert sorted(ids_of_refs(table)["side"]) == [1, 9]


def test_a_ref_that_cannot_be_restored_keeps_its_files(rest_lake, disk):
    table, gate, job = held_expiry(rest_lake, "job.intent")
    tag_the_first(table)
    before = disk.files(table)

    def refuse_new_snapshots(request, forward):
        refusal = iceberg_error(403, "ForbiddenException")
        return refusal(request, forward) if b"add-snapshot" in request.body else forward()

    rest_lake.proxy.on(*COMMIT, refuse_new_snapshots)
    gate.open()

    assert "the ref late" in rest_lake.sinter.wait_for_job(job)["error"]

    run(rest_lake.sinter, table, EXPIRE, **EVERYTHING)
    assert before <= disk.files(table)
    assert ids(table) == [2]


def test_java_takes_and_reads_a_restored_tag_of_a_v3_table(rest_lake, spark_jvm):
    spark = spark_jvm.attach(rest_lake.sinter, **rest_lake.spark_properties)
    spark.sql("""
        CREATE TABLE db.t (id bigint) USING iceberg
        TBLPROPERTIES ('format-version' = '3', 'sinter.expire.rest-delay' = '0s')
    """)
    spark.sql("INSERT INTO db.t VALUES (1)")
    spark.sql("INSERT OVERWRITE db.t VALUES (2)")
    table = rest_lake.catalog.load_table("db.t")
    gate = rest_lake.sinter.gate("job.intent", hit=1)
    job = rest_lake.sinter.start(gate.fault).submit(table, type=EXPIRE, **EVERYTHING)
    gate.wait_until_reached()
    spark.sql(f"ALTER TABLE db.t CREATE TAG late AS OF VERSION {snapshot_ids(table)[0]}")
    query = "SELECT id, _row_id, _last_updated_sequence_number FROM db.t VERSION AS OF 'late'"
    tagged = spark.sql(query).collect()
    gate.open()

    assert rest_lake.sinter.wait_for_job(job)["result"]["snapshots-expired"] == 1

    spark.sql("INSERT INTO db.t VALUES (3)")
    assert spark.sql(query).collect() == tagged == [(1, 0, 1)]
    assert iceberg.spark_ids(spark, "db.t") == [2, 3]
