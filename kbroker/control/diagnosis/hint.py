"""What every kind of hint has in common."""

from collections.abc import Hashable
from typing import TypeVar

import msgspec

EvidenceT = TypeVar("EvidenceT")

WATCHED_REQUESTS = 8
"""Of each kind, on a connection."""
_MAX_SUSPECTS = 16


class Hint(msgspec.Struct, frozen=True):
    subject: Hashable
    """Hints with the same subject say the same thing."""
    text: str


def remember(latest: dict[str, EvidenceT], name: str, evidence: EvidenceT) -> None:
    latest[name] = evidence
    if len(latest) > _MAX_SUSPECTS:
        del latest[next(iter(latest))]
