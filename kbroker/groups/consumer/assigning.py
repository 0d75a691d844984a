"""The second step of a heartbeat: a new target for every member, if the group has changed since the last."""

from kbroker.groups.consumer.assignors import ASSIGNORS, Pool
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import AWAY_EPOCH, Member, Subscription
from kbroker.groups.events import Cause, RebalanceStarted
from kbroker.groups.group import GroupContext, KnownTopics
from kbroker.groups.step import Step

_SMALL_GROUP = 4


def assign(step: Step, group: ConsumerGroup, context: GroupContext) -> None:
    group.heartbeats_since_assignment += 1
    if group.generation <= group.assignment_epoch or not _is_due(step, group, context):
        return
    group.heartbeats_since_assignment = 0
    targets = ASSIGNORS[group.protocol_name](_pools(group, context.topics))
    for member_id, member in group.members.items():
        if (target := frozenset(targets.get(member_id, ()))) != member.target:
            step.records.append(group.target_record(member_id, target))
    step.records.append(group.assignment_record(group.generation, step.wall_ms))


def start_over(step: Step, group: ConsumerGroup) -> None:
    """Takes every partition away before the next assignment, which would otherwise change nothing for anyone."""
    group.draining_epoch = group.generation + 1
    step.records.append(group.epoch_record(group.draining_epoch + 1, group.topics_hash))
    step.records += [group.target_record(member_id, ()) for member_id in group.members]
    step.records.append(group.assignment_record(group.draining_epoch, 0))
    step.events_once_stored.append(RebalanceStarted(group.group_id, Cause.FORCED))


def _is_due(step: Step, group: ConsumerGroup, context: GroupContext) -> bool:
    if group.draining_epoch == group.assignment_epoch and _has_holder_to_wait_for(group):
        return False
    # An assignment costs in proportion to the group, so a large one has at most one for each round of heartbeats.
    # A crowd that joins at once is then assigned together, and not once for each member.
    if group.heartbeats_since_assignment < len(group.members) - _SMALL_GROUP:
        return False
    interval_ms = context.config_of(group.group_id).consumer_assignment_interval_ms
    return not 0 <= step.wall_ms - group.assigned_wall_ms < interval_ms


def _has_holder_to_wait_for(group: ConsumerGroup) -> bool:
    """A static member that is away cannot answer, and has no listener to tell."""
    return any(group.members[member_id].current.epoch != AWAY_EPOCH for member_id in group.holders.values())


def _pools(group: ConsumerGroup, topics: KnownTopics) -> list[Pool]:
    members_of: dict[Subscription, list[Member]] = {}
    for member in group.members.values():
        members_of.setdefault(member.subscription, []).append(member)
    cohorts = list(members_of.values())
    readers_of: dict[str, list[int]] = {}
    for number, subscription in enumerate(members_of):
        for name in group.topics_of(subscription):
            readers_of.setdefault(name, []).append(number)
    counts_of: dict[tuple[int, ...], dict[bytes, int]] = {}
    for name in sorted(readers_of):
        if topic := topics.find(name):
            counts_of.setdefault(tuple(readers_of[name]), {})[topic.topic_id] = topic.partition_count
    return [
        Pool(counts, [member for number in readers for member in cohorts[number]])
        for readers, counts in counts_of.items()
    ]
