"""Two new brokers, one with the usual amount of something and one with ten times that, take turns at the same work.

The figures are the larger one's over the smaller one's: the broker's processor time for one step of the work, and the
time that it took to add one item, which would be ten times as long if adding were quadratic. Then comes the larger
one's resident memory, and how much that is above the smaller one's.
"""

import itertools
import random
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

from kbroker_protocol.batch import read_header
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import encode_request
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from scripts.benchmark.contenders import LATEST_TIMESTAMP, Contender
from scripts.benchmark.load import KIB, MIB, batch_of, records_that_fit
from scripts.benchmark.lone_member import join_alone
from scripts.benchmark.row import AtMost, Figure, OwnRow
from scripts.benchmark.rows.large_logs import GIB, QUICK_SHARE, send_all
from tests.support.wire import Wire, fetch_request, produce_request

Work = Callable[[Callable[[], Wire], str, int, bool], Iterator[None]]
"""Takes a way to connect, a topic's name, a size, and whether to be quick. Yields once set up, and after each step."""

FLAT = AtMost(1.25)
LINEAR = AtMost(2)
WAITING = {"min_bytes": 1, "max_wait_ms": 600_000}
RECORD = batch_of(1, 100)


def connections(connect: Callable[[], Wire], topic: str, count: int, _quick: bool) -> Iterator[None]:
    """All wait for records. In turn, each gets one from a partition of its own, and waits again."""
    producer = connect()
    waiting = [connect() for _ in range(count)]
    yield
    producer.create_topic(topic, count)
    for partition, wire in enumerate(waiting):
        wire.send(fetch_request(topic, 0, partition, **WAITING), 12)
    for offset in itertools.count():
        for partition, wire in enumerate(waiting):
            assert producer.produce(topic, RECORD, partition).base_offset == offset
            assert read_header(wire.receive().responses[0].partitions[0].records).base_offset == offset
            wire.send(fetch_request(topic, offset + 1, partition, **WAITING), 12)
            yield


def partitions(connect: Callable[[], Wire], topic: str, count: int, _quick: bool) -> Iterator[None]:
    """One consumer, with a fetch session as Java's has, waits on them all. In turn, each gets a record."""
    producer, consumer = connect(), connect()
    producer.create_topic(topic, count)
    for partition in range(count):
        assert producer.produce(topic, RECORD, partition).error_code == ErrorCode.NONE
    yield

    def topics(indexes: Iterable[int], offset: int) -> list[FetchTopic]:
        wanted = [FetchPartition(index, fetch_offset=offset, partition_max_bytes=MIB) for index in indexes]
        return [FetchTopic(topic, partitions=wanted)]

    session_id = consumer.call(FetchRequest(session_epoch=0, topics=topics(range(count), 1)), 12).session_id
    moved: list[FetchTopic] = []
    for step in itertools.count():
        partition, offset = step % count, 1 + step // count
        consumer.send(FetchRequest(session_id=session_id, session_epoch=step + 1, topics=moved, **WAITING), 12)
        assert producer.produce(topic, RECORD, partition).base_offset == offset
        [answer] = consumer.receive().responses[0].partitions
        assert (answer.partition_index, read_header(answer.records).base_offset) == (partition, offset)
        moved = topics([partition], offset + 1)
        yield


def groups(connect: Callable[[], Wire], topic: str, count: int, _quick: bool) -> Iterator[None]:
    """Each has one member. In turn, each sends a heartbeat and commits an offset."""
    wire = connect()
    wire.create_topic(topic)
    members = {f"{topic}-{number}": join_alone(wire, f"{topic}-{number}") for number in range(count)}
    yield
    for offset in itertools.count():
        topics = [OffsetCommitRequestTopic(topic, partitions=[OffsetCommitRequestPartition(0, offset)])]
        for group, joined in members.items():
            member = group, joined.generation_id, joined.member_id
            assert wire.call(HeartbeatRequest(*member)).error_code == ErrorCode.NONE
            [committed] = wire.call(OffsetCommitRequest(*member, topics=topics), 8).topics[0].partitions
            assert committed.error_code == ErrorCode.NONE
            yield


def log(connect: Callable[[], Wire], topic: str, size_gib: int, quick: bool) -> Iterator[None]:
    """One partition, of 16 KiB batches. A step produces a record, and fetches one batch from anywhere."""
    size_bytes = int(size_gib * GIB * (QUICK_SHARE if quick else 1))
    if shutil.disk_usage(tempfile.gettempdir()).free < size_bytes + GIB:
        raise OSError(f"{tempfile.gettempdir()} has no room for {size_gib} GiB of log; set TMPDIR")
    wire, records_per_batch = connect(), records_that_fit(16 * KIB, 1000)
    batch = batch_of(records_per_batch, 1000)
    batch_count = size_bytes // len(batch)
    wire.create_topic(topic)
    send_all(wire, itertools.repeat(encode_request(produce_request(topic, batch, acks=1), 11), batch_count))
    assert wire.list_offset(topic, LATEST_TIMESTAMP).offset == batch_count * records_per_batch
    yield
    dice = random.Random(0)
    while True:
        assert wire.produce(topic, RECORD).error_code == ErrorCode.NONE
        offset = dice.randrange(batch_count) * records_per_batch
        assert read_header(wire.fetch(topic, offset, partition_max_bytes=len(batch)).records).base_offset == offset
        yield


class Side(ExitStack):
    """A broker of its own, with the work set up on it."""

    def set_up(self, contender: Contender, work: Work, size: int, quick: bool) -> None:
        self.broker = self.enter_context(contender.another())
        address = self.broker.server.address
        self.callback(self.broker.server.kill)  # a clean stop would sync all that it was given
        work = partial(work, lambda: self.enter_context(Wire(address)))
        next(work("loading-the-code", 1, True))
        self._steps = work("measured", size, quick)
        started = time.perf_counter()
        next(self._steps)
        self.seconds_per_item = (time.perf_counter() - started) / size
        next(self._steps)

    def cpu_per_step(self, duration_s: float) -> float:
        used_s, deadline = self.broker.cpu_s(), time.perf_counter() + duration_s
        step_count = sum(1 for _ in itertools.takewhile(lambda _: time.perf_counter() < deadline, self._steps)) + 1
        return (self.broker.cpu_s() - used_s) / step_count


def growth(contender: Contender, quick: bool, *, work: Work, usual: int) -> list[tuple[float, ...]]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    with Side() as small, Side() as large:
        small.set_up(contender, work, usual, quick)
        large.set_up(contender, work, 10 * usual, quick)
        adding = large.seconds_per_item / small.seconds_per_item
        measurements = []
        for order in [(small, large), (large, small)] * (1 if quick else 2):
            costs = {side: side.cpu_per_step(0.5) for side in order}
            large_mb = large.broker.resident_mb()
            measurements.append((costs[large] / costs[small], adding, large_mb, large_mb - small.broker.resident_mb()))
        return measurements


def row(work: Work, usual: int, items: str, added_memory: AtMost | None = None) -> OwnRow:
    sizes = f"{10 * usual:,} / {usual:,} {items}"
    return OwnRow(
        name=f"growth-{work.__name__}",
        title=f"{sizes}: cost of a request",
        unit="",
        measure=partial(growth, work=work, usual=usual),
        target=FLAT,
        also=[
            Figure(title=f"{sizes}: time to add one", unit="", target=LINEAR),
            Figure(title=f"Resident memory with {10 * usual:,} {items}", unit="MB", target=AtMost(120)),
            Figure(title=f"Of that, added since {usual:,}", unit="MB", target=added_memory),
        ],
    )


ROWS = [
    row(connections, 100, "connections"),
    row(partitions, 500, "partitions"),
    row(groups, 50, "groups"),
    row(log, 1, "GiB of log", added_memory=AtMost(5)),
]
