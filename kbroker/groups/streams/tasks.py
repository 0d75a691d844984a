"""A task in one of its roles, and the lists in which messages and records carry tasks."""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol


class Role(enum.IntEnum):
    """In the order of the three lists of each message."""

    ACTIVE = 0
    STANDBY = 1
    """Keeps a copy of the task's state, and processes nothing."""
    WARMUP = 2
    """Kafka 4.4 assigns none."""


class Task(NamedTuple):
    """It reads the partition with this index from each source of its subtopology."""

    subtopology_id: str
    partition: int
    role: Role = Role.ACTIVE

    def as_a(self, role: Role) -> "Task":
        return Task(self.subtopology_id, self.partition, role)


class TaskIds(Protocol):
    @property
    def subtopology_id(self) -> str: ...
    @property
    def partitions(self) -> list[int]: ...


def flattened(*by_role: Sequence[TaskIds]) -> frozenset[Task]:
    return frozenset(
        Task(ids.subtopology_id, index, role)
        for role, listed in zip(Role, by_role, strict=True)
        for ids in listed
        for index in ids.partitions
    )


def by_subtopology(tasks: Iterable[Task], role: Role) -> list[tuple[str, list[int]]]:
    """Those in one role: each subtopology's id with its indexes, all sorted."""
    indexes: dict[str, list[int]] = {}
    for task in sorted(task for task in tasks if task.role is role):
        indexes.setdefault(task.subtopology_id, []).append(task.partition)
    return list(indexes.items())
