"""One node's copy of a partition: whether it leads or follows, how much of it consumers may see, and who watches.

The high watermark is how far every in-sync replica has stored the log. So no consumer sees a record that a failover
could take, or whose producer is still waiting for a sync.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import msgspec

from kbroker.broker.replicas.stored_log import StoredLog
from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.safe_writes import OffsetWaiters, Pending, failed
from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker.config import TopicConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.controller.partition_state import NO_LEADER, PartitionState
from kbroker.replication.followers import Followers
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.batch import NO_LEADER_EPOCH, BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import Marker
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_protocol.validation import CheckedBatch
from kbroker_storage.log.partition_log import AppendResult, PartitionLog
from kbroker_storage.segments.leader_epochs import EpochEnd, LeaderEpochs

_HIGH_WATERMARK = -1
_EVERY_OFFSET = 2**63 - 1
_UNASSIGNED = PartitionState((), (), NO_LEADER, leader_epoch=NO_LEADER_EPOCH)


class ReplicaContext(msgspec.Struct, frozen=True):
    """What a node's replicas share."""

    node_id: int
    clock: Clock
    timers: Timers
    flusher: Flusher
    replicate: Callable[[TopicPartition], None]
    """Asks for a partition's followers to be brought up to date, on a later turn of the loop."""


class _Ending(NamedTuple):
    """A transaction holds back the last stable offset until the high watermark has passed its marker."""

    marker_offset: int
    stable_offset: int


class Replica(StoredLog):
    def __init__(
        self, context: ReplicaContext, name: TopicPartition, topic_id: bytes, log: PartitionLog, config: TopicConfig
    ) -> None:
        super().__init__(log, config, context.clock, context.timers, context.flusher)
        self.node_id = context.node_id
        self.name = name
        self.topic_id = topic_id
        self.is_internal = name.topic in INTERNAL_TOPICS
        self.state = _UNASSIGNED
        """As its node last heard of it, which for an isolated node may be long ago."""
        self.is_leader = False
        self.leader_epoch = NO_LEADER_EPOCH
        self.epoch_start_offset = 0
        self.followers: Followers | None = None
        """While it leads, and is not the only replica."""
        self.high_watermark = log.log_end_offset
        self.last_stable_offset = log.stable_offset
        self.is_deleted = False
        self.watchers: set[Callable[[Replica], None]] = set()
        """Told when its offsets or its role change, or it is deleted. They must not change this set meanwhile."""
        self._replicate = context.replicate
        self._is_alone = True
        self._endings: deque[_Ending] | None = None
        self._hidden_from: list[int] = []
        self._awaiting_deletion: OffsetWaiters | None = None

    def append(
        self,
        batch: memoryview | bytearray,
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
        self._note(ending)
        self._after_append()

    def append_replicated(self, batches: Iterable[tuple[BatchHeader, memoryview]], epochs: LeaderEpochs) -> None:
        """Writes the leader's batches as they are. Its `epochs` may have begun where compaction has left gaps."""
        log, now_ms = self.log, self._clock.wall_ms()
        try:
            for header, batch in batches:
                if header.is_control:
                    self._note(_Ending(header.base_offset, log.stable_offset))
                if header.base_offset > log.log_end_offset:
                    log.epochs.copy_from(epochs, range(log.log_end_offset, header.base_offset))
                log.append_replicated(header, batch, now_ms)
        except KafkaError:
            log.epochs.cut_to(log.log_end_offset)
            raise
        finally:
            self._after_append()

    def when_safe(self, end_offset: int | None = None, timeout_ms: int | None = None) -> Pending | None:
        """For the records below the offset, or for all. The time-out is for the followers."""
        if end_offset is None:
            end_offset = self.log.log_end_offset
        if not self.is_leader:
            return failed(_not_leader())
        if self._is_alone:
            return self.when_stored(end_offset)
        if end_offset <= self.high_watermark:
            return None
        return self._with_timeout(self._awaiting_replicas.add(end_offset), timeout_ms)

    def when_deleted_everywhere(self, timeout_ms: int) -> Pending | None:
        """For the records below the log start, which a follower that still had them would bring back as leader."""
        if self.followers is None:
            return None
        self._awaiting_deletion = self._awaiting_deletion or OffsetWaiters()
        return self._with_timeout(self._awaiting_deletion.add(self.log.log_start_offset), timeout_ms)

    def release_deletions(self) -> None:
        """Follows a change in the followers' log starts, or in who they are."""
        if waiters := self._awaiting_deletion:
            offset = self.followers.low_watermark(self.state, self.log.log_start_offset) if self.followers else None
            waiters.release(_EVERY_OFFSET if offset is None else offset, None if self.is_leader else _not_leader())

    def check_enough_replicas(self) -> None:
        if len(self.state.in_sync) < (required := self.state.required_in_sync(self.config.min_insync_replicas)):
            message = f"The replicas in sync are {list(self.state.in_sync)}, and min.insync.replicas needs {required}."
            raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def check_leader_epoch(self, epoch: int) -> None:
        if epoch != self.leader_epoch and epoch != NO_LEADER_EPOCH:
            is_older = epoch < self.leader_epoch
            raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH if is_older else ErrorCode.UNKNOWN_LEADER_EPOCH)

    def end_of_epoch(self, epoch: int) -> EpochEnd | None:
        """The latest epoch up to this one that the log has, and where that ends. None for one that has not come."""
        if epoch == self.leader_epoch:
            return EpochEnd(epoch, self.log.log_end_offset)
        return self.log.epochs.end_of(epoch, self.log.log_end_offset) if 0 <= epoch < self.leader_epoch else None

    def epoch_at(self, offset: int) -> int:
        is_current = offset >= self.epoch_start_offset or not self.leader_epoch
        return self.leader_epoch if is_current else self.log.epochs.epoch_at(offset)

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
        return self.raise_log_start(offset)

    def raise_log_start(self, offset: int) -> Pending:
        """Whatever the cleanup policy."""
        self.log.require_open()
        self.log.raise_start_offset(offset)
        self.update_offsets()
        return self.when_synced()

    def assume(self, state: PartitionState) -> None:
        """Leads or follows, as the state says."""
        if state.leader_epoch != self.leader_epoch:
            self.leader_epoch, self.epoch_start_offset = state.leader_epoch, self.log.log_end_offset
            self.followers = None
        if self.is_leader and state.leader != self.node_id:
            self._awaiting_replicas.release(_EVERY_OFFSET, _not_leader())
        self.state, self.is_leader = state, state.leader == self.node_id
        self._is_alone = len(state.replicas) == 1
        self.followers = (self.followers or Followers()) if self.is_leader and not self._is_alone else None
        self.release_deletions()
        self.update_offsets()

    def follow(self, leader: "Replica") -> None:
        """Takes on the leader's log start and high watermark, as far as its own log goes."""
        log = self.log
        if (start_offset := min(leader.log.log_start_offset, log.log_end_offset)) > log.log_start_offset:
            log.raise_start_offset(start_offset)
            self._flusher.sync(log)
        self.high_watermark = min(leader.high_watermark, log.log_end_offset)
        self.update_offsets()

    def forget_high_watermark(self, earlier: "Replica | None") -> None:
        """For a log that was just opened, whose end other replicas may lack. `earlier` is its node's previous run."""
        log = self.log
        self.high_watermark = min(earlier.high_watermark, log.log_end_offset) if earlier else 0
        self._note(_Ending(log.log_end_offset - 1, earlier.last_stable_offset if earlier else 0))

    def note_truncation(self) -> None:
        end_offset = self.log.log_end_offset
        self.stored_offset, self._offset_to_sync = end_offset, 0
        self.high_watermark = min(self.high_watermark, end_offset)
        self._endings = deque(_Ending(min(offset, end_offset - 1), stable) for offset, stable in self._endings or ())
        self.update_offsets()

    def update_offsets(self) -> None:
        """Works out what consumers may see, and tells the watchers. Call it when the log start may have risen, too."""
        log, endings = self.log, self._endings
        high_watermark = self.stored_offset if self._is_alone else self._replicated_offset()
        if self._hidden_from:
            high_watermark = min(high_watermark, *self._hidden_from)
        while endings and endings[0].marker_offset < high_watermark:
            endings.popleft()
        if endings or log.producers.open_transactions:
            stable_offset = min(endings[0].stable_offset if endings else log.stable_offset, high_watermark)
        else:
            stable_offset = high_watermark
        self.high_watermark = high_watermark
        self.last_stable_offset = stable_offset if stable_offset > log.log_start_offset else log.log_start_offset
        if self._awaiting_replicas:
            self._awaiting_replicas.release(high_watermark)
        for watcher in self.watchers:
            watcher(self)

    def resign(self) -> None:
        """For when its node stops, or it is deleted."""
        self.is_leader, self.followers = False, None
        self._timers.cancel(self)
        self._awaiting_replicas.release(_EVERY_OFFSET, _not_leader())
        self.release_deletions()

    def mark_deleted(self) -> None:
        self.is_deleted = True
        self.resign()
        self.update_offsets()

    def _replicated_offset(self) -> int:
        self._replicate(self.name)
        offset = max(self.high_watermark, self.log.log_start_offset)
        if self.followers is None:
            return offset
        return max(
            offset, self.followers.high_watermark(self.state, self.stored_offset, self.config.min_insync_replicas)
        )

    def _with_timeout(self, pending: Pending, timeout_ms: int | None) -> Pending:
        if timeout_ms is not None:
            self._timers.set(pending, self._clock.monotonic_ms() + timeout_ms, partial(_time_out, pending))
            pending.add_done_callback(self._timers.cancel)
        return pending

    def _note(self, ending: _Ending) -> None:
        self._endings = self._endings or deque()
        self._endings.append(ending)


def _not_leader() -> KafkaError:
    return KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "This broker no longer leads the partition.")


def _time_out(pending: Pending) -> None:
    if not pending.done():
        pending.set_result(KafkaError(ErrorCode.REQUEST_TIMED_OUT, "Not all in-sync replicas have the write yet."))
