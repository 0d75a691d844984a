"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Int32, Int64, Message, Request, Struct


class TopicData(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class TransactionState(Struct):
    error_code: Int16 = 0
    transactional_id: str = ""
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[TopicData] = []


class DescribeTransactionsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    transaction_states: list[TransactionState] = []


class DescribeTransactionsRequest(Request[DescribeTransactionsResponse]):
    API_KEY = 65
    RESPONSE = DescribeTransactionsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    transactional_ids: list[str] = []
