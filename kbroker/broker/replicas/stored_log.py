"""The half of a replica that concerns its own disk: how much of its log counts as stored, and who waits for more.

A write is stored as soon as it is in the log, unless the flush settings call for a sync.
"""

import asyncio
from functools import partial
from typing import NamedTuple

from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.safe_writes import OffsetWaiters, Pending
from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker.config import TopicConfig
from kbroker_protocol.errors import NOT_SYNCED, ErrorCode, KafkaError
from kbroker_storage.cleaning.chores import TimeAt
from kbroker_storage.log.partition_log import PartitionLog

_NEVER_MS = 2**63 - 1


class TimeJump(NamedTuple):
    """A test moved time on when the log ended at this offset. Only the records below it aged."""

    end_offset: int
    duration_ms: int


class StoredLog:
    def __init__(self, log: PartitionLog, config: TopicConfig, clock: Clock, timers: Timers, flusher: Flusher) -> None:
        self.log = log
        self.config = config
        self.stored_offset = log.log_end_offset
        self.time_jumps: list[TimeJump] = []
        self.cleaning = asyncio.Lock()
        """Held by retention and compaction, and by whoever needs them to keep off the log's files."""
        self._clock = clock
        self._timers = timers
        self._flusher = flusher
        self._awaiting_storage = OffsetWaiters()
        self._awaiting_replicas = OffsetWaiters()
        self._offset_to_sync = 0  # nothing more counts as stored until the log is synced this far
        self._has_sync_failed = False
        self._flush_timer_is_set = False

    def update_offsets(self) -> None:
        """Follows a rise of the stored offset. Not an abstract method, which a compiled class cannot have."""
        raise NotImplementedError

    def when_stored(self, end_offset: int) -> Pending | None:
        """For the records below the offset. A sync that has already failed holds up nobody."""
        if end_offset <= self.stored_offset or self._has_sync_failed:
            return None
        return self._awaiting_storage.add(end_offset)

    def when_synced(self) -> Pending:
        """For what must reach the disk whatever the flush settings say."""
        waiters, end_offset = OffsetWaiters(), self.log.log_end_offset
        synced = self._flusher.sync(self.log)
        synced.add_done_callback(lambda _: waiters.release(end_offset, _failure_of(synced)))
        return waiters.add(end_offset)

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
        self.update_offsets()  # min.insync.replicas may have fallen

    def ageing_clock(self) -> TimeAt:
        """The time by which to judge the records at each offset, as of now."""
        now_ms, jumps = self._clock.wall_ms(), tuple(self.time_jumps)
        return lambda offset: now_ms + sum(jump.duration_ms for jump in jumps if offset < jump.end_offset)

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
        if failure:
            self._awaiting_replicas.release(end_offset, failure)
        elif end_offset > self.stored_offset:
            self.stored_offset = min(end_offset, self.log.recovery_point)  # the log may have been truncated meanwhile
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
