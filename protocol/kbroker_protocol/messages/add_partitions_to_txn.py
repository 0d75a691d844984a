"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Int64, Message, Request, Struct, Wire


class AddPartitionsToTxnPartitionResult(Struct):
    partition_index: Int32 = 0
    partition_error_code: Int16 = 0


class AddPartitionsToTxnTopicResult(Struct):
    name: str = ""
    results_by_partition: list[AddPartitionsToTxnPartitionResult] = []


class AddPartitionsToTxnResult(Struct):
    transactional_id: Annotated[str, Wire(since=4)] = ""
    topic_results: Annotated[list[AddPartitionsToTxnTopicResult], Wire(since=4)] = []


class AddPartitionsToTxnResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, Wire(since=4)] = 0
    results_by_transaction: Annotated[list[AddPartitionsToTxnResult], Wire(since=4)] = []
    results_by_topic_v3_and_below: Annotated[list[AddPartitionsToTxnTopicResult], Wire(until=3)] = []


class AddPartitionsToTxnTopic(Struct):
    name: str = ""
    partitions: list[Int32] = []


class AddPartitionsToTxnTransaction(Struct):
    transactional_id: Annotated[str, Wire(since=4)] = ""
    producer_id: Annotated[Int64, Wire(since=4)] = 0
    producer_epoch: Annotated[Int16, Wire(since=4)] = 0
    verify_only: Annotated[Bool, Wire(since=4)] = False
    topics: Annotated[list[AddPartitionsToTxnTopic], Wire(since=4)] = []


class AddPartitionsToTxnRequest(Request[AddPartitionsToTxnResponse]):
    API_KEY = 24
    RESPONSE = AddPartitionsToTxnResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    transactions: Annotated[list[AddPartitionsToTxnTransaction], Wire(since=4)] = []
    v3_and_below_transactional_id: Annotated[str, Wire(until=3)] = ""
    v3_and_below_producer_id: Annotated[Int64, Wire(until=3)] = 0
    v3_and_below_producer_epoch: Annotated[Int16, Wire(until=3)] = 0
    v3_and_below_topics: Annotated[list[AddPartitionsToTxnTopic], Wire(until=3)] = []
