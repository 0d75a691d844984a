"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct, Wire


class MemberResponse(Struct):
    member_id: Annotated[str, Wire(since=3)] = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = ""
    error_code: Annotated[Int16, Wire(since=3)] = 0


class LeaveGroupResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Int16 = 0
    members: Annotated[list[MemberResponse], Wire(since=3)] = []


class MemberIdentity(Struct):
    member_id: Annotated[str, Wire(since=3)] = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = None
    reason: Annotated[str | None, Wire(since=5)] = None


class LeaveGroupRequest(Request[LeaveGroupResponse]):
    API_KEY = 13
    RESPONSE = LeaveGroupResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 4

    group_id: str = ""
    member_id: Annotated[str, Wire(until=2)] = ""
    members: Annotated[list[MemberIdentity], Wire(since=3)] = []
