"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Message, Request, Struct, Wire


class JoinGroupResponseMember(Struct):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=5)] = None
    metadata: bytes = b""


class JoinGroupResponse(Message):
    VERSIONS = range(0, 10)
    FLEXIBLE_SINCE = 6

    throttle_time_ms: Annotated[Int32, Wire(since=2)] = 0
    error_code: Int16 = 0
    generation_id: Int32 = -1
    protocol_type: Annotated[str | None, Wire(since=7)] = None
    protocol_name: Annotated[str | None, Wire(null_since=7)] = ""
    leader: str = ""
    skip_assignment: Annotated[Bool, Wire(since=9)] = False
    member_id: str = ""
    members: list[JoinGroupResponseMember] = []


class JoinGroupRequestProtocol(Struct):
    name: str = ""
    metadata: bytes = b""


class JoinGroupRequest(Request[JoinGroupResponse]):
    API_KEY = 11
    RESPONSE = JoinGroupResponse
    VERSIONS = range(0, 10)
    FLEXIBLE_SINCE = 6

    group_id: str = ""
    session_timeout_ms: Int32 = 0
    rebalance_timeout_ms: Annotated[Int32, Wire(since=1)] = -1
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=5)] = None
    protocol_type: str = ""
    protocols: list[JoinGroupRequestProtocol] = []
    reason: Annotated[str | None, Wire(since=8)] = None
