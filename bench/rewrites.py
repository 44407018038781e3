"""Rewriting tables with deletes and sorting them, beside Spark's rewrite_data_files and beyond memory."""

from collections.abc import Callable
from statistics import median

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from common import MB, machine, progress, report, require
from lake import Lake, Run, new_lake

COLUMNS = "id bigint, shard int, account bigint, amount double, country string, note string"
POSITION_IDS = (2147483546, 2147483545)
SHARDS = 40
ROUNDS = 3
KEY_BYTES = 64
SMALL_LIMIT = "512MB"
MAX_RESIDENT_BYTES = 640 * MB

generator = np.random.default_rng(1)


def random_text(count: int, length: int) -> pa.Array:
    letters = generator.integers(ord("a"), ord("q"), count * length, np.uint8)
    offsets: NDArray[np.int32] = np.arange(0, (count + 1) * length, length, dtype=np.int32)
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))


def rows_with(ids: pa.Array, shard: int = 0, note_bytes: int = 32) -> dict[str, pa.Array]:
    count = len(ids)
    return {
        "id": ids,
        "shard": pa.array(np.full(count, shard, np.int32)),
        "account": pa.array(generator.integers(0, 10**9, count)),
        "amount": pa.array(generator.integers(0, 10**6, count) / 100),
        "country": random_text(count, 2),
        "note": random_text(count, note_bytes),
    }


def write_upserts(lake: Lake, name: str, files: int, rows: int = 1000) -> None:
    """Each commit gives each shard a data file, the deletes of its keys, and a few deletes of its own rows."""
    lake.create(name, COLUMNS, "PARTITIONED BY (shard)")
    for _ in range(files // SHARDS):
        written = []
        for shard in range(SHARDS):
            ids = pa.array(generator.choice(rows * files // SHARDS * 2, rows, replace=False))
            data = lake.write(name, rows_with(ids, shard))
            positions = pa.array(np.sort(generator.choice(rows, rows // 50, replace=False)))
            deleted = {"file_path": pa.array([data] * len(positions)), "pos": positions}
            paths = {
                "data": data,
                "keys": lake.write(name, {"id": ids}),
                "positions": lake.write(name, deleted, POSITION_IDS),
            }
            written += [(kind, f"shard={shard}", path) for kind, path in paths.items()]
        lake.commit(name, written)


def write_unsorted(lake: Lake, name: str, rows: int, files: int = 100, note_bytes: int = 32) -> None:
    lake.create(name, COLUMNS)
    lake.spark.sql(f"ALTER TABLE db.{name} WRITE ORDERED BY account, id")
    parts = np.array_split(np.arange(rows), files)
    lake.commit(name, [("data", "", lake.write(name, rows_with(pa.array(ids), 0, note_bytes))) for ids in parts])


def write_long_keys(lake: Lake, name: str, files: int, keys: int) -> int:
    """Each delete file matches a tenth of one data file, and has many more keys. Returns the rows left."""
    lake.create(name, "id string")
    rows = [random_text(keys // 10, KEY_BYTES) for _ in range(files)]
    lake.commit(name, [("data", "", lake.write(name, {"id": ids})) for ids in rows])
    for ids in rows:
        hits = ids[: len(ids) // 10]
        deleted = pa.concat_arrays([hits, random_text(keys - len(hits), KEY_BYTES)])
        lake.commit(name, [("keys", "", lake.write(name, {"id": deleted}))])
    return sum(len(ids) - len(ids) // 10 for ids in rows)


def measure(lake: Lake, name: str, rewrite: Callable[[], Run], rounds: int = ROUNDS) -> tuple[Run, tuple[int, int]]:
    """The median run, and the digest of the rows that the last one left."""
    runs = []
    for _ in range(rounds):
        with machine(), lake.undone(name):
            runs.append(rewrite())
            digest = lake.digest(name)
    return Run(median(run.seconds for run in runs), max(run.peak_bytes for run in runs)), digest


def compare(lake: Lake, strategy: str, target: int) -> tuple[Run, Run]:
    """The table `large` has ten times what `small` has. Spark warms up on `small`."""
    small, _ = measure(lake, "small", lambda: lake.rewrite_in_sinter("small", strategy))
    ours, digest = measure(lake, "large", lambda: lake.rewrite_in_sinter("large", strategy))
    measure(lake, "small", lambda: lake.rewrite_in_spark("small", strategy))
    theirs, expected = measure(lake, "large", lambda: lake.rewrite_in_spark("large", strategy), 1)
    require(digest == expected, "Sinter and Spark leave different rows")
    times, growth = theirs.seconds / ours.seconds, ours.seconds / small.seconds
    report(
        "time, to Spark's",
        f"{ours.seconds:.2f} to {theirs.seconds:.1f} s: {times:.1f} times",
        f"{target} times",
        times >= target,
    )
    report(
        "ten times the input",
        f"{small.seconds:.2f} to {ours.seconds:.2f} s: {growth:.1f} times",
        "12 times",
        growth <= 12,
    )
    return ours, theirs


def deletes() -> None:
    """Rewriting 2,000 data, 2,000 position-delete and 2,000 equality-delete files, beside Spark."""
    with new_lake() as lake:
        progress("writing the tables")
        with machine():
            write_upserts(lake, "small", 200)
            write_upserts(lake, "large", 2000)
        ours, theirs = compare(lake, "binpack", 5)
        figure = f"{ours.peak_bytes / MB:,.0f} to {theirs.peak_bytes / MB:,.0f} MB"
        report("peak resident memory, to Spark's", figure, "a quarter", 4 * ours.peak_bytes <= theirs.peak_bytes)


def write_deltas(lake: Lake, name: str, rows: int, files: int, with_delete: bool) -> None:
    """Sequential ids, and a time about every millisecond."""
    lake.create(name, "id bigint, at timestamp")
    options = {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
    paths = []
    for ids in np.array_split(np.arange(rows), files):
        times = 1_700_000_000_000_000 + 1000 * ids + generator.integers(0, 16, len(ids))
        paths.append(
            lake.write(name, {"id": pa.array(ids), "at": pa.array(times, pa.timestamp("us", "UTC"))}, (), **options)
        )
    lake.commit(name, [("data", "", path) for path in paths])
    if with_delete:
        deleted = {"file_path": pa.array(paths[:1]), "pos": pa.array([7])}
        lake.commit(name, [("positions", "", lake.write(name, deleted, POSITION_IDS))])


def data_bytes(lake: Lake, name: str) -> int:
    return int(lake.spark.sql(f"SELECT sum(file_size_in_bytes) FROM db.{name}.data_files").collect()[0][0])


def deltas() -> None:
    """Rewriting 10 million ids and timestamps that are stored as deltas, without a position delete and with one."""
    with new_lake() as lake:
        for name, with_delete in ("merged", False), ("deleted", True):
            with machine():
                write_deltas(lake, name, 10_000_000, 2000, with_delete)
                expected, before = lake.digest(name), data_bytes(lake, name)
                run = lake.rewrite_in_sinter(name, "binpack")
                require(lake.digest(name) == expected, "the rewrite changed the rows")
                after = data_bytes(lake, name)
            figure = f"{before / MB:.1f} to {after / MB:.1f} MB in {run.seconds:.2f} s"
            report(
                "with a delete" if with_delete else "only merged", figure, "1.2 times at most", after <= 1.2 * before
            )


def sort() -> None:
    """Sorting 10 million rows, beside Spark."""
    with new_lake() as lake:
        with machine():
            write_unsorted(lake, "small", 1_000_000)
            write_unsorted(lake, "large", 10_000_000)
        compare(lake, "sort", 3)


def report_spilled(what: str, run: Run) -> None:
    report(
        what,
        f"{run.seconds:.0f} s in {run.peak_bytes / MB:,.0f} MB",
        "under 640 MB",
        run.peak_bytes < MAX_RESIDENT_BYTES,
    )


def spill() -> None:
    """Sorting 4 GB, and applying 2 GB of equality keys, each with a memory limit of 512 MB."""
    with new_lake() as lake:
        with machine():
            write_unsorted(lake, "sorted", 2**32 // 256, note_bytes=226)
            expected = lake.digest("sorted")
        run, digest = measure(lake, "sorted", lambda: lake.rewrite_in_sinter("sorted", "sort", SMALL_LIMIT), 1)
        require(digest == expected, "the sort changed the rows")
        report_spilled("sort of 4 GB", run)
        with machine():
            left = write_long_keys(lake, "keyed", 32, 2**31 // KEY_BYTES // 32)
        run, digest = measure(lake, "keyed", lambda: lake.rewrite_in_sinter("keyed", "binpack", SMALL_LIMIT), 1)
        require(digest[0] == left, f"{digest[0]} rows are left, not {left}")
        report_spilled("2 GB of equality keys", run)
