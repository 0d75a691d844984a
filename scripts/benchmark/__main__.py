"""The command line of scripts/bench. Progress goes to standard error, and the report to standard output."""

import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from scripts.benchmark import report
from scripts.benchmark.contenders import Contender, apache_kafka, kbroker
from scripts.benchmark.rounds import FULL, QUICK, Result, run_alone, run_rounds
from scripts.benchmark.row import OwnRow, Row
from scripts.benchmark.rows import ROWS

ROWS_BY_NAME = {row.name: row for row in ROWS}
# The rows that Kafka takes part in share this time.
COMPARISONS_S = 11 * 60


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS_BY_NAME)))
@click.option("--quick", is_flag=True, help="Short rounds on a cold Kafka: a check that it runs, not a result.")
@click.option("--alone", is_flag=True, help="Measure kbroker only.")
@click.option(
    "--profile",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Run kbroker alone under cProfile, and write its statistics to this file.",
)
def bench(names: tuple[str, ...], quick: bool, alone: bool, profile: Path | None) -> None:
    """Measure the named rows, or all, on kbroker and Apache Kafka.

    Exits with 1 if a row fails, or if a full run misses a target.
    """
    # Unwinding is what stops the brokers and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rows = [ROWS_BY_NAME[name] for name in names] or ROWS
    effort = QUICK if quick else FULL
    outcomes = []
    with kbroker(profile) as ours:
        if compared := [row for row in rows if isinstance(row, Row)]:
            with apache_kafka() as kafka:
                theirs = None if alone or profile else kafka
                click.echo(report.heading(with_kafka=theirs is not None))
                ends_s = time.monotonic() + COMPARISONS_S
                for index, row in enumerate(compared):
                    deadline_s = time.monotonic() + (ends_s - time.monotonic()) / (len(compared) - index)
                    outcomes.append(_run(row, partial(run_rounds, row, effort, deadline_s, ours, theirs), ours, kafka))
            click.echo(f"\n{report.method(effort)}\n" if theirs else "")
        if own := [row for row in rows if isinstance(row, OwnRow)]:  # with Kafka gone, the machine is quiet
            click.echo(report.heading(with_kafka=False))
            outcomes += [_run(row, partial(run_alone, row, quick, ours), ours) for row in own]
    if not all(outcomes) or (not quick and any(result.misses_target for results in outcomes for result in results)):
        sys.exit(1)


def _run(row: Row | OwnRow, measure: Callable[[], list[Result]], *contenders: Contender) -> list[Result]:
    """Prints the row's results at once. One that fails has none, and leaves new brokers to the next."""
    started_s = time.monotonic()
    try:
        results = measure()
    except Exception as error:
        traceback.print_exc()
        click.echo(report.failure_line(row, error))
        for contender in contenders:
            with suppress(Exception):
                contender.close()
        return []
    click.echo("\n".join(map(report.result_line, results)))
    click.echo(f"{row.name}: took {time.monotonic() - started_s:.0f} s", err=True)
    return results


bench(prog_name="scripts/bench")
