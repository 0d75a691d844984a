"""The groups and offsets of one partition of `__consumer_offsets`: finds the group that a command is for.

Live traffic and start-up both pass their records through `apply`, so a replay of the log gives every offset, and
every group as it was when last stored. A group id belongs to one kind of group at a time, and the shard
reaches a group only through the `GroupRules` of its kind.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec

from kbroker.groups import deletion
from kbroker.groups.committing import write_offsets
from kbroker.groups.events import DeletionCause, OffsetsCommitted, PartitionOffset
from kbroker.groups.group import Group, GroupContext, GroupRules, GroupT, wrong_kind
from kbroker.groups.offsets import CommittedOffsets, GroupOffsets, OffsetKey
from kbroker.groups.records import DEFAULT_KIND, KIND_OF_RECORD_TYPE, GroupKind, GroupRecord, group_id_in
from kbroker.groups.step import Step, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.producer import Producer
from kbroker_protocol.schema import ZERO_UUID
from kbroker_protocol.topic_partition import TopicPartition

_GROUP_ID_NOT_FOUND_SINCE = 9

ResultT = TypeVar("ResultT")


class Then(msgspec.Struct, Generic[ResultT], frozen=True):
    """The request goes on with this command, once the step's records are stored and applied."""

    command: "Command[ResultT]"
    topics_to_prepare: Sequence[str] = ()
    """Topics for which the group first needs something outside the shard, such as a share group's start offsets."""


Command = Callable[["GroupShard", Step], Then[ResultT] | ResultT]
"""One step of a request. It never calls the shell: it returns its result, a `Ticket` for it, or the next step."""


class GroupShard:
    def __init__(self, context: GroupContext, load_rules: Callable[[GroupKind], type[GroupRules[Any]]]) -> None:
        self.context = context
        self._load_rules = load_rules
        self._rules: dict[GroupKind, GroupRules[Any]] = {}
        self.groups: dict[str, Group] = {}
        self.offsets = CommittedOffsets()

    def apply(self, record: GroupRecord, producer: Producer | None = None) -> None:
        match record:
            case OffsetCommitKey(group_id, topic, partition), OffsetCommitValue() as offset:
                self.find_or_create(group_id)
                if producer is None:
                    self.offsets.put(OffsetKey(group_id, topic, partition), offset)
                else:
                    self.offsets.put_pending(OffsetKey(group_id, topic, partition), offset, producer.id)
            case OffsetCommitKey(group_id, topic, partition), None:
                self.offsets.delete(OffsetKey(group_id, topic, partition))
            case _:
                self._apply_to_group(record)

    def apply_step(self, step: Step) -> None:
        """Follows the storing of its records."""
        for record in step.records:
            self.apply(record, step.producer)
        for group_id, hand_over in step.once_applied.items():
            hand_over(self.groups[group_id])

    def resume(self, step: Step) -> None:
        """Follows the replay of the log."""
        for group in self.groups.values():
            self.rules_of(group.KIND).resume(step, group)

    def on_timer(self, step: Step, timer: Timer) -> None:
        group = self.groups[timer.group_id]
        self.rules_of(group.KIND).on_timer(step, group, timer)

    def on_topic_changed(self, step: Step, name: str) -> None:
        for group in self.groups.values():
            self.rules_of(group.KIND).on_topic_changed(step, group, name)

    def abandon(self, step: Step) -> None:
        """Rewrites a step whose records could not be stored: nothing is acknowledged."""
        lost, step.records, step.events_once_stored, step.once_applied = step.records, [], [], {}
        for ticket, response in step.replies.items():
            if response.error_code == ErrorCode.NONE:
                step.replies[ticket] = type(response)(error_code=ErrorCode.NOT_COORDINATOR)
        for group_id in dict.fromkeys(group_id_in(key) for key, _ in lost if not isinstance(key, OffsetCommitKey)):
            if group := self.groups.get(group_id):
                self.rules_of(group.KIND).abandon(step, group)
            else:
                step.timers = {timer: due_ms for timer, due_ms in step.timers.items() if timer.group_id != group_id}

    def leave(self, step: Step, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        require_group_id(group_id)
        if group_id not in self.groups:
            return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
        group = self.groups[group_id]
        return self.rules_of(group.KIND).leave(step, group, leavers)

    def commit(
        self, step: Step, request: OffsetCommitRequest, version: int, topic_ids: Mapping[str, bytes]
    ) -> list[ErrorCode]:
        """The outcome for each partition, in the order of the request. All of them must exist."""
        is_recent = version >= _GROUP_ID_NOT_FOUND_SINCE
        code_if_missing = ErrorCode.GROUP_ID_NOT_FOUND if is_recent else ErrorCode.ILLEGAL_GENERATION
        group = self._group_to_commit_in(request, code_if_missing)
        self.rules_of(group.KIND).allow_commit(step, group, request, version)
        outcomes = write_offsets(step, request, topic_ids, self.context.config.offset_metadata_max_bytes)
        moved = tuple(
            PartitionOffset(key.topic, key.partition, value.offset)
            for key, value in step.records
            if isinstance(key, OffsetCommitKey) and isinstance(value, OffsetCommitValue)
        )
        if moved:
            step.events_once_stored.append(OffsetsCommitted(request.group_id, moved, version))
        return outcomes

    def commit_in_transaction(
        self, step: Step, request: OffsetCommitRequest, producer: Producer, topic_ids: Mapping[str, bytes]
    ) -> list[ErrorCode]:
        """As `commit`, but the offsets are hidden until `complete_transaction`."""
        group = self._group_to_commit_in(request, ErrorCode.GROUP_ID_NOT_FOUND)
        self.rules_of(group.KIND).allow_commit(step, group, request, None)
        step.producer = producer
        return write_offsets(step, request, topic_ids, self.context.config.offset_metadata_max_bytes)

    def complete_transaction(self, step: Step, producer_id: int, committed: bool) -> None:
        """Follows the producer's marker into the log."""
        by_group: dict[str, list[PartitionOffset]] = {}
        for key, value in self.offsets.complete(producer_id, committed):
            by_group.setdefault(key.group_id, []).append(PartitionOffset(key.topic, key.partition, value.offset))
        step.events += [OffsetsCommitted(group_id, tuple(moved), None) for group_id, moved in by_group.items()]

    def offsets_of(self, group_id: str, member_id: str | None, member_epoch: int) -> GroupOffsets:
        if group := self.groups.get(group_id):
            self.rules_of(group.KIND).allow_offset_fetch(group, member_id, member_epoch)
        return self.offsets.of_group(group_id)

    def force_rebalance(self, step: Step, group_id: str) -> None:
        if (group := self.get(group_id)).members:
            self.rules_of(group.KIND).force_rebalance(step, group)

    def dismiss_members(self, step: Step, group_id: str) -> None:
        if (group := self.get(group_id)).members:
            self.rules_of(group.KIND).dismiss_members(step, group)

    def dismiss_member(self, step: Step, group_id: str, member_id: str) -> None:
        if group := self.groups.get(group_id):
            self.rules_of(group.KIND).dismiss_member(step, group, member_id)

    def delete_group(self, step: Step, group_id: str) -> None:
        group = self.get(group_id)
        deletion.delete_group(step, group, self.rules_of(group.KIND), self.offsets)

    def delete_offsets(self, step: Step, group_id: str, partitions: list[TopicPartition]) -> list[ErrorCode]:
        require_group_id(group_id)
        group = self.get(group_id)
        self.rules_of(group.KIND).allow_offset_delete(group)
        return deletion.delete_offsets(step, group, self.offsets, partitions)

    def expire(self, step: Step, retention_ms: int, age_ms: deletion.AgeOf) -> None:
        groups = [(group, self.rules_of(group.KIND)) for group in self.groups.values()]
        deletion.expire(step, groups, self.offsets, retention_ms, age_ms)

    def drop_orphaned_offsets(self, step: Step, topic: str | None = None) -> None:
        """Those of deleted topics. A topic is gone whether or not this is stored."""
        held = chain(self.offsets if topic is None else self.offsets.items_in(topic), self.offsets.pending())
        orphans = [key for key, value in held if self._is_orphaned(key, value)]
        deletion.drop_offsets(step, orphans, DeletionCause.TOPIC_DELETED)
        step.is_best_effort = True

    def get(self, group_id: str) -> Group:
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} not found.")
        return self.groups[group_id]

    def get_as(self, group_type: type[GroupT], group_id: str) -> GroupT:
        """Raises KafkaError(GROUP_ID_NOT_FOUND) if it is missing or of another kind."""
        group = self.get(group_id)
        if not isinstance(group, group_type):
            raise wrong_kind(group_id, group_type.KIND)
        return group

    def find_or_create(self, group_id: str) -> Group:
        if group_id not in self.groups:
            self.groups[group_id] = self.rules_of(DEFAULT_KIND).new_group(group_id)
        return self.groups[group_id]

    def rules_of(self, kind: GroupKind) -> GroupRules[Any]:
        if kind not in self._rules:
            self._rules[kind] = self._load_rules(kind)(self.context)
        return self._rules[kind]

    def _apply_to_group(self, record: GroupRecord) -> None:
        kind, group_id = KIND_OF_RECORD_TYPE[record.key.RECORD_TYPE], group_id_in(record.key)
        rules, group = self.rules_of(kind), self.groups.get(group_id)
        if group is None or group.KIND is not kind:
            if record.value is None:
                return
            # In a compacted log, an offset may have come first and made a group of the default kind.
            group = self.groups[group_id] = rules.new_group(group_id)
        if record.value is not None or not isinstance(record.key, rules.GROUP_KEY):
            rules.apply(group, record)
        elif self.offsets.holds_any_of(group_id):
            self.groups[group_id] = self.rules_of(DEFAULT_KIND).new_group(group_id)
        else:
            del self.groups[group_id]

    def _group_to_commit_in(self, request: OffsetCommitRequest, code_if_missing: ErrorCode) -> Group:
        if request.generation_id_or_member_epoch >= 0 and request.group_id not in self.groups:
            raise KafkaError(code_if_missing)
        return self.find_or_create(request.group_id)

    def _is_orphaned(self, key: OffsetKey, value: OffsetCommitValue) -> bool:
        topic = self.context.topics.find(key.topic)
        return topic is None or value.topic_id not in (topic.topic_id, ZERO_UUID)


def require_group_id(group_id: str) -> None:
    """Offsets may be kept under an empty group id, as old clients did by default, but nobody may join it."""
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID, "the group id is empty; set group.id")
