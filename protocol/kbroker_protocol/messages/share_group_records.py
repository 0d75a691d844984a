"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, CoordinatorKey, Int8, Int32, Int64, Message, Struct, Uuid, Wire


class ShareGroupCurrentMemberAssignmentKey(CoordinatorKey):
    RECORD_TYPE = 14
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class ShareGroupCurrentMemberAssignmentValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[TopicPartitions] = []


class ShareGroupMemberMetadataKey(CoordinatorKey):
    RECORD_TYPE = 10
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class ShareGroupMemberMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    rack_id: str | None = ""
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []


class ShareGroupMetadataKey(CoordinatorKey):
    RECORD_TYPE = 11
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class ShareGroupMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    epoch: Int32 = 0
    metadata_hash: Int64 = 0
