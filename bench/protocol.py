"""Iceberg's REST protocol: forwarding a commit, and loading a fresh view."""

import json
from functools import partial
from statistics import median

import pyarrow as pa

from common import Server, machine, report, require, scratch, seconds_of
from fresh import LARGE, SCHEMA, SMALL, as_json, in_ms, make_rows, new_lake

SNAPSHOTS = 20


def table_at(root: str, name: str) -> str:
    return f"/{root}/v1/default/namespaces/db/tables/{name}"


def forwarding() -> None:
    """What passing through Sinter adds to a commit."""
    with machine(), new_lake() as lake, scratch() as folder:
        table = lake.create("t")
        for first in range(SNAPSHOTS):
            table.append(pa.Table.from_pylist(make_rows(first, 1), SCHEMA))
        upstream = {"uri": f"{lake.server.url}/iceberg", "forward": True}
        with Server(folder, {"catalog": {"default": upstream}, "discovery-interval": "off"}) as front:
            direct: list[float] = []
            forwarded: list[float] = []
            for turn in range(1000):
                server, times = (front, forwarded) if turn // 10 % 2 else (lake.server, direct)
                updates = [{"action": "set-properties", "updates": {"turn": str(turn)}}]
                body = json.dumps({"requirements": [], "updates": updates}).encode()
                times.append(seconds_of(partial(server.send, "POST", table_at("iceberg", "t"), body)))
            size = len(front.send("GET", table_at("iceberg", "t")))
    added = (median(forwarded) - median(direct)) * 1000
    report(f"a commit, direct, with {size // 1024} KB of metadata", in_ms(direct))
    report("forwarded", in_ms(forwarded))
    report("added to the median", f"{added:.2f} ms", "under 2 ms", added < 2)


def views() -> None:
    """Loading a table with 10,000 unflushed rows at /iceberg-fresh."""
    with machine(), new_lake() as lake:
        table = lake.create("t")
        # So that the plain load, which the view is compared with, leaves the rows unflushed.
        table.transaction().set_properties({"sinter.flush.on-load": "false"}).commit_transaction()
        for first in range(SNAPSHOTS):
            table.append(pa.Table.from_pylist(make_rows(first, 1), SCHEMA))
        load_fresh = partial(lake.server.send, "GET", table_at("iceberg-fresh", "t"))
        load_plain = partial(lake.server.send, "GET", table_at("iceberg", "t"))
        bodies = [as_json(make_rows(first, SMALL)) for first in range(0, LARGE, SMALL)]
        whole = []
        for _ in range(20):
            lake.flush()
            for body in bodies:
                lake.post("t", body)
            whole.append(seconds_of(load_fresh))
        summary = json.loads(load_fresh())["metadata"]["snapshots"][-1]["summary"]
        require(summary["sinter.fresh-rows"] == str(LARGE), "the view lacks rows")
        unchanged, plain = zip(*((seconds_of(load_fresh), seconds_of(load_plain)) for _ in range(300)), strict=True)
        grown = []
        for body in bodies[:30]:
            lake.post("t", body)
            grown.append(seconds_of(load_fresh))
    report("all 10,000 rows are new", in_ms(whole), "under 50 ms", median(whole) < 0.05)
    report("100 more since the last load", in_ms(grown))
    report("a plain load", in_ms(list(plain)))
    report(
        "the unflushed rows are unchanged",
        in_ms(list(unchanged)),
        "no more than that",
        median(unchanged) <= median(plain),
    )
