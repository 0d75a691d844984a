"""Kafka's `sticky` assignor: an even load, with tasks left where their state already is.

A task stays with its member while that member has room for it. Otherwise it goes to a member that has a copy of its
state, and failing that to the process with the least load. No process gets a task twice, so a task has fewer standbys
than were asked for if there are too few processes.
"""

import heapq
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kbroker.groups.streams.member import Member
from kbroker.groups.streams.tasks import Role, Task


class _Share:
    """The most tasks that one more member may keep. It falls by one when the remainder has been used up."""

    def __init__(self, task_count: int, member_count: int) -> None:
        self._task_count, self._member_count = task_count, member_count

    @property
    def limit(self) -> int:
        return -(-self._task_count // self._member_count) if self._member_count else 0

    def note(self, load: int) -> None:
        """A member has just reached this load."""
        if load == self.limit:
            self._task_count -= load
            self._member_count -= 1


class _Process:
    def __init__(self) -> None:
        self.members: list[Member] = []
        self.tasks: set[Task] = set()
        """Each in the active role, whichever it has here."""

    @property
    def load(self) -> float:
        return len(self.tasks) / len(self.members)


class _Queued(NamedTuple):
    load: float
    process_id: str


class _Dealer:
    def __init__(self, members: Collection[Member]) -> None:
        self.targets: dict[str, set[Task]] = {member.member_id: set() for member in members}
        self.shares: list[_Share] = []
        """The last is the one that limits what members keep."""
        self._processes: dict[str, _Process] = {}
        for member in members:
            self._processes.setdefault(member.process_id, _Process()).members.append(member)

    def offer(self, task: Task, role: Role, candidates: Iterable[Member]) -> bool:
        """To the first of the least loaded candidates whose process lacks it, if that one has room."""
        allowed = [member for member in candidates if task not in self._processes[member.process_id].tasks]
        chosen = min(allowed, key=self._load_of, default=None)
        if chosen is None or self._load_of(chosen) >= self.shares[-1].limit:
            return False
        self._give(chosen, task, role)
        return True

    def spread(self, wanted: Iterable[tuple[Task, int]], role: Role) -> None:
        """Gives so many copies of each task to the processes with the least load."""
        queue = sorted(_Queued(process.load, process_id) for process_id, process in self._processes.items())
        for task, copies in wanted:
            passed: list[str] = []
            while copies and queue:
                passed.append(heapq.heappop(queue).process_id)
                if task not in (process := self._processes[passed[-1]]).tasks:
                    self._give(min(process.members, key=self._load_of), task, role)
                    copies -= 1
            for process_id in passed:
                heapq.heappush(queue, _Queued(self._processes[process_id].load, process_id))

    def _load_of(self, member: Member) -> int:
        return len(self.targets[member.member_id])

    def _give(self, member: Member, task: Task, role: Role) -> None:
        self.targets[member.member_id].add(task.as_a(role))
        self._processes[member.process_id].tasks.add(task)
        for share in self.shares:
            share.note(self._load_of(member))


def assign_tasks(
    members: Collection[Member], task_counts: Mapping[str, int], stateful: Collection[str], standby_count: int
) -> dict[str, set[Task]]:
    """Each member's target. Only the subtopologies that are `stateful` have standbys."""
    tasks = [Task(name, index) for name, count in task_counts.items() for index in range(count)]
    # Across the subtopologies first, so that a member that keeps only some of its tasks keeps a mix of them.
    tasks.sort(key=lambda task: (task.partition, task.subtopology_id))
    copied = [task for task in reversed(tasks) if task.subtopology_id in stateful]
    owners = {task: [member] for member in members for task in member.current.assigned}
    keepers = _keepers_of_state(members)
    dealer = _Dealer(members)

    dealer.shares = [_Share(len(tasks) + len(copied) * standby_count, len(members)), _Share(len(tasks), len(members))]
    for known in (owners, keepers):
        tasks = [task for task in tasks if not dealer.offer(task, Role.ACTIVE, known.get(task, ()))]
    dealer.spread([(task, 1) for task in sorted(tasks)], Role.ACTIVE)

    dealer.shares.pop()
    wanted = dict.fromkeys(copied, standby_count)
    for task in copied:
        for known in (owners, keepers):
            while wanted[task] and dealer.offer(task, Role.STANDBY, known.get(task, ())):
                wanted[task] -= 1
    dealer.spread(sorted(wanted.items(), reverse=True), Role.STANDBY)
    return dealer.targets


def _keepers_of_state(members: Iterable[Member]) -> dict[Task, list[Member]]:
    """For each task: its standbys, and then whoever has its state on disk. The most up to date come first."""
    ranked: dict[Task, list[tuple[tuple[bool, int], Member]]] = {}
    for member in members:
        standbys = {task.as_a(Role.ACTIVE) for task in member.current.assigned if task.role is Role.STANDBY}
        for task in standbys | member.task_offsets.keys():
            ranked.setdefault(task, []).append(((task not in standbys, -member.task_offsets.get(task, 0)), member))
    return {task: [member for _, member in sorted(found, key=lambda each: each[0])] for task, found in ranked.items()}
