"""How offsets and groups come to an end: on request, with their topic, or by age.

A group's offsets are deleted before it is, in the same batch, so no offset is ever without its group.
"""

from collections.abc import Callable, Iterable
from typing import Any

from kbroker.groups.events import DeletionCause, GroupDeleted, OffsetsDeleted
from kbroker.groups.group import Expiry, Group, GroupRules
from kbroker.groups.offsets import CommittedOffsets, OffsetKey
from kbroker.groups.records import NO_EXPIRY, GroupRecord
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from kbroker_protocol.topic_partition import TopicPartition

AgeOf = Callable[[int], int]
"""From a wall time to the milliseconds since."""


def delete_group(step: Step, group: Group, rules: GroupRules[Any], offsets: CommittedOffsets) -> None:
    if not is_empty(group):
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, f"Group {group.group_id} has members; stop them first.")
    keys = [key for key, _ in (*offsets.items_of(group.group_id), *offsets.pending()) if key.group_id == group.group_id]
    drop_offsets(step, keys, DeletionCause.REQUESTED)
    _drop_group(step, group, rules, DeletionCause.REQUESTED)


def is_empty(group: Group) -> bool:
    """A classic group may be without members and still wait for some."""
    return group.is_settled and not group.members


def delete_offsets(
    step: Step, group: Group, offsets: CommittedOffsets, partitions: list[TopicPartition]
) -> list[ErrorCode]:
    """The outcome for each partition. An offset that was never committed counts as deleted."""
    in_use = group.subscribed_topics()
    keys = [OffsetKey(group.group_id, *each) for each in partitions if each.topic not in in_use]
    drop_offsets(
        step, (key for key in keys if offsets.is_committed(key) or offsets.is_pending(key)), DeletionCause.REQUESTED
    )
    return [ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if each.topic in in_use else ErrorCode.NONE for each in partitions]


def expire(
    step: Step,
    groups: Iterable[tuple[Group, GroupRules[Any]]],
    offsets: CommittedOffsets,
    retention_ms: int,
    age_ms: AgeOf,
) -> None:
    """Drops the offsets that nobody has used for the retention time, and empty groups that have none left."""
    in_transactions = {key.group_id for key, _ in offsets.pending()}
    for group, rules in groups:
        if (expiry := rules.expiry(group)) is None:
            continue
        in_use = group.subscribed_topics()
        held = list(offsets.items_of(group.group_id))
        expired = [
            key
            for key, value in held
            if key.topic not in in_use and not offsets.is_pending(key) and _is_due(expiry, value, retention_ms, age_ms)
        ]
        drop_offsets(step, expired, DeletionCause.EXPIRED)
        if expiry.ends_with_its_offsets and len(expired) == len(held) and group.group_id not in in_transactions:
            _drop_group(step, group, rules, DeletionCause.EXPIRED)


def drop_offsets(step: Step, keys: Iterable[OffsetKey], cause: DeletionCause) -> None:
    by_group: dict[str, list[TopicPartition]] = {}
    for key in dict.fromkeys(keys):
        step.records.append(GroupRecord(OffsetCommitKey(*key), None))
        by_group.setdefault(key.group_id, []).append(TopicPartition(key.topic, key.partition))
    step.events_once_stored += [OffsetsDeleted(group_id, tuple(each), cause) for group_id, each in by_group.items()]


def _drop_group(step: Step, group: Group, rules: GroupRules[Any], cause: DeletionCause) -> None:
    rules.erase(step, group)
    step.events_once_stored.append(GroupDeleted(group.group_id, cause))


def _is_due(expiry: Expiry, value: OffsetCommitValue, retention_ms: int, age_ms: AgeOf) -> bool:
    if value.expire_timestamp != NO_EXPIRY:
        return age_ms(value.commit_timestamp) >= value.expire_timestamp - value.commit_timestamp
    since_wall_ms = expiry.unused_since_wall_ms
    return age_ms(value.commit_timestamp if since_wall_ms is None else since_wall_ms) >= retention_ms
