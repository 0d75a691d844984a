"""ShareGroupHeartbeat and ShareGroupDescribe."""

from functools import partial

from kbroker.api.call import Call
from kbroker.api.group_descriptions import describe_each, require_visible_topics
from kbroker.api.pacing import Steps, paced
from kbroker.groups.share import membership
from kbroker.groups.share.group import Member, ShareGroup
from kbroker_protocol.messages.share_group_describe import (
    Assignment,
    DescribedGroup,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
    TopicPartitions,
)
from kbroker_protocol.messages.share_group_describe import Member as DescribedMember
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse
from kbroker_protocol.topic_partition import by_topic


def heartbeat(call: Call, request: ShareGroupHeartbeatRequest) -> ShareGroupHeartbeatResponse:
    """A partition has its window before any member hears of it."""
    broker, group_id = call.broker, request.group_id
    membership.check_heartbeat(request)
    if request.member_epoch == membership.LEAVING_EPOCH:
        return broker.groups.run(group_id, partial(membership.leave, request))
    broker.groups.run(group_id, partial(membership.admit, request, call.client_id, f"/{call.client_host}"))
    group = broker.groups.shard_of(group_id).get_as(ShareGroup, group_id)
    member = group.member(request.member_id)
    # After a restart too, since a power loss may have kept the member and lost the windows.
    if member.epoch != group.generation or group.target is None or request.subscribed_topic_names is not None:
        for topic in filter(None, map(broker.topics.find, group.subscribed_topics())):
            broker.shares.state.follow(group_id, topic)
    return broker.groups.run(group_id, partial(membership.reconcile, request))


@paced
def describe(call: Call, request: ShareGroupDescribeRequest) -> Steps[ShareGroupDescribeResponse]:
    with_operations = request.include_authorized_operations
    groups = yield from describe_each(call, request.group_ids, with_operations, _describe, DescribedGroup)
    return ShareGroupDescribeResponse(groups=groups)


def _describe(call: Call, group_id: str) -> DescribedGroup:
    group = call.broker.groups.shard_of(group_id).get_as(ShareGroup, group_id)
    members = [_describe_member(call, member) for member in group.members.values()]
    require_visible_topics(
        call, (topic.topic_name for member in members for topic in member.assignment.topic_partitions)
    )
    return DescribedGroup(
        group_id=group_id,
        group_state=group.state.value,
        group_epoch=group.generation,
        assignment_epoch=group.assignment_epoch,
        assignor_name=group.protocol_name,
        members=members,
    )


def _describe_member(call: Call, member: Member) -> DescribedMember:
    found = [(call.broker.topics.find(topic_id), indexes) for topic_id, indexes in by_topic(member.assigned)]
    return DescribedMember(
        member_id=member.member_id,
        rack_id=member.profile.rack_id,
        member_epoch=member.epoch,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=member.profile.subscribed_topic_names,
        assignment=Assignment([TopicPartitions(one.topic_id, one.name, indexes) for one, indexes in found if one]),
    )
