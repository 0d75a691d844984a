"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import (
    ZERO_UUID,
    Bool,
    FetchedRecords,
    Int8,
    Int16,
    Int32,
    Int64,
    Message,
    Request,
    Struct,
    Uuid,
    Wire,
)


class LeaderIdAndEpoch(Struct):
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0


class AcquiredRecords(Struct):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_count: Int16 = 0


class PartitionData(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acknowledge_error_code: Int16 = 0
    acknowledge_error_message: str | None = None
    current_leader: LeaderIdAndEpoch = field(default_factory=LeaderIdAndEpoch)
    records: Annotated[FetchedRecords | None, Wire(null_until=0)] = None
    acquired_records: list[AcquiredRecords] = []


class ShareFetchableTopicResponse(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionData] = []


class NodeEndpoint(Struct):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None


class ShareFetchResponse(Message):
    VERSIONS = range(1, 3)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acquisition_lock_timeout_ms: Annotated[Int32, Wire(since=1)] = 0
    responses: list[ShareFetchableTopicResponse] = []
    node_endpoints: list[NodeEndpoint] = []


class AcknowledgementBatch(Struct):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    acknowledge_types: list[Int8] = []


class FetchPartition(Struct):
    partition_index: Int32 = 0
    partition_max_bytes: Annotated[Int32, Wire(until=0)] = 0
    acknowledgement_batches: list[AcknowledgementBatch] = []


class FetchTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[FetchPartition] = []


class ForgottenTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class ShareFetchRequest(Request[ShareFetchResponse]):
    API_KEY = 78
    RESPONSE = ShareFetchResponse
    VERSIONS = range(1, 3)
    FLEXIBLE_SINCE = 0

    group_id: str | None = None
    member_id: str | None = ""
    share_session_epoch: Int32 = 0
    max_wait_ms: Int32 = 0
    min_bytes: Int32 = 0
    max_bytes: Int32 = 2147483647
    max_records: Annotated[Int32, Wire(since=1)] = 0
    batch_size: Annotated[Int32, Wire(since=1)] = 0
    share_acquire_mode: Annotated[Int8, Wire(since=2)] = 0
    is_renew_ack: Annotated[Bool, Wire(since=2)] = False
    topics: list[FetchTopic] = []
    forgotten_topics_data: list[ForgottenTopic] = []
