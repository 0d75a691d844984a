"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import CoordinatorKey, Int8, Int16, Int32, Int64, Message, Struct, Wire


class TransactionLogKey(CoordinatorKey):
    RECORD_TYPE = 0
    VERSIONS = range(0, 1)

    transactional_id: Annotated[str, Wire(until=0)] = ""


class PartitionsSchema(Struct):
    topic: str = ""
    partition_ids: list[Int32] = []


class TransactionLogValue(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    producer_id: Int64 = 0
    previous_producer_id: Annotated[Int64, Wire(since=1, tag=0)] = -1
    next_producer_id: Annotated[Int64, Wire(since=1, tag=1)] = -1
    producer_epoch: Int16 = 0
    next_producer_epoch: Annotated[Int16, Wire(since=1, tag=3)] = -1
    transaction_timeout_ms: Int32 = 0
    transaction_status: Int8 = 0
    transaction_partitions: list[PartitionsSchema] | None = []
    transaction_last_update_timestamp_ms: Int64 = 0
    transaction_start_timestamp_ms: Int64 = 0
    client_transaction_version: Annotated[Int16, Wire(since=1, tag=2)] = 0
