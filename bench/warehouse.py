"""Tables in a server's embedded catalog. The tool in bench/tool writes their files, and this module their rows."""

import datetime
import os
import random
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from common import BINARY, Server, machine, progress, require, scratch, wait_until

TOOL = BINARY.with_name("sinter-bench")
TABLES_PER_NAMESPACE = 1000
TABLES_PER_BATCH = 40_000
LINKS_PER_COPY = 10_000  # file systems limit the links to one file

Name = tuple[str, str]
Event = dict[str, str]


def name_of(index: int) -> Name:
    return f"team_{index // TABLES_PER_NAMESPACE:03}", f"orders_{index:06}"


@dataclass(frozen=True)
class Sample:
    """A Parquet file, of which the tables' data files are hard links."""

    path: Path
    rows: int


def write_sample(path: Path, rows: int) -> Sample:
    draw = random.Random()
    start = datetime.datetime(2026, 1, 1)
    columns = {
        "id": list(range(rows)),
        "day": [start.date()] * rows,
        "at": [start + datetime.timedelta(seconds=draw.uniform(0, 86400)) for _ in range(rows)],
        "customer": [draw.randrange(10**6) for _ in range(rows)],
        "product": [draw.randrange(10**4) for _ in range(rows)],
        "quantity": [draw.randrange(10) for _ in range(rows)],
        "amount": [draw.uniform(0, 500) for _ in range(rows)],
        "discount": [draw.choice([0.0, 0.1, 0.2]) for _ in range(rows)],
        "country": [draw.choice(["DE", "FR", "JP", "US"]) for _ in range(rows)],
        "note": [draw.randbytes(32).hex() for _ in range(rows)],
    }
    table = pa.table(columns)
    fields = [field.with_metadata({"PARQUET:field_id": str(i + 1)}) for i, field in enumerate(table.schema)]
    pq.write_table(table.cast(pa.schema(fields)), path, compression="zstd", store_schema=False)
    return Sample(path, rows)


class Tool:
    """One process of the writer. bench/tool/main.c lists its commands."""

    def __init__(self) -> None:
        self._process = subprocess.Popen([TOOL], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def ask(self, *fields: object) -> list[str]:
        assert self._process.stdin
        assert self._process.stdout
        print(*fields, sep="\t", file=self._process.stdin)
        reply = self._process.stdout.readline()
        require(reply.endswith("\n"), f"the writer failed at {fields}")
        return reply[:-1].split("\t")

    def close(self) -> None:
        self._process.communicate()


class Warehouse:
    """A data directory, and a folder for the tables. Numbered tables begin with one commit of one small file."""

    def __init__(self, folder: Path, files: Path) -> None:
        self.folder = folder
        self.files = files
        self.count = 0
        with Server(folder):  # which creates the catalog
            pass
        self.tool = Tool()
        self.sample = write_sample(files / "sample.parquet", 100)
        self._copies: dict[Path, tuple[Path, int]] = {}
        self._catalog = sqlite3.connect(folder / "catalog.db", timeout=60)
        self._catalog.execute("PRAGMA synchronous = OFF")

    def close(self) -> None:
        self.tool.close()
        self._catalog.close()

    def base(self, name: Name) -> str:
        """The table's metadata file or, if it has none yet, its location."""
        query = (
            "SELECT metadata_location FROM iceberg_tables WHERE (catalog_name, table_namespace, table_name) = (?,?,?)"
        )
        rows = self._catalog.execute(query, ("default", *name)).fetchall()
        return str(rows[0][0]) if rows else self._location(name)

    def _location(self, name: Name) -> str:
        return f"file://{self.files}/{name[0]}/{name[1]}"

    def publish(self, names: Sequence[Name], replies: Sequence[Sequence[str]]) -> list[Event]:
        """Points the catalog at what the tool has written, and returns the commits' events."""
        with self._catalog:
            self._catalog.executemany(
                "REPLACE INTO iceberg_tables VALUES ('default', ?, ?, ?, NULL, 'TABLE')",
                [(*name, reply[0]) for name, reply in zip(names, replies, strict=True)],
            )
        return [
            {"catalog": "default", "namespace": name[0], "table": name[1], "snapshot-id": reply[1]}
            for name, reply in zip(names, replies, strict=True)
        ]

    def _link_source(self, sample: Sample, links: int) -> Path:
        copy, used = self._copies.get(sample.path, (sample.path, 0))
        if used + links > LINKS_PER_COPY:
            copy, used = self.files / f"sample-{random.randbytes(8).hex()}.parquet", 0
            shutil.copy(sample.path, copy)
        self._copies[sample.path] = copy, used + links
        return copy

    def append(self, names: Sequence[Name], files: int = 1, sample: Sample | None = None) -> list[Event]:
        """Commits data files to each table. No other writer may commit to it meanwhile."""
        sample = sample or self.sample
        source = self._link_source(sample, files * len(names))
        return self.publish(names, [self.tool.ask("link", self.base(n), files, source, sample.rows) for n in names])

    def _write_namespace(self, names: Sequence[Name], source: Path) -> list[list[str]]:
        with closing(Tool()) as tool:
            return [tool.ask("link", self._location(name), 1, source, self.sample.rows) for name in names]

    def grow(self, count: int) -> None:
        """Adds numbered tables until there are `count`, and has PyIceberg read some of the new ones."""
        first = self.count
        progress(f"writing {count - first:,} tables")
        while self.count < count:
            names = [name_of(i) for i in range(self.count, min(self.count + TABLES_PER_BATCH, count))]
            parts = [names[i : i + TABLES_PER_NAMESPACE] for i in range(0, len(names), TABLES_PER_NAMESPACE)]
            sources = [self._link_source(self.sample, len(part)) for part in parts]
            with machine(), ThreadPoolExecutor(os.cpu_count()) as pool:
                for part, replies in zip(parts, pool.map(self._write_namespace, parts, sources), strict=True):
                    self.publish(part, replies)
                os.sync()  # so that writing back does not run into a measurement
            self.count += len(names)
        for index in random.sample(range(first, count), 10):
            require(self.count_rows(name_of(index)) == self.sample.rows, f"PyIceberg misreads {name_of(index)}")

    def register_copies(self, count: int) -> None:
        """Adds numbered tables until there are `count`, in seconds: they share the files of those that exist."""
        originals = [self.base(name_of(index)) for index in range(self.count)]
        copies = range(self.count, count)
        self.publish([name_of(index) for index in copies], [(originals[index % self.count], "") for index in copies])
        os.sync()
        self.count = count

    def count_rows(self, name: Name) -> int:
        """By scanning the table with PyIceberg."""
        with SqlCatalog("default", uri=f"sqlite:///{self.folder}/catalog.db") as catalog:
            return int(catalog.load_table(name).scan(selected_fields=("id",)).to_arrow().num_rows)

    def forget(self) -> None:
        """Removes what servers have learnt, so that the next one discovers every table anew."""
        for path in self.folder.glob("state.db*"):
            path.unlink()

    def wait_until_discovered(self, server: Server) -> None:
        def evaluated() -> bool:
            return server.metrics()['sinter_evaluations_total{outcome="scanned"}'] >= self.count

        wait_until(evaluated, "the first discovery", every=1)


@contextmanager
def new_warehouse(tables: int = 0) -> Iterator[Warehouse]:
    with (
        scratch() as folder,
        scratch(os.environ.get("BENCH_TABLES_DIR")) as files,
        closing(Warehouse(folder, files)) as warehouse,
    ):
        if tables:
            warehouse.grow(tables)
        yield warehouse
