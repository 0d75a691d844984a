"""Who is in a share group, and which partitions each member should fetch from.

Whatever calls for a new assignment raises the group's epoch. Each member takes up that epoch, with its part of the
assignment, at its next heartbeat. A heartbeat runs `admit` and then `reconcile`.
"""

from collections.abc import Collection

from kbroker.groups.events import Cause, MemberJoined, MemberRemoved, RebalanceCompleted, RebalanceStarted
from kbroker.groups.group import GroupContext
from kbroker.groups.share.assignor import assign
from kbroker.groups.share.group import Member, ShareGroup, Target
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.share_group_heartbeat import (
    Assignment,
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
    TopicPartitions,
)
from kbroker_protocol.messages.share_group_records import ShareGroupMemberMetadataValue
from kbroker_protocol.topic_partition import by_topic

JOINING_EPOCH = 0
LEAVING_EPOCH = -1


def admit(
    step: Step,
    group: ShareGroup,
    request: ShareGroupHeartbeatRequest,
    client_id: str,
    client_host: str,
    context: GroupContext,
) -> None:
    if request.member_epoch == JOINING_EPOCH:
        known = group.members.get(request.member_id)
        if known is None and len(group.members) >= (max_size := context.config.group_share_max_size):
            message = f"The group already has {len(group.members)} members, and group.share.max.size is {max_size}."
            raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    else:
        known = group.member(request.member_id)
        # The reply that raised its epoch may have been lost.
        if request.member_epoch not in (known.epoch, known.previous_epoch):
            message = f"The member's epoch is {known.epoch}, not {request.member_epoch}. It must join again."
            raise KafkaError(ErrorCode.FENCED_MEMBER_EPOCH, message)

    before, names = (
        known.metadata if known else ShareGroupMemberMetadataValue(rack_id=None),
        request.subscribed_topic_names,
    )
    names = before.subscribed_topic_names if names is None else sorted(set(names))
    metadata = ShareGroupMemberMetadataValue(request.rack_id or before.rack_id, client_id, client_host, names)
    if metadata != before:
        step.records.append(group.metadata_record(request.member_id, metadata))
    if known is None:
        step.events_once_stored.append(MemberJoined(group.group_id, request.member_id, client_id, client_host))
    if names != before.subscribed_topic_names:
        raise_epoch(step, group, Cause.METADATA_CHANGED if known else Cause.MEMBER_JOINED, request.member_id)
    step.arm(group.session_timer(request.member_id), context.config_of(group.group_id).share_session_timeout_ms)


def reconcile(
    step: Step, group: ShareGroup, request: ShareGroupHeartbeatRequest, context: GroupContext
) -> ShareGroupHeartbeatResponse:
    member, target = group.member(request.member_id), _target(step, group, context)
    assigned = target.by_member.get(member.member_id, frozenset())
    is_news = assigned != member.assigned
    if is_news or member.epoch != target.epoch:
        step.records.append(group.assignment_record(member, target.epoch, assigned))
    if member.epoch < target.epoch == group.generation and _is_last_behind(group, member):
        step.events_once_stored.append(RebalanceCompleted(group.group_id, group.generation, tuple(group.members)))
    interval_ms = context.config_of(group.group_id).share_heartbeat_interval_ms
    response = ShareGroupHeartbeatResponse(
        member_id=member.member_id, member_epoch=target.epoch, heartbeat_interval_ms=interval_ms
    )
    # A client names its topics again when it is in doubt, as after a lost reply.
    if is_news or request.subscribed_topic_names is not None:
        response.assignment = Assignment([TopicPartitions(*topic) for topic in by_topic(assigned)])
    return response


def remove(step: Step, group: ShareGroup, member_ids: Collection[str], cause: Cause) -> None:
    for member_id in member_ids:
        step.records += group.removal_records(member_id)
        step.cancel(group.session_timer(member_id))
        member = group.members[member_id]
        step.events_once_stored.append(
            MemberRemoved(group.group_id, member_id, member.client_id, member.client_host, cause)
        )
    raise_epoch(step, group, cause, next(iter(member_ids)))
    if len(member_ids) == len(group.members):
        step.events_once_stored.append(RebalanceCompleted(group.group_id, group.generation + 1, ()))


def raise_epoch(step: Step, group: ShareGroup, cause: Cause, member_id: str | None = None) -> None:
    step.records.append(group.epoch_record(group.generation + 1))
    if group.is_settled:
        step.events_once_stored.append(RebalanceStarted(group.group_id, cause, member_id))


def _target(step: Step, group: ShareGroup, context: GroupContext) -> Target:
    if last := group.target:
        due_ms = last.made_ms + context.config_of(group.group_id).share_assignment_interval_ms
        if last.epoch == group.generation or step.monotonic_ms < due_ms:
            return last
    topics = {name: topic for name in sorted(group.subscribed_topics()) if (topic := context.topics.find(name))}
    subscriptions = {
        member_id: {topics[name].topic_id for name in member.metadata.subscribed_topic_names if name in topics}
        for member_id, member in group.members.items()
    }
    previous = last.by_member if last else {member_id: member.assigned for member_id, member in group.members.items()}
    counts = {topic.topic_id: topic.partition_count for topic in topics.values()}
    group.target = Target(group.generation, step.monotonic_ms, assign(subscriptions, counts, previous))
    return group.target


def _is_last_behind(group: ShareGroup, member: Member) -> bool:
    return all(other.epoch == group.generation for other in group.members.values() if other is not member)
