"""Fixtures. SINTER_BIN names the program under test; the default is the build with ASan and UBSan."""

import gc
import itertools
import os
import shutil
import time
from contextlib import ExitStack, closing

import pytest

from harness.engines import PyIcebergEngine, SparkEngine
from harness.lakes import PostgresLake, RestLake, SqliteLake
from harness.postgres import Postgres
from harness.rest import RestServer
from harness.s3 import Bucket, S3Server
from harness.server import Sinter
from harness.small_disk import SmallDisk
from harness.spark import Spark
from harness.upkeep import LocalSite, S3Site

# No test may find the developer's AWS credentials, or look for an instance's.
for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_SHARED_CREDENTIALS_FILE=os.devnull, AWS_CONFIG_FILE=os.devnull)
os.environ.update(TZ="UTC")
time.tzset()

# PyIceberg makes so many small objects that Python's default, a collection after every 700, is costly.
gc.set_threshold(20_000)

# Each xdist worker that gets a test with Spark starts and warms up a JVM of its own, so only this many get any.
SPARK_WORKERS = 2
HAS_FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    mark_by_fixtures(items)
    group_by_shared_servers(items)


def mark_by_fixtures(items):
    """Marks whatever uses a JVM or the S3 server, so that no test can forget to."""
    for item in items:
        if {"spark_jvm", "rest_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.spark)
        if "s3_server" in item.fixturenames:
            item.add_marker(pytest.mark.s3)


def group_by_shared_servers(items):
    """xdist gives all the tests of a group to one worker, and starts with the largest groups."""
    spark_groups = itertools.cycle(f"spark-{number}" for number in range(SPARK_WORKERS))
    for item in items:
        if "rest_server" in item.fixturenames and not {"spark_jvm", "engine"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("rest"))
        elif item.get_closest_marker("spark"):
            item.add_marker(pytest.mark.xdist_group(next(spark_groups)))
        elif item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.xdist_group("browser"))


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not look at it again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        item.stash[HAS_FAILED] = True
    return report


@pytest.fixture
def small_disk():
    """Makes file systems of so many MB."""
    with ExitStack() as cleanup:
        yield lambda megabytes: cleanup.enter_context(SmallDisk(megabytes))


@pytest.fixture
def new_sinter(request, tmp_path_factory, small_disk):
    """Makes servers that are not started yet, and stops them before their disks go.

    If the test fails, their logs are shown and their files are kept.
    """
    directories = []
    with ExitStack() as cleanup:

        def make():
            directories.append(tmp_path_factory.mktemp("sinter"))
            server = Sinter(directories[-1])
            cleanup.callback(server.close)
            cleanup.callback(lambda: print(server.all_logs))
            return server

        yield make

    # scripts/test keeps these files in memory, where those of a whole run would not fit.
    if HAS_FAILED not in request.node.stash:
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def unstarted(new_sinter):
    """A server for tests that configure it, or inject faults, before they start it."""
    return new_sinter()


@pytest.fixture
def sinter(unstarted):
    """A running server, with discovery off so that only the test's own events and requests drive it."""
    return unstarted.start()


@pytest.fixture
def catalog(unstarted):
    """PyIceberg on that server's catalog, which has a namespace `db`."""
    return unstarted.catalog


@pytest.fixture(scope="session")
def spark_jvm(tmp_path_factory):
    jvm = Spark(tmp_path_factory.mktemp("spark"))
    yield jvm
    jvm.stop()


@pytest.fixture
def spark(spark_jvm, unstarted):
    """A SparkSession on that server's catalog."""
    return spark_jvm.attach(unstarted)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.stop()


@pytest.fixture
def bucket(s3_server):
    bucket = Bucket(s3_server)
    yield bucket
    bucket.close()


@pytest.fixture
def s3_catalog(bucket, unstarted):
    """PyIceberg on a catalog in the bucket, which the server that is not started yet is set up to manage."""
    return bucket.attach(unstarted)


@pytest.fixture(params=["pyiceberg", pytest.param("spark", marks=pytest.mark.spark)])
def engine(request):
    """Runs the test once with each independent implementation."""
    return SparkEngine(request.getfixturevalue("spark")) if request.param == "spark" else PyIcebergEngine()


@pytest.fixture
def disk(unstarted):
    return LocalSite(unstarted)


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.s3)])
def site(request, unstarted):
    """Runs the test once on each kind of storage, with a server that is not started yet."""
    return LocalSite(unstarted) if request.param == "local" else S3Site(unstarted, request.getfixturevalue("bucket"))


@pytest.fixture
def pyiceberg():
    return PyIcebergEngine()


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def rest_server(tmp_path_factory):
    with closing(RestServer(tmp_path_factory.mktemp("rest"))) as server:
        yield server


@pytest.fixture
def sqlite_lake(unstarted):
    return SqliteLake(unstarted)


@pytest.fixture
def postgres_lake(postgres, unstarted):
    postgres.start()
    return PostgresLake(unstarted, postgres)


@pytest.fixture
def rest_lake(rest_server, unstarted):
    with closing(RestLake(unstarted, rest_server)) as lake:
        yield lake
