"""ShareGroupHeartbeat, by which a member joins, stays and leaves: checks it, finds its group, and runs its steps."""

from functools import partial

from kbroker.groups.events import Cause
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.share import membership
from kbroker.groups.share.group import ShareGroup
from kbroker.groups.share.membership import JOINING_EPOCH, LEAVING_EPOCH
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse


def check_heartbeat(request: ShareGroupHeartbeatRequest) -> None:
    for name, value in {"group": request.group_id, "member": request.member_id, "rack": request.rack_id}.items():
        if value is not None and not value.strip():
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"The {name} id is empty.")
    if request.member_epoch < LEAVING_EPOCH:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"{request.member_epoch} is not a member epoch.")
    if request.member_epoch == JOINING_EPOCH and not request.subscribed_topic_names:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A member that joins must name its topics.")


def find_or_create(group_id: str, shard: GroupShard, step: Step) -> ShareGroup:
    """A new group joins the shard when the step's records are applied."""
    if group_id in shard.groups:
        return shard.get_as(ShareGroup, group_id)
    group = ShareGroup(group_id)
    step.records.append(group.epoch_record(group.generation))
    return group


def heartbeat(
    request: ShareGroupHeartbeatRequest, client_id: str, client_host: str, shard: GroupShard, step: Step
) -> Then[ShareGroupHeartbeatResponse] | ShareGroupHeartbeatResponse:
    """The request has passed `check_heartbeat`."""
    group_id, is_joining = request.group_id, request.member_epoch == JOINING_EPOCH
    group = find_or_create(group_id, shard, step) if is_joining else shard.get_as(ShareGroup, group_id)
    if request.member_epoch == LEAVING_EPOCH:
        membership.remove(step, group, [group.member(request.member_id).member_id], Cause.MEMBER_LEFT)
        return ShareGroupHeartbeatResponse(member_id=request.member_id, member_epoch=LEAVING_EPOCH)
    membership.admit(step, group, request, client_id, client_host, shard.context)
    return Then(partial(_prepare, request))


def _prepare(request: ShareGroupHeartbeatRequest, shard: GroupShard, step: Step) -> Then[ShareGroupHeartbeatResponse]:
    """A partition has its window before any member hears of it."""
    group = shard.get_as(ShareGroup, request.group_id)
    is_behind = group.member(request.member_id).epoch != group.generation
    # After a restart too, since a power loss may have kept the member and lost the windows.
    may_lack_windows = is_behind or group.target is None or request.subscribed_topic_names is not None
    return Then(partial(_reconcile, request), list(group.subscribed_topics()) if may_lack_windows else ())


def _reconcile(request: ShareGroupHeartbeatRequest, shard: GroupShard, step: Step) -> ShareGroupHeartbeatResponse:
    return membership.reconcile(step, shard.get_as(ShareGroup, request.group_id), request, shard.context)
