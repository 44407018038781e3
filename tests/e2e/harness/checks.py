"""Assertions that many tests make about a table."""

from contextlib import contextmanager, suppress

from harness import files
from harness.audit import audit_rewrite
from harness.engines import Filter, PyIcebergEngine, exactly, is_nan
from harness.waiting import wait_until


def ids(table, engine=None):
    return sorted(row["id"] for row in (engine or PyIcebergEngine()).rows(table))


def edge_filters(rows, columns):
    """For each column, filters for its least and its greatest value, and for null and NaN if it has them."""
    for column in columns:
        values = [row[column] for row in rows]
        ordered = [value for value in values if value is not None and not is_nan(value)]
        edges = [min(ordered), max(ordered)] if ordered else []
        edges += [value for value in values if value is None or is_nan(value)]
        yield from (Filter(column, value) for value in {repr(value): value for value in edges}.values())


def assert_reads(engine, table, rows, filter_on=("id",)):
    """The engine finds exactly these rows, in a full scan and through the edge filters of some columns."""
    assert exactly(engine.rows(table)) == exactly(rows)
    for where in edge_filters(rows, filter_on):
        assert exactly(engine.rows(table, where)) == exactly(filter(where.matches, rows)), where


def assert_compaction_keeps_rows(sinter, engine, table, /, filter_on=("id",), **request):
    """Compacts the table, which must change its files and nothing that a reader sees. Returns the job."""
    rows = engine.original_rows(table)
    before = files.data_paths(table)

    job = sinter.compact(table, **request)

    after = files.data_paths(table)
    assert job["result"]["files-removed"] == len(before - after) > 0
    assert job["result"]["files-added"] == len(after - before) > 0
    assert_reads(engine, table, rows, filter_on)
    audit_rewrite(table)
    return job


def compact_around(server, table, point, interfere, **request):
    """Holds a compaction at a fault point while `interfere` runs, and returns the job once it has ended."""
    gate = server.gate(point)
    server.restart(gate.fault)
    job = server.submit(table, **request)
    gate.wait_until_reached()
    interfere()
    gate.open()
    return server.wait_for_job(job)


def assert_no_unreferenced(table):
    """A job may tidy up just after it has ended, so this allows it some time."""
    with suppress(TimeoutError):
        wait_until(lambda: not files.unreferenced(table), seconds=20)
    assert files.unreferenced(table) == set()


@contextmanager
def untouched(table):
    """The block must commit nothing to the table, and leave no file added or removed."""
    location, paths = files.metadata_location(table), files.on_disk(table)
    yield
    assert files.metadata_location(table) == location
    with suppress(TimeoutError):
        wait_until(lambda: files.on_disk(table) == paths, seconds=20)
    assert files.on_disk(table) == paths


def start_refusal(server):
    """What a server that must not start has to say."""
    server.launch()
    assert not server.wait_until_listening()
    assert server.wait_for_exit() > 0
    return server.log


def assert_blocked(status, code, naming=""):
    assert (status["status"], status["evaluation"]["reason-code"]) == ("blocked", code), status
    assert naming in status["evaluation"]["reason"]
