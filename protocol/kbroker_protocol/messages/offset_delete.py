"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct


class OffsetDeleteResponsePartition(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class OffsetDeleteResponseTopic(Struct):
    name: str = ""
    partitions: list[OffsetDeleteResponsePartition] = []


class OffsetDeleteResponse(Message):
    VERSIONS = range(0, 1)

    error_code: Int16 = 0
    throttle_time_ms: Int32 = 0
    topics: list[OffsetDeleteResponseTopic] = []


class OffsetDeleteRequestPartition(Struct):
    partition_index: Int32 = 0


class OffsetDeleteRequestTopic(Struct):
    name: str = ""
    partitions: list[OffsetDeleteRequestPartition] = []


class OffsetDeleteRequest(Request[OffsetDeleteResponse]):
    API_KEY = 47
    RESPONSE = OffsetDeleteResponse
    VERSIONS = range(0, 1)

    group_id: str = ""
    topics: list[OffsetDeleteRequestTopic] = []
