"""Hadoop's local file system writes `.NAME.crc` beside each file NAME. It goes when its file does."""

from pathlib import Path

from harness import iceberg
from harness.upkeep import EVERYTHING, EXPIRE, ORPHANS, S3Site, listed, reachable, rewritten, run


def checksums_of(paths):
    return {str(Path(path).with_name(f".{Path(path).name}.crc")) for path in paths}


def add_checksums(disk, table):
    for path in checksums_of(disk.files(table)):
        disk.write(path, b"crc\0\0\0\2\0")


def test_expiry_and_the_removal_of_old_metadata_take_them(sinter, disk):
    few = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"}
    table = rewritten(disk.catalog, properties=few)
    before = disk.files(table)
    add_checksums(disk, table)

    run(sinter, table, EXPIRE, **EVERYTHING)

    kept = reachable(table)
    assert {Path(path).suffix for path in before - kept} == {".parquet", ".avro", ".json"}
    assert disk.files(table) == kept | checksums_of(kept & before)


def test_a_purge_takes_them(sinter, disk):
    table = rewritten(disk.catalog)
    add_checksums(disk, table)

    assert sinter.request("DELETE", iceberg.TABLE, params={"purgeRequested": "true"}).status_code == 204

    assert disk.files(table) == set()


def test_orphan_removal_takes_those_of_orphans_and_of_files_that_are_gone(sinter, disk):
    table = rewritten(disk.catalog)
    orphan = disk.plant(table, "data/orphan.parquet")
    add_checksums(disk, table)
    # They outnumber the table's files, and still need no force.
    stale = {disk.plant(table, f"data/.gone-{index}.parquet.crc") for index in range(100)}
    for name in ("._SUCCESS.crc", "_hidden/.x.crc", "metadata/.version-hint.text.crc", ".crc", "data/.young.crc"):
        disk.plant(table, name)
    disk.age(table)
    disk.plant(table, "data/young")
    disk.plant(table, "data/.just-written.crc")
    before = disk.files(table)

    job = run(sinter, table, ORPHANS)

    assert listed(sinter, job, "deleted").keys() == stale | {orphan}
    assert before - disk.files(table) == stale | {orphan} | checksums_of([orphan])


def test_s3_is_never_asked_about_them(unstarted, bucket):
    site = S3Site(unstarted, bucket)
    table = rewritten(site.catalog)
    hidden = site.plant(table, "data/.x.parquet.crc")
    site.age(table)
    sinter = unstarted.start()

    assert run(sinter, table, EXPIRE, **EVERYTHING)["result"]["files-removed"] > 0
    run(sinter, table, ORPHANS)

    assert site.files(table) == reachable(table) | {hidden}
    assert not [request for request in bucket.proxy.requests if b".crc" in request.target.encode() + request.body]
