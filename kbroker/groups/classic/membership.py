"""What a member of a classic group does once it has joined: sync, heartbeat, commit and leave."""

from kbroker.groups.classic.group import ClassicGroup, GroupState, Member
from kbroker.groups.classic.rebalance import (
    answer_sync,
    rebalance,
    remove_member,
    remove_pending_member,
    renew_session,
)
from kbroker.groups.events import Cause, RebalanceCompleted
from kbroker.groups.step import Step, Ticket, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(step: Step, group: ClassicGroup, request: SyncGroupRequest, ticket: Ticket) -> None:
    member = group.identify_in_generation(request.member_id, request.group_instance_id, request.generation_id)
    if _differ(request.protocol_type, group.protocol_type) or _differ(request.protocol_name, group.protocol_name):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if group.state is GroupState.PREPARING_REBALANCE:
        raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
    # A retry overtakes a sync that is still parked.
    answer_sync(step, group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    member.parked_sync = ticket
    member.owes_sync = False
    if not any(each.owes_sync for each in group.members.values()):
        step.cancel(group.timer(TimerKind.SYNC_PHASE))
    if group.state is GroupState.STABLE:
        _send_assignment(step, group, member)
    elif member.member_id == group.leader_id:
        _stabilize(step, group, {each.member_id: each.assignment for each in request.assignments})


def heartbeat(step: Step, group: ClassicGroup, request: HeartbeatRequest) -> ErrorCode:
    member = group.identify_in_generation(request.member_id, request.group_instance_id, request.generation_id)
    renew_session(step, group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS if group.state is GroupState.PREPARING_REBALANCE else ErrorCode.NONE


def allow_commit(step: Step, group: ClassicGroup, member_id: str, instance_id: str | None, generation: int) -> None:
    """Raises KafkaError unless the sender may commit offsets now. A commit counts as a heartbeat."""
    if generation < 0 and group.state is GroupState.EMPTY:
        # Consumers that assign partitions by hand, and admin tools, use a group only to keep offsets.
        return
    member = group.identify_in_generation(member_id, instance_id, generation)
    # Members commit as they give partitions up, which is during the join phase. After it they own none.
    if group.state is GroupState.COMPLETING_REBALANCE:
        raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
    renew_session(step, group, member)


def allow_transactional_commit(group: ClassicGroup, member_id: str, instance_id: str | None, generation: int) -> None:
    """Raises KafkaError if the producer speaks for a member that has lost its place. It need not name one."""
    is_anonymous = not member_id and instance_id is None
    if generation >= 0 or not (is_anonymous or group.state is GroupState.EMPTY):
        group.identify_in_generation(member_id, instance_id, generation)


def leave(step: Step, group: ClassicGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
    """Each succeeds or fails alone, and all share one rebalance."""
    outcomes = []
    departures: list[tuple[str, str | None]] = []
    for leaver in leavers:
        try:
            departures.append((_remove_leaver(step, group, leaver), leaver.reason))
            outcomes.append(ErrorCode.NONE)
        except KafkaError as error:
            outcomes.append(error.code)
    # As in Kafka, even an id that was handed out and never used sets off a rebalance by leaving.
    if departures and group.state is not GroupState.EMPTY:
        rebalance(step, group, Cause.MEMBER_LEFT, *departures[0])
    return outcomes


def _remove_leaver(step: Step, group: ClassicGroup, leaver: MemberIdentity) -> str:
    """Returns the member id."""
    if leaver.member_id in group.pending_ids:
        remove_pending_member(step, group, leaver.member_id)
        return leaver.member_id
    # An admin tool removes a static member by its instance id alone.
    member = None if leaver.member_id else group.static_member(leaver.group_instance_id)
    member = member or group.identify(leaver.member_id, leaver.group_instance_id)
    remove_member(step, group, member, Cause.MEMBER_LEFT)
    return member.member_id


def _differ(claimed: str | None, actual: str | None) -> bool:
    return claimed is not None and actual is not None and claimed != actual


def _stabilize(step: Step, group: ClassicGroup, assignments: dict[str, bytes]) -> None:
    group.enter(GroupState.STABLE, step.wall_ms)
    for member in group.members.values():
        member.assignment = assignments.get(member.member_id, b"")
        _send_assignment(step, group, member)
    step.records.append(group.to_record())
    step.events_once_stored.append(RebalanceCompleted(group.group_id, group.generation, tuple(group.members)))


def _send_assignment(step: Step, group: ClassicGroup, member: Member) -> None:
    response = SyncGroupResponse(
        protocol_type=group.protocol_type, protocol_name=group.protocol_name, assignment=member.assignment
    )
    answer_sync(step, group, member, response)
