"""A member of a consumer group: what it asked for, what it is meant to have, and what it has."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from kbroker.groups.epochs.member import CurrentAssignment, EpochMember, MemberState
from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupCurrentMemberAssignmentValue,
    ConsumerGroupMemberMetadataValue,
    TopicPartitions,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

NO_METADATA = ConsumerGroupMemberMetadataValue(None, None, server_assignor=None, classic_member_metadata=None)


class Subscription(NamedTuple):
    names: frozenset[str] = frozenset()
    regex: str = ""


class Member(EpochMember[ConsumerGroupMemberMetadataValue, TopicIdPartition]):
    subscription: Subscription = Subscription()

    @property
    def is_classic(self) -> bool:
        return self.metadata.classic_member_metadata is not None


class _OfOneTopic(Protocol):
    @property
    def topic_id(self) -> bytes: ...
    @property
    def partitions(self) -> list[int]: ...


def subscription_in(metadata: ConsumerGroupMemberMetadataValue) -> Subscription:
    return Subscription(frozenset(metadata.subscribed_topic_names), metadata.subscribed_topic_regex or "")


def flattened(topics: Iterable[_OfOneTopic]) -> frozenset[TopicIdPartition]:
    return frozenset(TopicIdPartition(topic.topic_id, index) for topic in topics for index in topic.partitions)


def current_from(value: ConsumerGroupCurrentMemberAssignmentValue) -> CurrentAssignment[TopicIdPartition]:
    def restore(topics: list[TopicPartitions]) -> dict[TopicIdPartition, int]:
        return {
            TopicIdPartition(topic.topic_id, index): epoch
            for topic in topics
            for index, epoch in zip(
                topic.partitions, topic.assignment_epochs or [value.member_epoch] * len(topic.partitions), strict=False
            )
        }

    assigned, revoking = restore(value.assigned_partitions), restore(value.partitions_pending_revocation)
    return CurrentAssignment(
        value.member_epoch, value.previous_member_epoch, MemberState(value.state), assigned, revoking
    )


def value_of(current: CurrentAssignment[TopicIdPartition]) -> ConsumerGroupCurrentMemberAssignmentValue:
    def store(epochs: Mapping[TopicIdPartition, int]) -> list[TopicPartitions]:
        return [
            TopicPartitions(topic_id, indexes, [epochs[TopicIdPartition(topic_id, index)] for index in indexes])
            for topic_id, indexes in by_topic(epochs)
        ]

    return ConsumerGroupCurrentMemberAssignmentValue(
        current.epoch, current.previous_epoch, current.state, store(current.assigned), store(current.revoking)
    )
