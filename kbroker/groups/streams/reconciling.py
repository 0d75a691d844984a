"""Moves one member towards its target.

A task is held from when it is given until its member reports that it no longer has it, or is removed. One member at
most holds it as active, and one member of each process at most holds it in any role. A member whose own task changes
role keeps the task's state open all the while.
"""

from collections.abc import Mapping, Set

from kbroker.groups.epochs.member import CurrentAssignment, MemberState
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.member import UNTRACKED_EPOCH, Member
from kbroker.groups.streams.tasks import Role, Task


def next_assignment(group: StreamsGroup, member: Member, owned: Set[Task] | None) -> CurrentAssignment[Task]:
    def still_has(tasks: Mapping[Task, int]) -> bool:
        return bool(tasks) and (owned is None or not owned.isdisjoint(tasks))

    now, target = member.current, member.target
    if now.is_stable_in(group.assignment_epoch) or still_has(now.revoking):
        return now
    kept = {task: epoch for task, epoch in now.assigned.items() if task in target}
    free = {task for task in target - kept.keys() if _is_free(group, member, task)}
    # A standby that is to become active goes on until it does.
    promoted = {task for task in now.assigned.keys() - target if task.as_a(Role.ACTIVE) in target}
    lost = {task: epoch for task, epoch in now.assigned.items() if task not in target and task not in promoted}
    if still_has(lost):
        demoted = {task for task in free if task.as_a(Role.ACTIVE) in lost}
        # As in Kafka, a second round of revocation in a row has an epoch of its own.
        epoch = now.epoch + (now.state is MemberState.REVOKING)
        kept |= dict.fromkeys(promoted | demoted, UNTRACKED_EPOCH)
        return CurrentAssignment(epoch, now.epoch, MemberState.REVOKING, kept, lost)
    state = MemberState.STABLE if len(kept) + len(free) == len(target) else MemberState.AWAITING_RELEASE
    kept |= {task: UNTRACKED_EPOCH for task in promoted if task.as_a(Role.ACTIVE) not in free}
    kept |= {task: group.assignment_epoch if task.role is Role.ACTIVE else UNTRACKED_EPOCH for task in free}
    return CurrentAssignment(group.assignment_epoch, now.epoch, state, kept)


def _is_free(group: StreamsGroup, member: Member, task: Task) -> bool:
    return task not in group.active_holders and not any(
        (member.process_id, held) in group.held_in_process and held not in member.current.assigned
        for held in map(task.as_a, Role)
    )
