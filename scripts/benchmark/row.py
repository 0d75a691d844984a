"""What a row of the benchmark declares."""

from collections.abc import Callable

from msgspec import Struct

from scripts.benchmark.contenders import Contender


class AtLeast(Struct, frozen=True):
    bound: float

    def is_met_by(self, figure: float) -> bool:
        return figure >= self.bound

    def __str__(self) -> str:
        return f"{self.bound:g} or more"


class AtMost(Struct, frozen=True):
    bound: float

    def is_met_by(self, figure: float) -> bool:
        return figure <= self.bound

    def __str__(self) -> str:
        return f"{self.bound:g} or less"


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


class OwnRow(Struct, frozen=True, kw_only=True):
    """A row that Kafka has no part in: a limit on kbroker's own figure, or on its ratio to a baseline of the row's."""

    name: str
    title: str
    unit: str
    """Empty for a ratio."""
    measure: Callable[[Contender, bool], list[float]]
    """Takes all the figures, with less work if told to be quick. A ratio's two sides take turns to go first."""
    target: AtLeast | AtMost
    """For the median."""
