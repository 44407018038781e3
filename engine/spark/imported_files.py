"""Finds the imported files whose stored values Iceberg's rewrite would lose. For driver.py.

Iceberg's readers find a file's columns by field id. If the file has no ids at all, they use the table's name mapping,
or else the columns' positions. A rewrite drops every column that they do not find. They also cut an INT96 timestamp to
microseconds, and misread a far one.
"""

from __future__ import annotations

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from parquet_footer import read_footer, read_tail
from py4j.java_gateway import JavaObject, JVMView

MAPPING = "schema.name-mapping.default"
READERS = 16
ORC_MAX_POSTSCRIPT_BYTES = 256
UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# How Iceberg's libraries, Trino and Sinter begin a file's name. They all write field ids.
WRITERS_NAME = re.compile(rf"\d+-\d+-{UUID}|\d{{8}}_\d{{6}}_\d{{5}}_\w{{5}}-{UUID}|{UUID}-[0-9a-f]{{8}}-\d")


class Column(NamedTuple):
    """Lists and maps have the children `element`, and `key` and `value`, as in a name mapping."""

    name: str
    id: int | None
    children: list[Column]
    is_int96: bool = False


class Verdict(NamedTuple):
    path: str
    is_parquet: bool
    loss: str | None  # why no engine may rewrite the file
    doubt: str | None  # why only Sinter's own engine can tell whether its values would be kept


def parquet_column(node: JavaObject, name: str) -> Column:
    id_ = node.getId().intValue() if node.getId() is not None else None
    if node.isPrimitive():
        return Column(name, id_, [], node.getPrimitiveTypeName().name() == "INT96")
    children, kind = list(node.getFields()), str(node.getLogicalTypeAnnotation())
    if kind == "LIST":
        element = children[0]
        # parquet-format, "Lists": in the older forms the repeated node is the element itself.
        is_wrapper = not element.isPrimitive() and element.getFieldCount() == 1
        if is_wrapper and element.getName() not in ("array", f"{node.getName()}_tuple"):
            element = element.getType(0)
        return Column(name, id_, [parquet_column(element, "element")])
    if kind in ("MAP", "MAP_KEY_VALUE"):
        return Column(name, id_, list(map(parquet_column, children[0].getFields(), ("key", "value"))))
    return Column(name, id_, [parquet_column(child, child.getName()) for child in children])


def orc_column(node: JavaObject, name: str) -> Column:
    kind, id_ = node.getCategory().name(), node.getAttributeValue("iceberg.id")
    names = node.getFieldNames() if kind == "STRUCT" else {"LIST": ["element"], "MAP": ["key", "value"]}.get(kind, [])
    return Column(name, id_ and int(id_), list(map(orc_column, node.getChildren() or [], names)))


def avro_column(node: str | list[Any] | dict[str, Any], name: str, id_: int | None, records: dict[str, Any]) -> Column:
    if isinstance(node, list):
        return avro_column(next((branch for branch in node if branch != "null"), "null"), name, id_, records)
    if isinstance(node, str):
        return avro_column(records.get(node.rpartition(".")[2], {"type": node}), name, id_, records)
    children = []
    if node["type"] == "record":
        others = {key: record for key, record in records.items() if key != node["name"]}  # it may refer to itself
        children = [
            avro_column(field["type"], field["name"], field.get("field-id"), others) for field in node["fields"]
        ]
        records.update(others, **{node["name"]: node})
    elif node["type"] == "map":
        value = avro_column(node["values"], "value", node.get("value-id"), records)
        children = [Column("key", node.get("key-id"), []), value]
    elif node["type"] == "array":
        element = avro_column(node["items"], "element", node.get("element-id"), records)
        children = element.children if node.get("logicalType") == "map" else [element]
    return Column(name, id_, children)


def table_column(type_: str | dict[str, Any], name: str, id_: int | None) -> Column:
    if not isinstance(type_, dict):
        return Column(name, id_, [])
    if type_["type"] == "struct":
        return Column(name, id_, [table_column(field["type"], field["name"], field["id"]) for field in type_["fields"]])
    parts = ["element"] if type_["type"] == "list" else ["key", "value"]
    return Column(name, id_, [table_column(type_[part], part, type_[f"{part}-id"]) for part in parts])


def descendants(column: Column) -> list[Column]:
    return [found for child in column.children for found in (child, *descendants(child))]


class Inspector:
    """Judges the files of one version of a table. It opens each file once, and reads only its schema."""

    def __init__(self, jvm: JVMView, table: JavaObject, mapping: str | None) -> None:
        self.jvm, self.table, self.mapping = jvm, table, None if mapping is None else json.loads(mapping)
        self.shaded = jvm.org.apache.iceberg.shaded.org.apache
        self.root = table_column(json.loads(jvm.org.apache.iceberg.SchemaParser.toJson(table.schema())), "", None)
        self.ids = {column.id for column in descendants(self.root)}
        self.last_id = table.operations().current().lastColumnId()
        self.columns: dict[str, Column] = {}  # by the text of a file's schema
        self.verdicts: dict[str, Verdict] = {}

    def read_parquet(self, stream: JavaObject, size: int) -> Column | None:
        """None for a file that does not end with a footer."""
        footer = read_footer(self.jvm, stream, size, skip_row_groups=True)
        if footer is None:
            return None
        parquet = self.shaded.parquet.format
        schema = parquet.converter.ParquetMetadataConverter().fromParquetMetadata(footer).getFileMetaData().getSchema()
        text = schema.toString()
        if text not in self.columns:
            self.columns[text] = parquet_column(schema, "")
        return self.columns[text]

    def read_orc(self, stream: JavaObject, size: int) -> Column:
        end = read_tail(self.jvm, stream, size, ORC_MAX_POSTSCRIPT_BYTES)
        postscript = self.shaded.orc.OrcProto.PostScript.parseFrom(end[-1 - end[-1] : -1])
        tail = read_tail(
            self.jvm, stream, size, 1 + end[-1] + postscript.getFooterLength() + postscript.getMetadataLength()
        )
        schema = self.shaded.orc.impl.ReaderImpl.extractFileTail(self.jvm.java.nio.ByteBuffer.wrap(tail)).getSchema()
        return orc_column(schema, "")

    def read_avro(self, stream: JavaObject, _size: int) -> Column:
        reader = self.shaded.avro.file.DataFileStream(stream, self.shaded.avro.generic.GenericDatumReader())
        return avro_column(json.loads(reader.getSchema().toString()), "", None, {})

    def is_dropped(self, name: str) -> bool:
        """Whether the last column to have this dotted name has been dropped."""
        if self.table.schema().caseInsensitiveFindField(name) is not None:
            return False
        fields = (schema.findField(name) for _, schema in sorted(self.table.schemas().items(), reverse=True))
        return next((field.fieldId() not in self.ids for field in fields if field is not None), False)

    def find_unread(self, stored: Column, wanted: Column, mapping: list[Any], path: str) -> str | None:
        """Why one of the stored columns would not be read through the mapping, or None if all would."""
        unclaimed = {column.id: column for column in wanted.children}
        for column in stored.children:
            entry = next((entry for entry in mapping if column.name in entry.get("names", [])), None)
            start = f"its column {path}{column.name} has no field id, and {MAPPING}"
            if entry is None:
                names = (name for entry in mapping for name in entry.get("names", []))
                other_case = next((name for name in names if name.lower() == column.name.lower()), None)
                if not other_case and self.is_dropped(path + column.name):
                    continue
                return f"{start} spells it {other_case}" if other_case else f"{start} does not name it"
            id_ = entry.get("field-id")
            was_dropped = id_ is not None and id_ <= self.last_id and id_ not in self.ids
            if id_ is None or was_dropped:
                continue
            if id_ not in unclaimed:
                return f"{start} gives it the id {id_}, under which it is not read"
            loss = self.find_unread(column, unclaimed.pop(id_), entry.get("fields") or [], f"{path}{column.name}.")
            if loss:
                return loss
        return None

    def find_loss_and_doubt(self, root: Column | None) -> tuple[str | None, str | None]:
        if root is None:
            return None, "it has no Parquet footer at the size that its manifest states"
        columns = descendants(root)
        without_id = [column.name for column in columns if column.id is None]
        if self.mapping is None:
            doubt = f"it lacks field ids, and {MAPPING} is not set" if without_id else None
            return None, doubt
        has_int96 = any(column.is_int96 for column in columns)
        doubt = "it has INT96 timestamps, which Spark may not keep exactly" if has_int96 else None
        if len(without_id) == len(columns):
            return self.find_unread(root, self.root, self.mapping, ""), doubt
        loss = f"its column {without_id[0]} has no field id, and others have one" if without_id else None
        return loss, doubt

    def judge(self, file: JavaObject) -> Verdict:
        path, format_ = str(file.path()), file.format().name()
        may_be_imported_parquet = format_ == "PARQUET" and not WRITERS_NAME.match(path.rpartition("/")[2])
        # Opening every file would be slow. Without a mapping, those named by Iceberg's writers are trusted.
        if self.mapping is None and not may_be_imported_parquet:
            return Verdict(path, format_ == "PARQUET", None, None)
        if path not in self.verdicts:
            read = {"PARQUET": self.read_parquet, "ORC": self.read_orc, "AVRO": self.read_avro}[format_]
            with closing(self.table.io().newInputFile(path).newStream()) as stream:
                root = read(stream, file.fileSizeInBytes())
            self.verdicts[path] = Verdict(path, format_ == "PARQUET", *self.find_loss_and_doubt(root))
        return self.verdicts[path]

    def judge_all(self, where: str) -> list[Verdict]:
        """Every file that a rewrite with this filter could take."""
        expression = self.jvm.org.apache.iceberg.expressions.ExpressionParser.fromJson(where, self.table.schema())
        with closing(self.table.newScan().filter(expression).ignoreResiduals().planFiles()) as tasks:
            files = [task.file() for task in tasks.iterator()]
        with ThreadPoolExecutor(READERS) as pool:
            return list(pool.map(self.judge, files))


def any_of(filters: list[str]) -> str:
    """Joins them in a balanced tree, since Java parses and evaluates it by recursion."""
    if len(filters) == 1:
        return filters[0]
    half = len(filters) // 2
    return f'{{"type":"or","left":{any_of(filters[:half])},"right":{any_of(filters[half:])}}}'


def safe_filter(jvm: JVMView, table: JavaObject, step: dict[str, Any], report: dict[str, Any]) -> str | None:
    """The pass's filter without the partitions that have such a file, since the rewrite cannot pass over single files.

    None if no partition is left. The report gets `skipped`, the `mapping` by which the files were judged, and in
    `left-alone` those that no engine can take.
    """
    mapping = table.properties().get(MAPPING)
    inspector = Inspector(jvm, table, mapping)
    if not any(file.loss or file.doubt for file in inspector.judge_all(step["filter"])):
        return str(step["filter"])
    safe = []
    for partition in step["partitions"]:
        files = inspector.judge_all(partition)
        obstacle = next((file for file in files if file.loss or file.doubt), None)
        if not obstacle:
            safe.append(partition)
            continue
        report["skipped"] = f"file {obstacle.path}: {obstacle.loss or obstacle.doubt}"
        report["mapping"] = mapping
        left_alone = report.setdefault("left-alone", [])
        left_alone += [{"path": file.path, "reason": file.loss} for file in files if file.loss]
        together = f"Spark would rewrite it together with {obstacle.path}"
        left_alone += [{"path": file.path, "reason": together} for file in files if not (file.loss or file.is_parquet)]
    return any_of(safe) if safe else None
