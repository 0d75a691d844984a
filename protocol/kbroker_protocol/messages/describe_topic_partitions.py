"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import ZERO_UUID, Bool, Int16, Int32, Message, Request, Struct, Uuid


class DescribeTopicPartitionsResponsePartition(Struct):
    error_code: Int16 = 0
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Int32 = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    eligible_leader_replicas: list[Int32] | None = None
    last_known_elr: list[Int32] | None = None
    offline_replicas: list[Int32] = []


class DescribeTopicPartitionsResponseTopic(Struct):
    error_code: Int16 = 0
    name: str | None = ""
    topic_id: Uuid = ZERO_UUID
    is_internal: Bool = False
    partitions: list[DescribeTopicPartitionsResponsePartition] = []
    topic_authorized_operations: Int32 = -2147483648


class Cursor(Struct):
    topic_name: str = ""
    partition_index: Int32 = 0


class DescribeTopicPartitionsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    topics: list[DescribeTopicPartitionsResponseTopic] = []
    next_cursor: Cursor | None = None


class TopicRequest(Struct):
    name: str = ""


class DescribeTopicPartitionsRequest(Request[DescribeTopicPartitionsResponse]):
    API_KEY = 75
    RESPONSE = DescribeTopicPartitionsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    topics: list[TopicRequest] = []
    response_partition_limit: Int32 = 2000
    cursor: Cursor | None = None
