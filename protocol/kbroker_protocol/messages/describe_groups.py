"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Message, Request, Struct, Wire


class DescribedGroupMember(Struct):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=4)] = None
    client_id: str = ""
    client_host: str = ""
    member_metadata: bytes = b""
    member_assignment: bytes = b""


class DescribedGroup(Struct):
    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=6)] = None
    group_id: str = ""
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: list[DescribedGroupMember] = []
    authorized_operations: Annotated[Int32, Wire(since=3)] = -2147483648


class DescribeGroupsResponse(Message):
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 5

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    groups: list[DescribedGroup] = []


class DescribeGroupsRequest(Request[DescribeGroupsResponse]):
    API_KEY = 15
    RESPONSE = DescribeGroupsResponse
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 5

    groups: list[str] = []
    include_authorized_operations: Annotated[Bool, Wire(since=3)] = False
