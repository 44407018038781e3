"""docker-compose.yml is valid, and the files that it mounts work with real servers. No container is run."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from pyiceberg.catalog import load_catalog

from harness import checks, rows
from harness.cli import Cli
from harness.s3 import REGION
from harness.server import ROOT, expect

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def services():
    command = [ROOT / ".deps/compose/bin/docker-compose", "config", "--format", "json"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def mounts(service):
    """The files that it gets, by their paths in the container."""
    return {item["target"]: Path(item["source"]) for item in service["volumes"] if item["type"] == "bind"}


def test_ports_are_local_and_mounted_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [path for service in services.values() for path in mounts(service).values() if not path.is_file()] == []


def test_prometheus_accepts_its_files(services, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        (tmp_path / Path(target).name).write_bytes(source.read_bytes())
    path = f"{ROOT / '.deps/bin'}:{os.environ['PATH']}"

    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], env={"PATH": path}, check=True)


def test_sinter_works_with_its_configuration_and_the_catalogs_schema(services, unstarted, postgres, bucket):
    postgres.start()
    database, given = postgres.new_database(), services["sinter"]["environment"]
    postgres.run(database, mounts(services["postgres"])["/docker-entrypoint-initdb.d/catalog.sql"].read_text())
    unstarted.config = mounts(services["sinter"])[given["SINTER_CONFIG"]].read_text()
    unstarted.env = {
        "CATALOG_URI": postgres.uri(database),
        "WAREHOUSE": f"{bucket.uri}/warehouse",
        "S3_ENDPOINT": bucket.server.url,
        "AWS_ACCESS_KEY_ID": bucket.server.key_id,
        "AWS_SECRET_ACCESS_KEY": bucket.server.secret,
        "AWS_REGION": REGION,
    }
    assert {*unstarted.env, "SINTER_CONFIG"} == set(given)
    sinter = unstarted.start()
    catalog = load_catalog("compose", uri=f"{sinter.url}/iceberg", **bucket.properties)
    catalog.create_namespace("db")
    table = rows.create(catalog)

    for id_ in (1, 2):
        rows.post_ids(sinter, table, [id_])
        rows.flush(sinter, table)
    assert Cli(sinter).json("compact", "db.t", "--wait")["result"]["files-removed"] == 2
    assert checks.ids(table) == [1, 2]
    assert table.location().startswith(f"{bucket.uri}/warehouse/")

    scraping = yaml.safe_load(mounts(services["prometheus"])["/etc/prometheus/prometheus.yml"].read_text())
    (target,) = scraping["scrape_configs"][0]["static_configs"][0]["targets"]
    assert "sinter_build_info" in sinter.get("/metrics", headers={"Host": target}).text
    expect(sinter.get("/metrics", headers={"Host": "elsewhere:8420"}), 403)
