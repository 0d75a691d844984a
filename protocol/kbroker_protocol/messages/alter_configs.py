"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Bool, Int8, Int16, Int32, Message, Request, Struct


class AlterConfigsResourceResponse(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""


class AlterConfigsResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    throttle_time_ms: Int32 = 0
    responses: list[AlterConfigsResourceResponse] = []


class AlterableConfig(Struct):
    name: str = ""
    value: str | None = ""


class AlterConfigsResource(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[AlterableConfig] = []


class AlterConfigsRequest(Request[AlterConfigsResponse]):
    API_KEY = 33
    RESPONSE = AlterConfigsResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    resources: list[AlterConfigsResource] = []
    validate_only: Bool = False
