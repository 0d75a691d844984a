"""JoinGroup, SyncGroup and Heartbeat as commands: each checks its request, finds its group, and runs its step."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic

from kbroker.config import BrokerConfig
from kbroker.groups.classic import joining, membership
from kbroker.groups.classic.group import ClassicGroup
from kbroker.groups.group import Group, GroupT
from kbroker.groups.records import GroupKind
from kbroker.groups.shard import GroupShard, Then, require_group_id
from kbroker.groups.step import Step, Ticket
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest


class ClassicHost(ABC, Generic[GroupT]):
    """The rules of another kind of group, if classic members may be in it."""

    @abstractmethod
    def join(self, step: Step, group: GroupT, command: joining.Join) -> Then[Ticket] | Ticket: ...

    @abstractmethod
    def sync(self, step: Step, group: GroupT, request: SyncGroupRequest) -> Ticket: ...

    @abstractmethod
    def heartbeat(self, step: Step, group: GroupT, request: HeartbeatRequest) -> Then[ErrorCode] | ErrorCode: ...


def join(command: joining.Join, shard: GroupShard, step: Step) -> Then[Ticket] | Ticket:
    request = command.request
    require_group_id(request.group_id)
    _check_session_timeout(request.session_timeout_ms, shard.context.config)
    group = shard.groups.get(request.group_id) if request.member_id else shard.find_or_create(request.group_id)
    is_vacant = group is not None and group.KIND in (GroupKind.CONSUMER, GroupKind.STREAMS) and not group.members
    if group is None or (is_vacant and request.member_id):
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
    if is_vacant:
        # An empty consumer or streams group gives up its id, and keeps its offsets.
        shard.rules_of(group.KIND).erase(step, group)
        return Then(partial(join, command))
    if not isinstance(group, ClassicGroup):
        return _host_of(shard, group, ErrorCode.INCONSISTENT_GROUP_PROTOCOL).join(step, group, command)
    ticket = Ticket()
    joining.join(step, group, command, ticket, shard.context.config)
    return ticket


def sync(request: SyncGroupRequest, shard: GroupShard, step: Step) -> Ticket:
    group = _group_of_member(shard, request.group_id)
    if not isinstance(group, ClassicGroup):
        return _host_of(shard, group, ErrorCode.UNKNOWN_MEMBER_ID).sync(step, group, request)
    ticket = Ticket()
    membership.sync(step, group, request, ticket)
    return ticket


def heartbeat(request: HeartbeatRequest, shard: GroupShard, step: Step) -> Then[ErrorCode] | ErrorCode:
    group = _group_of_member(shard, request.group_id)
    if not isinstance(group, ClassicGroup):
        return _host_of(shard, group, ErrorCode.UNKNOWN_MEMBER_ID).heartbeat(step, group, request)
    return membership.heartbeat(step, group, request)


def _check_session_timeout(timeout_ms: int, config: BrokerConfig) -> None:
    shortest_ms, longest_ms = config.group_min_session_timeout_ms, config.group_max_session_timeout_ms
    if not shortest_ms <= timeout_ms <= longest_ms:
        raise KafkaError(
            ErrorCode.INVALID_SESSION_TIMEOUT,
            f"session.timeout.ms is {timeout_ms}; the broker allows "
            f"{shortest_ms} (group.min.session.timeout.ms) to {longest_ms} (group.max.session.timeout.ms)",
        )


def _group_of_member(shard: GroupShard, group_id: str) -> Group:
    require_group_id(group_id)
    if group_id not in shard.groups:
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
    return shard.groups[group_id]


def _host_of(shard: GroupShard, group: Group, code_if_none: ErrorCode) -> ClassicHost[Any]:
    rules = shard.rules_of(group.KIND)
    if not isinstance(rules, ClassicHost):
        raise KafkaError(code_if_none, f"{group.group_id} is a {group.KIND} group")
    return rules
