"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int32, Message, Request, Struct, Wire


class DeletableGroupResult(Struct):
    group_id: str = ""
    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=3)] = None


class DeleteGroupsResponse(Message):
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    results: list[DeletableGroupResult] = []


class DeleteGroupsRequest(Request[DeleteGroupsResponse]):
    API_KEY = 42
    RESPONSE = DeleteGroupsResponse
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    groups_names: list[str] = []
