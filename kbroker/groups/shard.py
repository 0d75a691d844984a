"""The groups and offsets of one partition of `__consumer_offsets`: finds the group that a command is for.

Live traffic and start-up both pass their records through `apply`, so a replay of the log gives every offset, and
every group as it was when last stored. A group id belongs to one kind of group at a time.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from kbroker.groups import deletion
from kbroker.groups.classic import joining, membership
from kbroker.groups.classic.group import ClassicGroup
from kbroker.groups.committing import write_offsets
from kbroker.groups.events import OffsetsCommitted, PartitionOffset
from kbroker.groups.group import Group, GroupRules, GroupT, Surroundings, wrong_kind
from kbroker.groups.offsets import CommittedOffsets, OffsetKey
from kbroker.groups.records import KIND_OF_RECORD_TYPE, GroupKind, GroupRecord, group_id_in
from kbroker.groups.step import Producer, Step, Ticket, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from kbroker_protocol.topic_partition import TopicPartition

_GROUP_ID_NOT_FOUND_SINCE = 9


class GroupShard:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self._rules: dict[GroupKind, GroupRules[Any]] = {}
        self.groups: dict[str, Group] = {}
        self.offsets = CommittedOffsets()

    def apply(self, record: GroupRecord, producer: Producer | None = None) -> None:
        match record:
            case OffsetCommitKey(group_id, topic, partition), OffsetCommitValue() as offset:
                self._find_or_create(group_id)
                if producer is None:
                    self.offsets.put(OffsetKey(group_id, topic, partition), offset)
                else:
                    self.offsets.put_pending(OffsetKey(group_id, topic, partition), offset, producer.id)
            case OffsetCommitKey(group_id, topic, partition), None:
                self.offsets.delete(OffsetKey(group_id, topic, partition))
            case _:
                self._apply_to_group(record)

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
        lost, step.records, step.events_once_stored = step.records, [], []
        for ticket, response in step.replies.items():
            if response.error_code == ErrorCode.NONE:
                step.replies[ticket] = type(response)(error_code=ErrorCode.NOT_COORDINATOR)
        for group_id in dict.fromkeys(group_id_in(key) for key, _ in lost if not isinstance(key, OffsetCommitKey)):
            if group := self.groups.get(group_id):
                self.rules_of(group.KIND).abandon(step, group)
            else:
                step.timers = {timer: due_ms for timer, due_ms in step.timers.items() if timer.group_id != group_id}

    def make_way_for_join(self, step: Step, request: JoinGroupRequest) -> None:
        """An empty consumer group gives up its id, and keeps its offsets. This is stored before the join is run."""
        self._check_join(request)
        group = self.groups.get(request.group_id)
        if group is not None and group.KIND is GroupKind.CONSUMER and not group.members and not request.member_id:
            self.rules_of(group.KIND).erase(step, group)

    def join(self, step: Step, command: joining.Join, ticket: Ticket) -> None:
        request = command.request
        self._check_join(request)
        group = self.groups.get(request.group_id) if request.member_id else self._find_or_create(request.group_id)
        if group is None or (request.member_id and group.KIND is GroupKind.CONSUMER and not group.members):
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        if not isinstance(group, ClassicGroup):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, f"{group.group_id} is a {group.KIND} group")
        joining.join(step, group, command, ticket, self.surroundings.config)

    def sync(self, step: Step, request: SyncGroupRequest, ticket: Ticket) -> None:
        membership.sync(step, self._group_of_member(request.group_id), request, ticket)

    def heartbeat(self, step: Step, request: HeartbeatRequest) -> ErrorCode:
        return membership.heartbeat(step, self._group_of_member(request.group_id), request)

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
        outcomes = write_offsets(step, request, topic_ids, self.surroundings.config.offset_metadata_max_bytes)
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
        group = self._group_to_commit_in(request, ErrorCode.ILLEGAL_GENERATION)
        self.rules_of(group.KIND).allow_commit(step, group, request, None)
        step.producer = producer
        return write_offsets(step, request, topic_ids, self.surroundings.config.offset_metadata_max_bytes)

    def complete_transaction(self, step: Step, producer_id: int, committed: bool) -> None:
        """Follows the producer's marker into the log."""
        by_group: dict[str, list[PartitionOffset]] = {}
        for key, value in self.offsets.complete(producer_id, committed):
            by_group.setdefault(key.group_id, []).append(PartitionOffset(key.topic, key.partition, value.offset))
        step.events += [OffsetsCommitted(group_id, tuple(moved), None) for group_id, moved in by_group.items()]

    def allow_offset_fetch(self, group_id: str, member_id: str | None, member_epoch: int) -> None:
        if group := self.groups.get(group_id):
            self.rules_of(group.KIND).allow_offset_fetch(group, member_id, member_epoch)

    def force_rebalance(self, step: Step, group_id: str) -> None:
        if (group := self.get(group_id)).members:
            self.rules_of(group.KIND).force_rebalance(step, group)

    def dismiss_members(self, step: Step, group_id: str) -> None:
        if (group := self.get(group_id)).members:
            self.rules_of(group.KIND).dismiss_members(step, group)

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

    def rules_of(self, kind: GroupKind) -> GroupRules[Any]:
        if kind not in self._rules:
            self._rules[kind] = import_module(f"kbroker.groups.{kind}.rules").Rules(self.surroundings)
        return self._rules[kind]

    def _apply_to_group(self, record: GroupRecord) -> None:
        kind, group_id = KIND_OF_RECORD_TYPE[record.key.RECORD_TYPE], group_id_in(record.key)
        rules, group = self.rules_of(kind), self.groups.get(group_id)
        if group is None or group.KIND is not kind:
            if record.value is None:
                return
            # In a compacted log, an offset may have come first and made a classic group.
            group = self.groups[group_id] = rules.new_group(group_id)
        if record.value is not None or not isinstance(record.key, rules.GROUP_KEY):
            rules.apply(group, record)
        elif self.offsets.holds_any_of(group_id):
            self.groups[group_id] = ClassicGroup(group_id)
        else:
            del self.groups[group_id]

    def _check_join(self, request: JoinGroupRequest) -> None:
        require_group_id(request.group_id)
        config = self.surroundings.config
        shortest_ms, longest_ms = config.group_min_session_timeout_ms, config.group_max_session_timeout_ms
        if not shortest_ms <= request.session_timeout_ms <= longest_ms:
            raise KafkaError(
                ErrorCode.INVALID_SESSION_TIMEOUT,
                f"session.timeout.ms is {request.session_timeout_ms}; the broker allows "
                f"{shortest_ms} (group.min.session.timeout.ms) to {longest_ms} (group.max.session.timeout.ms)",
            )

    def _group_to_commit_in(self, request: OffsetCommitRequest, code_if_missing: ErrorCode) -> Group:
        if request.generation_id_or_member_epoch >= 0 and request.group_id not in self.groups:
            raise KafkaError(code_if_missing)
        return self._find_or_create(request.group_id)

    def _find_or_create(self, group_id: str) -> Group:
        if group_id not in self.groups:
            self.groups[group_id] = ClassicGroup(group_id)
        return self.groups[group_id]

    def _group_of_member(self, group_id: str) -> ClassicGroup:
        require_group_id(group_id)
        group = self.groups.get(group_id)
        if not isinstance(group, ClassicGroup):
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        return group


def require_group_id(group_id: str) -> None:
    """Offsets may be kept under an empty group id, as old clients did by default, but nobody may join it."""
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID, "the group id is empty; set group.id")
