"""Runs the group state machines against the clock and `__consumer_offsets`.

Every change goes through `run`, which stores a step's records before anyone hears of its results.
"""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TypeVar

from kbroker.broker.journal import InternalTopic
from kbroker.broker.timers import Timers
from kbroker.broker.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.events import EventBus
from kbroker.groups.classic.joining import Join
from kbroker.groups.limits import GroupLimits
from kbroker.groups.records import GroupRecord, decode_record, encode_record
from kbroker.groups.shard import GroupShard
from kbroker.groups.step import DeferredResponse, Step, Ticket, Timer
from kbroker.topics.events import TopicDeleted
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from kbroker_protocol.messages.join_group import JoinGroupRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from kbroker_protocol.schema import ZERO_UUID

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")


class GroupCoordinator:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        timers: Timers,
        events: EventBus,
        topics: TopicManager,
        offsets_topic: InternalTopic,
        new_id: Callable[[], uuid.UUID],
    ) -> None:
        self._limits = GroupLimits(
            min_session_timeout_ms=config.group_min_session_timeout_ms,
            max_session_timeout_ms=config.group_max_session_timeout_ms,
            initial_rebalance_delay_ms=config.group_initial_rebalance_delay_ms,
            max_size=config.group_max_size,
            offset_metadata_max_bytes=config.offset_metadata_max_bytes,
        )
        self._clock = clock
        self._timers = timers
        self._events = events
        self._topics = topics
        self._offsets_topic = offsets_topic
        self._new_id = new_id
        self._shards: dict[int, GroupShard] = {}
        self._tickets = map(Ticket, count())
        self._parked: dict[Ticket, asyncio.Future[DeferredResponse]] = {}
        events.subscribe(TopicDeleted, lambda _: self._drop_orphaned_offsets())

    def load(self) -> None:
        for index, journal in self._offsets_topic.existing_journals().items():
            shard = self._shard(index)
            for record in journal.replay():
                assert record.key is not None, "a compacted log has no record without a key"
                shard.apply(decode_record(record.key, record.value))
            self._run_on(index, GroupShard.resume)
        # A crash may have come between the deletion of a topic and that of its offsets.
        self._drop_orphaned_offsets()

    def shard_of(self, group_id: str) -> GroupShard:
        """For reading only."""
        return self._shard(self._offsets_topic.partition_for(group_id))

    def run(self, group_id: str, command: Callable[[GroupShard, Step], ResultT]) -> ResultT:
        """Raises the command's KafkaError, or NOT_COORDINATOR, as Kafka does, if its records cannot be stored."""
        return self._run_on(self._offsets_topic.partition_for(group_id), command)

    def join(
        self, request: JoinGroupRequest, version: int, client_id: str, client_host: str
    ) -> DeferredResponse | asyncio.Future[DeferredResponse]:
        suffix = str(self._new_id())
        join = Join(request=request, version=version, client_id=client_id, client_host=client_host, id_suffix=suffix)
        return self._run_deferred(request.group_id, lambda shard, step, ticket: shard.join(step, join, ticket))

    def sync(self, request: SyncGroupRequest) -> DeferredResponse | asyncio.Future[DeferredResponse]:
        return self._run_deferred(request.group_id, lambda shard, step, ticket: shard.sync(step, request, ticket))

    def _shard(self, index: int) -> GroupShard:
        if index not in self._shards:
            self._shards[index] = GroupShard(self._limits)
        return self._shards[index]

    def _run_deferred(
        self, group_id: str, command: Callable[[GroupShard, Step, Ticket], None]
    ) -> DeferredResponse | asyncio.Future[DeferredResponse]:
        ticket = next(self._tickets)

        def reply_or_park(shard: GroupShard, step: Step) -> DeferredResponse | asyncio.Future[DeferredResponse]:
            command(shard, step, ticket)
            if ticket in step.replies:
                return step.replies.pop(ticket)
            self._parked[ticket] = asyncio.get_running_loop().create_future()
            return self._parked[ticket]

        return self.run(group_id, reply_or_park)

    def _run_on(self, index: int, command: Callable[[GroupShard, Step], ResultT]) -> ResultT:
        shard = self._shard(index)
        step = Step(self._clock.monotonic_ms(), self._clock.wall_ms())
        result = command(shard, step)
        try:
            self._store(index, step.records)
        except Exception:
            shard.abandon(step)
            raise
        else:
            for record in step.records:
                shard.apply(record)
        finally:
            self._release(step)
        return result

    def _store(self, index: int, records: list[GroupRecord]) -> None:
        if not records:
            return
        try:
            self._offsets_topic.journal(index).append([encode_record(record) for record in records])
        except (KafkaError, OSError) as error:
            logger.error("cannot write to %s-%d: %s", self._offsets_topic.name, index, error)
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "The broker cannot write to its disk.") from error

    def _release(self, step: Step) -> None:
        for timer, deadline_ms in step.timers.items():
            if deadline_ms is None:
                self._timers.cancel(timer)
            else:
                self._timers.set(timer, deadline_ms, partial(self._on_timer, timer))
        for ticket, response in step.replies.items():
            future = self._parked.pop(ticket)
            if not future.cancelled():
                future.set_result(response)
        for event in step.events + step.events_once_stored:
            self._events.publish(event)

    def _on_timer(self, timer: Timer) -> None:
        # A failed write has been logged, and there is no request to refuse.
        with contextlib.suppress(KafkaError):
            self.run(timer.group_id, lambda shard, step: shard.on_timer(step, timer))

    def _drop_orphaned_offsets(self) -> None:
        for index, shard in self._shards.items():
            tombstones = [GroupRecord(key, None) for key, value in shard.offsets if self._is_orphaned(key, value)]
            # The topic is gone whether or not this is stored. If it is not, the next start drops them again.
            with contextlib.suppress(KafkaError):
                self._store(index, tombstones)
            for tombstone in tombstones:
                shard.apply(tombstone)

    def _is_orphaned(self, key: OffsetCommitKey, value: OffsetCommitValue) -> bool:
        topic = self._topics.find(key.topic)
        return topic is None or value.topic_id not in (topic.topic_id, ZERO_UUID)
