"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct, Wire


class ListedGroup(Struct):
    group_id: str = ""
    protocol_type: str = ""
    group_state: Annotated[str, Wire(since=4)] = ""
    group_type: Annotated[str, Wire(since=5)] = ""


class ListGroupsResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Int16 = 0
    groups: list[ListedGroup] = []


class ListGroupsRequest(Request[ListGroupsResponse]):
    API_KEY = 16
    RESPONSE = ListGroupsResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    states_filter: Annotated[list[str], Wire(since=4)] = []
    types_filter: Annotated[list[str], Wire(since=5)] = []
