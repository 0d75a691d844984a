"""`kbroker.workers.ParallelConsumer`, on kafka-python, with its default settings and a topic of 4 partitions.

`workers-drain` is the records a second of 32 workers ordered by key, divided by those of a plain poll loop. The handler
sleeps 10 ms, and each partition has 250 keys. The plain loop's backlog is 200 records and the pool's is 32 times that,
so both run about as long. Each is timed from the start of its first handler to the end of its last, which leaves out
joining the group.

`workers-idle` is the processor time of the whole process, as a share of one core, while 32 workers have caught up and
wait, over windows of 3 seconds.
"""

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from kbroker.workers import ParallelConsumer
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.records import Record, build_batch
from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import AtLeast, AtMost, OwnRow
from tests.support.waiting import wait_until
from tests.support.wire import Wire

PARTITIONS = 4
WORKERS = 32
KEYS_PER_PARTITION = 250
HANDLER_S = 0.01


class Backlog:
    """The records that a consumer is to handle, and the times at which it did."""

    def __init__(self, topic: str, count: int) -> None:
        self.topic = topic
        self.count = count
        self.spans: dict[tuple[int, int], tuple[float, float]] = {}

    def handle(self, record: Any) -> None:
        started = time.perf_counter()
        time.sleep(HANDLER_S)
        self.spans[record.partition, record.offset] = started, time.perf_counter()

    def is_drained(self) -> bool:
        return len(self.spans) == self.count

    def records_per_second(self) -> float:
        starts, ends = zip(*self.spans.values(), strict=True)
        return self.count / float(max(ends) - min(starts))


@contextmanager
def backlog_of(address: str, count: int) -> Iterator[Backlog]:
    topic = f"bench-{uuid.uuid4().hex}"
    keys = itertools.cycle(b"%d" % number for number in range(KEYS_PER_PARTITION))
    with Wire(address) as wire:
        wire.create_topic(topic, PARTITIONS)
        for partition in range(PARTITIONS):
            batch = build_batch([Record(next(keys), b"job") for _ in range(count // PARTITIONS)])
            assert wire.produce(topic, batch, partition).error_code == ErrorCode.NONE
        yield Backlog(topic, count)
        wire.call(DeleteTopicsRequest(topic_names=[topic], timeout_ms=30_000), 5)


def drain_with_a_plain_loop(address: str, backlog: Backlog) -> None:
    from kafka import KafkaConsumer  # here, so that other rows do not need it

    settings = {"bootstrap_servers": address, "group_id": backlog.topic, "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(backlog.topic, consumer_timeout_ms=30_000, **settings)) as consumer:
        for record in itertools.islice(consumer, backlog.count):
            backlog.handle(record)
    assert backlog.is_drained()


@contextmanager
def caught_up_pool(address: str, backlog: Backlog) -> Iterator[None]:
    with ParallelConsumer(
        backlog.topic,
        backlog.handle,
        workers=WORKERS,
        ordering="key",
        bootstrap_servers=address,
        group_id=backlog.topic,
    ) as consumer:
        runner = threading.Thread(target=consumer.run)
        runner.start()
        wait_until(backlog.is_drained, "the backlog", interval_s=0.1)
        yield
        assert runner.is_alive()


def drain_with_a_pool(address: str, backlog: Backlog) -> None:
    with caught_up_pool(address, backlog):
        pass


def speed_up(contender: Contender, quick: bool) -> list[float]:
    address, count = contender.server.address, 60 if quick else 200

    def rate(drain: Callable[[str, Backlog], None]) -> float:
        with backlog_of(address, count * WORKERS if drain is drain_with_a_pool else count) as backlog:
            drain(address, backlog)
        return backlog.records_per_second()

    sides = [drain_with_a_pool, drain_with_a_plain_loop]
    rounds = [{side: rate(side) for side in order} for order in [sides, sides[::-1]] * (1 if quick else 2)]
    return [rates[drain_with_a_pool] / rates[drain_with_a_plain_loop] for rates in rounds]


def idle_share_of_a_core(contender: Contender, quick: bool) -> list[float]:
    window_s = 1 if quick else 3
    percentages = []
    with backlog_of(contender.server.address, PARTITIONS) as backlog, caught_up_pool(contender.server.address, backlog):
        for _ in range(3):
            used_s = time.process_time()
            time.sleep(window_s)
            percentages.append((time.process_time() - used_s) / window_s * 100)
    return percentages


ROWS = [
    OwnRow(
        name="workers-drain",
        title="Draining a backlog of 10 ms jobs: 32 workers by key / a plain poll loop",
        unit="",
        measure=speed_up,
        target=AtLeast(25),
    ),
    OwnRow(
        name="workers-idle",
        title="An idle parallel consumer",
        unit="% of a core",
        measure=idle_share_of_a_core,
        target=AtMost(1),
    ),
]
