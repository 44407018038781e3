"""Each producer's payload, posted unchanged, makes the server follow a table. Discovery is off throughout."""

import base64
import json
import select
import socket
from urllib.parse import quote, quote_plus

import pytest

from harness import edits, files, tables
from harness.server import event_for, expect
from harness.waiting import wait_until

EVENTS = "/api/v1/events"
NAME = ("db", "café orders")
NEW_NAME = ("db", "renamed")
WAREHOUSE_ID = "0a1b2c3d-0000-7000-8000-000000000001"


def head(table):
    return table.metadata.current_snapshot_id


def native(table):
    return {"json": {**event_for(table), "snapshot-id": head(table)}}


def ndjson(table):
    return {"data": b"\xef\xbb\xbfnot JSON\r\n\r\n" + json.dumps({"table": ".".join(table.name())}).encode()}


def commit_report(table):
    report = {"table-name": ".".join(["spark_prod", *table.name()]), "snapshot-id": head(table)}
    return {"json": {"report-type": "commit-report", **report, "operation": "append", "metrics": {}}}


def envelope(type_, **attributes):
    return {"specversion": "1.0", "id": "1", "source": "urn:test", "type": type_, **attributes}


def structured(event):
    return {"json": event, "headers": {"Content-Type": "application/cloudevents+json"}}


def binary(event):
    return {"json": event.pop("data"), "headers": {f"Ce-{name}": quote(value) for name, value in event.items()}}


def cloudevent_batch(table):
    data = base64.b64encode(json.dumps(event_for(table)).encode()).decode()
    batch = [envelope("commit", data_base64=data)]
    return {"json": batch, "headers": {"Content-Type": "application/cloudevents-batch+json"}}


def lakekeeper(type_, table, data=None):
    ids = {"tabular-type": "Table", "tabular-id": str(table.metadata.table_uuid), "warehouse-id": WAREHOUSE_ID}
    return envelope(type_, namespace=table.name()[0], name=table.name()[1], data=data, **ids)


def lakekeeper_update(table):
    updates = [
        {"action": "add-snapshot", "snapshot": {"snapshot-id": head(table)}},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": head(table)},
    ]
    return lakekeeper("updateTable", table, {"requirements": [], "updates": updates})


def polaris(verb, **fields):
    return {"json": {"event_type": f"AFTER_{verb}_TABLE", "catalog_name": "lake", "realm_id": "test", **fields}}


def polaris_about(verb, table):
    return polaris(verb, namespace=table.name()[:-1], table_name=table.name()[-1])


def s3_subject(key):
    return {"bucket": {"name": "lake"}, "object": {"key": key}}


def s3(key):
    return {"Records": [{"eventName": "ObjectCreated:Put", "s3": s3_subject(quote_plus(key, safe="/"))}]}


def minio(key):
    record = {"eventName": "s3:ObjectCreated:Put", "s3": s3_subject(quote_plus(key))}
    return {"EventName": record["eventName"], "Key": f"lake/{key}", "Records": [record]}


def eventbridge(key):
    return {"source": "aws.s3", "detail-type": "Object Created", "detail": s3_subject(key)}


COMMITS = {
    "native": native,
    "ndjson": ndjson,
    "commit-report": commit_report,
    "cloudevent-structured": lambda table: structured(envelope("commit", data=event_for(table))),
    "cloudevent-binary": lambda table: binary(envelope("commit", data=commit_report(table)["json"])),
    "cloudevent-batch": cloudevent_batch,
    "lakekeeper-structured": lambda table: structured(lakekeeper_update(table)),
    "lakekeeper-binary": lambda table: binary(lakekeeper_update(table)),
    "polaris": lambda table: polaris_about("UPDATE", table),
}

# For each producer: the table's creation, its renaming to NEW_NAME, and its drop.
LIFECYCLES = {
    "native": (
        lambda table: {"json": {**event_for(table), "action": "create"}},
        lambda table: {"json": {**event_for(table), "action": "rename", "new-table": NEW_NAME[1]}},
        lambda table: {"json": {**event_for(table), "action": "drop"}},
    ),
    "lakekeeper": (
        lambda table: structured(lakekeeper("createTable", table)),
        lambda table: structured(
            lakekeeper("renameTable", table, {"destination": {"namespace": NEW_NAME[:1], "name": NEW_NAME[1]}})
        ),
        lambda table: binary(lakekeeper("dropTable", table)),
    ),
    "polaris": (
        lambda table: polaris_about("CREATE", table),
        lambda table: polaris("RENAME", source=table.name(), destination=NEW_NAME),
        lambda table: polaris_about("DROP", table),
    ),
}


def post(sinter, request):
    return expect(sinter.post(EVENTS, **request), 202)


def wait_for_head(sinter, table):
    wait_until(lambda: sinter.status(table)["snapshot-id"] == str(head(table)), "the commit to be picked up")


def wait_for_tables(sinter, *names):
    """Watches the list, because asking for one table by name can make the server load it."""

    def listed():
        return [(*row["namespace"], row["table"]) for row in expect(sinter.get("/api/v1/tables"), 200)["tables"]]

    wait_until(lambda: listed() == list(names), f"the known tables to be {names}")


@pytest.mark.parametrize("request_for", COMMITS.values(), ids=COMMITS)
def test_a_commit_is_picked_up(sinter, catalog, request_for):
    table = tables.fragmented(catalog, files=1, name=NAME)
    before = sinter.refresh(table)["snapshot-id"]
    tables.append(table, tables.simple_rows([2]))
    assert sinter.status(table)["snapshot-id"] == before

    assert post(sinter, request_for(table))["accepted"] == 1
    wait_for_head(sinter, table)


@pytest.mark.parametrize("notification", [s3, minio, eventbridge])
def test_a_new_metadata_object_is_matched_by_table_location(unstarted, catalog, notification):
    def claim_to_be_on_s3():
        """Only the stated location moves. Every file stays local, and an observer writes none."""
        edits.edit_metadata(table, lambda metadata: metadata.update(location="s3://lake/db/my orders"))

    unstarted.flags.append("--observe")
    sinter = unstarted.start()
    table = tables.fragmented(catalog, files=1)
    claim_to_be_on_s3()
    sinter.refresh(table)
    edits.point_at(table, table.metadata_location)
    tables.append(table, tables.simple_rows([2]))
    claim_to_be_on_s3()
    file_name = files.metadata_location(table).rsplit("/", 1)[1]

    assert post(sinter, {"json": notification("db/my orders/data/1.parquet")})["ignored"] == 1
    assert post(sinter, {"json": notification(f"db/my orders 2/metadata/{file_name}")})["ignored"] == 1
    assert post(sinter, {"json": notification(f"db/my orders/metadata/{file_name}")})["accepted"] == 1
    wait_for_head(sinter, table)


@pytest.mark.parametrize(("created", "renamed", "dropped"), LIFECYCLES.values(), ids=LIFECYCLES)
def test_create_rename_and_drop_are_followed(sinter, catalog, created, renamed, dropped):
    table = tables.create(catalog, name=NAME)
    assert post(sinter, created(table))["accepted"] == 1
    wait_for_tables(sinter, NAME)

    moved = catalog.rename_table(NAME, NEW_NAME)
    assert post(sinter, renamed(table))["accepted"] == 1
    wait_for_tables(sinter, NEW_NAME)

    catalog.drop_table(NEW_NAME)
    assert post(sinter, dropped(moved))["accepted"] == 1
    wait_for_tables(sinter)


def test_the_reply_counts_each_item(sinter, catalog):
    table = tables.create(catalog)
    scan = {"report-type": "scan-report", "table-name": "spark_prod.db.t"}
    reply = post(sinter, {"json": [scan, {"table": ""}, event_for(table), {"Event": "s3:TestEvent"}]})

    assert (reply["accepted"], reply["ignored"], reply["rejected"]) == (1, 2, 1)
    assert [problem["index"] for problem in reply["problems"]] == [1]


@pytest.mark.parametrize(
    ("body", "cause"), [("", "empty"), ('{"table": ', "malformed"), ("[" * 65, "nested"), ("[{}, 1]", "table")]
)
def test_a_body_without_a_usable_event_is_refused(sinter, body, cause):
    assert cause in json.dumps(expect(sinter.post(EVENTS, data=body), 400))


def test_no_url_in_an_event_is_fetched(sinter, catalog):
    table = tables.fragmented(catalog, files=1)
    sinter.refresh(table)
    tables.append(table, tables.simple_rows([2]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        url = f"http://{host}/v1.metadata.json"
        events = [
            {"catalog": url, "namespace": "db", "table": "t"},
            {"namespace": [url], "table": url},
            {"table-name": f"http://{host}/db.missing", "snapshot-id": 1},
            {"Type": "SubscriptionConfirmation", "SubscribeURL": url},
            {"detail-type": "Object Created", "detail": {"bucket": {"name": host}, "object": {"key": url}}},
            envelope("commit", source=url, dataschema=url, dataref=url),
            {**event_for(table), "metadata-location": url},
        ]
        assert post(sinter, {"json": events})["accepted"] >= 1
        wait_for_head(sinter, table)
        sinter.stop()

        assert select.select([listener], [], [], 0)[0] == []
