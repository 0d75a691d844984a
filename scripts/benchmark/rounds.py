"""Takes a row's measurements in an order that favours neither broker.

A round measures kbroker, Kafka, and Kafka again as a control; the next runs backwards. So the control goes before and
after Kafka exactly as often as kbroker does, and its ratio shows what order and noise alone can do.
"""

import math
import time
from statistics import median

import click
from msgspec import Struct

from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import OwnRow, Row

_WARM_UP_SPELL_S = 8
_MAX_WARM_UP_SPELLS = 10
_SETTLED_WITHIN = 0.1


class Effort(Struct, frozen=True):
    rounds: int
    """Even, so that each order is run equally often."""
    measurement_s: float
    warms_kafka: bool


FULL = Effort(rounds=6, measurement_s=1.2, warms_kafka=True)
QUICK = Effort(rounds=2, measurement_s=0.3, warms_kafka=False)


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


class OwnResult(Struct):
    row: OwnRow
    figures: list[float]

    @property
    def meets_target(self) -> bool:
        return self.row.target.is_met_by(median(self.figures))


def run_rounds(row: Row, effort: Effort, kbroker: Contender, kafka: Contender | None) -> Result:
    result = Result(row)
    order = [(kbroker, result.kbroker)]
    # A first measurement pays for starting the broker and loading its code, so it is thrown away.
    row.measure(kbroker, effort.measurement_s)
    if kafka is not None:
        order += [(kafka, result.kafka), (kafka, result.control)]
        row.measure(kafka, effort.measurement_s)
        if effort.warms_kafka and row.warms_kafka:
            _warm_up(row, effort, kafka)
    for _ in range(effort.rounds):
        for contender, figures in order:
            figures.append(row.measure(contender, effort.measurement_s))
        taken = ", ".join(f"{contender.name} {figures[-1]:,.0f}" for contender, figures in order)
        click.echo(f"{row.name}: {taken} {row.unit}", err=True)
        order.reverse()
    return result


def _warm_up(row: Row, effort: Effort, kafka: Contender) -> None:
    """Runs the work in spells until two in a row agree. With few cores, the JVM is slow to finish compiling it."""
    previous = 0.0
    for _ in range(_MAX_WARM_UP_SPELLS):
        figures = []
        deadline = time.monotonic() + _WARM_UP_SPELL_S
        while time.monotonic() < deadline:
            figures.append(row.measure(kafka, effort.measurement_s))
        latest = median(figures)
        click.echo(f"{row.name}: warming up, {kafka.name} {latest:,.0f} {row.unit}", err=True)
        if math.isclose(latest, previous, rel_tol=_SETTLED_WITHIN):
            return
        previous = latest
    click.echo(f"{row.name}: {kafka.name} has not settled; is something else running?", err=True)
