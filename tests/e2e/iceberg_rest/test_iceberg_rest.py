"""/iceberg on SQL catalogs."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from pyiceberg import exceptions
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import DoubleType

from harness import iceberg, rows, tables
from harness.iceberg import BASE, FRESH_TABLE, SCHEMA, TABLE, commit, committed, create, ids, update
from harness.rows import refusal
from harness.server import expect
from harness.waiting import wait_until


@pytest.fixture
def rest(sinter):
    client = iceberg.client(sinter)
    client.create_namespace("db")
    return client


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def wait_for_compaction(sinter):
    wait_until(lambda: sinter.jobs(type="compact", state="succeeded"), "an automatic compaction")


def test_pyiceberg_works_a_table_and_its_small_files_are_compacted(sinter, rest):
    table = tables.fragmented(rest, tables.TRIGGER_FILE_COUNT)
    wait_for_compaction(sinter)
    assert len(list(table.refresh().scan().plan_files())) == 1

    table.update_schema().add_column("score", DoubleType()).rename_column("note", "remark").commit()
    table.update_spec().add_field("id", BucketTransform(2), "shard").commit()
    table.update_sort_order().asc("id", IdentityTransform()).commit()
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "before").commit()
    tables.append(table, [{"id": 100, "score": 0.5}])
    table.delete("id < 20")

    direct = sinter.catalog.load_table("db.t")
    assert direct.metadata == table.metadata
    assert ids(direct) == [20, 21, 22, 23, 100]
    assert len(direct.scan(snapshot_id=direct.refs()["before"].snapshot_id).to_arrow()) == 24
    rest.drop_table("db.t")
    wait_until(lambda: sinter.tables() == [], "the table to be forgotten")


def test_spark_works_a_table_and_its_small_files_are_compacted(sinter, spark):
    sql = iceberg.add_to_spark(spark, sinter).sql
    sql("CREATE NAMESPACE lake.shop")
    sql("CREATE TABLE lake.shop.t USING iceberg AS SELECT id, 'old' AS note FROM range(0, 24, 1, 12)")
    wait_for_compaction(sinter)
    sql("REFRESH TABLE lake.shop.t")
    assert sql("SELECT * FROM lake.shop.t.files").count() == 1

    sql("ALTER TABLE lake.shop.t ADD COLUMN score double")
    sql("ALTER TABLE lake.shop.t ADD PARTITION FIELD truncate(100, id)")
    sql("ALTER TABLE lake.shop.t SET TBLPROPERTIES ('format-version'='3', 'write.merge.mode'='merge-on-read')")
    sql("""MERGE INTO lake.shop.t t USING (SELECT id FROM range(22, 26)) s ON t.id = s.id
           WHEN MATCHED THEN UPDATE SET note = 'new'
           WHEN NOT MATCHED THEN INSERT (id, note, score) VALUES (s.id, 'new', 1)""")
    sql("ALTER TABLE lake.shop.t RENAME TO shop.`u v+`")

    assert iceberg.spark_ids(spark, "lake.shop.`u v+`") == list(range(26))
    assert iceberg.spark_ids(spark, "default.shop.`u v+`", "note = 'new'") == [22, 23, 24, 25]
    sql("DROP TABLE lake.shop.`u v+`")
    assert sql("SHOW TABLES IN lake.shop").count() == 0


def test_a_commit_is_an_event_that_needs_no_load(sinter, rest):
    table = tables.create(rest)
    before = sinter.costs()

    for id_ in range(3):
        tables.append(table, tables.simple_rows([id_]))
        status = sinter.wait_until_seen(table, table.current_snapshot().snapshot_id)

    assert status["data-files"] == 3
    assert (sinter.costs() - before)[:2] == (3, 0)  # each commit's own load


@pytest.mark.parametrize("kind", ["sqlite_lake", "postgres_lake"])
def test_namespaces_and_tables_come_and_go(request, kind):
    lake = request.getfixturevalue(kind)
    lake.properties["warehouse"] = f"file://{lake.sinter.warehouse}"
    rest = iceberg.client(lake.sinter.start(), **{"rest-page-size": "1"})
    rest.create_namespace("a_", {"owner": "me", "old": "x"})
    rest.create_namespace(("a_", "b"))
    rest.create_namespace("ab")
    summary = rest.update_namespace_properties("a_", {"old", "absent"}, {"owner": "you"})
    assert (summary.removed, summary.missing, summary.updated) == (["old"], ["absent"], ["owner"])
    assert rest.load_namespace_properties("a_") == {"owner": "you", "location": f"{lake.properties['warehouse']}/a_"}
    assert rest.list_namespaces() == [("a_",), ("ab",), ("db",)]
    assert rest.list_namespaces("a_") == [("a_", "b")]

    table = tables.fragmented(rest, 1)
    with rest.create_table_transaction("db.staged", table.schema()) as transaction:
        transaction.append(tables.to_arrow(table, tables.simple_rows([7])))
        assert not rest.table_exists("db.staged")
    assert rest.list_tables("db") == [("db", "staged"), ("db", "t")]
    for error, action in [
        (exceptions.NamespaceAlreadyExistsError, lambda: rest.create_namespace("ab")),
        (exceptions.NamespaceNotEmptyError, lambda: rest.drop_namespace("a_")),
        (exceptions.NamespaceNotEmptyError, lambda: rest.drop_namespace("db")),
        (exceptions.NoSuchNamespaceError, lambda: tables.create(rest, name="absent.t")),
        (exceptions.TableAlreadyExistsError, lambda: tables.create(rest)),
        (exceptions.TableAlreadyExistsError, lambda: rest.rename_table("db.t", "db.staged")),
        (exceptions.NoSuchTableError, lambda: rest.rename_table("db.absent", "db.other")),
    ]:
        with pytest.raises(error):
            action()

    rest.rename_table("db.t", "a_.b.moved")
    assert ids(lake.catalog.load_table("a_.b.moved")) == [0, 1]
    assert tables.create(rest).location() != table.location()
    rest.drop_table("a_.b.moved")
    rest.drop_namespace(("a_", "b"))
    rest.register_table("ab.back", table.metadata_location)
    rest.register_table("db.t", table.metadata_location, overwrite=True)
    assert ids(lake.catalog.load_table("ab.back")) == ids(lake.catalog.load_table("db.t")) == [0, 1]
    assert ids(lake.catalog.load_table("db.staged")) == [7]
    rest.purge_table("db.staged")
    assert files_in(lake.sinter.warehouse / "db/staged") == set()


@pytest.mark.concurrent
def test_eight_committers_lose_no_update(sinter, rest):
    tables.create(rest)

    def work(number):
        client = iceberg.client(sinter)
        for id_ in (2 * number, 2 * number + 1):
            change = {"requirements": [], "updates": [update("set-properties", updates={f"key-{id_}": "set"})]}
            expect(requests.post(sinter.url + TABLE, json=change, timeout=90), 200)
            while True:
                try:
                    tables.append(client.load_table("db.t"), tables.simple_rows([id_]))
                    break
                except exceptions.CommitFailedException:
                    pass

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))

    table = sinter.catalog.load_table("db.t")
    assert ids(table) == list(range(16))
    assert {f"key-{id_}" for id_ in range(16)} <= set(table.properties)


def test_a_commit_that_loses_the_swap_is_applied_to_the_winner(unstarted):
    table = tables.create(unstarted.catalog)
    gate = unstarted.gate("iceberg.swap", 1)
    sinter = unstarted.start(gate.fault)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(committed, sinter, update("set-properties", updates={"slow": "1"}))
        gate.wait_until_reached()
        tables.append(table, tables.simple_rows([1]))
        gate.open()

    assert slow.result()["properties"]["slow"] == "1"
    assert ids(table.refresh()) == [1]
    assert len(list(sinter.warehouse.rglob("*.metadata.json"))) == 3


def test_a_lost_reply_is_an_unknown_outcome_that_no_client_sends_again(unstarted):
    table = tables.create(unstarted.catalog)
    response = commit(unstarted.start("iceberg.committed=fail"), update("set-properties", updates={"a": "b"}))

    refusal(response, 500, "CommitStateUnknownException")
    assert "Retry-After" not in response.headers
    assert table.refresh().properties["a"] == "b"


def test_nothing_leaves_the_warehouse(sinter, rest):
    outside = sinter.directory / "outside"
    rest.create_namespace(("/",))
    for name in ("../x", "../../x", "/x", "..\\x", "%2e%2e", ".hidden", "a/../../../b", "é?#"):
        for namespace in ("db", "/"):
            table = tables.create(rest, name=(namespace, name))
            assert tables.local(table.location()).resolve().parent.parent == sinter.warehouse
            assert rest.load_table((namespace, name)).location() == table.location()
    for name in ("..", ".", "", "a\nb", "x" * 256):
        assert "the name of a table" in refusal(create(sinter, name), 400)
    assert "dots" in refusal(sinter.post(f"{BASE}/namespaces", json={"namespace": ["../x"]}), 400)

    expect(create(sinter), 200)
    inside = f"file://{sinter.warehouse}"
    for place in (str(outside), f"{inside}/../outside", f"{inside}/%2E%2E/x", f"{inside}-2/t", inside, "s3://b/t"):
        for response in (
            create(sinter, "u", location=place),
            create(sinter, "u", properties={"write.data.path": place}),
            commit(sinter, update("set-location", location=place)),
            commit(sinter, update("set-properties", updates={"write.metadata.path": place})),
            sinter.post(f"{BASE}/namespaces/db/register", json={"name": "u", "metadata-location": place}),
        ):
            assert "not inside the catalog's warehouse" in refusal(response, 400)
    # Expiry would delete these.
    for file in (f"{sinter.data_dir}/state.db", f"{inside}/db/t/../../../x"):
        snapshot = {"snapshot-id": 5, "timestamp-ms": 5, "sequence-number": 1, "manifest-list": file}
        figures = {"snapshot-id": 5, "statistics-path": file, "file-size-in-bytes": 1}
        for change in (
            update("add-snapshot", snapshot=snapshot),
            update("set-partition-statistics", partition_statistics=figures),
            update("set-statistics", statistics=figures | {"file-footer-size-in-bytes": 1, "blob-metadata": []}),
        ):
            assert "not inside the catalog's warehouse" in refusal(commit(sinter, change), 400)
    rest.create_namespace("away", {"location": str(outside)})
    with pytest.raises(exceptions.BadRequestError, match="not inside"):
        tables.create(rest, name="away.t")
    assert all(path.is_relative_to(sinter.warehouse) for path in sinter.directory.rglob("*.metadata.json"))


def test_allowed_locations_take_tables(sqlite_lake, tmp_path):
    sqlite_lake.properties["allowed-locations"] = [str(tmp_path)]
    expect(create(sqlite_lake.sinter.start(), location=f"file://{tmp_path}/t"), 200)

    assert tables.local(sqlite_lake.catalog.load_table("db.t").metadata_location).is_relative_to(tmp_path)


def test_a_table_that_was_made_outside_the_warehouse_takes_commits(sinter, rest, tmp_path):
    elsewhere = {"write.metadata.path": f"file://{tmp_path}/metadata"}
    sinter.catalog.create_table(
        "db.t", tables.create(rest, name="db.u").schema(), f"file://{tmp_path}/t", properties=elsewhere
    )

    tables.append(rest.load_table("db.t"), tables.simple_rows([1]))

    assert ids(sinter.catalog.load_table("db.t")) == [1]


def test_a_registered_copy_and_its_original_are_not_purged(sinter, rest):
    original = tables.fragmented(rest, 1)
    rest.register_table("db.copy", original.metadata_location)
    wait_until(lambda: sum(bool(known.get("uuid")) for known in sinter.tables()) == 2, "both to be known")

    for name in ("db.t", "db.copy"):
        with pytest.raises(exceptions.BadRequestError, match="shares its files"):
            rest.purge_table(name)

    rest.drop_table("db.copy")
    assert ids(original.refresh()) == [0, 1]
    rest.purge_table("db.t")
    assert files_in(sinter.warehouse) == set()


def test_a_purge_spares_files_that_are_not_the_tables_own(sinter, rest):
    owner = tables.fragmented(rest, 1, name="db.owner")
    borrower = tables.create(rest, name="db.borrower", properties={"gc.enabled": "true"})
    shared = next(iter(owner.scan().plan_files())).file
    with borrower.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(shared)
    tables.fragmented(rest, 1, name="db.kept", properties={"gc.enabled": "false"})

    rest.purge_table("db.borrower")
    rest.purge_table("db.kept")

    assert ids(owner) == [0, 1]
    assert files_in(sinter.warehouse / "db/borrower") == set()
    assert [path.suffix for path in files_in(sinter.warehouse / "db/kept")] == [".parquet"]


def test_each_requirement_holds_or_fails(sinter, rest):
    table = tables.fragmented(rest, 1, partition=tables.BY_PART)
    head = table.current_snapshot().snapshot_id
    for kind, members, key, right, wrong in [
        ("table-uuid", {}, "uuid", str(table.metadata.table_uuid).upper(), "0" * 36),
        ("ref-snapshot-id", {"ref": "main"}, "snapshot-id", head, None),
        ("ref-snapshot-id", {"ref": "other"}, "snapshot-id", None, head),
        ("last-assigned-field-id", {}, "last-assigned-field-id", 3, 2),
        ("current-schema-id", {}, "current-schema-id", 0, 1),
        ("last-assigned-partition-id", {}, "last-assigned-partition-id", 1000, 999),
        ("default-spec-id", {}, "default-spec-id", 0, 1),
        ("default-sort-order-id", {}, "default-sort-order-id", 0, 1),
    ]:
        requirement = {"type": f"assert-{kind}", **members}
        unchanged = expect(commit(sinter, requirements=[requirement | {key: right}]), 200)
        assert unchanged["metadata-location"] == table.metadata_location
        refusal(commit(sinter, requirements=[requirement | {key: wrong}]), 409, "CommitFailedException")
        refusal(commit(sinter, requirements=[requirement | {key: []}]), 400)
    assert "already exists" in refusal(commit(sinter, requirements=[{"type": "assert-create"}]), 409)
    assert "assert-luck" in refusal(commit(sinter, requirements=[{"type": "assert-luck"}]), 400)


def test_the_rarer_updates(sinter, rest):
    table = tables.fragmented(rest, 2)
    first, head = (snapshot.snapshot_id for snapshot in table.snapshots())
    a, b = (f"{table.location()}/metadata/{name}.stats" for name in "ab")
    file = {"snapshot-id": head, "statistics-path": a, "file-size-in-bytes": 9}
    puffin = file | {"file-footer-size-in-bytes": 4, "blob-metadata": []}
    key = {"key-id": "k", "encrypted-key-metadata": "AA=="}
    spec = {"fields": [{"source-id": 1, "name": "shard", "transform": "bucket[2]"}]}
    branch = update("set-snapshot-ref", ref_name="b", type="branch", snapshot_id=first)

    metadata = committed(
        sinter,
        update("upgrade-format-version", format_version=3),
        update("set-statistics", statistics=puffin),
        update("set-statistics", statistics=puffin | {"statistics-path": b}),
        update("set-partition-statistics", partition_statistics=file),
        *[update("add-encryption-key", encryption_key=key)] * 2,
        *[update("add-schema", schema=SCHEMA), update("add-spec", spec=spec)] * 2,
        branch | {"max-ref-age-ms": 5},
        branch,
    )
    table.refresh()
    assert [item.statistics_path for item in table.metadata.statistics] == [b]
    assert (metadata["partition-statistics"], metadata["encryption-keys"]) == ([file], [key])
    assert (list(table.schemas()), table.metadata.last_column_id, table.metadata.next_row_id) == ([0, 1], 3, 0)
    assert [[field.field_id for field in each.fields] for each in table.specs().values()] == [[], [1000]]
    assert table.refs()["b"].max_ref_age_ms is None
    refs_only = expect(sinter.get(TABLE, params={"snapshots": "refs"}), 200)["metadata"]
    assert len(refs_only["snapshots"]) == 2

    metadata = committed(
        sinter,
        update("remove-statistics", snapshot_id=head),
        update("remove-partition-statistics", snapshot_id=head),
        update("remove-encryption-key", key_id="k"),
        update("remove-schemas", schema_ids=[1]),
        update("remove-partition-specs", spec_ids=[1]),
        update("remove-snapshot-ref", ref_name="b"),
        update("remove-properties", removals=["write.parquet.compression-codec"]),
    )
    table.refresh()
    assert metadata["statistics"] == metadata["partition-statistics"] == metadata["encryption-keys"] == []
    assert (list(table.schemas()), list(table.specs()), list(table.refs()), table.properties) == (
        [0],
        [0],
        ["main"],
        {},
    )
    refs_only = expect(sinter.get(TABLE, params={"snapshots": "refs"}), 200)["metadata"]
    assert [snapshot["snapshot-id"] for snapshot in refs_only["snapshots"]] == [head]


def test_bad_updates_change_nothing(sinter, rest):
    table = tables.fragmented(rest, 1, partition=tables.BY_PART)
    head = table.current_snapshot().snapshot_id
    column = SCHEMA["fields"][0]
    by_hour = {"fields": [{"source-id": 1, "name": "h", "transform": "hour"}]}
    no_buckets = {"fields": [{"source-id": 1, "name": "h", "transform": "bucket[0]"}]}
    named_as_column = {"fields": [{"source-id": 1, "name": "note", "transform": "bucket[2]"}]}
    reused_name = {"fields": [column | {"id": 2, "name": "old", "type": "string"}, column | {"id": 4, "name": "part"}]}
    for cause, *updates in [
        ("positive int", update("add-spec", spec=no_buckets)),
        ("field note would have the name", update("add-spec", spec=named_as_column)),
        ("field part would have", update("add-schema", schema=reused_name), update("set-current-schema", schema_id=-1)),
        ("schema must be an object", update("add-schema")),
        ("unknown action, add-luck", update("add-luck")),
        ("cannot go back", update("upgrade-format-version", format_version=1)),
        ("from 1 to 3", update("upgrade-format-version", format_version=4)),
        ("cannot be changed", update("assign-uuid", uuid="12345678-1234-1234-1234-123456789012")),
        ("two fields have the id", update("add-schema", schema={"fields": [column, column]})),
        ("two columns have the name", update("add-schema", schema={"fields": [column, column | {"id": 2}]})),
        ("does not have", update("add-schema", schema={"fields": [column | {"type": "text"}]})),
        ("until v3", update("add-schema", schema={"fields": [column | {"type": "timestamp_ns"}]})),
        ("identifier field 1", update("add-schema", schema=SCHEMA | {"identifier-field-ids": [1]})),
        ("uses column 2", update("add-schema", schema=SCHEMA), update("set-current-schema", schema_id=-1)),
        ("adds none", update("set-default-spec", spec_id=-1)),
        ("no sort order 9", update("set-default-sort-order", sort_order_id=9)),
        ("cannot apply hour", update("add-spec", spec=by_hour)),
        ("in use", update("remove-schemas", schema_ids=[0])),
        ("unknown snapshot", update("set-snapshot-ref", ref_name="b", type="branch", snapshot_id=5)),
        ("must be branch", update("set-snapshot-ref", ref_name="main", type="tag", snapshot_id=head)),
        ("no manifest-list", update("add-snapshot", snapshot={"snapshot-id": 5, "timestamp-ms": 5})),
        ("not a string", update("set-properties", updates={"a": 1})),
    ]:
        assert cause in refusal(commit(sinter, *updates), 400, "BadRequestException")
    for body in ("", "[]", "{", "{}"):
        refusal(sinter.post(TABLE, data=body), 400)
    assert sinter.catalog.load_table("db.t").metadata_location == table.metadata_location


def test_the_oldest_form_of_version_1_is_evolved_and_upgraded(sinter, rest, engine):
    table = tables.fragmented(rest, 1, partition=tables.BY_PART, version=1)
    path = tables.local(table.metadata_location)
    later = [
        "schemas",
        "current-schema-id",
        "partition-specs",
        "default-spec-id",
        "last-partition-id",
        "sort-orders",
        "refs",
    ]
    old = {k: v for k, v in json.loads(path.read_text()).items() if k not in [*later, "default-sort-order-id"]}
    path.write_text(json.dumps(old))

    table.refresh().update_spec().add_identity("id").commit()
    tables.append(table, tables.simple_rows([2]))
    assert len(json.loads(tables.local(table.metadata_location).read_text())["partition-spec"]) == 2
    table.transaction().upgrade_table_version(2).commit_transaction()
    tables.append(table, tables.simple_rows([3]))

    assert sorted(row["id"] for row in engine.rows(sinter.catalog.load_table("db.t"))) == [0, 1, 2, 3]


def test_metrics_reports_are_taken(sinter):
    for path in TABLE, FRESH_TABLE:
        assert sinter.post(f"{path}/metrics", json={"report-type": "scan-report"}).status_code == 204
        assert "report-type" in refusal(sinter.post(f"{path}/metrics", json={}), 400)


def test_an_etag_spares_a_load(sinter, rest):
    known = {"If-None-Match": create(sinter).headers["ETag"]}
    assert sinter.get(TABLE, headers=known).status_code == 304
    committed(sinter, update("set-properties", updates={"a": "b"}))
    assert sinter.get(TABLE, headers=known).status_code == 200


def test_rows_meet_a_table_as_the_last_commit_left_it(sinter, rest):
    table = rows.create(rest)
    rows.post_ids(sinter, table, [1])
    table.update_schema().add_column("score", DoubleType()).commit()

    assert rows.post(sinter, table, [{"id": 2, "score": 0.5}])["rows"] == 1


def test_roles(unstarted):
    tables.create(unstarted.catalog)
    roles = ("read", "write", "ingest", "admin")
    unstarted.config["auth"] = {"tokens": [{"token": f"{role}-token", "roles": [role]} for role in roles]}
    sinter = unstarted.start()

    def codes(token):
        headers = {"Authorization": f"Bearer {token}-token"}
        loads = [sinter.get(path, headers=headers) for path in ("/iceberg/v1/config", TABLE, FRESH_TABLE)]
        others = [commit(sinter, headers=headers), sinter.get("/iceberg/v1/absent/namespaces", headers=headers)]
        return [response.status_code for response in loads + others]

    assert codes("unknown") == [401] * 5
    assert codes("ingest") == [200, 403, 403, 403, 404]
    assert codes("read") == [200, 200, 200, 403, 404]
    assert codes("write") == [200, 403, 403, 200, 404]
    assert codes("admin") == [200, 200, 200, 200, 404]
    assert iceberg.client(sinter, token="read-token").list_tables("db") == [("db", "t")]


def test_the_warehouse_names_the_catalog(unstarted, tmp_path):
    tables.create(unstarted.catalog)
    other = {"uri": f"sqlite:///{tmp_path}/other.db", "aliases": ["alias"]}
    unstarted.config["catalog"] = {"default": unstarted.catalog_properties, "a b": other}
    sinter = unstarted.start()

    def config(warehouse):
        return sinter.get("/iceberg/v1/config", params={"warehouse": warehouse})

    assert [expect(config(name), 200)["overrides"]["prefix"] for name in (None, "alias")] == ["default", "a%20b"]
    assert "no catalog absent" in refusal(config("absent"), 404, "NoSuchWarehouseException")
    assert expect(sinter.get("/iceberg/v1/namespaces"), 200)["namespaces"] == [["db"]]
    connection = http.client.HTTPConnection(sinter.url.removeprefix("http://"))
    for broken in ("%zz/namespaces", "config?warehouse=%zz", "namespaces?parent=%zz"):
        connection.request("GET", f"/iceberg/v1/{broken}")
        assert b"broken percent-escape" in connection.getresponse().read()
    connection.close()
    assert "no warehouse" in refusal(create(sinter, "u"), 400)
