"""Clients pinned to a protocol from before Kafka 0.11, crossed with the same clients as they come."""

import contextlib

import confluent_kafka
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from kbroker_protocol.batch import NO_TIMESTAMP, split_batches
from tests.support.waiting import PATIENCE_S, wait_until

CODECS = [None, "gzip", "snappy", "lz4"]
API_VERSIONS = [(0, 8, 2), (0, 9), (0, 10, 0), (0, 10, 1)]


def produce(broker, topic, codec, **settings):
    """Returns the values, which are long enough to be worth compressing."""
    values = [f"{codec} {number} {settings}".encode() * 20 for number in range(3)]
    with contextlib.closing(KafkaProducer(bootstrap_servers=broker.address, compression_type=codec, **settings)) as to:
        for sent in [to.send(topic, value, b"key") for value in values]:
            sent.get(PATIENCE_S)
    return values


def consumer_of(broker, **settings):
    defaults = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "fetch_max_wait_ms": 20}
    return contextlib.closing(KafkaConsumer(bootstrap_servers=broker.address, **defaults, **settings))


def take(poll, count):
    values = []
    wait_until(lambda: values.extend(poll()) or len(values) >= count, lambda: f"{count} values, and got {len(values)}")
    return values


def values_from(consumer):
    return lambda: [record.value for records in consumer.poll(5000).values() for record in records]


@pytest.mark.parametrize("api_version", API_VERSIONS, ids=str)
@pytest.mark.full
def test_pinned_kafka_python_shares_a_topic_with_unpinned_and_resumes_from_its_commit(broker, wire, topic, api_version):
    wire.create_topic(topic)
    values = []
    # Before 0.10, kafka-python needs a further package for LZ4.
    for codec in CODECS if api_version >= (0, 10) else CODECS[:-1]:
        values += produce(broker, topic, codec, api_version=api_version) + produce(broker, topic, codec)
    with consumer_of(broker) as new:
        new.assign([TopicPartition(topic, 0)])
        assert take(values_from(new), len(values)) == values
    for _ in range(2):
        with consumer_of(broker, api_version=api_version, group_id="old") as old:
            old.subscribe([topic])
            assert take(values_from(old), len(values)) == values
            old.commit()
        values = produce(broker, topic, None)


def test_librdkafka_told_not_to_ask_for_versions_shares_a_topic_with_a_new_client(broker, wire, topic):
    wire.create_topic(topic)
    old = {"bootstrap.servers": broker.address, "api.version.request": False, "broker.version.fallback": "0.9.0"}
    values = []
    for codec in CODECS:
        producer = confluent_kafka.Producer(old | {"compression.type": codec or "none"})
        values.append(f"{codec} ".encode() * 100)
        producer.produce(topic, values[-1])
        assert producer.flush(PATIENCE_S) == 0
        values += produce(broker, topic, codec)
    stored = [header for header, _ in split_batches(wire.fetch(topic).records)]
    assert [header.compression for header in stored if header.max_timestamp_ms == NO_TIMESTAMP] == [0, 1, 2, 3]
    with consumer_of(broker) as new:
        new.assign([TopicPartition(topic, 0)])
        assert take(values_from(new), len(values)) == values
    reading = {"group.id": "old", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20, "check.crcs": True}
    with contextlib.closing(confluent_kafka.Consumer(old | reading)) as consumer:
        consumer.subscribe([topic])
        assert take(lambda: [each.value() for each in consumer.consume(100, 0.05)], len(values)) == values
        assert consumer.commit(asynchronous=False)[0].offset == len(values)
