"""How far a group has got, and who is in it."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, cast

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.topics.partitions import describe_leaderless
from kbroker.control.wording import listed_in_order, quoted
from kbroker.groups.group import Group
from kbroker.groups.records import GroupKind
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicIdPartition, TopicPartition

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition
    from kbroker.groups.streams.group import StreamsGroup


def offsets_partition(cluster: Cluster, group_id: str) -> Partition | None:
    """Where the group is stored. None until some group has been."""
    topic = cluster.topics.find(CONSUMER_OFFSETS)
    return topic.partitions[cluster.internal_topics[CONSUMER_OFFSETS].partition_for(group_id)] if topic else None


def require_coordinator(cluster: Cluster, group_id: str) -> None:
    """Raises KafkaError if the group has none, since it would then seem not to exist."""
    if (partition := offsets_partition(cluster, group_id)) and not partition.has_leader:
        message = f"Group {group_id!r} has no coordinator, as {describe_leaderless(cluster, partition)}."
        raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)


def find_group(cluster: Cluster, group_id: str) -> Group:
    """As it last was, if it has no coordinator. Raises KafkaError."""
    if (group := cluster.groups.find(group_id)) is None:
        message = f"There is no group named {quoted(group_id)}; {describe_groups(cluster)}."
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)
    return group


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


def count_classic_members(group: Group) -> int:
    """A consumer group has some while it migrates."""
    return sum(group.protocol_of(member_id) is GroupKind.CLASSIC for member_id in group.members)


def task_names(group: Group, member_id: str) -> tuple[list[str], list[str]]:
    """The member's active and standby tasks. Only a streams group has any."""
    return cast("StreamsGroup", group).task_names_of(member_id) if group.KIND is GroupKind.STREAMS else ([], [])


def obstacle(group: Group) -> str | None:
    """Why a streams group's members are given no tasks."""
    status = cast("StreamsGroup", group).layout.obstacle if group.KIND is GroupKind.STREAMS and group.members else None
    return status.status_detail if status else None


def shares_of(cluster: Cluster, group_id: str) -> Mapping[TopicIdPartition, "SharePartition"]:
    """Empty unless it is a share group."""
    group = cluster.groups.find(group_id)
    return cluster.shares.partitions_of(group_id) if group and group.KIND is GroupKind.SHARE else {}


def share_partitions(cluster: Cluster, group_id: str) -> Iterator[tuple[TopicPartition, "SharePartition"]]:
    """In order. The caller may pause between them."""
    shares = shares_of(cluster, group_id)
    for name in sorted({share.topic_name for share in shares.values()}):
        if topic := cluster.topics.find(name):
            for index in range(topic.partition_count):
                if share := shares.get(TopicIdPartition(topic.topic_id, index)):
                    yield TopicPartition(name, index), share


def committed_topics(cluster: Cluster, group_id: str) -> set[str]:
    if shares := shares_of(cluster, group_id):
        return {share.topic_name for share in shares.values() if share.has_started}
    return set(cluster.groups.offsets_of(group_id).committed)


def commit_finder(cluster: Cluster, group_id: str, topic: Topic) -> Callable[[int], int | None]:
    """By a partition's index: the group's committed offset, or a share group's start offset."""
    shares = shares_of(cluster, group_id)
    offsets = cluster.groups.offsets_of(group_id).committed.get(topic.name, {})

    def find_start(index: int) -> int | None:
        share = shares.get(TopicIdPartition(topic.topic_id, index))
        return share.window.start_offset if share and share.has_started else None

    return find_start if shares else lambda index: offsets[index].offset if index in offsets else None


def committed_offsets(cluster: Cluster, group_id: str) -> Iterator[tuple[TopicPartition, int]]:
    """Or a share group's start offsets. In order, and the caller may pause between them."""
    for place, share in share_partitions(cluster, group_id):
        if share.has_started:
            yield place, share.window.start_offset
    offsets = cluster.groups.offsets_of(group_id).committed
    for name in sorted(offsets):
        commits = dict(offsets.get(name, {}))
        yield from ((TopicPartition(name, index), commits[index].offset) for index in sorted(commits))


def has_committed(cluster: Cluster, group: Group, offsets: dict[str, dict[int, int]]) -> Iterator[TopicPartition]:
    """The places at which the group's commit, or a share group's start, is the offset given."""
    if group.KIND is GroupKind.SHARE:
        starts = committed_offsets(cluster, group.group_id)
        yield from (place for place, start in starts if offsets.get(place[0], {}).get(place[1]) == start)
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
    require_coordinator(cluster, group_id)
    group = cluster.groups.find(group_id)
    if group is None or not group.members:
        found = "has no members" if group else f"does not exist ({describe_groups(cluster)})"
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id!r} {found}; wait for it to form first.")
    cluster.groups.force_rebalance(group_id)


def dismiss_members(cluster: Cluster) -> None:
    """For a copy of another broker's data, whose members will never come, and would hold up those that do."""
    for group in list(cluster.groups.all_groups()):
        cluster.groups.dismiss_members(group.group_id)
