"""Finishes rebuilding the indexes of large segments: one segment at a time, and a slice in each turn of the loop."""

import logging

from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from kbroker_storage.log.readable_log import ReadableLog
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger(__name__)

_SLICE_NS = 5_000_000


class IndexRebuilds:
    def __init__(self, clock: Clock, timers: Timers) -> None:
        self._clock = clock
        self._timers = timers
        self._waiting: dict[Segment, ReadableLog] = {}

    def add(self, log: ReadableLog, segment: Segment) -> None:
        if not self._waiting:
            self._go_on_soon()
        self._waiting[segment] = log

    def _go_on_soon(self) -> None:
        # A timer that is due already would run in this same turn.
        self._timers.set(self, self._clock.monotonic_ms() + 2, self._go_on)

    def _go_on(self) -> None:
        slice_end_ns = self._clock.monotonic_ns() + _SLICE_NS
        try:
            while self._waiting and self._clock.monotonic_ns() < slice_end_ns:
                segment, log = next(iter(self._waiting.items()))
                if not _rebuild_more(log, segment):
                    del self._waiting[segment]
        finally:
            if self._waiting:
                self._go_on_soon()


def _rebuild_more(log: ReadableLog, segment: Segment) -> bool:
    """Returns whether any is left to do."""
    if log.files.is_closed or segment not in log.segments:
        return False
    try:
        segment.continue_rebuild()
    except OSError as error:  # the next look-up begins again
        logger.error("Cannot rebuild the indexes of %s: %s", segment.file.path, error)
    return segment.is_rebuilding
