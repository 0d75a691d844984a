"""The state of a streams group, and the records that change it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from kbroker.config.settings.streams import TaskAssignor
from kbroker.groups.epochs.group import FIRST_EPOCH, EpochGroup, GroupState, count
from kbroker.groups.epochs.member import CurrentAssignment
from kbroker.groups.group import KnownTopics
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.step import Timer, TimerKind
from kbroker.groups.streams.layout import Layout, lay_out
from kbroker.groups.streams.member import NO_METADATA, Member, current_from, value_of
from kbroker.groups.streams.tasks import Role, Task, by_subtopology, flattened
from kbroker.groups.streams.topology import NO_TOPOLOGY_EPOCH, Topology
from kbroker_protocol.messages.streams_group_records import (
    StreamsGroupCurrentMemberAssignmentKey,
    StreamsGroupCurrentMemberAssignmentValue,
    StreamsGroupMemberMetadataKey,
    StreamsGroupMemberMetadataValue,
    StreamsGroupMetadataKey,
    StreamsGroupMetadataValue,
    StreamsGroupTargetAssignmentMemberKey,
    StreamsGroupTargetAssignmentMemberValue,
    StreamsGroupTargetAssignmentMemberValueTaskIds,
    StreamsGroupTargetAssignmentMetadataKey,
    StreamsGroupTargetAssignmentMetadataValue,
    StreamsGroupTopologyValue,
)

_NO_TOPOLOGY = Topology(StreamsGroupTopologyValue(NO_TOPOLOGY_EPOCH))


class StreamsGroup(EpochGroup[Member], kw_only=True):
    KIND: ClassVar[GroupKind] = GroupKind.STREAMS

    topics: KnownTopics
    topology: Topology = _NO_TOPOLOGY
    """That of its first member, for as long as the group exists."""
    basis: StreamsGroupMetadataValue = msgspec.field(default_factory=lambda: StreamsGroupMetadataValue(FIRST_EPOCH))
    """The topics and the settings, as they were when the group epoch last rose."""

    # These follow from the members.
    active_holders: Counter[Task] = msgspec.field(default_factory=Counter)
    held_in_process: Counter[tuple[str, Task]] = msgspec.field(default_factory=Counter)

    # These are not stored.
    known_layout: Layout | None = None
    endpoints_epoch: int = 0
    """Rises when a query for some partition must go to another endpoint. Members only test it for equality."""
    is_delayed: bool = False
    """Its first assignment waits for more members."""
    shut_down_by: str | None = None
    """The member that has asked the whole application to stop."""

    @property
    def protocol_type(self) -> str:
        return self.KIND.value

    @property
    def protocol_name(self) -> str:
        return TaskAssignor.STICKY.value

    @property
    def layout(self) -> Layout:
        if self.known_layout is None:
            self.known_layout = lay_out(self.topology, self.topics)
        return self.known_layout

    @property
    def state(self) -> GroupState:
        is_ready = self.basis.validated_topology_epoch == self.topology.epoch
        return super().state if is_ready or not self.members else GroupState.NOT_READY

    @property
    def is_settled(self) -> bool:
        is_stable = self.state is GroupState.STABLE
        return not self.members or (is_stable and self.layout.topics_hash == self.basis.metadata_hash)

    @property
    def delay_timer(self) -> Timer:
        return Timer(TimerKind.JOIN_PHASE, self.group_id)

    def subscribed_topics(self) -> set[str]:
        return set(self.topology.reader_of if self.members else ())

    def assignment_of(self, member_id: str) -> list[tuple[str, list[int]]]:
        return self.partitions_of(self.members[member_id].current.held, Role.ACTIVE)

    def task_names_of(self, member_id: str) -> tuple[list[str], list[str]]:
        """The active and the standby ones, as Kafka Streams writes them."""
        held = sorted(self.members[member_id].current.held)
        active, standby = (
            [f"{task.subtopology_id}_{task.partition}" for task in held if task.role is role]
            for role in (Role.ACTIVE, Role.STANDBY)
        )
        return active, standby

    def partitions_of(self, tasks: Collection[Task], role: Role) -> list[tuple[str, list[int]]]:
        """What these tasks read. Of a subtopology's topics, some may have fewer partitions than it has tasks."""
        return [
            (topic.name, existing)
            for subtopology_id, indexes in by_subtopology(tasks, role)
            for topic in map(self.topics.find, self.topology.inputs[subtopology_id])
            if topic and (existing := [index for index in indexes if index < topic.partition_count])
        ]

    def epoch_record(self, epoch: int, basis: StreamsGroupMetadataValue | None = None) -> GroupRecord:
        return GroupRecord(StreamsGroupMetadataKey(self.group_id), replace(basis or self.basis, epoch=epoch))

    def assignment_record(self, epoch: int, wall_ms: int) -> GroupRecord:
        key = StreamsGroupTargetAssignmentMetadataKey(self.group_id)
        return GroupRecord(key, StreamsGroupTargetAssignmentMetadataValue(epoch, wall_ms))

    def metadata_record(self, member_id: str, metadata: StreamsGroupMemberMetadataValue | None) -> GroupRecord:
        return GroupRecord(StreamsGroupMemberMetadataKey(self.group_id, member_id), metadata)

    def target_record(self, member_id: str, target: Iterable[Task] | None) -> GroupRecord:
        lists = [
            [StreamsGroupTargetAssignmentMemberValueTaskIds(*ids) for ids in by_subtopology(target or (), role)]
            for role in Role
        ]
        value = None if target is None else StreamsGroupTargetAssignmentMemberValue(*lists)
        return GroupRecord(StreamsGroupTargetAssignmentMemberKey(self.group_id, member_id), value)

    def current_record(self, member_id: str, current: CurrentAssignment[Task] | None) -> GroupRecord:
        key = StreamsGroupCurrentMemberAssignmentKey(self.group_id, member_id)
        return GroupRecord(key, value_of(current) if current else None)

    def apply(self, record: GroupRecord) -> None:
        """A member's three records are deleted together, so the deletion of its metadata does for all."""
        match record:
            case StreamsGroupCurrentMemberAssignmentKey(
                _, member_id
            ), StreamsGroupCurrentMemberAssignmentValue() as value:
                with self._changing(member_id) as member:
                    before, member.current = member.current, current_from(value)
                if member.metadata.user_endpoint and member.current.assigned != before.assigned:
                    self.endpoints_epoch += 1
            case StreamsGroupTargetAssignmentMemberKey(
                _, member_id
            ), StreamsGroupTargetAssignmentMemberValue() as target:
                tasks = flattened(target.active_tasks, target.standby_tasks, target.warmup_tasks)
                self._find_or_add(member_id).target = tasks
            case StreamsGroupMemberMetadataKey(_, member_id), StreamsGroupMemberMetadataValue() as metadata:
                with self._changing(member_id) as member:
                    self.endpoints_epoch += metadata.user_endpoint != member.metadata.user_endpoint
                    member.metadata = metadata
            case StreamsGroupMemberMetadataKey(_, member_id), None if member_id in self.members:
                member = self.members.pop(member_id)
                self._index(member, -1)
                self.endpoints_epoch += member.metadata.user_endpoint is not None
            case _, StreamsGroupMetadataValue() as basis:
                self.generation, self.basis = basis.epoch, basis
            case _, StreamsGroupTargetAssignmentMetadataValue(epoch, wall_ms):
                self.assignment_epoch, self.assigned_wall_ms = epoch, wall_ms
                if not self.members:
                    self.shut_down_by = None
            case _, StreamsGroupTopologyValue() as topology:
                self.topology, self.known_layout = Topology(topology), None

    def _new_member(self, member_id: str) -> Member:
        return Member(member_id, NO_METADATA)

    def _index(self, member: Member, change: int) -> None:
        super()._index(member, change)
        for task in member.current.held:
            count(self.held_in_process, (member.process_id, task), change)
            if task.role is Role.ACTIVE:
                count(self.active_holders, task, change)
