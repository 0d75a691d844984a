"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int8, Int16, Int32, Message, Request, Struct, Wire


class DescribeConfigsSynonym(Struct):
    name: Annotated[str, Wire(since=1)] = ""
    value: Annotated[str | None, Wire(since=1)] = ""
    source: Annotated[Int8, Wire(since=1)] = 0


class DescribeConfigsResourceResult(Struct):
    name: str = ""
    value: str | None = ""
    read_only: Bool = False
    is_default: Annotated[Bool, Wire(until=0)] = False
    config_source: Annotated[Int8, Wire(since=1)] = -1
    is_sensitive: Bool = False
    synonyms: Annotated[list[DescribeConfigsSynonym], Wire(since=1)] = []
    config_type: Annotated[Int8, Wire(since=3)] = 0
    documentation: Annotated[str | None, Wire(since=3)] = ""


class DescribeConfigsResult(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[DescribeConfigsResourceResult] = []


class DescribeConfigsResponse(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Int32 = 0
    results: list[DescribeConfigsResult] = []


class DescribeConfigsResource(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    configuration_keys: list[str] | None = []


class DescribeConfigsRequest(Request[DescribeConfigsResponse]):
    API_KEY = 32
    RESPONSE = DescribeConfigsResponse
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    resources: list[DescribeConfigsResource] = []
    include_synonyms: Annotated[Bool, Wire(since=1)] = False
    include_documentation: Annotated[Bool, Wire(since=3)] = False
