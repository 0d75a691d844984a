"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct, Wire


class PartitionResult(Struct):
    partition_id: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""


class ReplicaElectionResult(Struct):
    topic: str = ""
    partition_result: list[PartitionResult] = []


class ElectLeadersResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, Wire(since=1)] = 0
    replica_election_results: list[ReplicaElectionResult] = []


class TopicPartitions(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class ElectLeadersRequest(Request[ElectLeadersResponse]):
    API_KEY = 43
    RESPONSE = ElectLeadersResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    election_type: Annotated[Int8, Wire(since=1)] = 0
    topic_partitions: list[TopicPartitions] | None = []
    timeout_ms: Int32 = 60000
