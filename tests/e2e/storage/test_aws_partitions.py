"""The hosts of S3 and STS in each of AWS's partitions. A proxy on 127.0.0.1 notes them, and connects to none."""

import socketserver
import threading

import pytest
import yaml
from botocore.loaders import Loader

from harness.cli import FAILED, Cli

PARTITIONS = Loader().load_data("partitions")["partitions"]
DOMAINS = {
    region: partition["outputs"]["dnsSuffix"]
    for partition in PARTITIONS
    for region in partition["regions"]
    if not region.endswith("-global")
}
KEYS = {"client.access-key-id": "id", "client.secret-access-key": "secret"}
ROLE = {"client.assume-role.arn": "arn:aws-cn:iam::1:role/lake"}


@pytest.fixture
def hosts_called(unstarted):
    """The hosts that `sinter check` asks for, given the properties of catalogs whose warehouse is s3://lake."""
    hosts = set()

    class Refuse(socketserver.StreamRequestHandler):
        def handle(self):
            hosts.add(self.rfile.readline().decode().split()[1].removesuffix(":443"))
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    def run(*catalogs):
        common = {"warehouse": "s3://lake", "manage": ["*"], "s3.retry.num-retries": 0}
        entries = {f"c{i}": unstarted.catalog_properties | common | KEYS | own for i, own in enumerate(catalogs)}
        path = unstarted.directory / "check.yaml"
        path.write_text(yaml.safe_dump(unstarted.config | {"catalog": entries}))
        hosts.clear()
        cli.run("check", "--config", path, *unstarted.flags, code=FAILED)
        return hosts

    unstarted.catalog.list_namespaces()  # which makes the database
    with socketserver.TCPServer(("127.0.0.1", 0), Refuse) as proxy:
        cli = Cli(https_proxy=f"http://127.0.0.1:{proxy.server_address[1]}", no_proxy="127.0.0.1")
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield run
        proxy.shutdown()


def test_s3_in_every_region(hosts_called):
    called = hosts_called(*({"s3.region": region} for region in DOMAINS))

    assert called == {f"lake.s3.{region}.{domain}" for region, domain in DOMAINS.items()}


def test_sts_in_every_region(hosts_called):
    roles = [
        {"client.region": region, "client.role-arn": f"arn:{partition['id']}:iam::1:role/lake"}
        for partition in PARTITIONS
        for region in partition["regions"]
        if region in DOMAINS
    ]

    assert hosts_called(*roles) == {f"sts.{region}.{domain}" for region, domain in DOMAINS.items()}


def test_without_a_region_a_role_is_assumed_in_its_own_partition(hosts_called):
    called = hosts_called(*({"s3.role-arn": f"arn:{partition['id']}:iam::1:role/lake"} for partition in PARTITIONS))

    assert called == {"sts.{implicitGlobalRegion}.{dnsSuffix}".format(**each["outputs"]) for each in PARTITIONS}


@pytest.mark.parametrize(
    ("properties", "host"),
    [
        ({"rest.signing-region": "cn-north-1"}, "lake.s3.cn-north-1.amazonaws.com.cn"),
        (
            ROLE | {"s3.region": "cn-northwest-1", "client.assume-role.region": "cn-north-1"},
            "sts.cn-north-1.amazonaws.com.cn",
        ),
    ],
)
def test_other_properties_that_name_the_region(hosts_called, properties, host):
    assert hosts_called(properties) == {host}
