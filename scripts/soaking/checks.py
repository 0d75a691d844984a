"""Finds the faults in a history. A write whose outcome is unknown may be in its log or not, but only once."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from scripts.soaking.history import (
    COMPACTED,
    CONSUMED_TOPICS,
    COPIED,
    EXPIRING,
    PLAIN,
    RETENTION_S,
    Accepted,
    Assigned,
    Committed,
    Delivered,
    GroupEvent,
    History,
    Log,
    Outcome,
    Place,
    Write,
)


class Kind(StrEnum):
    LOST = auto()
    DOUBLED = auto()
    REORDERED = auto()
    ABORTED = auto()
    """Seen, though its transaction was aborted."""
    TORN = auto()
    """Part of a transaction is there, and part is not."""
    MISPLACED = auto()
    """Seen where nobody was told that it is."""
    UNDELETED = auto()
    """Compaction removed a tombstone, and left what it deleted."""


class Fault(NamedTuple):
    kind: Kind
    detail: str


def faults_in(history: History) -> Iterator[Fault]:
    writes = {write.label: write for write in history.writes}
    stored = set()
    for place, log in history.logs.items():
        if place.topic == COPIED:
            yield from _check_copy(place, log, history.logs[Place(PLAIN, place.partition)])
        else:
            yield from _check_log(place, log, writes)
            stored.update(log.labels.values())
    yield from _check_acknowledged(history, stored)
    yield from _check_keys(history, stored)
    yield from _check_transactions(history, stored)
    for group, events in history.groups.items():
        yield from _check_deliveries(group, events, history.logs, writes)
        yield from _check_progress(group, events)


def _check_log(place: Place, log: Log, writes: dict[str, Write]) -> Iterator[Fault]:
    """All that is there should be, once, and in its writer's order."""
    seen = set()
    latest: dict[str, int] = {}
    for offset, label in log.labels.items():
        where = f"{label} at {place}@{offset}"
        write = writes.get(label)
        if label in seen:
            yield Fault(Kind.DOUBLED, where)
        elif write is None or write.place != place or write.offset not in (None, offset):
            yield Fault(Kind.MISPLACED, f"{where}, written as {write}")
        elif write.outcome is Outcome.ABORTED:
            yield Fault(Kind.ABORTED, where)
        elif write.number < latest.get(write.writer, -1):
            yield Fault(Kind.REORDERED, f"{where}, after number {latest[write.writer]}")
        else:
            latest[write.writer] = write.number
        seen.add(label)


def _check_acknowledged(history: History, stored: set[str]) -> Iterator[Fault]:
    def has_expired(write: Write) -> bool:
        is_below_start = write.offset is None or write.offset < history.logs[write.place].start_offset
        return write.place.topic == EXPIRING and is_below_start and write.sent_s < history.cleanup_ended_s - RETENTION_S

    for write in history.writes:
        is_missing = write.outcome is Outcome.ACKNOWLEDGED and write.label not in stored
        if is_missing and write.place.topic != COMPACTED and not has_expired(write):
            yield Fault(Kind.LOST, str(write))


def _check_keys(history: History, stored: set[str]) -> Iterator[Fault]:
    """Compaction keeps each key's last value, and removes a tombstone no sooner than the values before it."""
    by_key = defaultdict(list)
    for write in history.writes:
        if write.place.topic == COMPACTED and write.outcome is not Outcome.ABORTED:
            by_key[write.place, write.key].append(write)
    for writes in by_key.values():
        is_replaced = False
        removed_tombstone = None
        for write in reversed(writes):
            if write.label in stored:
                if removed_tombstone:
                    yield Fault(Kind.UNDELETED, f"{write} outlived its tombstone, {removed_tombstone.label}")
                break
            if write.outcome is Outcome.ACKNOWLEDGED:
                if write.is_tombstone:
                    removed_tombstone = write
                elif not is_replaced:
                    yield Fault(Kind.LOST, f"the last value of its key: {write}")
                    break
            is_replaced |= write.is_tombstone


def _check_transactions(history: History, stored: set[str]) -> Iterator[Fault]:
    """Even one whose producer never learned how it ended is whole or absent."""
    presences = defaultdict(set)
    for write in history.writes:
        if write.transaction is not None and write.outcome is Outcome.UNKNOWN and write.place.topic != COMPACTED:
            presences[write.writer, write.transaction].add(write.label in stored)
    for (writer, transaction), presence in presences.items():
        if len(presence) > 1:
            yield Fault(Kind.TORN, f"transaction {transaction} of {writer}")


def _check_copy(place: Place, copy: Log, original: Log) -> Iterator[Fault]:
    copied, wanted = list(copy.labels.values()), list(original.labels.values())
    if missing := set(wanted) - set(copied):
        yield Fault(Kind.LOST, f"{place} lacks {len(missing)} records of its original, such as {min(missing)}")
    elif len(copied) > len(wanted):
        yield Fault(Kind.DOUBLED, f"{place} has {len(copied) - len(wanted)} more records than its original")
    elif copied != wanted:
        yield Fault(Kind.REORDERED, f"{place} is not in the order of its original")


def _check_deliveries(
    group: str, events: list[GroupEvent], logs: dict[Place, Log], writes: dict[str, Write]
) -> Iterator[Fault]:
    """A group is given all that its topics hold, and nothing else."""
    delivered = set()
    for event in events:
        if isinstance(event, Delivered):
            delivered.add((event.place, event.offset))
            if event.label in writes and writes[event.label].outcome is Outcome.ABORTED:
                yield Fault(Kind.ABORTED, f"group {group}: {event}")
            elif logs[event.place].labels.get(event.offset) != event.label:
                yield Fault(Kind.MISPLACED, f"group {group}: {event}, which the log does not hold there")
    for place, log in logs.items():
        if place.topic in CONSUMED_TOPICS:
            for offset, label in log.labels.items():
                if (place, offset) not in delivered:
                    yield Fault(Kind.LOST, f"group {group} never got {label} at {place}@{offset}")


def _check_progress(group: str, events: list[GroupEvent]) -> Iterator[Fault]:
    """A member reads on from the last acknowledged commit, in order. An accepted record does not come again."""
    committed: dict[Place, int] = {}
    accepted = set()
    resumes_at: dict[tuple[str, Place], int] = {}
    latest: dict[tuple[str, Place], int] = {}
    for event in events:
        match event:
            case Committed(place, offset):
                committed[place] = offset
            case Accepted(place, offset):
                accepted.add((place, offset))
            case Assigned(member, place):
                resumes_at[member, place] = committed.get(place, 0)
                latest[member, place] = -1
            case Delivered(member, place, offset):
                if (place, offset) in accepted or offset < resumes_at.get((member, place), 0):
                    yield Fault(Kind.DOUBLED, f"group {group}: {event}, which the group was done with")
                elif (member, place) in latest:  # a share group assigns nothing, and promises no order
                    if offset <= latest[member, place]:
                        yield Fault(Kind.REORDERED, f"group {group}: {event}, after offset {latest[member, place]}")
                    latest[member, place] = offset
