"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Int64, Message, Request, Struct, Wire


class ListOffsetsPartitionResponse(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    old_style_offsets: Annotated[list[Int64], Wire(until=0)] = []
    timestamp: Annotated[Int64, Wire(since=1)] = -1
    offset: Annotated[Int64, Wire(since=1)] = -1
    leader_epoch: Annotated[Int32, Wire(since=4)] = -1


class ListOffsetsTopicResponse(Struct):
    name: str = ""
    partitions: list[ListOffsetsPartitionResponse] = []


class ListOffsetsResponse(Message):
    VERSIONS = range(0, 12)
    FLEXIBLE_SINCE = 6

    throttle_time_ms: Annotated[Int32, Wire(since=2)] = 0
    topics: list[ListOffsetsTopicResponse] = []


class ListOffsetsPartition(Struct):
    partition_index: Int32 = 0
    current_leader_epoch: Annotated[Int32, Wire(since=4)] = -1
    timestamp: Int64 = 0
    max_num_offsets: Annotated[Int32, Wire(until=0)] = 1


class ListOffsetsTopic(Struct):
    name: str = ""
    partitions: list[ListOffsetsPartition] = []


class ListOffsetsRequest(Request[ListOffsetsResponse]):
    API_KEY = 2
    RESPONSE = ListOffsetsResponse
    VERSIONS = range(0, 12)
    FLEXIBLE_SINCE = 6

    replica_id: Int32 = 0
    isolation_level: Annotated[Int8, Wire(since=2)] = 0
    topics: list[ListOffsetsTopic] = []
    timeout_ms: Annotated[Int32, Wire(since=10)] = 0
