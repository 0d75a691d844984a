import contextlib
from functools import partial

import pytest
from confluent_kafka import Consumer, Producer

from tests.support.waiting import PATIENCE_S


@pytest.fixture
def inject(kafka_broker):
    kafka_broker.create_topic("orders", partitions=2)
    return partial(kafka_broker.faults.error, realistic=True)


@pytest.fixture
def settings(kafka_broker):
    return {"bootstrap.servers": kafka_broker.bootstrap_servers, "retry.backoff.ms": 5, "log_level": 0}


@pytest.fixture
def send(settings):
    """With a new producer. Returns the name of each value's error, or None."""

    def send_values(own_settings, *values, partitions=(0,)):
        producer, errors = Producer(settings | own_settings), []
        producer.list_topics("orders", PATIENCE_S)
        for partition in partitions:
            for value in values:
                producer.produce(
                    "orders", value, partition=partition, on_delivery=lambda error, _: errors.append(error)
                )
        assert not producer.flush(PATIENCE_S)
        return [error and error.name() for error in errors]

    return send_values


@pytest.fixture
def member(settings):
    """Makes a consumer in group "billing", whose session outlasts any wait in a test."""
    usual = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    classic = {"heartbeat.interval.ms": 20, "session.timeout.ms": 200_000}
    with contextlib.ExitStack() as stack:

        def subscribe(own=classic, **callbacks):
            consumer = stack.enter_context(Consumer(settings | usual | {"fetch.wait.max.ms": 10} | own))
            consumer.subscribe(["orders"], **callbacks)
            return consumer

        yield subscribe
