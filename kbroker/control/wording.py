"""Short phrases for a person. What a client wrote goes through `quoted`, so that it stays text and stays short."""

import heapq
from collections.abc import Collection, Iterable
from itertools import islice

_MAX_LISTED = 10
_MAX_QUOTED = 80
_MAX_KEPT = 500


def quoted(text: str | bytes | None) -> str:
    return repr(text) if text is None or len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]!r}..."


def cut(text: str | None) -> str | None:
    """As much of a client's text as is worth keeping."""
    return text[:_MAX_KEPT] if text else None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def joined(phrases: Collection[str]) -> str:
    return _first_few(phrases, len(phrases))


def listed(names: Collection[str]) -> str:
    return _first_few(map(quoted, names), len(names))


def listed_in_order(names: Collection[str]) -> str:
    return _first_few(map(quoted, heapq.nsmallest(_MAX_LISTED, names)), len(names))


def _first_few(phrases: Iterable[str], count: int) -> str:
    rest = f" and {count - _MAX_LISTED} more" if count > _MAX_LISTED else ""
    return ", ".join(islice(phrases, _MAX_LISTED)) + rest
