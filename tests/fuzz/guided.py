"""Runs one target under atheris, which keeps the inputs that reach new code. This is `scripts/fuzz`."""

import logging
import shutil
import sys
import tempfile
from pathlib import Path

import atheris
import click

_PACKAGES = ["kbroker", "kbroker_protocol", "kbroker_storage"]

with atheris.instrument_imports(include=_PACKAGES):
    from tests.fuzz.targets import TARGETS

_MEMORY_LIMIT_MB = 1024
_PATIENCE_S = 20


@click.command()
@click.argument("name", type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=60, show_default=True, help="How long to go on.")
@click.option("--seed", default=0, help="Makes the run's choices repeatable.")
@click.option(
    "--corpus",
    type=click.Path(file_okay=False, path_type=Path),
    default=".fuzz",
    show_default=True,
    help="Where inputs are kept from run to run, and where one that fails is saved.",
)
@click.option("--replay", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Run only this input.")
def fuzz(name, seconds, seed, corpus, replay):
    """Feed a parser mutated input until it fails, hangs or runs out of memory, or the time is up."""
    logging.disable(logging.CRITICAL)
    folder = corpus / name
    folder.mkdir(parents=True, exist_ok=True)
    # libFuzzer ends the process with no clean-up, so temporary folders go where the next run removes them.
    tempfile.tempdir = f"{folder}.tmp"
    shutil.rmtree(tempfile.tempdir, ignore_errors=True)
    Path(tempfile.tempdir).mkdir()
    with atheris.instrument_imports(include=_PACKAGES):
        target = TARGETS[name]()
        if replay:
            target.check(replay.read_bytes())
            return
        for number, data in enumerate(target.seeds()):
            (folder / f"seed-{number}").write_bytes(data)
        options = {
            "max_total_time": seconds,
            "seed": seed,
            "max_len": 4096,
            "len_control": 0,
            "timeout": _PATIENCE_S,
            "rss_limit_mb": _MEMORY_LIMIT_MB,
            "artifact_prefix": f"{folder}-",
        }
        atheris.Setup([sys.argv[0], str(folder), *(f"-{key}={value}" for key, value in options.items())], target.check)
        atheris.Fuzz()


if __name__ == "__main__":
    fuzz(prog_name="scripts/fuzz")
