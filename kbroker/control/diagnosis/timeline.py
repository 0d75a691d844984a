"""The latest things that happened, in words. It watches every request, so it is for tests and not for load."""

import enum
from collections import deque
from collections.abc import Hashable, Iterator
from datetime import timedelta
from itertools import takewhile

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import (
    AccessDenied,
    AclChanged,
    FaultFired,
    NodeChanged,
    PartitionChanged,
    RecordsAppended,
    TimeAdvanced,
)
from kbroker.clock import Clock
from kbroker.control.wording import counted, joined, quoted
from kbroker.controller.elections import is_unclean
from kbroker.controller.partition_state import NO_LEADER
from kbroker.events import BugFound, ConnectionClosed, Event, RequestAnswered, RequestWatch
from kbroker.faults import api_name
from kbroker.groups import events as groups
from kbroker.groups.share.events import DeliveryLimitReached
from kbroker.topics.events import PartitionsAdded, TopicCreated, TopicDeleted
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker.transactions.events import TransactionAborted, TransactionBegun, TransactionCommitted
from kbroker_protocol.errors import ErrorCode

_MAX_ENTRIES = 40
_MAX_PARTITIONS_NAMED = 3
_ROUTINE_CODES = {ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED}


class _Category(enum.Enum):
    """What keeps happening takes one line, for as long as nothing of another kind comes between."""

    PROGRESS = enum.auto()
    PROBLEM = enum.auto()
    PLACEMENT = enum.auto()


class _Entry(msgspec.Struct):
    monotonic_ms: int
    text: str
    category: _Category | None = None
    subject: Hashable = None
    count: int = 1
    base_offset: int = 0
    changes: list[PartitionChanged] = []


class Timeline:
    """It outlasts a restart: follow each broker in turn."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: deque[_Entry] = deque(maxlen=_MAX_ENTRIES)
        self.clear()

    def clear(self) -> None:
        self._entries.clear()
        self._entry_count = 0
        self._start_ms = self._clock.monotonic_ms()

    def follow(self, cluster: Cluster) -> None:
        cluster.events.subscribe(Event, self._on_event)
        cluster.events.watch(RequestWatch(self._on_request))

    def note(self, text: str) -> None:
        self._append(_Entry(self._clock.monotonic_ms(), text))

    def lines(self) -> list[str]:
        lines = [
            f"{(entry.monotonic_ms - self._start_ms) / 1000:7.3f} s  {entry.text or _describe_changes(entry.changes)}"
            + (f" ({entry.count} times)" if entry.count > 1 else "")
            for entry in self._entries
        ]
        if self._entry_count > len(lines):
            lines.insert(0, f"{'':9}  ({self._entry_count - len(lines)} earlier events)")
        return lines

    def _on_event(self, event: Event) -> None:
        if isinstance(event, RecordsAppended):
            self._on_append(event)
        elif isinstance(event, PartitionChanged):
            self._on_partition_change(event)
        elif text := describe(event):
            match event:
                case groups.OffsetsCommitted():
                    self._add(_Category.PROGRESS, ("commit", event.group_id), text)
                case DeliveryLimitReached():
                    self._add(_Category.PROBLEM, ("delivery limit", event.group_id), text)
                case TransactionBegun() | TransactionCommitted():
                    self._add(_Category.PROGRESS, text, text)
                case AccessDenied() | FaultFired() | ConnectionClosed():
                    self._add(_Category.PROBLEM, text, text)
                case NodeChanged():
                    self._note_before_its_effects(text)
                case _:
                    self.note(text)

    def _on_append(self, event: RecordsAppended) -> None:
        place = f"{event.topic}-{event.partition}"
        entry = self._recent(_Category.PROGRESS, place)
        if entry is None:
            entry = _Entry(self._clock.monotonic_ms(), "", _Category.PROGRESS, place, base_offset=event.base_offset)
            self._append(entry)
        first, last = entry.base_offset, event.end_offset - 1
        entry.text = f"{place} was written to: " + (f"offsets {first} to {last}" if last > first else f"offset {last}")

    def _on_partition_change(self, event: PartitionChanged) -> None:
        """A node that fails changes many partitions, which take one line for leaders and one for the rest."""
        is_election = event.before.leader != event.after.leader
        if event.name.topic in INTERNAL_TOPICS and not is_election:
            return
        if (entry := self._recent(_Category.PLACEMENT, (event.cause, is_election))) is None:
            entry = _Entry(self._clock.monotonic_ms(), "", _Category.PLACEMENT, (event.cause, is_election))
            self._append(entry)
        entry.changes.append(event)

    def _note_before_its_effects(self, text: str) -> None:
        """A node's event comes after the elections that it has caused."""
        effects: list[_Entry] = []
        while self._entries and (changes := self._entries[-1].changes) and changes[0].cause == text:
            effects.insert(0, self._entries.pop())
        self._append(_Entry(effects[0].monotonic_ms if effects else self._clock.monotonic_ms(), text))
        self._entries.extend(effects)

    def _on_request(self, event: RequestAnswered) -> None:
        for code in sorted(set(error_codes(event.response)) - _ROUTINE_CODES):
            api = api_name(event.request.API_KEY)
            text = f"{api} from client {quoted(event.client_id)} was answered {ErrorCode(code).name}"
            self._add(_Category.PROBLEM, text, text)

    def _add(self, category: _Category, subject: Hashable, text: str) -> None:
        if entry := self._recent(category, subject):
            entry.text = text
            entry.count += 1
        else:
            self._append(_Entry(self._clock.monotonic_ms(), text, category, subject))

    def _recent(self, category: _Category, subject: Hashable) -> _Entry | None:
        run = takewhile(lambda entry: entry.category is category, reversed(self._entries))
        return next((entry for entry in run if entry.subject == subject), None)

    def _append(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._entry_count += 1


def error_codes(part: object) -> Iterator[int]:
    for name in getattr(part, "__struct_fields__", ()):
        value = getattr(part, name)
        if name.endswith("error_code"):
            yield value
        elif isinstance(value, list):
            for element in value:
                yield from error_codes(element)


def describe(event: Event) -> str | None:
    match event:
        case groups.GroupEvent():
            what = _describe_group_event(event)
            return what and f"group {quoted(event.group_id)} {what}"
        case DeliveryLimitReached():
            what = (
                f"{counted(event.count, 'record')} of {event.topic}-{event.partition} from offset {event.first_offset}"
            )
            return f"group {quoted(event.group_id)} gave up on {what}, at the delivery limit"
        case TopicCreated() if event.name not in INTERNAL_TOPICS:
            partitions = counted(event.partition_count, "partition")
            return f"topic {quoted(event.name)} was made with {partitions}, because {event.reason}"
        case PartitionsAdded():
            return f"topic {quoted(event.name)} grew to {event.partition_count} partitions"
        case TopicDeleted():
            return f"topic {quoted(event.name)} was deleted"
        case NodeChanged():
            return f"broker {event.node_id} {event.change}"
        case PartitionChanged():
            return _describe_changes([event])
        case TransactionBegun():
            return f"transaction {quoted(event.transactional_id)} began"
        case TransactionCommitted():
            return f"transaction {quoted(event.transactional_id)} was committed"
        case TransactionAborted():
            return f"transaction {quoted(event.transactional_id)} was aborted, because {event.cause.value}"
        case FaultFired():
            return f"fault: {event.rule}, met by client {quoted(event.client_id)}"
        case AccessDenied():
            return str(event)
        case AclChanged(acl=acl):
            who = f"{quoted(acl.principal)} at {quoted(acl.host)}"
            what = f"{acl.operation} on {acl.pattern_type} {acl.resource_type} {quoted(acl.resource_name)}"
            return f"an ACL was {'created' if event.exists else 'deleted'}: {acl.permission} {who} {what}"
        case TimeAdvanced():
            return f"time was advanced by {timedelta(milliseconds=event.duration_ms)}"
        case ConnectionClosed(reason=str(reason)):
            return f"the broker closed a connection: {reason}"
        case BugFound():
            return f"the broker hit a bug: {event.description}: {event.exception!r}"
    return None


def _describe_changes(changes: list[PartitionChanged]) -> str:
    """They have one cause."""
    named = sorted(changes, key=lambda change: change.name.topic in INTERNAL_TOPICS)[:_MAX_PARTITIONS_NAMED]
    phrases = [f"{change.name} {_describe_change(change)}" for change in named]
    if len(changes) > len(named):
        phrases.append(f"and {len(changes) - len(named)} more")
    return f"{'; '.join(phrases)}, because {changes[0].cause}"


def _describe_change(change: PartitionChanged) -> str:
    before, after = change.before, change.after
    if before.leader == after.leader:
        if before.replicas != after.replicas:
            return f"has its replicas on brokers {list(after.replicas)}"
        return f"is in sync on brokers {list(after.in_sync)}"
    if after.leader == NO_LEADER:
        return "has no leader"
    how = " after an unclean election" if is_unclean(before, after) else ""
    return f"is led by broker {after.leader} in epoch {after.leader_epoch}{how}"


def _describe_group_event(event: groups.GroupEvent) -> str | None:
    match event:
        case groups.MemberJoined():
            return f"was joined by client {quoted(event.client_id)}"
        case groups.MemberRemoved():
            return f"lost a member, because {event.cause.value}"
        case groups.RebalanceStarted() if event.cause not in (groups.Cause.MEMBER_JOINED, groups.Cause.MEMBER_LEFT):
            return f"began to rebalance, because {event.cause.value}"
        case groups.RebalanceCompleted():
            return f"settled with {counted(len(event.member_ids), 'member')} in generation {event.generation}"
        case groups.GroupConverted():
            return f"changed to the {event.kind} protocol, and kept its members"
        case groups.OffsetsCommitted():
            return f"committed {joined([f'{each.topic}-{each.partition} at {each.offset}' for each in event.offsets])}"
        case groups.OffsetsDeleted():
            return f"lost {counted(len(event.partitions), 'offset')}, because {event.cause.value}"
    return None
