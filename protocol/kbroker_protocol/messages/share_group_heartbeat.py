"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import ZERO_UUID, Int16, Int32, Message, Request, Struct, Uuid


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class Assignment(Struct):
    topic_partitions: list[TopicPartitions] = []


class ShareGroupHeartbeatResponse(Message):
    VERSIONS = range(1, 2)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None


class ShareGroupHeartbeatRequest(Request[ShareGroupHeartbeatResponse]):
    API_KEY = 76
    RESPONSE = ShareGroupHeartbeatResponse
    VERSIONS = range(1, 2)
    FLEXIBLE_SINCE = 0

    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    rack_id: str | None = None
    subscribed_topic_names: list[str] | None = None
