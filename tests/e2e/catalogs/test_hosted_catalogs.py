"""What catalogs that cannot run here do, according to their source or documentation, played by a proxy."""

import json
import re
from contextlib import closing
from urllib.parse import parse_qs, quote

import pytest
import yaml
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField

from harness import iceberg, queries, rows, tables, upkeep
from harness.checks import ids
from harness.cli import FAILED, Cli
from harness.cluster import StandIn
from harness.proxy import FaultProxy, answer
from harness.rest import amend, iceberg_error
from harness.s3 import Bucket, s3_error
from harness.server import expect, table_path
from harness.signatures import assert_signed
from harness.waiting import wait_until

CATALOG = "/api/v1/catalogs/default"
DELEGATION = "X-Iceberg-Access-Delegation"
LOAD = r"/tables/t(\?|$)"
SIGNED = {"rest.sigv4-enabled": True, "rest.signing-name": "s3tables", "rest.signing-region": "eu-test-1"}


def known(sinter):
    return sorted(".".join([*table["namespace"], table["table"]]) for table in sinter.tables())


def discovering(lake, interval="1h"):
    lake.sinter.config["discovery-interval"] = interval
    return lake.sinter.start()


def discovery_error(sinter):
    return sinter.get(CATALOG).json()["discovery-error"]


def check(server, code):
    path = server.directory / "check.yaml"
    path.write_text(yaml.safe_dump(server.config))
    return Cli().text("check", "--config", path, *server.flags, code=code)


def test_s3_tables_spells_its_page_token_otherwise(rest_lake):
    for namespace in ("db", "other"):
        rest_lake.catalog.create_namespace_if_not_exists(namespace)
        tables.create(rest_lake.catalog, name=f"{namespace}.a")
        tables.create(rest_lake.catalog, name=f"{namespace}.b")
    rest_lake.properties["rest-page-size"] = 1
    rest_lake.proxy.on(
        "GET", "pageToken=", amend(lambda page: page.update(nextPageToken=page.pop("next-page-token", None)))
    )
    sinter = discovering(rest_lake)

    wait_until(lambda: sinter.get(CATALOG).json()["discovered-at"], "discovery")

    assert known(sinter) == ["db.a", "db.b", "other.a", "other.b"]


@pytest.mark.parametrize(
    "prefix",
    [
        quote("arn:aws:s3tables:eu-test-1:1:bucket/b", safe=""),
        "catalogs/1:s3tablescatalog:b",
        "catalogs/1:s3tablescatalog%2Fb",
    ],
)
def test_prefixes_of_aws_are_sent_and_signed_as_they_come(rest_lake, prefix):
    def without_prefix(request, forward):
        assert_signed(request, "key-id", "key-secret", "s3tables", "eu-test-1")
        request.target = request.target.replace(f"/v1/{prefix}/", "/v1/")
        return forward()

    table = tables.fragmented(rest_lake.catalog)
    rest_lake.properties |= SIGNED | {"rest.access-key-id": "key-id", "rest.secret-access-key": "key-secret"}
    rest_lake.proxy.on("GET", "/v1/config", answer(200, json.dumps({"defaults": {"prefix": prefix}, "overrides": {}})))
    rest_lake.proxy.on(None, f"^/v1/{re.escape(prefix)}/", without_prefix)
    rest_lake.proxy.on(None, "", answer(404))
    sinter = discovering(rest_lake)

    wait_until(lambda: known(sinter) == ["db.t"], "discovery")
    sinter.compact(table)

    assert ids(table) == list(range(6))


def test_a_signed_catalog_is_called_under_the_role_that_java_would_assume(rest_lake):
    table = tables.fragmented(rest_lake.catalog)
    keys = (
        "<AccessKeyId>role-id</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey><SessionToken>t</SessionToken>"
    )
    role = {"arn": "arn:aws:iam::1:role/lake", "session-name": "night", "external-id": "a&b", "region": "eu-test-2"}
    role |= {"timeout-sec": 7200, "tags.team": "data lake"}
    with FaultProxy() as sts:
        sts.on(
            "POST", "", answer(200, f"<R><AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult></R>")
        )
        rest_lake.properties |= SIGNED | {f"client.assume-role.{name}": value for name, value in role.items()}
        rest_lake.properties["client.sts-endpoint"] = sts.url
        rest_lake.sinter.env |= {"AWS_ACCESS_KEY_ID": "own-id", "AWS_SECRET_ACCESS_KEY": "own-secret"}

        rest_lake.sinter.start().compact(table)

    for request in rest_lake.proxy.requests:
        assert_signed(request, "role-id", "role-secret", "s3tables", "eu-test-1")
    (request,) = sts.requests
    assert_signed(request, "own-id", "own-secret", "sts", "eu-test-2")
    assert {name: value for name, (value,) in parse_qs(request.body.decode()).items()} == {
        "Action": "AssumeRole",
        "Version": "2011-06-15",
        "RoleArn": role["arn"],
        "RoleSessionName": "night",
        "ExternalId": "a&b",
        "DurationSeconds": "7200",
        "Tags.member.1.Key": "team",
        "Tags.member.1.Value": "data lake",
    }


def test_a_refusal_in_the_words_of_aws_is_shown(rest_lake):
    rest_lake.proxy.on("GET", "/v1/config", answer(403, '{"Message": "not authorized to perform: glue:GetCatalog"}'))

    assert "glue:GetCatalog" in rest_lake.sinter.start().get(f"{CATALOG}/namespaces").text


def refuse_vending(request, forward):
    """As Polaris does without STS, and Gravitino without a credential provider."""
    if request.headers[DELEGATION]:
        return iceberg_error(400, "IllegalArgumentException", "no credentials are available")(request, forward)
    return forward()


def asking(lake):
    return [request for request in lake.proxy.requests if request.headers[DELEGATION]]


def test_a_catalog_that_refuses_to_vend_is_asked_once_for_each_table(rest_lake):
    table = tables.fragmented(rest_lake.catalog, properties=rows.MANUAL)
    other = tables.fragmented(rest_lake.catalog, name="db.vended")
    rest_lake.proxy.on("GET", "/tables/vended$", lambda _, forward: forward())
    rest_lake.proxy.on(None, "", refuse_vending)
    sinter = rest_lake.sinter.start()

    sinter.compact(table)
    rows.post_ids(sinter, table, [6])
    rows.flush(sinter, table)

    assert ids(table) == rows.queried_ids(sinter) == list(range(7))
    assert len(asking(rest_lake)) == sinter.log.count("no credentials are available") == 1
    sinter.compact(other)
    assert all(request.headers[DELEGATION] for request in rest_lake.proxy.seen("GET", "/tables/vended$"))


def test_a_load_that_is_refused_for_another_reason_stops_no_vending(rest_lake):
    table = tables.create(rest_lake.catalog)
    rest_lake.proxy.on("GET", LOAD, iceberg_error(400, "BadRequestException", "something else"))
    sinter = rest_lake.sinter.start()
    assert "something else" in queries.refusal(sinter, "FROM db.t", 503)

    rest_lake.proxy.heal()
    sinter.refresh(table)

    assert rest_lake.proxy.seen("GET", LOAD)[-1].headers[DELEGATION] == "vended-credentials"


def test_a_denial_of_credentials_stands_unless_the_operator_asks_for_none(rest_lake):
    def deny(request, forward):
        return iceberg_error(403, "ForbiddenException")(request, forward) if request.headers[DELEGATION] else forward()

    tables.fragmented(rest_lake.catalog)
    rest_lake.proxy.on("GET", LOAD, deny)
    sinter = rest_lake.sinter.start()
    assert "403" in queries.refusal(sinter, "FROM db.t", 503)

    rest_lake.properties[f"header.{DELEGATION}"] = ""
    sinter.reload()

    assert rows.queried_ids(sinter) == list(range(6))


def test_an_engine_that_asks_for_credentials_through_sinter_reads_without_them(rest_lake):
    tables.fragmented(rest_lake.catalog, properties=rows.MANUAL)
    rest_lake.properties["forward"] = True
    rest_lake.proxy.on("GET", LOAD, refuse_vending)
    rest_lake.proxy.on("POST", "/tables$", refuse_vending)
    sinter = rest_lake.sinter.start()

    table = iceberg.client(sinter).load_table("db.t")
    tables.append(table, tables.simple_rows([6]))
    table.transaction().set_properties({"sinter.flush.max-wait": "2d"}).commit_transaction()
    rows.post_ids(sinter, table, [7])

    assert iceberg.ids(iceberg.fresh_client(sinter).load_table("db.t")) == list(range(8))
    # Polaris has made the table by the time that it refuses.
    expect(
        sinter.post(
            f"{iceberg.BASE}/namespaces/db/tables", json={"name": "u"}, headers={DELEGATION: "vended-credentials"}
        ),
        400,
    )
    assert len(rest_lake.proxy.seen("POST", "/tables$")) == 1


@pytest.mark.parametrize("vends", [True, False])
def test_spark_asks_for_credentials_only_where_they_are_not_refused(rest_lake, vends):
    table = tables.fragmented(rest_lake.catalog)
    if not vends:
        rest_lake.proxy.on("GET", LOAD, refuse_vending)
    with closing(StandIn(rest_lake.sinter)) as stand_in:
        job = rest_lake.sinter.start().submit(table, engine="spark")

        assert (f"header.{DELEGATION}" in stand_in.wait_for_run(job)["job"]["properties"]) == vends


@pytest.mark.parametrize(
    ("target", "code"), [("/namespaces/bad/tables\\?", 400), ("/namespaces/bad/tables\\?", 503), ("parent=bad&", 500)]
)
def test_a_namespace_that_cannot_be_listed_hides_no_other(rest_lake, target, code):
    for namespace in ("bad", "bad.inner", "early"):
        rest_lake.catalog.create_namespace(namespace)
    names = ["bad.inner.t", "bad.t", "db.gone", "db.t"]
    made = [tables.create(rest_lake.catalog, name=name) for name in names]
    sinter = discovering(rest_lake, "1s")
    wait_until(lambda: known(sinter) == names, "discovery")
    for table in made:
        sinter.refresh(table)

    rest_lake.proxy.on("GET", target, iceberg_error(code, "SomeException", "it is federated"))
    problem = wait_until(lambda: discovery_error(sinter), "the failure")
    rest_lake.proxy.requests.clear()
    tables.create(rest_lake.catalog, name="early.new")
    rest_lake.catalog.drop_table("db.gone")

    wait_until(lambda: known(sinter) == ["bad.inner.t", "bad.t", "db.t", "early.new"], "the other namespaces")
    assert re.search(f"namespace bad: .*{code}.*it is federated", problem)
    assert not rest_lake.proxy.seen(None, "/namespaces/bad[^/]*/tables/")
    if code == 400:
        assert sinter.metric("sinter_catalog_up", catalog="default") == 1
        assert "3 tables, 3 managed" in (report := check(sinter, FAILED))
        assert problem in report
        assert problem in upkeep.failure(sinter, made[-1], upkeep.ORPHANS)
        rest_lake.proxy.heal()
        wait_until(lambda: discovery_error(sinter) is None, "a whole listing")


def test_a_listing_ends_when_the_whole_catalog_goes_down(rest_lake):
    def go_down(request, forward):
        rest_lake.proxy.on(None, "", answer(503))
        return forward()

    for namespace in "abc":
        rest_lake.catalog.create_namespace(namespace)
    rest_lake.proxy.on("GET", "/namespaces/a/tables", go_down, times=1)
    sinter = discovering(rest_lake)

    assert "503" in wait_until(lambda: discovery_error(sinter), "the failure")
    assert not rest_lake.proxy.seen("GET", "/namespaces/c/tables")
    assert sinter.get(CATALOG).json()["discovered-at"] is None


@pytest.mark.parametrize("type_", ["FileIOUnknownHostException", "NoSuchBucketException", "NoSuchCatalogException"])
def test_a_404_for_something_else_does_not_drop_the_table(rest_lake, type_):
    table = tables.create(rest_lake.catalog)
    sinter = rest_lake.sinter.start()
    sinter.status(table)
    rest_lake.proxy.on("GET", LOAD, iceberg_error(404, type_))

    assert type_ in expect(sinter.post(f"{table_path(table)}/refresh"), 503)["error"]["message"]
    assert known(sinter) == ["db.t"]


def test_a_catalog_that_offers_no_commits_has_its_tables_blocked_until_it_does(rest_lake):
    """Unity Catalog's tables are Delta tables too, so not even an orphan may be removed."""

    def without_commits(config):
        config["endpoints"] = [item for item in config["endpoints"] if item.startswith(("GET ", "HEAD "))]

    table = tables.fragmented(rest_lake.catalog, properties=rows.MANUAL)
    rest_lake.proxy.on("GET", "/v1/config", amend(without_commits))
    sinter = rest_lake.sinter.start()

    assert sinter.refresh(table)["evaluation"]["reason-code"] == "read-only-catalog"
    assert "read-only" in rows.refusal(rows.send(sinter, table, tables.simple_rows([6])), 409, "TableBlocked")
    for type_ in "compact", upkeep.MANIFESTS, upkeep.EXPIRE, upkeep.ORPHANS:
        assert "read-only" in upkeep.failure(sinter, table, type_)
    assert rows.queried_ids(sinter) == list(range(6))

    rest_lake.proxy.heal()
    sinter.reload()

    rows.post_ids(sinter, table, [6])
    sinter.notify(table)
    wait_until(lambda: sinter.status(table)["evaluation"]["reason-code"] != "read-only-catalog", "the block to end")


def test_credentials_for_another_storage_are_not_taken_for_those_of_s3(rest_lake):
    """Gravitino vends Alibaba's keys partly under the names that AWS's have."""

    def in_oss(reply):
        reply |= json.loads(json.dumps(reply).replace(table.location(), "oss://bucket/t"))
        reply["config"] = {"client.access-key-id": "id", "client.access-key-secret": "secret"}
        reply["storage-credentials"] = [{"prefix": "oss://bucket/t", "config": reply["config"]}]

    table = tables.fragmented(rest_lake.catalog)
    rest_lake.proxy.on("GET", LOAD, amend(in_oss))

    assert rest_lake.sinter.start().refresh(table)["evaluation"]["reason-code"] == "unsupported-storage"


def test_remote_signing_leaves_sinter_its_own_credentials(unstarted, bucket, s3_catalog):
    table = tables.fragmented(s3_catalog)
    config = {key: value for key, value in bucket.proxied_properties.items() if "key" not in key}
    config |= {"s3.remote-signing-enabled": "true", "s3.signer": "S3V4RestSigner"}
    result = {"metadata-location": table.metadata_location, "metadata": json.loads(table.metadata.model_dump_json())}
    with FaultProxy() as catalog:
        catalog.on("GET", "/v1/config", answer(200, "{}"))
        catalog.on("GET", LOAD, answer(200, json.dumps(result | {"config": config})))
        unstarted.config["catalog"] = {"default": {"uri": catalog.url}}
        sinter = unstarted.start()
        assert "remote signing" in queries.refusal(sinter, "FROM db.t", 503)

        sinter.env |= {"AWS_ACCESS_KEY_ID": bucket.server.key_id, "AWS_SECRET_ACCESS_KEY": bucket.server.secret}
        sinter.restart()

        assert rows.queried_ids(sinter) == list(range(6))


def test_a_table_bucket_is_neither_listed_nor_deleted_from(unstarted, s3_server):
    """In S3 Tables, a table's location is a whole bucket."""
    with closing(Bucket(s3_server, suffix="--table-s3")) as bucket:
        catalog = bucket.attach(unstarted)
        table = catalog.create_table(
            "db.t",
            Schema(*(NestedField(i, *column) for i, column in enumerate(tables.SIMPLE.items(), 1))),
            location=bucket.uri,
        )
        for id_ in range(3):
            tables.append(table, tables.simple_rows([id_]))
        refused = [
            bucket.proxy.on(*what, s3_error(405, "MethodNotAllowed"))
            for what in (("DELETE", ""), (None, "[?&](list-type|delete|tagging)="))
        ]
        assert "can be read and written" in check(unstarted, 0)
        sinter = unstarted.start()

        sinter.compact(table)
        before = set(bucket.keys())
        upkeep.run(sinter, table, upkeep.EXPIRE, **upkeep.EVERYTHING)

        assert "S3 Tables allows no listing" in upkeep.failure(sinter, table, upkeep.ORPHANS)
        assert (ids(table), len(upkeep.snapshot_ids(table))) == ([0, 1, 2], 1)
        assert before <= set(bucket.keys())
        assert [rule.hits for rule in refused] == [0, 0]
