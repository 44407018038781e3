"""Turns PyArrow's files into forms that only other writers make. Each function changes a file in place.

Numbers are the field ids of parquet.thrift.
"""

import io
import struct

import pyarrow as pa
import pyarrow.parquet as pq

from harness import imports, thrift

LZ4 = 5
BIT_PACKED = 4


def chunks_of(footer):
    return [chunk for group in footer[4] for chunk in group[1]]


def edit_pages(path, edit_page, edit_chunk):
    """`edit_page` takes a page's header, which it may change, and its body, and returns the new body."""
    source, out = io.BytesIO(path.read_bytes()), bytearray(b"PAR1")
    footer = thrift.read_footer(source)
    for chunk in chunks_of(footer):
        metadata, start, data_offsets = chunk[3], len(out), []
        end = source.seek(metadata.get(11, metadata[9])) + metadata[7]
        while source.tell() < end:
            header = thrift.read_struct(source, source.tell())
            body = edit_page(header, source.read(header[3]))
            data_offsets += [] if 7 in header else [len(out)]
            out += thrift.encode(header | {3: len(body)}) + body
        metadata |= {7: thrift.Long(len(out) - start), 9: thrift.Long(data_offsets[0])}
        if 11 in metadata:
            metadata[11] = thrift.Long(start)
        edit_chunk(metadata)
        for index_field in range(4, 8):
            chunk.pop(index_field, None)
    for group in footer[4]:
        del group[5], group[6]
    encoded = thrift.encode(footer)
    path.write_bytes(out + encoded + struct.pack("<I", len(encoded)) + b"PAR1")


def compress_with_old_lz4(path, framed, block_bytes=1000):
    """The deprecated codec: in Hadoop's frames, as Java writes it, or without them, as Arrow once did.

    The file has uncompressed pages of the first version.
    """

    def frame(block):
        packed = pa.compress(block, "lz4_raw", asbytes=True)
        return struct.pack(">II", len(block), len(packed)) + packed

    def compress(_header, body):
        if not framed:
            return pa.compress(body, "lz4_raw", asbytes=True)
        return b"".join(frame(body[at : at + block_bytes]) for at in range(0, len(body), block_bytes))

    edit_pages(path, compress, lambda metadata: metadata.update({4: LZ4}))


def pack_levels(path):
    """Gives flat, optional columns without dictionaries the deprecated BIT_PACKED levels."""
    data = pq.ParquetFile(path)
    groups = (data.read_row_group(index) for index in range(data.num_row_groups))
    present = iter([value.is_valid for group in groups for column in group.columns for value in column])

    def replace_levels(header, body):
        count = header[5][1]
        bits = "".join(str(int(next(present))) for _ in range(count)) + "0" * (-count % 8)
        body = int(bits, 2).to_bytes(len(bits) // 8) + body[4 + int.from_bytes(body[:4], "little") :]
        header[2] = len(body)
        header[5] |= {3: BIT_PACKED, 4: BIT_PACKED}
        return body

    edit_pages(path, replace_levels, lambda metadata: metadata.update({2: [0, BIT_PACKED]}))


def make_lists_two_level(path, element_name):
    """Each list's repeated group gives way to its element, which must be required."""

    def edit(footer):
        elements = iter(footer[2])
        footer[2] = []
        for element in elements:
            if element[4] == b"list":
                element = next(elements) | {3: 2, 4: element_name.encode()}
            footer[2].append(element)
        for chunk in chunks_of(footer):
            chunk[3][3] = b".".join(chunk[3][3]).replace(b"list.element", element_name.encode()).split(b".")
            chunk[3].pop(16, None)

    imports.edit_footer(path, edit)


def edit_schema(path, edit):
    """`edit` changes each element below the root in place."""
    imports.edit_footer(path, lambda footer: [edit(element) for element in footer[2][1:]])
