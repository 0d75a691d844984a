"""Produce 0 to 2, Fetch 0 to 3 and ListOffsets 0. The codes are Kafka 3.9's, but where it gives none or -1."""

import gzip
import struct
import zlib

import pytest

from kbroker_protocol.batch import split_batches
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.legacy import MAX_MESSAGES_PER_SET
from kbroker_protocol.markers import Marker, build_marker
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.records import Record, build_batch, read_records
from tests.support.message_sets import Message, message_set, read_messages
from tests.support.wire import fetch_request

TOPIC = "orders"
VALUES = [b"a", None, b"", bytes(range(256)) * 300]
# kafka-python needs a further package for the LZ4 of format 0, so librdkafka tests that among the clients.
FORMATS = [(magic, Compression(codec)) for magic in (0, 1) for codec in range(3)] + [(1, Compression.LZ4)]
CREATE_TIME, LOG_APPEND_TIME = 0, 1


@pytest.fixture
def configs():
    return {}


@pytest.fixture(autouse=True)
def orders(wire, configs):
    wire.create_topic(TOPIC, configs={"retention.ms": -1} | configs)


def store(wire, values, compression=Compression.NONE):
    records = [Record(b"k", value, [("header", b"h")], 1000 + index) for index, value in enumerate(values)]
    assert wire.produce(TOPIC, build_batch(records, compression=compression)).error_code == ErrorCode.NONE


def offsets_in(partition_data):
    return [message.offset for message in read_messages(partition_data.records)]


def forged(body):
    return struct.pack(">qiI", 0, len(body) + 4, zlib.crc32(body)) + body


def wrapper(value, codec=Compression.GZIP):
    return forged(struct.pack(">bbii", 0, codec, -1, len(value)) + value)


@pytest.mark.parametrize("version", range(3))
@pytest.mark.parametrize(("magic", "compression"), FORMATS)
def test_a_message_set_is_stored_as_one_batch_with_its_codec(wire, version, magic, compression):
    store(wire, [b"first"])
    assert wire.produce(TOPIC, message_set(VALUES, magic, compression, b"k"), version=version).base_offset == 1
    [(header, batch)] = split_batches(wire.fetch(TOPIC, 1).records)
    assert header.compression is compression
    expected = [Record(b"k", value, (), 1000 + index if magic else -1, 1 + index) for index, value in enumerate(VALUES)]
    assert list(read_records(batch)) == expected


@pytest.mark.parametrize(
    ("version", "compression"), [(version, codec) for magic, codec in FORMATS for version in (2 * magic, 2 * magic + 1)]
)
def test_batches_are_fetched_as_messages_from_the_offset_asked_for(wire, version, compression):
    store(wire, [b"skipped", b"x"], compression)
    store(wire, VALUES, compression)
    stamps = [(stamp, CREATE_TIME) if version >= 2 else (None, None) for stamp in (1001, 1000, 1001, 1002, 1003)]
    expected = [Message(1 + index, b"k", value, *stamps[index]) for index, value in enumerate([b"x", *VALUES])]
    assert read_messages(wire.fetch(TOPIC, 1, version=version).records) == expected


def test_format_0_gets_the_lz4_header_checksum_that_covers_the_magic_number(wire):
    store(wire, [b"x"], Compression.LZ4)
    assert b"\x04\x22\x4d\x18\x60\x40\x1a" in bytes(wire.fetch(TOPIC, version=1).records)
    assert b"\x04\x22\x4d\x18\x60\x40\x82" in bytes(wire.fetch(TOPIC, version=2).records)


@pytest.mark.parametrize("configs", [{"message.timestamp.type": "LogAppendTime"}])
@pytest.mark.parametrize("compression", [Compression.NONE, Compression.GZIP])
def test_the_brokers_timestamp_reaches_old_producers_and_consumers(wire, compression):
    appended_ms = wire.produce(TOPIC, message_set([b"a", b"b"], 1, compression), version=2).log_append_time_ms
    messages = read_messages(wire.fetch(TOPIC, version=3).records)
    assert [(each.timestamp_ms, each.timestamp_type) for each in messages] == [(appended_ms, LOG_APPEND_TIME)] * 2


ONE = message_set([b"value"], 0)
FAULTS = {
    "checksum": (ONE[:-1] + b"!", ErrorCode.CORRUPT_MESSAGE),
    "ends before": (forged(struct.pack(">bbii", 0, 0, 99, 0)), ErrorCode.CORRUPT_MESSAGE),
    "fields take": (forged(struct.pack(">bbii", 0, 0, -1, 99)), ErrorCode.CORRUPT_MESSAGE),
    "length 3": (struct.pack(">qi", 0, 3) + bytes(30), ErrorCode.CORRUPT_MESSAGE),
    "no whole message": (ONE[:-1], ErrorCode.INVALID_RECORD),
    "one format": (ONE + message_set([b"value"], 1), ErrorCode.INVALID_RECORD),
    "only one": (ONE + wrapper(gzip.compress(ONE)), ErrorCode.INVALID_RECORD),
    "another inside": (wrapper(gzip.compress(wrapper(gzip.compress(ONE)))), ErrorCode.INVALID_RECORD),
    "no messages inside": (wrapper(gzip.compress(b"")), ErrorCode.INVALID_RECORD),
    "no codec 4": (wrapper(ONE, Compression.ZSTD), ErrorCode.INVALID_RECORD),
    "cannot be decompressed": (wrapper(b"junk", Compression.LZ4), ErrorCode.UNKNOWN_SERVER_ERROR),
    "max.message.bytes": (message_set([bytes(2**21)], 0), ErrorCode.MESSAGE_TOO_LARGE),
    "smaller batches": (wrapper(gzip.compress(ONE * (MAX_MESSAGES_PER_SET + 1), 1)), ErrorCode.MESSAGE_TOO_LARGE),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_message_set_is_refused_whole_and_its_cause_is_logged(wire, caplog, cause):
    data, code = FAULTS[cause]
    assert wire.produce(TOPIC, data, version=1).error_code == code
    assert cause in caplog.text
    assert wire.fetch(TOPIC).high_watermark == 0


def test_a_message_over_the_limit_is_cut_short_before_version_3_and_whole_from_it(wire):
    store(wire, [b"small", bytes(500), b"small"])
    assert offsets_in(wire.fetch(TOPIC, 0, version=2, partition_max_bytes=100)) == [0]
    cut = wire.fetch(TOPIC, 1, version=2, partition_max_bytes=100)
    assert (len(cut.records), offsets_in(cut)) == (100, [])
    assert offsets_in(wire.fetch(TOPIC, 1, version=3, partition_max_bytes=100)) == [1]


def test_zstd_is_refused_once_the_consumer_reaches_it(wire):
    store(wire, [b"plain"])
    store(wire, [b"packed"], Compression.ZSTD)
    assert offsets_in(wire.fetch(TOPIC, 0, version=3)) == [0]
    assert wire.fetch(TOPIC, 1, version=3).error_code == ErrorCode.UNSUPPORTED_COMPRESSION_TYPE


def test_markers_are_passed_over_and_do_not_end_a_wait(broker, wire):
    partition = broker.server.cluster.topics.get(TOPIC).partitions[0].leader
    for _ in range(3):
        broker.run(partition.append_own, build_marker(7, 0, Marker(True, 0), 1000))
    consumer = broker.connect()
    consumer.send(fetch_request(TOPIC, partition_max_bytes=50, min_bytes=1, max_wait_ms=60_000), 2)
    broker.settle()
    store(wire, [b"x"])
    assert offsets_in(consumer.receive().responses[0].partitions[0]) == [3]


def test_one_fetch_converts_only_so_much_and_the_next_goes_on(wire):
    for _ in range(3):
        store(wire, [b""] * 3000)
    assert offsets_in(wire.fetch(TOPIC, 0, version=3)) == list(range(6000))
    assert offsets_in(wire.fetch(TOPIC, 6000, version=3)) == list(range(6000, 9000))
    assert wire.fetch(TOPIC, 9001, version=3).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


@pytest.mark.parametrize("configs", [{"segment.bytes": 2**20}])
def test_list_offsets_0_gives_the_starts_of_segments_newest_first(wire):
    def offsets(timestamp, count):
        wanted = ListOffsetsTopic(TOPIC, [ListOffsetsPartition(0, timestamp=timestamp, max_num_offsets=count)])
        return wire.call(ListOffsetsRequest(-1, topics=[wanted]), 0).topics[0].partitions[0].old_style_offsets

    assert offsets(-1, 9) == offsets(-2, 9) == [0]
    for _ in range(3):
        store(wire, [bytes(300_000)] * 2)
    assert (offsets(-1, 1), offsets(-2, 9), offsets(0, 9)) == ([6], [0], [])
    assert offsets(-1, 9) == offsets(2**60, 9) == [6, 4, 2, 0]
    assert wire.list_offset(TOPIC, -3, version=0).error_code == ErrorCode.UNSUPPORTED_VERSION
