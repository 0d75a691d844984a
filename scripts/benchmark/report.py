"""Results as lines of Markdown, ready for docs/performance.md."""

import os
import platform
import subprocess
from collections.abc import Sequence
from statistics import median

from scripts.benchmark.rounds import Effort, Result
from scripts.benchmark.row import Figure
from tests.support.java import kafka_jars


def heading(with_kafka: bool) -> str:
    ratios = ["Kafka", "kbroker / Kafka", "Target", "Control: Kafka / Kafka", "Rounds"]
    cells = ["Work", "kbroker", *(ratios if with_kafka else ["Target"])]
    return f"{_line(*cells)}\n{_line(*['---'] * len(cells))}"


def result_line(result: Result) -> str:
    title, unit = result.figure.title, result.figure.unit
    if not result.kafka:
        return _line(title, f"{_spread(result.kbroker)} {unit}".strip(), _verdict(result))
    return _line(
        title,
        f"{_number(median(result.kbroker))} {unit}",
        f"{_number(median(result.kafka))} {unit}",
        _spread(result.ratios_to_kafka(result.kbroker)),
        _verdict(result),
        _spread(result.ratios_to_kafka(result.control)),
        str(len(result.kafka)),
    )


def failure_line(figure: Figure, error: Exception) -> str:
    return _line(figure.title, f"**failed**: {type(error).__name__}")


def method(effort: Effort) -> str:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    java = subprocess.run(["java", "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    warning = "" if effort.warms_kafka else " **Not a result: Kafka was cold.**"
    return (
        f"Medians of the rounds, with the lowest and highest in brackets.{warning}\n"
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB; "
        f"Python {platform.python_version()}; Apache Kafka {kafka_jars().parent.name} on Java {java}."
    )


def _verdict(result: Result) -> str:
    if result.figure.target is None or not result.is_judged:
        return ""
    return f"{result.figure.target}: {'**missed**' if result.misses_target else 'met'}"


def _spread(values: Sequence[float]) -> str:
    middle, lowest, highest = map(_number, (median(values), min(values), max(values)))
    return middle if lowest == highest else f"{middle} ({lowest} to {highest})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:#.3g}"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
