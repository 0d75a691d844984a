"""Names for the shell to complete, from the broker that the command line so far would reach."""

import re
from collections.abc import Callable, Iterable

import click

from kbroker.cli.commands.remote import connect_without_asking
from kbroker.cli.rendering.terminal import BadInput
from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError

_TIMEOUT_S = 2
# Any client can name a group, and bash puts what it is offered on the command line without quotes.
_SAFE_IN_A_SHELL = re.compile(r"\w[\w.@+/-]*")


def _completer(
    list_names: Callable[[ClusterConnection], Iterable[str]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
        try:
            with connect_without_asking(context, _TIMEOUT_S) as connection:
                names = sorted(list_names(connection))
        except (ClientError, BadInput):
            return []  # the command itself will say what is wrong
        return [name for name in names if name.startswith(begun) and _SAFE_IN_A_SHELL.fullmatch(name)]

    return complete


def _group_names(connection: ClusterConnection) -> Iterable[str]:
    from kbroker.client.admin.groups import list_all

    return list_all(connection)


complete_topic = _completer(topics.names)
complete_group = _completer(_group_names)
