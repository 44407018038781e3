"""The list of tables, and one table's partitions, file sizes, snapshots and settings."""

from harness import files
from harness.deletes import ON_REQUEST, delete_positions, merge_on_read_table
from harness.server import expect, table_path
from harness.sketch import KIB, MIB, Sketch, imagined


def test_tables_are_filtered_sorted_and_paged(unstarted):
    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    healthy = Sketch(sinter, "db.a").append(imagined([128 * MIB]))
    worst = Sketch(sinter, "db.b").append(imagined([KIB] * 200))
    blocked = Sketch(sinter, "db.c", {"self-optimizing.target-size": "?"}).publish()
    poor = Sketch(sinter, "sales.a").append(imagined([KIB] * 20))
    statuses = [sinter.refresh(table) for table in (healthy, worst, blocked, poor)]
    before = sinter.costs()

    def names(**filters):
        return [".".join([*status["namespace"], status["table"]]) for status in sinter.tables(**filters)]

    assert sinter.tables() == sinter.tables(limit=1) == sinter.tables(catalog="default", sort="name") == statuses
    assert names(sort="health") == names(sort="health", limit=1) == ["db.b", "sales.a", "db.a", "db.c"]
    assert names(status="pending", limit=1) == ["db.b", "sales.a"]
    assert names(sort="data-files", limit=1) == ["db.b", "sales.a", "db.a", "db.c"]
    assert names(sort="bytes", limit=1) == ["db.a", "db.b", "sales.a", "db.c"]
    assert names(search=" .A  default.d") == ["db.a"]
    assert names(search="*") == []
    assert names(status="blocked") == ["db.c"]
    assert names(name="a") == ["db.a", "sales.a"]
    assert names(name="db.*", status="idle") == ["db.a"]
    assert names(uuid=worst.uuid.upper()) == ["db.b"]
    for location in (poor.location, poor.location + "/", poor.location.removeprefix("file://")):
        assert names(location=location) == ["sales.a"]
    assert names(catalog="other") == names(name="absent") == names(location="/") == []

    totals = expect(sinter.get("/api/v1/summary"), 200)["tables"]
    assert totals == {
        "count": 4,
        "by-status": {"idle": 1, "pending": 2, "running": 0, "blocked": 1},
        "by-health": [sum(min(status["health"] // 10, 9) == band for status in statuses) for band in range(10)],
        "data-files": 221,
        "delete-files": 0,
        "bytes": 128 * MIB + 220 * KIB,
    }
    assert sinter.costs() == before


def test_partitions_have_their_own_figures_and_verdicts(unstarted):
    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    table = Sketch(sinter, properties={"self-optimizing.filter": "part <> 'c'"})
    table.append(imagined([MIB] * 12, "b") + imagined([MIB] * 12, "c") + imagined([200 * MIB, 94 * MIB], "a"))

    partitions = sinter.listed(f"{table_path(table)}/partitions", "partitions", limit=2)

    keys = ("partition", "data-files", "bytes", "undersized-files", "mean-squared-error", "needed", "reason-code")
    assert [tuple(partition[key] for key in keys) for partition in partitions] == [
        ("part=a", 2, 294 * MIB, 1, (2 * MIB) ** 2, False, "below-file-count"),
        ("part=b", 12, 12 * MIB, 12, (95 * MIB) ** 2, True, "file-count"),
        ("part=c", 12, 12 * MIB, 12, (95 * MIB) ** 2, False, "filtered"),
    ]
    by_need = sinter.listed(
        f"{table_path(table.append(imagined([MIB], 'c')))}/partitions", "partitions", limit=1, sort="need"
    )
    assert [partition["partition"] for partition in by_need] == ["part=b", "part=c", "part=a"]


def test_file_sizes_are_counted_in_buckets_that_end_where_a_class_does(unstarted):
    def buckets_of(name, properties):
        table = Sketch(sinter, name, properties).append(imagined(sizes[::2], "a") + imagined(sizes[1::2], "b"))
        buckets = expect(sinter.get(f"{table_path(table)}/file-sizes"), 200)["buckets"]
        assert [bucket["min-bytes"] for bucket in buckets] == [0] + [b["max-bytes"] + 1 for b in buckets[:-1]]
        for bucket in buckets:
            most = sizes[-1] if bucket["max-bytes"] is None else bucket["max-bytes"]
            inside = [size for size in sizes if bucket["min-bytes"] <= size <= most]
            assert (bucket["files"], bucket["bytes"]) == (len(inside), sum(inside))
        return [(bucket["max-bytes"], bucket["class"]) for bucket in buckets]

    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    sizes = [1, KIB, KIB + 1, 1250, 1251, 7499, 7500, 16 * MIB, 16 * MIB + 1, 96 * MIB - 1, 96 * MIB, 900 * MIB]

    assert buckets_of("db.usual", {})[-5:] == [
        (16 * MIB, "fragment"),
        *((most, "undersized") for most in (32 * MIB, 64 * MIB, 96 * MIB - 1)),
        (None, "full"),
    ]
    assert buckets_of("db.odd", {"self-optimizing.target-size": "10000"}) == [
        *((most, "fragment") for most in (KIB, 1250)),
        *((most, "undersized") for most in (2 * KIB, 4 * KIB, 7499)),
        (None, "full"),
    ]
    assert buckets_of("db.tiny", {"self-optimizing.target-size": "1KB", "self-optimizing.fragment-ratio": "1"}) == [
        (767, "fragment"),
        (None, "full"),
    ]


def test_file_sizes_leave_out_delete_files(sinter, catalog, spark):
    table = merge_on_read_table(catalog, 5000, 3, properties=ON_REQUEST | {"self-optimizing.target-size": "8KB"})
    small, large = sorted(file.file_size_in_bytes for file in files.data_files(table))
    delete_positions(spark, table, 1)

    buckets = expect(sinter.get(f"{table_path(table)}/file-sizes"), 200)["buckets"]

    assert sinter.status(table)["delete-files"] == 1
    assert [(bucket["class"], bucket["files"], bucket["bytes"]) for bucket in buckets if bucket["bytes"]] == [
        ("undersized", 1, small),
        ("full", 1, large),
    ]


def test_snapshots_are_listed_newest_first(sinter):
    table = Sketch(sinter)
    first, second, third = (table.commit(imagined([MIB])).head for _ in range(3))
    table.head = second

    snapshots = sinter.listed(f"{table_path(table.publish())}/snapshots", "snapshots", limit=2)

    assert [(s["snapshot-id"], s["parent-snapshot-id"], s["current"]) for s in snapshots] == [
        (str(third), str(second), False),
        (str(second), str(first), True),
        (str(first), None, False),
    ]
    assert snapshots[0]["summary"] == table.snapshots[third]["summary"]


def test_a_table_without_a_snapshot_has_empty_lists(sinter):
    table = Sketch(sinter).publish()

    for key in ("partitions", "snapshots"):
        assert sinter.listed(f"{table_path(table)}/{key}", key) == []
    for key in ("partitions", "snapshots", "settings"):
        assert expect(sinter.get(f"{table_path('db.absent')}/{key}"), 404)["error"]["type"] == "NoSuchTable"


def test_each_setting_names_its_source(unstarted):
    names = ["fragment-ratio", "max-file-count", "minor.trigger.file-count", "minor.trigger.interval"]
    names = [f"self-optimizing.{name}" for name in [*names, "full.trigger.interval"]]
    # Each layer sets one name fewer than the weaker one before it.
    layers = [dict.fromkeys(names[rank:], str(10 + rank)) for rank in range(len(names))]
    unstarted.config |= {"table-defaults": layers[0], "table-overrides": layers[3]}
    rules = {"table-defaults": layers[1], "table-overrides": layers[4]}
    unstarted.config["catalog"] = {"default": unstarted.catalog_properties | rules}
    others = {"write.target-file-size-bytes": "4096", "self-optimizing.group": "g", "self-optimizing.enabled": "?"}
    table = Sketch(unstarted, properties=layers[2] | others).publish()

    body = expect(unstarted.start().get(f"{table_path(table)}/settings"), 200)

    settings = {setting["name"]: setting for setting in body["settings"]}
    assert [(settings[name]["value"], settings[name]["source"]) for name in names] == [
        ("10", "table-defaults"),
        ("11", "catalog-table-defaults"),
        ("12", "table"),
        ("13", "table-overrides"),
        ("14", "catalog-table-overrides"),
    ]
    assert settings["self-optimizing.target-size"]["source"] == "write.target-file-size-bytes"
    assert settings["self-optimizing.min-plan-interval"]["source"] == "default"
    assert [name for name in settings if "error" in settings[name]] == ["self-optimizing.enabled"]
    assert body["ignored"] == ["self-optimizing.group"]
