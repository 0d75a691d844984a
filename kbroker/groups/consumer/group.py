"""The state of a consumer group, and the records that change it.

It keeps running counts and indexes, so that a heartbeat costs the same in a group of any size.
"""

import enum
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeVar

import msgspec

from kbroker.config.settings.groups import Assignor
from kbroker.groups.consumer.member import (
    NO_METADATA,
    CurrentAssignment,
    Member,
    MemberState,
    Subscription,
    flattened,
    subscription_in,
)
from kbroker.groups.group import CONSUMER_PROTOCOL
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.step import Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupCurrentMemberAssignmentKey,
    ConsumerGroupCurrentMemberAssignmentValue,
    ConsumerGroupMemberMetadataKey,
    ConsumerGroupMemberMetadataValue,
    ConsumerGroupMetadataKey,
    ConsumerGroupMetadataValue,
    ConsumerGroupRegularExpressionKey,
    ConsumerGroupRegularExpressionValue,
    ConsumerGroupTargetAssignmentMemberKey,
    ConsumerGroupTargetAssignmentMemberValue,
    ConsumerGroupTargetAssignmentMetadataKey,
    ConsumerGroupTargetAssignmentMetadataValue,
    TopicPartition,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

T = TypeVar("T")

# So that a member that is admitted before the first assignment still leaves the joining epoch.
_FIRST_EPOCH = 1


class GroupState(enum.Enum):
    """The values are Kafka's names for the states."""

    EMPTY = "Empty"
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class ConsumerGroup(msgspec.Struct):
    KIND: ClassVar[GroupKind] = GroupKind.CONSUMER

    group_id: str
    offered_assignors: Sequence[Assignor]
    generation: int = _FIRST_EPOCH
    """The group epoch."""
    topics_hash: int = 0
    """Of the subscribed topics, as they were when the group epoch last rose."""
    assignment_epoch: int = _FIRST_EPOCH
    assigned_wall_ms: int = 0
    members: dict[str, Member] = {}
    matches: dict[str, frozenset[str]] = {}
    """The topics that each regular expression stands for."""

    # These follow from the members.
    holders: dict[TopicIdPartition, str] = {}
    static_members: dict[str, Member] = {}
    subscriptions: Counter[Subscription] = msgspec.field(default_factory=Counter)
    assignor_votes: Counter[str | None] = msgspec.field(default_factory=Counter)
    stable_counts: Counter[int] = msgspec.field(default_factory=Counter)
    """How many members are stable in each epoch."""

    # These are not stored.
    outdated: set[str] = set()
    """The expressions whose topics have changed since the last heartbeat. The empty one stands for named topics."""
    matched_until_ms: dict[str, int] = {}
    heartbeats_since_assignment: int = 0
    draining_epoch: int | None = None
    """An assignment of nothing, which is not replaced until the members present have given up every partition."""

    @property
    def protocol_type(self) -> str:
        return CONSUMER_PROTOCOL

    @property
    def protocol_name(self) -> Assignor:
        return self.elect_assignor(self.assignor_votes)

    @property
    def state(self) -> GroupState:
        if not self.members:
            return GroupState.EMPTY
        if self.generation > self.assignment_epoch:
            return GroupState.ASSIGNING
        is_reached = self.stable_counts[self.assignment_epoch] == len(self.members)
        return GroupState.STABLE if is_reached else GroupState.RECONCILING

    @property
    def is_settled(self) -> bool:
        return not self.members or (self.state is GroupState.STABLE and not self.outdated)

    def elect_assignor(self, votes: Counter[str | None]) -> Assignor:
        """The broker's order breaks a tie."""
        return max(self.offered_assignors, key=lambda assignor: votes[assignor])

    def topics_of(self, subscription: Subscription) -> frozenset[str]:
        return subscription.names.union(self.matches.get(subscription.regex, ()))

    def subscribed_topics(self) -> set[str]:
        return set().union(*map(self.topics_of, self.subscriptions))

    def assignment_of(self, member_id: str) -> list[tuple[bytes, list[int]]]:
        return by_topic(self.members[member_id].current.held)

    def member(self, member_id: str) -> Member:
        if member_id not in self.members:
            message = f"Member {member_id} is not a member of group {self.group_id}."
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.members[member_id]

    def identify(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request speaks for. Raises KafkaError if there is none."""
        if instance_id is None:
            return self.member(member_id)
        member = self.static_members.get(instance_id)
        if member is None:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, f"Instance id {instance_id} is unknown.")
        if member.member_id != member_id:
            message = f"Instance id {instance_id} now belongs to member {member.member_id}."
            raise KafkaError(ErrorCode.FENCED_INSTANCE_ID, message)
        return member

    def timer(self, kind: TimerKind, member_id: str) -> Timer:
        return Timer(kind, self.group_id, member_id)

    def epoch_record(self, epoch: int, topics_hash: int) -> GroupRecord:
        return GroupRecord(ConsumerGroupMetadataKey(self.group_id), ConsumerGroupMetadataValue(epoch, topics_hash))

    def assignment_record(self, epoch: int, wall_ms: int) -> GroupRecord:
        key = ConsumerGroupTargetAssignmentMetadataKey(self.group_id)
        return GroupRecord(key, ConsumerGroupTargetAssignmentMetadataValue(epoch, wall_ms))

    def metadata_record(self, member_id: str, metadata: ConsumerGroupMemberMetadataValue | None) -> GroupRecord:
        return GroupRecord(ConsumerGroupMemberMetadataKey(self.group_id, member_id), metadata)

    def target_record(self, member_id: str, target: Iterable[TopicIdPartition] | None) -> GroupRecord:
        topics = [TopicPartition(*topic) for topic in by_topic(target or ())]
        value = None if target is None else ConsumerGroupTargetAssignmentMemberValue(topics)
        return GroupRecord(ConsumerGroupTargetAssignmentMemberKey(self.group_id, member_id), value)

    def current_record(self, member_id: str, current: CurrentAssignment | None) -> GroupRecord:
        key = ConsumerGroupCurrentMemberAssignmentKey(self.group_id, member_id)
        return GroupRecord(key, current.to_value() if current else None)

    def matches_record(self, regex: str, names: Iterable[str] | None, wall_ms: int = 0) -> GroupRecord:
        value = None if names is None else ConsumerGroupRegularExpressionValue(sorted(names), timestamp=wall_ms)
        return GroupRecord(ConsumerGroupRegularExpressionKey(self.group_id, regex), value)

    def apply(self, record: GroupRecord) -> None:
        """A member's three records are deleted together, so the deletion of its metadata does for all."""
        match record:
            case ConsumerGroupCurrentMemberAssignmentKey(
                _, member_id
            ), ConsumerGroupCurrentMemberAssignmentValue() as value:
                member = self._find_or_add(member_id)
                self._count_assignment(member, -1)
                member.current = CurrentAssignment.from_value(value)
                self._count_assignment(member, +1)
            case ConsumerGroupTargetAssignmentMemberKey(_, member_id), ConsumerGroupTargetAssignmentMemberValue(topics):
                self._find_or_add(member_id).target = flattened(topics)
            case ConsumerGroupMemberMetadataKey(_, member_id), ConsumerGroupMemberMetadataValue() as metadata:
                member = self._find_or_add(member_id)
                self._count_metadata(member, -1)
                member.metadata, member.subscription = metadata, subscription_in(metadata)
                self._count_metadata(member, +1)
            case ConsumerGroupMemberMetadataKey(_, member_id), None if member_id in self.members:
                member = self.members.pop(member_id)
                self._count_metadata(member, -1)
                self._count_assignment(member, -1)
            case ConsumerGroupRegularExpressionKey(_, regex), ConsumerGroupRegularExpressionValue(names):
                self.matches[regex] = frozenset(names)
            case ConsumerGroupRegularExpressionKey(_, regex), None:
                self.matches.pop(regex, None)
                self.matched_until_ms.pop(regex, None)
                self.outdated.discard(regex)
            case _, ConsumerGroupMetadataValue(epoch, topics_hash):
                self.generation, self.topics_hash = epoch, topics_hash
            case _, ConsumerGroupTargetAssignmentMetadataValue(epoch, wall_ms):
                self.assignment_epoch, self.assigned_wall_ms = epoch, wall_ms

    def _find_or_add(self, member_id: str) -> Member:
        if member_id not in self.members:
            member = self.members[member_id] = Member(member_id, NO_METADATA)
            self._count_metadata(member, +1)
            self._count_assignment(member, +1)
        return self.members[member_id]

    # In a compacted log, a member may take an instance id or a partition before the last one is seen to let it go.

    def _count_metadata(self, member: Member, change: int) -> None:
        _count(self.subscriptions, member.subscription, change)
        _count(self.assignor_votes, member.metadata.server_assignor, change)
        if member.instance_id is None:
            return
        if change > 0:
            self.static_members[member.instance_id] = member
        elif self.static_members.get(member.instance_id) is member:
            del self.static_members[member.instance_id]

    def _count_assignment(self, member: Member, change: int) -> None:
        current = member.current
        if current.state is MemberState.STABLE:
            _count(self.stable_counts, current.epoch, change)
        for partition in current.held:
            if change > 0:
                self.holders[partition] = member.member_id
            elif self.holders.get(partition) == member.member_id:
                del self.holders[partition]


def _count(counts: Counter[T], key: T, change: int) -> None:
    counts[key] += change
    if not counts[key]:
        del counts[key]
