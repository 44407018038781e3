"""Snapshot expiry changes the ages of files, and cached evaluations notice it."""

from harness.sketch import MIB, Sketch, imagined


def test_expiry_is_noticed_behind_a_commit_that_was_rolled_back(unstarted):
    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    table = Sketch(sinter)
    first, second = (table.commit(imagined([MIB])).head for _ in range(2))
    sinter.refresh(table.publish())
    table.commit(imagined([MIB])).head = second
    del table.snapshots[first]

    found = sinter.refresh(table.publish())["evaluation"]["reason-code"]

    assert found == sinter.refresh(table, rescan=True)["evaluation"]["reason-code"]


def test_a_cached_summary_does_not_outlive_its_last_writer(unstarted):
    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    properties = {"sinter.compaction.quiet-period": "20min", "sinter.compaction.max-deferral": "off"}
    table = Sketch(sinter, properties=properties).commit(imagined([MIB] * 12), age_seconds=60)
    last_writer = table.commit(imagined([MIB])).head
    sinter.refresh(table.commit(merge=True).publish())
    del table.snapshots[last_writer]

    found = sinter.refresh(table.publish())["evaluation"]["reason-code"]

    assert found == sinter.refresh(table, rescan=True)["evaluation"]["reason-code"]
