"""Lifelike records from confluent-kafka's idempotent producer, through 12 partitions, to its consumer in a group.

The clients have their default settings, but for idempotence and lz4, and share one thread of the benchmark. The clock
starts when a first record has come through every partition, and stops when the last has arrived.
"""

import functools
import itertools
import time
from contextlib import closing

from kbroker_protocol.records import Record
from scripts.benchmark.contenders import Contender
from scripts.benchmark.lifelike import orders
from scripts.benchmark.row import AtLeast, Figure, Row
from tests.support.waiting import wait_until

PARTITION_COUNT = 12
RECORDS_AT_ONCE = 2000


@functools.cache
def some_orders() -> list[Record]:
    return list(itertools.islice(orders(), RECORDS_AT_ONCE))


def records_per_second(contender: Contender, duration_s: float) -> tuple[float, float]:
    from confluent_kafka import Consumer, Producer  # here, so that other rows do not need it

    records, common = some_orders(), {"bootstrap.servers": contender.server.address}
    awaited = sent = 0

    def has_all(timeout_s: float = 0.002) -> bool:
        nonlocal awaited
        producer.poll(0)
        messages = consumer.consume(2 * RECORDS_AT_ONCE, timeout_s)
        assert not any(message.error() for message in messages)
        awaited -= len(messages)
        return awaited == 0

    def has_room() -> bool:
        """The clients' queues hold 100,000 records. A full one fails the producer, and pauses the consumer."""
        return awaited < 50_000 or has_all()

    with (
        contender.fresh_topic(PARTITION_COUNT) as (_, topic),
        closing(Consumer(common | {"group.id": topic, "auto.offset.reset": "earliest"})) as consumer,
        Producer(common | {"enable.idempotence": True, "compression.type": "lz4"}) as producer,
    ):
        consumer.subscribe([topic])
        for partition in range(PARTITION_COUNT):
            producer.produce(topic, b"first", partition=partition)
            awaited += 1
        wait_until(has_all, "the first records", interval_s=0)
        used_s, started = contender.cpu_s(), time.perf_counter()
        while time.perf_counter() - started < duration_s:
            for record in records:
                producer.produce(topic, record.value, record.key, headers=record.headers)
            sent += len(records)
            awaited += len(records)
            has_all(0)
            wait_until(has_room, "the consumer to catch up", interval_s=0)
        wait_until(has_all, "the last records", interval_s=0)
        return sent / (time.perf_counter() - started), (contender.cpu_s() - used_s) / sent * 1e9


ROWS = [
    Row(
        name="end-to-end",
        title="End to end: confluent-kafka, lz4, 12 partitions, a consumer group",
        unit="records/s",
        measure=records_per_second,
        target=AtLeast(1),
        also=[Figure(title="↳ processor time per 1,000 records", unit="µs", target=None)],
        has_pure_side=True,
        measurement_s=0.7,
        usual_s=50,
    )
]
