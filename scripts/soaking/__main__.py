"""The command line of scripts/soak. Progress goes to standard error, and the verdict to standard output."""

import itertools
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from scripts.soaking.checks import faults_in
from scripts.soaking.history import COMPACTED, EXPIRING, Accepted, Committed, History, Outcome
from scripts.soaking.run import soak

_FAULTS_SHOWN = 20


@click.command()
@click.option("--minutes", type=click.FloatRange(0.5), default=1, show_default=True, help="How long the clients write.")
@click.option("--kills", type=click.IntRange(0), default=10, show_default=True, help="How often the broker is killed.")
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="Of every choice. Random by default.")
@click.option(
    "--brokers",
    type=click.IntRange(1, 9),
    default=1,
    show_default=True,
    help="With several, single brokers also crash between the kills.",
)
def main(minutes: float, kills: int, seed: int, brokers: int) -> None:
    """Kill a busy broker at random, then check the history. Exits with 1, and keeps the data, if it has a fault."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding is what stops the broker
    folder = Path(tempfile.mkdtemp(prefix="kbroker-soak-"))
    click.echo(f"Seed {seed}. The data is in {folder} until the run has passed.")
    scene = soak(folder, minutes * 60, kills, seed, brokers)
    for error, count in sorted(scene.errors.items()):
        click.echo(f"{error}, {count} times", err=True)
    work = _work_done(scene.history)
    if brokers > 1:
        work["crashes of single brokers"] = scene.node_crashes
    for what, count in work.items():
        click.echo(f"{count:>10,} {what}")
    faults = list(faults_in(scene.history))
    for kind, detail in itertools.islice(faults, _FAULTS_SHOWN):
        click.echo(f"{kind}: {detail}")
    if faults:
        sys.exit(f"Failed: {', '.join(f'{n:,} {kind}' for kind, n in Counter(kind for kind, _ in faults).items())}.")
    if not all(work.values()):
        sys.exit("Failed: some of the work never happened, so it was not checked. Allow more time for each kill.")
    shutil.rmtree(folder)
    click.echo(f"Passed: no fault in {minutes:g} min and {kills} kills.")


def _work_done(history: History) -> dict[str, int]:
    acknowledged = [write for write in history.writes if write.outcome is Outcome.ACKNOWLEDGED]
    by_writer = Counter(write.writer for write in acknowledged)
    writers = sorted({write.writer for write in history.writes})
    work = {f"writes acknowledged to {writer}": by_writer[writer] for writer in writers}
    work["writes aborted"] = sum(write.outcome is Outcome.ABORTED for write in history.writes)
    for topic, cleanup in ((EXPIRING, "retention"), (COMPACTED, "compaction")):
        kept = {label for place, log in history.logs.items() if place.topic == topic for label in log.labels.values()}
        removed = (write.place.topic == topic and write.label not in kept for write in acknowledged)
        work[f"records removed by {cleanup}"] = sum(removed)
    for group, events in history.groups.items():
        work[f"commits or acceptances in the {group} group"] = sum(
            isinstance(event, Committed | Accepted) for event in events
        )
    return work


main(prog_name="scripts/soak")
