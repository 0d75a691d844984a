"""The second step of a heartbeat: a new target for every member, if the group has changed since the last."""

from kbroker.groups.consumer.assignors import ASSIGNORS, Pool
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member, Subscription
from kbroker.groups.epochs.assigning import is_due, store_targets
from kbroker.groups.group import GroupContext, KnownTopics
from kbroker.groups.step import Step


def assign(step: Step, group: ConsumerGroup, context: GroupContext) -> None:
    if is_due(step, group, context.config_of(group.group_id).consumer_assignment_interval_ms):
        store_targets(step, group, ASSIGNORS[group.protocol_name](_pools(group, context.topics)))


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
