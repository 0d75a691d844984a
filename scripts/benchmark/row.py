"""What a row of the benchmark declares."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from scripts.benchmark.contenders import Contender

Measurement = float | tuple[float, ...]
"""The row's figure, followed by one for each that it names in `also`."""


class AtLeast(Struct, frozen=True, tag=True):
    bound: float

    def is_met_by(self, figure: float) -> bool:
        return figure >= self.bound

    def __str__(self) -> str:
        return f"{self.bound:g} or more"


class AtMost(Struct, frozen=True, tag=True):
    bound: float

    def is_met_by(self, figure: float) -> bool:
        return figure <= self.bound

    def __str__(self) -> str:
        return f"{self.bound:g} or less"


class Between(Struct, frozen=True, tag=True):
    lowest: float
    highest: float

    def is_met_by(self, figure: float) -> bool:
        return self.lowest <= figure <= self.highest

    def __str__(self) -> str:
        return f"{self.lowest:g} to {self.highest:g}"


Target = AtLeast | AtMost | Between


class Figure(Struct, frozen=True, kw_only=True):
    """A line of the report."""

    title: str
    unit: str
    """Empty for a ratio."""
    target: Target | None
    against_earlier: Target | None = None
    """For each build's figure divided by an earlier release's. That release takes part only in rows that have one."""

    def own_figure(self) -> "Figure":
        """Without what a row adds to it."""
        return Figure(title=self.title, unit=self.unit, target=self.target, against_earlier=self.against_earlier)


def processor_time(target: Target | None = None) -> Figure:
    """The broker's, for the line below a rate."""
    return Figure(title="↳ processor time per request", unit="µs", target=target, against_earlier=AtMost(1.03))


class Row(Figure, frozen=True, kw_only=True):
    """Its target is for kbroker's figure divided by Kafka's."""

    name: str
    """What selects it on the command line."""
    measure: Callable[[Contender, float], Measurement]
    """Takes one measurement, spending about so many seconds on it. Raises if the broker answered wrongly."""
    also: list[Figure] = []
    measurement_s: float = 1
    usual_s: float = 30
    """What the row needs in all. The rows share a run's time in this proportion."""
    has_pure_side: bool = False
    """Whether pure Python is measured beside the compiled build."""
    has_kafka_side: bool = True
    """Without Kafka, the target is for kbroker's own figure."""
    has_control: bool = True
    """False where Kafka takes many seconds, and far longer than kbroker. Its first measurement then counts too."""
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
