"""A run's results: saved as JSON, and shown as the Markdown of docs/performance.md."""

import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from msgspec import Struct

from scripts.benchmark.builds import COMPILED
from scripts.benchmark.contenders import EARLIER, KAFKA
from scripts.benchmark.rounds import CONTROL, Result
from scripts.benchmark.row import Target
from tests.support.java import kafka_jars

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
_BEGIN, _END = "<!-- scripts/bench --publish rewrites from here -->\n", "<!-- to here -->\n"
_MISSED = "**missed**"


class Report(Struct):
    builds: list[str]
    """Targets are for the first."""
    machine: str
    is_quick: bool
    results: list[Result] = []
    failures: list[str] = []

    def markdown(self) -> str:
        parts = [
            "**Not a result: the rounds were short, and Kafka was cold.**" if self.is_quick else "",
            self._beside_kafka(),
            self._beside_earlier(),
            self._alone(),
            "\n".join(f"- **Not measured:** {failure}" for failure in self.failures),
            f"Each figure is the median of the rounds, with the lowest and highest in brackets.\n{self.machine}",
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def misses_a_target(self) -> bool:
        return _MISSED in self.markdown()

    def publish(self, page: Path = PAGE) -> None:
        before, rest = page.read_text().split(_BEGIN)
        page.write_text(f"{before}{_BEGIN}\n{self.markdown()}\n{_END}{rest.split(_END)[1]}")

    def _beside_kafka(self) -> str:
        usual = self.builds[0]
        lines = [
            [
                result.figure.title,
                *(_middle(result, side) for side in (*self.builds, KAFKA)),
                *(_spread(result.ratios(build, KAFKA)) for build in self.builds),
                _verdict(result.figure.target, {usual: result.ratios(usual, KAFKA)}),
                _spread(result.ratios(CONTROL, KAFKA)),
                str(len(result.sides[usual])),
            ]
            for result in self.results
            if result.is_target_a_ratio_to_kafka
        ]
        headings = ["Work", *(f"kbroker, {build}" for build in self.builds), KAFKA]
        headings += [f"{build} / Kafka" for build in self.builds]
        headings += [f"Target, {usual}", "Control: Kafka / Kafka", "Rounds"]
        note = "" if usual == COMPILED else "This install is not compiled, so every figure is for pure Python. "
        note += "The control compares Kafka with itself, to show the noise.\n"
        note += "A ratio inside the control's range means that the brokers are equally fast."
        return _table("Beside Kafka", note, headings, lines)

    def _beside_earlier(self) -> str:
        lines = []
        for result in self.results:
            if EARLIER in result.sides:
                ratios = {build: result.ratios(build, EARLIER) for build in self.builds}
                verdict = _verdict(result.figure.against_earlier, ratios)
                lines.append([result.figure.title, _middle(result, EARLIER), *map(_spread, ratios.values()), verdict])
        headings = ["Work", "Earlier release", *(f"{build} / earlier" for build in self.builds), "Target"]
        return _table("Beside the earlier release", "It was measured in the same rounds.", headings, lines)

    def _alone(self) -> str:
        usual = self.builds[0]
        lines = [
            [
                result.figure.title,
                f"{_spread(result.sides[usual])} {result.figure.unit}".strip(),
                _verdict(result.figure.target, {usual: result.sides[usual]}),
            ]
            for result in self.results
            if not result.is_target_a_ratio_to_kafka
        ]
        note = '"A / B" in a row\'s name means the ratio of the two cases.'
        return _table("kbroker alone", note, ["Work", f"kbroker, {usual}", "Target"], lines)


def describe_machine(with_kafka: bool) -> str:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    text = f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB; "
    text += f"Python {platform.python_version()}"
    if with_kafka:
        java = subprocess.check_output(["java", "--version"], text=True).split()[1]
        text += f"; Apache Kafka {kafka_jars().parent.name} on Java {java}"
    return f"{text}."


def _verdict(target: Target | None, by_build: dict[str, list[float]]) -> str:
    if target is None or not all(by_build.values()):
        return ""
    missing = [build for build, values in by_build.items() if not target.is_met_by(median(values))]
    if not missing:
        return f"{target}: met"
    return f"{target}: {_MISSED}" + ("" if len(missing) == len(by_build) else f" by {missing[0]}")


def _middle(result: Result, side: str) -> str:
    return f"{_number(median(result.sides[side]))} {result.figure.unit}" if side in result.sides else ""


def _spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    middle, lowest, highest = map(_number, (median(values), min(values), max(values)))
    return middle if lowest == highest else f"{middle} ({lowest} to {highest})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:#.3g}"


def _table(title: str, note: str, headings: list[str], lines: list[list[str]]) -> str:
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *lines])
    return f"### {title}\n\n{note}\n\n{table}" if lines else ""
