"""Turns a live classic group into a consumer group, as its first consumer member joins.

The classic members go on in their generation, and keep whatever they may still be reading.
"""

from collections import Counter
from functools import partial

from kbroker.config import BrokerConfig
from kbroker.groups.classic.group import ClassicGroup, GroupState
from kbroker.groups.classic.group import Member as ClassicMember
from kbroker.groups.classic.rebalance import answer_join, answer_sync, join_refusal
from kbroker.groups.consumer import commands, membership
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member, subscription_in
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.consumer.subscribing import hash_topics
from kbroker.groups.deletion import is_empty
from kbroker.groups.epochs.group import FIRST_EPOCH
from kbroker.groups.epochs.member import JOINING_EPOCH, CurrentAssignment, MemberState
from kbroker.groups.events import GroupConverted
from kbroker.groups.group import CONSUMER_PROTOCOL, KnownTopics
from kbroker.groups.migration import embedded
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import Step, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError, MalformedRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatResponse
from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupMemberMetadataValue,
    ConsumerGroupMetadataValue,
)
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolAssignment, ConsumerProtocolSubscription
from kbroker_protocol.messages.group_records import GroupMetadataKey
from kbroker_protocol.messages.sync_group import SyncGroupResponse
from kbroker_protocol.topic_partition import TopicIdPartition


def heartbeat(
    beat: Heartbeat, shard: GroupShard, step: Step
) -> Then[ConsumerGroupHeartbeatResponse] | ConsumerGroupHeartbeatResponse:
    """ConsumerGroupHeartbeat, for a group of any kind. A join that is refused leaves a classic group as it was."""
    request, context = beat.request, shard.context
    classic = shard.groups.get(request.group_id)
    if request.member_epoch != JOINING_EPOCH or not isinstance(classic, ClassicGroup) or is_empty(classic):
        return commands.heartbeat(beat, shard, step)
    commands.check(request, context.config)
    _check_group(classic, context.config)
    group = ConsumerGroup(classic.group_id, offered_assignors=context.config.group_consumer_assignors)
    converted = _records_of(classic, group, context.topics)
    for record in converted:
        group.apply(record)
    step.events_once_stored.append(GroupConverted(group.group_id, GroupKind.CONSUMER))
    has_subscribed = membership.admit(step, group, beat, context)
    # A static member's successor raises no epoch, and must not leave a rebalance unfinished.
    has_new_epoch = any(isinstance(value, ConsumerGroupMetadataValue) for _, value in step.records)
    if not has_new_epoch and not (classic.state is GroupState.STABLE and _is_all_assigned(group, context.topics)):
        step.records.append(group.epoch_record(group.generation + 1))
    step.records[:0] = [GroupRecord(GroupMetadataKey(classic.group_id), None), *converted]
    step.timers.clear()  # they are the classic group's until the records are stored
    step.once_applied[group.group_id] = partial(_hand_over, step, shard, classic)
    return Then(partial(commands.assign_and_reconcile, request, has_subscribed))


def _check_group(classic: ClassicGroup, config: BrokerConfig) -> None:
    if not (policy := config.group_consumer_migration_policy).allows_upgrade:
        raise _refusal(classic, f"group.consumer.migration.policy is {policy}")
    if classic.protocol_type != CONSUMER_PROTOCOL:
        raise _refusal(classic, "its members are not consumers")
    if len(classic.members) > config.group_consumer_max_size:
        raise _refusal(classic, f"group.consumer.max.size is {config.group_consumer_max_size}")


def _refusal(classic: ClassicGroup, cause: str) -> KafkaError:
    message = (
        f"Group {classic.group_id} has members that use group.protocol=classic, and cannot be upgraded, since {cause}. "
        "Stop those members first; the group keeps its offsets."
    )
    return KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def _records_of(classic: ClassicGroup, group: ConsumerGroup, topics: KnownTopics) -> list[GroupRecord]:
    epoch = max(classic.generation, FIRST_EPOCH)
    members = _members_of(classic, epoch, topics)
    return [
        *(group.metadata_record(member.member_id, member.metadata) for member in members),
        group.epoch_record(epoch, hash_topics((subscription_in(member.metadata) for member in members), {}, topics)),
        *(group.target_record(member.member_id, member.target) for member in members),
        group.assignment_record(epoch, 0),
        *(group.current_record(member.member_id, member.current) for member in members),
    ]


def _members_of(classic: ClassicGroup, epoch: int, topics: KnownTopics) -> list[Member]:
    try:
        subscriptions = {name: _subscription_of(classic, member) for name, member in classic.members.items()}
        targets = {name: _assignment_of(classic, member, topics) for name, member in classic.members.items()}
    except MalformedRequest:
        raise _refusal(classic, "a member's subscription or assignment cannot be read") from None
    holder_counts = Counter(partition for target in targets.values() for partition in target)
    if max(holder_counts.values(), default=1) > 1:
        raise _refusal(classic, "its assignor gives one partition to several members")
    members, held = [], set(holder_counts)
    for member_id, subscription in subscriptions.items():
        # A cooperative member reads what it owned at its last join until it joins again, whatever it was assigned.
        revoking = embedded.existing(subscription.owned_partitions, topics) - held
        held |= revoking
        state, target = MemberState.REVOKING if revoking else MemberState.STABLE, targets[member_id]
        current = CurrentAssignment(epoch, epoch, state, dict.fromkeys(target, epoch), dict.fromkeys(revoking, epoch))
        members.append(Member(member_id, _metadata_of(classic.members[member_id], subscription), target, current))
    return members


def _subscription_of(classic: ClassicGroup, member: ClassicMember) -> ConsumerProtocolSubscription:
    """During a rebalance, the group may have no protocol yet, or one that a newcomer does not speak."""
    favourite = next(iter(member.protocols.values()))
    return embedded.read(ConsumerProtocolSubscription, member.protocols.get(classic.protocol_name or "", favourite))


def _assignment_of(classic: ClassicGroup, member: ClassicMember, topics: KnownTopics) -> frozenset[TopicIdPartition]:
    if not member.assignment:
        return frozenset()
    assignment = embedded.read(ConsumerProtocolAssignment, member.assignment)
    if assignment.user_data:
        raise _refusal(classic, f"its assignor, {classic.protocol_name}, sends data of its own, which would be lost")
    return embedded.existing(assignment.assigned_partitions, topics)


def _metadata_of(member: ClassicMember, subscription: ConsumerProtocolSubscription) -> ConsumerGroupMemberMetadataValue:
    return ConsumerGroupMemberMetadataValue(
        instance_id=member.instance_id,
        rack_id=subscription.rack_id or None,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=sorted(set(subscription.topics)),
        rebalance_timeout_ms=member.rebalance_timeout_ms,
        server_assignor=None,
        classic_member_metadata=embedded.stored_form(member),
    )


def _is_all_assigned(group: ConsumerGroup, topics: KnownTopics) -> bool:
    subscribed = filter(None, map(topics.find, group.subscribed_topics()))
    wanted = {TopicIdPartition(topic.topic_id, index) for topic in subscribed for index in range(topic.partition_count)}
    return wanted.issubset(partition for member in group.members.values() for partition in member.target)


def _hand_over(step: Step, shard: GroupShard, classic: ClassicGroup, group: ConsumerGroup) -> None:
    """Those who wait for the classic rebalance are told to join again."""
    for member in classic.members.values():
        answer_join(step, member, join_refusal(ErrorCode.REBALANCE_IN_PROGRESS, member.member_id))
        answer_sync(step, classic, member, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
    for member_id in (*classic.members, *classic.pending_ids):
        step.cancel(classic.timer(TimerKind.SESSION, member_id))
    step.cancel(classic.timer(TimerKind.JOIN_PHASE))
    step.cancel(classic.timer(TimerKind.SYNC_PHASE))
    shard.rules_of(group.KIND).resume(step, group)
