"""`allow` and `deny`, as a user's test would use them."""

import pytest
from confluent_kafka import Consumer, KafkaError, Producer

from tests.support.waiting import PATIENCE_S

WITH_ACLS = {"authorizer.class.name": "StandardAuthorizer", "sasl.users": "shop:secret"}


@pytest.mark.kafka_config(WITH_ACLS)
def test_a_producer_hears_that_it_has_lost_its_permission(kafka_broker):
    def delivery_error():
        errors = []
        producer.produce("orders-eu", b"x", on_delivery=lambda error, _: errors.append(error and error.code()))
        producer.flush(PATIENCE_S)
        return errors

    kafka_broker.create_topic("orders-eu")
    kafka_broker.allow("shop", "Write", topic="orders-*")
    producer = Producer(kafka_broker.client_settings("confluent-kafka"))
    assert delivery_error() == [None]
    kafka_broker.deny("shop", "Write", topic="orders-eu")
    assert delivery_error() == [KafkaError.TOPIC_AUTHORIZATION_FAILED]
    assert len(kafka_broker.records("orders-eu")) == 1
    assert "lacks Write on Topic 'orders-eu'" in "".join(kafka_broker._host.diary.timeline.lines())


@pytest.mark.kafka_config(WITH_ACLS)
def test_a_consumer_needs_its_group_as_well_as_its_topic(kafka_broker):
    def first_poll(group):
        settings = {"group.id": group, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
        consumer = Consumer(kafka_broker.client_settings("confluent-kafka") | settings)
        try:
            consumer.subscribe(["orders"])
            return consumer.poll(PATIENCE_S)
        finally:
            consumer.close()

    kafka_broker.produce("orders", "x")
    kafka_broker.allow("shop", "Read", topic="orders", group="billing")
    assert first_poll("billing").value() == b"x"
    assert first_poll("other").error().code() == KafkaError.GROUP_AUTHORIZATION_FAILED


def test_a_slip_is_told_its_way_out(kafka_broker, kafka_broker_factory):
    with pytest.raises(ValueError, match="ACLs are off"):
        kafka_broker.deny("shop", "Read", topic="orders")
    guarded = kafka_broker_factory(WITH_ACLS)
    with pytest.raises(ValueError, match="on a Topic is one of All, Read, Write"):
        guarded.allow("shop", "Produce", topic="orders")
    with pytest.raises(ValueError, match="pass topic="):
        guarded.allow("shop", "Read")
    with pytest.raises(TypeError, match="name the user and then an operation"):
        guarded.allow("Read", topic="orders")
