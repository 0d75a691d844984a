"""What the shard asks of a classic group."""

from kbroker.groups.classic import membership, rebalance
from kbroker.groups.classic.group import ClassicGroup, GroupState
from kbroker.groups.events import Cause
from kbroker.groups.group import CONSUMER_PROTOCOL, Expiry, GroupRules
from kbroker.groups.records import GroupRecord
from kbroker.groups.step import Step, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import group_records
from kbroker_protocol.messages.group_records import GroupMetadataKey, GroupMetadataValue
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest


class ClassicRules(GroupRules[ClassicGroup]):
    RECORDS = group_records
    GROUP_KEY = GroupMetadataKey

    def new_group(self, group_id: str) -> ClassicGroup:
        return ClassicGroup(group_id)

    def apply(self, group: ClassicGroup, record: GroupRecord) -> None:
        if isinstance(record.value, GroupMetadataValue):
            group.apply(record.value)

    def resume(self, step: Step, group: ClassicGroup) -> None:
        rebalance.resume(step, group, self.context.config)

    def on_timer(self, step: Step, group: ClassicGroup, timer: Timer) -> None:
        rebalance.on_timer(step, group, timer, self.context.config)

    def force_rebalance(self, step: Step, group: ClassicGroup) -> None:
        rebalance.rebalance(step, group, Cause.FORCED)

    def dismiss_members(self, step: Step, group: ClassicGroup) -> None:
        membership.leave(step, group, [MemberIdentity(member_id) for member_id in group.members])

    def erase(self, step: Step, group: ClassicGroup) -> None:
        for member_id in list(group.pending_ids):
            rebalance.remove_pending_member(step, group, member_id)
        step.records.append(GroupRecord(GroupMetadataKey(group.group_id), None))

    def abandon(self, step: Step, group: ClassicGroup) -> None:
        """The group has already changed, so it starts over."""
        if group.members:
            rebalance.rebalance(step, group, Cause.WRITE_FAILED)

    def leave(self, step: Step, group: ClassicGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        return membership.leave(step, group, leavers)

    def allow_commit(self, step: Step, group: ClassicGroup, request: OffsetCommitRequest, version: int | None) -> None:
        sender = request.member_id, request.group_instance_id, request.generation_id_or_member_epoch
        if version is None:
            membership.allow_transactional_commit(group, *sender)
        else:
            membership.allow_commit(step, group, *sender)

    def allow_offset_delete(self, group: ClassicGroup) -> None:
        if group.state is not GroupState.EMPTY and group.protocol_type != CONSUMER_PROTOCOL:
            raise KafkaError(ErrorCode.NON_EMPTY_GROUP)

    def expiry(self, group: ClassicGroup) -> Expiry | None:
        if group.state is GroupState.EMPTY:
            # A group that has had members is given the whole time from when the last one left.
            left_wall_ms = None if group.protocol_type is None else group.state_changed_wall_ms
            return Expiry(left_wall_ms, ends_with_its_offsets=not group.pending_ids)
        knows_what_it_reads = group.state is GroupState.STABLE and group.protocol_type == CONSUMER_PROTOCOL
        return Expiry(None, ends_with_its_offsets=False) if knows_what_it_reads else None
