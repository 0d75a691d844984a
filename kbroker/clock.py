"""The only source of time, so that a test can move it."""

# Unlike `time.time` and `time.monotonic`, this keeps running when a user's test freezes time with freezegun.
from time import CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime_ns


class Clock:
    def wall_ms(self) -> int:
        """For timestamps, and whatever is measured against them."""
        return clock_gettime_ns(CLOCK_REALTIME) // 1_000_000

    def monotonic_ms(self) -> int:
        """For deadlines."""
        return clock_gettime_ns(CLOCK_MONOTONIC) // 1_000_000

    def age_ms(self, stamp_ms: int) -> int:
        """How old a thing is that the broker stamped with `wall_ms`."""
        return self.wall_ms() - stamp_ms

    def cutoff_ms(self, age_ms: int) -> int:
        """The latest stamp that is at least this old."""
        return self.wall_ms() - age_ms
