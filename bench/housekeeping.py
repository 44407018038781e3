"""Snapshot expiry, orphan removal and manifest rewriting, beside Spark's procedures."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import MB, machine, progress, report, require, scratch
from lake import Lake, Run, new_lake
from warehouse import Tool

SNAPSHOTS = 5000
FILES = 100_000
RETAINED = 100
FILES_PER_ORPHAN = 100
SINTER_ROUNDS = 3
WARMING_SHARE = 50
MIN_SPEEDUP = 10
MAX_RESIDENT_BYTES = 300 * MB
MAX_GROWTH = 12


@dataclass(frozen=True)
class Procedure:
    request: dict[str, object]
    spark_call: str


PROCEDURES = (
    Procedure(
        {"type": "expire-snapshots", "retain-last": RETAINED}, f"expire_snapshots('db.t', retain_last => {RETAINED})"
    ),
    Procedure({"type": "remove-orphans"}, "remove_orphan_files('db.t')"),
    Procedure({"type": "rewrite-manifests"}, "rewrite_manifests('db.t')"),
)


def files_in(folder: Path) -> set[str]:
    """Less Hadoop's checksum files."""
    return {f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names if not name.endswith(".crc")}


class History:
    """The table db.t, which bench/tool/history.h describes, with some orphans."""

    def __init__(self, lake: Lake, folder: Path, snapshots: int, files: int) -> None:
        progress(f"writing {snapshots:,} snapshots of {files:,} files")
        self._lake, self._folder = lake, folder / "t"
        with closing(Tool()) as tool:
            [location] = tool.ask("history", f"file:{self._folder}", snapshots, files)
        for index in range(files // FILES_PER_ORPHAN):
            orphan = self._folder / f"data/{index % 100}/orphan-{index}.parquet"
            orphan.parent.mkdir(exist_ok=True)
            orphan.touch()
            os.utime(orphan, (time.time() - 10 * 86400,) * 2)
        with closing(sqlite3.connect(lake.folder / "catalog.db")) as catalog, catalog:
            catalog.execute("REPLACE INTO iceberg_tables VALUES ('default', 'db', 't', ?, NULL, 'TABLE')", [location])
        self._files = files_in(self._folder)
        self._spares = {path: folder / Path(path).name for path in self._files if not path.endswith(".parquet")}
        for path, spare in self._spares.items():
            os.link(path, spare)

    @contextmanager
    def _undone(self, deleted: set[str]) -> Iterator[None]:
        with self._lake.undone("t"):
            yield
        left = files_in(self._folder)
        deleted |= self._files - left
        for path in left - self._files:
            Path(path).unlink()
        for path in deleted:
            if path in self._spares:
                os.link(self._spares[path], path)
            else:
                Path(path).touch()
                os.utime(path, (time.time() - 10 * 86400,) * 2)

    def measure(self, run: Callable[[], Run], rounds: int) -> tuple[Run, set[str]]:
        """The best time with the highest peak, and the files that were deleted."""
        runs = []
        for _ in range(rounds):
            deleted: set[str] = set()
            with self._undone(deleted):
                runs.append(run())
        return Run(min(r.seconds for r in runs), max(r.peak_bytes for r in runs)), deleted


def compare(lake: Lake, history: History, procedure: Procedure) -> float:
    """Returns Sinter's time."""
    name = procedure.request["type"]
    ours, deleted = history.measure(partial(lake.run_in_sinter, "t", procedure.request), SINTER_ROUNDS)
    figure = f"{ours.seconds:.3f} s, {ours.peak_bytes / MB:.0f} MB"
    report(
        f"{name}: Sinter, deleting {len(deleted):,} files",
        figure,
        "under 300 MB",
        ours.peak_bytes < MAX_RESIDENT_BYTES,
    )
    theirs, deleted_by_spark = history.measure(partial(lake.call_in_spark, procedure.spark_call), 1)
    require(deleted == deleted_by_spark, f"Spark and Sinter delete other files in {name}")
    ratio = theirs.seconds / ours.seconds
    figure = f"{theirs.seconds:.2f} s, {theirs.peak_bytes / MB:.0f} MB: {ratio:.1f} times"
    report(f"{name}: Spark", figure, f"{MIN_SPEEDUP} times", ratio >= MIN_SPEEDUP)
    return ours.seconds


def housekeeping() -> None:
    """The three housekeeping jobs on 5,000 snapshots and 100,000 files, beside Spark, and on ten times the files."""
    seconds = []
    with new_lake() as lake:
        with scratch(os.environ.get("BENCH_TABLES_DIR")) as folder, machine():
            history = History(lake, folder, 2 * RETAINED, FILES // WARMING_SHARE)
            for procedure in PROCEDURES:
                warming, _ = history.measure(partial(lake.call_in_spark, procedure.spark_call), 1)
                progress(f"warmed {procedure.spark_call} in {warming.seconds:.1f} s")
        with scratch(os.environ.get("BENCH_TABLES_DIR")) as folder:
            with machine():
                history = History(lake, folder, SNAPSHOTS, FILES)
            for procedure in PROCEDURES:
                with machine():
                    seconds.append(compare(lake, history, procedure))
        with scratch(os.environ.get("BENCH_TABLES_DIR")) as folder, machine():
            history = History(lake, folder, SNAPSHOTS, 10 * FILES)
            for procedure, before in zip(PROCEDURES, seconds, strict=True):
                ours, deleted = history.measure(partial(lake.run_in_sinter, "t", procedure.request), 1)
                ratio = ours.seconds / before
                figure = f"{ours.seconds:.2f} s, {ours.peak_bytes / MB:.0f} MB: {ratio:.1f} times"
                what = f"{procedure.request['type']}: ten times the files, deleting {len(deleted):,}"
                report(what, figure, f"at most {MAX_GROWTH} times", ratio <= MAX_GROWTH)
