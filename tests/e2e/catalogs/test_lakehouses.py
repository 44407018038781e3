"""Shared catalogs over S3, as in production: Spark's tables, and credentials that a catalog vends."""

import json
import time
from contextlib import closing

import pytest

from harness import files, rows, tables, upkeep
from harness.checks import ids
from harness.engines import Filter, SparkEngine
from harness.lakes import PostgresLake, RestLake
from harness.proxy import Response
from harness.rest import RestServer, amend
from harness.s3 import Bucket, s3_error
from harness.waiting import wait_until

CREDENTIALS = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"


@pytest.fixture(scope="module")
def lake_bucket(s3_server):
    with closing(Bucket(s3_server)) as bucket:
        yield bucket


@pytest.fixture(scope="module")
def rest_on_s3(lake_bucket, tmp_path_factory):
    with closing(RestServer(tmp_path_factory.mktemp("rest"), **lake_bucket.spark_options)) as server:
        yield server


@pytest.fixture
def rest_s3_lake(rest_on_s3, lake_bucket, unstarted):
    for key in lake_bucket.keys("warehouse/"):  # Orphan removal refuses a folder with an earlier table's metadata.
        lake_bucket.delete(key)
    lake_bucket.proxy.heal()
    lake_bucket.proxy.requests.clear()
    with closing(RestLake(unstarted, rest_on_s3, **lake_bucket.properties)) as lake:
        yield lake


@pytest.fixture
def postgres_s3_lake(postgres, lake_bucket, unstarted):
    postgres.start()
    return PostgresLake(unstarted, postgres, warehouse=f"{lake_bucket.uri}/postgres", **lake_bucket.properties)


@pytest.mark.parametrize(("kind", "version"), [("rest", 2), ("rest", 3), ("postgres", 2)])
def test_spark_and_sinter_share_a_table(request, kind, version, spark_jvm, lake_bucket):
    lake = request.getfixturevalue(f"{kind}_s3_lake")
    lake.properties |= lake_bucket.properties
    spark = spark_jvm.attach(lake.sinter, **lake_bucket.spark_options | lake.spark_properties)
    spark.sql(f"""
        CREATE TABLE db.t (id bigint, part string, note string) USING iceberg PARTITIONED BY (part)
        TBLPROPERTIES ('sinter.flush.max-wait' = '1d', 'format-version' = '{version}',
                       'write.delete.mode' = 'merge-on-read')
    """)
    table, engine, sinter = lake.catalog.load_table("db.t"), SparkEngine(spark), lake.sinter.start()
    for batch in ([0, 1], [2, 3]):
        engine.append(table, tables.simple_rows(batch[:1], "a b") + tables.simple_rows(batch[1:], "c+d"))

    assert sinter.compact(table)["result"]["files-removed"] == 4
    rows.post_ids(sinter, table, [4])
    assert rows.queried_ids(sinter) == [0, 1, 2, 3, 4]
    rows.flush(sinter, table)
    engine.append(table, tables.simple_rows([5, 6]))
    engine.delete(table, Filter("id", 6))
    assert sinter.compact(table, full=True)["result"]["delete-files-removed"] == 1

    assert rows.queried_ids(sinter) == ids(table, engine) == list(range(6))
    assert sorted(tuple(row.values()) for row in engine.rows(table)) == [
        (int(id_), *rest) for id_, *rest in rows.query(sinter, "FROM db.t ORDER BY id")
    ]
    assert [path.startswith(lake_bucket.uri) for path in files.data_paths(table)] == 3 * [True]


class Vendor:
    """Has the catalog hand out temporary keys of the S3 server. Sinter is given no storage setting of its own."""

    def __init__(self, lake, bucket, form, endpoint=False):
        self._bucket, self._form = bucket, form
        self.rotate()
        settings = {k: v for k, v in bucket.proxied_properties.items() if "key" not in k}

        def configure(config):
            config["defaults"] = settings
            config["endpoints"] = [e for e in config["endpoints"] if e != CREDENTIALS] + [CREDENTIALS] * endpoint

        lake.proxy.on("GET", "/config", amend(configure))
        lake.proxy.on("GET", "/credentials$", lambda *_: Response(200, json.dumps(self._grant("prefix")).encode()))
        lake.proxy.on("GET", r"/tables/t\b", self.vend)

    def rotate(self, lifetime_seconds=3600):
        self.keys = self._bucket.server.temporary_keys()
        self.expires_ms = int((time.time() + lifetime_seconds) * 1000)

    def _grant(self, form):
        keys = {
            "s3.access-key-id": self.keys["AccessKeyId"],
            "s3.secret-access-key": self.keys["SecretAccessKey"],
            "s3.session-token": self.keys["SessionToken"],
            "s3.session-token-expires-at-ms": str(self.expires_ms),
        }
        decoy = {"prefix": "s3://", "config": keys | {"s3.secret-access-key": "wrong"}}
        scoped = {"storage-credentials": [decoy, {"prefix": self._bucket.uri, "config": keys}]}
        return {"config": keys} if form == "config" else scoped

    def vend(self, request, forward):
        assert request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        return amend(lambda result: result.update(self._grant(self._form)))(request, forward)


def keys_used(bucket):
    return {request.headers["Authorization"].split("Credential=")[1].split("/")[0] for request in bucket.proxy.requests}


@pytest.mark.spark
@pytest.mark.parametrize(("form", "endpoint"), [("config", False), ("prefix", False), ("prefix", True)])
def test_vended_keys_are_renewed_when_s3_calls_them_expired(rest_s3_lake, lake_bucket, form, endpoint):
    table = tables.fragmented(rest_s3_lake.catalog, properties=rows.MANUAL)
    vendor = Vendor(rest_s3_lake, lake_bucket, form, endpoint)
    gate = rest_s3_lake.sinter.gate("job.planned", hit=1)
    sinter = rest_s3_lake.sinter.start(gate.fault)
    assert rows.queried_ids(sinter) == list(range(6))
    job = sinter.submit(table)
    gate.wait_until_reached()
    old = vendor.keys

    def expire(request, forward):
        if old["AccessKeyId"] in request.headers["Authorization"]:
            return s3_error(400, "ExpiredToken")(request, forward)
        return forward()

    vendor.rotate()
    lake_bucket.proxy.on(None, "", expire)
    gate.open()

    assert sinter.wait_for_job(job)["state"] == "succeeded"
    rows.post_ids(sinter, table, [6])
    rows.flush(sinter, table)
    assert ids(table) == rows.queried_ids(sinter) == list(range(7))
    assert keys_used(lake_bucket) == {old["AccessKeyId"], vendor.keys["AccessKeyId"]}
    assert bool(rest_s3_lake.proxy.seen("GET", "/credentials")) == endpoint
    assert old["SecretAccessKey"] not in sinter.log + sinter.get("/api/v1/catalogs").text


@pytest.mark.spark
def test_vended_keys_are_not_used_beyond_their_stated_end(rest_s3_lake, lake_bucket):
    def expired_once(request, forward):
        response = vendor.vend(request, forward)
        vendor.rotate()
        return response

    table = tables.fragmented(rest_s3_lake.catalog)
    rest_s3_lake.proxy.on("GET", "/tables/t$", expired_once, times=1)
    vendor = Vendor(rest_s3_lake, lake_bucket, "prefix")
    vendor.rotate(lifetime_seconds=-1)

    assert rows.queried_ids(rest_s3_lake.sinter.start(), ".".join(table.name())) == list(range(6))
    assert keys_used(lake_bucket) == {vendor.keys["AccessKeyId"]}


@pytest.mark.spark
def test_an_unchanged_table_outlives_its_vended_keys(rest_s3_lake, lake_bucket):
    """The catalog's 304 brings no new keys. Housekeeping needs them too, to list and to delete."""
    table = tables.fragmented(rest_s3_lake.catalog, properties={"sinter.expire.rest-delay": "0s"})
    vendor = Vendor(rest_s3_lake, lake_bucket, "prefix", endpoint=True)
    sinter = rest_s3_lake.sinter.start()
    inputs, old = files.data_paths(table), vendor.keys
    vendor.expires_ms = ends_ms = int(time.time() * 1000) + 2000
    rows.post_ids(sinter, table, [6])  # which loads the table, and reads no file
    vendor.rotate()
    wait_until(lambda: time.time() * 1000 > ends_ms, "the keys' end")
    lake_bucket.proxy.requests.clear()

    assert rows.queried_ids(sinter) == list(range(7))
    assert rest_s3_lake.proxy.seen("GET", "/credentials")
    rows.flush(sinter, table)
    sinter.compact(table)
    upkeep.run(sinter, table, upkeep.EXPIRE, **upkeep.EVERYTHING)
    upkeep.run(sinter, table, upkeep.ORPHANS)

    assert keys_used(lake_bucket) == {vendor.keys["AccessKeyId"]} != {old["AccessKeyId"]}
    assert not set(map(lake_bucket.key, inputs)) & set(lake_bucket.keys())
    assert ids(table) == list(range(7))
