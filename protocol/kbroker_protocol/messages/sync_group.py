"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct, Wire


class SyncGroupResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Int16 = 0
    protocol_type: Annotated[str | None, Wire(since=5)] = None
    protocol_name: Annotated[str | None, Wire(since=5)] = None
    assignment: bytes = b""


class SyncGroupRequestAssignment(Struct):
    member_id: str = ""
    assignment: bytes = b""


class SyncGroupRequest(Request[SyncGroupResponse]):
    API_KEY = 14
    RESPONSE = SyncGroupResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 4

    group_id: str = ""
    generation_id: Int32 = 0
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = None
    protocol_type: Annotated[str | None, Wire(since=5)] = None
    protocol_name: Annotated[str | None, Wire(since=5)] = None
    assignments: list[SyncGroupRequestAssignment] = []
