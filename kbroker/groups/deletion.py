"""How offsets and groups come to an end: on request, with their topic, or by age.

A group's offsets are deleted before it is, in the same batch, so no offset is ever without its group.
"""

from collections.abc import Callable, Iterable

from kbroker.groups.classic.group import ClassicGroup, GroupState
from kbroker.groups.classic.rebalance import withdraw_invitation
from kbroker.groups.classic.subscriptions import CONSUMER_PROTOCOL, subscribed_topics
from kbroker.groups.events import DeletionCause, GroupDeleted, OffsetsDeleted
from kbroker.groups.offsets import CommittedOffsets, OffsetKey
from kbroker.groups.records import NO_EXPIRY, GroupRecord
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import GroupMetadataKey, OffsetCommitKey, OffsetCommitValue

AgeOf = Callable[[int], int]
"""From a wall time to the milliseconds since."""


def delete_group(step: Step, group: ClassicGroup, offsets: CommittedOffsets) -> None:
    if group.state is not GroupState.EMPTY:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, f"Group {group.group_id} has members; stop them first.")
    for member_id in list(group.invited_ids):
        withdraw_invitation(step, group, member_id)
    keys = [key for key, _ in (*offsets.items_of(group.group_id), *offsets.pending()) if key.group_id == group.group_id]
    drop_offsets(step, keys, DeletionCause.REQUESTED)
    _drop_group(step, group, DeletionCause.REQUESTED)


def delete_offsets(
    step: Step, group: ClassicGroup, offsets: CommittedOffsets, keys: list[OffsetKey]
) -> list[ErrorCode]:
    """The outcome for each key. An offset that was never committed counts as deleted."""
    if group.state is not GroupState.EMPTY and group.protocol_type != CONSUMER_PROTOCOL:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP)
    in_use = subscribed_topics(group)
    held = (key for key in keys if offsets.is_committed(key) or offsets.is_pending(key))
    drop_offsets(step, (key for key in held if key.topic not in in_use), DeletionCause.REQUESTED)
    return [ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if key.topic in in_use else ErrorCode.NONE for key in keys]


def expire(
    step: Step, groups: Iterable[ClassicGroup], offsets: CommittedOffsets, retention_ms: int, age_ms: AgeOf
) -> None:
    """Drops the offsets that nobody has used for the retention time, and empty groups that have none left."""
    in_transactions = {key.group_id for key, _ in offsets.pending()}
    for group in groups:
        if not _knows_what_it_reads(group):
            continue
        in_use = subscribed_topics(group)
        held = list(offsets.items_of(group.group_id))
        expired = [
            key
            for key, value in held
            if key.topic not in in_use and not offsets.is_pending(key) and _is_due(group, value, retention_ms, age_ms)
        ]
        drop_offsets(step, expired, DeletionCause.EXPIRED)
        is_awaited = group.invited_ids or group.group_id in in_transactions
        if group.state is GroupState.EMPTY and len(expired) == len(held) and not is_awaited:
            _drop_group(step, group, DeletionCause.EXPIRED)


def drop_offsets(step: Step, keys: Iterable[OffsetKey], cause: DeletionCause) -> None:
    by_group: dict[str, list[tuple[str, int]]] = {}
    for key in dict.fromkeys(keys):
        step.records.append(GroupRecord(OffsetCommitKey(*key), None))
        by_group.setdefault(key.group_id, []).append((key.topic, key.partition))
    step.events_once_stored += [OffsetsDeleted(group_id, tuple(each), cause) for group_id, each in by_group.items()]


def _drop_group(step: Step, group: ClassicGroup, cause: DeletionCause) -> None:
    step.records.append(GroupRecord(GroupMetadataKey(group.group_id), None))
    step.events_once_stored.append(GroupDeleted(group.group_id, cause))


def _knows_what_it_reads(group: ClassicGroup) -> bool:
    is_settled = group.state is GroupState.STABLE and group.protocol_type == CONSUMER_PROTOCOL
    return is_settled or group.state is GroupState.EMPTY


def _is_due(group: ClassicGroup, value: OffsetCommitValue, retention_ms: int, age_ms: AgeOf) -> bool:
    if value.expire_timestamp != NO_EXPIRY:
        return age_ms(value.commit_timestamp) >= value.expire_timestamp - value.commit_timestamp
    # A group that has had members is given the whole time from when the last one left.
    was_left = group.state is GroupState.EMPTY and group.protocol_type is not None
    return age_ms(group.state_changed_wall_ms if was_left else value.commit_timestamp) >= retention_ms
