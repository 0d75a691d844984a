"""A member of a consumer group: what it asked for, what it is meant to have, and what it has."""

import enum
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import msgspec

from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupCurrentMemberAssignmentValue,
    ConsumerGroupMemberMetadataValue,
    TopicPartitions,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

JOINING_EPOCH = 0
LEAVING_EPOCH = -1
AWAY_EPOCH = -2
"""A static member has left, and its partitions wait for its successor."""

NO_METADATA = ConsumerGroupMemberMetadataValue(None, None, server_assignor=None, classic_member_metadata=None)


class Subscription(NamedTuple):
    names: frozenset[str] = frozenset()
    regex: str = ""


class MemberState(enum.IntEnum):
    """The values are Kafka's."""

    STABLE = 0
    REVOKING = 1
    AWAITING_RELEASE = 2


class CurrentAssignment(msgspec.Struct, frozen=True):
    """Each partition comes with the epoch in which the member was given it."""

    epoch: int = JOINING_EPOCH
    previous_epoch: int = LEAVING_EPOCH
    state: MemberState = MemberState.STABLE
    assigned: Mapping[TopicIdPartition, int] = {}
    revoking: Mapping[TopicIdPartition, int] = {}

    @classmethod
    def from_value(cls, value: ConsumerGroupCurrentMemberAssignmentValue) -> "CurrentAssignment":
        def restore(topics: list[TopicPartitions]) -> dict[TopicIdPartition, int]:
            return {
                TopicIdPartition(topic.topic_id, index): epoch
                for topic in topics
                for index, epoch in zip(
                    topic.partitions,
                    topic.assignment_epochs or [value.member_epoch] * len(topic.partitions),
                    strict=False,
                )
            }

        assigned, revoking = restore(value.assigned_partitions), restore(value.partitions_pending_revocation)
        return cls(value.member_epoch, value.previous_member_epoch, MemberState(value.state), assigned, revoking)

    def to_value(self) -> ConsumerGroupCurrentMemberAssignmentValue:
        def store(epochs: Mapping[TopicIdPartition, int]) -> list[TopicPartitions]:
            return [
                TopicPartitions(topic_id, indexes, [epochs[TopicIdPartition(topic_id, index)] for index in indexes])
                for topic_id, indexes in by_topic(epochs)
            ]

        return ConsumerGroupCurrentMemberAssignmentValue(
            self.epoch, self.previous_epoch, self.state, store(self.assigned), store(self.revoking)
        )

    @property
    def held(self) -> dict[TopicIdPartition, int]:
        return {**self.assigned, **self.revoking}

    def is_stable_in(self, epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == epoch


class Member(msgspec.Struct):
    member_id: str
    metadata: ConsumerGroupMemberMetadataValue
    subscription: Subscription = Subscription()
    target: frozenset[TopicIdPartition] = frozenset()
    current: CurrentAssignment = CurrentAssignment()

    @property
    def instance_id(self) -> str | None:
        return self.metadata.instance_id

    @property
    def client_id(self) -> str:
        return self.metadata.client_id

    @property
    def client_host(self) -> str:
        return self.metadata.client_host


class _OfOneTopic(Protocol):
    @property
    def topic_id(self) -> bytes: ...
    @property
    def partitions(self) -> list[int]: ...


def subscription_in(metadata: ConsumerGroupMemberMetadataValue) -> Subscription:
    return Subscription(frozenset(metadata.subscribed_topic_names), metadata.subscribed_topic_regex or "")


def flattened(topics: Iterable[_OfOneTopic]) -> frozenset[TopicIdPartition]:
    return frozenset(TopicIdPartition(topic.topic_id, index) for topic in topics for index in topic.partitions)
