"""What cannot be looked up afterwards: connections and their errors, rebalances and elections.

This is all that the console keeps before it is opened. Each part is loaded by its first event.
"""

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import PartitionChanged
from kbroker.controller.elections import is_unclean
from kbroker.controller.partition_state import NO_LEADER
from kbroker.events import ConnectionOpened
from kbroker.groups import events as group_events

if TYPE_CHECKING:
    from kbroker.web.state.client_history import ClientHistory
    from kbroker.web.state.group_history import GroupHistory

_MAX_ELECTIONS = 500
_GROUP_EVENTS = (
    group_events.MemberJoined,
    group_events.MemberRemoved,
    group_events.StaticMemberReplaced,
    group_events.RebalanceStarted,
    group_events.RebalanceCompleted,
    group_events.GroupDeleted,
)


class Election(msgspec.Struct, kw_only=True):
    """A change of leader. The API gives it as it is."""

    time_ms: int
    topic: str
    partition: int
    previous_leader: int | None
    leader: int | None
    leader_epoch: int
    is_unclean: bool
    reason: str


class History:
    def __init__(self, cluster: Cluster) -> None:
        self.elections: deque[Election] = deque(maxlen=_MAX_ELECTIONS)
        self.election_counts = {"clean": 0, "unclean": 0}
        """Of those that found a leader."""
        self._cluster = cluster
        cluster.events.subscribe(PartitionChanged, self._on_partition_changed)
        cluster.events.subscribe(ConnectionOpened, lambda event: self.clients.note_opened(event.peer))
        for event_type in _GROUP_EVENTS:
            cluster.events.subscribe(event_type, lambda event: self.groups.note(event))

    @cached_property
    def clients(self) -> "ClientHistory":
        from kbroker.web.state.client_history import ClientHistory

        return ClientHistory(self._cluster)

    @cached_property
    def groups(self) -> "GroupHistory":
        from kbroker.web.state.group_history import GroupHistory

        return GroupHistory(self._cluster)

    def forget(self) -> None:
        self.clients.forget()
        self.groups.forget()
        self.elections.clear()

    def _on_partition_changed(self, event: PartitionChanged) -> None:
        before, after = event.before, event.after
        if after.leader == before.leader:
            return
        election = Election(
            time_ms=self._cluster.clock.wall_ms(),
            topic=event.name.topic,
            partition=event.name.partition,
            previous_leader=None if before.leader == NO_LEADER else before.leader,
            leader=None if after.leader == NO_LEADER else after.leader,
            leader_epoch=after.leader_epoch,
            is_unclean=is_unclean(before, after),
            reason=event.cause,
        )
        self.elections.append(election)
        self.election_counts["unclean" if election.is_unclean else "clean"] += election.leader is not None
