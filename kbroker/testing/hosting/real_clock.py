"""A clock that time-machine does not move. Clients that are not written in Python keep the real time too."""

import sys
from contextlib import suppress

from kbroker.clock import Clock


class RealClock(Clock):
    def wall_ms(self) -> int:
        # time-machine changes the built-in functions themselves, and another thread may begin or end that at any time.
        while escape_hatch := getattr(sys.modules.get("time_machine"), "escape_hatch", None):
            with suppress(ValueError):  # it is not travelling
                return int(escape_hatch.time.time_ns()) // 1_000_000
            wall_ms = super().wall_ms()
            if not escape_hatch.is_travelling():
                return wall_ms
        return super().wall_ms()
