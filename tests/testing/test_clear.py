from datetime import timedelta

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.clients import Client, Record
from tests.support.waiting import PATIENCE_S, wait_until


def values_in(broker, topic):
    return [record.value for record in broker.records(topic, uncommitted=True)]


def send(producer, topic, value):
    reports = []
    producer.produce(topic, value, key=value, on_delivery=lambda *report: reports.append(report))
    producer.flush(PATIENCE_S)
    [(error, message)] = reports
    assert error is None
    return message.offset()


def topic_id(broker, topic):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
    return str(admin.describe_topics(TopicCollection([topic]))[topic].result(PATIENCE_S).topic_id)


@pytest.mark.parametrize("policy", ["delete", "compact"])
def test_an_open_producer_and_an_open_member_carry_on(kafka_broker, consume, policy):
    kafka_broker.create_topic("orders", config={"cleanup.policy": policy})
    producer = Producer({"bootstrap.servers": kafka_broker.bootstrap_servers, "enable.idempotence": True})
    values, first_id = consume("orders"), topic_id(kafka_broker, "orders")
    send(producer, "orders", b"old")
    kafka_broker.wait_until_caught_up("billing")
    unfired = kafka_broker.faults.error("Produce", "MESSAGE_TOO_LARGE")
    kafka_broker.clear()
    assert values_in(kafka_broker, "orders") == []
    assert send(producer, "orders", b"new") == 1
    kafka_broker.wait_until_caught_up("billing")
    assert (values, unfired.fired, topic_id(kafka_broker, "orders")) == ([b"old", b"new"], 0, first_id)


def test_a_group_is_committed_at_the_old_end_and_that_survives_a_crash(kafka_broker, commit, consume):
    kafka_broker.create_topic("orders", partitions=2)
    for partition in (0, 0, 1):
        kafka_broker.produce("orders", b"old", partition=partition)
    commit("billing", "orders", 1)
    kafka_broker.clear()
    kafka_broker.crash()
    kafka_broker.start()
    assert kafka_broker.committed("billing") == {("orders", 0): 2, ("orders", 1): 1}
    kafka_broker.produce("orders", b"new")
    values = consume("orders", offset_reset="latest")
    kafka_broker.wait_until_caught_up("billing")
    assert values == values_in(kafka_broker, "orders") == [b"new"]


@pytest.mark.parametrize(("offset_reset", "restarts"), [("latest", False), ("error", False), ("error", True)])
def test_a_consumer_that_was_behind_misses_nothing_new(kafka_broker, offset_reset, restarts):
    kafka_broker.produce("orders", b"old")
    settings = {"group.id": "billing", "auto.offset.reset": offset_reset, "fetch.wait.max.ms": 20}
    kafka_broker.clear()
    if restarts:
        kafka_broker.crash()
        kafka_broker.start()
    kafka_broker.produce("orders", b"new")
    with Consumer({"bootstrap.servers": kafka_broker.bootstrap_servers, **settings}) as consumer:
        consumer.assign([TopicPartition("orders", 0, 0)])
        assert consumer.poll(PATIENCE_S).value() == b"new"


def test_each_librarys_open_clients_go_on_past_what_was_cleared(kafka_broker, driver):
    kafka_broker.create_topic("orders")
    with Client(driver, kafka_broker.bootstrap_servers) as client:
        producer, consumer = client.producer(), client.consumer("orders", {"auto.offset.reset": "latest"})
        producer.send("orders", [Record("old")])
        kafka_broker.clear()
        assert producer.send("orders", [Record("new")]) == [1]
        consumer.assign([0])
        consumer.seek(0, 0)
        assert [record.value for record in consumer.take(1)] == ["new"]


def test_an_open_transaction_is_aborted_and_its_commit_fails(kafka_broker, transactional, consume):
    kafka_broker.create_topic("orders")
    values = consume("orders")
    transactional.begin_transaction()
    send(transactional, "orders", b"open")
    kafka_broker.clear()
    with pytest.raises(KafkaException, match=r"(?i)fenced"):
        transactional.commit_transaction(PATIENCE_S)
    kafka_broker.produce("orders", b"new")
    assert wait_until(lambda: values, "the new record") == values_in(kafka_broker, "orders") == [b"new"]


def test_a_producer_between_transactions_carries_on(kafka_broker, transactional):
    kafka_broker.create_topic("orders")
    for value in (b"old", b"new"):
        kafka_broker.clear()
        transactional.begin_transaction()
        send(transactional, "orders", value)
        transactional.commit_transaction(PATIENCE_S)
    assert values_in(kafka_broker, "orders") == [b"new"]


def test_a_cluster_is_mended_and_no_failover_brings_a_record_back(kafka_cluster):
    kafka_cluster.create_topic("orders", replication_factor=3)
    producer = Producer({"bootstrap.servers": kafka_cluster.bootstrap_servers, "enable.idempotence": True})
    send(producer, "orders", b"old")
    kafka_cluster.leader("orders").crash()
    kafka_cluster.clear()
    assert all(node.is_running for node in kafka_cluster.nodes)
    kafka_cluster.leader("orders").crash()
    assert send(producer, "orders", b"new") == 1
    assert values_in(kafka_cluster, "orders") == [b"new"]


@pytest.mark.kafka_config({"authorizer.class.name": "StandardAuthorizer", "sasl.users": "shop:secret"})
def test_acls_and_settings_stay_and_a_restart_changes_nothing(kafka_broker):
    def setting(kind, name, key):
        [described] = admin.describe_configs([ConfigResource(kind, name)]).values()
        return described.result(PATIENCE_S)[key].value

    kafka_broker.create_topic("orders", config={"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0})
    kafka_broker.allow("shop", "Write", "DescribeConfigs", topic="orders")
    kafka_broker.allow("shop", "AlterConfigs", "DescribeConfigs")
    settings = kafka_broker.client_settings("confluent-kafka") | {"reconnect.backoff.max.ms": 100, "log_level": 0}
    admin, producer = AdminClient(settings), Producer(settings | {"enable.idempotence": True})
    entry = ConfigEntry("message.max.bytes", "5000", incremental_operation=AlterConfigOpType.SET)
    [altered] = admin.incremental_alter_configs([ConfigResource("broker", "1", incremental_configs=[entry])]).values()
    altered.result(PATIENCE_S)
    send(producer, "orders", b"old")
    kafka_broker.clear()
    kafka_broker.advance_time(timedelta(days=1))
    kafka_broker.crash()
    kafka_broker.start()
    assert send(producer, "orders", b"new") == 1
    kafka_broker.advance_time(timedelta(days=1))
    assert values_in(kafka_broker, "orders") == [b"new"]
    assert setting("topic", "orders", "cleanup.policy") == "compact"
    assert setting("broker", "1", "message.max.bytes") == "5000"


def test_a_topic_that_was_cleared_is_not_said_to_have_records(kafka_broker):
    kafka_broker.produce("orders", b"old")
    kafka_broker.clear()
    with pytest.raises(AssertionError) as failure:
        kafka_broker.wait_for_records("order", timeout=0)
    assert "has records" not in str(failure.value)
