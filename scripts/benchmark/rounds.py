"""Takes a row's measurements in an order that favours neither broker.

A round measures each build of kbroker, Kafka, and Kafka again as a control; the next runs backwards. So the control
goes before and after Kafka exactly as often as kbroker does, and its ratio shows what order and noise alone can do.
"""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

import click
from msgspec import Struct

from scripts.benchmark.contenders import KAFKA, Contender
from scripts.benchmark.row import Figure, Measurement, OwnRow, Row

CONTROL = "control"
_SETTLED_WITHIN = 0.1
_MAX_WARM_UP_SPELLS = 6


class Effort(Struct, frozen=True):
    max_rounds: int
    """Rounds come in pairs, so that each order is run equally often."""
    share_of_measurement: float
    warms_kafka: bool


FULL = Effort(max_rounds=10, share_of_measurement=1, warms_kafka=True)
QUICK = Effort(max_rounds=2, share_of_measurement=0.3, warms_kafka=False)


class Result(Struct):
    figure: Figure
    sides: dict[str, list[float]]
    """One value a round, by the contender's name."""
    is_target_a_ratio_to_kafka: bool

    def ratios(self, side: str, other: str) -> list[float]:
        """Empty unless both were measured."""
        pairs = zip(self.sides.get(side, []), self.sides.get(other, []), strict=False)
        return [value / base if base else math.inf for value, base in pairs]


def run_alone(row: OwnRow, quick: bool, kbroker: Contender) -> list[Result]:
    return _by_figure(row, {kbroker.name: row.measure(kbroker, quick)})


def run_rounds(row: Row, effort: Effort, deadline_s: float, contenders: Sequence[Contender]) -> list[Result]:
    """The first pair of rounds is always run, and each further one if most of it fits before the deadline."""
    with ExitStack() as stack:
        if row.own_broker:
            contenders = [stack.enter_context(row.own_broker(contender)) for contender in contenders]
        return _take_turns(row, effort, deadline_s, {contender.name: contender for contender in contenders})


def _take_turns(row: Row, effort: Effort, deadline_s: float, sides: dict[str, Contender]) -> list[Result]:
    duration_s = row.measurement_s * effort.share_of_measurement
    # A first measurement pays for starting the broker and loading its code, so it is thrown away.
    for name, contender in sides.items():
        if name != KAFKA or row.has_control:
            row.measure(contender, duration_s)
    if KAFKA in sides:
        if effort.warms_kafka and row.warms_kafka:
            _warm_up(row, sides[KAFKA], deadline_s)
        if row.has_control:
            sides[CONTROL] = sides[KAFKA]
    taken: dict[str, list[Measurement]] = {name: [] for name in sides}
    started_s = time.monotonic()
    for number in range(effort.max_rounds):
        now_s = time.monotonic()
        if number and not number % 2 and now_s + (now_s - started_s) / number > deadline_s:
            break
        for name in reversed(sides) if number % 2 else sides:
            taken[name].append(row.measure(sides[name], duration_s))
        latest = ", ".join(f"{name} {_values(values[-1])[0]:,.0f}" for name, values in taken.items())
        click.echo(f"{row.name}: {latest} {row.unit}", err=True)
    return _by_figure(row, taken)


def _by_figure(row: Row | OwnRow, sides: dict[str, Sequence[Measurement]]) -> list[Result]:
    return [
        Result(
            figure,
            {name: [float(_values(each)[index]) for each in measurements] for name, measurements in sides.items()},
            is_target_a_ratio_to_kafka=isinstance(row, Row) and row.has_kafka_side,
        )
        for index, figure in enumerate([row.own_figure(), *row.also])
    ]


def _values(measurement: Measurement) -> tuple[float, ...]:
    return measurement if isinstance(measurement, tuple) else (measurement,)


def _warm_up(row: Row, kafka: Contender, deadline_s: float) -> None:
    """Runs the work in spells until two in a row agree. With few cores, the JVM is slow to finish compiling it."""
    spell_s = min(max((deadline_s - time.monotonic()) / 8, 2.5), 10)
    previous = 0.0
    for number in range(_MAX_WARM_UP_SPELLS):
        if number > 2 and time.monotonic() + 3 * spell_s > deadline_s:
            break
        values = []
        ends_s = time.monotonic() + spell_s
        while time.monotonic() < ends_s:
            values.append(_values(row.measure(kafka, row.measurement_s))[0])
        latest = median(values)
        click.echo(f"{row.name}: warming up, {kafka.name} {latest:,.0f} {row.unit}", err=True)
        if math.isclose(latest, previous, rel_tol=_SETTLED_WITHIN):
            return
        previous = latest
    click.echo(f"{row.name}: {kafka.name} has not settled; is something else running?", err=True)
