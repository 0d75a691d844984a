"""A group's offsets as an admin tool sees them. Only partition 0 of each topic is used."""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from tests.groups.members import GROUP


def commit_alone(wire, topic, offset, group=GROUP, version=None, **fields):
    topics = [OffsetCommitRequestTopic(topic, partitions=[OffsetCommitRequestPartition(0, offset)])]
    response = wire.call(OffsetCommitRequest(group, topics=topics, **fields), version)
    assert response.topics[0].partitions[0].error_code == ErrorCode.NONE


def committed(wire, group=GROUP):
    topics = wire.call(OffsetFetchRequest(group, None), 7).topics
    return {topic.name: topic.partitions[0].committed_offset for topic in topics}


def group_ids(wire):
    return [group.group_id for group in wire.call(ListGroupsRequest()).groups]
