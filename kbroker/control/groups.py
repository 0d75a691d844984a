"""How far a group has got, and who is in it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.control.wording import listed_in_order
from kbroker.groups.group import Group
from kbroker.groups.records import GroupKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition


def subscriptions(cluster: Cluster, group_id: str) -> set[str]:
    """The topics that its members are known to read."""
    group = cluster.groups.find(group_id)
    topics = group.subscribed_topics() if group else ()
    return topics if isinstance(topics, set) else set()


def assignment(cluster: Cluster, group: Group, member_id: str) -> dict[str, list[int]]:
    """The member's partitions, by topic name."""
    found = {}
    for name_or_id, indexes in group.assignment_of(member_id):
        if isinstance(name_or_id, str):
            found[name_or_id] = sorted(indexes)
        elif topic := cluster.topics.find(name_or_id):
            found[topic.name] = sorted(indexes)
    return {name: indexes for name, indexes in found.items() if indexes}


def share_partitions(cluster: Cluster, group_id: str) -> dict[TopicPartition, "SharePartition"]:
    """None unless it is a share group."""
    group = cluster.groups.find(group_id)
    shares = cluster.shares.partitions_of(group_id) if group and group.KIND is GroupKind.SHARE else {}
    return dict(sorted((TopicPartition(share.topic_name, place.partition), share) for place, share in shares.items()))


def committed_offsets(cluster: Cluster, group_id: str) -> dict[TopicPartition, int]:
    """Or a share group's start offsets."""
    if shares := share_partitions(cluster, group_id):
        return {place: share.window.start_offset for place, share in shares.items() if share.has_started}
    offsets = cluster.groups.offsets_of(group_id).committed
    return {
        TopicPartition(name, index): offsets[name][index].offset
        for name in sorted(offsets)
        for index in sorted(offsets[name])
    }


def has_committed(cluster: Cluster, group: Group, offsets: dict[str, dict[int, int]]) -> Iterator[TopicPartition]:
    """The places at which the group's commit, or a share group's start, is the offset given."""
    if group.KIND is GroupKind.SHARE:
        starts = committed_offsets(cluster, group.group_id)
        yield from (place for place, start in starts.items() if offsets.get(place[0], {}).get(place[1]) == start)
        return
    commits = cluster.groups.offsets_of(group.group_id).committed
    for name in commits.keys() & offsets.keys():
        yield from (
            TopicPartition(name, index)
            for index, commit in commits[name].items()
            if offsets[name].get(index) == commit.offset
        )


def describe_groups(cluster: Cluster) -> str:
    """For the end of a message about a group that does not exist."""
    names = [group.group_id for group in cluster.groups.all_groups()]
    return f"the groups are {listed_in_order(names)}" if names else "there are no groups"


def rebalance(cluster: Cluster, group_id: str) -> None:
    """Raises KafkaError if there is nobody to rebalance."""
    group = cluster.groups.find(group_id)
    if group is None or not group.members:
        found = "has no members" if group else f"does not exist ({describe_groups(cluster)})"
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id!r} {found}; wait for it to form first.")
    cluster.groups.force_rebalance(group_id)


def dismiss_members(cluster: Cluster) -> None:
    """For a copy of another broker's data, whose members will never come, and would hold up those that do."""
    for group in list(cluster.groups.all_groups()):
        cluster.groups.dismiss_members(group.group_id)
