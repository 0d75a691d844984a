"""What the shard asks of a group with epochs."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any, TypeVar

from kbroker.groups.committing import has_room_for_metadata
from kbroker.groups.epochs import assigning
from kbroker.groups.epochs.group import EpochGroup
from kbroker.groups.epochs.member import MemberState
from kbroker.groups.events import Cause
from kbroker.groups.group import Expiry, GroupRules
from kbroker.groups.step import Step, Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest

_COMMIT_HAS_EPOCH_SINCE = 9
_NO_EPOCH = -1
# Members choose the rebalance timeout, and one of zero must not make a removal that cannot be stored spin.
_MIN_RETRY_MS = 100

GroupT = TypeVar("GroupT", bound=EpochGroup[Any])


class EpochRules(GroupRules[GroupT]):
    @abstractmethod
    def session_timeout_ms(self, group: GroupT) -> int: ...

    @abstractmethod
    def remove(self, step: Step, group: GroupT, member_ids: Collection[str], cause: Cause) -> None: ...

    @abstractmethod
    def unit_of(self, group: GroupT, topic_name: str, index: int) -> object:
        """What a member must hold to read this partition, if anything."""

    def resume(self, step: Step, group: GroupT) -> None:
        """Each member gets a whole session in which to find the broker again."""
        session_ms = self.session_timeout_ms(group)
        for member_id, member in group.members.items():
            step.arm(group.timer(TimerKind.SESSION, member_id), session_ms)
            if member.current.state is MemberState.REVOKING and member.current.revoking:
                timeout_ms = max(member.metadata.rebalance_timeout_ms, _MIN_RETRY_MS)
                step.arm(group.timer(TimerKind.REVOCATION, member_id), timeout_ms)
        group.draining_epoch = None

    def on_timer(self, step: Step, group: GroupT, timer: Timer) -> None:
        cause = Cause.SESSION_TIMED_OUT if timer.kind is TimerKind.SESSION else Cause.REVOCATION_TIMED_OUT
        self.remove(step, group, [timer.member_id], cause)

    def force_rebalance(self, step: Step, group: GroupT) -> None:
        assigning.start_over(step, group)

    def dismiss_members(self, step: Step, group: GroupT) -> None:
        self.remove(step, group, group.members, Cause.MEMBER_LEFT)

    def allow_commit(self, step: Step, group: GroupT, request: OffsetCommitRequest, version: int | None) -> None:
        epoch = request.generation_id_or_member_epoch
        # Consumers that assign partitions by hand, and admin tools, use a group only to keep offsets.
        if epoch < 0 and not group.members:
            return
        is_anonymous = epoch == _NO_EPOCH and not request.member_id and request.group_instance_id is None
        if version is None and is_anonymous:
            return
        current_epoch = group.member(request.member_id).current.epoch
        if version is not None and version < _COMMIT_HAS_EPOCH_SINCE:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        if epoch > current_epoch or (epoch < current_epoch and not self._held_since(group, request)):
            raise KafkaError(ErrorCode.STALE_MEMBER_EPOCH)

    def allow_offset_fetch(self, group: GroupT, member_id: str | None, member_epoch: int) -> None:
        is_anonymous = member_id is None and member_epoch < 0
        if not is_anonymous and group.member(member_id or "").current.epoch != member_epoch:
            raise KafkaError(ErrorCode.STALE_MEMBER_EPOCH)

    def allow_offset_delete(self, group: GroupT) -> None:
        """Its subscriptions are always known."""

    def expiry(self, group: GroupT) -> Expiry:
        return Expiry(None, ends_with_its_offsets=not group.members)

    def _held_since(self, group: GroupT, request: OffsetCommitRequest) -> bool:
        """A commit may cross the heartbeat that raises the epoch. It is good if nobody else had its partitions."""
        given_in = group.members[request.member_id].current.held
        epoch, max_bytes = request.generation_id_or_member_epoch, self.context.config.offset_metadata_max_bytes
        return all(
            given_in.get(self.unit_of(group, topic.name, partition.partition_index), epoch + 1) <= epoch
            for topic in request.topics
            for partition in topic.partitions
            if has_room_for_metadata(partition, max_bytes)
        )
