"""SyncGroup and Heartbeat from the classic members of a consumer group.

A sync fetches what the member's join has given it, and a heartbeat says when it is time to join again. One timer for
each member, that of a revocation, limits the wait for its next join or sync.
"""

from functools import partial

from kbroker.groups.consumer import assigning, membership
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.epochs.member import MemberState
from kbroker.groups.group import CONSUMER_PROTOCOL, GroupContext
from kbroker.groups.migration import embedded
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import DeferredResponse, Step, Ticket, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.consumer_group_records import ClassicMemberMetadata
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(step: Step, group: ConsumerGroup, request: SyncGroupRequest, context: GroupContext) -> Ticket:
    member, stored = _identify(group, request)
    protocol = stored.supported_protocols[0]
    if request.protocol_type not in (None, CONSUMER_PROTOCOL) or request.protocol_name not in (None, protocol.name):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    # A member that must give partitions up stays in its epoch, and learns from this reply which they are.
    if member.current.epoch < group.assignment_epoch and member.current.state is not MemberState.REVOKING:
        _await_join(step, group, member)
        return answer(step, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    if member.member_id not in group.told_to_rejoin:
        step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))
    renew_session(step, group, member)
    response = SyncGroupResponse(protocol_type=request.protocol_type, protocol_name=request.protocol_name)
    response.assignment = embedded.write_assignment(member.current.assigned, protocol.metadata, context.topics)
    return answer(step, response)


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
    beat = Heartbeat(unchanged, member.client_id, member.client_host, sees_nothing, stored)
    membership.update(step, group, member, beat, context)
    return Then(partial(_assign_and_advise, group, member))


def renew_session(step: Step, group: ConsumerGroup, member: Member) -> None:
    """A classic member chooses its own timeout."""
    if stored := member.metadata.classic_member_metadata:
        step.arm(group.timer(TimerKind.SESSION, member.member_id), stored.session_timeout_ms)


def answer(step: Step, response: DeferredResponse) -> Ticket:
    ticket = Ticket()
    step.replies[ticket] = response
    return ticket


def sees_nothing(topic_name: str) -> bool:
    """A classic member matches its regular expression itself."""
    return False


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
