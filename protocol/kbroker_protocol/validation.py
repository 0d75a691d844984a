"""Every check that Kafka makes on a producer's batch, in Kafka's order and with its error codes.

A batch that passes is whole and numbered from 0, and its header tells the truth about its timestamps.
"""

from contextlib import suppress

import msgspec

from kbroker_protocol.batch import (
    CHECKSUMMED_FROM,
    COMPRESSION_MASK,
    CONTROL_FLAG,
    HEADER,
    HEADER_BYTES,
    LOG_APPEND_TIME_FLAG,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    MAGIC_POSITION,
    NO_TIMESTAMP,
    BatchHeader,
    WritableBuffer,
    crc32c_function,
    read_header,
    write_header,
)
from kbroker_protocol.compression import Compression, compress, decompress, decompress_if_light
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.record_scan import scan_records
from kbroker_protocol.records import Record, build_batch, decode_records
from kbroker_protocol.varint import read_varint

_UNUSUAL_ATTRIBUTES = COMPRESSION_MASK | CONTROL_FLAG | LOG_APPEND_TIME_FLAG
_CHECKSUMMED = slice(CHECKSUMMED_FROM, None)
_unpack_header = HEADER.unpack_from
_MAX_INT64 = 2**63 - 1
# The length of the smallest message of any format.
_MIN_LENGTH = 14
_MAX_RECORD_ERRORS = 10_000
# What there is time for in a hurry: to scan, and to compress or read as objects.
_QUICK_SCAN_BYTES = 2 * 1024 * 1024
QUICK_REBUILD_BYTES = 32 * 1024

CheckedBatch = tuple[BatchHeader, WritableBuffer]


class BatchRules(msgspec.Struct, frozen=True, kw_only=True):
    """What a topic asks of a batch. The defaults are Kafka's, but for the caps on decompression and records."""

    max_message_bytes: int = 1_048_588
    max_decompressed_bytes: int = 128 * 1024 * 1024
    max_records: int = 1_000_000
    # Of one record in a compressed batch.
    max_decompressed_record_bytes: int = 2**31 - 9
    # None keeps the producer's codec.
    compression: Compression | None = None
    compression_level: int | None = None
    compact: bool = False
    log_append_time: bool = False
    timestamp_before_max_ms: int = _MAX_INT64
    timestamp_after_max_ms: int = 3_600_000


class InvalidRecords(KafkaError):
    """A refusal of a batch for the sake of some of its records, each given by its index."""

    def __init__(self, code: ErrorCode, message: str, record_errors: list[tuple[int, str]]) -> None:
        super().__init__(code, message)
        self.record_errors = record_errors


def validate_batch(batch: WritableBuffer, rules: BatchRules, now_ms: int, light_only: bool = False) -> CheckedBatch:
    """Returns the batch to store, which is nearly always `batch` itself, with its header.

    Raises KafkaError, or NeedsTime if it is `light_only`.
    """
    size_bytes = len(batch)
    if size_bytes < HEADER_BYTES:
        return validate_batch(_only_batch(batch), rules, now_ms, light_only)
    fields = _unpack_header(batch)
    header = BatchHeader(*fields)
    # Compiled code is slow to look up the header's attributes.
    offset, length, _, magic, crc, attributes, last_delta, base_ms, max_ms, producer_id, _, sequence, count = fields
    if length + LOG_OVERHEAD_BYTES != size_bytes or magic != MAGIC:
        return validate_batch(_only_batch(batch), rules, now_ms, light_only)
    if offset:
        raise _invalid(f"A batch's base offset must be 0, not {offset}.")
    if size_bytes > rules.max_message_bytes:
        raise _too_large(size_bytes, rules)
    view = batch if isinstance(batch, memoryview) else memoryview(batch)
    if crc32c_function()(view[_CHECKSUMMED]) != crc:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its checksum.")
    if count <= 0 or count != last_delta + 1:
        raise _invalid(f"The batch declares {count} records, and a last offset delta of {last_delta}.")
    if sequence < 0 <= producer_id:
        raise _invalid(f"The batch of producer {producer_id} has the sequence {sequence}.")

    if attributes & _UNUSUAL_ATTRIBUTES or size_bytes > _QUICK_SCAN_BYTES or count > rules.max_records:
        data, start = _record_data(batch, header, rules, light_only), 0
    else:
        # Bytes are so much quicker to index than a view that the copy pays.
        data, start = view.tobytes(), HEADER_BYTES
    deltas = scan_records(data, start, count, rules.compact)
    if deltas is None:
        return _validate_each_record(batch, header, data[start:], rules, now_ms, light_only)

    earliest_ms, latest_ms = base_ms + deltas[0], base_ms + deltas[1]
    if not (
        latest_ms == max_ms
        and latest_ms - now_ms <= rules.timestamp_after_max_ms
        and now_ms - earliest_ms <= rules.timestamp_before_max_ms
        and not rules.log_append_time
        and not attributes & LOG_APPEND_TIME_FLAG
    ):
        if _needs_record_checks(header, earliest_ms, latest_ms, rules, now_ms):
            return _validate_each_record(batch, header, data[start:], rules, now_ms, light_only)
        if rules.compression is not None:  # or a second try would find the batch stamped
            _check_time_to_recompress(header, data, rules, light_only)
        _stamp(batch, header, latest_ms, rules, now_ms)
    if rules.compression is not None and rules.compression != header.compression:
        _check_time_to_recompress(header, data, rules, light_only)
        return header, _recompress(header, data[start:], rules.compression, rules)
    return header, batch


def _check_time_to_recompress(header: BatchHeader, data: bytes, rules: BatchRules, light_only: bool) -> None:
    if light_only and len(data) > QUICK_REBUILD_BYTES and rules.compression != header.compression:
        raise NeedsTime


def _invalid(message: str) -> KafkaError:
    return KafkaError(ErrorCode.INVALID_RECORD, message)


def _too_large(size_bytes: int, rules: BatchRules) -> KafkaError:
    return KafkaError(
        ErrorCode.MESSAGE_TOO_LARGE,
        f"The batch takes {size_bytes} bytes, and max.message.bytes is {rules.max_message_bytes}.",
    )


def _only_batch(data: WritableBuffer) -> WritableBuffer:
    """The one batch in `data`, without the partial one that Kafka lets trail it."""
    size_bytes = _whole_batch_size(data)
    if size_bytes is None:
        raise _invalid("The request holds no whole record batch for this partition.")
    if data[MAGIC_POSITION] != MAGIC:
        raise _invalid(f"Only message format 2 is accepted, not {data[MAGIC_POSITION]}.")
    if _whole_batch_size(data[size_bytes:]) is not None:
        raise _invalid("A request may hold only one record batch for each partition.")
    if size_bytes < HEADER_BYTES:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"A batch of {size_bytes} bytes is shorter than its own header.")
    return data[:size_bytes]


def _whole_batch_size(data: WritableBuffer) -> int | None:
    if len(data) < LOG_OVERHEAD_BYTES:
        return None
    length = int.from_bytes(data[8:LOG_OVERHEAD_BYTES], signed=True)
    if length < _MIN_LENGTH:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"A batch cannot have the length {length}.")
    if len(data) > MAGIC_POSITION and data[MAGIC_POSITION] > MAGIC:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"There is no message format {data[MAGIC_POSITION]}.")
    return LOG_OVERHEAD_BYTES + length if LOG_OVERHEAD_BYTES + length <= len(data) else None


def _record_data(batch: WritableBuffer, header: BatchHeader, rules: BatchRules, light_only: bool) -> bytes:
    if header.is_control:
        raise _invalid("Only the broker may write control batches.")
    if header.record_count > rules.max_records:
        raise _invalid(f"The batch has {header.record_count} records, and message.max.records is {rules.max_records}.")
    payload, max_bytes = memoryview(batch)[HEADER_BYTES:], rules.max_decompressed_bytes
    try:
        if light_only:
            data = decompress_if_light(header.compression, payload, max_bytes, _QUICK_SCAN_BYTES)
        else:
            data = decompress(header.compression, payload, max_bytes)
    except ValueError as error:
        # Kafka has no better code for this, and clients would retry CORRUPT_MESSAGE in vain.
        raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, f"The batch cannot be decompressed: {error}.") from error
    if len(data) > rules.max_decompressed_record_bytes and header.compression:
        _check_record_sizes(data, rules.max_decompressed_record_bytes)
    return data


def _check_record_sizes(data: bytes, max_bytes: int) -> None:
    position = 0
    # A malformed record is for the scan to find.
    with suppress(IndexError, ValueError):
        while len(data) - position > max_bytes:
            size_bytes, position = read_varint(data, position)
            if size_bytes > max_bytes:
                raise _invalid(
                    f"A record decompresses to {size_bytes} bytes, and max.decompressed.message.bytes is {max_bytes}."
                )
            if size_bytes <= 0:
                return
            position += size_bytes


def _needs_record_checks(header: BatchHeader, earliest_ms: int, latest_ms: int, rules: BatchRules, now_ms: int) -> bool:
    if rules.log_append_time:
        return header.has_log_append_time
    return latest_ms - now_ms > rules.timestamp_after_max_ms or now_ms - earliest_ms > rules.timestamp_before_max_ms


def _validate_each_record(
    batch: WritableBuffer, header: BatchHeader, data: bytes, rules: BatchRules, now_ms: int, light_only: bool
) -> CheckedBatch:
    if light_only and len(data) > QUICK_REBUILD_BYTES:
        raise NeedsTime
    record_errors = []
    code = ErrorCode.INVALID_RECORD
    latest_ms = -_MAX_INT64
    in_order = True
    for index, record in enumerate(decode_records(header, data)):
        if rules.compact and record.key is None:
            record_errors.append((index, "A compacted topic needs a key on every record."))
        elif fault := _timestamp_fault(header, record, rules, now_ms):
            record_errors.append((index, fault))
            code = ErrorCode.INVALID_TIMESTAMP
        latest_ms = max(latest_ms, record.timestamp_ms)
        in_order &= record.offset == index
        if len(record_errors) == _MAX_RECORD_ERRORS:
            break
    if record_errors:
        message = f"{len(record_errors)} of the batch's records were refused. The first: {record_errors[0][1]}"
        raise InvalidRecords(code, message, record_errors)
    compression = header.compression if rules.compression is None else rules.compression
    if not in_order:
        header, batch = _renumber(header, data)
        data = bytes(batch[HEADER_BYTES:])
    if not in_order or compression != header.compression:
        batch = _recompress(header, data, compression, rules)
    _stamp(batch, header, latest_ms, rules, now_ms)
    return header, batch


def _timestamp_fault(header: BatchHeader, record: Record, rules: BatchRules, now_ms: int) -> str | None:
    if rules.log_append_time:
        return "Only the broker may set the timestamp type LogAppendTime." if header.has_log_append_time else None
    earliest_ms, latest_ms = now_ms - rules.timestamp_before_max_ms, now_ms + rules.timestamp_after_max_ms
    if record.timestamp_ms == NO_TIMESTAMP or earliest_ms <= record.timestamp_ms <= latest_ms:
        return None
    setting = "before" if record.timestamp_ms < earliest_ms else "after"
    return (
        f"The timestamp {record.timestamp_ms} is outside [{earliest_ms}, {latest_ms}]; "
        f"check the producer's clock, or raise message.timestamp.{setting}.max.ms."
    )


def _renumber(header: BatchHeader, data: bytes) -> tuple[BatchHeader, bytearray]:
    """Some old clients number their records wrongly. Stored so, they would give consumers wrong offsets."""
    batch = build_batch(
        decode_records(header, data),
        producer_id=header.producer_id,
        producer_epoch=header.producer_epoch,
        base_sequence=header.base_sequence,
        transactional=header.is_transactional,
    )
    return read_header(batch), batch


def _recompress(header: BatchHeader, data: bytes, compression: Compression, rules: BatchRules) -> bytearray:
    """A batch of the same records under another codec. `header` is changed to match."""
    batch = bytearray(HEADER_BYTES) + compress(compression, data, rules.compression_level)
    if len(batch) > rules.max_message_bytes:
        raise KafkaError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"Under the topic's compression.type the batch takes {len(batch)} bytes, and max.message.bytes is "
            f"{rules.max_message_bytes}.",
        )
    header.attributes = header.attributes & ~COMPRESSION_MASK | compression
    write_header(batch, header)
    return batch


def _stamp(batch: WritableBuffer, header: BatchHeader, latest_ms: int, rules: BatchRules, now_ms: int) -> None:
    if rules.log_append_time:
        header.attributes |= LOG_APPEND_TIME_FLAG
        header.max_timestamp_ms = now_ms
    else:
        header.attributes &= ~LOG_APPEND_TIME_FLAG
        header.max_timestamp_ms = latest_ms
    write_header(batch, header)
