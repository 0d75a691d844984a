"""Reading a topic without a group. Memory stays within one fetch a partition, however long the topic is.

Each partition's records come in offset order, and partitions are interleaved by timestamp.
"""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from kbroker.client.admin import topics
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import ClientError, Refused, check
from kbroker_protocol.batch import BatchHeader, checksum, split_batches
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, PartitionData
from kbroker_protocol.records import Record, read_records
from kbroker_protocol.topic_partition import TopicPartition

Received = tuple[int, Record]
"""A record, after its partition."""

_FETCH_BUDGET_BYTES = 16 * 2**20
_MAX_PARTITION_BYTES = 2**20
_POLL_WAIT_MS = 500
# Leaders are asked in turn, so a wait at one holds up the others' records.
SHORT_WAIT_MS = 50


class _EpochRun(NamedTuple):
    """The latest offsets that were read of a partition, all written under one leader."""

    epoch: int
    start: int
    stop: int


class Consumer:
    def __init__(
        self,
        connection: ClusterConnection,
        topic: Topic,
        *,
        committed: bool,
        on_reconnect: Callable[[ClientError], None] | None = None,
        on_truncation: Callable[[str], None] | None = None,
    ) -> None:
        """With `committed`, records of aborted and open transactions are left out.

        With `on_reconnect`, a fetch that loses its connection tells it why, and waits for the broker to come back.
        With `on_truncation`, a poll tells it of records that an unclean election has lost, and reads their successors.
        """
        self._connection = connection
        self._topic = topic
        self._committed = committed
        self._on_reconnect = on_reconnect
        self._on_truncation = on_truncation
        self._runs: dict[int, _EpochRun] = {}
        self._is_flowing = False
        self._known_ends: dict[int, int] = {}
        self.partition_count = len(topic.partitions)
        """As of the last fetch."""
        self.overtaken: dict[int, range] = {}
        """In each partition, the latest offsets that retention or a purge deleted before they were read."""

    def offsets_at(self, partitions: Iterable[int], timestamp_ms: int) -> dict[int, int]:
        places = [TopicPartition(self._topic.name, partition) for partition in partitions]
        # A search by time that stopped at an open transaction would seem to find nothing up to the end of the log.
        committed = self._committed and timestamp_ms == topics.LATEST
        found = self._connection.retrying(
            lambda: topics.list_offsets(self._connection, places, timestamp_ms, committed=committed)
        )
        offsets = {place.partition: found[place] for place in places}
        if timestamp_ms == topics.LATEST:
            self._known_ends |= offsets
        return offsets

    def read(self, spans: Mapping[int, range]) -> Iterator[Received]:
        """The records at these offsets of each partition."""
        size_bytes = _share_of_budget(len(spans))
        return _interleave(self._read_span(partition, span, size_bytes) for partition, span in spans.items())

    def poll(self, positions: dict[int, int], wait_ms: int = _POLL_WAIT_MS) -> Iterator[Received]:
        """Waits a moment for records, and moves `positions` on as they are taken.

        A partition without a leader is left out until it has one.
        """
        answers = self._fetch(positions, _share_of_budget(len(positions)), 0 if self._is_flowing else wait_ms)
        self._is_flowing = self._connection.has_several_brokers and any(answer.records for answer in answers)
        # A batch above its partition's share comes only if it is first in the reply, so those served go to the back.
        for answer in answers:
            if answer.records:
                positions[answer.partition_index] = positions.pop(answer.partition_index)
        return _interleave(self._unpack(answer, positions) for answer in answers)

    def note_epochs(self, spans: Mapping[int, range]) -> None:
        """For polling from the ends of these spans. Only the batch before a position shows a replaced log."""
        for partition, span in spans.items():
            list(self.read({partition: span[-1:]}))

    def _read_span(self, partition: int, span: range, size_bytes: int) -> Iterator[Received]:
        positions = {partition: span.start}
        while (position := positions[partition]) < span.stop:
            # A broker that is enforcing a quota answers with no partitions.
            if not (answers := self._fetch(positions, size_bytes, wait_ms=0, stop=span.stop)):
                continue
            for received in self._unpack(answers[0], positions):
                if received[1].offset >= span.stop:
                    return
                yield received
            # Compaction can leave nothing between here and the end.
            if positions[partition] == position:
                return

    def _fetch(self, positions: dict[int, int], size_bytes: int, wait_ms: int, stop: int = 0) -> list[PartitionData]:
        """`stop` is an offset that the partitions are known to have reached. A poll has none."""
        action = f"read topic '{self._topic.name}'"

        def attempt() -> list[PartitionData]:
            asked = [TopicPartition(self._topic.name, each) for each in positions]
            leaders = self._connection.by_leader(asked, skip_leaderless=not stop)
            if not leaders:
                time.sleep(wait_ms / 1000)
            each_ms = wait_ms if len(leaders) == 1 else min(wait_ms, SHORT_WAIT_MS)
            answers = []
            for leader, places in leaders.items():
                wanted = [self._wanted(partition, positions[partition], size_bytes) for _, partition in places]
                answers += self._fetch_from(leader, wanted, each_ms, action)
            # A fetch names its topic, and that may by now be another of the same name.
            self.partition_count = topics.partition_count(self._connection, self._topic)
            for answer in answers:
                if answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                    self._runs.pop(answer.partition_index, None)
                    positions[answer.partition_index] = self._back_in_range(answer.partition_index, positions, action)
                    return attempt()
                check(answer.error_code, action)
                if answer.diverging_epoch.end_offset >= 0:
                    self._go_back(answer, positions, action, may_go_on=not stop)
                    return attempt()
                if not answer.records and self._lags(answer, stop):
                    raise Refused(ErrorCode.OFFSET_NOT_AVAILABLE, action, "a new leader has not caught up yet")
            return answers

        return self._connection.retrying(attempt, self._on_reconnect)

    def _wanted(self, partition: int, position: int, size_bytes: int) -> FetchPartition:
        """With the epoch of the last batch, a leader says if its log differs from what was read."""
        wanted = FetchPartition(partition, fetch_offset=position, partition_max_bytes=size_bytes)
        run = self._runs.get(partition)
        if run and run.stop == position and self._connection.has_several_brokers:
            wanted.last_fetched_epoch = run.epoch
        return wanted

    def _go_back(self, answer: PartitionData, positions: dict[int, int], action: str, *, may_go_on: bool) -> None:
        partition, diverging = answer.partition_index, answer.diverging_epoch
        run = self._runs.pop(partition)
        shared_end = min(diverging.end_offset, run.stop if diverging.epoch == run.epoch else run.start)
        loss = (
            f"partition {partition} has lost its records from offset {shared_end} to {run.stop - 1}, "
            "because a replica that was not in sync has become its leader"
        )
        if not (may_go_on and self._on_truncation):
            raise ClientError(f"cannot {action}: {loss}")
        self._on_truncation(f"In topic '{self._topic.name}', {loss}. Reading goes on from offset {shared_end}.")
        positions[partition] = shared_end

    def _fetch_from(
        self, leader: Connection, wanted: list[FetchPartition], wait_ms: int, action: str
    ) -> list[PartitionData]:
        request = FetchRequest(
            max_wait_ms=wait_ms,
            min_bytes=1,
            max_bytes=_FETCH_BUDGET_BYTES,
            isolation_level=int(self._committed),
            topics=[FetchTopic(self._topic.name, partitions=wanted)],
        )
        response = leader.call(request)
        check(response.error_code, action)
        return [answer for topic in response.responses for answer in topic.partitions]

    def _lags(self, answer: PartitionData, stop: int) -> bool:
        """A new leader shows less than the old one did for a moment, and that must not be taken for the end."""
        if not self._connection.has_several_brokers:
            return False
        stable_stop = min(stop, self._known_ends.get(answer.partition_index, 0))
        return answer.high_watermark < stop or (self._committed and 0 <= answer.last_stable_offset < stable_stop)

    def _back_in_range(self, partition: int, positions: Mapping[int, int], action: str) -> int:
        position = positions[partition]
        start = self.offsets_at([partition], topics.EARLIEST)[partition]
        if position < start or not self._connection.has_several_brokers:
            self.overtaken[partition] = range(position, start)
            return start
        place = TopicPartition(self._topic.name, partition)
        if (end := topics.list_offsets(self._connection, [place], topics.LATEST)[place]) < position:
            raise ClientError(
                f"cannot {action}: partition {partition} now ends at offset {end}, before {position}; "
                "a replica that was not in sync has become its leader, and the records between are lost"
            )
        raise Refused(ErrorCode.NOT_LEADER_OR_FOLLOWER, action)

    def _unpack(self, answer: PartitionData, positions: dict[int, int]) -> Iterator[Received]:
        partition = answer.partition_index
        aborted = _AbortedTransactions(answer)
        try:
            for header, batch in split_batches(answer.records if isinstance(answer.records, memoryview) else b""):
                if checksum(batch) != header.crc:
                    raise ValueError("a batch fails its checksum")
                run = self._runs.get(partition)
                start = run.start if run and run.epoch == header.leader_epoch else header.base_offset
                self._runs[partition] = _EpochRun(header.leader_epoch, start, header.last_offset + 1)
                if not aborted.include(header) and not header.is_control:
                    # The first batch may begin before the offset that was asked for.
                    first_wanted = positions[partition]
                    yield from ((partition, record) for record in read_records(batch) if record.offset >= first_wanted)
                positions[partition] = max(positions[partition], header.last_offset + 1)
        except (KafkaError, ValueError) as error:
            place = f"topic '{self._topic.name}', partition {partition}, offset {positions[partition]}"
            raise ClientError(f"cannot read {place}: {error}") from None


class _AbortedTransactions:
    """The broker sends aborted records too, with a list of where each aborted transaction begins."""

    def __init__(self, answer: PartitionData) -> None:
        self._ahead = sorted(answer.aborted_transactions or (), key=lambda aborted: -aborted.first_offset)
        self._producer_ids: set[int] = set()

    def include(self, header: BatchHeader) -> bool:
        """Takes each batch in turn."""
        while self._ahead and self._ahead[-1].first_offset <= header.last_offset:
            self._producer_ids.add(self._ahead.pop().producer_id)
        if header.is_control:
            self._producer_ids.discard(header.producer_id)
        return header.is_transactional and header.producer_id in self._producer_ids


def _share_of_budget(partition_count: int) -> int:
    return min(_MAX_PARTITION_BYTES, _FETCH_BUDGET_BYTES // max(partition_count, 1))


def _interleave(streams: Iterable[Iterator[Received]]) -> Iterator[Received]:
    return heapq.merge(*streams, key=lambda received: (received[1].timestamp_ms, received[0]))
