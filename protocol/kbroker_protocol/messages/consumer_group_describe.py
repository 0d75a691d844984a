"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from kbroker_protocol.schema import ZERO_UUID, Bool, Int8, Int16, Int32, Message, Request, Struct, Uuid, Wire


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    topic_name: str = ""
    partitions: list[Int32] = []


class Assignment(Struct):
    topic_partitions: list[TopicPartitions] = []


class Member(Struct):
    member_id: str = ""
    instance_id: str | None = None
    rack_id: str | None = None
    member_epoch: Int32 = 0
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = None
    assignment: Assignment = field(default_factory=Assignment)
    target_assignment: Assignment = field(default_factory=Assignment)
    member_type: Annotated[Int8, Wire(since=1)] = -1


class DescribedGroup(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: list[Member] = []
    authorized_operations: Int32 = -2147483648


class ConsumerGroupDescribeResponse(Message):
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup] = []


class ConsumerGroupDescribeRequest(Request[ConsumerGroupDescribeResponse]):
    API_KEY = 69
    RESPONSE = ConsumerGroupDescribeResponse
    VERSIONS = range(0, 2)
    FLEXIBLE_SINCE = 0

    group_ids: list[str] = []
    include_authorized_operations: Bool = False
