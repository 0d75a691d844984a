"""Kafka 4's consumer protocol: ConsumerGroupHeartbeat and ConsumerGroupDescribe."""

import base64
import uuid
from collections.abc import Iterable
from functools import partial

from kbroker.api.dispatch.access import each_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.groups.descriptions import describe_each, heartbeat_needs, require_visible_topics
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.migration.upgrade import heartbeat
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.consumer_group_describe import (
    Assignment,
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedGroup,
    TopicPartitions,
)
from kbroker_protocol.messages.consumer_group_describe import Member as DescribedMember
from kbroker_protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

_CLIENT_NAMES_ITSELF_SINCE = 1
_USES_CLASSIC_PROTOCOL, _USES_CONSUMER_PROTOCOL = 0, 1


def _refuse_heartbeat(
    call: Call, request: ConsumerGroupHeartbeatRequest, error: KafkaError
) -> ConsumerGroupHeartbeatResponse:
    return ConsumerGroupHeartbeatResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    ConsumerGroupHeartbeatRequest,
    versions=range(2),
    uses=Stored.GROUPS,
    access=heartbeat_needs,
    refuse=_refuse_heartbeat,
)
def consumer_group_heartbeat(call: Call, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse:
    if call.version < _CLIENT_NAMES_ITSELF_SINCE and not request.member_id and request.member_epoch == 0:
        request.member_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    beat = Heartbeat(
        request, call.client_id, f"/{call.client_host}", lambda name: call.may_see(ResourceType.TOPIC, name)
    )
    return call.cluster.groups.run(request.group_id, partial(heartbeat, beat))


def _refuse_describe(
    call: Call, request: ConsumerGroupDescribeRequest, error: KafkaError
) -> ConsumerGroupDescribeResponse:
    return ConsumerGroupDescribeResponse(groups=[_not_described(group_id, error) for group_id in request.group_ids])


@handles(
    ConsumerGroupDescribeRequest,
    versions=range(2),
    uses=Stored.GROUPS,
    access=each_group(Operation.DESCRIBE, lambda request: request.group_ids),
    refuse=_refuse_describe,
)
@paced
def consumer_group_describe(call: Call, request: ConsumerGroupDescribeRequest) -> Steps[ConsumerGroupDescribeResponse]:
    with_operations = request.include_authorized_operations
    groups = yield from describe_each(call, request.group_ids, with_operations, _describe, DescribedGroup)
    return ConsumerGroupDescribeResponse(groups=groups)


def _describe(call: Call, group_id: str) -> DescribedGroup:
    group = call.cluster.groups.get(ConsumerGroup, group_id)
    members = [_describe_member(call, member) for member in group.members.values()]
    assignments = [each for member in members for each in (member.assignment, member.target_assignment)]
    require_visible_topics(
        call, (topic.topic_name for assignment in assignments for topic in assignment.topic_partitions)
    )
    return DescribedGroup(
        group_id=group_id,
        group_state=group.state.value,
        group_epoch=group.generation,
        assignment_epoch=group.assignment_epoch,
        assignor_name=group.protocol_name.value,
        members=members,
    )


def _describe_member(call: Call, member: Member) -> DescribedMember:
    metadata = member.metadata
    return DescribedMember(
        member_id=member.member_id,
        instance_id=metadata.instance_id,
        rack_id=metadata.rack_id,
        member_epoch=member.current.epoch,
        client_id=metadata.client_id,
        client_host=metadata.client_host,
        subscribed_topic_names=metadata.subscribed_topic_names,
        subscribed_topic_regex=metadata.subscribed_topic_regex,
        assignment=_with_names(call, member.current.held),
        target_assignment=_with_names(call, member.target),
        member_type=_USES_CLASSIC_PROTOCOL if member.is_classic else _USES_CONSUMER_PROTOCOL,
    )


def _with_names(call: Call, partitions: Iterable[TopicIdPartition]) -> Assignment:
    """Leaves out the topics that have been deleted."""
    found = [(call.cluster.topics.find(topic_id), indexes) for topic_id, indexes in by_topic(partitions)]
    return Assignment([TopicPartitions(topic.topic_id, topic.name, indexes) for topic, indexes in found if topic])


def _not_described(group_id: str, error: KafkaError) -> DescribedGroup:
    return DescribedGroup(coordinator_code(error), error.message, group_id)
