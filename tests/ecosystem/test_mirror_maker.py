"""The way out to Apache Kafka, run from the text of docs/moving-to-kafka.md."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

from kbroker_protocol.messages.metadata import MetadataRequest
from tests.ecosystem.jvm import JVM_PATIENCE_S, committed_records, jars_of, java_program, wait_for
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire

MANUAL = Path(__file__).parents[2] / "docs" / "moving-to-kafka.md"
MIRROR_MAKER = "org.apache.kafka.connect.mirror.MirrorMaker"
RETENTION_MS = "987654321000"


def documented_properties(source, target):
    [text] = re.findall(r"```properties\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    addresses = {"localhost:9092": source, "kafka.example.com:9092": target}
    for documented, address in addresses.items():
        assert documented in text
        text = text.replace(documented, address)
    return text


def fill(address, topic):
    """Each partition gets an aborted record, which moves the offsets of the three after it."""
    producer = Producer({"bootstrap.servers": address, "transactional.id": "filler"})
    producer.init_transactions()
    for values, end in ((["aborted"], producer.abort_transaction), (["a", "b", "c"], producer.commit_transaction)):
        producer.begin_transaction()
        for partition in (0, 1):
            for value in values:
                producer.produce(topic, value, key="key", partition=partition, headers={"from": "kbroker"})
        producer.flush()
        end()


def without_offsets(records):
    in_order = sorted(records, key=lambda record: (record.partition(), record.offset()))
    return [(one.partition(), one.key(), one.value(), one.headers(), one.timestamp()) for one in in_order]


@pytest.mark.full
@pytest.mark.timeout(600)
def test_topics_and_group_offsets_arrive_in_apache_kafka(tmp_path, apache_kafka, topic, group):
    properties = tmp_path / "mirror.properties"
    with BrokerProcess(tmp_path / "data") as broker:
        with Wire(broker.address) as wire:
            wire.create_topic(topic, 2, {"retention.ms": RETENTION_MS})
        fill(broker.address, topic)
        with Consumer({"bootstrap.servers": broker.address, "group.id": group}) as consumer:
            # Partition 0 is read up to "b", and partition 1 to its end.
            consumer.commit(offsets=[TopicPartition(topic, 0, 3), TopicPartition(topic, 1, 6)], asynchronous=False)
        properties.write_text(documented_properties(broker.address, apache_kafka.address))
        arguments = [MIRROR_MAKER, properties, "--clusters", "kafka"]
        with (
            java_program(jars_of("connect-runtime", "connect-mirror", version="3.9.1"), *arguments) as mirror,
            Consumer({"bootstrap.servers": apache_kafka.address, "group.id": group}) as moved,
        ):

            def moved_offsets():
                places = [TopicPartition(topic, partition) for partition in (0, 1)]
                with suppress(KafkaException):  # a fresh Kafka refuses while its coordinator loads
                    return [place.offset for place in moved.committed(places, JVM_PATIENCE_S)]

            wait_for(mirror, lambda: moved_offsets() == [1, 3], "the group's offsets")
            with (
                committed_records(broker.address, topic, 2) as originals,
                committed_records(apache_kafka.address, topic, 2) as copies,
            ):
                wait_for(mirror, lambda: len(originals()) >= 6 <= len(copies()), "the records")
                assert without_offsets(copies()) == without_offsets(originals())
                assert len(copies()) == 6
        with Wire(broker.address) as wire:
            assert [one.name for one in wire.call(MetadataRequest(None)).topics if not one.is_internal] == [topic]

    admin = AdminClient({"bootstrap.servers": apache_kafka.address})
    [described] = admin.describe_configs([ConfigResource("topic", topic)]).values()
    assert described.result()["retention.ms"].value == RETENTION_MS
