"""JoinGroup: who is let into a classic group, and whether that takes a rebalance."""

import msgspec

from kbroker.config import BrokerConfig
from kbroker.groups.classic.group import ClassicGroup, GroupState, Member
from kbroker.groups.classic.rebalance import (
    answer_join,
    answer_sync,
    close_join_phase_if_complete,
    join_refusal,
    join_result,
    rebalance,
    remove_member,
    remove_pending_member,
    renew_session,
    start_first_rebalance,
)
from kbroker.groups.events import Cause, MemberJoined, StaticMemberReplaced
from kbroker.groups.step import Step, Ticket, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.join_group import JoinGroupRequest
from kbroker_protocol.messages.sync_group import SyncGroupResponse

_MEMBER_ID_REQUIRED_SINCE = 4
_SKIP_ASSIGNMENT_SINCE = 9
_FIRST_JOIN_TIMEOUT_MS = 5 * 60 * 1000
# A member id must fit in a string of the protocol, whatever characters it has.
_MAX_ID_PREFIX_CHARS = 8000


class Join(msgspec.Struct, frozen=True):
    request: JoinGroupRequest
    version: int
    client_id: str
    client_host: str
    id_suffix: str
    """Ends the member id, if this request needs a new one."""

    @property
    def needs_member_id(self) -> bool:
        """Whether it is only given an id, and must join again with that."""
        is_unknown = not self.request.member_id and self.request.group_instance_id is None
        return is_unknown and self.version >= _MEMBER_ID_REQUIRED_SINCE

    def new_member_id(self) -> str:
        instance_id = self.request.group_instance_id
        prefix = self.client_id if instance_id is None else instance_id
        return f"{prefix[:_MAX_ID_PREFIX_CHARS]}-{self.id_suffix}"

    def as_member(self, member_id: str) -> Member:
        request = self.request
        protocols: dict[str, bytes] = {}
        for protocol in request.protocols:
            protocols.setdefault(protocol.name, protocol.metadata)
        return Member(
            member_id=member_id,
            instance_id=request.group_instance_id,
            client_id=self.client_id,
            client_host=self.client_host,
            session_timeout_ms=request.session_timeout_ms,
            rebalance_timeout_ms=request.rebalance_timeout_ms if self.version > 0 else request.session_timeout_ms,
            protocols=protocols,
        )


def join(step: Step, group: ClassicGroup, command: Join, ticket: Ticket, config: BrokerConfig) -> None:
    request = command.request
    if not _has_room(group, request.member_id, config.group_max_size):
        _refuse_as_full(step, group, request.member_id, ticket)
    elif not _is_compatible(group, request):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    elif request.member_id in group.pending_ids:
        _admit_pending_member(step, group, command, ticket, config)
    elif request.member_id:
        _rejoin(step, group, command, ticket)
    elif predecessor := group.static_member(request.group_instance_id):
        _replace_static_member(step, group, command, predecessor, ticket)
    elif command.needs_member_id:
        _add_pending_member(step, group, command, ticket)
    else:
        _admit(step, group, command, command.new_member_id(), ticket, config)


def _has_room(group: ClassicGroup, member_id: str, max_size: int) -> bool:
    if len(group.members) < max_size:
        return True
    if group.state is not GroupState.PREPARING_REBALANCE:
        return member_id in group.members
    # Places go to the first who come, so that a group above the limit shrinks to it.
    present_ids = {member.member_id for member in group.members.values() if member.parked_join is not None}
    return member_id in present_ids or len(present_ids) < max_size


def _refuse_as_full(step: Step, group: ClassicGroup, member_id: str, ticket: Ticket) -> None:
    step.replies[ticket] = join_refusal(ErrorCode.GROUP_MAX_SIZE_REACHED)
    if member_id in group.pending_ids:
        remove_pending_member(step, group, member_id)
    elif member_id in group.members:
        remove_member(step, group, group.members[member_id], Cause.GROUP_TOO_LARGE)
    close_join_phase_if_complete(step, group)


def _is_compatible(group: ClassicGroup, request: JoinGroupRequest) -> bool:
    if group.state is GroupState.EMPTY:
        return bool(request.protocol_type and request.protocols)
    return request.protocol_type == group.protocol_type and any(
        group.all_speak(protocol.name) for protocol in request.protocols
    )


def _add_pending_member(step: Step, group: ClassicGroup, command: Join, ticket: Ticket) -> None:
    member_id = command.new_member_id()
    group.pending_ids[member_id] = None
    step.arm(group.timer(TimerKind.SESSION, member_id), command.request.session_timeout_ms)
    step.replies[ticket] = join_refusal(ErrorCode.MEMBER_ID_REQUIRED, member_id)


def _admit_pending_member(step: Step, group: ClassicGroup, command: Join, ticket: Ticket, config: BrokerConfig) -> None:
    if command.request.group_instance_id is not None:
        # Static members are never pending, and Kafka has no better code for one that claims to be.
        step.replies[ticket] = join_refusal(ErrorCode.UNKNOWN_SERVER_ERROR)
        return
    remove_pending_member(step, group, command.request.member_id)
    _admit(step, group, command, command.request.member_id, ticket, config)


def _admit(
    step: Step, group: ClassicGroup, command: Join, member_id: str, ticket: Ticket, config: BrokerConfig
) -> None:
    member = group.members[member_id] = command.as_member(member_id)
    member.is_new = True
    member.parked_join = ticket
    group.protocol_type = command.request.protocol_type
    group.leader_id = group.leader_id or member_id
    step.arm(group.timer(TimerKind.SESSION, member_id), _FIRST_JOIN_TIMEOUT_MS)
    step.events.append(MemberJoined(group.group_id, member_id, member.client_id, member.client_host))
    if group.state is GroupState.EMPTY:
        start_first_rebalance(step, group, member_id, command.request.reason, config.group_initial_rebalance_delay_ms)
        return
    if group.initial_delay is not None:
        group.initial_delay.member_arrived = True
    rebalance(step, group, Cause.MEMBER_JOINED, member_id, command.request.reason)


def _rejoin(step: Step, group: ClassicGroup, command: Join, ticket: Ticket) -> None:
    member = group.identify(command.request.member_id, command.request.group_instance_id)
    wanted = command.as_member(member.member_id)
    changed = list(wanted.protocols.items()) != list(member.protocols.items())
    # The leader of a stable group rejoins to assign again, as when a topic has grown.
    reassigns = group.state is GroupState.STABLE and member.member_id == group.leader_id
    if not changed and not reassigns and group.state is not GroupState.PREPARING_REBALANCE:
        step.replies[ticket] = join_result(group, member)
        return
    # A retry overtakes a join that is still parked, usually on a connection that the client has given up.
    answer_join(step, member, join_refusal(ErrorCode.REBALANCE_IN_PROGRESS, member.member_id))
    member.protocols = wanted.protocols
    member.session_timeout_ms = wanted.session_timeout_ms
    member.rebalance_timeout_ms = wanted.rebalance_timeout_ms
    member.parked_join = ticket
    cause = Cause.METADATA_CHANGED if changed else Cause.LEADER_REJOINED
    rebalance(step, group, cause, member.member_id, command.request.reason)


def _replace_static_member(step: Step, group: ClassicGroup, command: Join, old: Member, ticket: Ticket) -> None:
    previous_leader_id = group.leader_id or ""
    member = command.as_member(command.new_member_id())
    _replace_member(step, group, old, member)
    if group.state is not GroupState.STABLE or group.elect_protocol() != group.protocol_name:
        member.parked_join = ticket
        rebalance(step, group, Cause.STATIC_MEMBER_RETURNED, member.member_id, command.request.reason)
        return
    step.records.append(group.to_record())
    response = step.replies[ticket] = join_result(group, member)
    # A stable group would not pass on a new assignment, so a returning leader must not compute one. Before it could
    # be told to skip that, it was left to believe that its old id leads.
    if command.version >= _SKIP_ASSIGNMENT_SINCE:
        response.skip_assignment = member.member_id == group.leader_id
    else:
        response.leader, response.members = previous_leader_id, []


def _replace_member(step: Step, group: ClassicGroup, old: Member, new: Member) -> None:
    answer_join(step, old, join_refusal(ErrorCode.FENCED_INSTANCE_ID, old.member_id))
    answer_sync(step, group, old, SyncGroupResponse(error_code=ErrorCode.FENCED_INSTANCE_ID))
    step.cancel(group.timer(TimerKind.SESSION, old.member_id))
    new.assignment, new.owes_sync = old.assignment, old.owes_sync
    # Kafka goes on describing the member by the client that first held its instance id.
    new.client_id, new.client_host = old.client_id, old.client_host
    del group.members[old.member_id]
    group.members[new.member_id] = new
    if group.leader_id == old.member_id:
        group.leader_id = new.member_id
    renew_session(step, group, new)
    step.events.append(StaticMemberReplaced(group.group_id, new.instance_id or "", old.member_id, new.member_id))
