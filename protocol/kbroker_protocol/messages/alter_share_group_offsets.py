"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Int64, Message, Request, Struct, Uuid


class AlterShareGroupOffsetsResponsePartition(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class AlterShareGroupOffsetsResponseTopic(Struct):
    topic_name: str = ""
    topic_id: Uuid = ZERO_UUID
    partitions: list[AlterShareGroupOffsetsResponsePartition] = []


class AlterShareGroupOffsetsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[AlterShareGroupOffsetsResponseTopic] = []


class AlterShareGroupOffsetsRequestPartition(Struct):
    partition_index: Int32 = 0
    start_offset: Int64 = 0


class AlterShareGroupOffsetsRequestTopic(Struct):
    topic_name: str = ""
    partitions: list[AlterShareGroupOffsetsRequestPartition] = []


class AlterShareGroupOffsetsRequest(Request[AlterShareGroupOffsetsResponse]):
    API_KEY = 91
    RESPONSE = AlterShareGroupOffsetsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    group_id: str = ""
    topics: list[AlterShareGroupOffsetsRequestTopic] = []
