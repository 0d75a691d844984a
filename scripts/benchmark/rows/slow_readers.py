"""Consumers that take their replies slowly, or never, from a 50 MB topic of 50 partitions.

Each asks for the whole topic with Java's default fetch sizes, 1 MiB a partition and 50 MiB in all. The broker is a new
one with default settings, and its resident memory is sampled every 20 ms. A consumer counts as cut if its reply ends
early.

`slow-readers`: 20 consumers each read two replies at 25 MB/s.

`stalled-readers`: 40 consumers read nothing for two seconds. Then they read their replies, to show that none was cut.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from scripts.benchmark.contenders import Contender
from scripts.benchmark.load import KIB, MIB, batch_of
from scripts.benchmark.row import AtMost, Figure, OwnRow
from scripts.benchmark.rows.fetch import VERSION
from tests.support.wire import Wire

PARTITION_COUNT = 50
BYTES_PER_S = 25e6


def peak_and_cut(
    contender: Contender, quick: bool, *, consumer_count: int, reply_count: int, stall_s: float
) -> list[tuple[float, float]]:
    def measure() -> tuple[float, float]:
        with contender.another() as broker, broker.fresh_topic(PARTITION_COUNT) as (wire, topic), ExitStack() as stack:
            for partition in range(PARTITION_COUNT):
                assert wire.produce(topic, batch, partition).error_code == ErrorCode.NONE
            wanted = [FetchPartition(partition, partition_max_bytes=MIB) for partition in range(PARTITION_COUNT)]
            request = FetchRequest(max_bytes=50 * MIB, topics=[FetchTopic(topic, partitions=wanted)])
            consumers = [stack.enter_context(broker.connect()) for _ in range(consumer_count)]
            threads = stack.enter_context(ThreadPoolExecutor(consumer_count))
            running = [threads.submit(is_cut, consumer, request) for consumer in consumers]
            peak_mb = broker.resident_mb()
            while wait(running, timeout=0.02).not_done:
                peak_mb = max(peak_mb, broker.resident_mb())
            return peak_mb, sum(consumer.result() for consumer in running)

    def is_cut(consumer: Wire, request: FetchRequest) -> bool:
        try:
            for _ in range(reply_count):
                consumer.send(request, VERSION)
                time.sleep(stall_s)
                assert _read_slowly(consumer) > PARTITION_COUNT * len(batch)
        except ConnectionError:
            return True
        return False

    batch = batch_of(1000, 990)
    return [measure() for _ in range(1 if quick else 2)]


def _read_slowly(consumer: Wire) -> int:
    """Returns the size of the reply."""
    buffer = bytearray(256 * KIB)
    size_bytes: int = SIZE_PREFIX.unpack(consumer.read(SIZE_PREFIX.size))[0]
    started_s, read_bytes = time.monotonic(), 0
    while read_bytes < size_bytes:
        if not (received := consumer.socket.recv_into(buffer)):
            raise ConnectionError("the broker closed the connection")
        read_bytes += received
        time.sleep(max(0, started_s + read_bytes / BYTES_PER_S - time.monotonic()))
    return size_bytes


_CUT = Figure(title="Of those, disconnected", unit="consumers", target=AtMost(0))

ROWS = [
    OwnRow(
        name="slow-readers",
        title="Peak memory with 20 consumers that each read 25 MB/s",
        unit="MB",
        measure=partial(peak_and_cut, consumer_count=20, reply_count=2, stall_s=0),
        target=AtMost(150),
        also=[_CUT],
    ),
    OwnRow(
        name="stalled-readers",
        title="Peak memory with 40 consumers that do not read",
        unit="MB",
        measure=partial(peak_and_cut, consumer_count=40, reply_count=1, stall_s=2),
        target=AtMost(150),
        also=[_CUT],
    ),
]
