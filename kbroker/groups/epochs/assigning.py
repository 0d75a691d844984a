"""When a group is assigned, and how its members' targets and assignments are stored."""

from collections.abc import Iterable, Mapping
from typing import Any

from kbroker.groups.epochs.group import EpochGroup, GroupState, MemberT
from kbroker.groups.epochs.member import AWAY_EPOCH, CurrentAssignment, MemberState
from kbroker.groups.events import Cause, RebalanceCompleted, RebalanceStarted
from kbroker.groups.step import Step, TimerKind

_SMALL_GROUP = 4


def is_due(step: Step, group: EpochGroup[Any], interval_ms: int) -> bool:
    """Whether to compute new targets. Each heartbeat asks once."""
    group.heartbeats_since_assignment += 1
    if group.generation <= group.assignment_epoch:
        return False
    if group.draining_epoch == group.assignment_epoch and _has_holder_to_wait_for(group):
        return False
    # An assignment costs in proportion to the group, so a large one has at most one for each round of heartbeats.
    # A crowd that joins at once is then assigned together, and not once for each member.
    if group.heartbeats_since_assignment < len(group.members) - _SMALL_GROUP:
        return False
    return not 0 <= step.wall_ms - group.assigned_wall_ms < interval_ms


def store_targets(step: Step, group: EpochGroup[Any], targets: Mapping[str, Iterable[Any]]) -> None:
    group.heartbeats_since_assignment = 0
    for member_id, member in group.members.items():
        if (target := frozenset(targets.get(member_id, ()))) != member.target:
            step.records.append(group.target_record(member_id, target))
    step.records.append(group.assignment_record(group.generation, step.wall_ms))


def start_over(step: Step, group: EpochGroup[Any]) -> None:
    """Takes everything away before the next assignment, which would otherwise change nothing for anyone."""
    group.draining_epoch = group.generation + 1
    step.records.append(group.epoch_record(group.draining_epoch + 1))
    step.records += [group.target_record(member_id, ()) for member_id in group.members]
    step.records.append(group.assignment_record(group.draining_epoch, 0))
    step.events_once_stored.append(RebalanceStarted(group.group_id, Cause.FORCED))


def store_current(step: Step, group: EpochGroup[MemberT], member: MemberT, current: CurrentAssignment[Any]) -> None:
    if current == member.current:
        return
    step.records.append(group.current_record(member.member_id, current))
    timer = group.timer(TimerKind.REVOCATION, member.member_id)
    if current.state is MemberState.REVOKING:
        step.arm(timer, member.metadata.rebalance_timeout_ms)
    else:
        step.cancel(timer)
    epoch = group.generation
    has_arrived = current.is_stable_in(epoch) and not member.current.is_stable_in(epoch)
    if has_arrived and group.stable_counts[epoch] == len(group.members) - 1 and group.state is not GroupState.NOT_READY:
        step.events_once_stored.append(RebalanceCompleted(group.group_id, epoch, tuple(group.members)))


def _has_holder_to_wait_for(group: EpochGroup[Any]) -> bool:
    """A static member that is away cannot answer, and has no listener to tell."""
    currents = (member.current for member in group.members.values())
    return any(current.epoch != AWAY_EPOCH and (current.assigned or current.revoking) for current in currents)
