"""Runs share groups' windows against the logs and the clock: acquires and acknowledges records, and expires locks.

Locks run on the monotonic clock plus every jump in time, so a test can make them expire.
"""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kbroker.broker.coordinators.share.reading import read_batches, starting_offset, visible_end_offset
from kbroker.broker.coordinators.share.state import SharePartition, ShareState
from kbroker.broker.events import PartitionChanged, ShareSessionEnded
from kbroker.broker.metadata.group_configs import GroupConfigs
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker.config.setting import HOUR_MS
from kbroker.config.settings.share import OffsetReset
from kbroker.events import EventBus
from kbroker.groups.share.acknowledgement import AcknowledgementBatch, acknowledge
from kbroker.groups.share.acquisition import AcquireRequest, Delivery, acquire, batches_holding, skip_to
from kbroker.groups.share.events import DeliveryLimitReached, StartedAtEnd
from kbroker.groups.share.window import Change, Lock, Window
from kbroker_protocol.errors import KafkaError


class FetchLimits(NamedTuple):
    """What is left of a fetch's limits."""

    max_records: int
    is_exact: bool
    bundle_size: int
    max_bytes: int
    at_least_one: bool


class Acquired(NamedTuple):
    deliveries: Sequence[Delivery] = ()
    records: bytes = b""


class ShareDelivery:
    def __init__(
        self,
        clock: Clock,
        timers: Timers,
        housekeeping: Housekeeping,
        events: EventBus,
        configs: GroupConfigs,
        state: ShareState,
    ) -> None:
        self._state = state
        # What needs no log, lock or clock is the state's own work.
        self.load = state.load
        self.partitions_of = state.of_group
        self.initialize = state.initialize
        self.reset = state.reset
        self.delete = state.delete
        self._clock = clock
        self._timers = timers
        self._events = events
        self._config_of = configs.of
        events.subscribe(ShareSessionEnded, self._release_records)
        events.subscribe(PartitionChanged, self._follow_leader)
        housekeeping.every(HOUR_MS, self._expire_all)  # for jumps in time; otherwise each window has its timer

    def start(self, share: SharePartition) -> None:
        """Applies share.auto.offset.reset, unless the group already has a start offset here."""
        if share.has_started:
            return
        config = self._config_of(share.group_id)
        offset = starting_offset(share.partition, config, self._clock)
        self._state.update(share, Window(offset))
        if config.share_auto_offset_reset == OffsetReset.LATEST:
            self._events.publish(
                StartedAtEnd(share.group_id, share.topic_name, share.topic_partition.partition, offset)
            )

    def acquirable(self, share: SharePartition) -> range:
        """From the next offset to hand out, if there is one, to the end of what the group may see."""
        config = self._config_of(share.group_id)
        offset = share.window.next_offset(config.share_partition_max_record_locks)
        return range(0) if offset is None else range(offset, visible_end_offset(share.partition, config))

    def acquire(self, share: SharePartition, member_id: str, limits: FetchLimits) -> Acquired:
        """May find nothing but aborted or compacted offsets, and then only moves the window past those."""
        if not (offsets := self.acquirable(share)):
            return Acquired()
        config, window = self._config_of(share.group_id), share.window
        max_size = config.share_partition_max_record_locks
        horizon = window.end_offset + min(limits.max_records, max_size)
        found = read_batches(share.partition, offsets, horizon, limits.max_bytes, limits.at_least_one, config)
        if not found:
            if limits.at_least_one:
                self._state.update(share, skip_to(window, offsets.stop))
            return Acquired()
        lock, limit = self._lock(share.group_id, member_id), config.share_delivery_count_limit
        request = AcquireRequest(lock, limits.max_records, limits.is_exact, limits.bundle_size, max_size, limit)
        window, deliveries = acquire(window, list(found), request)
        self._adopt(share, Change(window))
        return Acquired(deliveries, b"".join(found[batch] for batch in batches_holding(deliveries, list(found))))

    def acknowledge(self, share: SharePartition, member_id: str, batches: Sequence[AcknowledgementBatch]) -> None:
        limit = self._config_of(share.group_id).share_delivery_count_limit
        self._adopt(share, acknowledge(share.window, batches, self._lock(share.group_id, member_id), limit))

    def release(self, share: SharePartition, member_id: str) -> None:
        """Ends the member's locks, as their expiry would."""
        self._unlock(share, lambda lock: lock.member_id == member_id)

    def _release_records(self, ended: ShareSessionEnded) -> None:
        for share in self._state.of_group(ended.group_id).values():
            if share.partition.latest.node_id == ended.node_id:
                self.release(share, ended.member_id)

    def _follow_leader(self, event: PartitionChanged) -> None:
        """Locks go with the old leader, and an unclean election may have cut the log short of the window."""
        for share in list(self._state) if event.after.leader != event.before.leader else ():
            if share.partition.name == event.name and share.has_started:
                self._unlock(share, lambda _: True)
                with contextlib.suppress(KafkaError):
                    self._state.update(share, share.window.until_offset(share.partition.log.log_end_offset))

    def _lock(self, group_id: str, member_id: str) -> Lock:
        return Lock(member_id, self._clock.elapsed_ms() + self._config_of(group_id).share_record_lock_duration_ms)

    def _adopt(self, share: SharePartition, change: Change) -> None:
        self._state.update(share, change.window)
        self._set_timer(share)
        if given_up := change.given_up:
            where = share.group_id, share.topic_name, share.topic_partition.partition
            self._events.publish(DeliveryLimitReached(*where, given_up[0].first_offset, sum(map(len, given_up))))

    def _set_timer(self, share: SharePartition) -> None:
        if (deadline_ms := share.window.next_deadline_ms) is None:
            self._timers.cancel(share)
        else:
            due_ms = self._clock.monotonic_ms() + deadline_ms - self._clock.elapsed_ms()
            self._timers.set(share, due_ms, partial(self._expire, share))

    def _unlock(self, share: SharePartition, is_lost: Callable[[Lock], bool]) -> None:
        if not any(span.lock and is_lost(span.lock) for span in share.window.spans):
            return
        change = share.window.unlocked(is_lost, self._config_of(share.group_id).share_delivery_count_limit)
        # The locks end even if the disk fails, which has been logged. A crash would then forget only this delivery.
        with contextlib.suppress(KafkaError):
            self._adopt(share, change)
        share.window = change.window

    def _expire(self, share: SharePartition) -> None:
        now_ms = self._clock.elapsed_ms()
        self._unlock(share, lambda lock: lock.deadline_ms <= now_ms)
        self._set_timer(share)

    def _expire_all(self) -> None:
        for share in self._state:
            self._expire(share)
