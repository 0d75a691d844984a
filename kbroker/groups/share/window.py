"""The records of one partition that one share group has begun on and not yet left behind.

Everything below the window's start is finished, and nothing from its end on has been handed out. Between them, spans
cover each offset exactly once, so no record can have two holders.

    available --acquire--> acquired --accept--> acknowledged
        ^                   |    \\--reject, or no such record--> archived
        \\--release, expiry--/--the same at the delivery limit--> archived

A window never changes. An operation gives a new one, which the shell adopts once it has stored it.
"""

import enum
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

NO_BUNDLE = range(0)
"""Of records whose first delivery a restart has forgotten. Their next delivery bundles them anew."""

_FIRST_OFFSET = attrgetter("first_offset")


class RecordState(enum.IntEnum):
    """The numbers are those that Kafka stores."""

    AVAILABLE = 0
    ACQUIRED = 1
    ACKNOWLEDGED = 2
    ARCHIVED = 4


class Lock(msgspec.Struct, frozen=True, gc=False):
    member_id: str
    deadline_ms: int


class Span(msgspec.Struct, frozen=True, gc=False):
    """Neighbouring offsets that are alike in every way."""

    first_offset: int
    end_offset: int
    bundle: range
    """The offsets that were first handed out together with these. They are delivered again together."""
    state: RecordState = RecordState.AVAILABLE
    delivery_count: int = 0
    lock: Lock | None = None

    def __len__(self) -> int:
        return self.end_offset - self.first_offset

    @property
    def is_finished(self) -> bool:
        return self.state >= RecordState.ACKNOWLEDGED

    def acquired(self, lock: Lock) -> "Span":
        bundle, count = self.bundle or range(self.first_offset, self.end_offset), self.delivery_count + 1
        return replace(self, bundle=bundle, state=RecordState.ACQUIRED, delivery_count=count, lock=lock)

    def accepted(self) -> "Span":
        return replace(self, state=RecordState.ACKNOWLEDGED, lock=None)

    def archived(self) -> "Span":
        return replace(self, state=RecordState.ARCHIVED, lock=None)


class Window(msgspec.Struct, frozen=True):
    start_offset: int
    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, start_offset: int, spans: Iterable[Span]) -> "Window":
        """Moves the start past what is finished, and joins neighbours that have become alike."""
        kept: list[Span] = []
        for span in spans:
            if span.is_finished and not kept:
                start_offset = span.end_offset
            elif kept and _are_alike(kept[-1], span):
                kept[-1] = replace(kept[-1], end_offset=span.end_offset)
            else:
                kept.append(span)
        return cls(start_offset, tuple(kept))

    @property
    def end_offset(self) -> int:
        return self.spans[-1].end_offset if self.spans else self.start_offset

    @property
    def next_deadline_ms(self) -> int | None:
        return min((span.lock.deadline_ms for span in self.spans if span.lock), default=None)

    @property
    def finished_count(self) -> int:
        return sum(len(span) for span in self.spans if span.is_finished)

    @property
    def acquired_count(self) -> int:
        return sum(len(span) for span in self.spans if span.lock)

    def is_finished(self, offset: int) -> bool:
        """The offset is in the window."""
        return self.spans[bisect_right(self.spans, offset, key=_FIRST_OFFSET) - 1].is_finished

    def next_offset(self, max_size: int) -> int | None:
        """The first offset that could be handed out, or None while the window is full."""
        for span in self.spans:
            if span.state is RecordState.AVAILABLE:
                return span.first_offset
        return self.end_offset if self.end_offset - self.start_offset < max_size else None

    def unlocked(self, is_lost: Callable[[Lock], bool], delivery_limit: int) -> "Change":
        draft = Draft(self)
        draft.spans = [draft.release(s, delivery_limit) if s.lock and is_lost(s.lock) else s for s in self.spans]
        return Change(draft.window(), draft.given_up)

    def from_offset(self, log_start_offset: int) -> "Window":
        """Without the records that retention or DeleteRecords has taken."""
        if log_start_offset <= self.start_offset:
            return self
        draft = Draft(self)
        return Window.of(log_start_offset, draft.spans[draft.cut(log_start_offset) :])

    def until_offset(self, log_end_offset: int) -> "Window":
        """Without the records that a power loss has taken, whose offsets new records will get."""
        draft = Draft(self)
        return Window.of(min(self.start_offset, log_end_offset), draft.spans[: draft.cut(log_end_offset)])


class Change(NamedTuple):
    window: Window
    given_up: Sequence[Span] = ()
    """What has just reached the delivery limit."""


class Draft:
    """A window in the making."""

    def __init__(self, window: Window) -> None:
        self.spans = list(window.spans)
        self.given_up: list[Span] = []
        self._start_offset = window.start_offset

    def cut(self, offset: int) -> int:
        """Splits the span that straddles the offset, and returns how many spans lie below it."""
        index = bisect_right(self.spans, offset, key=_FIRST_OFFSET)
        if not index or (span := self.spans[index - 1]).end_offset <= offset:
            return index
        if span.first_offset == offset:
            return index - 1
        self.spans[index - 1 : index] = replace(span, end_offset=offset), replace(span, first_offset=offset)
        return index

    def change(self, offsets: range, change: Callable[[Span], Span]) -> None:
        """Offsets outside the window are left alone."""
        for index in range(self.cut(offsets.start), self.cut(offsets.stop)):
            self.spans[index] = change(self.spans[index])

    def release(self, span: Span, delivery_limit: int) -> Span:
        if span.delivery_count < delivery_limit:
            return replace(span, state=RecordState.AVAILABLE, lock=None)
        self.given_up.append(span)
        return span.archived()

    def extend(self, end_offset: int) -> None:
        """Adds a bundle of records that have never been delivered."""
        first_offset = self.spans[-1].end_offset if self.spans else self._start_offset
        if first_offset < end_offset:
            self.spans.append(Span(first_offset, end_offset, range(first_offset, end_offset)))

    def window(self) -> Window:
        return Window.of(self._start_offset, self.spans)


def _are_alike(one: Span, other: Span) -> bool:
    return (
        one.state is other.state
        and one.delivery_count == other.delivery_count
        and one.lock == other.lock
        and one.bundle == other.bundle
    )
