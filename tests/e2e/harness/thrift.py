"""Thrift's compact protocol, as far as Parquet uses it. Structs are dictionaries by the field ids of parquet.thrift."""

import itertools


class Byte(int):
    pass


class Short(int):
    pass


class Long(int):
    pass


KINDS = {Byte: 3, Short: 4, int: 5, Long: 6, bytes: 8, list: 9, dict: 12}


def varint(source):
    number = 0
    for shift in itertools.count(0, 7):
        (byte,) = source.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def read_value(source, kind):
    if kind in (1, 2):
        return source.read(1) == b"\1"
    if kind == 3:
        return Byte(source.read(1)[0])
    if kind in (4, 5, 6):
        number = varint(source)
        return {4: Short, 5: int, 6: Long}[kind]((number >> 1) ^ -(number & 1))
    if kind == 8:
        return source.read(varint(source))
    if kind == 9:
        count, kind = divmod(source.read(1)[0], 16)
        return [read_value(source, kind) for _ in range(varint(source) if count == 15 else count)]
    assert kind == 12
    fields, id_ = {}, 0
    while byte := source.read(1)[0]:
        step, kind = divmod(byte, 16)
        id_ = id_ + step if step else read_value(source, 4)
        fields[id_] = kind == 1 if kind in (1, 2) else read_value(source, kind)
    return fields


def read_struct(source, offset, size=None):
    source.seek(offset)
    fields = read_value(source, 12)
    assert size in (None, source.tell() - offset)
    return fields


def read_footer(source):
    content = source.getvalue()
    size = int.from_bytes(content[-8:-4], "little")
    return read_struct(source, len(content) - 8 - size, size)


def encode_varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + encode_varint(number >> 7)


def encode(value):
    if isinstance(value, Byte):
        return bytes([value])
    if isinstance(value, int):
        return encode_varint(value << 1 ^ value >> 63)
    if isinstance(value, bytes):
        return encode_varint(len(value)) + value
    if isinstance(value, list):
        kind = KINDS[type(value[0]) if value else Long]
        return bytes([0xF0 | kind]) + encode_varint(len(value)) + b"".join(map(encode, value))
    fields = (
        bytes([2 - item]) + encode(id_)
        if isinstance(item, bool)
        else bytes([KINDS[type(item)]]) + encode(id_) + encode(item)
        for id_, item in sorted(value.items())
    )
    return b"".join(fields) + b"\0"
