"""The loop that owns the client: it polls, pauses, commits, and hands partitions over.

It never runs a handler, so the group sees a live member however slow those are. It commits only commit points, and only
those of partitions that it holds.
"""

import logging
import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from kbroker.workers.partition_queue import PartitionStats, TopicPartition
from kbroker.workers.pool import Pool, now_ms
from kbroker.workers.settings import Settings

if TYPE_CHECKING:
    from kbroker.workers.client import Client

log = logging.getLogger("kbroker.workers")

# A poll cannot be interrupted, so its length is how late a stop, or room in a paused partition, may be noticed.
# The number of polls is what an idle consumer costs, so they grow longer once no record has come for a while.
_POLL_MS = 500
_IDLE_POLL_MS = 1000
_IDLE_AFTER_MS = 3000
_SHORT_POLL_MS = 25
_STALE_END_MS = 1000


class Poller:
    def __init__(self, client: "Client", pool: Pool, settings: Settings) -> None:
        self._client = client
        self._pool = pool
        self._scheduler = pool.scheduler
        self._queues = pool.scheduler.queues
        self._settings = settings
        self._held: dict[TopicPartition, int | None] = {}
        """The partitions that are this member's, each with the offset that it last committed."""
        self._reported: set[TopicPartition] = set()
        """The same, but not emptied for the length of a rebalance, or at the end."""
        self._paused_ms: dict[TopicPartition, float] = {}
        """Since when the end of each paused partition has not been seen."""
        self._revoking = threading.Lock()
        self._next_commit_ms = 0.0
        self._last_record_ms = now_ms()
        self._longest_poll_ms = max(_SHORT_POLL_MS, min(settings.commit_interval_ms, client.max_poll_interval_ms // 4))
        # The group waits max_poll_interval_ms for a member that is not polling, and some of that has already passed.
        self._handover_ms = min(settings.drain_timeout_ms, client.max_poll_interval_ms // 2)

    def run(self) -> None:
        """Returns once the pool has stopped, and what it finished is committed."""
        try:
            while not self._pool.is_stopping:
                self._step()
            deadline_ms = now_ms() + self._settings.drain_timeout_ms
            while self._is_running(self._held) and now_ms() < deadline_ms:
                self._step()
            self._note_positions()
        except BaseException:
            # Records may have been polled and not queued, so from here on the client's position means nothing.
            self._pool.stop()
            with self._revoking:  # a KeyboardInterrupt can end a poll whose revocation goes on in another thread
                self._hand_over(list(self._held), self._handover_ms)
            raise
        self._hand_over(list(self._held), 0)

    def stats(self) -> dict[TopicPartition, PartitionStats]:
        with self._pool.lock:
            return {partition: self._queues[partition].stats() for partition in sorted(self._reported)}

    def assigned(self, partitions: Collection[TopicPartition]) -> None:
        with self._pool.lock:
            for partition in partitions:
                self._scheduler.open(partition)
                self._held[partition] = None
            self._reported = set(self._held)

    def revoked(self, partitions: Collection[TopicPartition]) -> None:
        try:
            with self._revoking:
                going = [partition for partition in partitions if partition in self._held]
                self._hand_over(going, self._handover_ms)
            # Version 3 keeps its position in a partition that comes straight back, which is beyond the dropped records.
            for partition in self._client.assignment().intersection(going):
                if (offset := self._queues[partition].commit_point) is not None:
                    self._client.seek(partition, offset)
        except Exception as error:  # kafka-python would log it and go on
            self._pool.stop(error)

    def lost(self, partitions: Collection[TopicPartition]) -> None:
        """They may be another member's already, so there is nothing to wait for, and no right to commit."""
        with self._pool.lock:
            for partition in self._held.keys() & partitions:
                self._scheduler.hold(partition)
                self._scheduler.release(partition)
                del self._held[partition]

    @property
    def _poll_ms(self) -> int:
        is_idle = now_ms() - self._last_record_ms > _IDLE_AFTER_MS
        return min(_IDLE_POLL_MS if is_idle else _POLL_MS, self._longest_poll_ms)

    def _step(self) -> None:
        self._pool.forget_news()
        paused = self._pause_and_resume()
        if self._client.is_rejoining or not paused:
            self._poll(self._poll_ms)
        elif len(paused) < len(self._held):
            self._poll(_SHORT_POLL_MS)
        else:
            # With nothing to fetch, the wait can be one that the pool is able to cut short.
            self._poll(0)
            if not self._client.is_rejoining:
                self._pool.wait_for_news(self._poll_ms)
        if self._client.is_rejoining:
            return
        with self._pool.lock:
            self._reported = set(self._held)
        if now_ms() >= self._next_commit_ms:
            self._note_positions()
            self._commit(self._uncommitted(self._held))
            self._next_commit_ms = now_ms() + self._settings.commit_interval_ms
        self._note_ends_of_paused(paused)

    def _note_ends_of_paused(self, paused: set[TopicPartition]) -> None:
        """No fetch reports them, so the lag would stand still just when it grows."""
        self._paused_ms = {partition: self._paused_ms.get(partition, now_ms()) for partition in paused}
        if self._pool.is_stopping or all(now_ms() - since < _STALE_END_MS for since in self._paused_ms.values()):
            return
        ends = self._client.ask_end_offsets(paused)
        self._paused_ms.clear()
        with self._pool.lock:
            for partition, offset in ends.items():
                self._queues[partition].note_end(offset)

    def _pause_and_resume(self) -> set[TopicPartition]:
        # The client is asked, as a pause survives a rebalance in some versions only.
        paused = self._client.paused()
        wanted = {partition for partition in self._held if self._pool.is_stopping or self._queues[partition].is_full}
        for partition in wanted - paused:
            self._client.pause(partition, self._queues[partition].position)
        for partition in paused - wanted:
            self._client.resume(partition)
        return wanted

    def _poll(self, timeout_ms: int) -> None:
        max_records = min(self._client.max_poll_records, self._settings.max_in_flight)
        for partition, records in self._client.poll(timeout_ms, max_records).items():
            if partition not in self._held:  # fetched between a revocation and the next assignment
                self._client.seek(partition, records[0].offset)
                continue
            self._last_record_ms = now_ms()
            end_offset = self._client.end_offset(partition)
            with self._pool.lock:
                self._scheduler.add(partition, records)
                self._queues[partition].note_end(end_offset)
                self._pool.has_work.notify()

    def _note_positions(self) -> None:
        """Carries each commit point over offsets that hold no record for a handler."""
        for partition in self._held:
            queue = self._queues[partition]
            if (end_offset := self._client.end_offset(partition)) is None:
                continue
            position = None if queue.position == end_offset else self._client.position(partition)
            with self._pool.lock:
                queue.note_end(end_offset)
                if position is not None:
                    queue.position = position

    def _hand_over(self, partitions: list[TopicPartition], timeout_ms: int) -> None:
        """Starts nothing new from them, lets running handlers finish, commits, and lets go."""
        deadline_ms = now_ms() + timeout_ms
        with self._pool.lock:
            for partition in partitions:
                self._scheduler.hold(partition)
        try:
            while not self._wait_for_handlers(partitions, deadline_ms):
                # Version 2 sends no heartbeats from inside a rebalance, but the group counts a commit as one.
                self._commit(self._commit_points(partitions))
            self._commit(self._uncommitted(partitions))
            if self._is_running(partitions):
                log.warning("letting go of partitions whose handlers still run; those records will be handled again")
        finally:
            self.lost(partitions)

    def _wait_for_handlers(self, partitions: list[TopicPartition], deadline_ms: float) -> bool:
        """Waits for one heartbeat interval at most. True if there is no reason to wait more."""
        timeout_ms = min(deadline_ms - now_ms(), self._client.heartbeat_interval_ms)
        with self._pool.lock:
            have_ended = self._pool.try_ended.wait_for(lambda: not self._is_running(partitions), timeout_ms / 1000)
        return have_ended or now_ms() >= deadline_ms

    def _is_running(self, partitions: Collection[TopicPartition]) -> bool:
        with self._pool.lock:
            return any(self._scheduler.owns(job) for partition in partitions for job in self._queues[partition].running)

    def _commit_points(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        with self._pool.lock:
            points = {partition: self._queues[partition].commit_point for partition in partitions}
        return {partition: offset for partition, offset in points.items() if offset is not None}

    def _uncommitted(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        points = self._commit_points(partitions)
        return {partition: offset for partition, offset in points.items() if offset != self._held[partition]}

    def _commit(self, offsets: dict[TopicPartition, int]) -> None:
        if offsets and self._client.commit(offsets):
            self._held.update(offsets)
