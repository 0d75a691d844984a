"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct, Wire


class AclDescription(Struct):
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class DescribeAclsResource(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Annotated[Int8, Wire(since=1)] = 3
    acls: list[AclDescription] = []


class DescribeAclsResponse(Message):
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    resources: list[DescribeAclsResource] = []


class DescribeAclsRequest(Request[DescribeAclsResponse]):
    API_KEY = 29
    RESPONSE = DescribeAclsResponse
    VERSIONS = range(0, 4)
    FLEXIBLE_SINCE = 2

    resource_type_filter: Int8 = 0
    resource_name_filter: str | None = ""
    pattern_type_filter: Annotated[Int8, Wire(since=1)] = 3
    principal_filter: str | None = ""
    host_filter: str | None = ""
    operation: Int8 = 0
    permission_type: Int8 = 0
