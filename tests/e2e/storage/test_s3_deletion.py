"""`s3.delete-enabled` and `s3.delete.tags.*`, which mean what they do to Java's S3FileIO."""

from contextlib import closing

import pytest

from harness import iceberg
from harness.checks import ids
from harness.lakes import RestLake
from harness.rest import RestServer, amend
from harness.s3 import s3_error
from harness.upkeep import EVERYTHING, EXPIRE, ORPHANS, S3Site, attempt, listed, reachable, rewritten, run

SOFT = {"s3.delete-enabled": "false", "s3.delete.tags.state": "deleted", "s3.delete.tags.by": "a+b c"}
TAGS = {"state": "deleted", "by": "a+b c"}


@pytest.fixture
def site(unstarted, bucket):
    return S3Site(unstarted, bucket)


def tags_of(bucket, uri):
    tags = bucket.server.client.get_object_tagging(Bucket=bucket.name, Key=bucket.key(uri))["TagSet"]
    return {tag["Key"]: tag["Value"] for tag in tags}


def start_with(server, properties):
    server.config["catalog"]["default"] |= properties
    return server.start()


def test_expiry_orphan_removal_and_purge_only_tag(unstarted, site, bucket):
    table = rewritten(site.catalog)
    first = table.snapshots()[0].manifest_list
    own_tags = {"TagSet": [{"Key": "team", "Value": "sales"}, {"Key": "state", "Value": "live"}]}
    bucket.server.client.put_object_tagging(Bucket=bucket.name, Key=bucket.key(first), Tagging=own_tags)
    before = site.files(table)
    sinter = start_with(unstarted, SOFT)

    job = run(sinter, table, EXPIRE, **EVERYTHING)

    unused = before - reachable(table)
    assert before < site.files(table)
    assert listed(sinter, job, "kept-by-storage").keys() == unused
    assert (job["result"]["files-removed"], "s3.delete-enabled" in job["result"]["warning"]) == (0, True)
    assert {uri for uri in before if tags_of(bucket, uri)} == unused
    assert tags_of(bucket, first) == TAGS | {"team": "sales"}

    orphan = site.plant(table, "data/orphan.parquet")
    site.age(table)
    run(sinter, table, ORPHANS, force=True)
    assert tags_of(bucket, orphan) == TAGS

    before = site.files(table)
    assert sinter.request("DELETE", f"{iceberg.TABLE}?purgeRequested=true").status_code == 204
    assert all(TAGS.items() <= tags_of(bucket, uri).items() for uri in before)
    assert not bucket.proxy.seen("DELETE") + bucket.proxy.seen("POST", "delete")
    assert SOFT.items() <= sinter.get("/iceberg/v1/config").json()["defaults"].items()


def test_tags_come_before_a_deletion_and_do_not_hold_it_up(unstarted, site, bucket):
    table = rewritten(site.catalog)
    bucket.proxy.on("PUT", "tagging", s3_error(403, "AccessDenied"), times=1)
    sinter = start_with(unstarted, {"s3.delete.tags.state": "deleted"})

    job = run(sinter, table, EXPIRE, **EVERYTHING)

    site.assert_tidy(table)
    assert len(bucket.proxy.seen("PUT", "tagging")) == job["result"]["files-removed"]
    assert bucket.proxy.requests.index(bucket.proxy.seen("POST", "delete")[0]) > bucket.proxy.requests.index(
        bucket.proxy.seen("PUT", "tagging")[-1]
    )


def test_a_file_that_could_not_be_tagged_is_tried_again(unstarted, site, bucket):
    table = rewritten(site.catalog)
    bucket.proxy.on("PUT", "tagging", s3_error(403, "AccessDenied"), times=1)
    sinter = start_with(unstarted, SOFT)

    [missed] = listed(sinter, attempt(sinter, table, EXPIRE, **EVERYTHING), "to-delete")
    run(sinter, table, EXPIRE)

    assert tags_of(bucket, missed) == TAGS


@pytest.mark.spark
def test_a_rest_catalog_sets_them_for_all_tables_or_for_one(unstarted, bucket, tmp_path):
    def for_all(config):
        config["overrides"] |= SOFT

    def for_one(table):
        table["config"] = table.get("config", {}) | SOFT

    with (
        closing(RestServer(tmp_path, **bucket.spark_options)) as server,
        closing(RestLake(unstarted, server, **bucket.properties)) as lake,
    ):
        lake.properties |= bucket.proxied_properties
        for name, pattern, change in ("t", "/config", for_all), ("u", "/tables/u$", for_one):
            table = rewritten(lake.catalog, name=f"db.{name}", properties={"sinter.expire.rest-delay": "0s"})
            first = table.snapshots()[0].manifest_list
            lake.proxy.heal()
            lake.proxy.on("GET", pattern, amend(change))

            run(unstarted.restart(), table, EXPIRE, **EVERYTHING)

            assert (tags_of(bucket, first), ids(table)) == (TAGS, [2])
