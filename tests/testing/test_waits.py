"""The waits for a consumer's position, for one record and for silence."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Consumer, TopicPartition

from kbroker_protocol.messages.fetch import FetchRequest
from tests.groups.consumers import WireConsumer
from tests.support.clients import Client
from tests.support.share import ShareMember
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import fetch_request
from tests.testing.applications import polling, send_all

LATEST = {"group.id": "billing", "auto.offset.reset": "latest", "enable.auto.commit": False}


@contextmanager
def reading(consumer):
    """Yields the list of values that it has been given."""
    values, stopping = [], threading.Event()

    def poll():
        while not stopping.is_set():
            values.extend(record.value for record in consumer.poll().records)

    consumer.subscribe()
    with ThreadPoolExecutor(1) as executor:
        polled = executor.submit(poll)
        try:
            yield values
        finally:
            stopping.set()
            polled.result()


def check_that_nothing_is_missed(broker, driver, settings):
    broker.create_topic("orders", 3)
    broker.produce("orders", b"early")
    with (
        Client(driver, broker.bootstrap_servers) as client,
        reading(client.consumer("orders", LATEST | settings)) as values,
    ):
        broker.wait_until_consuming("billing")
        for index in range(3):
            broker.produce("orders", str(index), partition=index)
        wait_until(lambda: sorted(values) == ["0", "1", "2"], lambda: f"three records, and got {values}")


def test_a_consumer_that_starts_at_the_end_misses_nothing_after_the_wait(kafka_broker, driver):
    check_that_nothing_is_missed(kafka_broker, driver, {})


@pytest.mark.needs("consumer protocol")
def test_nor_does_one_of_the_consumer_protocol_in_a_cluster(kafka_cluster, driver):
    check_that_nothing_is_missed(kafka_cluster, driver, {"group.protocol": "consumer"})


def test_after_a_rebalance_it_waits_for_the_new_positions(kafka_broker, consume):
    kafka_broker.create_topic("orders", 2)
    first = consume("orders", offset_reset="latest")
    kafka_broker.wait_until_consuming("billing")
    second = consume("orders", offset_reset="latest")
    kafka_broker.wait_until_consuming("billing", members=2)
    for index in range(2):
        kafka_broker.produce("orders", b"a", partition=index)
    wait_until(lambda: first == second == [b"a"], "a record for each")


def settled_member(wire, group, topic="orders"):
    member = WireConsumer(wire, f"member-of-{group}", group)
    member.join(topic)
    member.beat()
    return member


def assert_not_consuming(broker, group, because):
    with pytest.raises(AssertionError, match=because):
        broker.wait_until_consuming(group, timeout=0)


def test_only_a_fetch_from_an_offset_that_exists_counts_and_it_need_not_be_answered(kafka_broker, connect):
    assert_not_consuming(kafka_broker, "billing", "there is no such group")
    kafka_broker.create_topic("orders")
    settled_member(connect(), "billing")
    connect("other").fetch("orders")
    connect().fetch("orders", 7)
    assert_not_consuming(kafka_broker, "billing", "client 'wire' has not fetched orders-0")
    connect().send(fetch_request("orders", min_bytes=1, max_wait_ms=3_600_000), 12)
    kafka_broker.wait_until_consuming("billing")


def test_a_fetch_in_a_session_counts_for_the_partitions_that_it_no_longer_names(kafka_broker, connect):
    kafka_broker.create_topic("orders")
    member, reader = settled_member(connect(), "billing"), connect()
    session_id = reader.call(fetch_request("orders", session_epoch=0), 12).session_id
    member.leave()
    settled_member(connect(), "billing")
    assert_not_consuming(kafka_broker, "billing", "has not fetched")
    reader.call(FetchRequest(session_id=session_id, session_epoch=1), 12)
    kafka_broker.wait_until_consuming("billing", timeout=0)


def test_another_reader_with_the_same_client_id_does_not_stand_in(kafka_broker, connect):
    kafka_broker.create_topic("orders")
    loner, auditor = connect(), connect()
    loner.fetch("orders")
    for group in "billing", "audit":
        settled_member(connect(), group)
    loner.fetch("orders")
    assert_not_consuming(kafka_broker, "billing", "has not fetched")
    auditor.fetch("orders")
    assert_not_consuming(kafka_broker, "billing", "may be those of group 'audit'")
    connect().fetch("orders")
    kafka_broker.wait_until_consuming("billing", timeout=0)


@pytest.mark.parametrize("commits", [False, True])
def test_a_consumer_that_assigned_itself_before_it_subscribed_counts(kafka_broker, commits):
    kafka_broker.produce("orders", b"early")
    consumer = Consumer(LATEST | {"bootstrap.servers": kafka_broker.bootstrap_servers, "fetch.wait.max.ms": 20})
    consumer.assign([TopicPartition("orders", 0, 0)])
    assert consumer.poll(PATIENCE_S).value() == b"early"
    if commits:
        consumer.commit(asynchronous=False)
    consumer.unassign()
    consumer.subscribe(["orders"])
    records = []
    with polling(consumer, records.extend):
        kafka_broker.wait_until_consuming("billing")
        kafka_broker.produce("orders", b"late")
        assert wait_until(lambda: records, "the record")[0].value() == b"late"


def test_a_fetch_from_an_offset_that_was_cleared_counts(kafka_broker, connect):
    kafka_broker.produce("orders", b"old")
    settled_member(connect(), "billing")
    kafka_broker.clear()
    connect().fetch("orders", 0)
    kafka_broker.wait_until_consuming("billing", timeout=0)


def test_a_topic_that_does_not_exist_yet_is_not_being_consumed(kafka_broker, connect):
    settled_member(connect(), "billing")
    assert_not_consuming(kafka_broker, "billing", "subscribes to 'orders', which does not exist")


def test_a_share_group_gets_what_is_produced_after_the_wait(kafka_broker):
    kafka_broker.produce("orders", b"early")
    with ShareMember(kafka_broker.bootstrap_servers, "workers", "orders") as member:
        member.join()
        kafka_broker.wait_until_consuming("workers")
        kafka_broker.produce("orders", b"late")
        assert kafka_broker.lag("workers") == 1


def test_a_record_is_found_by_key_or_predicate_whether_old_or_new(kafka_cluster):
    old = kafka_cluster.produce("orders", b"1", key="alice")
    kafka_cluster.produce("orders", b"2", key="bob")
    assert kafka_cluster.wait_for_record("orders", key="alice") == old
    seen = []

    def is_last(record):
        seen.append(record.offset)
        return record.value == kafka_cluster.records("orders")[-1].value == b"last"  # it may use the broker

    with ThreadPoolExecutor(1) as executor:
        waiting = executor.submit(kafka_cluster.wait_for_record, "orders", where=is_last)
        send_all(kafka_cluster.bootstrap_servers, "orders", [b"3", b"last"], {})
        assert (waiting.result().offset, seen) == (3, [0, 1, 2, 3])
    with pytest.raises(
        AssertionError, match="a record with key b'bob' that satisfies `where` in 'orders', and it has 4"
    ):
        kafka_cluster.wait_for_record("orders", key="bob", where=lambda record: record.value == b"1", timeout=0)


def test_a_slip_in_a_predicate_is_raised_in_the_test(kafka_broker):
    async def is_paid(record):
        return False

    kafka_broker.produce("orders", b"1")
    with pytest.raises(ZeroDivisionError):
        kafka_broker.wait_for_record("orders", where=lambda record: 1 / record.offset)
    with pytest.raises(TypeError, match="a plain function"):
        kafka_broker.wait_for_record("orders", where=is_paid)
    with pytest.raises(TypeError, match="give key= or where="):
        kafka_broker.wait_for_record("orders")


def test_one_record_too_many_ends_the_silence_at_once(kafka_broker, transactional):
    kafka_broker.assert_no_more_records("orders", within=0)
    kafka_broker.produce("orders", b"first")
    transactional.begin_transaction()
    transactional.produce("orders", b"second")
    transactional.flush()
    kafka_broker.assert_no_more_records("orders", 1, within=0.02)
    with ThreadPoolExecutor(1) as executor:
        watching = executor.submit(kafka_broker.assert_no_more_records, "orders", 1, within=3600)
        transactional.commit_transaction()
        with pytest.raises(AssertionError, match=r"(?s)at most 1 record in 'orders', and it has 2.*second"):
            watching.result()


def test_a_partition_without_a_leader_is_not_silent(kafka_cluster):
    kafka_cluster.create_topic("orders", replication_factor=1)
    kafka_cluster.leader("orders").crash()
    with pytest.raises(RuntimeError, match="no leader"):
        kafka_cluster.assert_no_more_records("orders", within=0)


@pytest.mark.asyncio
async def test_the_async_forms_let_clients_on_the_loop_work(kafka_broker):
    kafka_broker.create_topic("orders")
    address = {"bootstrap_servers": kafka_broker.bootstrap_servers}
    consumer = AIOKafkaConsumer("orders", group_id="billing", fetch_max_wait_ms=20, **address)
    async with consumer, AIOKafkaProducer(**address) as producer:
        await kafka_broker.wait_until_consuming_async("billing")
        await producer.send("orders", b"5", b"alice")
        assert (await kafka_broker.wait_for_record_async("orders", key="alice")).value == b"5"
        assert (await consumer.getone()).value == b"5"
        await kafka_broker.assert_no_more_records_async("orders", 1, within=0.01)
    with pytest.raises(RuntimeError, match=r"await assert_no_more_records_async"):
        kafka_broker.assert_no_more_records("orders", 1)


def test_a_deleted_topic_takes_its_records_and_offsets_along(kafka_broker, commit):
    kafka_broker.produce("orders", b"old")
    commit("billing", "orders", 1)
    kafka_broker.delete_topic("orders")
    assert (kafka_broker.records("orders"), kafka_broker.committed("billing")) == ([], {})
    with pytest.raises(ValueError, match="there is no topic 'orders'"):
        kafka_broker.delete_topic("orders")
    with pytest.raises(ValueError, match="only the broker changes it"):
        kafka_broker.delete_topic("__consumer_offsets")
    kafka_broker.create_topic("orders")
    send_all(kafka_broker.bootstrap_servers, "orders", [b"new"], {})
    assert [(record.offset, record.value) for record in kafka_broker.records("orders")] == [(0, b"new")]
