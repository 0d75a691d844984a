"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct, Wire


class AclCreationResult(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""


class CreateAclsResponse(Message):
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    results: list[AclCreationResult] = []


class AclCreation(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    resource_pattern_type: Annotated[Int8, Wire(since=1)] = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class CreateAclsRequest(Request[CreateAclsResponse]):
    API_KEY = 30
    RESPONSE = CreateAclsResponse
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    creations: list[AclCreation] = []
