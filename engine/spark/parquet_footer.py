"""Reads a Parquet file's footer with the classes that Iceberg's runtime ships. For driver.py's other modules."""

from __future__ import annotations

from py4j.java_gateway import JavaObject, JVMView

MAGIC = b"PAR1"
TRAILER_BYTES = 8  # the footer's length, and the magic


def read_tail(jvm: JVMView, stream: JavaObject, file_size: int, size: int) -> bytes:
    stream.seek(max(file_size - size, 0))
    return bytes(jvm.org.apache.commons.io.IOUtils.toByteArray(stream))


def read_footer(jvm: JVMView, stream: JavaObject, file_size: int, *, skip_row_groups: bool) -> JavaObject | None:
    """None for a file that does not end with a footer."""
    trailer = read_tail(jvm, stream, file_size, TRAILER_BYTES)
    footer_bytes = int.from_bytes(trailer[: -len(MAGIC)], "little")
    is_trailer = len(trailer) == TRAILER_BYTES and trailer.endswith(MAGIC)
    if not is_trailer or not 0 < footer_bytes < file_size - TRAILER_BYTES:
        return None
    stream.seek(file_size - TRAILER_BYTES - footer_bytes)
    parquet = jvm.org.apache.iceberg.shaded.org.apache.parquet.format
    return parquet.Util.readFileMetaData(jvm.java.io.BufferedInputStream(stream), skip_row_groups)
