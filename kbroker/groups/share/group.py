"""A share group: its members, what each subscribes to, and which partitions each has been told to fetch from.

Members and epochs change only by applying a record. The target assignment is not stored: nothing has to be revoked
before it takes effect, so after a restart it is worked out again from what the members have.
"""

import enum
from collections.abc import Iterable
from typing import ClassVar

import msgspec

from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.share.assignor import ASSIGNOR_NAME
from kbroker.groups.step import Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.share_group_records import (
    ShareGroupCurrentMemberAssignmentKey,
    ShareGroupCurrentMemberAssignmentValue,
    ShareGroupMemberMetadataKey,
    ShareGroupMemberMetadataValue,
    ShareGroupMetadataKey,
    ShareGroupMetadataValue,
    TopicPartitions,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

FIRST_EPOCH = 1


class GroupState(enum.Enum):
    EMPTY = "Empty"
    STABLE = "Stable"


class Member(msgspec.Struct):
    member_id: str
    metadata: ShareGroupMemberMetadataValue = msgspec.field(default_factory=ShareGroupMemberMetadataValue)
    epoch: int = 0
    previous_epoch: int = 0
    assigned: frozenset[TopicIdPartition] = frozenset()
    instance_id: None = None

    @property
    def client_id(self) -> str:
        return self.metadata.client_id

    @property
    def client_host(self) -> str:
        return self.metadata.client_host


class Target(msgspec.Struct, frozen=True):
    epoch: int
    made_ms: int
    by_member: dict[str, frozenset[TopicIdPartition]]


class ShareGroup:
    KIND: ClassVar[GroupKind] = GroupKind.SHARE
    protocol_type = "share"
    protocol_name = ASSIGNOR_NAME

    def __init__(self, group_id: str) -> None:
        self.group_id = group_id
        self.generation = FIRST_EPOCH
        self.members: dict[str, Member] = {}
        self.target: Target | None = None

    @property
    def state(self) -> GroupState:
        return GroupState.STABLE if self.members else GroupState.EMPTY

    @property
    def is_settled(self) -> bool:
        return all(member.epoch == self.generation for member in self.members.values())

    @property
    def assignment_epoch(self) -> int:
        return max((member.epoch for member in self.members.values()), default=self.generation)

    def protocol_of(self, member_id: str) -> GroupKind:
        return self.KIND

    def subscribed_topics(self) -> set[str]:
        return {name for member in self.members.values() for name in member.metadata.subscribed_topic_names}

    def assignment_of(self, member_id: str) -> list[tuple[bytes, list[int]]]:
        return by_topic(self.members[member_id].assigned)

    def member(self, member_id: str) -> Member:
        if member_id not in self.members:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, f"Group {self.group_id} has no member {member_id}.")
        return self.members[member_id]

    def session_timer(self, member_id: str) -> Timer:
        return Timer(TimerKind.SESSION, self.group_id, member_id)

    def apply(self, record: GroupRecord) -> None:
        match record:
            case _, ShareGroupMetadataValue(epoch=epoch):
                self.generation = epoch
            case ShareGroupMemberMetadataKey(member_id=member_id), ShareGroupMemberMetadataValue() as metadata:
                self.members.setdefault(member_id, Member(member_id)).metadata = metadata
            case ShareGroupMemberMetadataKey(member_id=member_id), None:
                self.members.pop(member_id, None)
            case ShareGroupCurrentMemberAssignmentKey(
                member_id=member_id
            ), ShareGroupCurrentMemberAssignmentValue() as now:
                member = self.members.setdefault(member_id, Member(member_id))
                member.epoch, member.previous_epoch = now.member_epoch, now.previous_member_epoch
                topics = now.assigned_partitions
                member.assigned = frozenset(
                    TopicIdPartition(one.topic_id, index) for one in topics for index in one.partitions
                )

    def epoch_record(self, epoch: int) -> GroupRecord:
        return GroupRecord(ShareGroupMetadataKey(self.group_id), ShareGroupMetadataValue(epoch))

    def metadata_record(self, member_id: str, metadata: ShareGroupMemberMetadataValue) -> GroupRecord:
        return GroupRecord(ShareGroupMemberMetadataKey(self.group_id, member_id), metadata)

    def assignment_record(self, member: Member, epoch: int, assigned: Iterable[TopicIdPartition]) -> GroupRecord:
        topics = [TopicPartitions(*topic) for topic in by_topic(assigned)]
        value = ShareGroupCurrentMemberAssignmentValue(epoch, member.epoch, assigned_partitions=topics)
        return GroupRecord(ShareGroupCurrentMemberAssignmentKey(self.group_id, member.member_id), value)

    def removal_records(self, member_id: str) -> list[GroupRecord]:
        keys = ShareGroupCurrentMemberAssignmentKey, ShareGroupMemberMetadataKey
        return [GroupRecord(key(self.group_id, member_id), None) for key in keys]
