"""The groups and offsets of one partition of `__consumer_offsets`: finds the group that a command is for.

Live traffic and start-up both pass their records through `apply`, so a replay of the log gives every offset, and
every group as it was when last stable or empty.
"""

from collections.abc import Mapping

from kbroker.groups import deletion
from kbroker.groups.classic import joining, membership, rebalance
from kbroker.groups.classic.group import ClassicGroup
from kbroker.groups.committing import write_offsets
from kbroker.groups.events import Cause, OffsetsCommitted, PartitionOffset
from kbroker.groups.limits import GroupLimits
from kbroker.groups.offsets import CommittedOffsets, OffsetKey
from kbroker.groups.records import GroupRecord
from kbroker.groups.step import Producer, Step, Ticket, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    OffsetCommitKey,
    OffsetCommitValue,
)
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest

_GROUP_ID_NOT_FOUND_SINCE = 9


class GroupShard:
    def __init__(self, limits: GroupLimits) -> None:
        self._limits = limits
        self.groups: dict[str, ClassicGroup] = {}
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
            case GroupMetadataKey(group=group_id), GroupMetadataValue() as metadata:
                self._find_or_create(group_id).apply(metadata)
            case GroupMetadataKey(group=group_id), None:
                self.groups.pop(group_id, None)

    def resume(self, step: Step) -> None:
        """Follows the replay of the log."""
        for group in self.groups.values():
            rebalance.resume(step, group, self._limits)

    def on_timer(self, step: Step, timer: Timer) -> None:
        rebalance.on_timer(step, self.groups[timer.group_id], timer, self._limits)

    def abandon(self, step: Step) -> None:
        """Rewrites a step whose records could not be stored: nothing is acknowledged, and its group starts over."""
        lost, step.records, step.events_once_stored = step.records, [], []
        for ticket, response in step.replies.items():
            if response.error_code == ErrorCode.NONE:
                step.replies[ticket] = type(response)(error_code=ErrorCode.NOT_COORDINATOR)
        for key, _ in lost:
            if isinstance(key, GroupMetadataKey) and self.groups[key.group].members:
                rebalance.rebalance(step, self.groups[key.group], Cause.WRITE_FAILED)

    def join(self, step: Step, command: joining.Join, ticket: Ticket) -> None:
        request, limits = command.request, self._limits
        require_group_id(request.group_id)
        if not limits.min_session_timeout_ms <= request.session_timeout_ms <= limits.max_session_timeout_ms:
            raise KafkaError(
                ErrorCode.INVALID_SESSION_TIMEOUT,
                f"session.timeout.ms is {request.session_timeout_ms}; the broker allows "
                f"{limits.min_session_timeout_ms} (group.min.session.timeout.ms) to "
                f"{limits.max_session_timeout_ms} (group.max.session.timeout.ms)",
            )
        if request.member_id:
            joining.join(step, self._group_of_member(request.group_id), command, ticket, limits)
        else:
            joining.join(step, self._find_or_create(request.group_id), command, ticket, limits)

    def sync(self, step: Step, request: SyncGroupRequest, ticket: Ticket) -> None:
        membership.sync(step, self._group_of_member(request.group_id), request, ticket)

    def heartbeat(self, step: Step, request: HeartbeatRequest) -> ErrorCode:
        return membership.heartbeat(step, self._group_of_member(request.group_id), request)

    def leave(self, step: Step, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        require_group_id(group_id)
        if group_id not in self.groups:
            return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
        return membership.leave(step, self.groups[group_id], leavers)

    def commit(
        self, step: Step, request: OffsetCommitRequest, version: int, topic_ids: Mapping[str, bytes]
    ) -> list[ErrorCode]:
        """The outcome for each partition, in the order of the request. All of them must exist."""
        is_recent = version >= _GROUP_ID_NOT_FOUND_SINCE
        code_if_missing = ErrorCode.GROUP_ID_NOT_FOUND if is_recent else ErrorCode.ILLEGAL_GENERATION
        group = self._group_to_commit_in(request, code_if_missing)
        generation = request.generation_id_or_member_epoch
        membership.allow_commit(step, group, request.member_id, request.group_instance_id, generation)
        outcomes = write_offsets(step, request, topic_ids, self._limits.offset_metadata_max_bytes)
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
        generation = request.generation_id_or_member_epoch
        membership.allow_transactional_commit(group, request.member_id, request.group_instance_id, generation)
        step.producer = producer
        return write_offsets(step, request, topic_ids, self._limits.offset_metadata_max_bytes)

    def complete_transaction(self, step: Step, producer_id: int, committed: bool) -> None:
        """Follows the producer's marker into the log."""
        by_group: dict[str, list[PartitionOffset]] = {}
        for key, value in self.offsets.complete(producer_id, committed):
            by_group.setdefault(key.group_id, []).append(PartitionOffset(key.topic, key.partition, value.offset))
        step.events += [OffsetsCommitted(group_id, tuple(moved), None) for group_id, moved in by_group.items()]

    def force_rebalance(self, step: Step, group_id: str) -> None:
        if (group := self.get(group_id)).members:
            rebalance.rebalance(step, group, Cause.FORCED)

    def delete_group(self, step: Step, group_id: str) -> None:
        deletion.delete_group(step, self.get(group_id), self.offsets)

    def delete_offsets(self, step: Step, group_id: str, keys: list[OffsetKey]) -> list[ErrorCode]:
        require_group_id(group_id)
        return deletion.delete_offsets(step, self.get(group_id), self.offsets, keys)

    def expire(self, step: Step, retention_ms: int, age_ms: deletion.AgeOf) -> None:
        deletion.expire(step, self.groups.values(), self.offsets, retention_ms, age_ms)

    def get(self, group_id: str) -> ClassicGroup:
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} not found.")
        return self.groups[group_id]

    def _group_to_commit_in(self, request: OffsetCommitRequest, code_if_missing: ErrorCode) -> ClassicGroup:
        if request.generation_id_or_member_epoch >= 0 and request.group_id not in self.groups:
            raise KafkaError(code_if_missing)
        return self._find_or_create(request.group_id)

    def _find_or_create(self, group_id: str) -> ClassicGroup:
        if group_id not in self.groups:
            self.groups[group_id] = ClassicGroup(group_id)
        return self.groups[group_id]

    def _group_of_member(self, group_id: str) -> ClassicGroup:
        require_group_id(group_id)
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        return self.groups[group_id]


def require_group_id(group_id: str) -> None:
    """Offsets may be kept under an empty group id, as old clients did by default, but nobody may join it."""
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID, "the group id is empty; set group.id")
