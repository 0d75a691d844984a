"""`kbroker brokers`: a cluster's brokers, and the test controls that break and mend it.

Kafka's protocol has no such requests, so these commands call the console's HTTP API.
"""

import http.client
import os
from contextlib import closing
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

import click
import msgspec

from kbroker.cli.commands.remote import json_option, whole_number
from kbroker.cli.rendering.output import print_json, print_table, report
from kbroker.cli.rendering.terminal import Failure, argument_type
from kbroker.config.environment import CONSOLE_TOKEN_VARIABLE, CONSOLE_URL_VARIABLE, variables_with

_PATIENCE_S = 120.0  # a broker that starts may have logs to recover
_LONGEST_WAIT_S = 86_400
# Each action's help, and what is true of the broker afterwards.
_ACTIONS = {
    "stop": ("Stop a broker, after it has handed over its partitions.", "is down"),
    "crash": ("Stop a broker as kill -9 would.", "is down"),
    "start": ("Start a broker again.", "is running"),
    "isolate": ("Cut a broker off from the others; clients still reach it.", "is isolated"),
    "reconnect": ("End a broker's isolation.", "is connected"),
    "hold-replication": ("Stop a broker from copying its leaders' records.", "copies no records"),
    "release-replication": ("Let a broker copy records again.", "copies records"),
}


@argument_type
def _parse_console(text: str) -> SplitResult:
    url = urlsplit(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("expected the address that the broker printed, such as http://localhost:9644")
    return url


_console_option = click.option(
    "--console",
    type=_parse_console,
    default="http://localhost:9644",
    envvar=CONSOLE_URL_VARIABLE,
    show_default=True,
    show_envvar=True,
    metavar="URL",
    help=f"The console's address, as the broker printed it. A token can also be set in {CONSOLE_TOKEN_VARIABLE}.",
)
_id_argument = click.argument("broker_id", type=whole_number(0), metavar="ID")


@click.group()
def brokers() -> None:
    """List, stop, crash or start the brokers of a cluster.

    These commands call kbroker's console. To change anything, it needs --test-controls or --temp.
    """


@brokers.command("list")
@_console_option
@json_option
def list_brokers(console: SplitResult, as_json: bool) -> None:
    """List the brokers, with what they lead and hold."""
    found = _call(console, "GET", "brokers")["brokers"]
    if as_json:
        print_json(found)
        return
    counts = ("leader_count", "replica_count", "in_sync_count")
    rows = [(each["id"], each["address"], each["rack"], *map(each.get, counts), _state(each)) for each in found]
    print_table(["ID", "ADDRESS", "RACK", "LEADS", "REPLICAS", "IN SYNC", "STATE"], rows)


def _add_action(name: str, help_text: str, outcome: str) -> None:
    @brokers.command(name, help=help_text)
    @_id_argument
    @_console_option
    @json_option
    def act(broker_id: int, console: SplitResult, as_json: bool) -> None:
        report(f"Broker {broker_id} {outcome}", _call(console, "POST", f"brokers/{broker_id}/{name}"), as_json=as_json)


for _name, _words in _ACTIONS.items():
    _add_action(_name, *_words)


@brokers.command("move-leader")
@click.argument("topic")
@click.argument("partition", type=whole_number(0))
@_id_argument
@_console_option
@json_option
def move_leader(topic: str, partition: int, broker_id: int, console: SplitResult, as_json: bool) -> None:
    """Make an in-sync replica the leader of a partition."""
    path = f"topics/{quote(os.fsencode(topic), safe='')}/partitions/{partition}/leader"
    moved = _call(console, "POST", path, {"broker": broker_id})
    report(f"Broker {broker_id} leads {topic}-{partition}", moved, as_json=as_json)


@brokers.command("wait-until-in-sync")
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, _LONGEST_WAIT_S),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait.",
)
@_console_option
@json_option
def wait_until_in_sync(timeout_s: float, console: SplitResult, as_json: bool) -> None:
    """Wait until the replicas have caught up with their leaders."""
    path = f"wait/in-sync?timeout_ms={timeout_s * 1000:.0f}"
    report("The replicas are in sync", _call(console, "GET", path, wait_s=timeout_s), as_json=as_json)


def _state(broker: dict[str, Any]) -> str:
    if not broker["is_running"]:
        return "down"
    traits = [name for name in ("controller", "isolated", "fenced", "replication_held") if broker[f"is_{name}"]]
    return ", ".join(["running", *traits]).replace("_", " ")


def _call(console: SplitResult, method: str, path: str, body: object = None, wait_s: float = 0) -> dict[str, Any]:
    """Raises Failure. It goes through no proxy and follows no redirection, so the token reaches only the console."""
    token = console.fragment.partition("token=")[2] or variables_with("", os.environ).get(CONSOLE_TOKEN_VARIABLE)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    place = console.netloc.rpartition("@")[2]
    connection_type = http.client.HTTPSConnection if console.scheme == "https" else http.client.HTTPConnection
    advice = "pass --console with the address that the broker printed after 'Console at'"
    try:
        with closing(connection_type(place, timeout=_PATIENCE_S + max(0, wait_s))) as connection:
            connection.request(
                method, f"{console.path.rstrip('/')}/api/{path}", msgspec.json.encode(body or {}), headers
            )
            response = connection.getresponse()
            answer = msgspec.json.decode(response.read(), type=dict[str, Any])
    except (http.client.HTTPException, msgspec.DecodeError, ConnectionResetError):
        raise Failure(f"what answers at {place} is not kbroker's console; {advice}") from None
    except OSError as error:
        raise Failure(f"cannot reach the console at {place} ({error.strerror or error}); {advice}") from None
    except ValueError:  # its text would show the token
        raise Failure("the console's address or token has a character that HTTP cannot carry") from None
    if response.status == http.client.UNAUTHORIZED:
        problem = "that is not the console's token" if token else "the console needs a token"
        raise Failure(f"{problem}; set {CONSOLE_TOKEN_VARIABLE}, or {advice}")
    if response.status != http.client.OK:
        raise Failure(str(answer.get("error", response.reason)))
    return answer
