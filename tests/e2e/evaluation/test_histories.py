"""Incremental evaluation agrees with evaluation from scratch, whatever a table has been through."""

import os
import random

import pytest

from harness.sketch import HOUR, KIB, MIB, Sketch, imagined

FIRST_SEED = int(os.environ.get("SINTER_TEST_SEED", "0"))
HISTORIES, STEPS = 5, 40

# Every duration is far from every commit's age, so the time between two evaluations decides nothing.
AGES = [0] * 12 + [2 * HOUR, 9 * HOUR]
SIZES = [20 * KIB] * 4 + [MIB] * 4 + [10 * MIB, 50 * MIB, 130 * MIB]
PROPERTIES = {
    "self-optimizing.enabled": ["true", "false"],
    "self-optimizing.target-size": ["16MB", "64MB", "1GB", "nonsense"],
    "self-optimizing.fragment-ratio": ["2", "64"],
    "self-optimizing.min-target-size-ratio": ["0.25", "1"],
    "self-optimizing.minor.trigger.file-count": ["3", "6", "30"],
    "self-optimizing.minor.trigger.interval": ["-1", "5h"],
    "self-optimizing.full.trigger.interval": ["30min", "8h"],
    "self-optimizing.filter": ["part = 'a'", "part <> 'a'"],
    "self-optimizing.evaluation.file-size.mse-tolerance": ["40MB", "200MB"],
    "sinter.compaction.quiet-period": ["20min"],
    "comment": ["one", "two"],
}


def some_new(rng):
    return [file for _ in range(rng.randint(1, 3)) for file in imagined([rng.choice(SIZES)], rng.choice("aabc"))]


def some_live(rng, table):
    return rng.sample(table.live, rng.randint(0, len(table.live)))


def append(rng, table):
    table.commit(some_new(rng), age_seconds=rng.choice(AGES), merge=rng.random() < 0.1, counters=rng.random() < 0.95)


def overwrite(rng, table):
    table.commit(some_new(rng), some_live(rng, table), age_seconds=rng.choice(AGES))


def delete(rng, table):
    table.commit(removed=some_live(rng, table))


def roll_back(rng, table):
    table.head = rng.choice(list(table.snapshots)[-5:])


def expire(rng, table):
    others = [id_ for id_ in table.snapshots if id_ != table.head]
    for id_ in rng.sample(others, min(len(others), rng.randint(1, 3))):
        del table.snapshots[id_]


def merge_manifests(rng, table):
    table.commit(merge=True)


def change_property(rng, table):
    if table.properties and rng.random() < 0.5:
        del table.properties[rng.choice(list(table.properties))]
    else:
        name = rng.choice(list(PROPERTIES))
        table.properties[name] = rng.choice(PROPERTIES[name])


CHANGES = [append] * 8 + [overwrite, delete, roll_back, expire, merge_manifests, change_property, change_property]


def verdict(status):
    figures = {key: status[key] for key in ("status", "snapshot-id", "data-files", "delete-files", "bytes")}
    return figures | {key: status["evaluation"][key] for key in ("needed", "pending-partitions", "reason-code")}


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 3))
def test_random_histories(new_sinter, seed):
    # A rescan renews a server's caches, so the incremental one must never be asked for it.
    incremental, from_scratch = new_sinter(), new_sinter()
    incremental.flags.append("--observe")
    from_scratch.config["catalog"] = {"default": incremental.catalog_properties}
    incremental.start()
    from_scratch.start()
    rng = random.Random(seed)

    for number in range(HISTORIES):
        table = Sketch(incremental, f"db.t{number}").commit(some_new(rng))
        history = []
        for _ in range(STEPS):
            changes = rng.choices(CHANGES, k=rng.choice([1, 1, 1, 2, 3]))
            for change in changes:
                change(rng, table)
            history.append([change.__name__ for change in changes])
            if number == 0 and len(history) == STEPS // 2:
                incremental.restart()

            found = verdict(incremental.refresh(table.publish()))

            assert found == verdict(from_scratch.refresh(table, rescan=True)), (number, history, table.properties)
            assert (found["data-files"], found["bytes"]) == (len(table.live), sum(file.size for file in table.live))

    assert incremental.metric("sinter_evaluations_total", outcome="gated") > 0
    assert incremental.costs().manifests < from_scratch.costs().manifests / 2
