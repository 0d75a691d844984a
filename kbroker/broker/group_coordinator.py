"""Runs the group state machines against the clock and `__consumer_offsets`.

Every change goes through `run`, which stores a step's records before anyone hears of its results.
"""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from typing import TypeVar

from kbroker.broker.group_configs import GroupConfigs
from kbroker.broker.journal import InternalTopic, Journal
from kbroker.broker.timers import Timers
from kbroker.broker.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.config.setting import MINUTE_MS
from kbroker.events import EventBus
from kbroker.groups.classic.joining import Join
from kbroker.groups.deletion import drop_offsets
from kbroker.groups.events import DeletionCause
from kbroker.groups.group import Group, Surroundings
from kbroker.groups.offsets import OffsetKey
from kbroker.groups.records import decode_record, encode_record
from kbroker.groups.shard import GroupShard
from kbroker.groups.step import DeferredResponse, Producer, Step, Ticket, Timer
from kbroker.topics.events import PartitionsAdded, TopicCreated, TopicDeleted
from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import read_marker
from kbroker_protocol.messages.group_records import OffsetCommitValue
from kbroker_protocol.messages.join_group import JoinGroupRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from kbroker_protocol.records import read_records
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
        configs: GroupConfigs,
        new_id: Callable[[], uuid.UUID],
    ) -> None:
        self._surroundings = Surroundings(config, topics, configs.of)
        self._retention_ms = config.offsets_retention_minutes * MINUTE_MS
        self._clock = clock
        self._timers = timers
        self._events = events
        self._topics = topics
        self._offsets_topic = offsets_topic
        self._new_id = new_id
        self._shards: dict[int, GroupShard] = {}
        self._config = config
        self._is_full = False
        self._tickets = map(Ticket, count())
        self._parked: dict[Ticket, asyncio.Future[DeferredResponse]] = {}
        events.subscribe(TopicDeleted, lambda event: self._drop_orphaned_offsets(event.name))
        events.subscribe(TopicCreated, self._on_topic_changed)
        events.subscribe(PartitionsAdded, self._on_topic_changed)
        events.subscribe(TopicDeleted, self._on_topic_changed)

    def load(self) -> None:
        """Comes before the transaction coordinator writes the markers that a crash left unwritten."""
        for index, journal in self._offsets_topic.existing_journals().items():
            for header, batch in journal.batches():
                _replay(self._shard(index), journal, header, batch)
            self._run_on(index, GroupShard.resume)
        # A crash may have come between the deletion of a topic and that of its offsets.
        self._drop_orphaned_offsets()

    def all_groups(self) -> Iterator[Group]:
        """For reading only."""
        for shard in self._shards.values():
            yield from shard.groups.values()

    def shard_of(self, group_id: str) -> GroupShard:
        """For reading only."""
        return self._shard(self._offsets_topic.partition_for(group_id))

    def run(self, group_id: str, command: Callable[[GroupShard, Step], ResultT]) -> ResultT:
        """Raises the command's KafkaError, or NOT_COORDINATOR, as Kafka does, if its records cannot be stored."""
        index = self._offsets_topic.partition_for(group_id)
        if group_id not in self._shard(index).groups:
            self._check_room_for_group()
        return self._run_on(index, command)

    def join(
        self, request: JoinGroupRequest, version: int, client_id: str, client_host: str
    ) -> DeferredResponse | asyncio.Future[DeferredResponse]:
        self.run(request.group_id, lambda shard, step: shard.make_way_for_join(step, request))
        suffix = str(self._new_id())
        join = Join(request=request, version=version, client_id=client_id, client_host=client_host, id_suffix=suffix)
        return self._run_deferred(request.group_id, lambda shard, step, ticket: shard.join(step, join, ticket))

    def sync(self, request: SyncGroupRequest) -> DeferredResponse | asyncio.Future[DeferredResponse]:
        return self._run_deferred(request.group_id, lambda shard, step, ticket: shard.sync(step, request, ticket))

    def force_rebalance(self, group_id: str) -> None:
        """Makes the members, if there are any, join again. Raises KafkaError(GROUP_ID_NOT_FOUND)."""
        self.run(group_id, lambda shard, step: shard.force_rebalance(step, group_id))

    def dismiss_members(self, group_id: str) -> None:
        self.run(group_id, lambda shard, step: shard.dismiss_members(step, group_id))

    def delete(self, group_id: str) -> None:
        """With its offsets. Raises KafkaError if the group is unknown or has members."""
        self.run(group_id, lambda shard, step: shard.delete_group(step, group_id))

    def complete_transaction(self, index: int, producer_id: int, committed: bool) -> None:
        """To be called once the producer's marker is in this partition of `__consumer_offsets`. Writes nothing."""
        self._run_on(index, lambda shard, step: shard.complete_transaction(step, producer_id, committed))

    def expire(self) -> None:
        """Drops the offsets and the empty groups that have outlived offsets.retention.minutes."""
        for index in self._shards:
            # A failed write has been logged, and the next run tries again.
            with contextlib.suppress(KafkaError):
                self._run_on(index, lambda shard, step: shard.expire(step, self._retention_ms, self._clock.age_ms))

    def _check_room_for_group(self) -> None:
        was_full, limit = self._is_full, self._config.max_groups
        self._is_full = sum(len(shard.groups) for shard in self._shards.values()) >= limit
        if self._is_full:
            message = f"There is no room for a new group: max.groups is {limit}. Delete some, or raise it."
            if not was_full:  # most replies have no place for a message
                logger.warning("%s", message)
            raise KafkaError(ErrorCode.POLICY_VIOLATION, message)

    def _shard(self, index: int) -> GroupShard:
        if index not in self._shards:
            self._shards[index] = GroupShard(self._surroundings)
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
            self._store(index, step)
        except Exception:
            shard.abandon(step)
            raise
        else:
            for record in step.records:
                shard.apply(record, step.producer)
        finally:
            self._release(step)
        return result

    def _store(self, index: int, step: Step) -> None:
        if step.records:
            self._offsets_topic.append(index, [encode_record(each) for each in step.records], step.producer)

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

    def _on_topic_changed(self, event: TopicCreated | PartitionsAdded | TopicDeleted) -> None:
        # A failed write has been logged, and each group catches up at its next heartbeat.
        for index in list(self._shards):
            with contextlib.suppress(KafkaError):
                self._run_on(index, lambda shard, step: shard.on_topic_changed(step, event.name))

    def _drop_orphaned_offsets(self, topic: str | None = None) -> None:
        for index, shard in self._shards.items():
            step = Step(self._clock.monotonic_ms(), self._clock.wall_ms())
            held = chain(shard.offsets if topic is None else shard.offsets.items_in(topic), shard.offsets.pending())
            orphans = [key for key, value in held if self._is_orphaned(key, value)]
            drop_offsets(step, orphans, DeletionCause.TOPIC_DELETED)
            # The topic is gone whether or not this is stored. If it is not, the next start drops them again.
            with contextlib.suppress(KafkaError):
                self._store(index, step)
            for tombstone in step.records:
                shard.apply(tombstone)
            self._release(step)

    def _is_orphaned(self, key: OffsetKey, value: OffsetCommitValue) -> bool:
        topic = self._topics.find(key.topic)
        return topic is None or value.topic_id not in (topic.topic_id, ZERO_UUID)


def _replay(shard: GroupShard, journal: Journal, header: BatchHeader, batch: memoryview) -> None:
    producer = Producer(header.producer_id, header.producer_epoch) if header.is_transactional else None
    for record in read_records(batch):
        if header.is_control:
            shard.offsets.complete(header.producer_id, committed=read_marker(batch).committed)
        elif decoded := journal.decode(record, decode_record):
            shard.apply(decoded, producer)
