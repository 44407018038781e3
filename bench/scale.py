"""What many tables cost while they are idle, how soon an event starts a job among them, and whether
their discovery delays row posts."""

import json
import random
import time
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from common import (
    MB,
    Server,
    growth,
    machine,
    percentile,
    progress,
    report,
    require,
    seconds_of,
    table_path,
    wait_until,
)
from warehouse import Name, Warehouse, name_of, new_warehouse

FEW, MANY = 40_000, 400_000
TRIALS = 500
TRIGGER_FILES = 12
DISCOVERY_SECONDS = 300  # the default interval, so that one listing falls into the measurement
UNTHROTTLED = {"sweep-rate": 1_000_000}
DISCOVERY_ROUNDS = 7
DISTINCT_TABLES = 4_000  # more than the sweep gets to during one listing
POSTING_SECONDS = 2


@dataclass(frozen=True)
class Footprint:
    discovered_bytes: int
    restarted_bytes: int
    ready_seconds: float


def wait_until_listed(server: Server, tables: int) -> None:
    wait_until(lambda: server.metrics()["sinter_catalog_lists_total"] > tables // 1000, "the listing", every=0.5)


def measure_footprint(warehouse: Warehouse) -> Footprint:
    warehouse.forget()
    with machine():
        with Server(warehouse.folder, UNTHROTTLED) as server:
            start = time.perf_counter()
            warehouse.wait_until_discovered(server)
            report(f"{warehouse.count:,} tables: first discovery, unthrottled", f"{time.perf_counter() - start:.0f} s")
            time.sleep(2)
            discovered_bytes = server.resident_bytes()
        with Server(warehouse.folder) as server:
            wait_until_listed(server, warehouse.count)
            require(server.metrics()["sinter_catalog_loads_total"] == 0, "the restart loaded tables")
            return Footprint(discovered_bytes, server.resident_bytes(), server.ready_seconds)


def time_to_job(warehouse: Warehouse, server: Server, name: Name) -> float:
    """Milliseconds from sending the event to the start of the job. Returns once the worker is idle again."""
    [event] = warehouse.append([name], TRIGGER_FILES - 1)
    sent = time.time()
    server.call("POST", "/api/v1/events", event)
    time.sleep(0.01)  # polling would take a core from the server
    jobs_path = f"/api/v1/jobs?table={'.'.join(name)}"

    def ended() -> bool:
        return any(job["ended-at"] for job in server.call("GET", jobs_path)["jobs"])

    def is_evaluated() -> bool:
        status = server.call("GET", table_path(*name))
        return bool(status["status"] == "idle" and status["data-files"] == 1)

    wait_until(ended, f"the compaction of {name}", every=0.005, seconds=60)
    [job] = server.call("GET", jobs_path)["jobs"]
    require(job["state"] == "succeeded", f"a job failed: {job}")
    wait_until(is_evaluated, f"the evaluation of {name}", every=0.005, seconds=60)
    return (datetime.fromisoformat(job["started-at"]).timestamp() + 0.001 - sent) * 1000  # it is rounded down


def measure_latency(warehouse: Warehouse, among: range) -> None:
    with machine(), Server(warehouse.folder) as server:
        wait_until_listed(server, warehouse.count)
        delays = [time_to_job(warehouse, server, name_of(index)) for index in random.sample(among, TRIALS)]
        metrics = server.metrics()
    p50, p99 = percentile(delays, 50), percentile(delays, 99)
    label = f"{warehouse.count:,} tables: event to job start"
    report(label, f"p50 {p50:.1f}, p99 {p99:.1f}, max {max(delays):.1f} ms", "p99 under 50 ms", p99 < 50)
    mean = metrics["sinter_event_to_job_seconds_sum"] / metrics["sinter_event_to_job_seconds_count"]
    timely = growth({}, metrics, 'sinter_event_to_job_seconds_bucket{le="0.05"}')
    report(f"{label}, once its row is saved", f"mean {mean * 1000:.1f} ms, {timely:.0f}/{TRIALS} in 50 ms")


def idle() -> None:
    """40,000 idle tables: memory, CPU time and restart."""
    with new_warehouse(FEW) as warehouse:
        footprint = measure_footprint(warehouse)
        with Server(warehouse.folder) as server:
            wait_until_listed(server, FEW)
            progress(f"idling for {DISCOVERY_SECONDS + 5} s")
            before, cpu_seconds = server.metrics(), server.cpu_seconds()
            time.sleep(DISCOVERY_SECONDS + 5)
            share = (server.cpu_seconds() - cpu_seconds) / (DISCOVERY_SECONDS + 5)
            require(growth(before, server.metrics(), "sinter_catalog_lists_total"), "no discovery ran")
    for when, size in ("the first discovery", footprint.discovered_bytes), ("a restart", footprint.restarted_bytes):
        report(f"resident after {when}", f"{size / MB:.0f} MB", "under 150 MB", size < 150 * MB)
    report("CPU, with one discovery", f"{share:.3%} of a core", "under 0.5%", share < 0.005)
    report("ready after a restart", f"{footprint.ready_seconds:.2f} s", "within 2 s", footprint.ready_seconds < 2)


def latency() -> None:
    """From an event to the start of its job, among 40,000 tables."""
    with new_warehouse(FEW) as warehouse:
        measure_footprint(warehouse)
        measure_latency(warehouse, range(FEW))


def scale() -> None:
    """400,000 tables beside 40,000: memory for each added table, and event latency."""
    with new_warehouse(FEW) as warehouse:
        few = measure_footprint(warehouse)
        measure_latency(warehouse, range(FEW))
        warehouse.grow(MANY)
        many = measure_footprint(warehouse)
        measure_latency(warehouse, range(FEW, MANY))
    for when, small, large in (
        ("the first discovery", few.discovered_bytes, many.discovered_bytes),
        ("a restart", few.restarted_bytes, many.restarted_bytes),
    ):
        each = (large - small) / (MANY - FEW)
        figure = f"{each:,.0f} bytes ({small / MB:.0f} to {large / MB:.0f} MB)"
        report(f"resident for each added table, after {when}", figure, "under 1 KB", each < 1024)
    report(f"{MANY:,} tables: ready after a restart", f"{many.ready_seconds:.2f} s")


def post_for(server: Server, seconds: float) -> list[tuple[float, float]]:
    """Posts ten rows at a time over one connection. Returns when each post began, and its milliseconds."""
    path = f"{table_path(*name_of(0))}/rows"
    body = json.dumps([{"id": id_, "day": "2026-01-01", "country": "DE"} for id_ in range(10)]).encode()
    posts = []
    end = time.time() + seconds
    while (start := time.time()) < end:
        posts.append((start, seconds_of(lambda: server.send("POST", path, body)) * 1000))
    return posts


def post_before_and_during_discovery(warehouse: Warehouse) -> tuple[list[float], list[float], float]:
    """The milliseconds of posts to an idle server and during its first listing, and that listing's seconds."""
    warehouse.forget()
    with machine(), Server(warehouse.folder, {"discovery-interval": "off"}) as server:
        post_for(server, 0.2)  # the first post loads the table
        idle_posts = post_for(server, POSTING_SECONDS)
        began = time.time()
        server.reload({"discovery-interval": "1h"})
        posts = post_for(server, POSTING_SECONDS)
        # Asking is rare, since it may wait for the listing and no post is under way meanwhile.
        while not (catalog := server.call("GET", "/api/v1/catalogs/default")).get("discovered-at"):
            require(not catalog.get("discovery-error"), f"the listing failed: {catalog}")
            posts += post_for(server, POSTING_SECONDS)
        require(catalog["known-tables"] == MANY, f"the listing missed tables: {catalog}")
    ended = datetime.fromisoformat(catalog["discovered-at"]).timestamp()
    return [ms for _, ms in idle_posts], [ms for start, ms in posts if start < ended], ended - began


def discovery() -> None:
    """Row posts while 400,000 tables are discovered, beside posts to an idle server."""
    with new_warehouse(DISTINCT_TABLES) as warehouse:
        warehouse.register_copies(MANY)
        idle_rounds, busy_rounds, seconds = zip(
            *(post_before_and_during_discovery(warehouse) for _ in range(DISCOVERY_ROUNDS)), strict=True
        )
    idle_ms = [ms for one_round in idle_rounds for ms in one_round]
    busy_ms = [ms for one_round in busy_rounds for ms in one_round]
    report(f"{MANY:,} tables: first listing", f"{median(seconds):.1f} s")
    for when, delays in ("on an idle server", idle_ms), ("during discovery", busy_ms):
        figure = f"p50 {percentile(delays, 50):.2f}, p99 {percentile(delays, 99):.2f}, max {max(delays):.1f} ms"
        report(f"{len(delays):,} posts {when}", figure)
    ratio = percentile(busy_ms, 99) / percentile(idle_ms, 99)
    report("p99 during discovery, over the idle p99", f"{ratio:.2f} times", "at most 2 times", ratio <= 2)
