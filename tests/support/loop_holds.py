"""A large broker with its console in this process, and how much it does in one turn of its loop."""

import asyncio
import socket
from contextlib import contextmanager
from types import SimpleNamespace

from kbroker.control.diagnosis.hints import Hints
from kbroker.web.port import ConsolePort
from kbroker.web.state.options import ConsoleOptions
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.records import Record, build_batch
from tests.support.console import Console

_AT_ONCE = 500


@contextmanager
def console_of(broker):
    """`broker` is a `BrokerThread` to which no client is connected yet."""

    def open_console_port():
        options = ConsoleOptions(frozenset(), test_controls=True, token=None)
        console_port = ConsolePort(broker.server.cluster, [socket.create_server(("127.0.0.1", 0))], options)
        console_port.answer(broker.address, Hints(broker.server.cluster))
        return console_port

    console_port = broker.run(open_console_port)
    try:
        console = Console(SimpleNamespace(log=f"Console at http://localhost:{console_port.port}\n"))
        console.get("/health")
        yield console
    finally:
        broker.run(console_port.close)


@contextmanager
def turns_of(broker, meter):
    """Yields a list whose one element is the most that `meter` has risen in a turn. It is read on the loop."""
    most, is_watching = [0], True

    async def watch():
        while is_watching:
            before = meter()
            await asyncio.sleep(0)
            most[0] = max(most[0], meter() - before)

    [watching] = broker.run(lambda: [asyncio.create_task(watch())])
    try:
        yield most
    finally:
        is_watching = False
        broker.run(lambda: watching)


def append_singles(broker, topic, count, timestamp_ms):
    """Batches of one record, to partition 0."""
    partition = broker.server.cluster.topics.get(topic).partitions[0].leader
    batch = build_batch([Record(value=b"single", timestamp_ms=timestamp_ms)])
    for start in range(0, count, _AT_ONCE):
        broker.run(lambda size: [partition.append_own(batch) for _ in range(size)], min(_AT_ONCE, count - start))


def commits(topic, group_count):
    """Requests that make as many groups, each at offset 0 of partition 0."""
    topics = [OffsetCommitRequestTopic(name=topic, partitions=[OffsetCommitRequestPartition(0, 0)])]
    return (OffsetCommitRequest(group_id=f"group-{number}", topics=topics) for number in range(group_count))
