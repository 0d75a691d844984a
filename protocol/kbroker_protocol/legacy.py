"""Message formats 0 and 1, which clients from before Kafka 0.11 speak, to and from record batches.

A message set is messages laid end to end, each with its own offset and CRC-32. Format 1 adds a timestamp. Compression
puts a whole set in the value of one wrapper message, which takes the offset of the last message inside.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kbroker_protocol.batch import (
    COMPRESSION_MASK,
    LOG_APPEND_TIME_FLAG,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    NO_TIMESTAMP,
    BatchHeader,
    Buffer,
    read_header,
    write_header,
)
from kbroker_protocol.compression import Compression, DecompressionError, compress, decompress, decompress_if_light
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_protocol.validation import QUICK_REBUILD_BYTES, BatchRules

MAX_MESSAGES_PER_SET = 100_000
"""Each is converted as an object, and a small compressed set could hold millions."""

_PLACEMENT = struct.Struct(">qi")  # offset, length
_CRC = struct.Struct(">I")
_FLAGS = struct.Struct(">bb")  # format, attributes
_TIMESTAMP = struct.Struct(">q")
_SIZE = struct.Struct(">i")
_MIN_LENGTH = _CRC.size + _FLAGS.size + 2 * _SIZE.size
_CODECS = (Compression.GZIP, Compression.SNAPPY, Compression.LZ4)

_LZ4_DESCRIPTOR_POSITION = 4
_LZ4_HAS_CONTENT_SIZE = 0x08


class _Message(NamedTuple):
    magic: int
    attributes: int
    record: Record


def to_batch(message_set: Buffer, rules: BatchRules, light_only: bool = False) -> bytearray:
    """A producer's messages as one batch, compressed as they were. Raises KafkaError, or NeedsTime if `light_only`."""
    if light_only and len(message_set) > QUICK_REBUILD_BYTES:
        raise NeedsTime
    messages = _read_set(bytes(message_set), rules.max_message_bytes)
    if not messages:
        raise _invalid("The request holds no whole message for this partition.")
    first = messages[0]
    compression = Compression.NONE
    if any(message.attributes & COMPRESSION_MASK for message in messages):
        if len(messages) > 1:
            raise _invalid("A compressed message must be the only one for its partition.")
        compression, messages = _unwrap(first, rules.max_decompressed_bytes, light_only)
    if any(message.magic != first.magic for message in messages):
        raise _invalid("The messages are not all of one format.")
    batch = build_batch((message.record for message in messages), compression=compression)
    if first.magic and first.attributes & LOG_APPEND_TIME_FLAG:  # which the checks on a batch judge
        header = read_header(batch)
        header.attributes |= LOG_APPEND_TIME_FLAG
        write_header(batch, header)
    return batch


def to_messages(header: BatchHeader, batch: Buffer, magic: int, first_offset: int) -> Iterator[bytes]:
    """A stored batch's records from `first_offset` on: a message each, or one wrapper if the batch is compressed.

    Record headers and transaction markers have no form in these formats, and are left out.
    """
    if header.is_control:
        return
    if header.compression is Compression.ZSTD:
        raise KafkaError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "Message formats 0 and 1 cannot carry zstd.")
    attributes = header.attributes & LOG_APPEND_TIME_FLAG if magic else 0
    records = (record for record in read_records(batch, with_headers=False) if record.offset >= first_offset)
    if header.compression is Compression.NONE:
        for record in records:
            yield _encode(record, record.offset, magic, attributes)
    elif wrapped := list(records):
        yield _wrap(wrapped, header.compression, magic, attributes)


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_RECORD, message)


def _corrupt(message: str) -> KafkaError:
    return KafkaError(ErrorCode.CORRUPT_MESSAGE, message)


def _read_set(data: bytes, max_message_bytes: int) -> list[_Message]:
    """As in Kafka, a partial message may trail the whole ones."""
    messages: list[_Message] = []
    position = 0
    while position + LOG_OVERHEAD_BYTES <= len(data):
        _, length = _PLACEMENT.unpack_from(data, position)
        if length < _MIN_LENGTH:
            raise _corrupt(f"A message cannot have the length {length}.")
        start, size_bytes = position + LOG_OVERHEAD_BYTES, LOG_OVERHEAD_BYTES + length
        position += size_bytes
        if position > len(data):
            break
        if size_bytes > max_message_bytes:
            fault = f"A message takes {size_bytes} bytes, and max.message.bytes is {max_message_bytes}."
            raise KafkaError(ErrorCode.MESSAGE_TOO_LARGE, fault)
        if len(messages) == MAX_MESSAGES_PER_SET:
            fault = f"The set has more than {MAX_MESSAGES_PER_SET} messages; send smaller batches."
            raise KafkaError(ErrorCode.MESSAGE_TOO_LARGE, fault)
        messages.append(_decode(data[start:position]))
    return messages


def _decode(body: bytes) -> _Message:
    magic, attributes = _FLAGS.unpack_from(body, _CRC.size)
    if magic not in (0, 1):
        fault = f"A message set holds formats 0 and 1, not {magic}."
        raise _invalid(fault) if magic == MAGIC else _corrupt(fault)
    if zlib.crc32(body[_CRC.size :]) != _CRC.unpack_from(body)[0]:
        raise _corrupt("A message does not match its checksum.")
    position = _CRC.size + _FLAGS.size
    try:
        timestamp_ms = _TIMESTAMP.unpack_from(body, position)[0] if magic else NO_TIMESTAMP
        key, position = _read_field(body, position + (_TIMESTAMP.size if magic else 0))
        value, position = _read_field(body, position)
    except struct.error as error:
        raise _corrupt("A message ends before its value.") from error
    if position > len(body):
        raise _corrupt(f"A message declares {len(body)} bytes, and its fields take {position}.")
    return _Message(magic, attributes, Record(key, value, timestamp_ms=timestamp_ms))


def _read_field(body: bytes, position: int) -> tuple[bytes | None, int]:
    start = position + _SIZE.size
    size_bytes = _SIZE.unpack_from(body, position)[0]
    return (None, start) if size_bytes < 0 else (body[start : start + size_bytes], start + size_bytes)


def _unwrap(wrapper: _Message, max_bytes: int, light_only: bool) -> tuple[Compression, list[_Message]]:
    if (codec := wrapper.attributes & COMPRESSION_MASK) not in _CODECS:
        raise _invalid(f"Message format {wrapper.magic} has gzip, snappy and lz4, and no codec {codec}.")
    compression, data = Compression(codec), wrapper.record.value
    if data is None:
        raise _invalid("A compressed message has a null value.")
    if compression is Compression.LZ4 and wrapper.magic == 0:
        data = _with_lz4_header_checksum(data, hashed_from=_LZ4_DESCRIPTOR_POSITION)
    try:
        if light_only:
            inner = decompress_if_light(compression, data, max_bytes, QUICK_REBUILD_BYTES)
        else:
            inner = decompress(compression, data, max_bytes)
    except DecompressionError as error:
        # The same code as for a record batch: clients would retry CORRUPT_MESSAGE in vain.
        raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, f"The message cannot be decompressed: {error}.") from error
    if not (messages := _read_set(inner, max_bytes)):
        raise _invalid("A compressed message has no messages inside.")
    if any(message.attributes & COMPRESSION_MASK for message in messages):
        raise _invalid("A compressed message has another inside.")
    if wrapper.attributes & LOG_APPEND_TIME_FLAG:
        for message in messages:
            message.record.timestamp_ms = wrapper.record.timestamp_ms
    return compression, messages


def _wrap(records: Sequence[Record], compression: Compression, magic: int, attributes: int) -> bytes:
    base_offset = records[0].offset if magic else 0  # format 1 numbers the inner messages from the first
    data = compress(compression, b"".join(_encode(r, r.offset - base_offset, magic, attributes) for r in records))
    if compression is Compression.LZ4 and magic == 0:
        data = _with_lz4_header_checksum(data, hashed_from=0)
    wrapper = Record(value=data, timestamp_ms=max(record.timestamp_ms for record in records))
    return _encode(wrapper, records[-1].offset, magic, attributes | compression)


def _encode(record: Record, offset: int, magic: int, attributes: int) -> bytes:
    timestamp = _TIMESTAMP.pack(record.timestamp_ms) if magic else b""
    body = b"".join((_FLAGS.pack(magic, attributes), timestamp, _encode_field(record.key), _encode_field(record.value)))
    return _PLACEMENT.pack(offset, _CRC.size + len(body)) + _CRC.pack(zlib.crc32(body)) + body


def _encode_field(field: bytes | None) -> bytes:
    return _SIZE.pack(-1) if field is None else _SIZE.pack(len(field)) + field


def _with_lz4_header_checksum(frame: bytes, hashed_from: int) -> bytes:
    """LZ4 hashes a frame's descriptor. Format 0 hashes the magic number before it too, and its clients insist."""
    import lz4.frame

    if len(frame) <= _LZ4_DESCRIPTOR_POSITION:
        return frame
    position = _LZ4_DESCRIPTOR_POSITION + 2 + (8 if frame[_LZ4_DESCRIPTOR_POSITION] & _LZ4_HAS_CONTENT_SIZE else 0)
    # The library offers its xxHash only as the checksum that ends a frame. A header holds that hash's second byte.
    xxhash = bytes(lz4.frame.compress(frame[hashed_from:position], content_checksum=True))[-4:]
    return frame[:position] + xxhash[1:2] + frame[position + 1 :]
