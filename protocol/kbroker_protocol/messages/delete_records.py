"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Int32, Int64, Message, Request, Struct


class DeleteRecordsPartitionResult(Struct):
    partition_index: Int32 = 0
    low_watermark: Int64 = 0
    error_code: Int16 = 0


class DeleteRecordsTopicResult(Struct):
    name: str = ""
    partitions: list[DeleteRecordsPartitionResult] = []


class DeleteRecordsResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    topics: list[DeleteRecordsTopicResult] = []


class DeleteRecordsPartition(Struct):
    partition_index: Int32 = 0
    offset: Int64 = 0


class DeleteRecordsTopic(Struct):
    name: str = ""
    partitions: list[DeleteRecordsPartition] = []


class DeleteRecordsRequest(Request[DeleteRecordsResponse]):
    API_KEY = 21
    RESPONSE = DeleteRecordsResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    topics: list[DeleteRecordsTopic] = []
    timeout_ms: Int32 = 0
