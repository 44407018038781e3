"""A compaction that lands between an engine's writing of its files and its commit."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

from harness.proxy import FaultProxy


@contextmanager
def compaction_before_first_commit(sinter, table):
    """Gives what a driver takes in place of the server. The engine must then commit a second time."""

    def compact_first(_request, forward):
        sinter.compact(table, full=True)
        return forward()

    with closing(FaultProxy(sinter.url)) as proxy:
        proxy.on("POST", "/tables/t$", compact_first, times=1)
        yield SimpleNamespace(url=proxy.url, directory=sinter.directory)
        assert len(proxy.seen("POST", "/tables/t$")) == 2
