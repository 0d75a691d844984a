"""What `consume` reads: first the backlog of each topic, and with --follow all that arrives afterwards."""

import heapq
import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from kbroker.cli.commands.remote import partitions_of
from kbroker.cli.rendering.output import remark, warn
from kbroker.cli.rendering.record_printers import Found
from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.client.records.consumer import SHORT_WAIT_MS, Consumer, Received
from kbroker.client.records.positions import Edge, Last, Position, Time, nearest, resolve
from kbroker_protocol.topic_partition import TopicPartition


class Wanted(Struct, frozen=True):
    """Of each topic."""

    partitions: Sequence[int]
    start: Position
    stop: Position
    committed: bool
    follow: bool


class TopicReader:
    """When it follows, a partition without a leader holds up no other, and is read once it has one."""

    def __init__(self, connection: ClusterConnection, name: str, wanted: Wanted) -> None:
        self._connection, self._name, self._wanted = connection, name, wanted
        self._began = Time(time.time_ns() // 1_000_000)
        if wanted.follow:
            topic = topics.get(connection, name)
        else:
            topic = topics.get_with_leaders(connection, name, wanted.partitions)
        self._consumer = Consumer(
            connection,
            topic,
            committed=wanted.committed,
            on_reconnect=_say_reconnecting if wanted.follow else None,
            on_truncation=warn,
        )
        chosen = partitions_of(topic, wanted.partitions)
        led = [each for each in chosen if each.leader is not None]
        ends = self._consumer.offsets_at([each.partition for each in led], topics.LATEST)
        held = {p.partition: range(p.start_offset, max(p.start_offset, ends[p.partition])) for p in led}
        starts = resolve(wanted.start, self._consumer, held) if held else {}
        stops = nearest(wanted.stop, self._consumer, held)
        self._spans = {partition: range(starts[partition], stops[partition]) for partition in held}
        self._positions = dict(stops)
        self._not_begun = {each.partition for each in chosen} - held.keys()
        self._leaderless: set[int] = set()
        self.is_held_back = any(stops[p.partition] == ends[p.partition] < p.end_offset for p in led)
        """By an open transaction."""
        self.backlog_size = sum(map(len, self._spans.values()))
        """In offsets."""
        if wanted.follow and connection.has_several_brokers:
            self._consumer.note_epochs({p: span for p, span in held.items() if span and not self._spans[p]})

    def backlog(self) -> Iterator[Found]:
        return self._named(self._consumer.read(self._spans))

    def poll(self, *, briefly: bool) -> Iterator[Found]:
        if not self._wanted.partitions:
            known_count = len(self._positions) + len(self._not_begun)
            self._positions |= dict.fromkeys(range(known_count, self._consumer.partition_count), 0)
        self._watch_leaders()
        if briefly:
            return self._named(self._consumer.poll(self._positions, SHORT_WAIT_MS))
        return self._named(self._consumer.poll(self._positions))

    def _watch_leaders(self) -> None:
        followed = self._positions.keys() | self._not_begun
        leaderless = {p for p in followed if self._connection.is_leaderless(TopicPartition(self._name, p))}
        for partition in sorted(leaderless - self._leaderless):
            remark(f"Partition {partition} of topic '{self._name}' has no leader; it is read once it has one.")
        self._leaderless = leaderless
        if returned := self._not_begun - leaderless:
            first, end = (self._consumer.offsets_at(returned, edge) for edge in (topics.EARLIEST, topics.LATEST))
            # Its end was not known when the command began.
            start = self._wanted.start
            start = self._began if start is Edge.END or isinstance(start, Last) else start
            self._positions |= nearest(start, self._consumer, {p: range(first[p], end[p]) for p in returned})
            self._not_begun -= returned

    def _named(self, records: Iterable[Received]) -> Iterator[Found]:
        return ((self._name, partition, record) for partition, record in records)


def backlog(readers: Sequence[TopicReader]) -> Iterator[Found]:
    return heapq.merge(*(reader.backlog() for reader in readers), key=lambda found: found[2].timestamp_ms)


def arrivals(readers: Sequence[TopicReader]) -> Iterator[Iterator[Found]]:
    """Topics are asked in turn, so a long wait at one would hold up the others' records."""
    while True:
        for reader in readers:
            yield reader.poll(briefly=len(readers) > 1)


def _say_reconnecting(error: ClientError) -> None:
    remark(f"Reconnecting: {error}.")
