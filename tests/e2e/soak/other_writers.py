"""Writers whom Sinter must never harm, whatever befalls it. Each has tables of its own, and no second try."""

import time
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.expressions import In

from harness import tables
from harness.server import table_path
from soak.clients import GONE, Again
from soak.model import ABSENT, rows_of

QUIET = "sinter.compaction.quiet-period"
OUTCOMES = ("guarded statement", "compaction after statements", "fast-forward", "shared file")
KEPT_ROWS = 200
LONGEST_REST_SECONDS = 5


class OtherWriters:
    def __init__(self, traffic):
        self.traffic, self.lake, self.server = traffic, traffic.lake, traffic.server
        self._shared_files = []  # the ids in each, oldest first

    def act(self, chance):
        steps = dict(zip(OUTCOMES, [self.run_statements] * 2 + [self.publish, self.share_a_file], strict=True))
        untried = [what for what in OUTCOMES if not self.traffic.done[what]]
        if untried or not self.traffic.catching_up:
            steps[chance.choice(untried or OUTCOMES)](chance)
        # A job that has failed rightly backs off for minutes, and these tables get no requested jobs in its place.
        self._end_back_off(chance.choice([self.lake.guarded, self.lake.audited, self.lake.sharer]))

    def _end_back_off(self, table):
        with suppress(*GONE):
            self.server.post(f"{table_path(table.name)}/resume")

    def _status(self, table):
        return self.traffic.persist(
            lambda: self.traffic.answer(self.server.post(f"{table_path(table.name)}/refresh"), 200)
        )

    def _wait_for_jobs(self, table):
        """A commit that a job has begun to send, perhaps before a kill, cannot be called back."""

        def look():
            for state in ("queued", "running", "queued"):
                jobs = self.traffic.answer(self.server.get("/api/v1/jobs", params={"state": state}), 200)["jobs"]
                if any(f"db.{job['table']}" == table.name for job in jobs):
                    raise Again(jobs)

        self.traffic.persist(look)

    def _retry(self, table, change):
        """For a change that only loses to a commit, as any may: `change` gets the table as it is."""
        self.traffic.persist(lambda: self.traffic.outraced("PyIceberg", lambda: change(self.lake.load(table))))

    def _append(self, table, count):
        with table.model.changing(change := table.model.new_rows(count)):
            self._retry(table, lambda loaded: tables.append(loaded, rows_of(change)))

    def _trim(self, table, ids):
        with table.model.changing(dict.fromkeys(ids, ABSENT)):
            self._retry(table, lambda loaded: loaded.delete(In("id", set(ids))))

    def run_statements(self, chance):
        """Small inserts, then a statement of which Sinter hears nothing until it commits."""
        table = self.lake.guarded
        for _ in range(chance.randint(3, 5)):
            self._append(table, 3)
        committed = table.model.committed()
        chosen = {*chance.sample(committed, 2), *committed[:-KEPT_ROWS]}
        with table.model.changing(dict.fromkeys(chosen, ABSENT)), self.lake.writing():
            if self.lake.spark and chance.random() < 0.5:
                self.traffic.notify(table)
                source = f"SELECT explode(array({', '.join(map(str, chosen))})) id"
                self.lake.spark.sql(
                    f"MERGE INTO {table.name} t USING ({source}) s ON t.id = s.id WHEN MATCHED THEN DELETE"
                )
            else:
                with self.lake.load(table).transaction() as running:
                    running.delete(In("id", chosen))
                    self._status(table)
                    self._wait_for_jobs(table)
        self.traffic.count("guarded statement")
        if chance.random() < 0.1 or not self.traffic.done["compaction after statements"]:
            self._rest(table)

    def _rest(self, table):
        """Stands for the writer's quiet period passing, which takes minutes."""
        if self._status(table)["status"] != "pending":
            return
        self._retry(table, lambda loaded: tables.set_properties(loaded, {QUIET: "0s"}))
        self._end_back_off(table)
        deadline = time.monotonic() + LONGEST_REST_SECONDS
        while (status := self._status(table)["status"]) != "idle" and time.monotonic() < deadline:
            time.sleep(0.05)
        self._retry(table, lambda loaded: tables.set_properties(loaded, {QUIET: "auto"}))
        self._wait_for_jobs(table)
        self.traffic.count("compaction after statements", status == "idle")

    def publish(self, chance):
        """Write, audit, publish. The appends before it make a compaction due."""
        table = self.lake.audited

        def head():
            return self.lake.load(table).current_snapshot().snapshot_id

        def create_branch(loaded):
            loaded.manage_snapshots().create_branch(loaded.current_snapshot().snapshot_id, "audit").commit()

        if excess := table.model.committed()[:-KEPT_ROWS]:
            self._trim(table, excess)
        for _ in range(chance.randint(2, 4)):
            self._append(table, 3)
        base = None
        while base != head():
            self._retry(table, create_branch)
            base = self.lake.load(table).snapshot_by_name("audit").snapshot_id
            self._wait_for_jobs(table)
        change = table.model.new_rows(3)
        self._retry(table, lambda loaded: loaded.append(tables.to_arrow(loaded, rows_of(change)), branch="audit"))
        self._status(table)
        self._wait_for_jobs(table)
        assert head() == base, f"main has moved, so the branch of {table.name} cannot be fast-forwarded"
        with table.model.changing(change):
            self._retry(table, lambda loaded: loaded.manage_snapshots().set_current_snapshot(ref_name="audit").commit())
        self._retry(table, lambda loaded: loaded.manage_snapshots().remove_branch("audit").commit())
        self.traffic.notify(table)
        self.traffic.count("fast-forward")

    def share_a_file(self, chance):
        """The owner's jobs soon replace, expire and disown the file, which the sharer goes on reading."""
        owner, sharer = self.lake.owner, self.lake.sharer
        change = owner.model.new_rows(chance.randint(5, 15))
        path = self.lake.folder(owner) / "data" / f"shared-{min(change)}.parquet"
        path.parent.mkdir(exist_ok=True)
        with self.lake.writing():
            pq.write_table(pa.Table.from_pylist(rows_of(change)), path)
            for table in (sharer, owner):
                with table.model.changing(change):
                    self._retry(table, lambda loaded: loaded.add_files([f"file://{path}"], check_duplicate_files=False))
                self._status(table)
        self._shared_files.append(list(change))
        if len(sharer.model) > KEPT_ROWS:
            oldest = self._shared_files.pop(0)
            for table in (sharer, owner):
                self._trim(table, oldest)
        sharer.model.check("PyIceberg", lambda: self.lake.read_with_pyiceberg(sharer), sees_log=True)
        self.traffic.count("shared file")
