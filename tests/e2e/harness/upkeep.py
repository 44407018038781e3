"""Housekeeping jobs, and a table's files on either kind of storage, as PyIceberg sees them."""

import json
import os
import re
import time
import uuid
from datetime import UTC, datetime

from harness import edits, files, tables
from harness.server import expect, table_path
from harness.tables import local

EXPIRE, ORPHANS, MANIFESTS = "expire-snapshots", "remove-orphans", "rewrite-manifests"
DAY_MS = 86_400_000
QUIET = {"self-optimizing.enabled": "false"}
EVERYTHING = {"older-than": "0s", "force": True}


def attempt(server, table, type_, **fields):
    return server.wait_for_job(server.submit(table, type=type_, **fields))


def run(server, table, type_, **fields):
    job = attempt(server, table, type_, **fields)
    assert job["state"] == "succeeded", job
    return job


def failure(server, table, type_, **fields):
    job = attempt(server, table, type_, **fields)
    assert job["state"] == "failed", job
    return job["error"]


def rejection(server, table, type_, **fields):
    return expect(server.post(f"{table_path(table)}/jobs", json={"type": type_, **fields}), 400)["error"]["message"]


def plain(uri):
    return uri if uri.startswith("s3:") else str(local(uri))


def listed(server, job, change):
    """The sizes of the job's files of that kind, by path."""
    items = server.listed(f"/api/v1/jobs/{job['id']}/files", "files", limit=1000)
    return {plain(item["path"]): item["bytes"] for item in items if item["change"] == change}


def snapshot_ids(table):
    return [snapshot.snapshot_id for snapshot in table.refresh().snapshots()]


def reachable(table):
    metadata = table.refresh().metadata
    manifests = {m.manifest_path: m for snapshot in metadata.snapshots for m in snapshot.manifests(table.io)}
    uris = {table.metadata_location, *manifests, *(snapshot.manifest_list for snapshot in metadata.snapshots)}
    uris |= {entry.data_file.file_path for m in manifests.values() for entry in m.fetch_manifest_entry(table.io)}
    uris |= {entry.metadata_file for entry in metadata.metadata_log}
    uris |= {file.statistics_path for file in metadata.statistics + metadata.partition_statistics}
    return set(map(plain, uris))


def rewritten(catalog, versions=3, properties=None, **options):
    """Each version replaces the one data file, which has the version's number as its only id."""
    table = tables.create(catalog, properties=QUIET | (properties or {}), **options)
    tables.append(table, tables.simple_rows([0]))
    for version in range(1, versions):
        table.overwrite(tables.to_arrow(table, tables.simple_rows([version])))
    return table


class LocalSite:
    def __init__(self, server):
        self.catalog = server.catalog

    def sizes(self, table):
        return {str(path): path.stat().st_size for path in files.on_disk(table)}

    def read(self, uri):
        return local(uri).read_bytes()

    def write(self, uri, content):
        local(uri).parent.mkdir(parents=True, exist_ok=True)
        local(uri).write_bytes(content)

    def delete(self, uri):
        local(uri).unlink()

    def age(self, table, days=10):
        """Makes all that lies in the table's location now that old."""
        for path in self.sizes(table):
            os.utime(path, (time.time() - days * 86400,) * 2)

    def files(self, table):
        return set(self.sizes(table))

    def plant(self, table, name, content=b"extra"):
        self.write(f"{table.location()}/{name}", content)
        return plain(f"{table.location()}/{name}")

    def edit(self, table, edit):
        """Commits a metadata file whose JSON `edit` has changed in place."""
        before = files.metadata_location(table)
        metadata = json.loads(self.read(before))
        edit(metadata)
        metadata["metadata-log"].append({"timestamp-ms": metadata["last-updated-ms"], "metadata-file": before})
        location = f"{table.location()}/metadata/00100-{uuid.uuid4()}.metadata.json"
        self.write(location, json.dumps(metadata).encode())
        edits.point_at(table, location)
        table.refresh()

    def backdate(self, table, days=10):
        def edit(metadata):
            for item in metadata["snapshots"] + metadata["snapshot-log"]:
                item["timestamp-ms"] -= int(days * DAY_MS)

        self.edit(table, edit)

    def assert_tidy(self, table):
        assert self.files(table) == reachable(table)


class S3Site(LocalSite):
    """An object's time cannot be set, so the proxy changes it in the listings that Sinter gets."""

    def __init__(self, server, bucket):
        self.catalog = bucket.attach(server)
        self.bucket = bucket
        self._times = {}
        bucket.proxy.on("GET", "list-type=2", self._with_times)

    def _with_times(self, _request, forward):
        def change(match):
            key = re.sub(r"%([0-9A-F]{2})", lambda digits: chr(int(digits[1], 16)), match[1])
            return f"<Key>{match[1]}</Key><LastModified>{self._times.get(key, match[2])}<"

        response = forward()
        response.body = re.sub(r"<Key>([^<]*)</Key><LastModified>([^<]*)<", change, response.body.decode()).encode()
        return response

    def sizes(self, table):
        pages = self.bucket.server.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket.name, Prefix=self.bucket.key(table.location()) + "/"
        )
        return {f"{self.bucket.uri}/{item['Key']}": item["Size"] for page in pages for item in page.get("Contents", [])}

    def read(self, uri):
        return self.bucket.get(self.bucket.key(uri))

    def write(self, uri, content):
        self.bucket.put(self.bucket.key(uri), content)

    def delete(self, uri):
        self.bucket.delete(self.bucket.key(uri))

    def age(self, table, days=10):
        then = datetime.fromtimestamp(time.time() - days * 86400, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        self._times |= {self.bucket.key(uri): then for uri in self.sizes(table)}
