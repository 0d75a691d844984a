"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import (
    ZERO_UUID,
    Int16,
    Int32,
    Int64,
    Message,
    ProducedRecords,
    Request,
    Struct,
    Uuid,
    Wire,
)


class BatchIndexAndErrorMessage(Struct):
    batch_index: Annotated[Int32, Wire(since=8)] = 0
    batch_index_error_message: Annotated[str | None, Wire(since=8)] = None


class LeaderIdAndEpoch(Struct):
    leader_id: Annotated[Int32, Wire(since=10)] = -1
    leader_epoch: Annotated[Int32, Wire(since=10)] = -1


class PartitionProduceResponse(Struct):
    index: Int32 = 0
    error_code: Int16 = 0
    base_offset: Int64 = 0
    log_append_time_ms: Annotated[Int64, Wire(since=2)] = -1
    log_start_offset: Annotated[Int64, Wire(since=5)] = -1
    record_errors: Annotated[list[BatchIndexAndErrorMessage], Wire(since=8)] = []
    error_message: Annotated[str | None, Wire(since=8)] = None
    current_leader: Annotated[LeaderIdAndEpoch, Wire(since=10, tag=0)] = field(default_factory=LeaderIdAndEpoch)


class TopicProduceResponse(Struct):
    name: Annotated[str, Wire(until=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=13)] = ZERO_UUID
    partition_responses: list[PartitionProduceResponse] = []


class NodeEndpoint(Struct):
    node_id: Annotated[Int32, Wire(since=10)] = 0
    host: Annotated[str, Wire(since=10)] = ""
    port: Annotated[Int32, Wire(since=10)] = 0
    rack: Annotated[str | None, Wire(since=10)] = None


class ProduceResponse(Message):
    VERSIONS = range(0, 14)
    FLEXIBLE_SINCE = 9

    responses: list[TopicProduceResponse] = []
    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    node_endpoints: Annotated[list[NodeEndpoint], Wire(since=10, tag=0)] = []


class PartitionProduceData(Struct):
    index: Int32 = 0
    records: ProducedRecords | None = None


class TopicProduceData(Struct):
    name: Annotated[str, Wire(until=12)] = ""
    topic_id: Annotated[Uuid, Wire(since=13)] = ZERO_UUID
    partition_data: list[PartitionProduceData] = []


class ProduceRequest(Request[ProduceResponse]):
    API_KEY = 0
    RESPONSE = ProduceResponse
    VERSIONS = range(0, 14)
    FLEXIBLE_SINCE = 9

    transactional_id: Annotated[str | None, Wire(since=3)] = None
    acks: Int16 = 0
    timeout_ms: Int32 = 0
    topic_data: list[TopicProduceData] = []
