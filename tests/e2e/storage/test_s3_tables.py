"""Tables in a real S3 server: compaction, flushes, queries and notifications."""

import base64
import hashlib
import os
import ssl
import subprocess
import threading
from collections import Counter
from urllib.parse import unquote

import pyarrow as pa
import pytest
from pyiceberg.types import BinaryType, LongType

from harness import checks, queries, rows, tables, upkeep
from harness.engines import SparkEngine, exactly
from harness.proxy import FaultProxy, Response, answer, cut, drop, hold, silence
from harness.s3 import KMS_KEY, REGION, WEBHOOK_ARN, s3_error
from harness.server import expect
from harness.waiting import DEADLINE_SECONDS, wait_until

DATA = r"\.parquet"
COMPLETE = r"\?uploadId="
MIB = 2**20


def configure(server, properties):
    server.config["catalog"]["default"] |= properties


def data_keys(bucket, table):
    return {bucket.key(task.file.file_path) for task in table.refresh().scan().plan_files()}


def stored_data_keys(bucket):
    return {key for key in bucket.keys() if key.endswith(".parquet")}  # noqa: SIM118


def failed_job(server, table, **fields):
    job = server.wait_for_job(server.submit(table, **fields))
    assert job["state"] == "failed", job
    return job["error"]


def in_partitions(catalog, parts, **options):
    """Two files in each partition; ids count from 0."""
    table = tables.create(catalog, partition=tables.BY_PART, **options)
    return tables.append_twice(table, [{"part": part, "note": "n"} for part in parts])


def large_table(server, catalog):
    """Two files of 5 MiB, whose merger is uploaded in parts."""
    configure(server, {"s3.multipart.part-size-bytes": 5 * MIB})
    table = tables.create(catalog, {"id": LongType(), "blob": BinaryType()})
    return tables.append_twice(table, [{"blob": os.urandom(MIB // 16)} for _ in range(80)])


@pytest.mark.concurrent
def test_compaction_flush_and_query_with_awkward_keys(unstarted, bucket, s3_catalog, pyiceberg):
    folder = "a b+c=d%20é&(x)*"
    properties = rows.MANUAL | {"write.data.path": f"s3a://{bucket.name}/{folder}"}
    table = in_partitions(s3_catalog, ["p q", "r+s", "日本%"], properties=properties)
    before, inputs = pyiceberg.rows(table), data_keys(bucket, table)
    sinter = unstarted.start()

    assert sinter.compact(table)["result"]["files-added"] == 3

    gets = Counter(unquote(request.target) for request in bucket.proxy.seen(None, DATA) if request.method != "PUT")
    assert gets == {f"/{bucket.name}/{key}": 1 for key in inputs}
    assert exactly(pyiceberg.rows(table)) == exactly(before)
    assert all(key.startswith(folder) for key in data_keys(bucket, table))
    rows.post_ids(sinter, table, [6, 7])
    assert rows.queried_ids(sinter) == list(range(8))
    rows.flush(sinter, table)
    assert checks.ids(table) == rows.queried_ids(sinter) == list(range(8))
    assert sinter.metric("sinter_storage_requests_total") == len(bucket.proxy.requests)
    assert len({request.connection for request in bucket.proxy.requests}) < len(bucket.proxy.requests) / 2


@pytest.mark.parametrize("version", [2, 3])
def test_spark_writes_and_reads(unstarted, bucket, s3_catalog, spark_jvm, version):
    spark = spark_jvm.attach(unstarted, **bucket.spark_options)
    spark.sql(
        "CREATE TABLE db.t (id bigint, part string, note string) PARTITIONED BY (part) "
        f"TBLPROPERTIES ('format-version'='{version}', 'write.delete.mode'='merge-on-read')"
    )
    for first in (0, 4):
        spark.sql(f"INSERT INTO db.t SELECT id, 'a =' || id % 2, 'n' FROM range({first}, {first + 4}, 1, 1)")
    spark.sql("DELETE FROM db.t WHERE id = 2")
    table, kept = s3_catalog.load_table("db.t"), [0, 1, 3, 4, 5, 6, 7]
    sinter = unstarted.start()

    assert rows.queried_ids(sinter) == kept
    assert sinter.compact(table, full=True)["result"]["files-added"] == 2
    rows.post_ids(sinter, table, [8])
    rows.flush(sinter, table)

    assert checks.ids(table, SparkEngine(spark)) == rows.queried_ids(sinter) == [*kept, 8]
    assert table.refresh().current_snapshot().summary["total-delete-files"] == "0"


def test_a_bucket_notification_starts_a_compaction(unstarted, bucket, s3_catalog, s3_server):
    table = tables.fragmented(s3_catalog, 2, properties={"self-optimizing.minor.trigger.file-count": "3"})
    sinter = unstarted.start()
    assert sinter.status(table)["status"] == "idle"
    s3_server.webhook.upstream = sinter.url
    rule = {"QueueArn": WEBHOOK_ARN, "Events": ["s3:ObjectCreated:*"]}
    configure_events = s3_server.client.put_bucket_notification_configuration
    configure_events(Bucket=bucket.name, NotificationConfiguration={"QueueConfigurations": [rule]})

    tables.append(table, tables.simple_rows([4, 5]))

    wait_until(lambda: sinter.jobs(state="succeeded"), "the compaction")
    configure_events(Bucket=bucket.name, NotificationConfiguration={})
    s3_server.webhook.upstream = None
    assert len(data_keys(bucket, table)) == 1
    assert checks.ids(table) == list(range(6))


@pytest.mark.concurrent
def test_passing_faults_leave_the_table_whole_and_the_work_done(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog)
    on = bucket.proxy.on
    faults = [
        on("GET", r"\.json", s3_error(503, "SlowDown"), 3),
        on("GET", r"\.avro", cut(), 2),
        on("GET", DATA, answer(429, headers={"Retry-After": "1"}), 1),
        on("GET", DATA, cut(), 5),
        on("PUT", DATA, s3_error(503, "SlowDown"), 2),
        on("PUT", DATA, drop(applied=True), 1),
        on("PUT", r"\.json", s3_error(500, "InternalError", applied=True), 1),
    ]
    sinter = unstarted.start()

    sinter.compact(table)

    assert all(rule.hits == rule.times for rule in faults)
    assert checks.ids(table) == list(range(6))
    resumed = [request for request in bucket.proxy.seen("GET", DATA) if request.headers["Range"]]
    assert len(resumed) == 5
    assert all(request.headers["If-Match"] for request in resumed)
    assert sinter.metric("sinter_storage_retries_total") >= 14


def test_an_object_replaced_during_its_download_is_not_pieced_together(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 2)
    first, second = sorted(data_keys(bucket, table))

    def replace_and_cut(request, forward):
        response = cut()(request, forward)
        bucket.put(first, bucket.get(second))
        return response

    bucket.proxy.on("GET", first, replace_and_cut, 1)

    assert "was replaced while it was being read" in failed_job(unstarted.start(), table)


@pytest.mark.parametrize(
    "refusal", [s3_error(403, "AccessDenied"), s3_error(503, "SlowDown"), answer(404, "no route"), drop()]
)
def test_a_lasting_refusal_fails_the_job_and_blames_no_file(unstarted, bucket, s3_catalog, refusal):
    table = tables.fragmented(s3_catalog, 2)
    bucket.proxy.on("GET", DATA, refusal)
    sinter = unstarted.start()

    assert "cannot read s3://" in failed_job(sinter, table)
    assert "cannot read s3://" in queries.refusal(sinter, "FROM db.t", 503)

    assert sinter.status(table)["problems"] == []
    bucket.proxy.heal()
    sinter.compact(table)
    assert checks.ids(table) == list(range(4))


def test_a_missing_object_is_reported(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 4)
    key = min(data_keys(bucket, table))
    bucket.delete(key)
    sinter = unstarted.start()

    assert key in failed_job(sinter, table)
    assert key in sinter.status(table)["problems"][0]["path"]
    assert sinter.status(table)["data-files"] == 2


def test_a_failed_upload_commits_nothing_and_the_others_are_removed(unstarted, bucket, s3_catalog):
    table = in_partitions(s3_catalog, "abcd")
    inputs = data_keys(bucket, table)
    kept = []

    def refuse_last(request, forward):
        wait_until(lambda: len(stored_data_keys(bucket) - inputs) == 3, "the other uploads")
        return s3_error(403, "AccessDenied")(request, forward)

    def refuse_two_keys(*_):
        denied, flaky, other = sorted(stored_data_keys(bucket) - inputs)
        bucket.delete(other)
        kept.append(denied)
        errors = ((denied, "AccessDenied"), (flaky, "InternalError"))
        body = "".join(f"<Error><Key>{key}</Key><Code>{code}</Code></Error>" for key, code in errors)
        return Response(200, f"<DeleteResult>{body}</DeleteResult>".encode())

    bucket.proxy.on("PUT", "part%3Dd/", refuse_last)
    bucket.proxy.on("POST", r"\?delete", refuse_two_keys)
    sinter = unstarted.start()

    assert "403 AccessDenied" in failed_job(sinter, table)

    assert data_keys(bucket, table) == inputs
    assert stored_data_keys(bucket) - inputs == set(kept)
    assert f"{kept[0]}: S3 answered AccessDenied" in sinter.log


def test_a_crash_leaves_no_unused_object(unstarted, bucket, s3_catalog):
    table = in_partitions(s3_catalog, ["a&b", "c"], properties={"write.data.path": f"{bucket.uri}/<a&b> é"})
    inputs = data_keys(bucket, table)
    gate = unstarted.gate("job.rewritten")
    job = unstarted.start(gate.fault).submit(table)
    gate.wait_until_reached()
    unstarted.kill()
    assert len(stored_data_keys(bucket) - inputs) == 2

    assert unstarted.start().wait_for_job(job)["state"] == "succeeded"

    assert stored_data_keys(bucket) == inputs | data_keys(bucket, table)
    assert len(bucket.proxy.seen("POST", r"\?delete")) == 1
    assert checks.ids(table) == list(range(4))


@pytest.mark.concurrent
def test_downloads_rewrites_and_uploads_overlap(unstarted, bucket, s3_catalog):
    table = in_partitions(s3_catalog, "abc")
    sinter = unstarted.start()
    manifests, downloads, uploads = (threading.Barrier(n, timeout=DEADLINE_SECONDS) for n in (2, 6, 3))

    def together(barrier):
        return lambda _, forward: (barrier.wait(), forward())[1]

    sinter.refresh(table)
    bucket.proxy.on("GET", r"-m0\.avro", together(manifests), 2)
    bucket.proxy.on("GET", DATA, together(downloads))
    bucket.proxy.on("PUT", DATA, together(uploads))

    sinter.compact(table)

    assert not any(barrier.broken for barrier in (manifests, downloads, uploads))
    assert checks.ids(table) == list(range(6))


def test_inputs_beyond_the_scratch_space_are_not_downloaded(unstarted, bucket, s3_catalog):
    table = tables.create(s3_catalog, {"id": LongType(), "blob": BinaryType()})
    tables.append_twice(table, [{"blob": os.urandom(MIB // 4)}])
    unstarted.config["scratch-limit"] = "1MB"

    assert "raise scratch-limit" in failed_job(unstarted.start(), table)
    assert bucket.proxy.seen("GET", DATA) == []


def test_cancelling_breaks_off_a_download(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 2)
    released = threading.Event()
    held = bucket.proxy.on("GET", DATA, hold(released))
    unstarted.config["query.timeout"] = "1s"
    sinter = unstarted.start()
    job = sinter.submit(table)
    wait_until(lambda: held.hits == 2, "the downloads")

    sinter.post(f"/api/v1/jobs/{job['id']}/cancel")

    assert sinter.wait_for_job(job)["state"] == "cancelled"
    assert "query.timeout" in queries.ask(sinter, "FROM db.t").text
    released.set()


def test_cancelling_breaks_off_the_reading_and_writing_of_manifests(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 2, properties=rows.MANUAL)
    configure(unstarted, {"s3.request-timeout": "3600"})
    sinter = unstarted.start()
    rows.post_ids(sinter, table, [4])
    sinter.refresh(table)
    stored = bucket.keys()
    requests = [
        ("GET", {"type": "compact"}),
        ("GET", {"type": upkeep.EXPIRE, **upkeep.EVERYTHING}),
        ("GET", {"type": upkeep.ORPHANS}),
        ("GET", {"type": upkeep.MANIFESTS}),
        ("PUT", {"type": "compact"}),
        ("PUT", {"type": "flush"}),
    ]

    for method, fields in requests:
        held = bucket.proxy.on(method, r"\.avro", silence, 1)
        job = sinter.submit(table, **fields)
        wait_until(lambda rule=held: rule.hits, f"the {method} of {fields}")
        sinter.post(f"/api/v1/jobs/{job['id']}/cancel")
        assert sinter.wait_for_job(job)["state"] == "cancelled"

    assert bucket.keys() == stored
    assert sinter.status(table)["status"] != "blocked"
    rows.flush(sinter, table)
    assert checks.ids(table) == list(range(5))


def test_a_commit_that_has_begun_outlasts_a_cancel(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 2)
    gate = unstarted.gate("catalog.commit")
    sinter = unstarted.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()

    sinter.post(f"/api/v1/jobs/{job['id']}/cancel")
    gate.open()

    assert sinter.wait_for_job(job)["result"]["snapshot-ids"] == [str(table.refresh().current_snapshot().snapshot_id)]
    assert checks.ids(table) == list(range(4))


@pytest.mark.concurrent
@pytest.mark.parametrize("trouble", [silence, s3_error(503, "SlowDown")], ids=["silent", "throttling"])
def test_a_stop_does_not_wait_for_the_service(unstarted, bucket, s3_catalog, trouble):
    table, other = tables.fragmented(s3_catalog, 2), tables.fragmented(s3_catalog, 1, name="db.other")
    waits = dict.fromkeys(["s3.retry.min-wait-ms", "s3.retry.max-wait-ms"], "600000")
    configure(unstarted, {"s3.request-timeout": "3600", **waits})
    unstarted.config["drain-timeout"] = "0s"
    gate = unstarted.gate("job.rewritten", hit=1)
    sinter = unstarted.start(gate.fault)
    job = sinter.submit(table)
    gate.wait_until_reached()
    held = bucket.proxy.on(None, "", trouble)
    sinter.notify(other)
    gate.open()
    wait_until(lambda: held.hits == 2, "the reads of a refresh and of the commit")

    sinter.stop()

    bucket.proxy.heal()
    assert sinter.start().wait_for_job(job)["state"] == "succeeded"
    assert checks.ids(table) == list(range(4))
    assert len(stored_data_keys(bucket) - data_keys(bucket, other)) == 3


@pytest.mark.concurrent
def test_multipart_upload_survives_an_error_inside_a_200_and_a_lost_reply(unstarted, bucket, s3_catalog, pyiceberg):
    table = large_table(unstarted, s3_catalog)
    configure(unstarted, {"s3.sse.type": "s3"})
    before = pyiceberg.rows(table)
    faults = [
        bucket.proxy.on("PUT", "partNumber=2", drop(), 1),
        bucket.proxy.on("POST", COMPLETE, answer(200, "  <Error><Code>InternalError</Code></Error>"), 1),
        bucket.proxy.on("POST", COMPLETE, answer(200, "  "), 1),
        bucket.proxy.on("POST", COMPLETE, answer(502, applied=True), 1),
    ]

    unstarted.start().compact(table)

    assert all(rule.hits for rule in faults)
    assert pa.Table.from_pylist(pyiceberg.rows(table)).sort_by("id") == pa.Table.from_pylist(before).sort_by("id")
    (key,) = data_keys(bucket, table)
    assert bucket.head(key)["ServerSideEncryption"] == "AES256"
    assert bucket.open_uploads() == []


def test_a_failed_multipart_upload_is_aborted(unstarted, bucket, s3_catalog):
    table = large_table(unstarted, s3_catalog)
    inputs, open_uploads = data_keys(bucket, table), []

    def refuse(request, forward):
        open_uploads.extend(bucket.open_uploads())
        return s3_error(200, "InvalidPart")(request, forward)

    bucket.proxy.on("POST", COMPLETE, refuse)

    assert "200 InvalidPart" in failed_job(unstarted.start(), table)

    assert len(open_uploads) == 1
    assert bucket.open_uploads() == []
    assert stored_data_keys(bucket) == data_keys(bucket, table) == inputs


@pytest.mark.concurrent
def test_a_large_object_is_read_in_ranges(unstarted, bucket, s3_catalog):
    configure(unstarted, {"s3.multipart.part-size-bytes": 5 * MIB})
    table = tables.create(s3_catalog, {"id": LongType(), "blob": BinaryType()})
    blobs = [os.urandom(MIB // 16) for _ in range(21 * 16)]
    tables.append(table, [{"id": id_, "blob": blob} for id_, blob in enumerate(blobs)])
    bucket.proxy.on("GET", DATA, cut(), 2)

    found = queries.select(unstarted.start(), "SELECT md5(blob) FROM db.t ORDER BY id")

    assert found == [[hashlib.md5(blob).hexdigest()] for blob in blobs]
    assert len({request.headers["Range"] for request in bucket.proxy.seen("GET", DATA)}) == 5 + 2


def test_virtual_hosts_kms_tags_and_a_region_that_is_set_wrong(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 2)
    settings = {
        "s3.endpoint": f"http://s3.localhost:{bucket.proxy.port}",
        "s3.path-style-access": False,
        "s3.region": "us-west-2",
        "s3.sse.type": "kms",
        "s3.sse.key": KMS_KEY,
        "s3.write.tags.made by": "sinter",
    }
    configure(unstarted, settings)

    unstarted.start().compact(table)

    assert checks.ids(table) == list(range(4))
    hosts = {request.headers["Host"] for request in bucket.proxy.requests}
    assert hosts == {f"{bucket.name}.s3.localhost:{bucket.proxy.port}"}
    assert [REGION in request.headers["Authorization"] for request in bucket.proxy.requests].count(False) == 1
    (key,) = data_keys(bucket, table)
    assert bucket.head(key)["SSEKMSKeyId"].endswith(KMS_KEY)
    tags = bucket.server.client.get_object_tagging(Bucket=bucket.name, Key=key)["TagSet"]
    assert tags == [{"Key": "made by", "Value": "sinter"}]


def test_tls_is_verified(unstarted, bucket, s3_catalog, tmp_path):
    table = tables.fragmented(s3_catalog, 2)
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FaultProxy(bucket.server.url, tls) as proxy:
        configure(unstarted, {"s3.endpoint": proxy.url, "s3.retry.num-retries": 0})
        sinter = unstarted.start()
        assert "certificate" in queries.refusal(sinter, "FROM db.t", 503)
        assert proxy.requests == []

        configure(sinter, {"s3.ca-file": str(certificate)})
        sinter.reload()
        sinter.compact(table)

    assert checks.ids(table) == list(range(4))


def test_a_customer_key_is_sent_with_reads_and_never_shown(unstarted, bucket, s3_catalog):
    """MinIO takes such keys only over its own TLS, so this ends at its refusal."""
    tables.fragmented(s3_catalog, 1)
    key = os.urandom(32)
    configure(unstarted, {"s3.sse.type": "custom", "s3.sse.key": base64.b64encode(key).decode()})
    sinter = unstarted.start()

    message = queries.refusal(sinter, "FROM db.t", 503)

    sent = bucket.proxy.requests[0].headers
    assert base64.b64decode(sent["x-amz-server-side-encryption-customer-key"]) == key
    assert base64.b64decode(sent["x-amz-server-side-encryption-customer-key-md5"]) == hashlib.md5(key).digest()
    assert "secure connection" in message
    assert base64.b64encode(key).decode() not in message + sinter.log + sinter.get("/api/v1/catalogs").text


def test_the_request_rate_holds_requests_back(unstarted, s3_catalog):
    table = tables.fragmented(s3_catalog, 8)
    sinter = unstarted.start()
    sinter.refresh(table)
    assert sinter.metric("sinter_storage_delays_total") == 0
    sinter.config["storage"] = {"request-rate": 9}
    sinter.reload()

    assert sinter.refresh(table, rescan=True)["data-files"] == 8
    assert sinter.metric("sinter_storage_delays_total") > 0


@pytest.mark.concurrent
def test_queries_fetch_each_needed_file_once_within_the_cache(unstarted, bucket, s3_catalog):
    table = tables.create(s3_catalog, {"id": LongType(), "blob": BinaryType()})
    for id_ in range(3):
        tables.append(table, [{"id": id_, "blob": os.urandom(400_000)}])
    unstarted.config["storage.cache-size"] = "1MB"
    sinter = unstarted.start()

    def downloads_for(id_):
        before = len(bucket.proxy.seen("GET", DATA))
        assert queries.select(sinter, f"SELECT octet_length(blob) FROM db.t WHERE id = {id_}") == [[400_000]]
        return len(bucket.proxy.seen("GET", DATA)) - before

    assert [downloads_for(id_) for id_ in (0, 0, 1, 0, 2, 0, 1)] == [1, 0, 1, 0, 1, 0, 1]
    assert "storage.cache-size" in expect_error(queries.ask(sinter, "FROM db.t"))
    assert sum(path.stat().st_size for path in (sinter.data_dir / "sinter-scratch/cache").iterdir()) <= MIB
    assert downloads_for(2) <= 1


def expect_error(response):
    assert not response.ok
    return expect(response, response.status_code)["error"]["message"]


def test_a_repaired_object_is_fetched_again(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog, 1)
    (key,) = data_keys(bucket, table)
    content = bucket.get(key)
    bucket.put(key, content[:-10])
    sinter = unstarted.start()
    assert key in expect_error(queries.ask(sinter, "FROM db.t"))

    bucket.put(key, content)

    assert rows.queried_ids(sinter) == [0, 1]
