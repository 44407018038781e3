from contextlib import closing

import pytest
import yaml

from harness import manual
from harness.lakes import Lake
from harness.proxy import FaultProxy
from harness.s3 import Bucket
from peers.nessie.server import Nessie


@pytest.fixture(scope="package")
def nessie(s3_server, tmp_path_factory):
    with closing(Bucket(s3_server)) as bucket, closing(Nessie(tmp_path_factory.mktemp("nessie"), bucket)) as server:
        yield server


@pytest.fixture
def proxy(nessie):
    """Between Sinter and Nessie. Other programs reach Nessie directly."""
    with FaultProxy(nessie.uri.removesuffix("/iceberg")) as proxy:
        yield proxy


@pytest.fixture
def unstarted(unstarted, nessie, proxy):
    """Set up as the manual says, on a Nessie that has only the namespace `db`."""
    nessie.clear()
    unstarted.url = ""
    (block,) = manual.blocks("Nessie", unstarted, "catalogs")
    (properties,) = yaml.safe_load(block.replace("http://nessie.example.com:19120", proxy.url))["catalog"].values()
    unstarted.env |= {"S3_KEY_ID": nessie.bucket.server.key_id, "S3_SECRET": nessie.bucket.server.secret}
    Lake(unstarted, nessie.client(), properties | {"manage": ["*"]})
    return unstarted


@pytest.fixture
def spark(spark_jvm, unstarted, nessie):
    return spark_jvm.attach(unstarted, type="rest", uri=nessie.uri, warehouse="lake", **nessie.spark_storage)
