"""JoinGroup, SyncGroup and Heartbeat from the classic members of a consumer group. None of them is ever parked.

A join does the work of a consumer member's heartbeat, and the sync fetches its result. A heartbeat only says when it is
time to join again. One timer for each member, that of a revocation, limits the wait for its next join or sync.
"""

import base64
from functools import partial

from kbroker.config.settings.groups import MigrationPolicy
from kbroker.groups.classic.joining import Join
from kbroker.groups.classic.rebalance import join_refusal
from kbroker.groups.consumer import assigning, membership, reconciling
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.epochs.member import JOINING_EPOCH, MemberState
from kbroker.groups.epochs.membership import check_room
from kbroker.groups.group import CONSUMER_PROTOCOL, GroupContext
from kbroker.groups.migration import downgrade, embedded
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import DeferredResponse, Step, Ticket, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError, MalformedRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest, TopicPartitions
from kbroker_protocol.messages.consumer_group_records import ClassicMemberMetadata
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker_protocol.topic_partition import by_topic


def join(step: Step, group: ConsumerGroup, command: Join, context: GroupContext) -> Then[Ticket] | Ticket:
    asked, config = command.request, context.config
    if config.group_consumer_migration_policy is MigrationPolicy.DISABLED:
        message = f"{group.group_id} is a consumer group, and group.consumer.migration.policy is disabled"
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, message)
    member_id = asked.member_id or _new_member_id(command)
    request = ConsumerGroupHeartbeatRequest(group.group_id, member_id, JOINING_EPOCH, asked.group_instance_id)
    check_room(group, request, config.group_consumer_max_size)
    _check_protocols(group, asked)
    if command.needs_member_id:
        return _answer(step, join_refusal(ErrorCode.MEMBER_ID_REQUIRED, member_id))
    known = _sender(group, asked)
    joiner, subscription = command.as_member(member_id), _subscription_in(asked)
    request.rack_id, request.rebalance_timeout_ms = subscription.rack_id or None, joiner.rebalance_timeout_ms
    request.subscribed_topic_names, request.subscribed_topic_regex = subscription.topics, ""
    owned = embedded.existing(subscription.owned_partitions, context.topics)
    request.topic_partitions = [TopicPartitions(*topic) for topic in by_topic(owned)]
    beat = Heartbeat(request, joiner.client_id, joiner.client_host, _sees_nothing, embedded.stored_form(joiner))
    has_resubscribed = membership.update(step, group, known, beat, context)
    return Then(partial(_assign, request, has_resubscribed))


def sync(step: Step, group: ConsumerGroup, request: SyncGroupRequest, context: GroupContext) -> Ticket:
    member, stored = _identify(group, request)
    protocol = stored.supported_protocols[0]
    if request.protocol_type not in (None, CONSUMER_PROTOCOL) or request.protocol_name not in (None, protocol.name):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    # A member that must give partitions up stays in its epoch, and learns from this reply which they are.
    if member.current.epoch < group.assignment_epoch and member.current.state is not MemberState.REVOKING:
        _await_join(step, group, member)
        return _answer(step, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    if member.member_id not in group.told_to_rejoin:
        step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))
    renew_session(step, group, member)
    response = SyncGroupResponse(protocol_type=request.protocol_type, protocol_name=request.protocol_name)
    response.assignment = embedded.write_assignment(member.current.assigned, protocol.metadata, context.topics)
    return _answer(step, response)


def heartbeat(
    step: Step, group: ConsumerGroup, request: HeartbeatRequest, context: GroupContext
) -> Then[ErrorCode] | ErrorCode:
    member, stored = _identify(group, request)
    renew_session(step, group, member)
    if group.classic_count < len(group.members) or group.is_settled:
        group.heartbeats_since_assignment += 1
        return _advice(step, group, member)
    # There is no consumer member whose heartbeat would notice a change and compute the new target.
    unchanged = ConsumerGroupHeartbeatRequest(group.group_id, member.member_id)
    beat = Heartbeat(unchanged, member.client_id, member.client_host, _sees_nothing, stored)
    membership.update(step, group, member, beat, context)
    return Then(partial(_assign_and_advise, group, member))


def renew_session(step: Step, group: ConsumerGroup, member: Member) -> None:
    """A classic member chooses its own timeout."""
    if stored := member.metadata.classic_member_metadata:
        step.arm(group.timer(TimerKind.SESSION, member.member_id), stored.session_timeout_ms)


def _new_member_id(command: Join) -> str:
    """As a consumer member's: 16 bytes in base 64."""
    return base64.urlsafe_b64encode(bytes.fromhex(command.id_suffix.replace("-", ""))).decode().rstrip("=")


def _sees_nothing(topic_name: str) -> bool:
    """A classic member matches its regular expression itself."""
    return False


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
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, "the subscription cannot be read") from None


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
    return _answer(step, response)


def _ends_migration(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, context: GroupContext) -> bool:
    """Whether a static member has taken the place of the last consumer member."""
    return request.instance_id is not None and downgrade.is_due(group, (), context.config)


def _identify(
    group: ConsumerGroup, request: SyncGroupRequest | HeartbeatRequest
) -> tuple[Member, ClassicMemberMetadata]:
    member = group.identify(request.member_id, request.group_instance_id)
    if (stored := member.metadata.classic_member_metadata) is None:
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
    if request.generation_id != member.current.epoch:
        raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
    return member, stored


def _assign_and_advise(group: ConsumerGroup, member: Member, shard: GroupShard, step: Step) -> Then[ErrorCode]:
    assigning.assign(step, group, shard.context)
    return Then(lambda _, step: _advice(step, group, member))


def _advice(step: Step, group: ConsumerGroup, member: Member) -> ErrorCode:
    """A join stops an eager member, so one that waits for partitions is not called until all of them are free."""
    current = member.current
    if current.epoch >= group.assignment_epoch and current.state is not MemberState.REVOKING:
        if current.state is MemberState.STABLE:
            return ErrorCode.NONE
        if any(partition in group.holders for partition in member.target - current.assigned.keys()):
            return ErrorCode.NONE
    _await_join(step, group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS


def _await_join(step: Step, group: ConsumerGroup, member: Member) -> None:
    if member.member_id not in group.told_to_rejoin:
        group.told_to_rejoin.add(member.member_id)
        step.arm(group.timer(TimerKind.REVOCATION, member.member_id), member.metadata.rebalance_timeout_ms)


def _answer(step: Step, response: DeferredResponse) -> Ticket:
    ticket = Ticket()
    step.replies[ticket] = response
    return ticket
