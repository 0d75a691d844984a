"""Records as objects: building a batch from them, and reading them out of one.

This is the careful, slow way through a batch. Produce and fetch do not take it unless something is wrong.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from kbroker_protocol.batch import (
    HEADER_BYTES,
    MAGIC,
    NO_LEADER_EPOCH,
    NO_PRODUCER_ID,
    NO_TIMESTAMP,
    TRANSACTIONAL_FLAG,
    BatchHeader,
    Buffer,
    read_header,
    write_header,
)
from kbroker_protocol.compression import Compression, compress, decompress
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.varint import encode_varint, read_varint, read_varlong

_MAX_BATCH_BYTES = 2**31 - 1
_NO_ATTRIBUTES = b"\x00"


class Record(msgspec.Struct):
    key: bytes | None = None
    value: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp_ms: int = NO_TIMESTAMP
    offset: int = 0


def build_batch(
    records: Iterable[Record],
    *,
    compression: Compression = Compression.NONE,
    producer_id: int = NO_PRODUCER_ID,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    transactional: bool = False,
) -> bytearray:
    """Numbers the records from 0, whatever their `offset` says."""
    listed = list(records)
    if not listed:
        raise ValueError("a batch needs at least one record")
    base_timestamp_ms = listed[0].timestamp_ms
    encoded = b"".join(_encode_record(record, index, base_timestamp_ms) for index, record in enumerate(listed))
    batch = bytearray(HEADER_BYTES) + compress(compression, encoded)
    header = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=NO_LEADER_EPOCH,
        magic=MAGIC,
        crc=0,
        attributes=compression | (TRANSACTIONAL_FLAG if transactional else 0),
        last_offset_delta=len(listed) - 1,
        base_timestamp_ms=base_timestamp_ms,
        max_timestamp_ms=max(record.timestamp_ms for record in listed),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(listed),
    )
    write_header(batch, header)
    return batch


def read_records(batch: Buffer) -> Iterator[Record]:
    """Yields the records of one batch, with absolute offsets and timestamps."""
    header = read_header(batch)
    data = decompress(header.compression, memoryview(batch)[HEADER_BYTES : header.size_bytes], _MAX_BATCH_BYTES)
    for record in decode_records(header, data):
        if header.has_log_append_time:
            record.timestamp_ms = header.max_timestamp_ms
        yield record


def decode_records(header: BatchHeader, data: bytes) -> Iterator[Record]:
    """Yields the records in a batch's decompressed `data`, as their producer stamped them.

    Raises KafkaError(INVALID_RECORD), naming the record and its fault.
    """
    position = 0
    for index in range(header.record_count):
        try:
            size_bytes, position = read_varint(data, position)
            if not 0 <= size_bytes <= len(data) - position:
                raise ValueError(f"it declares {size_bytes} bytes, and {len(data) - position} remain")
            record = _decode_record(header, data[position : position + size_bytes])
        except (IndexError, ValueError) as error:
            fault = "it ends too soon" if isinstance(error, IndexError) else error
            message = f"Record {index} of {header.record_count} in the batch is malformed: {fault}."
            raise KafkaError(ErrorCode.INVALID_RECORD, message) from error
        position += size_bytes
        yield record
    if position != len(data):
        message = (
            f"The batch has {len(data) - position} bytes left after the {header.record_count} records it declares."
        )
        raise KafkaError(ErrorCode.INVALID_RECORD, message)


def wrap_int64(value: int) -> int:
    """Sums of timestamps wrap, as they do in the clients that read them."""
    return (value + 2**63) % 2**64 - 2**63


def _decode_record(header: BatchHeader, body: bytes) -> Record:
    timestamp_delta, position = read_varlong(body, len(_NO_ATTRIBUTES))
    offset_delta, position = read_varint(body, position)
    key, position = _read_field(body, position)
    value, position = _read_field(body, position)
    header_count, position = read_varint(body, position)
    if header_count < 0:
        raise ValueError(f"it declares {header_count} headers")
    headers = []
    for _ in range(header_count):
        name, position = _read_field(body, position)
        if name is None:
            raise ValueError("a header has a null name")
        header_value, position = _read_field(body, position)
        headers.append((name.decode(errors="replace"), header_value))
    if position != len(body):
        raise ValueError(f"it declares {len(body)} bytes, and its fields take {position}")
    timestamp_ms = wrap_int64(header.base_timestamp_ms + timestamp_delta)
    return Record(key, value, tuple(headers), timestamp_ms, header.base_offset + offset_delta)


def _read_field(body: bytes, position: int) -> tuple[bytes | None, int]:
    size_bytes, position = read_varint(body, position)
    if size_bytes < 0:
        return None, position
    return body[position : position + size_bytes], position + size_bytes


def _encode_record(record: Record, offset_delta: int, base_timestamp_ms: int) -> bytes:
    parts = [
        _NO_ATTRIBUTES,
        encode_varint(wrap_int64(record.timestamp_ms - base_timestamp_ms)),
        encode_varint(offset_delta),
        _encode_field(record.key),
        _encode_field(record.value),
        encode_varint(len(record.headers)),
    ]
    for name, value in record.headers:
        parts += (_encode_field(name.encode()), _encode_field(value))
    return _encode_field(b"".join(parts))


def _encode_field(field: bytes | None) -> bytes:
    return encode_varint(-1) if field is None else encode_varint(len(field)) + field
