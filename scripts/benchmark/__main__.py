"""The command line of scripts/bench. Progress goes to standard error, and the report to standard output."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from scripts.benchmark.contenders import apache_kafka, kbroker
from scripts.benchmark.report import comparison, own_limits, solo
from scripts.benchmark.rounds import FULL, QUICK, OwnResult, run_rounds
from scripts.benchmark.row import OwnRow, Row
from scripts.benchmark.rows import ROWS

ROWS_BY_NAME = {row.name: row for row in ROWS}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS_BY_NAME)))
@click.option("--quick", is_flag=True, help="Short rounds on a cold Kafka: a check that it runs, not a result.")
@click.option("--alone", is_flag=True, help="Measure kbroker only. Needs no Java.")
@click.option(
    "--profile",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Run kbroker alone under cProfile, and write its statistics to this file.",
)
def bench(names: tuple[str, ...], quick: bool, alone: bool, profile: Path | None) -> None:
    """Measure the named rows, or all, on kbroker and Apache Kafka. Exits with 1 if a full run misses a target."""
    # Unwinding is what stops the brokers and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rows = [ROWS_BY_NAME[name] for name in names] or ROWS
    effort = QUICK if quick else FULL
    with ExitStack() as stack:
        ours = stack.enter_context(kbroker(profile))
        theirs = None if alone or profile else stack.enter_context(apache_kafka())
        results = [run_rounds(row, effort, ours, theirs) for row in rows if isinstance(row, Row)]
    with kbroker(None) as ours:  # with Kafka gone, the machine is quiet
        own_results = [OwnResult(row, row.measure(ours, quick)) for row in rows if isinstance(row, OwnRow)]
    if results:
        click.echo(comparison(results, effort) if theirs else solo(results))
    if own_results:
        click.echo(f"\n{own_limits(own_results)}")
    if not quick and not all(result.meets_target for result in own_results + (results if theirs else [])):
        sys.exit(1)


bench(prog_name="scripts/bench")
