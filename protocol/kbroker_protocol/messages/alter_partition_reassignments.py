"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Message, Request, Struct, Wire


class ReassignablePartitionResponse(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""


class ReassignableTopicResponse(Struct):
    name: str = ""
    partitions: list[ReassignablePartitionResponse] = []


class AlterPartitionReassignmentsResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    allow_replication_factor_change: Annotated[Bool, Wire(since=1)] = True
    error_code: Int16 = 0
    error_message: str | None = ""
    responses: list[ReassignableTopicResponse] = []


class ReassignablePartition(Struct):
    partition_index: Int32 = 0
    replicas: list[Int32] | None = None


class ReassignableTopic(Struct):
    name: str = ""
    partitions: list[ReassignablePartition] = []


class AlterPartitionReassignmentsRequest(Request[AlterPartitionReassignmentsResponse]):
    API_KEY = 45
    RESPONSE = AlterPartitionReassignmentsResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    timeout_ms: Int32 = 60000
    allow_replication_factor_change: Annotated[Bool, Wire(since=1)] = True
    topics: list[ReassignableTopic] = []
