"""The groups and offsets of one partition of `__consumer_offsets`: finds the group that a command is for.

Live traffic and start-up both pass their records through `apply`, so a replay of the log gives every offset, and
every group as it was when last stable or empty.
"""

from collections.abc import Mapping

from kbroker.groups.classic import joining, membership, rebalance
from kbroker.groups.classic.group import ClassicGroup
from kbroker.groups.events import Cause, OffsetsCommitted
from kbroker.groups.limits import GroupLimits
from kbroker.groups.offsets import CommittedOffsets
from kbroker.groups.records import NO_EXPIRY, GroupRecord
from kbroker.groups.step import Step, Ticket, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    OffsetCommitKey,
    OffsetCommitValue,
)
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitRequestPartition
from kbroker_protocol.messages.sync_group import SyncGroupRequest

_GROUP_ID_NOT_FOUND_SINCE = 9
_BROKER_DECIDES = -1


class GroupShard:
    def __init__(self, limits: GroupLimits) -> None:
        self._limits = limits
        self.groups: dict[str, ClassicGroup] = {}
        self.offsets = CommittedOffsets()

    def apply(self, record: GroupRecord) -> None:
        match record:
            case OffsetCommitKey() as key, OffsetCommitValue() as offset:
                self._find_or_create(key.group)
                self.offsets.put(key, offset)
            case OffsetCommitKey() as key, None:
                self.offsets.delete(key)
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
        _require_group_id(request.group_id)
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
        _require_group_id(group_id)
        if group_id not in self.groups:
            return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
        return membership.leave(step, self.groups[group_id], leavers)

    def commit(
        self, step: Step, request: OffsetCommitRequest, version: int, topic_ids: Mapping[str, bytes]
    ) -> list[ErrorCode]:
        """The outcome for each partition, in the order of the request. All of them must exist."""
        self._allow_commit(step, request, version)
        retention_ms = request.retention_time_ms
        expire_wall_ms = NO_EXPIRY if retention_ms == _BROKER_DECIDES else _as_int64(step.wall_ms + retention_ms)
        outcomes = []
        for topic in request.topics:
            topic_id = topic_ids[topic.name]
            for partition in topic.partitions:
                if _java_length(partition.committed_metadata or "") > self._limits.offset_metadata_max_bytes:
                    outcomes.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
                    continue
                key = OffsetCommitKey(request.group_id, topic.name, partition.partition_index)
                step.records.append(GroupRecord(key, _offset_value(step, partition, topic_id, expire_wall_ms)))
                outcomes.append(ErrorCode.NONE)
        if step.records:
            step.events_once_stored.append(OffsetsCommitted(request.group_id))
        return outcomes

    def _allow_commit(self, step: Step, request: OffsetCommitRequest, version: int) -> None:
        generation = request.generation_id_or_member_epoch
        if generation >= 0 and request.group_id not in self.groups:
            is_recent = version >= _GROUP_ID_NOT_FOUND_SINCE
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND if is_recent else ErrorCode.ILLEGAL_GENERATION)
        group = self._find_or_create(request.group_id)
        membership.allow_commit(step, group, request.member_id, request.group_instance_id, generation)

    def _find_or_create(self, group_id: str) -> ClassicGroup:
        if group_id not in self.groups:
            self.groups[group_id] = ClassicGroup(group_id)
        return self.groups[group_id]

    def _group_of_member(self, group_id: str) -> ClassicGroup:
        _require_group_id(group_id)
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        return self.groups[group_id]


def _require_group_id(group_id: str) -> None:
    """Offsets may be kept under an empty group id, as old clients did by default, but nobody may join it."""
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID, "the group id is empty; set group.id")


def _offset_value(
    step: Step, partition: OffsetCommitRequestPartition, topic_id: bytes, expire_wall_ms: int
) -> OffsetCommitValue:
    return OffsetCommitValue(
        offset=partition.committed_offset,
        leader_epoch=partition.committed_leader_epoch,
        metadata=partition.committed_metadata or "",
        commit_timestamp=step.wall_ms if partition.commit_timestamp == _BROKER_DECIDES else partition.commit_timestamp,
        expire_timestamp=expire_wall_ms,
        topic_id=topic_id,
    )


def _as_int64(wall_ms: int) -> int:
    """Clients ask for the largest possible retention to mean "for ever"."""
    return min(wall_ms, 2**63 - 1)


def _java_length(text: str) -> int:
    """Despite its name, Kafka holds offset.metadata.max.bytes against UTF-16 code units."""
    return len(text.encode("utf-16-le")) // 2
