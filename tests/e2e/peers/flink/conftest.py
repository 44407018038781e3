import pytest

from peers.flink import compile_jobs


@pytest.fixture(scope="package")
def classes(tmp_path_factory):
    return compile_jobs(tmp_path_factory.mktemp("classes"))
