"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int32, Message, Struct, Wire


class TopicPartition(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class ConsumerProtocolAssignment(Message):
    VERSIONS = range(0, 4)

    assigned_partitions: list[TopicPartition] = []
    user_data: bytes | None = None


class ConsumerProtocolSubscriptionTopicPartition(Struct):
    topic: Annotated[str, Wire(since=1)] = ""
    partitions: Annotated[list[Int32], Wire(since=1)] = []


class ConsumerProtocolSubscription(Message):
    VERSIONS = range(0, 4)

    topics: list[str] = []
    user_data: bytes | None = None
    owned_partitions: Annotated[list[ConsumerProtocolSubscriptionTopicPartition], Wire(since=1)] = []
    generation_id: Annotated[Int32, Wire(since=2)] = -1
    rack_id: Annotated[str | None, Wire(since=3)] = None
