"""A partition that this broker leads: its log, how much of it consumers may see, and who waits for more.

The high watermark follows the log end at once, unless the flush settings call for a sync. Then it waits for that sync,
so that no consumer sees a record whose producer is still waiting.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from kbroker.broker.flusher import Flusher
from kbroker.broker.timers import Timers
from kbroker.clock import Clock
from kbroker.config import TopicConfig
from kbroker_protocol.batch import NO_LEADER_EPOCH
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.partition_log import AppendResult, PartitionLog

_NEVER_MS = 2**63 - 1


class Partition:
    def __init__(self, log: PartitionLog, config: TopicConfig, clock: Clock, timers: Timers, flusher: Flusher) -> None:
        self.log = log
        self.config = config
        self.leader_epoch = 0
        self.high_watermark = log.log_end_offset
        self.is_deleted = False
        self.watchers: set[Callable[[Partition], None]] = set()
        """Told when the high watermark rises or the partition is deleted. They must not change this set meanwhile."""
        self._clock = clock
        self._timers = timers
        self._flusher = flusher
        self._offset_to_sync = 0  # the high watermark waits until the log is synced this far
        self._flush_timer_is_set = False

    def append(self, batch: memoryview | bytearray) -> AppendResult:
        """Checks and stores a client's batch."""
        result = self.log.append(batch, self.leader_epoch, self._clock.wall_ms())
        self._after_append()
        return result

    def append_own(self, batch: bytearray) -> AppendResult:
        """Stores a batch that the broker built."""
        result = self.log.append_own(batch, self.leader_epoch, self._clock.wall_ms())
        self._after_append()
        return result

    def check_leader_epoch(self, epoch: int) -> None:
        if epoch != self.leader_epoch and epoch != NO_LEADER_EPOCH:
            is_older = epoch < self.leader_epoch
            raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH if is_older else ErrorCode.UNKNOWN_LEADER_EPOCH)

    def mark_deleted(self) -> None:
        self.is_deleted = True
        self._timers.cancel(self)
        for watcher in self.watchers:
            watcher(self)

    def _after_append(self) -> None:
        log, config = self.log, self.config
        if log.unsynced_messages >= config.flush_messages or self._offset_to_sync > self.high_watermark:
            self._offset_to_sync = log.log_end_offset
            self._flusher.sync_before_reply(log).add_done_callback(partial(self._synced, log.log_end_offset))
            return
        if log.has_unsynced_segments:
            self._flusher.sync(log)
        if config.flush_ms != _NEVER_MS and not self._flush_timer_is_set:
            self._flush_timer_is_set = True
            self._timers.set(self, self._clock.monotonic_ms() + config.flush_ms, self._flush_on_time)
        self._raise_high_watermark(log.log_end_offset)

    def _synced(self, end_offset: int, succeeded: asyncio.Future[bool]) -> None:
        if succeeded.result() and end_offset > self.high_watermark:
            self._raise_high_watermark(end_offset)

    def _flush_on_time(self) -> None:
        self._flush_timer_is_set = False
        self._flusher.sync(self.log)

    def _raise_high_watermark(self, offset: int) -> None:
        self.high_watermark = offset
        for watcher in self.watchers:
            watcher(self)
