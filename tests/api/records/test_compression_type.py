"""What the broker stores under `compression.type`. The codes and limits are those that Apache Kafka 4.4 gave."""

import random

import pytest

from kbroker_protocol.batch import HEADER_BYTES, checksum, read_header, write_header
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from tests.support.batches import batch_of, records_in, values_in

VALUES = [b"a" * 300, b"b" * 300]
CODECS = {"uncompressed": Compression.NONE} | {codec.name.lower(): codec for codec in Compression if codec}


@pytest.mark.parametrize("name", CODECS)
def test_every_batch_is_stored_under_the_topics_codec(wire, topic, name):
    wire.create_topic(topic, configs={"compression.type": name})
    for number, sent in enumerate(Compression):
        batch = batch_of(*VALUES, compression=sent, producer_id=7, producer_epoch=0, base_sequence=2 * number)
        assert [wire.produce(topic, batch).base_offset for _ in ("first", "retry")] == [2 * number] * 2
        fetched = wire.fetch(topic, 2 * number)
        header = read_header(fetched.records)
        assert (header.compression, header.crc, header.producer_id) == (CODECS[name], checksum(fetched.records), 7)
        assert [(record.value, record.timestamp_ms) for record in records_in(fetched)] == [
            (VALUES[0], 1000),
            (VALUES[1], 1001),
        ]


@pytest.mark.parametrize("settings", [{"compression.type": "lz4", "log.message.timestamp.type": "LogAppendTime"}])
def test_the_brokers_codec_applies_unless_the_topic_keeps_the_producers(wire):
    for name, configs, codec in [("a", {}, Compression.LZ4), ("b", {"compression.type": "producer"}, Compression.GZIP)]:
        wire.create_topic(name, configs=configs)
        stamp_ms = wire.produce(name, batch_of(*VALUES, compression=Compression.GZIP)).log_append_time_ms
        fetched = wire.fetch(name)
        assert read_header(fetched.records).compression == codec
        assert [record.timestamp_ms for record in records_in(fetched)] == [stamp_ms] * 2


@pytest.mark.parametrize(("name", "levels"), [("gzip", (1, 9)), ("lz4", (9, 17)), ("zstd", (-5, 19))])
def test_a_higher_level_stores_fewer_bytes(wire, name, levels):
    text = b" ".join(random.Random(0).choices([b"word%d" % number for number in range(200)], k=5000))
    sizes = []
    for level in levels:
        wire.create_topic(f"t{level}", configs={"compression.type": name, f"compression.{name}.level": level})
        wire.produce(f"t{level}", batch_of(text))
        fetched = wire.fetch(f"t{level}")
        assert values_in(fetched) == [text]
        sizes.append(len(fetched.records))
    assert sizes[1] < sizes[0]


def test_a_batch_that_has_the_right_codec_is_stored_as_sent(wire, topic):
    wire.create_topic(topic, configs={"compression.type": "gzip", "compression.gzip.level": 1})
    batch = batch_of(*VALUES, compression=Compression.GZIP)
    wire.produce(topic, batch)
    assert bytes(wire.fetch(topic).records)[HEADER_BYTES:] == batch[HEADER_BYTES:]


def test_a_wrongly_numbered_batch_is_recompressed_too(wire, topic):
    wire.create_topic(topic, configs={"compression.type": "zstd"})
    batch = batch_of(b"x")
    batch[HEADER_BYTES + 3] = 10
    write_header(batch, read_header(batch))
    wire.produce(topic, batch)
    fetched = wire.fetch(topic)
    assert read_header(fetched.records).compression == Compression.ZSTD
    assert [record.offset for record in records_in(fetched)] == [0]


@pytest.mark.parametrize(("name", "sent"), [("uncompressed", Compression.GZIP), ("gzip", Compression.NONE)])
def test_max_message_bytes_applies_as_sent_and_as_stored(wire, topic, name, sent):
    wire.create_topic(topic, configs={"compression.type": name, "max.message.bytes": 400})
    assert wire.produce(topic, batch_of(*VALUES, compression=sent)).error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert wire.list_offset(topic, -1).offset == 0


@pytest.mark.parametrize(
    ("limit", "sent", "code"),
    [
        (309, Compression.GZIP, ErrorCode.INVALID_RECORD),
        (310, Compression.GZIP, ErrorCode.NONE),
        (309, Compression.NONE, ErrorCode.NONE),
    ],
)
def test_max_decompressed_message_bytes_limits_each_compressed_record(wire, topic, limit, sent, code):
    wire.create_topic(topic, configs={"max.decompressed.message.bytes": limit})
    assert wire.produce(topic, batch_of(b"x", *VALUES, compression=sent)).error_code == code
