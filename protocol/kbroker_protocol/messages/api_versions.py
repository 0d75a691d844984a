"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int16, Int32, Int64, Message, Request, Struct, Wire


class ApiVersion(Struct):
    api_key: Int16 = 0
    min_version: Int16 = 0
    max_version: Int16 = 0


class SupportedFeatureKey(Struct):
    name: Annotated[str, Wire(since=3)] = ""
    min_version: Annotated[Int16, Wire(since=3)] = 0
    max_version: Annotated[Int16, Wire(since=3)] = 0


class FinalizedFeatureKey(Struct):
    name: Annotated[str, Wire(since=3)] = ""
    max_version_level: Annotated[Int16, Wire(since=3)] = 0
    min_version_level: Annotated[Int16, Wire(since=3)] = 0


class ApiVersionsResponse(Message):
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    error_code: Int16 = 0
    api_keys: list[ApiVersion] = []
    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    supported_features: Annotated[list[SupportedFeatureKey], Wire(since=3, tag=0)] = []
    finalized_features_epoch: Annotated[Int64, Wire(since=3, tag=1)] = -1
    finalized_features: Annotated[list[FinalizedFeatureKey], Wire(since=3, tag=2)] = []
    zk_migration_ready: Annotated[Bool, Wire(since=3, tag=3)] = False


class ApiVersionsRequest(Request[ApiVersionsResponse]):
    API_KEY = 18
    RESPONSE = ApiVersionsResponse
    VERSIONS = range(0, 6)
    FLEXIBLE_SINCE = 3

    client_software_name: Annotated[str, Wire(since=3)] = ""
    client_software_version: Annotated[str, Wire(since=3)] = ""
    cluster_id: Annotated[str | None, Wire(since=5)] = None
    node_id: Annotated[Int32, Wire(since=5)] = -1
