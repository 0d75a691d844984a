"""Runs the group state machines against the clock and `__consumer_offsets`.

Every change goes through `_run_step`, which stores a step's records before anyone hears of its results. Every read of
one group goes through `_shard_of`. The coordinator knows no particular kind of group.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, overload

from kbroker.broker.metadata.group_configs import GroupConfigs
from kbroker.broker.metadata.journal import Journal
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.config.setting import MINUTE_MS
from kbroker.events import Event, EventBus
from kbroker.groups.committing import overwrite_offsets
from kbroker.groups.group import Group, GroupContext, GroupT, KnownTopic
from kbroker.groups.kinds import decode_record, load_rules
from kbroker.groups.offsets import GroupOffsets
from kbroker.groups.records import encode_record
from kbroker.groups.shard import Command, GroupShard, ResultT, Then
from kbroker.groups.step import DeferredResponse, Step, Ticket, Timer
from kbroker.topics.events import PartitionsAdded, TopicCreated, TopicDeleted
from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import read_marker
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.producer import Producer
from kbroker_protocol.records import read_records

logger = logging.getLogger(__name__)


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
    ) -> None:
        self._context = GroupContext(config, topics, configs.of)
        self._retention_ms = config.offsets_retention_minutes * MINUTE_MS
        self._clock = clock
        self._timers = timers
        self._events = events
        self._offsets_topic = offsets_topic
        self._shards: dict[int, GroupShard] = {}
        self._config = config
        self._is_full = False
        self._parked: defaultdict[int, dict[Ticket, asyncio.Future[DeferredResponse]]] = defaultdict(dict)
        offsets_topic.on_leader_changed = self._reload
        events.subscribe(TopicDeleted, self._on_topic_deleted)
        events.subscribe(TopicCreated, self._on_topic_changed)
        events.subscribe(PartitionsAdded, self._on_topic_changed)
        events.subscribe(TopicDeleted, self._on_topic_changed)

    def load(self) -> None:
        """Comes before the transaction coordinator writes the markers that a crash left unwritten."""
        for index in self._offsets_topic.existing_journals():
            self._reload(index)

    def all_groups(self, node_id: int | None = None) -> Iterator[Group]:
        """For reading only. With a node's id, those that it coordinates."""
        for index, shard in self._shards.items():
            if node_id is None or self._offsets_topic.is_led_by(node_id, index):
                yield from shard.groups.values()

    def find(self, group_id: str) -> Group | None:
        """For reading only."""
        return self._shard_of(group_id).groups.get(group_id)

    def get(self, group_type: type[GroupT], group_id: str) -> GroupT:
        """For reading only. Raises KafkaError(GROUP_ID_NOT_FOUND) if it is missing or of another kind."""
        return self._shard_of(group_id).get_as(group_type, group_id)

    def offsets_of(self, group_id: str, member_id: str | None = None, member_epoch: int = -1) -> GroupOffsets:
        """Raises KafkaError if a member is named, and the group refuses it."""
        return self._shard_of(group_id).offsets_of(group_id, member_id, member_epoch)

    @overload
    def run(self, group_id: str, command: Command[Ticket]) -> DeferredResponse | asyncio.Future[DeferredResponse]: ...
    @overload
    def run(self, group_id: str, command: Command[ResultT], prepare_topic: Callable[[str], None] = ...) -> ResultT: ...
    def run(self, group_id: str, command: Command[Any], prepare_topic: Callable[[str], None] = lambda _: None) -> Any:
        """Runs the command and each one that follows it. For a ticket, it gives the reply or a future of the reply.

        Raises a command's KafkaError, or NOT_COORDINATOR, as Kafka does, if its records cannot be stored.
        """
        index = self._offsets_topic.partition_for(group_id)
        while True:
            if group_id not in self._shard(index).groups:
                self._check_room_for_group()
            result = self._run_step(index, command)
            if not isinstance(result, Then):
                return result
            for name in result.topics_to_prepare:
                prepare_topic(name)
            command = result.command

    def force_rebalance(self, group_id: str) -> None:
        """Makes the members, if there are any, join again. Raises KafkaError(GROUP_ID_NOT_FOUND)."""
        self.run(group_id, lambda shard, step: shard.force_rebalance(step, group_id))

    def leave(self, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        return self.run(group_id, lambda shard, step: shard.leave(step, group_id, leavers))

    def dismiss_member(self, group_id: str, member_id: str) -> None:
        self.run(group_id, lambda shard, step: shard.dismiss_member(step, group_id, member_id))

    def dismiss_members(self, group_id: str) -> None:
        self.run(group_id, lambda shard, step: shard.dismiss_members(step, group_id))

    def delete(self, group_id: str) -> None:
        """With its offsets. Raises KafkaError if the group is unknown or has members."""
        self.run(group_id, lambda shard, step: shard.delete_group(step, group_id))

    def overwrite_offsets(self, group_id: str, topic: KnownTopic, offsets: Mapping[int, int]) -> None:
        """Commits them, by partition, whether or not the group has members."""
        self.run(group_id, lambda _, step: overwrite_offsets(step, group_id, topic, offsets))

    def complete_transaction(self, index: int, producer_id: int, committed: bool) -> None:
        """To be called once the producer's marker is in this partition of `__consumer_offsets`. Writes nothing."""
        self._run_step(index, lambda shard, step: shard.complete_transaction(step, producer_id, committed))

    def expire(self) -> None:
        """Drops the offsets and the empty groups that have outlived offsets.retention.minutes."""
        self._run_on_each_shard(lambda shard, step: shard.expire(step, self._retention_ms, self._clock.age_ms))

    def _check_room_for_group(self) -> None:
        was_full, limit = self._is_full, self._config.max_groups
        self._is_full = sum(len(shard.groups) for shard in self._shards.values()) >= limit
        if self._is_full:
            message = f"There is no room for a new group: max.groups is {limit}. Delete some, or raise it."
            if not was_full:  # most replies have no place for a message
                logger.warning("%s", message)
            raise KafkaError(ErrorCode.POLICY_VIOLATION, message)

    def _reload(self, index: int) -> None:
        """While its partition has no leader a shard is kept, to be looked at but not changed."""
        for future in self._parked.pop(index, {}).values():
            if not future.cancelled():
                future.set_exception(KafkaError(ErrorCode.NOT_COORDINATOR))
                future.exception()  # its connection may close before it asks
        if self._offsets_topic.is_offline(index):
            return
        journal, shard = self._offsets_topic.journal(index), GroupShard(self._context, load_rules)
        for header, batch in journal.batches():
            _replay(shard, journal, header, batch)
        self._shards[index] = shard
        self._run_step(index, GroupShard.resume)
        # A crash may have come between the deletion of a topic and that of its offsets.
        with contextlib.suppress(KafkaError):
            self._run_step(index, GroupShard.drop_orphaned_offsets)

    def _shard(self, index: int) -> GroupShard:
        if index not in self._shards:
            self._shards[index] = GroupShard(self._context, load_rules)
        return self._shards[index]

    def _shard_of(self, group_id: str) -> GroupShard:
        return self._shard(self._offsets_topic.partition_for(group_id))

    def _run_on_each_shard(self, command: Command[None]) -> None:
        for index in list(self._shards):
            # A failed write has been logged. The next run, or each group's next heartbeat, catches up.
            with contextlib.suppress(KafkaError):
                self._run_step(index, command)

    def _run_step(self, index: int, command: Command[Any]) -> Any:
        if self._offsets_topic.is_offline(index):
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "The group's partition of __consumer_offsets has no leader.")
        shard = self._shard(index)
        step = Step(self._clock.monotonic_ms(), self._clock.wall_ms())
        result = command(shard, step)
        if isinstance(result, Ticket):
            result = step.replies.pop(result) if result in step.replies else self._park(index, result)
        try:
            self._store(index, step)
        except Exception:
            shard.abandon(step)
            raise
        else:
            shard.apply_step(step)
        finally:
            self._release(index, step)
        return result

    def _park(self, index: int, ticket: Ticket) -> asyncio.Future[DeferredResponse]:
        future = self._parked[index][ticket] = asyncio.get_running_loop().create_future()
        return future

    def _store(self, index: int, step: Step) -> None:
        try:
            if step.records:
                self._offsets_topic.append(index, [encode_record(each) for each in step.records], step.producer)
        except KafkaError:
            if not step.is_best_effort:
                raise

    def _release(self, index: int, step: Step) -> None:
        for timer, deadline_ms in step.timers.items():
            if deadline_ms is None:
                self._timers.cancel(timer)
            else:
                self._timers.set(timer, deadline_ms, partial(self._on_timer, self._shards[index], timer))
        for ticket, response in step.replies.items():
            future = self._parked[index].pop(ticket)
            if not future.cancelled():
                future.set_result(response)
        self._publish(step.events)
        pending = self._offsets_topic.when_committed(index) if step.events_once_stored and step.records else None
        if pending is None:
            self._publish(step.events_once_stored)
        else:
            pending.add_done_callback(lambda _: None if pending.result() else self._publish(step.events_once_stored))

    def _publish(self, events: list[Event]) -> None:
        for event in events:
            self._events.publish(event)

    def _on_timer(self, armed_by: GroupShard, timer: Timer) -> None:
        if armed_by is not self._shard_of(timer.group_id):
            return
        # A failed write has been logged, and there is no request to refuse.
        with contextlib.suppress(KafkaError):
            self.run(timer.group_id, lambda shard, step: shard.on_timer(step, timer))

    def _on_topic_changed(self, event: TopicCreated | PartitionsAdded | TopicDeleted) -> None:
        self._run_on_each_shard(lambda shard, step: shard.on_topic_changed(step, event.name))

    def _on_topic_deleted(self, event: TopicDeleted) -> None:
        self._run_on_each_shard(lambda shard, step: shard.drop_orphaned_offsets(step, event.name))


def _replay(shard: GroupShard, journal: Journal, header: BatchHeader, batch: memoryview) -> None:
    producer = Producer(header.producer_id, header.producer_epoch) if header.is_transactional else None
    for record in read_records(batch):
        if header.is_control:
            shard.offsets.complete(header.producer_id, committed=read_marker(batch).committed)
        elif decoded := journal.decode(record, decode_record):
            shard.apply(decoded, producer)
