"""A place in a topic as a person gives it, and the offset that it means in each partition."""

import itertools
import re
from collections.abc import Mapping
from datetime import datetime
from enum import Enum

from msgspec import Struct

from kbroker.client.errors import ClientError
from kbroker.client.records.consumer import Consumer
from kbroker.control.topics.dates import parse_date_ms

FORMS = "beginning, end, an offset (42), the last n records (-10), a time ago (10m) or a date (2025-01-31T09:00)"

_UNITS_MS = {
    name: unit_ms
    for names, unit_ms in [
        ("ms", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
        ("d day days", 86_400_000),
        ("w week weeks", 604_800_000),
    ]
    for name in names.split()
}
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]+)?) *([a-z]+) *"


class Edge(Enum):
    BEGINNING = "beginning"
    END = "end"


class Offset(Struct, frozen=True):
    offset: int


class Last(Struct, frozen=True):
    count: int


class Time(Struct, frozen=True):
    timestamp_ms: int


Position = Edge | Offset | Last | Time


def parse_position(text: str) -> Position:
    """A date without a zone is local time. Raises ValueError."""
    word = text.strip().lower()
    if word in ("beginning", "earliest", "start"):
        return Edge.BEGINNING
    if word in ("end", "latest", "now"):
        return Edge.END
    if re.fullmatch(r"[0-9]{1,19}", word):
        return Offset(int(word))
    if last := re.fullmatch(r"(?:-|last[ :]?)([0-9]{1,18})", word):
        return Last(int(last[1]))
    duration = word.removeprefix("-").removesuffix("ago")
    try:
        if re.fullmatch(f"(?:{_AMOUNT})+", duration):
            age_ms = sum(float(amount) * _UNITS_MS[unit] for amount, unit in re.findall(_AMOUNT, duration))
            timestamp_ms = datetime.now().timestamp() * 1000 - age_ms
        else:
            timestamp_ms = parse_date_ms(text)
    except (KeyError, ValueError):
        raise ValueError(f"expected {FORMS}, and got {text!r}") from None
    # To the broker, a negative time has a meaning of its own.
    return Time(max(0, round(timestamp_ms)))


def resolve(position: Position, consumer: Consumer, spans: Mapping[int, range]) -> dict[int, int]:
    """`spans` has the offsets that each partition holds. The result lies within them, or at their ends."""
    match position:
        case Edge.BEGINNING:
            return {partition: span.start for partition, span in spans.items()}
        case Edge.END:
            return {partition: span.stop for partition, span in spans.items()}
        case Offset(offset):
            if offset > (end := max(span.stop for span in spans.values())):
                raise ClientError(f"offset {offset} is past the end, which is {end}; for a time, give a date or 10m")
            return nearest(position, consumer, spans)
        case Time(timestamp_ms):
            found = consumer.offsets_at(spans, timestamp_ms)
            return {p: span.stop if found[p] < 0 else min(found[p], span.stop) for p, span in spans.items()}
        case Last(count):
            return _before_the_last(count, consumer, spans)


def nearest(position: Position, consumer: Consumer, spans: Mapping[int, range]) -> dict[int, int]:
    """As `resolve`, but an offset past every end stands for the ends."""
    if isinstance(position, Offset):
        return {partition: _within(span, position.offset) for partition, span in spans.items()}
    return resolve(position, consumer, spans)


def shifted(offset: int, count: int, consumer: Consumer, partition: int, span: range) -> int:
    """`count` records on, or back if it is negative. A shift by offsets might skip only a transaction's marker."""
    offset = _within(span, offset)
    if count < 0:
        return _before_the_last(-count, consumer, {partition: range(span.start, offset)})[partition]
    for _, record in itertools.islice(consumer.read({partition: range(offset, span.stop)}), count):
        offset = record.offset + 1
    return offset


def _within(span: range, offset: int) -> int:
    return min(max(offset, span.start), span.stop)


def _before_the_last(count: int, consumer: Consumer, spans: Mapping[int, range]) -> dict[int, int]:
    """Records are counted by reading them, since markers, aborted transactions and compaction use up offsets."""
    tails = {}
    surplus = -count
    for partition, span in spans.items():
        tail, found, step = range(span.stop, span.stop), 0, count
        while found < count and tail.start > span.start:
            earlier = range(max(span.start, tail.start - step), tail.start)
            found += sum(1 for _ in consumer.read({partition: earlier}))
            tail, step = range(earlier.start, span.stop), step * 2
        tails[partition] = tail
        surplus += found
    starts = {partition: tail.start for partition, tail in tails.items()}
    for partition, record in itertools.islice(consumer.read(tails), max(surplus, 0)):
        starts[partition] = record.offset + 1
    return starts
