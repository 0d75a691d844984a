"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Message, Request, Wire


class HeartbeatResponse(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Int16 = 0


class HeartbeatRequest(Request[HeartbeatResponse]):
    API_KEY = 12
    RESPONSE = HeartbeatResponse
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    group_id: str = ""
    generation_id: Int32 = 0
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = None
