"""Records as objects: building a batch from them, and reading them out of one.

This is the careful, slow way through a batch. Produce and fetch do not take it unless something is wrong.
"""

import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from kbroker_protocol.batch import (
    CONTROL_FLAG,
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
_MAX_HEADERS = 2**20  # twice what a batch of Kafka's default size has room for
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
    control: bool = False,
) -> bytearray:
    """Numbers the records from 0, whatever their `offset` says."""
    encoded = io.BytesIO()
    count = base_timestamp_ms = max_timestamp_ms = 0
    for record in records:
        if not count:
            base_timestamp_ms = max_timestamp_ms = record.timestamp_ms
        max_timestamp_ms = max(max_timestamp_ms, record.timestamp_ms)
        encoded.write(_encode_record(record, count, base_timestamp_ms))
        count += 1
    if not count:
        raise ValueError("a batch needs at least one record")
    batch = bytearray(HEADER_BYTES) + compress(compression, encoded.getvalue())
    header = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=NO_LEADER_EPOCH,
        magic=MAGIC,
        crc=0,
        attributes=compression | (TRANSACTIONAL_FLAG if transactional else 0) | (CONTROL_FLAG if control else 0),
        last_offset_delta=count - 1,
        base_timestamp_ms=base_timestamp_ms,
        max_timestamp_ms=max_timestamp_ms,
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=count,
    )
    write_header(batch, header)
    return batch


def read_records(batch: Buffer, *, with_headers: bool = True) -> Iterator[Record]:
    """Yields the records of one batch, with absolute offsets and timestamps."""
    header = read_header(batch)
    data = decompress(header.compression, memoryview(batch)[HEADER_BYTES : header.size_bytes], _MAX_BATCH_BYTES)
    for record in decode_records(header, data, with_headers=with_headers):
        if header.has_log_append_time:
            record.timestamp_ms = header.max_timestamp_ms
        yield record


def decode_records(header: BatchHeader, data: bytes, *, with_headers: bool = True) -> Iterator[Record]:
    """Yields the records in a batch's decompressed `data`, as their producer stamped them.

    Raises KafkaError(INVALID_RECORD), naming the record and its fault.
    """
    position = 0
    for index in range(header.record_count):
        try:
            size_bytes, position = read_varint(data, position)
            if not 0 <= size_bytes <= len(data) - position:
                raise ValueError(f"it declares {size_bytes} bytes, and {len(data) - position} remain")
            record = _decode_record(header, data[position : position + size_bytes], with_headers)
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


def _decode_record(header: BatchHeader, body: bytes, with_headers: bool) -> Record:
    timestamp_delta, position = read_varlong(body, len(_NO_ATTRIBUTES))
    offset_delta, position = read_varint(body, position)
    key, position = _read_field(body, position)
    value, position = _read_field(body, position)
    headers = _decode_headers(body, position) if with_headers else ()
    timestamp_ms = wrap_int64(header.base_timestamp_ms + timestamp_delta)
    return Record(key, value, headers, timestamp_ms, header.base_offset + offset_delta)


def _decode_headers(body: bytes, position: int) -> tuple[tuple[str, bytes | None], ...]:
    header_count, position = read_varint(body, position)
    if not 0 <= header_count <= _MAX_HEADERS:
        raise ValueError(f"it declares {header_count} headers, and may have from 0 to {_MAX_HEADERS}")
    headers = []
    for _ in range(header_count):
        name, position = _read_field(body, position)
        if name is None:
            raise ValueError("a header has a null name")
        header_value, position = _read_field(body, position)
        headers.append((name.decode(errors="replace"), header_value))
    if position != len(body):
        raise ValueError(f"it declares {len(body)} bytes, and its fields take {position}")
    return tuple(headers)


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
