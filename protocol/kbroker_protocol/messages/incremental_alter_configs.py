"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Bool, Int8, Int16, Int32, Message, Request, Struct


class AlterConfigsResourceResponse(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""


class IncrementalAlterConfigsResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    throttle_time_ms: Int32 = 0
    responses: list[AlterConfigsResourceResponse] = []


class AlterableConfig(Struct):
    name: str = ""
    config_operation: Int8 = 0
    value: str | None = ""


class AlterConfigsResource(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[AlterableConfig] = []


class IncrementalAlterConfigsRequest(Request[IncrementalAlterConfigsResponse]):
    API_KEY = 44
    RESPONSE = IncrementalAlterConfigsResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 1

    resources: list[AlterConfigsResource] = []
    validate_only: Bool = False
