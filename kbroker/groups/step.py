"""The contract between the group state machines and their shell.

A command is given a fresh `Step`, reads the time from it and leaves its effects in it. The shell then stores the
records as one batch, applies them, and only then replies. A command that raises `KafkaError` has left nothing in
the step, and has at most created its group, empty, as it would in Kafka.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from kbroker.events import Event
from kbroker.groups.records import GroupRecord
from kbroker_protocol.messages.join_group import JoinGroupResponse
from kbroker_protocol.messages.sync_group import SyncGroupResponse
from kbroker_protocol.producer import Producer

DeferredResponse = JoinGroupResponse | SyncGroupResponse


class Ticket:
    """A command returns one if its reply may come from a later step. Each ticket is answered once."""


class TimerKind(enum.Enum):
    SESSION = enum.auto()
    JOIN_PHASE = enum.auto()
    SYNC_PHASE = enum.auto()
    REVOCATION = enum.auto()


class Timer(NamedTuple):
    kind: TimerKind
    group_id: str
    member_id: str = ""


class Step(msgspec.Struct):
    monotonic_ms: int
    wall_ms: int
    records: list[GroupRecord] = []
    replies: dict[Ticket, DeferredResponse] = {}
    timers: dict[Timer, int | None] = {}
    """Monotonic deadlines. Each replaces the timer's last one, and None cancels it."""
    events: list[Event] = []
    events_once_stored: list[Event] = []
    """Events that are true only if the records reach the log."""
    once_applied: dict[str, Callable[[Any], None]] = {}
    """By the id of a group that changes its kind. Each is given the new group, and may add any effect but a record."""
    producer: Producer | None = None
    """Whose transaction the records belong to, if anyone's."""
    is_best_effort: bool = False
    """The records are applied even if they cannot be stored, because the next start would make them again."""

    def arm(self, timer: Timer, delay_ms: int) -> None:
        self.timers[timer] = self.monotonic_ms + delay_ms

    def cancel(self, timer: Timer) -> None:
        self.timers[timer] = None
