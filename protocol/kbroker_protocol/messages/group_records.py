"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, CoordinatorKey, Int32, Int64, Message, Struct, Uuid, Wire


class GroupMetadataKey(CoordinatorKey):
    RECORD_TYPE = 2
    VERSIONS = range(0, 1)

    group: Annotated[str, Wire(until=0)] = ""


class MemberMetadata(Struct):
    member_id: str = ""
    group_instance_id: Annotated[str | None, Wire(since=3)] = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout: Annotated[Int32, Wire(since=1)] = -1
    session_timeout: Int32 = 0
    subscription: bytes = b""
    assignment: bytes = b""


class GroupMetadataValue(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    protocol_type: str = ""
    generation: Int32 = 0
    protocol: str | None = ""
    leader: str | None = ""
    current_state_timestamp: Annotated[Int64, Wire(since=2)] = -1
    members: list[MemberMetadata] = []


class OffsetCommitKey(CoordinatorKey):
    RECORD_TYPE = 1
    VERSIONS = range(0, 1)

    group: Annotated[str, Wire(until=0)] = ""
    topic: Annotated[str, Wire(until=0)] = ""
    partition: Annotated[Int32, Wire(until=0)] = 0


class OffsetCommitValue(Message):
    VERSIONS = range(0, 5)
    FLEXIBLE_SINCE = 4

    offset: Int64 = 0
    leader_epoch: Annotated[Int32, Wire(since=3)] = -1
    metadata: str = ""
    commit_timestamp: Int64 = 0
    expire_timestamp: Annotated[Int64, Wire(since=1, until=1)] = -1
    topic_id: Annotated[Uuid, Wire(since=4, tag=0)] = ZERO_UUID
