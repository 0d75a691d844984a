"""Typed news of what the broker did. Subscribers are called at once, on the loop, after the state has changed.

Requests are too many to announce to nobody, so they are not published: a `RequestWatch` names those that it wants.
"""

from collections.abc import Callable, Container
from typing import Any, TypeVar

import msgspec

from kbroker_protocol.schema import Message, Request


class Event(msgspec.Struct, frozen=True):
    pass


class BugFound(Event, frozen=True):
    """An exception that nothing expected. It has been logged with its traceback."""

    description: str
    exception: BaseException | None


class DataFolderLost(Event, frozen=True):
    """A data folder or the metadata log was taken away. The broker refuses all reads and writes, and must stop."""

    cause: str


class BrokerStopping(Event, frozen=True):
    """The connections that close from now on are closed by the broker."""


class Peer(msgspec.Struct, eq=False):
    """One client's connection. It is the same object in every event, so it can be a key."""

    listener_name: str
    advertised_host: str
    advertised_port: int
    client_host: str
    client_port: int


class ConnectionOpened(Event, frozen=True):
    peer: Peer


class ConnectionClosed(Event, frozen=True):
    peer: Peer
    reason: str | None
    """Why the broker refused to go on, if it did."""


class RequestAnswered(msgspec.Struct, frozen=True):
    """Records in the two messages may be views of buffers that have been reused: neither read nor keep them."""

    peer: Peer
    client_id: str
    version: int
    request: Request[Any]
    started_ns: int
    """When the broker began on it, by `Clock.monotonic_ns`."""
    response: Message | None


class ErrorAnswered(Event, frozen=True):
    """Some part of a response has an error code. Records in it must be neither read nor kept."""

    peer: Peer
    client_id: str
    api_key: int
    response: Message


class RequestWatch(msgspec.Struct, frozen=True, eq=False):
    subscriber: Callable[[RequestAnswered], None]
    api_keys: Container[int] | None = None
    """None is every API."""
    first: int | None = None
    """Only so many requests of each API on each connection, after which that connection runs at full speed."""
    on_arrival: bool = False
    """It hears of each request before the handler runs, and so of no response."""

    def wants(self, api_key: int, earlier_requests: int) -> bool:
        is_early = self.first is None or earlier_requests < self.first
        return is_early and (self.api_keys is None or api_key in self.api_keys)


EventT = TypeVar("EventT", bound=Event)


class WatchAdded(Event, frozen=True):
    pass


class EventBus:
    """Subscribers and watches may come and go while an event is being delivered."""

    def __init__(self) -> None:
        self.request_watches: tuple[RequestWatch, ...] = ()
        self._subscribers: dict[type, tuple[Callable[[Any], None], ...]] = {}

    def subscribe(self, event_type: type[EventT], subscriber: Callable[[EventT], None]) -> None:
        """The subscriber also hears of the type's subclasses."""
        self._subscribers[event_type] = (*self._subscribers.get(event_type, ()), subscriber)

    def unsubscribe(self, event_type: type[EventT], subscriber: Callable[[EventT], None]) -> None:
        self._subscribers[event_type] = tuple(other for other in self._subscribers[event_type] if other != subscriber)

    def is_heard(self, event_type: type[Event]) -> bool:
        return any(self._subscribers.get(each) for each in event_type.__mro__)

    def publish(self, event: Event) -> None:
        for event_type in type(event).__mro__:
            for subscriber in self._subscribers.get(event_type, ()):
                subscriber(event)

    def watch(self, watch: RequestWatch) -> None:
        self.request_watches += (watch,)
        self.publish(WatchAdded())

    def unwatch(self, watch: RequestWatch) -> None:
        self.request_watches = tuple(other for other in self.request_watches if other is not watch)


class ScopedEvents(EventBus):
    """The same bus, for a part that may stop before the rest. Closing it ends the subscriptions made through it."""

    def __init__(self, bus: EventBus) -> None:
        super().__init__()
        self._subscribers = bus._subscribers
        self._own: list[tuple[type[Any], Callable[[Any], None]]] = []

    def subscribe(self, event_type: type[EventT], subscriber: Callable[[EventT], None]) -> None:
        super().subscribe(event_type, subscriber)
        self._own.append((event_type, subscriber))

    def close(self) -> None:
        while self._own:
            self.unsubscribe(*self._own.pop())
