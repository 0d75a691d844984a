"""Takes a row's measurements in an order that favours neither broker.

A round measures kbroker, Kafka, and Kafka again as a control; the next runs backwards. So the control goes before and
after Kafka exactly as often as kbroker does, and its ratio shows what order and noise alone can do.
"""

import time
from statistics import median

import click
from msgspec import Struct

from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import Row


class Effort(Struct, frozen=True):
    rounds: int
    """Even, so that each order is run equally often."""
    measurement_s: float
    warm_up_s: float


FULL = Effort(rounds=6, measurement_s=1.2, warm_up_s=20)
QUICK = Effort(rounds=2, measurement_s=0.3, warm_up_s=0)


class Result(Struct):
    """One figure a round in each list. Kafka's are empty when kbroker ran alone."""

    row: Row
    kbroker: list[float] = []
    kafka: list[float] = []
    control: list[float] = []

    def ratios_to_kafka(self, figures: list[float]) -> list[float]:
        return [figure / kafka for figure, kafka in zip(figures, self.kafka, strict=True)]

    @property
    def meets_target(self) -> bool:
        return self.row.target.is_met_by(median(self.ratios_to_kafka(self.kbroker)))


def run_rounds(row: Row, effort: Effort, kbroker: Contender, kafka: Contender | None) -> Result:
    result = Result(row)
    order = [(kbroker, result.kbroker)]
    click.echo(f"{row.name}: warming up", err=True)
    _warm_up(row, effort, kbroker, 0)
    if kafka is not None:
        order += [(kafka, result.kafka), (kafka, result.control)]
        _warm_up(row, effort, kafka, effort.warm_up_s if row.warms_kafka else 0)
    for _ in range(effort.rounds):
        for contender, figures in order:
            figures.append(row.measure(contender, effort.measurement_s))
        taken = ", ".join(f"{contender.name} {figures[-1]:,.0f}" for contender, figures in order)
        click.echo(f"{row.name}: {taken} {row.unit}", err=True)
        order.reverse()
    return result


def _warm_up(row: Row, effort: Effort, contender: Contender, duration_s: float) -> None:
    """Measures once, which may start the broker, and then for the duration. The figures are thrown away."""
    row.measure(contender, effort.measurement_s)
    deadline = time.monotonic() + duration_s
    while time.monotonic() < deadline:
        row.measure(contender, effort.measurement_s)
