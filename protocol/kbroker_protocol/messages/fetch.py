"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import (
    ZERO_UUID,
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


class EpochEndOffset(Struct):
    epoch: Annotated[Int32, Wire(since=12)] = -1
    end_offset: Annotated[Int64, Wire(since=12)] = -1


class LeaderIdAndEpoch(Struct):
    leader_id: Annotated[Int32, Wire(since=12)] = -1
    leader_epoch: Annotated[Int32, Wire(since=12)] = -1


class SnapshotId(Struct):
    end_offset: Int64 = -1
    epoch: Int32 = -1


class AbortedTransaction(Struct):
    producer_id: Annotated[Int64, Wire(since=4)] = 0
    first_offset: Annotated[Int64, Wire(since=4)] = 0


class PartitionData(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    high_watermark: Int64 = 0
    last_stable_offset: Annotated[Int64, Wire(since=4)] = -1
    log_start_offset: Annotated[Int64, Wire(since=5)] = -1
    diverging_epoch: Annotated[EpochEndOffset, Wire(since=12, tag=0)] = field(default_factory=EpochEndOffset)
    current_leader: Annotated[LeaderIdAndEpoch, Wire(since=12, tag=1)] = field(default_factory=LeaderIdAndEpoch)
    snapshot_id: Annotated[SnapshotId, Wire(since=12, tag=2)] = field(default_factory=SnapshotId)
    aborted_transactions: Annotated[list[AbortedTransaction] | None, Wire(since=4)] = []
    preferred_read_replica: Annotated[Int32, Wire(since=11)] = -1
    records: FetchedRecords | None = None


class FetchableTopicResponse(Struct):
    topic: Annotated[str, Wire(until=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=13)] = ZERO_UUID
    partitions: list[PartitionData] = []


class NodeEndpoint(Struct):
    node_id: Annotated[Int32, Wire(since=16)] = 0
    host: Annotated[str, Wire(since=16)] = ""
    port: Annotated[Int32, Wire(since=16)] = 0
    rack: Annotated[str | None, Wire(since=16)] = None


class FetchResponse(Message):
    VERSIONS = range(0, 19)
    FLEXIBLE_SINCE = 12

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Annotated[Int16, Wire(since=7)] = 0
    session_id: Annotated[Int32, Wire(since=7)] = 0
    responses: list[FetchableTopicResponse] = []
    node_endpoints: Annotated[list[NodeEndpoint], Wire(since=16, tag=0)] = []


class ReplicaState(Struct):
    replica_id: Annotated[Int32, Wire(since=15)] = -1
    replica_epoch: Annotated[Int64, Wire(since=15)] = -1


class FetchPartition(Struct):
    partition: Int32 = 0
    current_leader_epoch: Annotated[Int32, Wire(since=9)] = -1
    fetch_offset: Int64 = 0
    last_fetched_epoch: Annotated[Int32, Wire(since=12)] = -1
    log_start_offset: Annotated[Int64, Wire(since=5)] = -1
    partition_max_bytes: Int32 = 0
    replica_directory_id: Annotated[Uuid, Wire(since=17, tag=0)] = ZERO_UUID
    high_watermark: Annotated[Int64, Wire(since=18, tag=1)] = 9223372036854775807


class FetchTopic(Struct):
    topic: Annotated[str, Wire(until=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=13)] = ZERO_UUID
    partitions: list[FetchPartition] = []


class ForgottenTopic(Struct):
    topic: Annotated[str, Wire(since=7, until=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=13)] = ZERO_UUID
    partitions: Annotated[list[Int32], Wire(since=7)] = []


class FetchRequest(Request[FetchResponse]):
    API_KEY = 1
    RESPONSE = FetchResponse
    VERSIONS = range(0, 19)
    FLEXIBLE_SINCE = 12

    cluster_id: Annotated[str | None, Wire(since=12, tag=0)] = None
    replica_id: Annotated[Int32, Wire(until=14)] = -1
    replica_state: Annotated[ReplicaState, Wire(since=15, tag=1)] = field(default_factory=ReplicaState)
    max_wait_ms: Int32 = 0
    min_bytes: Int32 = 0
    max_bytes: Annotated[Int32, Wire(since=3)] = 2147483647
    isolation_level: Annotated[Int8, Wire(since=4)] = 0
    session_id: Annotated[Int32, Wire(since=7)] = 0
    session_epoch: Annotated[Int32, Wire(since=7)] = -1
    topics: list[FetchTopic] = []
    forgotten_topics_data: Annotated[list[ForgottenTopic], Wire(since=7)] = []
    rack_id: Annotated[str, Wire(since=11)] = ""
