"""A rate as Kafka measures it for quotas: the bytes in the last few windows, over the time since the oldest began."""

from collections import deque

import msgspec

from kbroker.config.value_types import INT_MAX


class _Window(msgspec.Struct):
    start_ms: int
    last_used_ms: int
    size_bytes: int = 0


class ByteRate:
    def __init__(self, window_count: int, window_ms: int) -> None:
        self._window_count = window_count
        self._window_ms = window_ms
        self._windows: deque[_Window] = deque(maxlen=window_count + 1)  # the oldest may be only partly out of date

    def add(self, size_bytes: int, now_ms: int) -> None:
        windows = self._windows
        while windows and self._is_over(windows[0], now_ms):
            windows.popleft()
        if not windows or now_ms - windows[-1].start_ms >= self._window_ms:
            windows.append(_Window(now_ms, now_ms))
        windows[-1].size_bytes += size_bytes
        windows[-1].last_used_ms = now_ms

    def throttle_ms(self, quota: float) -> int:
        """How long after the last `add` the rate will be down to so many bytes a second."""
        span_ms = self._windows[-1].last_used_ms - self._windows[0].start_ms
        # A newcomer counts as having been quiet until now, so it may begin with a burst.
        span_ms += max(self._window_count - 1 - span_ms // self._window_ms, 0) * self._window_ms
        needed_ms = sum(window.size_bytes for window in self._windows) * 1000 / quota
        return min(max(round(needed_ms - max(span_ms, 1)), 0), INT_MAX)

    def is_forgotten(self, now_ms: int) -> bool:
        return self._is_over(self._windows[-1], now_ms)

    def _is_over(self, window: _Window, now_ms: int) -> bool:
        return now_ms - window.last_used_ms >= self._window_count * self._window_ms
