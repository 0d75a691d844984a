"""Taking records out of a stored batch, for compaction. Those that stay keep their offsets, timestamps and bytes."""

from collections.abc import Iterator

import msgspec

from kbroker_protocol.batch import (
    COMPRESSION_MASK,
    DELETE_HORIZON_FLAG,
    HEADER_BYTES,
    NO_TIMESTAMP,
    BatchHeader,
    Buffer,
    write_header,
)
from kbroker_protocol.records import wrap_int64
from kbroker_protocol.varint import encode_varint, read_varlong

_NO_ATTRIBUTES = b"\x00"


class RecordPlace(msgspec.Struct, gc=False):
    """What compaction asks of a record, and where it lies in its batch's decompressed data."""

    offset: int
    timestamp_ms: int
    key: bytes | None
    is_tombstone: bool
    start: int
    after_timestamp: int
    stop: int


def locate_records(header: BatchHeader, data: bytes) -> Iterator[RecordPlace]:
    """The batch must be sound: this checks nothing."""
    start = 0
    for _ in range(header.record_count):
        size_bytes, position = _read_number(data, start)
        stop = position + size_bytes
        timestamp_delta, after_timestamp = _read_number(data, position + 1)
        offset_delta, position = _read_number(data, after_timestamp)
        key_bytes, position = _read_number(data, position)
        key = None
        if key_bytes >= 0:
            key = data[position : position + key_bytes]
            position += key_bytes
        # The value's length comes next, and a varint's lowest bit is its sign.
        is_tombstone = data[position] & 1 == 1
        offset, timestamp_ms = header.base_offset + offset_delta, header.base_timestamp_ms + timestamp_delta
        yield RecordPlace(offset, timestamp_ms, key, is_tombstone, start, after_timestamp, stop)
        start = stop


def restamp(data: bytes, record: RecordPlace, base_timestamp_ms: int) -> bytes:
    """The record's bytes for a batch with another base timestamp."""
    delta = wrap_int64(record.timestamp_ms - base_timestamp_ms)
    body = _NO_ATTRIBUTES + encode_varint(delta) + data[record.after_timestamp : record.stop]
    return encode_varint(len(body)) + body


def assemble_batch(header: BatchHeader, payload: Buffer) -> bytearray:
    batch = bytearray(HEADER_BYTES)
    batch += payload
    write_header(batch, header)
    return batch


def empty_batch(header: BatchHeader) -> bytearray:
    """The batch with no records. It still tells its offsets, and its producer's epoch and sequences."""
    attributes = header.attributes & ~(COMPRESSION_MASK | DELETE_HORIZON_FLAG)
    emptied = msgspec.structs.replace(header, attributes=attributes, base_timestamp_ms=NO_TIMESTAMP, record_count=0)
    return assemble_batch(emptied, b"")


def _read_number(data: bytes, position: int) -> tuple[int, int]:
    """Nearly every varint here is one byte or two."""
    value = data[position]
    if value < 128:
        return (value >> 1) ^ -(value & 1), position + 1
    if (second := data[position + 1]) < 128:
        value += second * 128 - 128
        return (value >> 1) ^ -(value & 1), position + 2
    return read_varlong(data, position)
