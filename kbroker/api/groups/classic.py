"""Membership of classic groups: JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

import uuid
from functools import partial

from kbroker.api.dispatch.access import on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Answer, Stored, handles
from kbroker.groups.classic import commands
from kbroker.groups.classic.joining import Join
from kbroker.groups.classic.rebalance import join_refusal
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, LeaveGroupResponse, MemberIdentity, MemberResponse
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse

_PROTOCOL_REQUIRED_SINCE = 5
_LEAVE_BATCHES_SINCE = 3


def _refuse_join(call: Call, request: JoinGroupRequest, error: KafkaError) -> JoinGroupResponse:
    member_id = "" if error.code == ErrorCode.GROUP_AUTHORIZATION_FAILED else request.member_id
    return join_refusal(coordinator_code(error), member_id)


def _refuse_sync(call: Call, request: SyncGroupRequest, error: KafkaError) -> SyncGroupResponse:
    return SyncGroupResponse(error_code=coordinator_code(error))


def _refuse_heartbeat(call: Call, request: HeartbeatRequest, error: KafkaError) -> HeartbeatResponse:
    return HeartbeatResponse(error_code=coordinator_code(error))


def _refuse_leave(call: Call, request: LeaveGroupRequest, error: KafkaError) -> LeaveGroupResponse:
    return LeaveGroupResponse(error_code=coordinator_code(error))


@handles(JoinGroupRequest, versions=range(10), uses=Stored.GROUPS, access=on_group(Operation.READ), refuse=_refuse_join)
def join_group(call: Call, request: JoinGroupRequest) -> Answer:
    """Waits until the other members have joined too."""
    host = f"/{call.client_host}"  # Kafka keeps the host as Java prints an address, and tools show it so
    join = Join(request, call.version, call.client_id, host, id_suffix=str(uuid.uuid4()))
    return call.cluster.groups.run(request.group_id, partial(commands.join, join))


@handles(SyncGroupRequest, versions=range(6), uses=Stored.GROUPS, access=on_group(Operation.READ), refuse=_refuse_sync)
def sync_group(call: Call, request: SyncGroupRequest) -> Answer:
    """Waits until the leader has brought the assignment."""
    if call.version >= _PROTOCOL_REQUIRED_SINCE and None in (request.protocol_type, request.protocol_name):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    return call.cluster.groups.run(request.group_id, partial(commands.sync, request))


@handles(
    HeartbeatRequest, versions=range(5), uses=Stored.GROUPS, access=on_group(Operation.READ), refuse=_refuse_heartbeat
)
def heartbeat(call: Call, request: HeartbeatRequest) -> HeartbeatResponse:
    code = call.cluster.groups.run(request.group_id, partial(commands.heartbeat, request))
    return HeartbeatResponse(error_code=code)


@handles(
    LeaveGroupRequest, versions=range(6), uses=Stored.GROUPS, access=on_group(Operation.READ), refuse=_refuse_leave
)
def leave_group(call: Call, request: LeaveGroupRequest) -> LeaveGroupResponse:
    """Each member succeeds or fails alone."""
    is_batch = call.version >= _LEAVE_BATCHES_SINCE
    leavers = request.members if is_batch else [MemberIdentity(request.member_id)]
    codes = call.cluster.groups.leave(request.group_id, leavers)
    if not is_batch:
        return LeaveGroupResponse(error_code=codes[0])
    return LeaveGroupResponse(
        members=[
            MemberResponse(leaver.member_id, leaver.group_instance_id, code)
            for leaver, code in zip(leavers, codes, strict=True)
        ]
    )
