"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Bool, Int8, Int16, Int32, Message, Request, Struct, Wire


class DescribeClusterBroker(Struct):
    broker_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None
    is_fenced: Annotated[Bool, Wire(since=2)] = False


class DescribeClusterResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    endpoint_type: Annotated[Int8, Wire(since=1)] = 1
    cluster_id: str = ""
    controller_id: Int32 = -1
    brokers: list[DescribeClusterBroker] = []
    cluster_authorized_operations: Int32 = -2147483648


class DescribeClusterRequest(Request[DescribeClusterResponse]):
    API_KEY = 60
    RESPONSE = DescribeClusterResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 0

    include_cluster_authorized_operations: Bool = False
    endpoint_type: Annotated[Int8, Wire(since=1)] = 1
    include_fenced_brokers: Annotated[Bool, Wire(since=2)] = False
