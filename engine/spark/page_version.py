"""Has Iceberg's rewrite keep the delta encodings of its inputs. For driver.py.

Java's writer cannot be told a column's encoding. It has a page version for the whole file, and with `v2` each type gets
the encoding below wherever it has no dictionary. So `v2` is chosen only if that gives no column a new encoding.
That is judged from up to eight of the inputs, of which one at least must have deltas.
"""

from __future__ import annotations

import contextlib
import functools
from itertools import islice
from typing import NamedTuple

from parquet_footer import read_footer
from py4j.java_gateway import JavaGateway, JavaObject, JVMView

PAGE_VERSION = "write.parquet.page-version"
USES_DICTIONARY = "write.parquet.dict-encoding-enabled.column."
DELTAS = {"DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY"}
V2_ENCODINGS = {
    "BOOLEAN": "RLE",
    "INT32": "DELTA_BINARY_PACKED",
    "INT64": "DELTA_BINARY_PACKED",
    "BINARY": "DELTA_BYTE_ARRAY",
    "FIXED_LEN_BYTE_ARRAY": "DELTA_BYTE_ARRAY",
}
DEFAULT_ROW_GROUP_BYTES = 128 * 2**20
DEFAULT_DICTIONARY_BYTES = 2 * 2**20
MAX_LISTED_FILES = 2000
SAMPLED_FILES = 4  # of the largest, and as many from all over the list

# The rewrite takes no options for its writer, and a change of the table's properties would be seen by every engine.
# So the driver compiles this subclass, which shows further properties. The executors get only a copy of those, and
# commits go through the real table's operations.
TABLE_VIEW = """
public class TableView extends org.apache.iceberg.BaseTable {
    public final java.util.Map overrides = new java.util.HashMap();

    public TableView(org.apache.iceberg.BaseTable table) {
        super(table.operations(), table.name());
    }

    public java.util.Map properties() {
        java.util.Map all = new java.util.HashMap(overrides);
        all.putAll(super.properties());
        return all;
    }
}
"""


class Chunk(NamedTuple):
    """A column of a file's first row group."""

    encodings: set[str]
    is_from_java: bool
    # If all its values are in a dictionary that pays: the size of that, for each byte of the row group.
    dictionary_share: float | None

    def has_dictionary(self) -> bool:
        return any("DICTIONARY" in encoding for encoding in self.encodings)


def sample_files(table: JavaObject, where: JavaObject) -> list[JavaObject]:
    with contextlib.closing(table.newScan().filter(where).ignoreResiduals().planFiles()) as tasks:
        files = [task.file() for task in islice(tasks.iterator(), MAX_LISTED_FILES)]
    largest = sorted(range(len(files)), key=lambda index: files[index].fileSizeInBytes())[-SAMPLED_FILES:]
    chosen = {*largest, *range(0, len(files), len(files) // SAMPLED_FILES + 1)}
    return [files[index] for index in chosen if files[index].format().name() == "PARQUET"]


def dictionary_share(parquet: JavaObject, stream: JavaObject, column: JavaObject, group_bytes: int) -> float | None:
    if column.getDictionaryPageOffset() <= 0 or column.getEncodingStats() is None:
        return None
    # Java gives up a dictionary that saves nothing, and no value takes under 4 bytes without one.
    if (
        column.getEncodingStats().hasNonDictionaryEncodedPages()
        or column.getTotalUncompressedSize() > 3 * column.getValueCount()
    ):
        return None
    stream.seek(column.getDictionaryPageOffset())
    return int(parquet.Util.readPageHeader(stream).getUncompressed_page_size()) / group_bytes


def has_deltas(footer: JavaObject) -> bool:
    """By the text of the row group, which takes one call to the JVM however many columns there are."""
    return any(encoding in group.toString() for group in islice(footer.getRow_groups(), 1) for encoding in DELTAS)


def read_chunks(jvm: JVMView, stream: JavaObject, footer: JavaObject) -> dict[int | str, Chunk]:
    """By field id or, in an imported file, by path."""
    parquet = jvm.org.apache.iceberg.shaded.org.apache.parquet.format
    metadata = parquet.converter.ParquetMetadataConverter().fromParquetMetadata(footer)
    is_from_java = (footer.getCreated_by() or "").startswith("parquet-mr version")  # Trino's is "parquet-mr-trino".
    chunks: dict[int | str, Chunk] = {}
    for group in islice(metadata.getBlocks(), 1):
        group_bytes = max(group.getCompressedSize(), 1)
        for column in group.getColumns():
            id_ = metadata.getFileMetaData().getSchema().getType(column.getPath().toArray()).getId()
            chunks[column.getPath().toDotString() if id_ is None else id_.intValue()] = Chunk(
                {encoding.name() for encoding in column.getEncodings().iterator()},
                is_from_java,
                dictionary_share(parquet, stream, column, group_bytes),
            )
    return chunks


def sample_chunks(jvm: JVMView, table: JavaObject, where: JavaObject) -> list[dict[int | str, Chunk]]:
    """Those of the sampled files that have deltas."""
    samples = []
    for file in sample_files(table, where):
        # The rewrite itself reports a file that cannot be read.
        with (
            contextlib.suppress(Exception),
            contextlib.closing(table.io().newInputFile(file.path()).newStream()) as stream,
        ):
            footer = read_footer(jvm, stream, file.fileSizeInBytes(), skip_row_groups=False)
            if footer is not None and has_deltas(footer):
                samples.append(read_chunks(jvm, stream, footer))
    return samples


def max_dictionary_share(table: JavaObject) -> float:
    """Up to this, a dictionary fits in an output's row group even if no two inputs share a value."""
    properties, summary = table.properties(), table.currentSnapshot().summary() or {}
    group_bytes = int(properties.get("write.parquet.row-group-size-bytes") or DEFAULT_ROW_GROUP_BYTES)
    table_bytes = int(summary.get("total-files-size") or group_bytes)
    dictionary_bytes = int(properties.get("write.parquet.dict-size-bytes") or DEFAULT_DICTIONARY_BYTES)
    return dictionary_bytes / max(min(group_bytes, table_bytes), 1)


def suits_v2(encoding: str, chunks: list[Chunk], max_share: float) -> bool:
    """Whether a column, which `v2` may give that encoding, gets none that its writers do not use."""
    if any(chunk.is_from_java for chunk in chunks):  # It has written deltas, and so wrote with v2 itself.
        return True
    if encoding == "RLE":  # Levels have it too. Spark's vectorized reader refuses it for values.
        return False
    if any(encoding in chunk.encodings for chunk in chunks):
        return True
    return bool(chunks) and all(
        chunk.dictionary_share is not None and chunk.dictionary_share <= max_share for chunk in chunks
    )


def writer_properties(jvm: JVMView, table: JavaObject, where: JavaObject) -> dict[str, str]:
    samples = sample_chunks(jvm, table, where)
    if not samples:
        return {}
    properties, max_share = {PAGE_VERSION: "v2"}, max_dictionary_share(table)
    for column in jvm.org.apache.iceberg.parquet.ParquetSchemaUtil.convert(table.schema(), "table").getColumns():
        leaf = column.getPrimitiveType()
        encoding = V2_ENCODINGS.get(leaf.getPrimitiveTypeName().name())
        if encoding is None or leaf.getId() is None:
            continue
        keys = leaf.getId().intValue(), ".".join(column.getPath())
        chunks = [sample[key] for sample in samples for key in keys if key in sample]
        if not suits_v2(encoding, chunks, max_share):
            return {}
        if not any(chunk.has_dictionary() for chunk in chunks):
            properties[USES_DICTIONARY + table.schema().findColumnName(keys[0])] = "false"
    return properties


@functools.lru_cache(maxsize=1)
def compile_table_view(jvm: JVMView) -> JavaObject:
    """Only once, since Py4J tells classes apart by their names. Spark compiles its own code with Janino."""
    compiler = jvm.org.codehaus.janino.SimpleCompiler()
    compiler.setParentClassLoader(jvm.java.lang.Thread.currentThread().getContextClassLoader())
    compiler.cook(TABLE_VIEW)
    return compiler.getClassLoader().loadClass("TableView")


def table_for_rewrite(gateway: JavaGateway, table: JavaObject, where: JavaObject) -> JavaObject:
    """The table, or a view of it with the properties that keep its encodings. Those that it sets itself stand."""
    jvm = gateway.jvm
    if table.properties().containsKey(PAGE_VERSION) or table.currentSnapshot() is None:
        return table
    properties = writer_properties(jvm, table, where)
    if not properties:
        return table
    view_class = compile_table_view(jvm)
    arguments = gateway.new_array(jvm.java.lang.Object, 1)
    arguments[0] = table
    view = view_class.getConstructors()[0].newInstance(arguments)
    view_class.getField("overrides").get(view).update(properties)
    return view
