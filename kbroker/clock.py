"""The only source of time, so that a test can move it.

A jump in time does not move the clocks, since clients' clocks would stay behind. It makes older what was stamped
before it.
"""

from typing import NamedTuple

from kbroker.system import CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime_ns


class Jump(NamedTuple):
    wall_ms: int
    """The latest stamp that it ages."""
    duration_ms: int


class Clock:
    jumps: tuple[Jump, ...] = ()
    """Oldest first."""

    def wall_ms(self) -> int:
        """For timestamps, and whatever is measured against them."""
        return clock_gettime_ns(CLOCK_REALTIME) // 1_000_000

    def monotonic_ms(self) -> int:
        """For deadlines."""
        return clock_gettime_ns(CLOCK_MONOTONIC) // 1_000_000

    def elapsed_ms(self) -> int:
        """For deadlines that a jump in time brings nearer."""
        return self.monotonic_ms() + sum(jump.duration_ms for jump in self.jumps)

    def monotonic_ns(self) -> int:
        """For measuring how long work takes."""
        return clock_gettime_ns(CLOCK_MONOTONIC)

    def age_ms(self, stamp_ms: int) -> int:
        """How old a thing is that the broker stamped with `wall_ms`."""
        return self.wall_ms() - stamp_ms + sum(jump.duration_ms for jump in self.jumps if stamp_ms <= jump.wall_ms)

    def cutoff_ms(self, age_ms: int) -> int:
        """The latest stamp that is at least this old."""
        cutoff_ms = self.wall_ms() - age_ms
        for jump in reversed(self.jumps):
            if cutoff_ms < jump.wall_ms:
                cutoff_ms = min(cutoff_ms + jump.duration_ms, jump.wall_ms)
        return cutoff_ms
