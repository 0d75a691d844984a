"""The codes here are the ones that Apache Kafka 4.4 gave for the same batches."""

import pytest
from msgspec.structs import replace

from kbroker_protocol.batch import HEADER_BYTES, checksum, read_header, write_header
from kbroker_protocol.compression import Compression, compress
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_protocol.validation import BatchRules, InvalidRecords, validate_batch
from kbroker_protocol.varint import encode_varint

NOW_MS = 1_800_000_000_000
RECORD = Record(b"k", b"v", timestamp_ms=NOW_MS)
PLAIN_AND_COMPRESSED = pytest.mark.parametrize("compression", [Compression.NONE, Compression.GZIP])


def batch_of(records=(RECORD, RECORD), compression=Compression.NONE, payload=None, **header_fields):
    batch = build_batch(records, compression=compression)
    if payload is not None:
        batch[HEADER_BYTES:] = payload
    write_header(batch, replace(read_header(batch), **header_fields))
    return batch


def patched(batch, position, data):
    batch[position : position + len(data)] = data
    return batch


def framed(body):
    return encode_varint(len(body)) + body


def stored(batch, **rules):
    header, result = validate_batch(memoryview(batch), BatchRules(**rules), NOW_MS)
    assert header == read_header(result)
    assert header.crc == checksum(result)
    return result


def refusal(batch, **rules):
    with pytest.raises(KafkaError) as raised:
        stored(batch, **rules)
    return raised.value


REFUSED = {
    ErrorCode.INVALID_RECORD: {
        "empty": bytearray(),
        "part of a header": batch_of()[:30],
        "cut short": batch_of()[:-1],
        "two batches": batch_of() + batch_of(),
        "format 1": batch_of(magic=1),
        "base offset": batch_of(base_offset=5),
        "control": batch_of(attributes=0x20),
        "no sequence": batch_of(producer_id=1, producer_epoch=0),
        "no records": batch_of(payload=b"", record_count=0, last_offset_delta=-1),
        "count against delta": batch_of(last_offset_delta=5),
        "count too high": batch_of(record_count=2**31 - 1, last_offset_delta=2**31 - 2),
        "count too low": batch_of(record_count=1, last_offset_delta=0),
    },
    ErrorCode.CORRUPT_MESSAGE: {
        "checksum": patched(batch_of(), 17, b"abcd"),
        "negative length": patched(batch_of(), 8, b"\xff" * 4),
        "length within the header": patched(batch_of(), 8, (48).to_bytes(4))[:60],
        "trailing zeros": batch_of() + bytes(30),
        "format 3": batch_of(magic=3),
    },
    ErrorCode.MESSAGE_TOO_LARGE: {"large": batch_of([Record(value=bytes(1_048_588))])},
    ErrorCode.UNKNOWN_SERVER_ERROR: {
        "unknown codec": batch_of(attributes=5),
        "not gzip": batch_of(compression=Compression.GZIP, payload=b"garbage"),
    },
}


@pytest.mark.parametrize(
    ("batch", "code"),
    [pytest.param(batch, code, id=name) for code, batches in REFUSED.items() for name, batch in batches.items()],
)
def test_a_bad_batch_gets_kafkas_code(batch, code):
    assert refusal(batch).code is code


@PLAIN_AND_COMPRESSED
@pytest.mark.parametrize(
    "record",
    [
        pytest.param(framed(b"\0\0\0\x20\1\0"), id="key overruns"),
        pytest.param(framed(b"\0\0\0\1\x20\0"), id="value overruns"),
        pytest.param(framed(b"\0\0\0\1\1\1"), id="negative header count"),
        pytest.param(framed(b"\0\0\0\1\1\x20"), id="headers missing"),
        pytest.param(framed(b"\0\0\0\1\1\2\1\1"), id="null header name"),
        pytest.param(framed(b"\0\0\0\1\1\0\0"), id="spare byte"),
        pytest.param(framed(b"\0\0\xff\xff\xff\xff\xff\1\1\1\0"), id="endless varint"),
        pytest.param(b"\1\0\0\0\1\1\0", id="negative length"),
        pytest.param(b"\0", id="no body"),
    ],
)
def test_a_malformed_record_is_named(record, compression):
    error = refusal(batch_of([RECORD], compression, compress(compression, record)))
    assert error.code is ErrorCode.INVALID_RECORD
    assert "Record 0 of 1" in error.message


@pytest.mark.parametrize("body", [b"\7\0\0\1\1\0", b"\0\0\0\3\1\0", b"\0\0\0\1\1\2\2\xff\1"])
def test_oddities_that_kafka_lets_pass_are_stored_as_they_came(body):
    batch = batch_of([RECORD], payload=framed(body))
    assert stored(batch.copy()) == batch


def test_a_partial_batch_after_the_first_is_dropped():
    assert stored(batch_of() + batch_of()[:30]) == batch_of()


@PLAIN_AND_COMPRESSED
def test_wrongly_numbered_records_are_renumbered(compression):
    batch = batch_of(compression=compression, payload=compress(compression, framed(b"\0\0\0\1\1\0") * 2))
    assert [record.offset for record in read_records(stored(batch))] == [0, 1]


@PLAIN_AND_COMPRESSED
def test_a_compacted_topic_names_each_record_without_a_key(compression):
    error = refusal(batch_of([RECORD, Record(), RECORD, Record()], compression), compact=True)
    assert isinstance(error, InvalidRecords)
    assert (error.code, [index for index, _ in error.record_errors]) == (ErrorCode.INVALID_RECORD, [1, 3])


@pytest.mark.parametrize(("edge_ms", "step"), [(NOW_MS + 3_600_000, 1), (NOW_MS - 1000, -1)])
def test_a_timestamp_just_outside_the_window_is_refused(edge_ms, step):
    stored(batch_of([RECORD, Record(timestamp_ms=edge_ms), Record(timestamp_ms=-1)]), timestamp_before_max_ms=1000)
    error = refusal(batch_of([RECORD, Record(timestamp_ms=edge_ms + step)]), timestamp_before_max_ms=1000)
    assert (error.code, [index for index, _ in error.record_errors]) == (ErrorCode.INVALID_TIMESTAMP, [1])


@pytest.mark.parametrize("fields", [{"max_timestamp_ms": -1}, {"max_timestamp_ms": 2**60}, {"attributes": 8}])
def test_what_a_header_claims_about_time_is_corrected(fields):
    assert stored(batch_of(**fields)) == batch_of()


def test_log_append_time_replaces_the_producers_and_is_not_the_producers_to_set():
    batch = stored(batch_of([Record(timestamp_ms=2 * NOW_MS)]), log_append_time=True)
    assert [record.timestamp_ms for record in read_records(batch)] == [NOW_MS]
    assert refusal(batch_of(attributes=8), log_append_time=True).code is ErrorCode.INVALID_TIMESTAMP


def test_a_compression_bomb_is_refused():
    bomb = batch_of([Record(value=bytes(10**6))], Compression.ZSTD)
    assert refusal(bomb, max_decompressed_bytes=10**5).code is ErrorCode.MESSAGE_TOO_LARGE


def test_timestamps_further_apart_than_an_int64_survive_a_round_trip():
    timestamps_ms = [-1, 2**63 - 1]
    batch = build_batch([Record(timestamp_ms=timestamp_ms) for timestamp_ms in timestamps_ms])
    assert [record.timestamp_ms for record in read_records(batch)] == timestamps_ms
