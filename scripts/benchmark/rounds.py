"""Takes a row's measurements in an order that favours neither broker.

A round measures kbroker, Kafka, and Kafka again as a control; the next runs backwards. So the control goes before and
after Kafka exactly as often as kbroker does, and its ratio shows what order and noise alone can do.
"""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

import click
from msgspec import Struct

from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import Figure, Measurement, OwnRow, Row

_WARM_UP_SPELL_S = 5
_MAX_WARM_UP_SPELLS = 6
_SETTLED_WITHIN = 0.1


class Effort(Struct, frozen=True):
    max_rounds: int
    """Rounds come in pairs, so that each order is run equally often."""
    measurement_s: float
    warms_kafka: bool


FULL = Effort(max_rounds=6, measurement_s=1, warms_kafka=True)
QUICK = Effort(max_rounds=2, measurement_s=0.3, warms_kafka=False)


class Result(Struct):
    """One value a round in each list. Kafka's are empty when kbroker ran alone."""

    figure: Figure
    kbroker: list[float]
    kafka: list[float] = []
    control: list[float] = []
    is_judged: bool = True
    """False where the target is for a ratio to Kafka, which did not run."""

    def ratios_to_kafka(self, values: list[float]) -> list[float]:
        return [value / kafka for value, kafka in zip(values, self.kafka, strict=True)]

    @property
    def misses_target(self) -> bool:
        judged = self.ratios_to_kafka(self.kbroker) if self.kafka else self.kbroker
        return self.is_judged and self.figure.target is not None and not self.figure.target.is_met_by(median(judged))


def run_alone(row: OwnRow, quick: bool, kbroker: Contender) -> list[Result]:
    return _by_figure(row, [row.measure(kbroker, quick)], is_judged=True)


def run_rounds(
    row: Row, effort: Effort, deadline_s: float, kbroker: Contender, kafka: Contender | None
) -> list[Result]:
    """The first pair of rounds is always run, and each further one if most of it fits before the deadline."""
    with ExitStack() as stack:
        if row.own_broker:
            kbroker = stack.enter_context(row.own_broker(kbroker))
            kafka = kafka and stack.enter_context(row.own_broker(kafka))
        return _take_turns(row, effort, deadline_s, kbroker, kafka)


def _take_turns(
    row: Row, effort: Effort, deadline_s: float, kbroker: Contender, kafka: Contender | None
) -> list[Result]:
    sides: list[tuple[Contender, list[Measurement]]] = [(kbroker, [])]
    # A first measurement pays for starting the broker and loading its code, so it is thrown away.
    row.measure(kbroker, effort.measurement_s)
    if kafka is not None:
        sides += [(kafka, []), (kafka, [])]
        row.measure(kafka, effort.measurement_s)
        if effort.warms_kafka and row.warms_kafka:
            _warm_up(row, effort, kafka)
    started_s = time.monotonic()
    for number in range(effort.max_rounds):
        now_s = time.monotonic()
        if number and not number % 2 and now_s + (now_s - started_s) / number > deadline_s:
            break
        for contender, measurements in reversed(sides) if number % 2 else sides:
            measurements.append(row.measure(contender, effort.measurement_s))
        taken = ", ".join(f"{contender.name} {_values(taken[-1])[0]:,.0f}" for contender, taken in sides)
        click.echo(f"{row.name}: {taken} {row.unit}", err=True)
    return _by_figure(row, [measurements for _, measurements in sides], is_judged=kafka is not None)


def _by_figure(row: Row | OwnRow, sides: Sequence[Sequence[Measurement]], is_judged: bool) -> list[Result]:
    return [
        Result(figure, *([_values(measurement)[index] for measurement in side] for side in sides), is_judged=is_judged)
        for index, figure in enumerate([row, *row.also])
    ]


def _values(measurement: Measurement) -> tuple[float, ...]:
    return measurement if isinstance(measurement, tuple) else (measurement,)


def _warm_up(row: Row, effort: Effort, kafka: Contender) -> None:
    """Runs the work in spells until two in a row agree. With few cores, the JVM is slow to finish compiling it."""
    previous = 0.0
    for _ in range(_MAX_WARM_UP_SPELLS):
        values = []
        deadline = time.monotonic() + _WARM_UP_SPELL_S
        while time.monotonic() < deadline:
            values.append(_values(row.measure(kafka, effort.measurement_s))[0])
        latest = median(values)
        click.echo(f"{row.name}: warming up, {kafka.name} {latest:,.0f} {row.unit}", err=True)
        if math.isclose(latest, previous, rel_tol=_SETTLED_WITHIN):
            return
        previous = latest
    click.echo(f"{row.name}: {kafka.name} has not settled; is something else running?", err=True)
