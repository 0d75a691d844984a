"""A share group's start offsets, which stand where a consumer group has committed ones."""

from collections import defaultdict
from collections.abc import Mapping

from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError, Refused, after, check
from kbroker_protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequestGroup,
)
from kbroker_protocol.topic_partition import TopicPartition


def find(connection: ClusterConnection, name: str) -> tuple[dict[TopicPartition, int], dict[TopicPartition, int]]:
    """The start offsets that there are, and the lags that the broker knows."""
    request = DescribeShareGroupOffsetsRequest([DescribeShareGroupOffsetsRequestGroup(name, None)])
    [group] = connection.coordinator(name).call(request).groups
    action = f"read the offsets of group '{name}'"
    check(group.error_code, action, group.error_message)
    offsets, lags = {}, {}
    for topic in group.topics:
        for partition in topic.partitions:
            check(partition.error_code, action, partition.error_message)
            place = TopicPartition(topic.topic_name, partition.partition_index)
            if partition.start_offset >= 0:
                offsets[place] = partition.start_offset
            if partition.lag >= 0:
                lags[place] = partition.lag
    return offsets, lags


def alter(connection: ClusterConnection, name: str, offsets: Mapping[TopicPartition, int]) -> None:
    by_topic = defaultdict(list)
    for (topic, partition), offset in offsets.items():
        by_topic[topic].append(AlterShareGroupOffsetsRequestPartition(partition, offset))
    topics = [AlterShareGroupOffsetsRequestTopic(*each) for each in by_topic.items()]
    action = f"reset group '{name}'"

    def attempt() -> None:
        response = connection.coordinator(name).call(AlterShareGroupOffsetsRequest(name, topics))
        check(response.error_code, action, response.error_message)
        for topic in response.responses:
            for partition in topic.partitions:
                check(partition.error_code, action, partition.error_message)

    try:
        connection.retrying(attempt)
    except Refused:
        # Each topic is reset on its own, and a refusal of the whole request does not say which came before it.
        with after([f"reset it in '{topic}'" for topic in _topics_at(connection, name, offsets)]):
            raise


def _topics_at(connection: ClusterConnection, name: str, offsets: Mapping[TopicPartition, int]) -> list[str]:
    """Those in which the group has all these offsets."""
    try:
        found, _ = find(connection, name)
    except ClientError:
        return []
    others = {place.topic for place, offset in offsets.items() if found.get(place) != offset}
    return sorted({place.topic for place in offsets} - others)
