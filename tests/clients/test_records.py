"""What a real producer sends is what a real consumer gets."""

import time

import pytest

from tests.support.clients import ClientError, Record
from tests.support.waiting import wait_until

EVERY_BYTE = bytes(range(256)).decode("latin-1")


def now_ms():
    return time.time_ns() // 1_000_000


def contents(records):
    return [(record.key, record.value, record.headers) for record in records]


def test_keys_headers_nulls_and_empty_values_come_back_as_sent(client, topic):
    sent = [
        Record("no key"),
        Record(None, key="tombstone"),
        Record("", key=""),
        Record(EVERY_BYTE, key=EVERY_BYTE),
        Record("headers", headers=(("trace", EVERY_BYTE), ("twice", "1"), ("twice", "2"), ("größe", ""))),
    ]
    client.create_topic(topic)

    assert client.produce(topic, sent) == [0, 1, 2, 3, 4]
    assert contents(client.consume(topic, len(sent))) == contents(sent)


def test_every_codec_round_trips(client, topic):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    # The long value spans several blocks of snappy and of lz4.
    values = [f"{number} {'compressible ' * 20}" for number in range(50)] + [EVERY_BYTE * 800]
    sent = {codec: [Record(value, codec, (("codec", codec),)) for value in values] for codec in codecs}
    client.create_topic(topic)

    offsets = [offset for codec in codecs for offset in client.produce(topic, sent[codec], {"compression.type": codec})]
    received = client.consume(topic, len(offsets))

    assert offsets == [record.offset for record in received] == list(range(len(codecs) * len(values)))
    assert contents(received) == contents(record for codec in codecs for record in sent[codec])


def test_records_arrive_at_every_level_of_acknowledgement(client, topic):
    client.create_topic(topic)
    consumer = client.consumer(topic)
    consumer.assign([0])

    # Kafka drops what is sent with acks=0 before a new partition is ready, so that level goes last.
    for acks in ("all", 1, 0):
        values = [f"acks={acks} {number}" for number in range(20)]
        client.producer({"acks": acks}).send(topic, [Record(value) for value in values])
        assert [record.value for record in consumer.take(len(values))] == values


def test_create_time_is_the_producers(client, topic):
    timestamps = [now_ms() - age_ms for age_ms in (5_000, 60_000, 1_000)]
    client.create_topic(topic)
    client.produce(topic, [Record("v", timestamp_ms=timestamp) for timestamp in timestamps])

    received = client.consume(topic, 3)

    assert [(record.timestamp_ms, record.is_append_time) for record in received] == [(t, False) for t in timestamps]


def test_log_append_time_is_the_brokers(client, topic):
    client.create_topic(topic, settings={"message.timestamp.type": "LogAppendTime"})
    before_ms = now_ms()
    sent = [Record("compressible " * 20, timestamp_ms=before_ms - 60_000)] * 3
    client.produce(topic, sent)
    client.produce(topic, sent, {"compression.type": "gzip"})
    after_ms = now_ms()

    received = client.consume(topic, 6)

    assert [record.is_append_time for record in received] == [True] * 6
    assert all(before_ms <= record.timestamp_ms <= after_ms for record in received)


def test_each_partition_keeps_its_own_order_across_many_fetches(client, topic):
    sent = [Record(f"{number:01000}", partition=number % 3) for number in range(3_600)]
    client.create_topic(topic, partitions=3)
    client.produce(topic, sent)

    received = client.consume(topic, len(sent), partitions=range(3))

    for partition in range(3):
        expected = [record.value for record in sent if record.partition == partition]
        assert [(r.offset, r.value) for r in received if r.partition == partition] == list(enumerate(expected))


def test_a_record_over_the_topics_limit_is_refused_and_not_stored(client, topic):
    client.create_topic(topic, settings={"max.message.bytes": "1000"})

    with pytest.raises(ClientError, match=r"(?i)too.?large"):
        client.produce(topic, [Record("x" * 2000)])

    assert client.produce(topic, [Record("small")]) == [0]


def test_producing_to_an_unknown_topic_creates_it(client, topic):
    assert client.produce(topic, [Record("first")]) == [0]
    assert topic in client.admin.topics()


def test_a_topic_made_again_after_deletion_starts_empty(client, topic):
    client.create_topic(topic)
    client.produce(topic, [Record("old")])

    client.admin.delete_topic(topic)
    wait_until(lambda: topic not in client.admin.topics(), "the topic to go")
    client.create_topic(topic)

    assert client.produce(topic, [Record("new")]) == [0]
    assert [record.value for record in client.consume(topic, 1)] == ["new"]
