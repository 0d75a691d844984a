"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Message, Request, Struct, Uuid, Wire


class DeletableTopicResult(Struct):
    name: Annotated[str | None, Wire(null_since=6)] = ""
    topic_id: Annotated[Uuid, Wire(since=6)] = ZERO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, Wire(since=5)] = None


class DeleteTopicsResponse(Message):
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 4

    throttle_time_ms: Annotated[Int32, Wire(since=1)] = 0
    responses: list[DeletableTopicResult] = []


class DeleteTopicState(Struct):
    name: Annotated[str | None, Wire(since=6)] = None
    topic_id: Annotated[Uuid, Wire(since=6)] = ZERO_UUID


class DeleteTopicsRequest(Request[DeleteTopicsResponse]):
    API_KEY = 20
    RESPONSE = DeleteTopicsResponse
    VERSIONS = range(0, 7)
    FLEXIBLE_SINCE = 4

    topics: Annotated[list[DeleteTopicState], Wire(since=6)] = []
    topic_names: Annotated[list[str], Wire(until=5)] = []
    timeout_ms: Int32 = 0
