"""What the shard asks of a consumer group."""

from kbroker.groups.committing import has_room_for_metadata
from kbroker.groups.consumer import assigning, membership
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import Member, MemberState
from kbroker.groups.consumer.subscribing import hash_topics, matcher
from kbroker.groups.events import Cause
from kbroker.groups.group import Expiry, GroupRules
from kbroker.groups.records import GroupRecord
from kbroker.groups.step import Step, Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import consumer_group_records
from kbroker_protocol.messages.consumer_group_records import (
    ConsumerGroupMetadataKey,
    ConsumerGroupTargetAssignmentMetadataKey,
)
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.topic_partition import TopicIdPartition

_COMMIT_HAS_EPOCH_SINCE = 9
_NO_EPOCH = -1
# Members choose the rebalance timeout, and one of zero must not make a removal that cannot be stored spin.
_MIN_RETRY_MS = 100


class ConsumerRules(GroupRules[ConsumerGroup]):
    RECORDS = consumer_group_records
    GROUP_KEY = ConsumerGroupMetadataKey

    def new_group(self, group_id: str) -> ConsumerGroup:
        return ConsumerGroup(group_id, self.context.config.group_consumer_assignors)

    def apply(self, group: ConsumerGroup, record: GroupRecord) -> None:
        group.apply(record)

    def resume(self, step: Step, group: ConsumerGroup) -> None:
        """Each member gets a whole session in which to find the broker again."""
        session_ms = self.context.config_of(group.group_id).consumer_session_timeout_ms
        for member_id, member in group.members.items():
            step.arm(group.timer(TimerKind.SESSION, member_id), session_ms)
            if member.current.state is MemberState.REVOKING and member.current.revoking:
                timeout_ms = max(member.metadata.rebalance_timeout_ms, _MIN_RETRY_MS)
                step.arm(group.timer(TimerKind.REVOCATION, member_id), timeout_ms)
        group.matched_until_ms.clear()
        group.draining_epoch = None
        if hash_topics(group.subscriptions, group.matches, self.context.topics) != group.topics_hash:
            group.outdated.add("")

    def on_timer(self, step: Step, group: ConsumerGroup, timer: Timer) -> None:
        cause = Cause.SESSION_TIMED_OUT if timer.kind is TimerKind.SESSION else Cause.REVOCATION_TIMED_OUT
        membership.remove(step, group, [group.members[timer.member_id]], cause, self.context.topics)

    def on_topic_changed(self, step: Step, group: ConsumerGroup, name: str) -> None:
        """The next heartbeat acts on it, since only a member's own rights say what its expression may match."""
        if any(name in subscription.names for subscription in group.subscriptions):
            group.outdated.add("")
        group.outdated.update(regex for regex in group.matches if matcher(regex)(name))

    def force_rebalance(self, step: Step, group: ConsumerGroup) -> None:
        assigning.start_over(step, group)

    def dismiss_members(self, step: Step, group: ConsumerGroup) -> None:
        membership.remove(step, group, group.members.values(), Cause.MEMBER_LEFT, self.context.topics)

    def leave(self, step: Step, group: ConsumerGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        outcomes, found = [], {}
        for leaver in leavers:
            # An admin tool removes a static member by its instance id alone.
            member = None if leaver.member_id else group.static_members.get(leaver.group_instance_id or "")
            try:
                member = member or group.identify(leaver.member_id, leaver.group_instance_id)
                found[member.member_id] = member
                outcomes.append(ErrorCode.NONE)
            except KafkaError as error:
                outcomes.append(error.code)
        if found:
            membership.remove(step, group, found.values(), Cause.MEMBER_LEFT, self.context.topics)
        return outcomes

    def erase(self, step: Step, group: ConsumerGroup) -> None:
        step.records.append(GroupRecord(ConsumerGroupTargetAssignmentMetadataKey(group.group_id), None))
        step.records.append(GroupRecord(ConsumerGroupMetadataKey(group.group_id), None))

    def allow_commit(self, step: Step, group: ConsumerGroup, request: OffsetCommitRequest, version: int | None) -> None:
        epoch = request.generation_id_or_member_epoch
        # Consumers that assign partitions by hand, and admin tools, use a group only to keep offsets.
        if epoch < 0 and not group.members:
            return
        is_anonymous = epoch == _NO_EPOCH and not request.member_id and request.group_instance_id is None
        if version is None and is_anonymous:
            return
        member = group.member(request.member_id)
        if version is not None and version < _COMMIT_HAS_EPOCH_SINCE:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        if epoch > member.current.epoch or (epoch < member.current.epoch and not self._held_since(member, request)):
            # A producer knows only the classic protocol's codes.
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION if version is None else ErrorCode.STALE_MEMBER_EPOCH)

    def allow_offset_fetch(self, group: ConsumerGroup, member_id: str | None, member_epoch: int) -> None:
        is_anonymous = member_id is None and member_epoch < 0
        if not is_anonymous and group.member(member_id or "").current.epoch != member_epoch:
            raise KafkaError(ErrorCode.STALE_MEMBER_EPOCH)

    def allow_offset_delete(self, group: ConsumerGroup) -> None:
        """Its subscriptions are always known."""

    def expiry(self, group: ConsumerGroup) -> Expiry:
        return Expiry(None, ends_with_its_offsets=not group.members)

    def _held_since(self, member: Member, request: OffsetCommitRequest) -> bool:
        """A commit may cross the heartbeat that raises the epoch. It is good if nobody else had its partitions."""
        given_in = member.current.held
        epoch, max_bytes = request.generation_id_or_member_epoch, self.context.config.offset_metadata_max_bytes
        return all(
            given_in.get(TopicIdPartition(topic.topic_id, partition.partition_index), epoch + 1) <= epoch
            for asked in request.topics
            if (topic := self.context.topics.find(asked.name))
            for partition in asked.partitions
            if has_room_for_metadata(partition, max_bytes)
        )
