"""The fixture's waits, clock and faults, with a consumer that sets `group.protocol=consumer`."""

import contextlib
from datetime import timedelta

import pytest
from confluent_kafka import Consumer

from kbroker_protocol.errors import ErrorCode
from tests.groups.consumers import WireConsumer, settle
from tests.support import admin_requests as admin
from tests.support.waiting import wait_until
from tests.testing.applications import polling


@contextlib.contextmanager
def billing(kafka_broker, subscription="orders"):
    """Yields the values that it is given, and what its rebalance listener is told."""
    settings = {"group.id": "billing", "group.protocol": "consumer", "auto.offset.reset": "earliest"}
    quick = {"auto.commit.interval.ms": 20, "fetch.wait.max.ms": 20, "reconnect.backoff.max.ms": 100, "log_level": 0}
    consumer = Consumer({"bootstrap.servers": kafka_broker.bootstrap_servers, **settings, **quick})
    values, told = [], []

    def listener(what):
        return lambda _, partitions: partitions and told.append(what)

    consumer.subscribe([subscription], on_assign=listener("assigned"), on_revoke=listener("revoked"))
    with polling(consumer, lambda records: values.extend(each.value() for each in records)):
        yield values, told


def test_waits_follow_an_expression_and_a_forced_rebalance_reaches_the_listener(kafka_broker):
    kafka_broker.produce("orders-eu", b"1")
    with billing(kafka_broker, "^orders-.*") as (values, told):
        kafka_broker.wait_for_group("billing")
        kafka_broker.wait_until_caught_up("billing")
        kafka_broker.advance_time(timedelta(days=30))
        assert (values, kafka_broker.committed("billing")) == ([b"1"], {("orders-eu", 0): 1})
        kafka_broker.rebalance("billing")
        kafka_broker.wait_for_group("billing")
        wait_until(lambda: told == ["assigned", "revoked", "assigned"], lambda: told)
    kafka_broker.wait_for_group("billing", members=0)


def test_a_forced_rebalance_does_not_wait_for_a_static_member_that_is_away(kafka_broker, connect):
    kafka_broker.create_topic("orders", 2)
    stays, away = (WireConsumer(connect(), name, instance_id=name) for name in "ab")
    for member in (stays, away):
        member.join("orders", server_assignor="range")
    assert settle(stays, away) == [[0], [1]]
    away.leave()
    kafka_broker.rebalance("billing")
    stays.beat()
    assert stays.partitions == []
    for _ in range(2):
        stays.beat()
    assert stays.partitions == [0]
    successor = WireConsumer(connect(), "c", instance_id="b")
    successor.join("orders", server_assignor="range")
    assert settle(stays, successor) == [[0], [1]]


def test_a_group_is_not_settled_while_it_has_yet_to_hear_of_new_partitions(kafka_broker, connect):
    kafka_broker.create_topic("orders")
    member = WireConsumer(connect(), "a")
    member.join("orders")
    member.wire.call(admin.grow("orders", 2))
    with pytest.raises(AssertionError, match="to settle with 1 member"):
        kafka_broker.wait_for_group("billing", timeout=0.01)
    member.beat()
    kafka_broker.wait_for_group("billing", timeout=0.01)


def test_a_fault_on_heartbeats_can_be_narrowed_to_a_group(kafka_broker, connect):
    kafka_broker.faults.error("ConsumerGroupHeartbeat", "FENCED_MEMBER_EPOCH", group="billing")
    members = [WireConsumer(connect(), "a", group) for group in ("other", "billing", "billing")]
    assert [member.join("orders") for member in members] == [0, ErrorCode.FENCED_MEMBER_EPOCH, 0]


def test_a_snapshot_keeps_the_offsets_and_not_the_members(kafka_broker, kafka_broker_factory, connect):
    kafka_broker.create_topic("orders")
    member = WireConsumer(connect(), "a")
    member.join("orders")
    member.commit("orders", 0)
    copy = kafka_broker_factory(snapshot=kafka_broker.snapshot())
    copy.wait_for_group("billing", members=0, timeout=0.01)
    assert copy.committed("billing") == {("orders", 0): 7}


@pytest.mark.full
@pytest.mark.kafka_chaos(runs=5)
def test_a_consumer_gets_every_record_through_chaos(kafka_broker):
    sent = {kafka_broker.produce("orders", b"%d" % number).value for number in range(5)}
    with billing(kafka_broker) as (values, _):
        kafka_broker.wait_until_caught_up("billing")
    assert set(values) == sent
