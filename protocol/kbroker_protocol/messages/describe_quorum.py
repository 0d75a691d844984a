"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Int64, Message, Request, Struct, Uint16, Uuid, Wire


class ReplicaState(Struct):
    replica_id: Int32 = 0
    replica_directory_id: Annotated[Uuid, Wire(since=2)] = ZERO_UUID
    log_end_offset: Int64 = 0
    last_fetch_timestamp: Annotated[Int64, Wire(since=1)] = -1
    last_caught_up_timestamp: Annotated[Int64, Wire(since=1)] = -1


class PartitionData(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=2)] = ""
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0
    high_watermark: Int64 = 0
    current_voters: list[ReplicaState] = []
    observers: list[ReplicaState] = []


class TopicData(Struct):
    topic_name: str = ""
    partitions: list[PartitionData] = []


class Listener(Struct):
    name: Annotated[str, Wire(since=2)] = ""
    host: Annotated[str, Wire(since=2)] = ""
    port: Annotated[Uint16, Wire(since=2)] = 0


class Node(Struct):
    node_id: Annotated[Int32, Wire(since=2)] = 0
    listeners: Annotated[list[Listener], Wire(since=2)] = []


class DescribeQuorumResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=2)] = ""
    topics: list[TopicData] = []
    nodes: Annotated[list[Node], Wire(since=2)] = []


class RequestPartitionData(Struct):
    partition_index: Int32 = 0


class RequestTopicData(Struct):
    topic_name: str = ""
    partitions: list[RequestPartitionData] = []


class DescribeQuorumRequest(Request[DescribeQuorumResponse]):
    API_KEY = 55
    RESPONSE = DescribeQuorumResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    topics: list[RequestTopicData] = []
