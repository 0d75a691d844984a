"""Runs rows within a run's time. A row that fails or hangs costs only its own results.

The rows without Kafka go first, on a quiet machine, and take the time that they need. The others share what is left.
"""

import signal
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import click
import msgspec

from scripts.benchmark.builds import PURE
from scripts.benchmark.contenders import EARLIER, KAFKA, Contender
from scripts.benchmark.report import Report
from scripts.benchmark.rounds import FULL, QUICK, Result, run_alone, run_rounds
from scripts.benchmark.row import OwnRow, Row

# A row is stopped when it has overrun its share by this much, or the run's time by the second figure.
_ROW_GRACE_S = 210
_RUN_GRACE_S = 30


class Schedule(ExitStack):
    """The first contender is the build that this environment runs, and Kafka is the last."""

    def __init__(self, report: Report, saved: Path | None, contenders: Sequence[Contender]) -> None:
        super().__init__()
        self._report = report
        self._saved = saved
        self._contenders = [self.enter_context(contender) for contender in contenders]
        self._ends_s = 0.0

    def run(self, rows: Sequence[Row | OwnRow], duration_s: float) -> None:
        self._ends_s = time.monotonic() + duration_s
        self._save()  # a path that cannot be written fails now
        signal.signal(signal.SIGALRM, _out_of_time)
        for own in (row for row in rows if isinstance(row, OwnRow)):
            self._run(own, partial(run_alone, own, self._report.is_quick, self._contenders[0]), 0)
        compared = sorted((row for row in rows if isinstance(row, Row)), key=lambda row: row.has_kafka_side)
        effort = QUICK if self._report.is_quick else FULL
        for index, row in enumerate(compared):
            share_s = (self._ends_s - time.monotonic()) * row.usual_s / sum(each.usual_s for each in compared[index:])
            self._run(row, partial(run_rounds, row, effort, time.monotonic() + share_s, self._sides(row)), share_s)

    def _sides(self, row: Row) -> list[Contender]:
        usual, *others = self._contenders
        # The earlier release goes between the two builds that are compared with it.
        wanted = {EARLIER: row.against_earlier, PURE: row.has_pure_side, KAFKA: row.has_kafka_side}
        return [usual, *(other for name in wanted for other in others if other.name == name and wanted[name])]

    def _run(self, row: Row | OwnRow, measure: Callable[[], list[Result]], share_s: float) -> None:
        started_s = time.monotonic()
        try:
            if started_s > self._ends_s:
                raise TimeoutError("the run's time was up; raise --minutes")
            limit_s = min(share_s + _ROW_GRACE_S, self._ends_s - started_s + _RUN_GRACE_S)
            signal.setitimer(signal.ITIMER_REAL, limit_s)
            try:
                self._report.results += measure()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except Exception as error:
            traceback.print_exc()
            self._report.failures.append(f"{row.title} (`{row.name}`): {type(error).__name__}")
            self._drop_brokers(row)
        click.echo(f"{row.name}: took {time.monotonic() - started_s:.0f} s", err=True)
        self._save()

    def _drop_brokers(self, row: Row | OwnRow) -> None:
        """The next row gets new ones, in place of any that this row may have harmed."""
        if isinstance(row, Row) and row.own_broker:
            return
        for contender in self._sides(row) if isinstance(row, Row) else self._contenders[:1]:
            with suppress(Exception):
                contender.close()

    def _save(self) -> None:
        if self._saved:
            self._saved.write_bytes(msgspec.json.encode(self._report))


def _out_of_time(*_: object) -> None:
    raise TimeoutError("the row ran out of time")
