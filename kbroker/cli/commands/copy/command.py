"""`kbroker copy`. Each side has its own options."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from kbroker.cli.commands.completion import complete_group, complete_topic
from kbroker.cli.commands.remote import CommandT, addresses, protocol_string, whole_number
from kbroker.cli.rendering.terminal import BadInput
from kbroker.client.records.positions import Edge, Last, Time, parse_position
from kbroker.copying.plan import Selection


def _side_options(side: str, role: str) -> Callable[[CommandT], CommandT]:
    def option(name: str, metavar: str, help_text: str, **more: Any) -> Callable[[CommandT], CommandT]:
        variable = f"KBROKER_{side}_{name}".upper().replace("-", "_")
        return click.option(
            f"--{side}-{name}", envvar=variable, show_envvar=True, metavar=metavar, help=help_text, **more
        )

    address = click.option(
        f"--{side}",
        f"{side}_address",
        type=addresses,
        required=True,
        metavar="HOST:PORT",
        help=f"The {role}: one or more brokers.",
    )
    user = option("user", "NAME:PASSWORD", f"Log in to the {role}. With only a name, ask for the password.")
    config = option("command-config", "FILE", f"A client's properties for the {role}.", type=click.Path(path_type=Path))
    registry = option("registry-url", "URL", f"The {role}'s Schema Registry. It may hold USER:PASSWORD@.")
    return lambda command: address(user(config(registry(command))))


@click.command()
@click.argument("topics", nargs=-1, required=True, type=protocol_string, shell_complete=complete_topic)
@_side_options("from", "source")
@_side_options("to", "target")
@click.option("--last", type=whole_number(0), metavar="N", help="Only the last N records of each topic.")
@click.option("--since", metavar="TIME", help="Only from a time ago (10m) or a date (2025-01-31T09:00).")
@click.option(
    "--group",
    "groups",
    multiple=True,
    shell_complete=complete_group,
    metavar="NAME",
    help="Only this group's offsets. May be repeated.",
)
@click.option("--no-groups", is_flag=True, help="Copy no group's offsets.")
@click.option("--no-schemas", is_flag=True, help="Copy no schemas.")
def copy(
    topics: Sequence[str],
    last: int | None,
    since: str | None,
    groups: Sequence[str],
    no_groups: bool,
    no_schemas: bool,
    **sides: Any,
) -> None:
    """Copy topics from another cluster, with their offsets and schemas.

    It only reads the source. Run it again to finish an interrupted copy, or to get what has been written since.

    \b
      kbroker copy orders payments --from kafka.example.com:9092 --to localhost:9092 --last 1000
    """
    if groups and no_groups:
        raise BadInput("--group and --no-groups contradict each other; pass only one of them")
    names, selection = list(dict.fromkeys(topics)), _selection(last, since)
    from kbroker.cli.commands.copy.run import run_copy

    run_copy(names, selection, () if no_groups else groups or None, sides, schemas=not no_schemas)


def _selection(last: int | None, since: str | None) -> Selection:
    if since is None:
        if last is None:
            return Selection(Edge.BEGINNING, "neither --last nor --since")
        return Selection(Last(last), f"--last {last}")
    if last is not None:
        raise BadInput("--last and --since each choose the records; pass only one of them")
    with suppress(ValueError):
        if isinstance(position := parse_position(since), Time):
            return Selection(position, f"--since {since.strip()}")
    raise BadInput(f"--since takes a time ago (10m) or a date (2025-01-31T09:00), and got {since!r}")
