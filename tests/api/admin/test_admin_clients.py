"""The admin clients of kafka-python and confluent-kafka, and consumers that notice what an administrator did."""

import contextlib

import confluent_kafka as confluent
import kafka
import pytest
from confluent_kafka import admin as confluent_admin
from kafka.admin import ConfigResource, OffsetSpec
from kafka.structs import OffsetAndMetadata

from tests.support.admin_requests import grow
from tests.support.batches import batch_of
from tests.support.clients import Record
from tests.support.libraries import CONFLUENT_KAFKA
from tests.support.members import Member, wait_for_split
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire


@pytest.fixture
def kafka_python(broker):
    with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        yield admin


@pytest.fixture
def librdkafka(broker):
    with confluent_admin.AdminClient({"bootstrap.servers": broker.address}) as admin:
        yield admin


def only(futures):
    [future] = futures.values()
    return future.result(PATIENCE_S)


def test_kafka_python_administers_topics_and_their_settings(kafka_python):
    admin = kafka_python
    admin.create_topics({"orders": {"num_partitions": 1, "configs": {"retention.ms": "5000", "flush.ms": "1"}}})
    admin.create_partitions({"orders": 3})
    admin.alter_configs([ConfigResource("TOPIC", "orders", {"cleanup.policy": "compact"})])
    admin.reset_configs([ConfigResource("TOPIC", "orders", ["flush.ms"])])
    changed = admin.describe_configs([ConfigResource("TOPIC", "orders")])["topic"]["orders"]
    assert {name: each["value"] for name, each in changed.items()} == {
        "retention.ms": "5000",
        "cleanup.policy": "compact",
    }
    [described] = admin.describe_topic_partitions(["orders"])["topics"]
    assert [partition["leader_id"] for partition in described["partitions"]] == [1, 1, 1]
    assert admin.list_config_resources(["broker", "topic"]) == {"broker": ["1"], "topic": ["orders"]}
    with pytest.raises(kafka.errors.InvalidPartitionsError):
        admin.create_partitions({"orders": 2})
    admin.delete_topics(["orders"])
    assert admin.list_topics() == []


def test_kafka_python_administers_records_groups_and_the_cluster(kafka_python, broker, wire):
    admin, place = kafka_python, kafka.TopicPartition("orders", 0)
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a", b"b", b"c"))
    assert admin.delete_records({place: 2})[place]["low_watermark"] == 2
    assert admin.list_partition_offsets({place: OffsetSpec.EARLIEST})[place].offset == 2
    admin.alter_group_offsets("billing", {place: OffsetAndMetadata(3, "", -1)})
    assert admin.list_group_offsets("billing")["billing"][place].offset == 3
    assert admin.describe_groups(["billing"])["billing"]["group_state"] == "Empty"
    assert admin.delete_groups(["billing"]) == {"billing": "OK"}
    assert admin.list_groups() == []
    assert [f"{each['host']}:{each['port']}" for each in admin.describe_cluster()["brokers"]] == [broker.address]
    assert broker.data_dir.samefile(admin.describe_log_dirs()[0]["log_dirs"][0]["log_dir"])
    [quorum] = admin.describe_metadata_quorum()["topics"][0]["partitions"]
    assert [voter["replica_id"] for voter in quorum["current_voters"]] == [quorum["leader_id"]] == [1]


def test_confluent_kafka_administers_topics_and_their_settings(librdkafka):
    admin = librdkafka
    only(admin.create_topics([confluent_admin.NewTopic("orders", 1, config={"retention.ms": "5000"})]))
    only(admin.create_partitions([confluent_admin.NewPartitions("orders", 3)]))
    append = confluent_admin.AlterConfigOpType.APPEND
    change = confluent_admin.ConfigEntry("cleanup.policy", "compact", incremental_operation=append)
    resource = confluent_admin.ConfigResource("topic", "orders", incremental_configs=[change])
    only(admin.incremental_alter_configs([resource]))
    changed = {
        name: each.value for name, each in only(admin.describe_configs([resource])).items() if not each.is_default
    }
    # As on Kafka 4, the last comes from a cluster-wide dynamic default.
    assert changed == {"retention.ms": "5000", "cleanup.policy": "delete,compact", "min.insync.replicas": "1"}
    assert only(admin.describe_configs([confluent_admin.ConfigResource("broker", "1")]))["node.id"].value == "1"
    assert len(only(admin.describe_topics(confluent.TopicCollection(["orders"]))).partitions) == 3
    only(admin.delete_topics(["orders"]))
    assert admin.list_topics(timeout=PATIENCE_S).topics == {}


def test_confluent_kafka_administers_records_groups_and_the_cluster(librdkafka, wire):
    admin, second = librdkafka, confluent.TopicPartition("orders", 0, 2)
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a", b"b", b"c"))
    assert only(admin.delete_records([second])).low_watermark == 2
    only(admin.alter_consumer_group_offsets([confluent.ConsumerGroupTopicPartitions("billing", [second])]))
    committed = only(admin.list_consumer_group_offsets([confluent.ConsumerGroupTopicPartitions("billing")]))
    assert [each.offset for each in committed.topic_partitions] == [2]
    assert only(admin.describe_consumer_groups(["billing"])).state == confluent.ConsumerGroupState.EMPTY
    only(admin.delete_consumer_groups(["billing"]))
    assert admin.list_consumer_groups().result(PATIENCE_S).valid == []
    assert admin.describe_cluster().result(PATIENCE_S).controller.id == 1
    [error] = admin.elect_leaders(confluent.ElectionType.PREFERRED, [second]).result(PATIENCE_S).values()
    assert error.name() == "ELECTION_NOT_NEEDED"


def test_a_running_group_picks_up_added_partitions(client, library, bootstrap, topic, group):
    refresh = "topic.metadata.refresh.interval.ms" if library is CONFLUENT_KAFKA else "metadata.max.age.ms"
    client.create_topic(topic, 2)
    members = [Member(client, topic, group, {refresh: 200}) for _ in range(2)]
    wait_for_split(members, [1, 1])

    with Wire(bootstrap) as wire:
        wire.call(grow(topic, 4))

    wait_for_split(members, [2, 2])
    client.produce(topic, [Record("late", partition=3)])
    assert wait_until(lambda: [value for member in members for value in member.values], "the record") == ["late"]


def test_a_pattern_subscription_picks_up_a_new_topic(broker, wire):
    def take():
        message = wait_until(lambda: consumer.poll(0.1), "a record")
        return message.topic(), message.value()

    wire.create_topic("events.old")
    wire.produce("events.old", batch_of(b"first"))
    settings = {"group.id": "all", "auto.offset.reset": "earliest", "topic.metadata.refresh.interval.ms": 100}
    with confluent.Consumer({"bootstrap.servers": broker.address, "fetch.wait.max.ms": 50, **settings}) as consumer:
        consumer.subscribe([r"^events\..*"])
        assert take() == ("events.old", b"first")
        for name in ("unrelated", "events.new"):
            wire.create_topic(name)
            wire.produce(name, batch_of(b"second"))
        assert take() == ("events.new", b"second")
        assert {each.topic for each in consumer.assignment()} == {"events.old", "events.new"}
