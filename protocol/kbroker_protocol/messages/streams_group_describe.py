"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import Bool, Int8, Int16, Int32, Int64, Message, Request, Struct, Uint16, Wire


class KeyValue(Struct):
    key: str = ""
    value: str = ""


class TopicInfo(Struct):
    name: str = ""
    partitions: Int32 = 0
    replication_factor: Int16 = 0
    topic_configs: list[KeyValue] = []


class Subtopology(Struct):
    subtopology_id: str = ""
    source_topics: list[str] = []
    repartition_sink_topics: list[str] = []
    state_changelog_topics: list[TopicInfo] = []
    repartition_source_topics: list[TopicInfo] = []


class Topology(Struct):
    epoch: Int32 = 0
    subtopologies: list[Subtopology] | None = None


class Endpoint(Struct):
    host: str = ""
    port: Uint16 = 0


class TaskOffset(Struct):
    subtopology_id: str = ""
    partition: Int32 = 0
    offset: Int64 = 0


class TaskIds(Struct):
    subtopology_id: str = ""
    partitions: list[Int32] = []


class Assignment(Struct):
    active_tasks: list[TaskIds] = []
    standby_tasks: list[TaskIds] = []
    warmup_tasks: list[TaskIds] = []


class Member(Struct):
    member_id: str = ""
    member_epoch: Int32 = 0
    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topology_epoch: Int32 = 0
    process_id: str = ""
    user_endpoint: Endpoint | None = None
    client_tags: list[KeyValue] = []
    task_offsets: list[TaskOffset] = []
    task_end_offsets: list[TaskOffset] = []
    assignment: Assignment = field(default_factory=Assignment)
    target_assignment: Assignment = field(default_factory=Assignment)
    is_classic: Bool = False


class TopologyDescriptionNode(Struct):
    name: Annotated[str, Wire(since=1)] = ""
    node_type: Annotated[Int8, Wire(since=1)] = 0
    source_topics: Annotated[list[str], Wire(since=1)] = []
    sink_topic: Annotated[str | None, Wire(since=1)] = None
    stores: Annotated[list[str], Wire(since=1)] = []
    successors: Annotated[list[str], Wire(since=1)] = []


class TopologyDescriptionSubtopology(Struct):
    subtopology_id: Annotated[str, Wire(since=1)] = ""
    nodes: Annotated[list[TopologyDescriptionNode], Wire(since=1)] = []


class TopologyDescriptionGlobalStore(Struct):
    source: Annotated[TopologyDescriptionNode, Wire(since=1)] = field(default_factory=TopologyDescriptionNode)
    processor: Annotated[TopologyDescriptionNode, Wire(since=1)] = field(default_factory=TopologyDescriptionNode)


class TopologyDescription(Struct):
    subtopologies: Annotated[list[TopologyDescriptionSubtopology], Wire(since=1)] = []
    global_stores: Annotated[list[TopologyDescriptionGlobalStore], Wire(since=1)] = []


class DescribedGroup(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    topology: Topology | None = None
    members: list[Member] = []
    authorized_operations: Int32 = -2147483648
    topology_description: Annotated[TopologyDescription | None, Wire(since=1)] = None
    topology_description_status: Annotated[Int8, Wire(since=1)] = 0
    assignor_name: Annotated[str | None, Wire(since=1)] = None


class StreamsGroupDescribeResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup] = []


class StreamsGroupDescribeRequest(Request[StreamsGroupDescribeResponse]):
    API_KEY = 89
    RESPONSE = StreamsGroupDescribeResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    group_ids: list[str] = []
    include_authorized_operations: Bool = False
    include_topology_description: Annotated[Bool, Wire(since=1)] = False
