"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct, Wire


class Coordinator(Struct):
    key: Annotated[str, Wire(since=4)] = ""
    node_id: Annotated[Int32, Wire(since=4)] = 0
    host: Annotated[str, Wire(since=4)] = ""
    port: Annotated[Int32, Wire(since=4)] = 0
    error_code: Annotated[Int16, Wire(since=4)] = 0
    error_message: Annotated[str | None, Wire(since=4)] = ""


class FindCoordinatorResponse(Message):
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 3

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    error_code: Annotated[Int16, Wire(until=3)] = 0
    error_message: Annotated[str | None, Wire(since=1, until=3)] = ""
    node_id: Annotated[Int32, Wire(until=3)] = 0
    host: Annotated[str, Wire(until=3)] = ""
    port: Annotated[Int32, Wire(until=3)] = 0
    coordinators: Annotated[list[Coordinator], Wire(since=4)] = []


class FindCoordinatorRequest(Request[FindCoordinatorResponse]):
    API_KEY = 10
    RESPONSE = FindCoordinatorResponse
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 3

    key: Annotated[str, Wire(until=3)] = ""
    key_type: Annotated[Int8, Wire(since=1)] = 0
    coordinator_keys: Annotated[list[str], Wire(since=4)] = []
