"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Int64, Message, Request, Struct, Uuid, Wire


class TxnOffsetCommitResponsePartition(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class TxnOffsetCommitResponseTopic(Struct):
    name: Annotated[str, Wire(until=5)] = ""
    topic_id: Annotated[Uuid, Wire(since=6)] = ZERO_UUID
    partitions: list[TxnOffsetCommitResponsePartition] = []


class TxnOffsetCommitResponse(Message):
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Int32 = 0
    topics: list[TxnOffsetCommitResponseTopic] = []


class TxnOffsetCommitRequestPartition(Struct):
    partition_index: Int32 = 0
    committed_offset: Int64 = 0
    committed_leader_epoch: Annotated[Int32, Wire(since=2)] = -1
    committed_metadata: str | None = ""


class TxnOffsetCommitRequestTopic(Struct):
    name: Annotated[str, Wire(until=5)] = ""
    topic_id: Annotated[Uuid, Wire(since=6)] = ZERO_UUID
    partitions: list[TxnOffsetCommitRequestPartition] = []


class TxnOffsetCommitRequest(Request[TxnOffsetCommitResponse]):
    API_KEY = 28
    RESPONSE = TxnOffsetCommitResponse
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 3

    transactional_id: str = ""
    group_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    generation_id_or_member_epoch: Annotated[Int32, Wire(since=3)] = -1
    member_id: Annotated[str, Wire(since=3)] = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = None
    topics: list[TxnOffsetCommitRequestTopic] = []
