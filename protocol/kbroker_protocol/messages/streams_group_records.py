"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import CoordinatorKey, Int8, Int16, Int32, Int64, Message, Struct, Uint16, Wire


class StreamsGroupCurrentMemberAssignmentKey(CoordinatorKey):
    RECORD_TYPE = 22
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class TaskIds(Struct):
    subtopology_id: str = ""
    partitions: list[Int32] = []
    assignment_epochs: Annotated[list[Int32] | None, Wire(tag=0)] = []


class StreamsGroupCurrentMemberAssignmentValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    active_tasks: list[TaskIds] = []
    standby_tasks: list[TaskIds] = []
    warmup_tasks: list[TaskIds] = []
    active_tasks_pending_revocation: list[TaskIds] = []
    standby_tasks_pending_revocation: list[TaskIds] = []
    warmup_tasks_pending_revocation: list[TaskIds] = []


class StreamsGroupMemberMetadataKey(CoordinatorKey):
    RECORD_TYPE = 19
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class Endpoint(Struct):
    host: str = ""
    port: Uint16 = 0


class KeyValue(Struct):
    key: str = ""
    value: str = ""


class StreamsGroupMemberMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    instance_id: str | None = ""
    rack_id: str | None = ""
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: Int32 = -1
    topology_epoch: Int32 = 0
    process_id: str = ""
    user_endpoint: Endpoint | None = None
    client_tags: list[KeyValue] = []


class StreamsGroupMetadataKey(CoordinatorKey):
    RECORD_TYPE = 17
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class LastAssignmentConfig(Struct):
    key: str = ""
    value: str = ""


class StreamsGroupMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    epoch: Int32 = 0
    metadata_hash: Int64 = 0
    validated_topology_epoch: Annotated[Int32, Wire(tag=0)] = -1
    last_assignment_configs: Annotated[list[LastAssignmentConfig] | None, Wire(tag=1)] = []
    stored_description_topology_epoch: Annotated[Int32, Wire(tag=2)] = -1
    failed_description_topology_epoch: Annotated[Int32, Wire(tag=3)] = -1


class StreamsGroupTargetAssignmentMemberKey(CoordinatorKey):
    RECORD_TYPE = 21
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    member_id: Annotated[str, Wire(until=0)] = ""


class StreamsGroupTargetAssignmentMemberValueTaskIds(Struct):
    subtopology_id: str = ""
    partitions: list[Int32] = []


class StreamsGroupTargetAssignmentMemberValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    active_tasks: list[StreamsGroupTargetAssignmentMemberValueTaskIds] = []
    standby_tasks: list[StreamsGroupTargetAssignmentMemberValueTaskIds] = []
    warmup_tasks: list[StreamsGroupTargetAssignmentMemberValueTaskIds] = []


class StreamsGroupTargetAssignmentMetadataKey(CoordinatorKey):
    RECORD_TYPE = 20
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class StreamsGroupTargetAssignmentMetadataValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    assignment_epoch: Int32 = 0
    assignment_timestamp: Annotated[Int64, Wire(tag=0)] = 0


class StreamsGroupTopologyKey(CoordinatorKey):
    RECORD_TYPE = 23
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""


class TopicConfig(Struct):
    key: str = ""
    value: str = ""


class TopicInfo(Struct):
    name: str = ""
    partitions: Int32 = 0
    replication_factor: Int16 = 0
    topic_configs: list[TopicConfig] = []


class CopartitionGroup(Struct):
    source_topics: list[Int16] = []
    source_topic_regex: list[Int16] = []
    repartition_source_topics: list[Int16] = []


class Subtopology(Struct):
    subtopology_id: str = ""
    source_topics: list[str] = []
    source_topic_regex: list[str] = []
    state_changelog_topics: list[TopicInfo] = []
    repartition_sink_topics: list[str] = []
    repartition_source_topics: list[TopicInfo] = []
    copartition_groups: list[CopartitionGroup] = []


class StreamsGroupTopologyValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    epoch: Int32 = 0
    subtopologies: list[Subtopology] = []
