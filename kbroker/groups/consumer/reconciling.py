"""The last step of a heartbeat: moves one member towards its target, and answers it.

A partition is held from when it is given until its member reports that it no longer has it, or is removed. Only a
partition that nobody holds is given.
"""

from collections.abc import Callable, Mapping

from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member, flattened
from kbroker.groups.epochs.assigning import store_current
from kbroker.groups.epochs.member import JOINING_EPOCH, UNCHANGED_TIMEOUT, CurrentAssignment, MemberState
from kbroker.groups.group import GroupContext, KnownTopics
from kbroker.groups.step import Step, TimerKind
from kbroker_protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    TopicPartitions,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic


def reconcile(
    step: Step,
    group: ConsumerGroup,
    request: ConsumerGroupHeartbeatRequest,
    has_resubscribed: bool,
    context: GroupContext,
) -> ConsumerGroupHeartbeatResponse:
    member, config = group.members[request.member_id], context.config_of(group.group_id)
    current = _next_assignment(group, member, request, has_resubscribed, context.topics)
    store_current(step, group, member, current)
    step.arm(group.timer(TimerKind.SESSION, member.member_id), config.consumer_session_timeout_ms)
    response = ConsumerGroupHeartbeatResponse(
        member_id=member.member_id,
        member_epoch=current.epoch,
        heartbeat_interval_ms=config.consumer_heartbeat_interval_ms,
    )
    if _is_full_request(request) or (current is not member.current and current.assigned != member.current.assigned):
        response.assignment = Assignment([TopicPartitions(*topic) for topic in by_topic(current.assigned)])
    return response


def _is_full_request(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A client that may have missed a reply sends every field again."""
    has_subscription = request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None
    is_whole = request.rebalance_timeout_ms != UNCHANGED_TIMEOUT and request.topic_partitions is not None
    return request.member_epoch == JOINING_EPOCH or (has_subscription and is_whole)


def _next_assignment(
    group: ConsumerGroup,
    member: Member,
    request: ConsumerGroupHeartbeatRequest,
    has_resubscribed: bool,
    topics: KnownTopics,
) -> CurrentAssignment[TopicIdPartition]:
    def still_has(partitions: Mapping[TopicIdPartition, int]) -> bool:
        reported = request.topic_partitions
        return bool(partitions) and (reported is None or not flattened(reported).isdisjoint(partitions))

    now = member.current
    stays_in_epoch = now.is_stable_in(group.assignment_epoch) or still_has(now.revoking)
    if stays_in_epoch and not has_resubscribed:
        return now
    # The target may be older than the subscription.
    wanted = set(filter(_subscription_test(group, member, topics), now.assigned if stays_in_epoch else member.target))
    kept = {partition: epoch for partition, epoch in now.assigned.items() if partition in wanted}
    lost = {partition: epoch for partition, epoch in now.assigned.items() if partition not in wanted}
    if stays_in_epoch:
        if not lost:
            return now
        lost = {**now.revoking, **lost}
    if still_has(lost):
        return CurrentAssignment(now.epoch, now.epoch, MemberState.REVOKING, kept, lost)
    if stays_in_epoch:
        return CurrentAssignment(now.epoch, now.epoch, now.state, kept)
    free = {partition for partition in wanted if group.holders.get(partition) in (None, member.member_id)}
    state = MemberState.STABLE if free == wanted else MemberState.AWAITING_RELEASE
    return CurrentAssignment(
        group.assignment_epoch, now.epoch, state, dict.fromkeys(free, group.assignment_epoch) | kept
    )


def _subscription_test(group: ConsumerGroup, member: Member, topics: KnownTopics) -> Callable[[TopicIdPartition], bool]:
    names, matches = member.subscription.names, group.matches.get(member.subscription.regex, frozenset())

    def is_subscribed(partition: TopicIdPartition) -> bool:
        topic = topics.find(partition.topic_id)
        return topic is not None and (topic.name in names or topic.name in matches)

    return is_subscribed
