"""What a row of the benchmark declares."""

from collections.abc import Callable

from msgspec import Struct

from scripts.benchmark.contenders import Contender


class AtLeast(Struct, frozen=True):
    ratio: float

    def is_met_by(self, ratio: float) -> bool:
        return ratio >= self.ratio

    def __str__(self) -> str:
        return f"{self.ratio:g} or more"


class AtMost(Struct, frozen=True):
    ratio: float

    def is_met_by(self, ratio: float) -> bool:
        return ratio <= self.ratio

    def __str__(self) -> str:
        return f"{self.ratio:g} or less"


class Row(Struct, frozen=True, kw_only=True):
    name: str
    """What selects it on the command line."""
    title: str
    unit: str
    measure: Callable[[Contender, float], float]
    """Takes one figure, spending about so many seconds on it. Raises if the broker answered wrongly."""
    target: AtLeast | AtMost
    """For kbroker's figure divided by Kafka's."""
    warms_kafka: bool = True
    """False where each measurement starts a JVM of its own, so that there is nothing to keep warm."""
