"""A bound on the memory that all connections hold together, for requests on their way in or replies on their way out.

Kafka stops reading from everyone at such a bound, so stalled clients can starve the rest. Here the connections that
have been silent longest give up what they hold.
"""

from operator import attrgetter
from typing import Protocol

_SHARE_KEPT = 0.75  # so that the holders are sorted once for many that arrive


class Holder(Protocol):
    last_active_ms: int

    def drop(self, reason: str) -> None:
        """Closes the connection."""

    def release_spare_memory(self) -> None: ...


class HeldBytes:
    def __init__(self, what: str, setting_name: str, limit_bytes: int) -> None:
        """A limit below 1 is none."""
        self._reason = f"{what} took more than {setting_name}={limit_bytes} in all, and it had been silent longest"
        self._limit_bytes = limit_bytes
        self._total_bytes = 0
        self._by_holder: dict[Holder, int] = {}

    def note(self, holder: Holder, size_bytes: int) -> None:
        """It is never this holder that is dropped, so one request or reply always fits."""
        growth_bytes = size_bytes - self._by_holder.pop(holder, 0)
        self._total_bytes += growth_bytes
        if growth_bytes > 0 and self._total_bytes > self._limit_bytes > 0:
            self._make_room()
        if size_bytes:
            self._by_holder[holder] = size_bytes

    def _make_room(self) -> None:
        holders = sorted(self._by_holder, key=attrgetter("last_active_ms"))
        for holder in holders:
            holder.release_spare_memory()
        for holder in holders:
            if self._total_bytes > self._limit_bytes * _SHARE_KEPT and holder in self._by_holder:
                self.note(holder, 0)
                holder.drop(self._reason)
