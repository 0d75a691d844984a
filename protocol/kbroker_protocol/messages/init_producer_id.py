"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Int64, Message, Request, Wire


class InitProducerIdResponse(Message):
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Int64 = -1
    producer_epoch: Int16 = 0
    ongoing_txn_producer_id: Annotated[Int64, Wire(since=6)] = -1
    ongoing_txn_producer_epoch: Annotated[Int16, Wire(since=6)] = -1


class InitProducerIdRequest(Request[InitProducerIdResponse]):
    API_KEY = 22
    RESPONSE = InitProducerIdResponse
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 2

    transactional_id: str | None = ""
    transaction_timeout_ms: Int32 = 0
    producer_id: Annotated[Int64, Wire(since=3)] = -1
    producer_epoch: Annotated[Int16, Wire(since=3)] = -1
    enable2_pc: Annotated[Bool, Wire(since=6)] = False
    keep_prepared_txn: Annotated[Bool, Wire(since=6)] = False
