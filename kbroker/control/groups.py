"""How far a group has got, and who is in it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.control.records import count_records, record_offsets
from kbroker.control.wording import listed
from kbroker.groups.group import Group
from kbroker.groups.records import GroupKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.broker.share_state import SharePartition


def find_group(broker: Broker, group_id: str) -> Group | None:
    return broker.groups.find(group_id)


def subscriptions(broker: Broker, group_id: str) -> set[str]:
    """The topics that its members are known to read."""
    group = find_group(broker, group_id)
    topics = group.subscribed_topics() if group else ()
    return topics if isinstance(topics, set) else set()


def assignment(broker: Broker, group: Group, member_id: str) -> dict[str, list[int]]:
    """The member's partitions, by topic name."""
    found = {}
    for name_or_id, indexes in group.assignment_of(member_id):
        if isinstance(name_or_id, str):
            found[name_or_id] = sorted(indexes)
        elif topic := broker.topics.find(name_or_id):
            found[topic.name] = sorted(indexes)
    return {name: indexes for name, indexes in found.items() if indexes}


def share_partitions(broker: Broker, group_id: str) -> dict[TopicPartition, "SharePartition"]:
    """None unless it is a share group."""
    group = find_group(broker, group_id)
    shares = broker.shares.partitions_of(group_id) if group and group.KIND is GroupKind.SHARE else {}
    return dict(sorted((TopicPartition(share.topic_name, place.partition), share) for place, share in shares.items()))


def committed_offsets(broker: Broker, group_id: str) -> dict[TopicPartition, int]:
    """Or a share group's start offsets."""
    if shares := share_partitions(broker, group_id):
        return {place: share.window.start_offset for place, share in shares.items() if share.has_started}
    offsets = broker.groups.offsets_of(group_id).committed
    return {
        TopicPartition(name, index): offsets[name][index].offset
        for name in sorted(offsets)
        for index in sorted(offsets[name])
    }


def positions(broker: Broker, group_id: str) -> Iterator[tuple[TopicPartition, Partition, int]]:
    """Each partition of the topics that the group subscribes to or has committed on, with its commit or else 0."""
    committed = committed_offsets(broker, group_id)
    for name in sorted(subscriptions(broker, group_id) | {name for name, _ in committed}):
        topic = broker.topics.find(name)
        for index, partition in enumerate(topic.partitions if topic else ()):
            place = TopicPartition(name, index)
            yield place, partition, committed.get(place, 0)


def lag(broker: Broker, group_id: str) -> dict[TopicPartition, int]:
    """In records that a consumer could still be given, which is less than the offsets suggest."""
    shares = share_partitions(broker, group_id)
    return {
        place: _count_unfinished(shares[place], offset) if place in shares else count_records(partition, offset)
        for place, partition, offset in positions(broker, group_id)
    }


def _count_unfinished(share: "SharePartition", start_offset: int) -> int:
    window, partition = share.window, share.partition
    begun = record_offsets(partition, range(start_offset, window.end_offset))
    return count_records(partition, start_offset) - sum(map(window.is_finished, begun))


def describe_groups(broker: Broker) -> str:
    """For the end of a message about a group that does not exist."""
    names = sorted(group.group_id for group in broker.groups.all_groups())
    return f"the groups are {listed(names)}" if names else "there are no groups"


def rebalance(broker: Broker, group_id: str) -> None:
    """Raises KafkaError if there is nobody to rebalance."""
    group = find_group(broker, group_id)
    if group is None or not group.members:
        found = "has no members" if group else f"does not exist ({describe_groups(broker)})"
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id!r} {found}; wait for it to form first.")
    broker.groups.force_rebalance(group_id)


def dismiss_members(broker: Broker) -> None:
    """For a copy of another broker's data, whose members will never come, and would hold up those that do."""
    for group in list(broker.groups.all_groups()):
        broker.groups.dismiss_members(group.group_id)
