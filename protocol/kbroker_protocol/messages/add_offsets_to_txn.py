"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Int32, Int64, Message, Request


class AddOffsetsToTxnResponse(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0


class AddOffsetsToTxnRequest(Request[AddOffsetsToTxnResponse]):
    API_KEY = 25
    RESPONSE = AddOffsetsToTxnResponse
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 3

    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    group_id: str = ""
