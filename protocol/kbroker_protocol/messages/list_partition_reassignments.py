"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct


class OngoingPartitionReassignment(Struct):
    partition_index: Int32 = 0
    replicas: list[Int32] = []
    adding_replicas: list[Int32] = []
    removing_replicas: list[Int32] = []


class OngoingTopicReassignment(Struct):
    name: str = ""
    partitions: list[OngoingPartitionReassignment] = []


class ListPartitionReassignmentsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    topics: list[OngoingTopicReassignment] = []


class ListPartitionReassignmentsTopics(Struct):
    name: str = ""
    partition_indexes: list[Int32] = []


class ListPartitionReassignmentsRequest(Request[ListPartitionReassignmentsResponse]):
    API_KEY = 46
    RESPONSE = ListPartitionReassignmentsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    timeout_ms: Int32 = 60000
    topics: list[ListPartitionReassignmentsTopics] | None = None
