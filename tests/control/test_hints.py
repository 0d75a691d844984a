"""The hints, as plain `kbroker` logs them."""

import logging

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from kafka import KafkaConsumer

from kbroker.control.diagnosis.hint_log import HintLog
from kbroker.events import RequestWatch
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.batches import batch_of
from tests.support.processes import BrokerProcess
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

LATEST = -1


@pytest.fixture
def hints(broker, caplog):
    """Lets some checks pass, and returns all the hints logged so far."""
    broker.run(HintLog, broker.server.cluster, broker.address)

    def logged():
        for _ in range(3):
            broker.run(broker.server.cluster.housekeeping.run_all)
        return [record.getMessage() for record in caplog.records if record.name == HintLog.__module__]

    return logged


@pytest.fixture
def wire(broker, hints):
    wire = broker.connect()
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a", b"b", timestamp_ms=broker.clock.wall_ms()))
    return wire


def test_kafka_python_at_its_defaults_is_told_that_it_began_at_the_end(broker, wire, hints):
    consumer = KafkaConsumer("orders", bootstrap_servers=broker.address, fetch_max_wait_ms=10)
    [hint] = wait_until(lambda: consumer.poll(200) or hints(), "a hint")
    consumer.close()
    assert "began to read 'orders' at its end (offset 2 of partition 0)" in hint


@pytest.mark.parametrize(("reset", "count"), [("latest", 1), ("earliest", 0)])
def test_librdkafka_is_told_only_if_it_missed_records(broker, wire, hints, reset, count):
    settings = {"group.id": "billing", "auto.offset.reset": reset, "enable.partition.eof": True}
    for _ in range(2):
        consumer = Consumer({"bootstrap.servers": broker.address, "fetch.wait.max.ms": 10, **settings})
        consumer.get_watermark_offsets(TopicPartition("orders", 0), PATIENCE_S)
        consumer.subscribe(["orders"])
        while not consumer.poll(PATIENCE_S).error():
            pass
        consumer.close()
    assert len(hints()) == count


def test_a_reader_that_reached_the_end_and_then_looked_at_it_gets_no_hint(wire, hints):
    wire.fetch("orders", 0)
    wire.fetch("orders", wire.list_offset("orders", LATEST).offset)
    assert hints() == []


@pytest.mark.parametrize(
    ("name", "is_near"),
    [("order", True), ("Orders", True), ("odrers", True), ("or_ders", True), ("orders2", False), ("orders-dlq", False)],
)
def test_a_near_miss_of_a_topic_with_records_is_pointed_out(wire, hints, name, is_near):
    wire.call(MetadataRequest([MetadataRequestTopic(name=name)], allow_auto_topic_creation=False))
    expected = f"hint: client 'wire' asked for {name!r}, which does not exist, while 'orders' has records"
    assert [hint.partition(";")[0] for hint in hints()] == [expected] * is_near


def test_a_near_miss_that_was_created_by_being_named_is_pointed_out(wire, hints):
    wire.call(MetadataRequest([MetadataRequestTopic(name="order")]))
    wire.fetch("order")
    [hint] = hints()
    assert "reads 'order', which is empty, while 'orders' has records" in hint


def test_an_open_transaction_is_pointed_out_once_it_holds_a_reader_back(broker, wire, hints):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": "ledger"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("orders", b"c")
    producer.flush(PATIENCE_S)
    wire.fetch("orders")
    assert hints() == []
    wire.fetch("orders", isolation_level=1)
    [hint] = hints()
    assert "an open transaction hides the records of 'orders' from offset 2" in hint


def test_a_broker_that_nobody_connects_to_says_so_once(broker, hints, caplog):
    caplog.set_level(logging.INFO, HintLog.__module__)
    for _ in range(8):
        logged = hints()
    [hint] = logged
    assert f"no client has connected to {broker.address}" in hint


def test_a_watch_of_the_first_requests_lets_go_of_each_connection(broker, wire):
    heard = []
    wire.fetch("orders")
    watch = RequestWatch(lambda event: heard.append(event.client_id), {ApiKey.FETCH}, first=3)
    broker.run(broker.server.events.watch, watch)
    for connection in (broker.connect("one"), broker.connect("other")):
        for _ in range(20):
            connection.fetch("orders")
            connection.list_offset("orders", LATEST)
    assert heard == ["one"] * 3 + ["other"] * 3


@pytest.mark.full
def test_the_command_logs_a_hint(tmp_path):
    """It takes two checks, on the real clock."""
    with BrokerProcess(tmp_path) as process, Wire(process.address) as wire:
        wire.create_topic("orders")
        wire.produce("orders", batch_of(b"a"))
        wire.fetch("orders", wire.list_offset("orders", LATEST).offset)
        wait_until(lambda: "hint: client 'wire' began to read 'orders' at its end" in process.log, "the hint")


@pytest.mark.parametrize(("settings", "count"), [({}, 1), ({"kafka.release": "3.9"}, 0)])
def test_a_version_that_kafka_4_refuses_is_told_of_once_unless_the_release_is_named(wire, hints, count):
    assert hints() == []
    for name, version in [("a", 1), ("b", 1), ("c", 0)]:
        wire.call(CreateTopicsRequest([CreatableTopic(name, 1, 1)]), version)
        told = hints()
    assert ["client 'wire' sent CreateTopics v1, which works here" in hint for hint in told] == [True] * count
