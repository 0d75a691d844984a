"""What cannot be looked up afterwards: who each connection is, the errors it was given, rebalances and elections.

This is all that the console keeps before it is opened. Apart from an entry for each open connection, it is bounded.
"""

from collections import Counter, deque
from collections.abc import Iterator

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import PartitionChanged
from kbroker.controller.elections import is_unclean
from kbroker.controller.partition_state import NO_LEADER
from kbroker.events import ConnectionClosed, ConnectionOpened, ErrorAnswered, Peer, RequestAnswered, RequestWatch
from kbroker.groups.events import Cause, GroupDeleted, RebalanceCompleted, RebalanceStarted
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.api_versions import ApiVersionsRequest

_MAX_REBALANCES = 500
_MAX_ELECTIONS = 500
_MAX_CLOSED_CONNECTIONS = 50
_MAX_ERRORS_PER_CONNECTION = 10
_MAX_TEXT_CHARS = 500
_WATCHED_REQUESTS = 2  # some clients name their software only in a second ApiVersions
# A step of every join, and no sign of trouble.
_ROUTINE_CODES = (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED)


class GivenError(msgspec.Struct, frozen=True):
    api_key: int
    code: int
    topic: str | bytes | None
    """Its name or its id."""
    message: str | None


class Repeats(msgspec.Struct):
    count: int
    last_ms: int


class Client(msgspec.Struct):
    peer: Peer
    opened_ms: int
    client_id: str | None = None
    software: str | None = None
    software_version: str | None = None
    api_keys: set[int] = set()
    errors: dict[GivenError, Repeats] = {}
    """The latest last."""
    closed_ms: int | None = None
    closing_reason: str | None = None


class Rebalance(msgspec.Struct):
    group_id: str
    started_ms: int
    cause: Cause
    member_id: str | None
    client_reason: str | None
    duration_ms: int | None = None
    generation: int | None = None
    member_count: int | None = None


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
        self.open: dict[Peer, Client] = {}
        self.closed: deque[Client] = deque(maxlen=_MAX_CLOSED_CONNECTIONS)
        """Only those that had trouble."""
        self.rebalances: deque[Rebalance] = deque(maxlen=_MAX_REBALANCES)
        self.error_counts: Counter[tuple[int, int]] = Counter()
        """By API and code."""
        self.elections: deque[Election] = deque(maxlen=_MAX_ELECTIONS)
        self.election_counts = {"clean": 0, "unclean": 0}
        """Of those that found a leader."""
        self._clock = cluster.clock
        events = cluster.events
        events.subscribe(ConnectionOpened, self._on_connection)
        events.subscribe(ConnectionClosed, self._on_disconnection)
        events.subscribe(ErrorAnswered, self._on_error)
        events.subscribe(RebalanceStarted, self._on_rebalance_started)
        events.subscribe(RebalanceCompleted, self._on_rebalance_completed)
        events.subscribe(GroupDeleted, self._on_group_deleted)
        events.subscribe(PartitionChanged, self._on_partition_changed)
        events.watch(RequestWatch(self._on_early_request, first=_WATCHED_REQUESTS))

    def forget(self) -> None:
        self.closed.clear()
        self.rebalances.clear()
        self.elections.clear()
        for client in self.open.values():
            client.errors.clear()

    def _on_connection(self, event: ConnectionOpened) -> None:
        self.open[event.peer] = Client(event.peer, self._clock.wall_ms())

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        client = self.open.pop(event.peer)
        if client.errors or event.reason:
            client.closed_ms, client.closing_reason = self._clock.wall_ms(), _cut(event.reason)
            self.closed.append(client)

    def _on_early_request(self, event: RequestAnswered) -> None:
        if client := self.open.get(event.peer):
            client.client_id = _cut(event.client_id)
            client.api_keys.add(event.request.API_KEY)
            if isinstance(event.request, ApiVersionsRequest) and event.request.client_software_name:
                client.software = _cut(event.request.client_software_name)
                client.software_version = _cut(event.request.client_software_version)

    def _on_error(self, event: ErrorAnswered) -> None:
        errors = dict.fromkeys(_errors_in(event.response, event.api_key, None))
        self.error_counts.update({(error.api_key, error.code) for error in errors})
        if client := self.open.get(event.peer):
            for error in errors:
                earlier = client.errors.pop(error, None)
                client.errors[error] = Repeats(earlier.count + 1 if earlier else 1, self._clock.wall_ms())
                if len(client.errors) > _MAX_ERRORS_PER_CONNECTION:
                    del client.errors[next(iter(client.errors))]

    def _on_rebalance_started(self, event: RebalanceStarted) -> None:
        member_id, reason = _cut(event.member_id), _cut(event.client_reason)
        self.rebalances.append(Rebalance(event.group_id, self._clock.wall_ms(), event.cause, member_id, reason))

    def _on_rebalance_completed(self, event: RebalanceCompleted) -> None:
        """One that was interrupted by another ends with it."""
        for rebalance in reversed(self.rebalances):
            if rebalance.group_id == event.group_id:
                if rebalance.generation is not None:
                    return
                rebalance.duration_ms = self._clock.wall_ms() - rebalance.started_ms
                rebalance.generation, rebalance.member_count = event.generation, len(event.member_ids)

    def _on_group_deleted(self, event: GroupDeleted) -> None:
        others = (each for each in self.rebalances if each.group_id != event.group_id)
        self.rebalances = deque(others, _MAX_REBALANCES)

    def _on_partition_changed(self, event: PartitionChanged) -> None:
        before, after = event.before, event.after
        if after.leader == before.leader:
            return
        election = Election(
            time_ms=self._clock.wall_ms(),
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


def _errors_in(part: object, api_key: int, topic: str | bytes | None) -> Iterator[GivenError]:
    """Responses differ in shape, and agree on the names of these fields."""
    names = getattr(part, "__struct_fields__", ())
    for name in ("name", "topic", "topic_name", "topic_id"):
        if name in names and (value := getattr(part, name)):
            topic = value[:_MAX_TEXT_CHARS]
            break
    for name in names:
        value = getattr(part, name)
        if name.endswith("error_code"):
            if value not in _ROUTINE_CODES:
                yield GivenError(api_key, value, topic, _cut(getattr(part, "error_message", None)))
        elif isinstance(value, list):
            for element in value:
                yield from _errors_in(element, api_key, topic)


def _cut(text: str | None) -> str | None:
    return text[:_MAX_TEXT_CHARS] if text else None
