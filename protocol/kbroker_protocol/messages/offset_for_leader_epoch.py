"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Int64, Message, Request, Struct, Wire


class EpochEndOffset(Struct):
    error_code: Int16 = 0
    partition: Int32 = 0
    leader_epoch: Annotated[Int32, Wire(since=1)] = -1
    end_offset: Int64 = -1


class OffsetForLeaderTopicResult(Struct):
    topic: str = ""
    partitions: list[EpochEndOffset] = []


class OffsetForLeaderEpochResponse(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Annotated[Int32, Wire(since=2)] = 0
    topics: list[OffsetForLeaderTopicResult] = []


class OffsetForLeaderPartition(Struct):
    partition: Int32 = 0
    current_leader_epoch: Annotated[Int32, Wire(since=2)] = -1
    leader_epoch: Int32 = 0


class OffsetForLeaderTopic(Struct):
    topic: str = ""
    partitions: list[OffsetForLeaderPartition] = []


class OffsetForLeaderEpochRequest(Request[OffsetForLeaderEpochResponse]):
    API_KEY = 23
    RESPONSE = OffsetForLeaderEpochResponse
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    replica_id: Annotated[Int32, Wire(since=3)] = -2
    topics: list[OffsetForLeaderTopic] = []
