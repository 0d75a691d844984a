"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Int64, Message, Request, Wire


class EndTxnResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Annotated[Int64, Wire(since=5)] = -1
    producer_epoch: Annotated[Int16, Wire(since=5)] = -1


class EndTxnRequest(Request[EndTxnResponse]):
    API_KEY = 26
    RESPONSE = EndTxnResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    committed: Bool = False
