"""Results as Markdown, ready for docs/performance.md."""

import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from statistics import median

from scripts.benchmark.rounds import Effort, OwnResult, Result
from tests.support.java import kafka_jars


def comparison(results: Sequence[Result], effort: Effort) -> str:
    table = _table(
        ["Work", "kbroker", "Kafka", "kbroker / Kafka", "Target", "Control: Kafka / Kafka"],
        (
            [
                result.row.title,
                f"{median(result.kbroker):,.0f} {result.row.unit}",
                f"{median(result.kafka):,.0f} {result.row.unit}",
                _spread(result.ratios_to_kafka(result.kbroker), "#.3g"),
                _verdict(result),
                _spread(result.ratios_to_kafka(result.control), "#.3g"),
            ]
            for result in results
        ),
    )
    method = f"Medians of {effort.rounds} rounds, with the lowest and highest in brackets."
    if not effort.warms_kafka:
        method += " **Not a result: Kafka was cold.**"
    return f"{table}\n\n{method}\n{_setting()}"


def solo(results: Sequence[Result]) -> str:
    return _table(
        ["Work", "kbroker"],
        ([result.row.title, f"{_spread(result.kbroker, ',.0f')} {result.row.unit}"] for result in results),
    )


def own_limits(results: Sequence[OwnResult]) -> str:
    return _table(
        ["Work", "kbroker", "Target"],
        (
            [result.row.title, f"{_spread(result.figures, '.3g')} {result.row.unit}".strip(), _verdict(result)]
            for result in results
        ),
    )


def _verdict(result: Result | OwnResult) -> str:
    return f"{result.row.target}: {'met' if result.meets_target else '**missed**'}"


def _spread(figures: Sequence[float], style: str) -> str:
    return f"{median(figures):{style}} ({min(figures):{style}} to {max(figures):{style}})"


def _table(headings: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *lines])


def _setting() -> str:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    java = subprocess.run(["java", "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB; "
        f"Python {platform.python_version()}; Apache Kafka {kafka_jars().parent.name} on Java {java}."
    )
