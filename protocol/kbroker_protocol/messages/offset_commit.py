"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Int64, Message, Request, Struct, Uuid, Wire


class OffsetCommitResponsePartition(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class OffsetCommitResponseTopic(Struct):
    name: Annotated[str, Wire(until=9)] = ""
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    partitions: list[OffsetCommitResponsePartition] = []


class OffsetCommitResponse(Message):
    VERSIONS = range(0, 11)
    FLEXIBLE_SINCE = 8

    throttle_time_ms: Annotated[Int32, Wire(since=3)] = 0
    topics: list[OffsetCommitResponseTopic] = []


class OffsetCommitRequestPartition(Struct):
    partition_index: Int32 = 0
    committed_offset: Int64 = 0
    committed_leader_epoch: Annotated[Int32, Wire(since=6)] = -1
    commit_timestamp: Annotated[Int64, Wire(since=1, until=1)] = -1
    committed_metadata: str | None = ""


class OffsetCommitRequestTopic(Struct):
    name: Annotated[str, Wire(until=9)] = ""
    topic_id: Annotated[Uuid, Wire(since=10)] = ZERO_UUID
    partitions: list[OffsetCommitRequestPartition] = []


class OffsetCommitRequest(Request[OffsetCommitResponse]):
    API_KEY = 8
    RESPONSE = OffsetCommitResponse
    VERSIONS = range(0, 11)
    FLEXIBLE_SINCE = 8

    group_id: str = ""
    generation_id_or_member_epoch: Annotated[Int32, Wire(since=1)] = -1
    member_id: Annotated[str, Wire(since=1)] = ""
    group_instance_id: Annotated[str | None, Wire(since=7)] = None
    retention_time_ms: Annotated[Int64, Wire(since=2, until=4)] = -1
    topics: list[OffsetCommitRequestTopic] = []
