"""Schemathesis generates requests from docs/openapi.yaml, both valid and not, and none may get a 5xx."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from harness import rows, tables
from harness.server import ROOT

SEED = os.environ.get("SINTER_TEST_SEED", "1")
EXAMPLES = os.environ.get("SINTER_TEST_REQUESTS", "5")

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
NAME = TEXT | {"minLength": 1}


def record(**members):
    members = {name.replace("_", "-"): schema for name, schema in members.items()}
    return {"type": "object", "required": list(members), "properties": members, "additionalProperties": False}


def list_of(schema):
    return {"type": "array", "items": schema, "minItems": 1, "maxItems": 2}


def one_of(*values):
    return {"enum": list(values)}


PROPERTIES = {"type": "object", "additionalProperties": TEXT}
COLUMN = record(
    id=NUMBER | {"minimum": 1, "maximum": 9},
    name=NAME,
    required={"type": "boolean"},
    type=one_of("long", "string", "decimal(9,2)"),
)
SCHEMA = record(type=one_of("struct"), fields=list_of(COLUMN))
UPDATES = [
    record(action=one_of("set-properties"), updates=PROPERTIES),
    record(action=one_of("add-schema"), schema=SCHEMA),
    record(action=one_of("set-snapshot-ref"), ref_name=TEXT, type=one_of("branch", "tag"), snapshot_id=NUMBER),
    record(action=one_of("remove-snapshots"), snapshot_ids=list_of(NUMBER)),
]
NAMESPACE = "/{root}/v1/{prefix}/namespaces/{namespace}"
# The document leaves these to Iceberg's specification. Without them every POST would be refused for its empty body.
ICEBERG_BODIES = {
    "/{root}/v1/{prefix}/namespaces": record(namespace=list_of(NAME), properties=PROPERTIES),
    f"{NAMESPACE}/properties": record(updates=PROPERTIES, removals=list_of(TEXT)),
    f"{NAMESPACE}/tables": record(name=NAME, location=TEXT, schema=SCHEMA, stage_create={"type": "boolean"}),
    f"{NAMESPACE}/register": record(name=NAME, metadata_location=TEXT),
    f"{NAMESPACE}/tables/{{table}}": record(requirements=one_of([]), updates=list_of({"anyOf": UPDATES})),
    f"{NAMESPACE}/tables/{{table}}/metrics": record(report_type=one_of("commit-report"), snapshot_id=NUMBER),
    "/{root}/v1/{prefix}/tables/rename": record(
        source=one_of({"namespace": ["db"], "name": "renamed"}), destination=record(namespace=one_of(["db"]), name=TEXT)
    ),
}


def document_with_bodies():
    document = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
    for path, schema in ICEBERG_BODIES.items():
        content = {"application/json": {"schema": schema}}
        document["paths"][path]["post"]["requestBody"] = {"required": True, "content": content}
    return document


def set_scene(sinter, folder):
    """Makes what the requests are aimed at. harness/schemathesis_hooks.py reads the description."""
    catalog = sinter.catalog
    table = tables.fragmented(catalog)
    catalog.create_namespace("empty")
    for name in ("dropped", "renamed", "unregistered"):
        last = tables.create(catalog, name=f"db.{name}")
    catalog.drop_table("db.unregistered")
    rows.post_ids(sinter, table, [100, 101])
    sinter.post("/api/v1/catalogs", json={"name": "other", **sinter.catalog_properties}).raise_for_status()
    return {
        "url": sinter.url,
        "log": str(folder / "replies"),
        "names": {
            "catalog": "default",
            "prefix": "default",
            "namespace": "db",
            "table": "t",
            "table-uuid": str(table.metadata.table_uuid),
            "id": sinter.compact(table, **{"dry-run": True})["id"],
            "file": "main.js",
        },
        "query": {"catalog": "default", "table": "db.t"},
        "places": {
            "uri": sinter.catalog_properties["uri"],
            "oauth2-server-uri": sinter.url,
            "warehouse": str(sinter.warehouse),
            "allowed-locations": str(sinter.warehouse),
            "location": str(sinter.warehouse / "made"),
            "metadata-location": last.metadata_location,
        },
    }


def test_no_generated_request_gets_a_server_error(sinter, tmp_path):
    document = document_with_bodies()
    scene = set_scene(sinter, tmp_path)
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", sinter.url, "--seed", SEED),
        *("--checks", "not_a_server_error", "--phases", "examples,coverage,fuzzing", "--max-examples", EXAMPLES),
        *("--max-redirects", "0", "--request-timeout", "60", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--warnings", "off", "--no-color"),
    ]
    environment = os.environ | {
        "SCHEMATHESIS_HOOKS": str(ROOT / "tests/e2e/harness/schemathesis_hooks.py"),
        "SCHEMATHESIS_SCENE": json.dumps(scene),
        "no_proxy": "*",
    }

    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    print(run.stdout, run.stderr)
    assert run.returncode == 0
    replies = [line.split(" ", 1) for line in Path(scene["log"]).read_text().splitlines()]
    described = {f"{method.upper()} {path}" for path, item in document["paths"].items() for method in item}
    described = {operation for operation in described if not operation.startswith("PARAMETERS")}
    assert max(code for code, _ in replies) < "500"
    assert {operation for _, operation in replies} >= described
    # Requests that are all turned away at the door would prove little.
    never_served = described - {operation for code, operation in replies if code < "300"}
    assert len(never_served) < len(described) / 10, never_served
    assert {catalog["uri"] for catalog in sinter.listed("/api/v1/catalogs", "catalogs")} == {scene["places"]["uri"]}
