"""Marks every test in this folder, so that none can forget to."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("peers.scenario")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.peers)


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def version(request):
    """Runs the test once in each format version."""
    return request.param
