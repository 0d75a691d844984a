"""Typed news of what the broker did. Subscribers are called at once, on the loop, after the state has changed."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec


class Event(msgspec.Struct, frozen=True):
    pass


class BugFound(Event, frozen=True):
    """An exception that nothing expected. It has been logged with its traceback."""

    description: str
    exception: BaseException | None


EventT = TypeVar("EventT", bound=Event)


class EventBus:
    def __init__(self) -> None:
        self._subscribers: dict[type, list[Callable[[Any], None]]] = {}

    def subscribe(self, event_type: type[EventT], subscriber: Callable[[EventT], None]) -> None:
        """The subscriber also hears of the type's subclasses."""
        self._subscribers.setdefault(event_type, []).append(subscriber)

    def publish(self, event: Event) -> None:
        for event_type in type(event).__mro__:
            for subscriber in self._subscribers.get(event_type, ()):
                subscriber(event)
