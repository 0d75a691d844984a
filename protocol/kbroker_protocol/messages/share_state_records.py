"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import ZERO_UUID, CoordinatorKey, Int8, Int16, Int32, Int64, Message, Struct, Uuid, Wire


class ShareSnapshotKey(CoordinatorKey):
    RECORD_TYPE = 0
    VERSIONS = range(0, 1)

    group_id: Annotated[str, Wire(until=0)] = ""
    topic_id: Annotated[Uuid, Wire(until=0)] = ZERO_UUID
    partition: Annotated[Int32, Wire(until=0)] = 0


class StateBatch(Struct):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_state: Int8 = 0
    delivery_count: Int16 = 0


class ShareSnapshotValue(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    snapshot_epoch: Int32 = 0
    state_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = 0
    delivery_complete_count: Annotated[Int32, Wire(tag=0)] = -1
    create_timestamp: Int64 = 0
    write_timestamp: Int64 = 0
    state_batches: list[StateBatch] = []
