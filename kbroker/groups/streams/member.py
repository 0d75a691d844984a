"""A member of a streams group, which is one thread of an application, and the record of its assignment."""

from collections.abc import Mapping

from kbroker.groups.epochs.member import CurrentAssignment, EpochMember, MemberState
from kbroker.groups.streams.tasks import Role, Task, by_subtopology
from kbroker.groups.streams.topology import NO_TOPOLOGY_EPOCH
from kbroker_protocol.messages.streams_group_records import (
    StreamsGroupCurrentMemberAssignmentValue,
    StreamsGroupMemberMetadataValue,
    TaskIds,
)

NO_METADATA = StreamsGroupMemberMetadataValue(None, None, topology_epoch=NO_TOPOLOGY_EPOCH)
UNTRACKED_EPOCH = 0
"""Only an active task commits offsets, so only it keeps the epoch in which it was given."""

_FIRST_STATE = 1  # Kafka numbers a consumer's states from 0, and these from 1


class Member(EpochMember[StreamsGroupMemberMetadataValue, Task]):
    # These are not stored: the member sends them again from time to time.
    task_offsets: Mapping[Task, int] = {}
    """How much of each task's changelogs it has on its disk."""
    task_end_offsets: Mapping[Task, int] = {}

    @property
    def process_id(self) -> str:
        """The threads of one process share a state folder, so no two of them may have the same task."""
        return self.metadata.process_id


def current_from(value: StreamsGroupCurrentMemberAssignmentValue) -> CurrentAssignment[Task]:
    def restore(*by_role: list[TaskIds]) -> dict[Task, int]:
        return {
            Task(ids.subtopology_id, index, role): epoch
            for role, listed in zip(Role, by_role, strict=True)
            for ids in listed
            for index, epoch in zip(
                ids.partitions, ids.assignment_epochs or [UNTRACKED_EPOCH] * len(ids.partitions), strict=True
            )
        }

    assigned = restore(value.active_tasks, value.standby_tasks, value.warmup_tasks)
    revoking = restore(
        value.active_tasks_pending_revocation,
        value.standby_tasks_pending_revocation,
        value.warmup_tasks_pending_revocation,
    )
    state = MemberState(value.state - _FIRST_STATE)
    return CurrentAssignment(value.member_epoch, value.previous_member_epoch, state, assigned, revoking)


def value_of(current: CurrentAssignment[Task]) -> StreamsGroupCurrentMemberAssignmentValue:
    def store(epochs: Mapping[Task, int], role: Role) -> list[TaskIds]:
        return [
            TaskIds(name, indexes, [epochs[Task(name, index)] for index in indexes] if role is Role.ACTIVE else [])
            for name, indexes in by_subtopology(epochs, role)
        ]

    lists = [store(epochs, role) for epochs in (current.assigned, current.revoking) for role in Role]
    return StreamsGroupCurrentMemberAssignmentValue(
        current.epoch, current.previous_epoch, current.state + _FIRST_STATE, *lists
    )
