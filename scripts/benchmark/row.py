"""What a row of the benchmark declares."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from scripts.benchmark.contenders import Contender

Measurement = float | tuple[float, ...]
"""The row's figure, followed by one for each that it names in `also`."""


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


class Figure(Struct, frozen=True, kw_only=True):
    """A line of the report."""

    title: str
    unit: str
    """Empty for a ratio."""
    target: AtLeast | AtMost | None


class Row(Figure, frozen=True, kw_only=True):
    """Its target is for kbroker's figure divided by Kafka's."""

    name: str
    """What selects it on the command line."""
    measure: Callable[[Contender, float], Measurement]
    """Takes one measurement, spending about so many seconds on it. Raises if the broker answered wrongly."""
    also: list[Figure] = []
    warms_kafka: bool = True
    """False where each measurement starts a JVM of its own, so that there is nothing to keep warm."""
    own_broker: Callable[[Contender], Contender] | None = None
    """For a row that needs other settings, or leaves data behind: makes the broker that all its measurements share."""


class OwnRow(Figure, frozen=True, kw_only=True):
    """A row that Kafka has no part in. Its target is for the median of kbroker's figures, or of ratios of its own."""

    name: str
    measure: Callable[[Contender, bool], Sequence[Measurement]]
    """Takes all the measurements, with less work if told to be quick. A ratio's two sides take turns to go first."""
    also: list[Figure] = []
