"""Turns the offsets in a commit, plain or transactional, into records. The sender has already been let in."""

from collections.abc import Mapping

from kbroker.groups.events import OffsetsCommitted, PartitionOffset
from kbroker.groups.group import KnownTopic
from kbroker.groups.records import NO_EXPIRY, GroupRecord
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitRequestPartition

_BROKER_DECIDES = -1


def write_offsets(
    step: Step, request: OffsetCommitRequest, topic_ids: Mapping[str, bytes], metadata_max_bytes: int
) -> list[ErrorCode]:
    """The outcome for each partition, in the order of the request."""
    retention_ms = request.retention_time_ms
    expire_wall_ms = NO_EXPIRY if retention_ms == _BROKER_DECIDES else _as_int64(step.wall_ms + retention_ms)
    outcomes = []
    for topic in request.topics:
        topic_id = topic_ids[topic.name]
        for partition in topic.partitions:
            if not has_room_for_metadata(partition, metadata_max_bytes):
                outcomes.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
                continue
            key = OffsetCommitKey(request.group_id, topic.name, partition.partition_index)
            step.records.append(GroupRecord(key, _offset_value(step, partition, topic_id, expire_wall_ms)))
            outcomes.append(ErrorCode.NONE)
    return outcomes


def overwrite_offsets(step: Step, group_id: str, topic: KnownTopic, offsets: Mapping[int, int]) -> None:
    """The broker's own commit, by partition."""
    for index, offset in offsets.items():
        value = _offset_value(step, OffsetCommitRequestPartition(index, offset), topic.topic_id, NO_EXPIRY)
        step.records.append(GroupRecord(OffsetCommitKey(group_id, topic.name, index), value))
    moved = tuple(PartitionOffset(topic.name, *each) for each in offsets.items())
    step.events_once_stored.append(OffsetsCommitted(group_id, moved, None))


def _offset_value(
    step: Step, partition: OffsetCommitRequestPartition, topic_id: bytes, expire_wall_ms: int
) -> OffsetCommitValue:
    return OffsetCommitValue(
        offset=partition.committed_offset,
        leader_epoch=partition.committed_leader_epoch,
        metadata=partition.committed_metadata or "",
        commit_timestamp=step.wall_ms if partition.commit_timestamp == _BROKER_DECIDES else partition.commit_timestamp,
        expire_timestamp=expire_wall_ms,
        topic_id=topic_id,
    )


def _as_int64(wall_ms: int) -> int:
    """Clients ask for the largest possible retention to mean "for ever"."""
    return min(wall_ms, 2**63 - 1)


def has_room_for_metadata(partition: OffsetCommitRequestPartition, max_bytes: int) -> bool:
    """Despite its name, Kafka holds offset.metadata.max.bytes against UTF-16 code units."""
    return len((partition.committed_metadata or "").encode("utf-16-le")) // 2 <= max_bytes
