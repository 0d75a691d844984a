"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Int64, Message, Request, Struct, Wire


class TransactionState(Struct):
    transactional_id: str = ""
    producer_id: Int64 = 0
    transaction_state: str = ""


class ListTransactionsResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    unknown_state_filters: list[str] = []
    transaction_states: list[TransactionState] = []


class ListTransactionsRequest(Request[ListTransactionsResponse]):
    API_KEY = 66
    RESPONSE = ListTransactionsResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    state_filters: list[str] = []
    producer_id_filters: list[Int64] = []
    duration_filter: Annotated[Int64, Wire(since=1)] = -1
    transactional_id_pattern: Annotated[str | None, Wire(since=2)] = None
