"""The command line of scripts/bench. Progress goes to standard error, and the report to standard output."""

import signal
import sys
from pathlib import Path

import click
import msgspec

from scripts.benchmark.builds import COMPILED, Build, installed_builds
from scripts.benchmark.contenders import EARLIER, apache_kafka, kbroker
from scripts.benchmark.report import Report, describe_machine
from scripts.benchmark.rows import ROWS
from scripts.benchmark.schedule import Schedule

ROWS_BY_NAME = {row.name: row for row in ROWS}
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS_BY_NAME)))
@click.option("--quick", is_flag=True, help="Short rounds on a cold Kafka: a check that it runs, not a result.")
@click.option("--alone", is_flag=True, help="Leave Kafka out.")
@click.option("--against", type=EXISTING_FILE, help="Also measure an earlier release: the path of its kbroker command.")
@click.option("--minutes", default=25.0, show_default=True, help="The time that the rows share.")
@click.option("--save", type=NEW_FILE, help="Keep the results in this JSON file, which is rewritten after each row.")
@click.option("--publish", type=EXISTING_FILE, help="Measure nothing: put saved results into docs/performance.md.")
@click.option("--profile", type=NEW_FILE, help="Run kbroker alone under cProfile, and write its statistics here.")
def bench(
    names: tuple[str, ...],
    quick: bool,
    alone: bool,
    against: Path | None,
    minutes: float,
    save: Path | None,
    publish: Path | None,
    profile: Path | None,
) -> None:
    """Measure the named rows, or all, on both builds of kbroker and on Apache Kafka.

    Exits with 1 if a row fails, or if a full run misses a target.
    """
    if publish:
        _publish(publish)
        return
    # Unwinding is what stops the brokers and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    builds = installed_builds()
    if COMPILED not in builds:
        click.echo("This install is not compiled, so only pure Python is measured; see kbroker --version.", err=True)
    if profile:
        builds, against, alone = dict([next(iter(builds.items()))]), None, True
    report = Report(list(builds), describe_machine(with_kafka=not alone), quick)
    if against:
        if not against.with_name("python").exists():
            raise click.BadParameter("give the kbroker command of a virtual environment", param_hint="--against")
        builds[EARLIER] = Build(against.absolute())
    for build in builds.values():
        build.byte_compile()
    contenders = [kbroker(name, build, profile) for name, build in builds.items()]
    try:
        with Schedule(report, save, contenders + ([] if alone else [apache_kafka()])) as schedule:
            schedule.run([ROWS_BY_NAME[name] for name in names] or ROWS, minutes * 60)
    finally:
        click.echo(report.markdown(), nl=False)
    if report.failures or (not quick and report.misses_a_target()):
        sys.exit(1)


def _publish(saved: Path) -> None:
    try:
        report = msgspec.json.decode(saved.read_bytes(), type=Report)
    except msgspec.DecodeError as error:
        raise click.ClickException(f"{saved} was not written by --save: {error}") from error
    if report.is_quick:
        raise click.ClickException(f"{saved} is from a --quick run, which is not a result; run without --quick")
    report.publish()


bench(prog_name="scripts/bench")
