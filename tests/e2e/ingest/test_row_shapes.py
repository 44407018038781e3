"""Whatever their shape, rows are either refused or can be queried, flushed and compacted."""

import os
import random
import re
from contextlib import nullcontext

import pyarrow.parquet as pq
import pytest
from pyiceberg.types import IntegerType, ListType, LongType, MapType, StringType, StructType

from harness import iceberg, queries, rows, shapes, tables
from harness.memory import resident_below
from harness.shapes import Shape

SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
MIN_LIMIT = 64 * 2**20
CAUSES = r"has \d+ columns|levels|lists|partitions|long values|sort keys|their size|take more than|larger than"


def with_min_memory(server):
    server.config |= {"memory-limit": MIN_LIMIT, "workers": 1}
    return server


def in_id_order(found):
    return sorted(found, key=lambda row: row["id"])


def assert_same(found, expected):
    """Spares pytest the comparison of megabytes for its report."""
    assert len(found) == len(expected)
    assert [want["id"] for have, want in zip(in_id_order(found), expected, strict=True) if have != want] == []


def assert_queried(server, table, posted):
    names = [field.name for field in table.schema().fields]
    found = queries.select(server, f"SELECT * FROM {'.'.join(table.name())}")
    assert_same([dict(zip(names, row, strict=True)) for row in found], [dict.fromkeys(names) | row for row in posted])


def without_null_collections(type_, value):
    """PyIceberg may read a null list or map of structs as an empty one. The queries tell the two apart."""
    if isinstance(type_, ListType):
        if value is None:
            return [] if isinstance(type_.element_type, StructType) else None
        return [without_null_collections(type_.element_type, element) for element in value]
    if isinstance(type_, MapType):
        if value is None:
            return {} if isinstance(type_.value_type, StructType) else None
        return {key: without_null_collections(type_.value_type, item) for key, item in value.items()}
    if isinstance(type_, StructType) and value is not None:
        return {field.name: without_null_collections(field.field_type, value.get(field.name)) for field in type_.fields}
    return value


def assert_read(table, posted):
    row_type = table.refresh().schema().as_struct()
    found = [queries.json_form(row_type, row) for row in table.scan().to_arrow().to_pylist()]
    assert_same(*([without_null_collections(row_type, row) for row in side] for side in (found, posted)))


def follow(server, table, shape):
    """Takes the rows through all their life, twice over. False if they are refused."""
    first, second = shape.numbered(), shape.numbered(len(shape.rows))
    response = rows.send(server, table, first)
    if not response.ok:
        assert response.status_code in (409, 413), response.text
        assert re.search(CAUSES, rows.refusal(response, response.status_code))
        assert rows.log_of(server)["rows"] == 0
        return False
    rows.flush(server, table)
    rows.post(server, table, second)
    assert_queried(server, table, first + second)
    assert iceberg.fresh_client(server).load_table(table.name()).scan().count() == len(first + second)
    rows.flush(server, table)
    assert rows.log_of(server)["rows"] == 0
    assert server.compact(table, full=True)["state"] == "succeeded"
    assert_read(table, first + second)
    assert_queried(server, table, first + second)
    return True


@pytest.mark.parametrize("measured", [False, pytest.param(True, marks=pytest.mark.release)])
def test_extreme_shapes_under_the_lowest_memory_limit(unstarted, catalog, measured):
    chance = random.Random(f"{SEED} {measured}")
    plans = [[kind] for kind in (shapes.KINDS if measured else [shapes.deep])]
    plans += [chance.sample(shapes.KINDS, 2)]
    server = with_min_memory(unstarted).start()
    accepted = 0

    with resident_below(server, MIN_LIMIT * 1.25) if measured else nullcontext():
        for index, (kind, *others) in enumerate(plans):
            shape = kind(chance) | others[0](chance) if others else kind(chance)
            print(
                index,
                [made.__name__ for made in (kind, *others)],
                len(shape.columns),
                "columns",
                len(shape.rows),
                "rows",
            )
            accepted += follow(server, shape.create(catalog, f"db.t{index}"), shape)

    print(accepted, "were accepted")
    assert accepted >= len(plans) // 3


def strings(column_count, row_count):
    names = [f"c{index}" for index in range(column_count)]
    made = [{name: f"{row} of {name}" for name in names} for row in range(row_count)]
    return Shape(dict.fromkeys(names, StringType()), made)


def test_a_row_of_2000_strings(sinter, catalog):
    shape = strings(2000, 1)
    assert follow(sinter, shape.create(catalog), shape)


@pytest.mark.release
def test_a_sorted_table_of_2000_strings_is_compacted(sinter, catalog):
    shape = strings(2000, 10) | Shape({}, [], sorted_by=["c7"])
    table = shape.create(catalog)
    for first_id in (0, 10):
        rows.post(sinter, table, shape.numbered(first_id))
        rows.flush(sinter, table)

    assert sinter.compact(table, full=True)["state"] == "succeeded"

    (task,) = table.refresh().scan().plan_files()
    found = pq.read_table(tables.local(task.file.file_path), columns=["c7"])["c7"].to_pylist()
    assert found == sorted(2 * [row["c7"] for row in shape.rows])


@pytest.mark.release
def test_a_wide_table_is_sorted_beyond_memory(unstarted, catalog):
    names = [f"c{index}" for index in range(250)]
    table = Shape(dict.fromkeys(names, LongType()), [], sorted_by=["c7"]).create(catalog)
    keys = random.Random(1).sample(range(4000), 4000)
    tables.append(table, [{"id": key, **dict.fromkeys(names, key)} for key in keys])
    server = with_min_memory(unstarted).start()

    assert server.compact(table, full=True)["state"] == "succeeded"

    assert table.refresh().scan(selected_fields=["id"]).to_arrow()["id"].to_pylist() == sorted(keys)


@pytest.mark.release
@pytest.mark.parametrize(("engine_name", "sorted_by"), [("splice", []), ("duckdb", ["id"])])
def test_many_long_rows_are_compacted_and_queried(unstarted, catalog, engine_name, sorted_by):
    """They compress so well that their stored size alone would put them all into one row group."""
    table = Shape({"note": StringType()}, [], sorted_by=sorted_by).create(catalog)
    server = with_min_memory(unstarted).start()
    posted = [{"id": id_, "note": f"{id_}" + "x" * 250_000} for id_ in range(150)]
    for first in range(0, len(posted), 5):
        rows.post(server, table, posted[first : first + 5])
    rows.flush(server, table)

    assert server.wait_for_job(server.submit(table, full=True, engine=engine_name))["error"] is None

    assert_queried(server, table, posted)
    found = queries.select(server, "SELECT id, note FROM db.t WHERE id % 50 > 0")
    assert_same([{"id": id_, "note": note} for id_, note in found], [row for row in posted if row["id"] % 50 > 0])


@pytest.mark.release
def test_many_posts_of_long_lists_can_be_queried_together(unstarted, catalog):
    """Nulls take no room in the log."""
    table = Shape({"list": shapes.list_of(StringType())}, []).create(catalog)
    server = with_min_memory(unstarted).start()
    for id_ in range(40):
        rows.post(server, table, [{"id": id_, "list": [None] * 100_000}])
    sql = "SELECT sum(len(list_filter(list, lambda x: x IS NULL)))::INTEGER FROM db.t"

    assert queries.select(server, sql) == [[4_000_000]]
    rows.flush(server, table)
    assert queries.select(server, sql) == [[4_000_000]]


@pytest.mark.release
def test_a_wide_table_is_queried_whatever_the_number_of_query_workers(unstarted, catalog):
    shape = strings(1200, 2)
    table = shape.create(catalog)
    unstarted.config["query.workers"] = 32
    server = unstarted.start()
    rows.post(server, table, shape.numbered())
    rows.flush(server, table)

    assert_queried(server, table, shape.numbered())


def partitions(count):
    made = [{"part": str(index)} for index in range(count)]
    return Shape({"part": StringType()}, made, partition=tables.BY_PART)


def test_a_refusal_names_its_cause(unstarted, catalog):
    server = with_min_memory(unstarted).start()
    long_list = Shape({"list": shapes.list_of(StringType())}, [{"list": [None] * 280_000}])
    many_keys = Shape({}, [{}] * 200_000, sorted_by=["id"])
    cases = [
        (strings(2000, 1), 409, "has 2001 columns"),
        (partitions(5000), 413, "of the rows' partitions"),
        (long_list, 413, "lists and maps are so long"),
        (many_keys, 413, "because of their number"),
    ]

    for index, (shape, status, cause) in enumerate(cases):
        response = rows.send(server, shape.create(catalog, f"db.t{index}"), shape.rows)
        assert cause in rows.refusal(response, status)

    assert rows.log_of(server)["rows"] == 0


def held(server):
    (backlog,) = rows.log_of(server)["tables"]
    return backlog["held"]


def test_a_batch_that_was_accepted_with_more_memory_holds_up_no_other(unstarted, catalog):
    shape = partitions(5000)
    table = shape.create(catalog)
    before, after, later = ([{"id": id_, "part": "a"}] for id_ in (-3, -2, -1))
    server = unstarted.start()
    for batch in (before, shape.numbered(), after):
        rows.post(server, table, batch)
    server.kill()

    with_min_memory(server).start()
    rows.flush(server, table)
    server.restart()
    rows.post(server, table, later)
    rows.flush(server, table)

    assert_read(table, before + after + later)
    assert (held(server)["reason-code"], held(server)["rows"]) == ("unflushable", 5000)
    assert "partitions" in held(server)["reason"]
    assert rows.exported(server, table) == shape.numbered()
    assert rows.discard(server, table) == 5000
    assert rows.log_of(server)["tables"] == []


def test_a_batch_that_is_damaged_on_disk_holds_up_no_other(sinter, catalog):
    table = rows.create(catalog)
    rows.post_ids(sinter, table, [1])
    sequence = rows.post(sinter, table, [{"id": 2, "note": "a" * 60 + "damage"}])["sequence"]
    rows.post_ids(sinter, table, [3])
    with rows.segments(sinter)[-1].open("r+b") as segment:
        segment.seek(segment.read().rindex(b"damage"))
        segment.write(b"D")

    rows.flush(sinter, table)

    assert iceberg.ids(table.refresh()) == [1, 3]
    assert (held(sinter)["reason-code"], held(sinter)["rows"]) == ("unflushable", 1)
    assert re.match(f"sequence {sequence}: .*checksum", held(sinter)["reason"])
    assert sinter.request("DELETE", f"{rows.rows_path(table)}?through={sequence}").json() == {"rows": 1}


def test_rows_of_a_table_that_has_grown_too_wide_wait_for_more_memory(unstarted, catalog):
    table = rows.create(catalog)
    server = with_min_memory(unstarted).start()
    rows.post_ids(server, table, [1])
    with table.update_schema() as update:
        for index in range(4000):
            update.add_column(f"c{index}", IntegerType())

    assert rows.held_code(server, table) == "table-blocked"
    assert "raise memory-limit" in held(server)["reason"]

    server.config["memory-limit"] = "2GB"
    server.restart()
    rows.wait_until_flushed(server)
    assert table.refresh().scan(selected_fields=("id", "c2999")).to_arrow().to_pylist() == [{"id": 1, "c2999": None}]


def test_a_flush_that_waits_for_its_storage_holds_next_to_no_memory(unstarted, catalog):
    table = rows.create(catalog)
    gate = unstarted.gate("storage.publish")
    server = unstarted.start([gate.fault])
    rows.post(server, table, [{"id": 1, "note": "x" * 4_000_000}])

    job = rows.start_flush(server, table)
    gate.wait_until_reached()
    reserved = server.metric("sinter_memory_budget_bytes", use="flushes")
    gate.open()

    assert 0 < reserved < 100_000
    assert server.wait_for_job(job)["state"] == "succeeded"
    assert server.metric("sinter_memory_budget_bytes", use="flushes") == 0


def test_a_flush_keeps_to_the_write_properties(sinter, catalog):
    target = 256 * 1024
    properties = {
        "self-optimizing.target-size": str(target),
        "write.parquet.row-group-size-bytes": str(target // 4),
        "write.parquet.compression-codec": "gzip",
    }
    table = rows.create(catalog, properties=properties | {"self-optimizing.enabled": "false"})
    chance = random.Random(1)
    parts = [shapes.text(chance, 12) for _ in range(5)]
    posted = [{"id": id_, "part": chance.choice(parts), "note": shapes.text(chance, 100)} for id_ in range(20_000)]
    rows.post(sinter, table, posted)

    rows.flush(sinter, table)

    assert_read(table, posted)
    *full, _ = sorted((task.file for task in table.scan().plan_files()), key=lambda file: file.file_path)
    assert len(full) >= 3
    for file in full:
        metadata = pq.read_metadata(tables.local(file.file_path))
        assert 0.75 * target <= file.file_size_in_bytes <= 1.1 * target
        assert 3 <= metadata.num_row_groups <= 6
        assert metadata.row_group(0).column(1).compression == "GZIP"
        assert metadata.row_group(0).column(1).has_dictionary_page
