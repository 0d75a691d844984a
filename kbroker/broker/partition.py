"""A partition that this broker leads: its log, how much of it consumers may see, and who waits for more.

The high watermark follows the log end at once, unless the flush settings call for a sync. Then it waits for that sync,
so that no consumer sees a record whose producer is still waiting. The last stable offset moves with it.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kbroker.broker.flusher import Flusher
from kbroker.broker.timers import Timers
from kbroker.clock import Clock
from kbroker.config import TopicConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker_protocol.batch import NO_LEADER_EPOCH
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import Marker
from kbroker_protocol.validation import CheckedBatch
from kbroker_storage.chores import TimeAt
from kbroker_storage.partition_log import AppendResult, PartitionLog

_NEVER_MS = 2**63 - 1
_HIGH_WATERMARK = -1


class TimeJump(NamedTuple):
    """A test moved time on when the log ended at this offset. Only the records below it aged."""

    end_offset: int
    duration_ms: int


class Partition:
    def __init__(self, log: PartitionLog, config: TopicConfig, clock: Clock, timers: Timers, flusher: Flusher) -> None:
        self.log = log
        self.config = config
        self.leader_epoch = 0
        self.high_watermark = log.log_end_offset
        self.last_stable_offset = log.stable_offset
        self.is_deleted = False
        self.time_jumps: list[TimeJump] = []
        self.cleaning = asyncio.Lock()
        """Held by retention and compaction, and by whoever needs them to keep off the log's files."""
        self.watchers: set[Callable[[Partition], None]] = set()
        """Told when any of its offsets rises or the partition is deleted. They must not change this set meanwhile."""
        self._clock = clock
        self._timers = timers
        self._flusher = flusher
        self._offset_to_sync = 0  # the high watermark waits until the log is synced this far
        self._flush_timer_is_set = False

    def append(
        self,
        batch: memoryview | bytearray,
        must_start_at_zero: bool = False,
        hurried: bool = False,
        checked: CheckedBatch | None = None,
    ) -> AppendResult:
        """Checks and stores a client's batch, as `PartitionLog.append` does."""
        result = self.log.append(batch, self.leader_epoch, self._clock.wall_ms(), must_start_at_zero, hurried, checked)
        self._after_append()
        return result

    def append_own(self, batch: bytearray) -> AppendResult:
        """Stores a batch that the broker built."""
        result = self.log.append_own(batch, self.leader_epoch, self._clock.wall_ms())
        self._after_append()
        return result

    def append_marker(
        self, producer_id: int, producer_epoch: int, committed: bool, coordinator_epoch: int
    ) -> AppendResult:
        """Ends the producer's transaction, if it has one here. A higher epoch fences the earlier ones."""
        marker = Marker(committed, coordinator_epoch)
        result = self.log.append_marker(producer_id, producer_epoch, marker, self.leader_epoch, self._clock.wall_ms())
        self._after_append()
        return result

    def delete_records_before(self, offset: int) -> int:
        """Returns the new log start, which is synced before the request is answered. -1 is the high watermark."""
        if self.config.cleanup_policy and CleanupPolicy.DELETE not in self.config.cleanup_policy:
            raise KafkaError(ErrorCode.POLICY_VIOLATION, "The topic's cleanup.policy does not include delete.")
        if offset == _HIGH_WATERMARK:
            offset = self.high_watermark
        if not 0 <= offset <= self.high_watermark:
            message = f"Offset {offset} is not between 0 and the high watermark, {self.high_watermark}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        self.log.require_open()
        self.log.raise_start_offset(offset)
        self.note_log_start()
        self._flusher.sync_before_reply(self.log)
        return self.log.log_start_offset

    def note_log_start(self) -> None:
        """Call when the log start may have risen: a parked fetch may now be out of range."""
        self._publish(self.high_watermark, self.last_stable_offset)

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
        self._publish(self.high_watermark, self.last_stable_offset)

    def _after_append(self) -> None:
        log, config = self.log, self.config
        if log.unsynced_messages >= config.flush_messages or self._offset_to_sync > self.high_watermark:
            self._offset_to_sync = log.log_end_offset
            synced = self._flusher.sync_before_reply(log)
            synced.add_done_callback(partial(self._synced, log.log_end_offset, log.stable_offset))
            return
        if log.has_unsynced_segments:
            self._flusher.sync(log)
        if config.flush_ms != _NEVER_MS:
            self._set_flush_timer()
        end_offset = log.log_end_offset
        self._publish(end_offset, log.stable_offset if log.producers.open_transactions else end_offset)

    def _synced(self, end_offset: int, stable_offset: int, succeeded: asyncio.Future[bool]) -> None:
        if succeeded.result() and end_offset > self.high_watermark:
            self._publish(end_offset, stable_offset)

    def _set_flush_timer(self) -> None:
        if self.config.flush_ms != _NEVER_MS and not self._flush_timer_is_set:
            self._flush_timer_is_set = True
            self._timers.set(self, self._clock.monotonic_ms() + self.config.flush_ms, self._flush_on_time)

    def _flush_on_time(self) -> None:
        self._flush_timer_is_set = False
        self._flusher.sync(self.log)

    def _publish(self, high_watermark: int, stable_offset: int) -> None:
        start_offset = self.log.log_start_offset
        self.high_watermark = high_watermark
        self.last_stable_offset = stable_offset if stable_offset > start_offset else start_offset
        for watcher in self.watchers:
            watcher(self)
