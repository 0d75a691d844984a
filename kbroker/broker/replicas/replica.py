"""One node's copy of a partition: its log, how much of it is safe and visible, and who waits for more.

A write is stored as soon as it is in the log, unless the flush settings call for a sync. The high watermark follows
what is stored, so that no consumer sees a record whose producer is still waiting.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.safe_writes import OffsetWaiters, Pending
from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker.config import TopicConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.batch import NO_LEADER_EPOCH
from kbroker_protocol.errors import NOT_SYNCED, ErrorCode, KafkaError
from kbroker_protocol.markers import Marker
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_protocol.validation import CheckedBatch
from kbroker_storage.cleaning.chores import TimeAt
from kbroker_storage.log.partition_log import AppendResult, PartitionLog

_NEVER_MS = 2**63 - 1
_HIGH_WATERMARK = -1


class TimeJump(NamedTuple):
    """A test moved time on when the log ended at this offset. Only the records below it aged."""

    end_offset: int
    duration_ms: int


class ReplicaContext(NamedTuple):
    """What a node's replicas share."""

    node_id: int
    clock: Clock
    timers: Timers
    flusher: Flusher


class _Ending(NamedTuple):
    """A transaction holds back the last stable offset until the high watermark has passed its marker."""

    marker_offset: int
    stable_offset: int


class Replica:
    def __init__(
        self, context: ReplicaContext, name: TopicPartition, topic_id: bytes, log: PartitionLog, config: TopicConfig
    ) -> None:
        self.node_id, self._clock, self._timers, self._flusher = context
        self.name = name
        self.topic_id = topic_id
        self.is_internal = name.topic in INTERNAL_TOPICS
        self.log = log
        self.config = config
        self.leader_epoch = 0
        self.stored_offset = self.high_watermark = log.log_end_offset
        self.last_stable_offset = log.stable_offset
        self.is_deleted = False
        self.time_jumps: list[TimeJump] = []
        self.cleaning = asyncio.Lock()
        """Held by retention and compaction, and by whoever needs them to keep off the log's files."""
        self.watchers: set[Callable[[Replica], None]] = set()
        """Told when any of its offsets rises or the replica is deleted. They must not change this set meanwhile."""
        self._awaiting_storage = OffsetWaiters()
        self._endings: deque[_Ending] | None = None
        self._hidden_from: list[int] = []
        self._offset_to_sync = 0  # nothing more counts as stored until the log is synced this far
        self._has_sync_failed = False
        self._flush_timer_is_set = False

    def append(
        self,
        batch: memoryview | bytearray,
        *,
        must_start_at_zero: bool = False,
        light_only: bool = False,
        checked: CheckedBatch | None = None,
    ) -> AppendResult:
        """Checks and writes a client's batch, as `PartitionLog.append` does."""
        now_ms = self._clock.wall_ms()
        result = self.log.append(batch, self.leader_epoch, now_ms, must_start_at_zero, light_only, checked)
        self._after_append()
        return result

    def append_own(self, batch: bytearray) -> None:
        """Writes a batch that the broker built."""
        self.log.append_own(batch, self.leader_epoch, self._clock.wall_ms())
        self._after_append()

    def append_marker(self, producer_id: int, producer_epoch: int, marker: Marker) -> None:
        """Ends the producer's transaction, if it has one here. A higher epoch fences the earlier ones."""
        ending = _Ending(self.log.log_end_offset, self.log.stable_offset)
        self.log.append_marker(producer_id, producer_epoch, marker, self.leader_epoch, self._clock.wall_ms())
        self._endings = self._endings or deque()
        self._endings.append(ending)
        self._after_append()

    def when_safe(self, end_offset: int | None = None) -> Pending | None:
        """For the records below the offset, or for all. A sync that has already failed holds up nobody."""
        if end_offset is None:
            end_offset = self.log.log_end_offset
        if end_offset <= self.stored_offset or self._has_sync_failed:
            return None
        return self._awaiting_storage.add(end_offset)

    def when_synced(self) -> Pending:
        """For what must reach the disk whatever the flush settings say."""
        waiters, end_offset = OffsetWaiters(), self.log.log_end_offset
        synced = self._flusher.sync(self.log)
        synced.add_done_callback(lambda _: waiters.release(end_offset, _failure_of(synced)))
        return waiters.add(end_offset)

    @contextmanager
    def hiding_new_records(self) -> Iterator[None]:
        """Consumers see nothing that is appended in this block until it ends."""
        self._hidden_from.append(offset := self.log.log_end_offset)
        try:
            yield
        finally:
            self._hidden_from.remove(offset)
            self.update_offsets()

    def delete_records_before(self, offset: int) -> Pending:
        """Raises the log start at once. -1 is the high watermark."""
        if self.config.cleanup_policy and CleanupPolicy.DELETE not in self.config.cleanup_policy:
            raise KafkaError(ErrorCode.POLICY_VIOLATION, "The topic's cleanup.policy does not include delete.")
        if offset == _HIGH_WATERMARK:
            offset = self.high_watermark
        if not 0 <= offset <= self.high_watermark:
            message = f"Offset {offset} is not between 0 and the high watermark, {self.high_watermark}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        self.log.require_open()
        self.log.raise_start_offset(offset)
        self.update_offsets()
        return self.when_synced()

    def update_offsets(self) -> None:
        """Works out what consumers may see, and tells the watchers. Call it when the log start may have risen, too."""
        log, endings = self.log, self._endings
        high_watermark = min(self.stored_offset, *self._hidden_from) if self._hidden_from else self.stored_offset
        while endings and endings[0].marker_offset < high_watermark:
            endings.popleft()
        if endings or log.producers.open_transactions:
            stable_offset = min(endings[0].stable_offset if endings else log.stable_offset, high_watermark)
        else:
            stable_offset = high_watermark
        self.high_watermark = high_watermark
        self.last_stable_offset = stable_offset if stable_offset > log.log_start_offset else log.log_start_offset
        for watcher in self.watchers:
            watcher(self)

    def roll(self) -> None:
        """Starts a new segment, unless the active one is empty."""
        self.log.roll(self._clock.wall_ms())
        if self.log.has_unsynced_segments:
            self._flusher.sync(self.log)

    def reconfigure(self, config: TopicConfig) -> None:
        self.config = config
        self.log.config = config.log_config()
        self._timers.cancel(self)
        self._flush_timer_is_set = False
        if self.log.unsynced_messages:
            self._set_flush_timer()

    def ageing_clock(self) -> TimeAt:
        """The time by which to judge the records at each offset, as of now."""
        now_ms, jumps = self._clock.wall_ms(), tuple(self.time_jumps)
        return lambda offset: now_ms + sum(jump.duration_ms for jump in jumps if offset < jump.end_offset)

    def check_leader_epoch(self, epoch: int) -> None:
        if epoch != self.leader_epoch and epoch != NO_LEADER_EPOCH:
            is_older = epoch < self.leader_epoch
            raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH if is_older else ErrorCode.UNKNOWN_LEADER_EPOCH)

    def mark_deleted(self) -> None:
        self.is_deleted = True
        self._timers.cancel(self)
        self.update_offsets()

    def _after_append(self) -> None:
        log, config = self.log, self.config
        if log.unsynced_messages >= config.flush_messages or self._offset_to_sync > self.stored_offset:
            self._sync_to_store()
            return
        if log.has_unsynced_segments:
            self._flusher.sync(log)
        if config.flush_ms != _NEVER_MS:
            self._set_flush_timer()
        self.stored_offset = log.log_end_offset
        self.update_offsets()

    def _sync_to_store(self) -> None:
        self._offset_to_sync, self._has_sync_failed = self.log.log_end_offset, False
        self._flusher.sync(self.log).add_done_callback(partial(self._after_sync, self._offset_to_sync))

    def _after_sync(self, end_offset: int, synced: asyncio.Future[bool]) -> None:
        failure = _failure_of(synced)
        self._has_sync_failed = failure is not None and end_offset == self._offset_to_sync
        if not failure and end_offset > self.stored_offset:
            self.stored_offset = end_offset
            self.update_offsets()
        self._awaiting_storage.release(end_offset, failure)

    def _set_flush_timer(self) -> None:
        if self.config.flush_ms != _NEVER_MS and not self._flush_timer_is_set:
            self._flush_timer_is_set = True
            self._timers.set(self, self._clock.monotonic_ms() + self.config.flush_ms, self._flush_on_time)

    def _flush_on_time(self) -> None:
        self._flush_timer_is_set = False
        self._flusher.sync(self.log)


def _failure_of(synced: asyncio.Future[bool]) -> KafkaError | None:
    if synced.result():
        return None
    return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, NOT_SYNCED)
