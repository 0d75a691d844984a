"""Small applications, each with a real bug and its correction, for kafka_chaos to tell apart."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer, KafkaException, Producer

from tests.support.waiting import PATIENCE_S

VALUES = [b"%d" % number for number in range(6)]
_QUICK_RETRIES = {"reconnect.backoff.ms": 1, "reconnect.backoff.max.ms": 10, "retry.backoff.ms": 5, "log_level": 0}


@contextlib.contextmanager
def polling(consumer, handle):
    stopping = threading.Event()

    def run():
        with contextlib.closing(consumer):
            while not stopping.is_set():
                handle([record for record in consumer.consume(3, 0.02) if not record.error()])

    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(run)
        try:
            yield
        finally:
            stopping.set()
            running.result()


def send_all(address, topic, values, settings, *, checks_delivery=False):
    """One request for each value."""
    producer = Producer({"bootstrap.servers": address, "linger.ms": 0, **_QUICK_RETRIES, **settings})
    producer.list_topics(topic, PATIENCE_S)
    for value in values:
        errors = []
        while not errors or (checks_delivery and errors[-1]):
            producer.produce(topic, value, on_delivery=lambda error, _, errors=errors: errors.append(error))
            assert not producer.flush(PATIENCE_S)


@contextlib.contextmanager
def counting(address, topic, group, *, skips_redelivered):
    """Yields the list of values that it has counted."""
    settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    quick = {"heartbeat.interval.ms": 50, "fetch.wait.max.ms": 10, "fetch.error.backoff.ms": 5, **_QUICK_RETRIES}
    consumer = Consumer({"bootstrap.servers": address, **settings, **quick})
    consumer.subscribe([topic])
    counted, seen, uncommitted = [], set(), []

    def handle(records):
        counted.extend(record.value() for record in records if not (skips_redelivered and record.offset() in seen))
        seen.update(record.offset() for record in records)
        uncommitted.extend(records)
        if uncommitted:
            with contextlib.suppress(KafkaException):
                consumer.commit(asynchronous=False)
                uncommitted.clear()

    with polling(consumer, handle):
        yield counted


def retrying_producer(broker, is_corrected):
    broker.create_topic("orders")
    send_all(broker.bootstrap_servers, "orders", VALUES, {"enable.idempotence": is_corrected})
    assert [record.value for record in broker.records("orders")] == VALUES, "the bug is caught"


def careless_producer(broker, is_corrected):
    broker.create_topic("orders")
    send_all(broker.bootstrap_servers, "orders", VALUES, {"retries": 0}, checks_delivery=is_corrected)
    assert {record.value for record in broker.records("orders")} == set(VALUES), "the bug is caught"


def counting_consumer(broker, is_corrected):
    for value in VALUES:
        broker.produce("orders", value)
    with counting(broker.bootstrap_servers, "orders", "billing", skips_redelivered=is_corrected) as counted:
        broker.wait_until_caught_up("billing")
    assert counted == VALUES, "the bug is caught"
