"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import ZERO_UUID, CoordinatorKey, Int8, Int32, Int64, Message, Struct, Uuid, Wire


class ConsumerGroupCurrentMemberAssignmentKey(CoordinatorKey):
    RECORD_TYPE = 8
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []
    assignment_epochs: Annotated[list[Int32] | None, Wire(tag=0)] = []


class ConsumerGroupCurrentMemberAssignmentValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[TopicPartitions] = []
    partitions_pending_revocation: list[TopicPartitions] = []


class ConsumerGroupMemberMetadataKey(CoordinatorKey):
    RECORD_TYPE = 5
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class ClassicProtocol(Struct):
    name: str = ""
    metadata: bytes = b""


class ClassicMemberMetadata(Struct):
    session_timeout_ms: Int32 = 0
    supported_protocols: list[ClassicProtocol] = []


class ConsumerGroupMemberMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    instance_id: str | None = ""
    rack_id: str | None = ""
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = ""
    rebalance_timeout_ms: Int32 = -1
    server_assignor: str | None = ""
    classic_member_metadata: Annotated[ClassicMemberMetadata | None, Wire(tag=0)] = field(
        default_factory=ClassicMemberMetadata
    )


class ConsumerGroupMetadataKey(CoordinatorKey):
    RECORD_TYPE = 3
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class ConsumerGroupMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    epoch: Int32 = 0
    metadata_hash: Annotated[Int64, Wire(tag=0)] = 0


class ConsumerGroupRegularExpressionKey(CoordinatorKey):
    RECORD_TYPE = 16
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    regular_expression: Annotated[str, Wire(until=0)] = ""


class ConsumerGroupRegularExpressionValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    topics: list[str] = []
    version: Int64 = 0
    timestamp: Int64 = 0


class ConsumerGroupTargetAssignmentMemberKey(CoordinatorKey):
    RECORD_TYPE = 7
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class TopicPartition(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class ConsumerGroupTargetAssignmentMemberValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    topic_partitions: list[TopicPartition] = []


class ConsumerGroupTargetAssignmentMetadataKey(CoordinatorKey):
    RECORD_TYPE = 6
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class ConsumerGroupTargetAssignmentMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    assignment_epoch: Int32 = 0
    assignment_timestamp: Annotated[Int64, Wire(tag=0)] = 0
