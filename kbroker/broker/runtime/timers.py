"""Keyed deadlines on the monotonic clock, all served by one loop timer.

Putting a deadline off, as every heartbeat does, only changes a dictionary entry: the stale heap entry is moved when it
surfaces.
"""

import asyncio
import heapq
from collections.abc import Callable, Hashable
from itertools import count

from kbroker.clock import Clock

_MAX_STALE_ENTRIES = 1024


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._timers: dict[Hashable, tuple[int, Callable[[], object]]] = {}
        self._heap: list[tuple[int, int, Hashable]] = []
        self._tie_breakers = count()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_ms = 0

    def set(self, key: Hashable, deadline_ms: int, callback: Callable[[], object]) -> None:
        """Replaces any timer with the same key."""
        previous = self._timers.get(key)
        self._timers[key] = (deadline_ms, callback)
        if previous is None or deadline_ms < previous[0]:
            self._push(key, deadline_ms)
            if self._alarm is None or deadline_ms < self._alarm_ms:
                self._arm()

    def cancel(self, key: Hashable) -> None:
        self._timers.pop(key, None)
        if len(self._heap) > 2 * len(self._timers) + _MAX_STALE_ENTRIES:
            self._heap = sorted((due_ms, next(self._tie_breakers), key) for key, (due_ms, _) in self._timers.items())

    def run_due(self) -> None:
        """Called by the loop, and by whoever moves the clock."""
        now_ms = self._clock.monotonic_ms()
        try:
            while self._heap and self._heap[0][0] <= now_ms:
                listed_ms, _, key = heapq.heappop(self._heap)
                if key not in self._timers:
                    continue
                deadline_ms, callback = self._timers[key]
                if deadline_ms > listed_ms:
                    self._push(key, deadline_ms)
                else:
                    del self._timers[key]
                    callback()
        finally:  # a bug in one callback must not silence the others
            self._arm()

    def close(self) -> None:
        self._timers.clear()
        self._heap.clear()
        self._arm()

    def _push(self, key: Hashable, deadline_ms: int) -> None:
        heapq.heappush(self._heap, (deadline_ms, next(self._tie_breakers), key))

    def _arm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None
        if self._heap:
            self._alarm_ms = self._heap[0][0]
            delay_ms = max(self._alarm_ms - self._clock.monotonic_ms(), 0)
            self._alarm = asyncio.get_running_loop().call_later(delay_ms / 1000, self.run_due)
