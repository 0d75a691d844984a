"""ConsumerGroupHeartbeat, by which a member joins, stays and leaves: checks it, finds its group, and runs its steps."""

from functools import partial

from kbroker.config import BrokerConfig
from kbroker.config.entry import shorten
from kbroker.groups.consumer import assigning, membership, reconciling
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.deletion import is_empty
from kbroker.groups.epochs.member import AWAY_EPOCH, JOINING_EPOCH, LEAVING_EPOCH
from kbroker.groups.epochs.membership import fault_in, leave_temporarily, store_new_group
from kbroker.groups.records import GroupKind
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)


def heartbeat(
    beat: Heartbeat, shard: GroupShard, step: Step
) -> Then[ConsumerGroupHeartbeatResponse] | ConsumerGroupHeartbeatResponse:
    request = beat.request
    check(request, shard.context.config)
    if request.member_epoch in (LEAVING_EPOCH, AWAY_EPOCH):
        _leave(request, shard, step)
        return ConsumerGroupHeartbeatResponse(member_id=request.member_id, member_epoch=request.member_epoch)
    has_resubscribed = _admit(beat, shard, step)
    return Then(partial(assign_and_reconcile, request, has_resubscribed))


def assign_and_reconcile(
    request: ConsumerGroupHeartbeatRequest, has_resubscribed: bool, shard: GroupShard, step: Step
) -> Then[ConsumerGroupHeartbeatResponse]:
    assigning.assign(step, shard.get_as(ConsumerGroup, request.group_id), shard.context)
    return Then(partial(_reconcile, request, has_resubscribed))


def _reconcile(
    request: ConsumerGroupHeartbeatRequest, has_resubscribed: bool, shard: GroupShard, step: Step
) -> ConsumerGroupHeartbeatResponse:
    group = shard.get_as(ConsumerGroup, request.group_id)
    return reconciling.reconcile(step, group, request, has_resubscribed, shard.context)


def _leave(request: ConsumerGroupHeartbeatRequest, shard: GroupShard, step: Step) -> None:
    group = shard.get_as(ConsumerGroup, request.group_id)
    member = group.identify(request.member_id, request.instance_id)
    if request.member_epoch == AWAY_EPOCH:
        leave_temporarily(step, group, member)
    else:
        shard.dismiss_member(step, group.group_id, member.member_id)


def _admit(beat: Heartbeat, shard: GroupShard, step: Step) -> bool:
    request, context = beat.request, shard.context
    existing = shard.groups.get(request.group_id)
    is_vacant = existing is None or (existing.KIND is GroupKind.CLASSIC and is_empty(existing))
    if request.member_epoch != JOINING_EPOCH or not is_vacant:
        return membership.admit(step, shard.get_as(ConsumerGroup, request.group_id), beat, context)
    group = ConsumerGroup(request.group_id, offered_assignors=context.config.group_consumer_assignors)
    has_subscribed = membership.admit(step, group, beat, context)
    store_new_group(step, group, shard)
    return has_subscribed


def check(request: ConsumerGroupHeartbeatRequest, config: BrokerConfig) -> None:
    if fault := fault_in(request) or _fault_in_join(request):
        raise KafkaError(ErrorCode.INVALID_REQUEST, fault)
    if request.server_assignor not in (None, *config.group_consumer_assignors):
        offered = " or ".join(config.group_consumer_assignors)
        message = f"There is no assignor {shorten(request.server_assignor or '')!r}; use {offered}."
        raise KafkaError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)


def _fault_in_join(request: ConsumerGroupHeartbeatRequest) -> str | None:
    if request.member_epoch != JOINING_EPOCH:
        return None
    if request.topic_partitions != []:
        return "A member that joins must report an empty list of partitions."
    if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        return "A member that joins must give topic names or a regular expression."
    return None
