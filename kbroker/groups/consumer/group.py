"""The state of a consumer group, and the records that change it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

import msgspec

from kbroker.config.settings.groups import Assignor
from kbroker.groups.consumer.member import (
    NO_METADATA,
    Member,
    Subscription,
    current_from,
    flattened,
    subscription_in,
    value_of,
)
from kbroker.groups.epochs.group import EpochGroup, GroupState, count
from kbroker.groups.epochs.member import CurrentAssignment
from kbroker.groups.group import CONSUMER_PROTOCOL
from kbroker.groups.records import GroupKind, GroupRecord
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


class ConsumerGroup(EpochGroup[Member], kw_only=True):
    KIND: ClassVar[GroupKind] = GroupKind.CONSUMER

    offered_assignors: Sequence[Assignor]
    topics_hash: int = 0
    """Of the subscribed topics, as they were when the group epoch last rose."""
    matches: dict[str, frozenset[str]] = {}
    """The topics that each regular expression stands for."""

    # These follow from the members.
    holders: dict[TopicIdPartition, str] = {}
    subscriptions: Counter[Subscription] = msgspec.field(default_factory=Counter)
    assignor_votes: Counter[str | None] = msgspec.field(default_factory=Counter)
    classic_count: int = 0

    # These are not stored.
    outdated: set[str] = set()
    """The expressions whose topics have changed since the last heartbeat. The empty one stands for named topics."""
    matched_until_ms: dict[str, int] = {}
    told_to_rejoin: set[str] = set()
    """The classic members whose time to do so is running."""

    @property
    def protocol_type(self) -> str:
        return CONSUMER_PROTOCOL

    @property
    def protocol_name(self) -> Assignor:
        return self.elect_assignor(self.assignor_votes)

    @property
    def is_settled(self) -> bool:
        return not self.members or (self.state is GroupState.STABLE and not self.outdated)

    def elect_assignor(self, votes: Counter[str | None]) -> Assignor:
        """The broker's order breaks a tie."""
        return max(self.offered_assignors, key=lambda assignor: votes[assignor])

    def protocol_of(self, member_id: str) -> GroupKind:
        return GroupKind.CLASSIC if self.members[member_id].is_classic else self.KIND

    def topics_of(self, subscription: Subscription) -> frozenset[str]:
        return subscription.names.union(self.matches.get(subscription.regex, ()))

    def subscribed_topics(self) -> set[str]:
        return set().union(*map(self.topics_of, self.subscriptions))

    def assignment_of(self, member_id: str) -> list[tuple[bytes, list[int]]]:
        return by_topic(self.members[member_id].current.held)

    def epoch_record(self, epoch: int, topics_hash: int | None = None) -> GroupRecord:
        value = ConsumerGroupMetadataValue(epoch, self.topics_hash if topics_hash is None else topics_hash)
        return GroupRecord(ConsumerGroupMetadataKey(self.group_id), value)

    def assignment_record(self, epoch: int, wall_ms: int) -> GroupRecord:
        key = ConsumerGroupTargetAssignmentMetadataKey(self.group_id)
        return GroupRecord(key, ConsumerGroupTargetAssignmentMetadataValue(epoch, wall_ms))

    def metadata_record(self, member_id: str, metadata: ConsumerGroupMemberMetadataValue | None) -> GroupRecord:
        return GroupRecord(ConsumerGroupMemberMetadataKey(self.group_id, member_id), metadata)

    def target_record(self, member_id: str, target: Iterable[TopicIdPartition] | None) -> GroupRecord:
        topics = [TopicPartition(*topic) for topic in by_topic(target or ())]
        value = None if target is None else ConsumerGroupTargetAssignmentMemberValue(topics)
        return GroupRecord(ConsumerGroupTargetAssignmentMemberKey(self.group_id, member_id), value)

    def current_record(self, member_id: str, current: CurrentAssignment[TopicIdPartition] | None) -> GroupRecord:
        key = ConsumerGroupCurrentMemberAssignmentKey(self.group_id, member_id)
        return GroupRecord(key, value_of(current) if current else None)

    def matches_record(self, regex: str, names: Iterable[str] | None, wall_ms: int = 0) -> GroupRecord:
        value = None if names is None else ConsumerGroupRegularExpressionValue(sorted(names), timestamp=wall_ms)
        return GroupRecord(ConsumerGroupRegularExpressionKey(self.group_id, regex), value)

    def apply(self, record: GroupRecord) -> None:
        """A member's three records are deleted together, so the deletion of its metadata does for all."""
        match record:
            case ConsumerGroupCurrentMemberAssignmentKey(
                _, member_id
            ), ConsumerGroupCurrentMemberAssignmentValue() as value:
                with self._changing(member_id) as member:
                    member.current = current_from(value)
            case ConsumerGroupTargetAssignmentMemberKey(_, member_id), ConsumerGroupTargetAssignmentMemberValue(topics):
                self._find_or_add(member_id).target = flattened(topics)
            case ConsumerGroupMemberMetadataKey(_, member_id), ConsumerGroupMemberMetadataValue() as metadata:
                with self._changing(member_id) as member:
                    member.metadata, member.subscription = metadata, subscription_in(metadata)
            case ConsumerGroupMemberMetadataKey(_, member_id), None if member_id in self.members:
                self._index(self.members.pop(member_id), -1)
                self.told_to_rejoin.discard(member_id)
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

    def _new_member(self, member_id: str) -> Member:
        return Member(member_id, NO_METADATA)

    def _index(self, member: Member, change: int) -> None:
        super()._index(member, change)
        count(self.subscriptions, member.subscription, change)
        count(self.assignor_votes, member.metadata.server_assignor, change)
        self.classic_count += change * member.is_classic
        for partition in member.current.held:
            if change > 0:
                self.holders[partition] = member.member_id
            elif self.holders.get(partition) == member.member_id:
                del self.holders[partition]
