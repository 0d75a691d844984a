"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Message, Request, Struct, Uuid


class DeleteShareGroupOffsetsResponseTopic(Struct):
    topic_name: str = ""
    topic_id: Uuid = ZERO_UUID
    error_code: Int16 = 0
    error_message: str | None = None


class DeleteShareGroupOffsetsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    responses: list[DeleteShareGroupOffsetsResponseTopic] = []


class DeleteShareGroupOffsetsRequestTopic(Struct):
    topic_name: str = ""


class DeleteShareGroupOffsetsRequest(Request[DeleteShareGroupOffsetsResponse]):
    API_KEY = 92
    RESPONSE = DeleteShareGroupOffsetsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    group_id: str = ""
    topics: list[DeleteShareGroupOffsetsRequestTopic] = []
