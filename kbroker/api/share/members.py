"""ShareGroupHeartbeat and ShareGroupDescribe."""

from functools import partial

from kbroker.api.dispatch.access import each_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.groups.descriptions import describe_each, heartbeat_needs, require_visible_topics
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.share import commands
from kbroker.groups.share.group import Member, ShareGroup
from kbroker.security.resources import Operation
from kbroker_protocol.errors import KafkaError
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


def _refuse_heartbeat(call: Call, request: object, error: KafkaError) -> ShareGroupHeartbeatResponse:
    return ShareGroupHeartbeatResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    ShareGroupHeartbeatRequest,
    versions=range(1, 2),
    uses=Stored.GROUPS | Stored.SHARES,
    access=heartbeat_needs,
    refuse=_refuse_heartbeat,
)
def share_group_heartbeat(call: Call, request: ShareGroupHeartbeatRequest) -> ShareGroupHeartbeatResponse:
    commands.check_heartbeat(request)
    heartbeat = partial(commands.heartbeat, request, call.client_id, f"/{call.client_host}")
    return call.cluster.groups.run(
        request.group_id, heartbeat, partial(call.cluster.shares.initialize, request.group_id)
    )


def _refuse_describe(call: Call, request: ShareGroupDescribeRequest, error: KafkaError) -> ShareGroupDescribeResponse:
    code = coordinator_code(error)
    return ShareGroupDescribeResponse(groups=[DescribedGroup(code, error.message, each) for each in request.group_ids])


@handles(
    ShareGroupDescribeRequest,
    versions=range(1, 2),
    uses=Stored.GROUPS,
    access=each_group(Operation.DESCRIBE, lambda request: request.group_ids),
    refuse=_refuse_describe,
)
@paced
def share_group_describe(call: Call, request: ShareGroupDescribeRequest) -> Steps[ShareGroupDescribeResponse]:
    with_operations = request.include_authorized_operations
    groups = yield from describe_each(call, request.group_ids, with_operations, _describe, DescribedGroup)
    return ShareGroupDescribeResponse(groups=groups)


def _describe(call: Call, group_id: str) -> DescribedGroup:
    group = call.cluster.groups.get(ShareGroup, group_id)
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
    found = [(call.cluster.topics.find(topic_id), indexes) for topic_id, indexes in by_topic(member.assigned)]
    return DescribedMember(
        member_id=member.member_id,
        rack_id=member.metadata.rack_id,
        member_epoch=member.epoch,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=member.metadata.subscribed_topic_names,
        assignment=Assignment([TopicPartitions(one.topic_id, one.name, indexes) for one, indexes in found if one]),
    )
