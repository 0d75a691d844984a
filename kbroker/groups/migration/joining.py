"""JoinGroup to a consumer group. It takes the three steps of a consumer member's heartbeat, and is never parked."""

import base64
from functools import partial

from kbroker.config.settings.groups import MigrationPolicy
from kbroker.groups.classic.joining import Join
from kbroker.groups.classic.rebalance import join_refusal
from kbroker.groups.consumer import assigning, membership, reconciling
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.epochs.member import JOINING_EPOCH
from kbroker.groups.epochs.membership import check_room
from kbroker.groups.group import CONSUMER_PROTOCOL, GroupContext
from kbroker.groups.migration import downgrade, embedded
from kbroker.groups.migration.classic_members import answer, renew_session, sees_nothing
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import Step, Ticket, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError, MalformedRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest, TopicPartitions
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker_protocol.topic_partition import by_topic


def join(step: Step, group: ConsumerGroup, command: Join, context: GroupContext) -> Then[Ticket] | Ticket:
    try:
        return _admit(step, group, command, context)
    except KafkaError as error:
        return answer(step, join_refusal(error.code))  # unlike a classic group's, this refusal names no member


def _admit(step: Step, group: ConsumerGroup, command: Join, context: GroupContext) -> Then[Ticket] | Ticket:
    asked, config = command.request, context.config
    if config.group_consumer_migration_policy is MigrationPolicy.DISABLED:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    member_id = asked.member_id or _new_member_id(command)
    request = ConsumerGroupHeartbeatRequest(group.group_id, member_id, JOINING_EPOCH, asked.group_instance_id)
    check_room(group, request, config.group_consumer_max_size)
    _check_protocols(group, asked)
    if command.needs_member_id:
        return answer(step, join_refusal(ErrorCode.MEMBER_ID_REQUIRED, member_id))
    known = _sender(group, asked)
    joiner, subscription = command.as_member(member_id), _subscription_in(asked)
    request.rack_id, request.rebalance_timeout_ms = subscription.rack_id or None, joiner.rebalance_timeout_ms
    request.subscribed_topic_names, request.subscribed_topic_regex = subscription.topics, ""
    owned = embedded.existing(subscription.owned_partitions, context.topics)
    request.topic_partitions = [TopicPartitions(*topic) for topic in by_topic(owned)]
    beat = Heartbeat(request, joiner.client_id, joiner.client_host, sees_nothing, embedded.stored_form(joiner))
    has_resubscribed = membership.update(step, group, known, beat, context)
    return Then(partial(_assign, request, has_resubscribed))


def _new_member_id(command: Join) -> str:
    """As a consumer member's: 16 bytes in base 64."""
    return base64.urlsafe_b64encode(bytes.fromhex(command.id_suffix.replace("-", ""))).decode().rstrip("=")


def _check_protocols(group: ConsumerGroup, request: JoinGroupRequest) -> None:
    """The classic members must share one, for a downgrade."""
    shared = {protocol.name for protocol in request.protocols}
    for member in group.members.values():
        if stored := member.metadata.classic_member_metadata:
            shared &= {protocol.name for protocol in stored.supported_protocols}
    if request.protocol_type != CONSUMER_PROTOCOL or not shared:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)


def _sender(group: ConsumerGroup, request: JoinGroupRequest) -> Member | None:
    """The member that it is or succeeds. As in a classic group, a static member fences one that is still running."""
    if request.group_instance_id is None:
        return group.members.get(request.member_id)
    if request.member_id:
        return group.identify(request.member_id, request.group_instance_id)
    return group.static_members.get(request.group_instance_id)


def _subscription_in(request: JoinGroupRequest) -> ConsumerProtocolSubscription:
    try:
        return embedded.read(ConsumerProtocolSubscription, request.protocols[0].metadata)
    except MalformedRequest:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL) from None


def _assign(
    request: ConsumerGroupHeartbeatRequest, has_resubscribed: bool, shard: GroupShard, step: Step
) -> Then[Ticket]:
    group = shard.get_as(ConsumerGroup, request.group_id)
    if not _ends_migration(group, request, shard.context):
        assigning.assign(step, group, shard.context)
    return Then(partial(_reconcile, group, request, has_resubscribed))


def _reconcile(
    group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, has_resubscribed: bool, shard: GroupShard, step: Step
) -> Then[Ticket]:
    if group.generation == group.assignment_epoch or not _ends_migration(group, request, shard.context):
        reconciling.reconcile(step, group, request, has_resubscribed, shard.context)
    return Then(partial(_finish_join, group, request))


def _finish_join(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, shard: GroupShard, step: Step) -> Ticket:
    member = group.members[request.member_id]
    stored = member.metadata.classic_member_metadata
    assert stored is not None
    if _ends_migration(group, request, shard.context):
        protocol_name = downgrade.convert(step, group, (), shard.rules_of(group.KIND))
    else:
        protocol_name = stored.supported_protocols[0].name
        renew_session(step, group, member)
        group.told_to_rejoin.discard(member.member_id)
        step.arm(group.timer(TimerKind.REVOCATION, member.member_id), member.metadata.rebalance_timeout_ms)
    response = JoinGroupResponse(member_id=member.member_id, generation_id=max(member.current.epoch, JOINING_EPOCH))
    response.protocol_type, response.protocol_name = CONSUMER_PROTOCOL, protocol_name
    return answer(step, response)


def _ends_migration(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, context: GroupContext) -> bool:
    """Whether a static member has taken the place of the last consumer member."""
    return request.instance_id is not None and downgrade.is_due(group, (), context.config)
