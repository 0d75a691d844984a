"""`kbroker serve`: from arguments to checked settings. Nothing is created or opened until all of them have passed."""

import logging
import platform
from collections.abc import Sequence
from pathlib import Path

import click

from kbroker.cli.terminal import BadInput, Failure, log_to_stderr
from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.config.listeners import MAX_PORT
from kbroker.config.value_types import Int

logger = logging.getLogger(__name__)


def _parse_override(text: str) -> Entry:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise ValueError(f"expected KEY=VALUE, such as num.partitions=3, and got {text!r}")
    return Entry(name.strip(), value, "--override")


def _parse_topic(text: str) -> tuple[str, int | None]:
    name, colon, count = text.partition(":")
    try:
        return name, Int(at_least=1).parse(count) if colon else None
    except ValueError:
        raise ValueError(f"expected NAME or NAME:PARTITIONS, such as orders:3, and got {text!r}") from None


def _show_settings(ctx: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if not wanted:
        return
    from kbroker.config.reference import broker_areas, describe_default

    formatter = ctx.make_formatter()
    for title, rows in broker_areas().items():
        with formatter.section(title):
            formatter.write_dl([(row.name, f"{row.help} [default: {describe_default(row)}]") for row in rows])
    click.echo(formatter.getvalue(), nl=False)
    ctx.exit()


@click.command()
@click.argument("properties", required=False, type=click.Path(path_type=Path), metavar="[server.properties]")
@click.option("--port", type=click.IntRange(0, MAX_PORT), metavar="PORT", help="9092 by default; 0 picks a free one.")
@click.option(
    "--data-dir", metavar="FOLDER", help=f"Where the data is kept; ./{BrokerConfig.log_dir.default} by default."
)
@click.option("--temp", is_flag=True, help="Keep the data in a temporary folder, and delete it on exit.")
@click.option(
    "--topic",
    "topics",
    type=_parse_topic,
    multiple=True,
    metavar="NAME[:PARTITIONS]",
    help="Create this topic, unless it exists. May be repeated.",
)
@click.option(
    "--override",
    "overrides",
    type=_parse_override,
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting, by its Kafka name. May be repeated.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="warning",
    show_default=True,
    help="How much is written to standard error.",
)
@click.option(
    "--help-settings",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_settings,
    help="List the settings and exit.",
)
def serve(
    properties: Path | None,
    port: int | None,
    data_dir: str | None,
    temp: bool,
    topics: Sequence[tuple[str, int | None]],
    overrides: Sequence[Entry],
    log_level: str,
) -> None:
    """Run the broker until Ctrl-C or SIGTERM.

    --port, --data-dir and --temp beat --override, which beats the properties file.
    """
    if platform.system() == "Windows":
        raise Failure("the broker runs on Linux and macOS; on Windows, run it under WSL or in a Linux container")
    if temp and data_dir is not None:
        raise BadInput("--temp deletes the data and --data-dir keeps it; pass only one of them")
    try:
        config = _load_config(properties, overrides, port, data_dir)
    except ConfigError as error:
        raise BadInput(str(error)) from None
    log_to_stderr(log_level)
    for warning in config.warnings():
        logger.warning("%s", warning)

    from kbroker.cli.foreground import run_until_signalled

    run_until_signalled(config, topics, temp=temp)


def _load_config(
    properties: Path | None, overrides: Sequence[Entry], port: int | None, data_dir: str | None
) -> BrokerConfig:
    entries = []
    if properties is not None:
        from kbroker.config.properties import read_properties

        entries += read_properties(properties)
    entries += overrides
    if data_dir is not None:
        entries.append(Entry("log.dirs", [data_dir], "--data-dir"))
    config = BrokerConfig(entries)
    return config if port is None else config.with_port(port, "--port")
