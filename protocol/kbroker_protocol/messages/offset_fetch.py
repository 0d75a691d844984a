"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Bool, Int16, Int32, Int64, Message, Request, Struct, Uuid, Wire


class OffsetFetchResponsePartition(Struct):
    partition_index: Annotated[Int32, Wire(until=7)] = 0
    committed_offset: Annotated[Int64, Wire(until=7)] = 0
    committed_leader_epoch: Annotated[Int32, Wire(since=5, until=7)] = -1
    metadata: Annotated[str | None, Wire(until=7)] = ""
    error_code: Annotated[Int16, Wire(until=7)] = 0


class OffsetFetchResponseTopic(Struct):
    name: Annotated[str, Wire(until=7)] = ""
    partitions: Annotated[list[OffsetFetchResponsePartition], Wire(until=7)] = []


class OffsetFetchResponsePartitions(Struct):
    partition_index: Annotated[Int32, Wire(since=8)] = 0
    committed_offset: Annotated[Int64, Wire(since=8)] = 0
    committed_leader_epoch: Annotated[Int32, Wire(since=8)] = -1
    metadata: Annotated[str | None, Wire(since=8)] = ""
    error_code: Annotated[Int16, Wire(since=8)] = 0


class OffsetFetchResponseTopics(Struct):
    name: Annotated[str, Wire(since=8, until=9)] = ""
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    partitions: Annotated[list[OffsetFetchResponsePartitions], Wire(since=8)] = []


class OffsetFetchResponseGroup(Struct):
    group_id: Annotated[str, Wire(since=8)] = ""
    topics: Annotated[list[OffsetFetchResponseTopics], Wire(since=8)] = []
    error_code: Annotated[Int16, Wire(since=8)] = 0


class OffsetFetchResponse(Message):
    VERSIONS = range(0, 11)
    FLEXIBLE_SINCE = 6

    throttle_time_ms: Annotated[Int32, Wire(since=3)] = 0
    topics: Annotated[list[OffsetFetchResponseTopic], Wire(until=7)] = []
    error_code: Annotated[Int16, Wire(since=2, until=7)] = 0
    groups: Annotated[list[OffsetFetchResponseGroup], Wire(since=8)] = []


class OffsetFetchRequestTopic(Struct):
    name: Annotated[str, Wire(until=7)] = ""
    partition_indexes: Annotated[list[Int32], Wire(until=7)] = []


class OffsetFetchRequestTopics(Struct):
    name: Annotated[str, Wire(since=8, until=9)] = ""
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    partition_indexes: Annotated[list[Int32], Wire(since=8)] = []


class OffsetFetchRequestGroup(Struct):
    group_id: Annotated[str, Wire(since=8)] = ""
    member_id: Annotated[str | None, Wire(since=9)] = None
    member_epoch: Annotated[Int32, Wire(since=9)] = -1
    topics: Annotated[list[OffsetFetchRequestTopics] | None, Wire(since=8)] = []


class OffsetFetchRequest(Request[OffsetFetchResponse]):
    API_KEY = 9
    RESPONSE = OffsetFetchResponse
    VERSIONS = range(0, 11)
    FLEXIBLE_SINCE = 6

    group_id: Annotated[str, Wire(until=7)] = ""
    topics: Annotated[list[OffsetFetchRequestTopic] | None, Wire(until=7, null_since=2)] = []
    groups: Annotated[list[OffsetFetchRequestGroup], Wire(since=8)] = []
    require_stable: Annotated[Bool, Wire(since=7)] = False
