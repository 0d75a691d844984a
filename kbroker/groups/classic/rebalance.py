"""Moves a classic group between the phases of a rebalance, when its members change and when its timers fire.

Nothing waits for ever: a phase that is open has its timer armed, and so has each member that is not parked.
"""

from kbroker.config import BrokerConfig
from kbroker.groups.classic.group import ClassicGroup, GroupState, InitialDelay, Member
from kbroker.groups.events import Cause, MemberRemoved, RebalanceCompleted, RebalanceStarted
from kbroker.groups.step import Step, Timer, TimerKind
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from kbroker_protocol.messages.sync_group import SyncGroupResponse

# Members choose the rebalance timeout, and one of zero must not make the wait for static members spin.
_MIN_JOIN_PHASE_EXTENSION_MS = 100


def rebalance(
    step: Step, group: ClassicGroup, cause: Cause, member_id: str | None = None, client_reason: str | None = None
) -> None:
    """Opens the join phase unless it is open, and closes it if nobody is missing."""
    if group.state is not GroupState.PREPARING_REBALANCE:
        for member in group.members.values():
            member.owes_sync = False
            if group.state is GroupState.COMPLETING_REBALANCE:
                member.assignment = b""
            answer_sync(step, group, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
        step.cancel(group.timer(TimerKind.SYNC_PHASE))
        step.arm(group.timer(TimerKind.JOIN_PHASE), group.rebalance_timeout_ms)
        group.enter(GroupState.PREPARING_REBALANCE, step.wall_ms)
        step.events.append(RebalanceStarted(group.group_id, cause, member_id, client_reason))
    close_join_phase_if_complete(step, group)


def start_first_rebalance(
    step: Step, group: ClassicGroup, member_id: str, client_reason: str | None, delay_ms: int
) -> None:
    """An empty group cannot know who else will come, so it waits for a set time and for nobody in particular."""
    group.enter(GroupState.PREPARING_REBALANCE, step.wall_ms)
    step.events.append(RebalanceStarted(group.group_id, Cause.MEMBER_JOINED, member_id, client_reason))
    if delay_ms == 0:
        _close_join_phase(step, group)
    else:
        group.initial_delay = InitialDelay(remaining_ms=group.rebalance_timeout_ms - delay_ms)
        step.arm(group.timer(TimerKind.JOIN_PHASE), delay_ms)


def close_join_phase_if_complete(step: Step, group: ClassicGroup) -> None:
    if group.state is not GroupState.PREPARING_REBALANCE or group.pending_ids or group.initial_delay is not None:
        return
    if all(member.parked_join is not None for member in group.members.values()):
        _close_join_phase(step, group)


def resume(step: Step, group: ClassicGroup, config: BrokerConfig) -> None:
    """Gives each member of a group that was just loaded a whole session in which to find the broker again."""
    for member in group.members.values():
        renew_session(step, group, member)
    if group.members and group.leader_id is None:
        group.leader_id = next(iter(group.members))
        rebalance(step, group, Cause.DOWNGRADED)
    elif len(group.members) > config.group_max_size:
        rebalance(step, group, Cause.GROUP_TOO_LARGE)


def on_timer(step: Step, group: ClassicGroup, timer: Timer, config: BrokerConfig) -> None:
    match timer.kind:
        case TimerKind.SESSION:
            _end_session(step, group, timer.member_id)
        case TimerKind.JOIN_PHASE:
            _end_join_wait(step, group, config.group_initial_rebalance_delay_ms)
        case TimerKind.SYNC_PHASE:
            silent = [member for member in group.members.values() if member.owes_sync]
            for member in silent:
                remove_member(step, group, member, Cause.SYNC_TIMED_OUT)
            if silent:
                rebalance(step, group, Cause.SYNC_TIMED_OUT, silent[0].member_id)


def renew_session(step: Step, group: ClassicGroup, member: Member) -> None:
    step.arm(group.timer(TimerKind.SESSION, member.member_id), member.session_timeout_ms)


def remove_member(step: Step, group: ClassicGroup, member: Member, cause: Cause) -> None:
    """The caller follows this with `rebalance`, once for all the members that it removes."""
    answer_join(step, member, join_refusal(ErrorCode.UNKNOWN_MEMBER_ID))
    answer_sync(step, group, member, SyncGroupResponse(error_code=ErrorCode.UNKNOWN_MEMBER_ID))
    step.cancel(group.timer(TimerKind.SESSION, member.member_id))
    del group.members[member.member_id]
    if group.leader_id == member.member_id:
        group.leader_id = next(iter(group.members), None)
    step.events.append(MemberRemoved(group.group_id, member.member_id, member.client_id, member.client_host, cause))


def remove_pending_member(step: Step, group: ClassicGroup, member_id: str) -> None:
    del group.pending_ids[member_id]
    step.cancel(group.timer(TimerKind.SESSION, member_id))


def answer_join(step: Step, member: Member, response: JoinGroupResponse) -> None:
    if member.parked_join is not None:
        step.replies[member.parked_join] = response
        member.parked_join = None


def answer_sync(step: Step, group: ClassicGroup, member: Member, response: SyncGroupResponse) -> None:
    if member.parked_sync is not None:
        step.replies[member.parked_sync] = response
        member.parked_sync = None
        renew_session(step, group, member)


def join_refusal(code: ErrorCode, member_id: str = "") -> JoinGroupResponse:
    return JoinGroupResponse(error_code=code, member_id=member_id, protocol_name=None)


def join_result(group: ClassicGroup, member: Member) -> JoinGroupResponse:
    """Describes the current generation. Only the leader is told who is in it."""
    listed = group.members.values() if member.member_id == group.leader_id else ()
    return JoinGroupResponse(
        generation_id=group.generation,
        protocol_type=group.protocol_type,
        protocol_name=group.protocol_name or None,
        leader=group.leader_id or "",
        member_id=member.member_id,
        members=[
            JoinGroupResponseMember(each.member_id, each.instance_id, group.subscription_of(each)) for each in listed
        ],
    )


def _end_session(step: Step, group: ClassicGroup, member_id: str) -> None:
    if member_id in group.pending_ids:
        remove_pending_member(step, group, member_id)
        close_join_phase_if_complete(step, group)
        return
    member = group.members[member_id]
    # A parked member cannot heartbeat, and the reply will renew its session. A new one gets no such grace: a client
    # that gave up on its first join comes back under another id.
    if member.is_new or (member.parked_join is None and member.parked_sync is None):
        remove_member(step, group, member, Cause.SESSION_TIMED_OUT)
        rebalance(step, group, Cause.SESSION_TIMED_OUT, member_id)


def _end_join_wait(step: Step, group: ClassicGroup, initial_delay_ms: int) -> None:
    delay = group.initial_delay
    if delay is not None and delay.member_arrived and delay.remaining_ms > 0:
        step.arm(group.timer(TimerKind.JOIN_PHASE), min(initial_delay_ms, delay.remaining_ms))
        group.initial_delay = InitialDelay(remaining_ms=delay.remaining_ms - initial_delay_ms)
    else:
        _close_join_phase(step, group)


def _close_join_phase(step: Step, group: ClassicGroup) -> None:
    group.initial_delay = None
    step.cancel(group.timer(TimerKind.JOIN_PHASE))
    # An absent static member keeps its place until its session ends.
    for member in list(group.members.values()):
        if member.parked_join is None and member.instance_id is None:
            remove_member(step, group, member, Cause.JOIN_TIMED_OUT)
    present_ids = [member.member_id for member in group.members.values() if member.parked_join is not None]
    if not group.members:
        _become_empty(step, group)
    elif not present_ids:
        step.arm(group.timer(TimerKind.JOIN_PHASE), max(group.rebalance_timeout_ms, _MIN_JOIN_PHASE_EXTENSION_MS))
    else:
        if group.leader_id not in present_ids:
            group.leader_id = present_ids[0]
        _open_sync_phase(step, group)


def _become_empty(step: Step, group: ClassicGroup) -> None:
    group.generation += 1
    group.protocol_name = None
    group.subscriptions = ()
    group.enter(GroupState.EMPTY, step.wall_ms)
    step.records.append(group.to_record())
    step.events.append(RebalanceCompleted(group.group_id, group.generation, ()))


def _open_sync_phase(step: Step, group: ClassicGroup) -> None:
    group.generation += 1
    group.protocol_name = group.elect_protocol()
    group.subscriptions = tuple(map(group.subscription_of, group.members.values()))
    group.enter(GroupState.COMPLETING_REBALANCE, step.wall_ms)
    for member in group.members.values():
        answer_join(step, member, join_result(group, member))
        renew_session(step, group, member)
        member.is_new = False
        member.owes_sync = True
    step.arm(group.timer(TimerKind.SYNC_PHASE), group.rebalance_timeout_ms)
