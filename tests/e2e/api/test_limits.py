"""At a limit of docs/limits.md there is no complaint about it, and one past it there is a clear one.

The figures are read from that page."""

import json
import re

from harness import rows, tables
from harness.server import ROOT, event_for, expect, table_path
from harness.sketch import KIB, MIB, filled

API, ICEBERG = "/api/v1", "/iceberg/v1/namespaces"
TABLE = table_path("db.t")
PAGE = (ROOT / "docs/limits.md").read_text()


def documented(what):
    """The limit in the row that begins so, and the status beyond it if there is one."""
    ((figure, unit, status),) = re.findall(
        rf"^\| {re.escape(what)}[^|]*\| ([\d,]+) ?(\w*) \|(?: (\d{{3}}))?", PAGE, re.MULTILINE
    )
    return int(figure.replace(",", "")) * {"KiB": KIB, "MiB": MIB}.get(unit, 1), int(status or 0)


def nested(levels):
    return "[" * levels + "]" * levels


def schema(type_, id_=1):
    return {"type": "struct", "fields": [{"id": id_, "name": "c", "type": type_, "required": False}]}


def test_requests(sinter):
    def post(path, **body):
        return sinter.post(path, json=body)

    def events(text):
        return sinter.post(f"{API}/events", data=text)

    def dry_run(headers=None, **fields):
        return sinter.post(f"{TABLE}/jobs", json={"type": "compact", "dry-run": True, **fields}, headers=headers)

    def query(count):
        return post(f"{API}/query", sql="FROM " + ", ".join(f"db.absent{i}" for i in range(count)))

    sinter.refresh(filled(sinter, properties=rows.MANUAL, a=2))
    event = json.dumps(event_for("db.t"))
    extended = event[:-1] + ', "x": %s}'
    csv = {"Content-Type": "text/csv"}
    # What the page calls it, a word of the refusal, and a request of a given size.
    limits = [
        ("A body of events", "larger than", lambda n: events(event.ljust(n))),
        ("Any other body", "at most", lambda n: sinter.post(f"{API}/resume", data="{}".ljust(n))),
        ("Levels of JSON in any other", "nested", lambda n: sinter.post(f"{API}/resume", data=nested(n))),
        ("`limit`", "limit", lambda n: sinter.get(f"{API}/tables?limit={n}")),
        ("`search`", "at most", lambda n: sinter.get(f"{API}/tables?search={'a' * n}")),
        ("An `Idempotency-Key`", "Idempotency-Key", lambda n: dry_run({"Idempotency-Key": "k" * n})),
        ("An `Idempotency-Key`", "Idempotency-Key", lambda n: rows.send(sinter, "db.t", [{"id": 1}], "k" * n)),
        ("A pause's", "at most", lambda n: post(f"{TABLE}/pause", reason="r" * n)),
        ("Levels of parentheses", "nested", lambda n: dry_run(where=f"{'(' * n}part = 'a'{')' * n}")),
        ("A catalog's name", "1 to", lambda n: post(f"{API}/catalogs", name="c" * n, **sinter.catalog_properties)),
        ("Events in a request", "at most", lambda n: events(f"[{','.join('1' * n)}]")),
        ("Levels of JSON in an event", "nested", lambda n: events(extended % nested(n - 1))),
        ("Objects and arrays", "objects", lambda n: events(extended % f"[{','.join(['[]'] * (n - 3))}]")),
        ("A name in an event", "longer than", lambda n: events(json.dumps(event_for(f"db.{'t' * n}")))),
        ("Cells in a line", "more than", lambda n: rows.send(sinter, "db.t", "id\n1" + "," * (n - 1), headers=csv)),
        ("A value that routes", "255", lambda n: post(f"{API}/rows?table=db.{{part}}", part="p" * n)),
        (
            "Levels of JSON in a row",
            "nested",
            lambda n: sinter.post(f"{API}/rows?table=db.{{part}}", data=f'{{"x": {nested(n - 1)}, "part": "t"}}'),
        ),
        ("Tables that a query names", "at most", query),
        ("Levels of JSON in a body", "nested", lambda n: sinter.post(ICEBERG, data=nested(n))),
        ("A table's name", "255", lambda n: post(f"{ICEBERG}/db/tables", name="t" * n, schema=schema("long"))),
        ("A table's name", "255", lambda n: post(ICEBERG, namespace=["db", "n" * (n - 3)])),
        ("The key of", "at most", lambda n: post(f"{ICEBERG}/db/properties", updates={"k" * n: "v"})),
        ("The value of", "at most", lambda n: post(f"{ICEBERG}/db/properties", updates={"k": "v" * n})),
    ]

    def outcome(response, word):
        refused = not response.ok and word in response.json()["error"]["message"]
        return response.status_code if refused else response.text[:200]

    wrong = []
    for what, word, send in limits:
        most, status = documented(what)
        at, past = outcome(send(most), word), outcome(send(most + 1), word)
        if at == status or past != status:
            wrong.append((what, at, past))
    assert wrong == []


def test_rows_are_taken_only_as_deep_as_they_can_be_flushed_and_compacted(sinter, catalog):
    def create(name, lists, structs):
        type_, value = "long", 7
        for id_ in range(2, 2 + lists):
            type_, value = {"type": "list", "element-id": id_, "element": type_, "element-required": False}, [value]
        for id_ in range(100, 100 + structs):
            type_, value = schema(type_, id_), {"c": value}
        expect(sinter.post(f"{ICEBERG}/db/tables", json={"name": name, "schema": schema(type_)}), 200)
        return value

    (levels, _), (lists, _) = documented("Levels of structs"), documented("Levels of lists")

    value = create("t", lists, levels - lists)
    for _ in range(2):
        rows.post(sinter, "db.t", [{"c": value}])
        rows.flush(sinter, "db.t")
    assert sinter.compact("db.t")["result"]["files-removed"] == 2
    assert rows.query(sinter, "FROM db.t") == [[value]] * 2

    for name, *shape in ("structs", lists, levels - lists + 1), ("lists", lists + 1, 0):
        refused = rows.send(sinter, f"db.{name}", [{"c": create(name, *shape)}])
        assert f"more than {levels} levels, or more than {lists}" in rows.refusal(refused, 409, "TableBlocked")
        assert sinter.status(f"db.{name}")["evaluation"]["reason-code"] == "unsupported-type"


def test_catalogs_and_routed_tables(sinter, catalog):
    def add_catalog(number):
        return sinter.post(f"{API}/catalogs", json={"name": f"c{number}", **sinter.catalog_properties})

    most, status = documented("Catalogs, counting")
    for number in range(1, most):
        expect(add_catalog(number), 201)
    assert f"at most {most}" in rows.refusal(add_catalog(most), status)

    most, status = documented("Tables that one request")
    refused = sinter.post(f"{API}/rows?table=db.{{part}}", json=[{"part": f"t{n}"} for n in range(most + 1)])
    assert f"at most {most}" in rows.refusal(refused, status)


def test_columns_of_a_z_order(sinter, catalog):
    most, status = documented("Columns of a z-order")
    names = [f"c{number}" for number in range(most + 1)]
    tables.create(catalog, dict.fromkeys(names, tables.SIMPLE["id"]))

    at, past = (
        sinter.post(f"{TABLE}/jobs", json={"type": "compact", "strategy": "zorder", "zorder-by": ",".join(columns)})
        for columns in (names[:most], names)
    )

    assert sinter.wait_for_job(expect(at, 202))["state"] == "succeeded"
    assert f"up to {most}" in expect(past, status)["error"]["message"]


def test_the_configuration_file(sinter):
    limits = [
        ("The file", "larger than", lambda n: "workers: 2\n#".ljust(n)),
        ("Levels of YAML", "levels", lambda n: f"windows: {nested(n)}"),
        ("Values, with", "values", lambda n: f"windows: [{'a,' * (n - 1)}]"),
        ("`windows`", "at most", lambda n: f"windows: {['01:00-02:00'] * n}"),
    ]
    for what, word, text_of in limits:
        most, _ = documented(what)
        for size in (most, most + 1):
            sinter.config = text_of(size)
            logged = sinter.reload()
            assert (word in logged) == (size > most), (what, logged)
