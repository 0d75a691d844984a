"""What the shard asks of a consumer group."""

from collections.abc import Collection

from kbroker.groups.consumer import membership
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.subscribing import hash_topics, matcher
from kbroker.groups.epochs.rules import EpochRules
from kbroker.groups.events import Cause
from kbroker.groups.records import GroupRecord
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import consumer_group_records
from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupMetadataKey,
    ConsumerGroupTargetAssignmentMetadataKey,
)
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.topic_partition import TopicIdPartition


class ConsumerRules(EpochRules[ConsumerGroup]):
    RECORDS = consumer_group_records
    GROUP_KEY = ConsumerGroupMetadataKey

    def new_group(self, group_id: str) -> ConsumerGroup:
        return ConsumerGroup(group_id, offered_assignors=self.context.config.group_consumer_assignors)

    def apply(self, group: ConsumerGroup, record: GroupRecord) -> None:
        group.apply(record)

    def resume(self, step: Step, group: ConsumerGroup) -> None:
        super().resume(step, group)
        group.matched_until_ms.clear()
        if hash_topics(group.subscriptions, group.matches, self.context.topics) != group.topics_hash:
            group.outdated.add("")

    def session_timeout_ms(self, group: ConsumerGroup) -> int:
        return self.context.config_of(group.group_id).consumer_session_timeout_ms

    def remove(self, step: Step, group: ConsumerGroup, member_ids: Collection[str], cause: Cause) -> None:
        leavers = [group.members[member_id] for member_id in member_ids]
        membership.remove(step, group, leavers, cause, self.context.topics)

    def unit_of(self, group: ConsumerGroup, topic_name: str, index: int) -> TopicIdPartition | None:
        topic = self.context.topics.find(topic_name)
        return TopicIdPartition(topic.topic_id, index) if topic else None

    def on_topic_changed(self, step: Step, group: ConsumerGroup, name: str) -> None:
        """The next heartbeat acts on it, since only a member's own rights say what its expression may match."""
        if any(name in subscription.names for subscription in group.subscriptions):
            group.outdated.add("")
        group.outdated.update(regex for regex in group.matches if matcher(regex)(name))

    def leave(self, step: Step, group: ConsumerGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        outcomes, found = [], []
        for leaver in leavers:
            # An admin tool removes a static member by its instance id alone.
            member = None if leaver.member_id else group.static_members.get(leaver.group_instance_id or "")
            try:
                member = member or group.identify(leaver.member_id, leaver.group_instance_id)
                found.append(member.member_id)
                outcomes.append(ErrorCode.NONE)
            except KafkaError as error:
                outcomes.append(error.code)
        if found:
            self.remove(step, group, dict.fromkeys(found), Cause.MEMBER_LEFT)
        return outcomes

    def erase(self, step: Step, group: ConsumerGroup) -> None:
        step.records.append(GroupRecord(ConsumerGroupTargetAssignmentMetadataKey(group.group_id), None))
        step.records.append(GroupRecord(ConsumerGroupMetadataKey(group.group_id), None))
