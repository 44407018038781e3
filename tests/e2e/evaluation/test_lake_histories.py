"""A random history of two tables that share files, with statements and publishing that must not fail.

Automatic jobs are on throughout, and PyIceberg is the writer and the judge. The seed replays a failure.
"""

import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import In

from harness import files, tables, upkeep
from harness.checks import ids
from harness.waiting import wait_until

SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
QUIET = "sinter.compaction.quiet-period"
PROPERTIES = {
    "self-optimizing.minor.trigger.file-count": "3",
    "sinter.manifests.trigger.count": "4",
    "write.delete.mode": "copy-on-write",
}


class History:
    def __init__(self, server, seed):
        self.server, self.random, self.site = server, random.Random(seed), upkeep.LocalSite(server)
        self.owner = tables.create(server.catalog, name="db.owner", properties=PROPERTIES)
        self.sharer = tables.create(server.catalog, name="db.sharer", properties=upkeep.QUIET)
        self.owned, self.shared = set(), set()
        self.serial = 0

    def new_ids(self):
        self.serial += 3
        return range(self.serial - 3, self.serial)

    def settle(self):
        """Returns once Sinter has done all that it will do to the owner as it is now."""

        def settled():
            status = self.server.refresh(self.owner)
            due = status["status"] != "idle" and "waiting" not in status
            due |= status["housekeeping"][upkeep.MANIFESTS]["next-at"] is not None
            return not due and all(job["ended-at"] for job in self.server.jobs())

        wait_until(settled, "the automatic jobs to end")

    def append(self):
        for _ in range(self.random.randint(1, 3)):
            new = self.new_ids()
            tables.append(self.owner.refresh(), tables.simple_rows(new))
            self.owned |= set(new)

    def share(self):
        """Both tables take in a file that lies in the owner's folder."""
        new = self.new_ids()
        path = tables.local(self.owner.location()) / "data" / f"shared-{new[0]}.parquet"
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist(tables.simple_rows(new)), path)
        for table in (self.owner, self.sharer):
            table.refresh().add_files([f"file://{path}"])
        self.server.refresh(self.sharer)
        self.owned |= set(new)
        self.shared |= set(new)

    def statement(self):
        """Sinter first hears of the appends while the statement runs."""
        self.append()
        chosen = set(self.random.sample(sorted(self.owned), 2))
        with self.owner.transaction() as running:
            running.delete(In("id", chosen))
            self.settle()
        self.owned -= chosen

    def publish(self):
        """With no wait for statements, so that only the branch holds the jobs back."""
        self.append()
        base, new = self.owner.current_snapshot().snapshot_id, self.new_ids()
        self.owner.manage_snapshots().create_branch(base, "audit").commit()
        tables.set_properties(self.owner, {QUIET: "0s"})
        self.settle()
        self.owner.append(tables.to_arrow(self.owner, tables.simple_rows(new)), branch="audit")
        self.random.choice([self.settle, self.restart, self.clean_up])()
        self.settle()
        assert self.owner.refresh().current_snapshot().snapshot_id == base, "main cannot be fast-forwarded"
        self.owner.manage_snapshots().set_current_snapshot(ref_name="audit").commit()
        self.owner.manage_snapshots().remove_branch("audit").commit()
        self.owned |= set(new)
        self.rest()

    def rest(self):
        """The writer's quiet period passes."""
        for period in ("0s", "auto"):
            tables.set_properties(self.owner, {QUIET: period})
            self.settle()

    def clean_up(self):
        upkeep.run(self.server, self.owner, upkeep.EXPIRE, **upkeep.EVERYTHING)
        self.settle()
        self.site.age(self.owner)
        upkeep.run(self.server, self.owner, upkeep.ORPHANS, force=True)

    def restart(self):
        self.server.restart()


@pytest.mark.parametrize("seed", [SEED])
def test_history(sinter, seed):
    history = History(sinter, seed)
    steps = 2 * [history.append, history.share, history.statement, history.publish, history.rest, history.clean_up]
    steps = history.random.sample([*steps, history.restart], len(steps) + 1)
    taken = []

    for step in [history.share, history.statement, *steps, history.rest, history.clean_up]:
        taken.append(step.__name__)
        step()
        history.settle()
        assert (ids(history.owner), ids(history.sharer)) == (sorted(history.owned), sorted(history.shared)), taken

    assert files.data_paths(history.sharer) - files.data_paths(history.owner), "no shared file was ever at risk"
    assert sinter.jobs(state="failed") == []
