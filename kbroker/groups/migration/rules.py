"""What the shard, and the classic protocol's commands, ask of a consumer group that may have classic members."""

from collections.abc import Collection

from kbroker.groups.classic.commands import ClassicHost
from kbroker.groups.classic.joining import Join
from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.rules import ConsumerRules
from kbroker.groups.epochs.member import MemberState
from kbroker.groups.epochs.membership import announce_removal
from kbroker.groups.events import Cause
from kbroker.groups.migration import classic_members, downgrade, joining
from kbroker.groups.shard import Then
from kbroker.groups.step import Step, Ticket, Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest


class MixedRules(ConsumerRules, ClassicHost[ConsumerGroup]):
    def join(self, step: Step, group: ConsumerGroup, command: Join) -> Then[Ticket] | Ticket:
        return joining.join(step, group, command, self.context)

    def sync(self, step: Step, group: ConsumerGroup, request: SyncGroupRequest) -> Ticket:
        return classic_members.sync(step, group, request, self.context)

    def heartbeat(self, step: Step, group: ConsumerGroup, request: HeartbeatRequest) -> Then[ErrorCode] | ErrorCode:
        return classic_members.heartbeat(step, group, request, self.context)

    def resume(self, step: Step, group: ConsumerGroup) -> None:
        super().resume(step, group)
        group.told_to_rejoin.clear()
        for member in group.members.values():
            classic_members.renew_session(step, group, member)
            if member.is_classic and member.current.state is MemberState.REVOKING and member.current.revoking:
                group.told_to_rejoin.add(member.member_id)  # its timer has just been armed

    def on_timer(self, step: Step, group: ConsumerGroup, timer: Timer) -> None:
        if timer.kind is TimerKind.SESSION or not group.members[timer.member_id].is_classic:
            super().on_timer(step, group, timer)
        else:
            cause = Cause.JOIN_TIMED_OUT if timer.member_id in group.told_to_rejoin else Cause.SYNC_TIMED_OUT
            self.remove(step, group, [timer.member_id], cause)

    def remove(self, step: Step, group: ConsumerGroup, member_ids: Collection[str], cause: Cause) -> None:
        leavers = [group.members[member_id] for member_id in member_ids]
        if downgrade.is_due(group, leavers, self.context.config):
            announce_removal(step, group, leavers, cause)
            downgrade.convert(step, group, member_ids, self)
        else:
            super().remove(step, group, member_ids, cause)

    def allow_commit(self, step: Step, group: ConsumerGroup, request: OffsetCommitRequest, version: int | None) -> None:
        """A classic member may use any version, as a transaction may, and gets the classic codes."""
        is_classic = _is_classic(group, request.member_id)
        try:
            super().allow_commit(step, group, request, None if is_classic else version)
        except KafkaError as error:
            if is_classic and error.code is ErrorCode.STALE_MEMBER_EPOCH:
                raise KafkaError(ErrorCode.ILLEGAL_GENERATION) from error
            raise

    def allow_offset_fetch(self, group: ConsumerGroup, member_id: str | None, member_epoch: int) -> None:
        if member_id and _is_classic(group, member_id) and group.members[member_id].current.epoch != member_epoch:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
        super().allow_offset_fetch(group, member_id, member_epoch)


def _is_classic(group: ConsumerGroup, member_id: str) -> bool:
    return member_id in group.members and group.members[member_id].is_classic
