"""Moves the offsets of a group that has no members, or deletes it."""

from collections import defaultdict
from typing import NamedTuple

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.consumers.groups import find_group, require_coordinator
from kbroker.control.consumers.lag import Position, positions
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import find_partition, leader_of, offset_for_time
from kbroker.control.wording import counted, quoted
from kbroker.groups.deletion import is_empty
from kbroker.groups.group import Group
from kbroker.groups.records import GroupKind
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE
from kbroker_protocol.errors import ErrorCode, KafkaError

END = 2**63 - 1


class Target(NamedTuple):
    """An offset outside a log stands for its nearer end, as in Kafka's tools."""

    offset: int = 0
    time_ms: int | None = None
    """In place of the offset."""
    topic: str | None = None
    partition: int | None = None


class Move(NamedTuple):
    position: Position
    offset: int


async def plan_moves(cluster: Cluster, group_id: str, target: Target) -> list[Move]:
    """Among the topics that the group reads. Raises KafkaError."""
    find_group(cluster, group_id)
    if target.topic is not None:
        find_partition(cluster, target.topic, target.partition or 0)
    moves = [
        Move(each, await _offset_in(cluster, each.partition, target))
        async for each in Pace(cluster).each(positions(cluster, group_id))
        if target.topic in (None, each.place.topic) and target.partition in (None, each.place.partition)
    ]
    if not moves:
        what = "any topic" if target.topic is None else f"topic {quoted(target.topic)}"
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Group {quoted(group_id)} has no offsets in {what}.")
    return moves


def make_moves(cluster: Cluster, group_id: str, moves: list[Move]) -> list[Pending | None]:
    """Returns the writes to wait for. Raises KafkaError."""
    group = _require_empty(cluster, group_id)
    by_topic: dict[Topic, dict[int, int]] = defaultdict(dict)
    for position, offset in moves:
        if position.partition.is_deleted:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"{position.place} has just been deleted.")
        by_topic[position.partition.topic][position.place.partition] = offset
    for topic, offsets in by_topic.items():
        move_group(cluster, group, topic, offsets)
    return _writes(cluster, group)


def move_group(cluster: Cluster, group: Group, topic: Topic, offsets: dict[int, int]) -> None:
    if group.KIND is GroupKind.SHARE:
        cluster.shares.reset(group.group_id, topic, offsets)
    else:
        cluster.groups.overwrite_offsets(group.group_id, topic, offsets)


def delete_group(cluster: Cluster, group_id: str) -> list[Pending | None]:
    """Returns the writes to wait for. Raises KafkaError."""
    group = _require_empty(cluster, group_id)
    cluster.groups.delete(group_id)
    return _writes(cluster, group)


async def _offset_in(cluster: Cluster, partition: Partition, target: Target) -> int:
    leader_of(cluster, partition)
    offset = target.offset if target.time_ms is None else await offset_for_time(cluster, partition, target.time_ms)
    return min(max(offset, partition.log.log_start_offset), partition.high_watermark)


def _require_empty(cluster: Cluster, group_id: str) -> Group:
    require_coordinator(cluster, group_id)
    group = find_group(cluster, group_id)
    if not is_empty(group):
        found = f"has {counted(len(group.members), 'member')}" if group.members else "is rebalancing"
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, f"Group {quoted(group_id)} {found}; stop its consumers first.")
    return group


def _writes(cluster: Cluster, group: Group) -> list[Pending | None]:
    names = (CONSUMER_OFFSETS, SHARE_GROUP_STATE) if group.KIND is GroupKind.SHARE else (CONSUMER_OFFSETS,)
    topics = (cluster.internal_topics[name] for name in names)
    return [topic.when_safe(topic.partition_for(group.group_id)) for topic in topics]
