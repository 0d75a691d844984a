"""Who each connection is, and the errors that it was given. Apart from an entry for each open one, it is bounded.

When room runs out, what goes is routine or much repeated, so that one retrying client hides nothing else.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kbroker.broker.cluster import Cluster
from kbroker.control.wording import cut
from kbroker.events import ConnectionClosed, ErrorAnswered, Peer, RequestAnswered, RequestWatch
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersionsRequest

KeyT = TypeVar("KeyT")
ValueT = TypeVar("ValueT")

_MAX_CLOSED_CONNECTIONS = 50
_MAX_ERRORS_PER_CONNECTION = 10
_MAX_TOPIC_CHARS = 500
_WATCHED_REQUESTS = 2  # some clients name their software only in a second ApiVersions
# A step of every join, and no sign of trouble.
_IGNORED_CODES = (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED)
# Healthy clients are given these in a rebalance or an election, and carry on by themselves.
_ROUTINE_CODES = frozenset(
    {
        ErrorCode.REBALANCE_IN_PROGRESS,
        ErrorCode.STALE_MEMBER_EPOCH,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.FENCED_LEADER_EPOCH,
        ErrorCode.UNKNOWN_LEADER_EPOCH,
        ErrorCode.CONCURRENT_TRANSACTIONS,
        ErrorCode.UNSTABLE_OFFSET_COMMIT,
        ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
        ErrorCode.INVALID_FETCH_SESSION_EPOCH,
    }
)


class GivenError(msgspec.Struct, frozen=True):
    api_key: int
    code: int
    topic: str | bytes | None
    """Its name or its id."""
    message: str | None

    @property
    def is_routine(self) -> bool:
        return self.code in _ROUTINE_CODES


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
    commits_to: str | None = None
    """A group that it has not joined."""
    errors: dict[GivenError, Repeats] = {}
    """The latest last."""
    closed_ms: int | None = None
    closing_reason: str | None = None
    count: int = 1
    """Of the closed connections that it stands for."""

    def note(self, error: GivenError, repeats: Repeats) -> None:
        earlier = self.errors.pop(error, None)
        self.errors[error] = Repeats(repeats.count + (earlier.count if earlier else 0), repeats.last_ms)
        if len(self.errors) > _MAX_ERRORS_PER_CONNECTION:
            del self.errors[_least_missed(self.errors, lambda each, _: None if each.is_routine else each.code)]


class ClientHistory:
    def __init__(self, cluster: Cluster) -> None:
        self.open: dict[Peer, Client] = {}
        self.closed: deque[Client] = deque(maxlen=_MAX_CLOSED_CONNECTIONS)
        """Only those that had trouble, the latest last."""
        self.folded: dict[Hashable, Client] = {}
        """The same, but a client's connections that ended alike are one entry, so it reaches further back."""
        self.error_counts: Counter[tuple[int, int]] = Counter()
        """By API and code."""
        self._clock = cluster.clock
        events = cluster.events
        events.subscribe(ConnectionClosed, self._on_disconnection)
        events.subscribe(ErrorAnswered, self._on_error)
        events.watch(RequestWatch(self._on_early_request, first=_WATCHED_REQUESTS))

    def forget(self) -> None:
        self.closed.clear()
        self.folded.clear()
        for client in self.open.values():
            client.errors.clear()

    def note_opened(self, peer: Peer) -> None:
        self.open[peer] = Client(peer, self._clock.wall_ms())

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        client = self.open.pop(event.peer)
        if not (client.errors or event.reason):
            return
        client.closed_ms, client.closing_reason = self._clock.wall_ms(), cut(event.reason)
        key = client.client_id, client.peer.client_host, client.peer.listener_name, client.closing_reason
        self.closed.append(client)
        earlier = self.folded.pop(key, None) or replace(client, errors={}, count=0)
        folded = self.folded[key] = replace(client, errors=earlier.errors, count=earlier.count + 1)
        for error, repeats in client.errors.items():
            folded.note(error, repeats)
        if len(self.folded) > _MAX_CLOSED_CONNECTIONS:
            del self.folded[_least_missed(self.folded, lambda _, each: _trouble_of(each))]

    def _on_early_request(self, event: RequestAnswered) -> None:
        if client := self.open.get(event.peer):
            request = event.request
            client.client_id = cut(event.client_id)
            client.api_keys.add(request.API_KEY)
            if isinstance(request, ApiVersionsRequest) and request.client_software_name:
                client.software = cut(request.client_software_name)
                client.software_version = cut(request.client_software_version)
            elif request.API_KEY == ApiKey.OFFSET_COMMIT and not getattr(request, "member_id", None):
                client.commits_to = getattr(request, "group_id", None)

    def _on_error(self, event: ErrorAnswered) -> None:
        errors = dict.fromkeys(_errors_in(event.response, event.api_key, None))
        self.error_counts.update({(error.api_key, error.code) for error in errors})
        if client := self.open.get(event.peer):
            for error in errors:
                client.note(error, Repeats(1, self._clock.wall_ms()))


def _least_missed(entries: Mapping[KeyT, ValueT], kind_of: Callable[[KeyT, ValueT], Hashable]) -> KeyT:
    """The oldest that is routine, which is the kind None, or else the oldest of the commonest kind."""
    kinds = {key: kind_of(key, value) for key, value in entries.items()}
    counts = Counter(kinds.values())
    return max(kinds, key=lambda key: (kinds[key] is None, counts[kinds[key]]))


def _trouble_of(client: Client) -> Hashable:
    """Reasons that differ only in their numbers or their ends are alike."""
    codes = frozenset(error.code for error in client.errors if not error.is_routine)
    reason = "".join(filter(str.isalpha, (client.closing_reason or "")[:30]))
    return (reason, codes) if reason or codes else None


def _errors_in(part: object, api_key: int, topic: str | bytes | None) -> Iterator[GivenError]:
    """Responses differ in shape, and agree on the names of these fields."""
    names = getattr(part, "__struct_fields__", ())
    for name in ("name", "topic", "topic_name", "topic_id"):
        if name in names and (value := getattr(part, name)):
            topic = value[:_MAX_TOPIC_CHARS]
            break
    for name in names:
        value = getattr(part, name)
        if name.endswith("error_code"):
            if value not in _IGNORED_CODES:
                yield GivenError(api_key, value, topic, cut(getattr(part, "error_message", None)))
        elif isinstance(value, list):
            for element in value:
                yield from _errors_in(element, api_key, topic)
