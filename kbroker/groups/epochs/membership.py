"""Who a heartbeat is from, and how members come and go."""

from collections.abc import Collection, Set
from typing import Any, Protocol

from msgspec.structs import replace

from kbroker.groups.epochs.group import EpochGroup, GroupState, MemberT
from kbroker.groups.epochs.member import AWAY_EPOCH, JOINING_EPOCH, UNCHANGED_TIMEOUT, EpochMember, Metadata, MetadataT
from kbroker.groups.events import (
    Cause,
    MemberJoined,
    MemberRemoved,
    RebalanceCompleted,
    RebalanceStarted,
    StaticMemberReplaced,
)
from kbroker.groups.records import GroupRecord
from kbroker.groups.shard import GroupShard
from kbroker.groups.step import Step, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError


class HeartbeatRequest(Protocol):
    group_id: str
    member_id: str
    member_epoch: int
    instance_id: str | None
    rack_id: str | None
    rebalance_timeout_ms: int


def fault_in(request: HeartbeatRequest) -> str | None:
    ids = {
        "member id": request.member_id,
        "group id": request.group_id,
        "instance id": request.instance_id,
        "rack id": request.rack_id,
    }
    for name, value in ids.items():
        if value is not None and not value.strip():
            return f"The {name} is empty."
    if request.member_epoch < AWAY_EPOCH:
        return f"{request.member_epoch} is not a member epoch."
    if request.member_epoch == AWAY_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave for a while."
    if request.member_epoch == JOINING_EPOCH and request.rebalance_timeout_ms == UNCHANGED_TIMEOUT:
        return "A member that joins must give its rebalance timeout."
    return None


def check_room(group: EpochGroup[Any], request: HeartbeatRequest, max_size: int) -> None:
    is_known = request.member_id in group.members or request.instance_id in group.static_members
    if not is_known and len(group.members) >= max_size:
        message = f"The group already has {len(group.members)} members, and group.{group.KIND}.max.size is {max_size}."
        raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)


def find_sender(group: EpochGroup[MemberT], request: HeartbeatRequest) -> MemberT | None:
    """The member that it is or succeeds, or None for a new one."""
    member_id, instance_id = request.member_id, request.instance_id
    if request.member_epoch != JOINING_EPOCH:
        return group.identify(member_id, instance_id)
    if (static := group.static_members.get(instance_id or "")) is None:
        return group.members.get(member_id)
    # A join that could not be stored whole has left its member in the joining epoch, and may be tried again.
    is_retry = static.member_id == member_id and static.current.epoch == JOINING_EPOCH
    # A classic member does not say when it stops, so its successor need not wait.
    if static.current.epoch != AWAY_EPOCH and not is_retry and not static.is_classic:
        message = f"Instance id {instance_id} is in use by member {static.member_id}; stop that one first."
        raise KafkaError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    if group.members.get(member_id, static) is not static:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Member {member_id} is in the group under another instance id.")
    return static


def check_epoch(member: EpochMember[Any, Any], epoch: int, reported: Set[Any] | None) -> None:
    """For an epoch that is not the member's.

    The reply that raised the epoch may have been lost, which is harmless if the member has nothing it should not.
    """
    current = member.current
    is_one_behind = epoch == current.previous_epoch and epoch < current.epoch
    if epoch != JOINING_EPOCH and not (is_one_behind and reported is not None and current.assigned.keys() >= reported):
        message = f"The member's epoch is {current.epoch}, not {epoch}. It must join again."
        raise KafkaError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def updated(metadata: MetadataT, request: HeartbeatRequest, **given: object) -> MetadataT:
    """A null field is unchanged."""
    given |= {"instance_id": request.instance_id, "rack_id": request.rack_id}
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT:
        given["rebalance_timeout_ms"] = request.rebalance_timeout_ms
    return replace(metadata, **{name: value for name, value in given.items() if value is not None})  # type: ignore[type-var]


def store_sender(
    step: Step, group: EpochGroup[MemberT], request: HeartbeatRequest, known: MemberT | None, metadata: Metadata
) -> None:
    """As a new member, as the successor of a static member, or with whatever has changed."""
    member_id, record = request.member_id, group.metadata_record
    if known is None:
        step.records.append(record(member_id, metadata))
        step.events_once_stored.append(
            MemberJoined(group.group_id, member_id, metadata.client_id, metadata.client_host)
        )
    elif request.instance_id is not None and (known.current.epoch == AWAY_EPOCH or known.member_id != member_id):
        inherited = known.current
        if inherited.epoch != AWAY_EPOCH:
            inherited = replace(inherited, epoch=JOINING_EPOCH, previous_epoch=JOINING_EPOCH)
        erase_member(step, group, known)
        step.records.append(record(member_id, metadata))
        step.records.append(group.target_record(member_id, known.target))
        step.records.append(group.current_record(member_id, inherited))
        replaced = StaticMemberReplaced(group.group_id, request.instance_id, known.member_id, member_id)
        step.events_once_stored.append(replaced)
    elif metadata != known.metadata:
        step.records.append(record(member_id, metadata))


def store_new_group(step: Step, group: EpochGroup[Any], shard: GroupShard) -> None:
    """Before the records of its first member. It takes the id, and the offsets, of an empty group of another kind."""
    joining, step.records = step.records, []
    if existing := shard.groups.get(group.group_id):
        shard.rules_of(existing.KIND).erase(step, existing)
    step.records += [group.epoch_record(group.generation), *joining]


def raise_epoch(
    step: Step, group: EpochGroup[Any], record: GroupRecord, cause: Cause, member_id: str | None = None
) -> None:
    """`record` holds the group's next epoch."""
    step.records.append(record)
    if group.state in (GroupState.STABLE, GroupState.EMPTY):
        step.events_once_stored.append(RebalanceStarted(group.group_id, cause, member_id))


def leave_temporarily(step: Step, group: EpochGroup[MemberT], member: MemberT) -> None:
    """A static member has stopped reading. Its successor may commit in any epoch, since nobody comes between."""
    away = replace(member.current, epoch=AWAY_EPOCH, assigned=dict.fromkeys(member.current.assigned, 0), revoking={})
    step.records.append(group.current_record(member.member_id, away))
    step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))


def remove(
    step: Step, group: EpochGroup[MemberT], leavers: Collection[MemberT], cause: Cause, epoch_record: GroupRecord
) -> None:
    for member in leavers:
        erase_member(step, group, member)
    announce_removal(step, group, leavers, cause)
    raise_epoch(step, group, epoch_record, cause, next(iter(leavers)).member_id)
    if len(leavers) == len(group.members):
        step.records.append(group.assignment_record(group.generation + 1, 0))
        step.events_once_stored.append(RebalanceCompleted(group.group_id, group.generation + 1, ()))


def announce_removal(step: Step, group: EpochGroup[MemberT], leavers: Collection[MemberT], cause: Cause) -> None:
    step.events_once_stored += [
        MemberRemoved(group.group_id, each.member_id, each.client_id, each.client_host, cause) for each in leavers
    ]


def erase_member(step: Step, group: EpochGroup[MemberT], member: MemberT) -> None:
    step.records.append(group.current_record(member.member_id, None))
    step.records.append(group.target_record(member.member_id, None))
    step.records.append(group.metadata_record(member.member_id, None))
    step.cancel(group.timer(TimerKind.SESSION, member.member_id))
    step.cancel(group.timer(TimerKind.REVOCATION, member.member_id))
