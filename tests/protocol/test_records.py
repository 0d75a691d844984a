import random

import pytest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from kbroker_protocol.batch import HEADER_BYTES, read_header, split_batches
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.record_scan import scan_records
from kbroker_protocol.records import Record, build_batch, decode_records, read_records

RECORDS = [
    Record(b"key", b"value", (("é", b"1"), ("null", None)), 5000, 0),
    Record(None, b"", (), 4000, 1),
    Record(b"", None, (), 2**40, 2),
    Record(b"k" * 300, b"v" * 20_000, (), 5000, 3),
]


@pytest.mark.parametrize("compression", Compression)
def test_a_client_reads_the_batches_that_we_build(compression):
    batch = DefaultRecordBatch(bytes(build_batch(RECORDS, compression=compression)))
    assert batch.validate_crc()
    assert [Record(r.key, r.value, tuple(r.headers), r.timestamp, r.offset) for r in batch] == RECORDS


@pytest.mark.parametrize("compression", Compression)
def test_we_read_the_batches_that_a_client_builds(compression):
    builder = DefaultRecordBatchBuilder(2, compression, True, 7, 3, 2**31 - 2, 10**6)
    for record in RECORDS:
        builder.append(record.offset, record.timestamp_ms, record.key, record.value, list(record.headers))
    batch = builder.build()
    header = read_header(batch)
    assert list(read_records(batch)) == RECORDS
    assert (header.compression, header.size_bytes, header.last_offset) == (compression, len(batch), 3)
    assert (header.producer_id, header.producer_epoch, header.last_sequence) == (7, 3, 1)
    assert header.is_transactional
    assert not header.is_control


def test_splitting_leaves_out_a_partial_batch_at_the_end():
    first, second = build_batch(RECORDS[:1]), build_batch(RECORDS)
    assert [batch for _, batch in split_batches(first + second + second[:-1])] == [first, second]


def random_records(rng):
    """All of one shape, or each of its own."""

    def shape():
        sizes = [None, 0, 1, 5, 63, 64, 100]
        return rng.choice(sizes), rng.choice(sizes), [rng.choice(sizes) for _ in range(rng.choice([0, 0, 1, 2]))]

    def field(size):
        return None if size is None else bytes(rng.choices([0, 1, 2, 128], k=1)) * size

    common = shape() if rng.random() < 0.7 else None
    spread_ms = rng.choice([0, 30, 5000, 10**9])
    earliest_ms = rng.choice([-spread_ms, 0, spread_ms // 2])
    for index in range(rng.choice([1, 3, 20, 64, 90])):
        key, value, headers = common or shape()
        delta_ms = rng.randint(earliest_ms, spread_ms) if index else 0
        yield Record(field(key), field(value), [("h", field(size)) for size in headers], delta_ms)


def careful_deltas(header, data, require_keys):
    try:
        records = list(decode_records(header, data))
    except KafkaError:
        return None
    if any(record.offset != index or (require_keys and record.key is None) for index, record in enumerate(records)):
        return None
    return min(record.timestamp_ms for record in records), max(record.timestamp_ms for record in records)


@pytest.mark.parametrize("seed", range(2))
def test_the_fast_scan_passes_sound_batches_and_none_that_the_careful_reader_refuses(seed):
    rng = random.Random(seed)
    for _ in range(40):
        batch = build_batch(random_records(rng))
        header, sound, require_keys = read_header(batch), bytes(batch[HEADER_BYTES:]), rng.random() < 0.2
        assert scan_records(sound, 0, header.record_count, require_keys) == careful_deltas(header, sound, require_keys)
        for _ in range(40):
            data = bytearray(sound)
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            deltas = scan_records(bytes(data), 0, header.record_count, require_keys)
            assert deltas is None or deltas == careful_deltas(header, bytes(data), require_keys)


def test_the_fast_scan_notices_a_change_to_any_structural_byte_of_like_records():
    batch = build_batch(Record(b"k", b"v" * 64, [("h", None)], 100 * bool(index)) for index in range(90))
    header, sound = read_header(batch), bytes(batch[HEADER_BYTES:])
    for position in range(len(sound) - 80, len(sound)):
        for bit in (1, 2, 128):
            data = sound[:position] + bytes([sound[position] ^ bit]) + sound[position + 1 :]
            assert scan_records(data, 0, 90, False) in (None, careful_deltas(header, data, False))


@pytest.mark.parametrize(
    "records",
    [[Record(value=b"v")] * 9000, [Record(b"k" * 9000, b"v" * 2**20, [("h" * 70, b"v" * 70)])] * 2],
    ids=["many", "large"],
)
def test_the_fast_scan_handles_three_byte_numbers(records):
    assert scan_records(bytes(build_batch(records)), HEADER_BYTES, len(records), False) == (0, 0)
