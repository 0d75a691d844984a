"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct, Wire


class ConfigResource(Struct):
    resource_name: str = ""
    resource_type: Annotated[Int8, Wire(since=1)] = 16


class ListConfigResourcesResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    config_resources: list[ConfigResource] = []


class ListConfigResourcesRequest(Request[ListConfigResourcesResponse]):
    API_KEY = 74
    RESPONSE = ListConfigResourcesResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    resource_types: Annotated[list[Int8], Wire(since=1)] = []
