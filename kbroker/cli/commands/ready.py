"""`kbroker ready`: whether a broker serves requests, for health checks and scripts."""

import time

import click

from kbroker.cli.commands.remote import bootstrap_option, connect, json_option
from kbroker.cli.rendering.output import report
from kbroker.cli.rendering.terminal import Failure
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Address
from kbroker.client.errors import AuthenticationFailed, ClientError

_PAUSE_S = 0.05
_SHORTEST_ATTEMPT_S = 2.0
_LONGEST_WAIT_S = 86_400


@click.command()
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0, _LONGEST_WAIT_S),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to keep trying; 0 tries once.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print nothing when it is ready.")
@bootstrap_option
@json_option
def ready(timeout_s: float, quiet: bool, address: str, as_json: bool) -> None:
    """Wait until a broker serves requests.

    The exit status is 0 once it does, and 1 if the time runs out.
    """
    connection = wait_until_ready(address, timeout_s)
    if quiet:
        return
    cluster, dialled = connection.metadata, connection.address
    brokers = {broker.node_id: Address(broker.host, broker.port) for broker in cluster.brokers}
    node_id = _node_at(dialled, brokers)
    advertised = None if node_id is None else str(brokers[node_id])
    facts: dict[str, object] = {"cluster_id": cluster.cluster_id, "node_id": node_id, "advertised_address": advertised}
    aside = "" if advertised in (None, str(dialled)) else f", and tells clients to connect to {advertised}"
    if len(brokers) > 1:
        facts["brokers"] = [{"node_id": each, "advertised_address": str(brokers[each])} for each in sorted(brokers)]
        aside = f" as one of {len(brokers)} brokers{aside}"
    report(f"{dialled} is ready{aside}", facts, as_json=as_json)


def _node_at(dialled: Address, brokers: dict[int, Address]) -> int | None:
    """Metadata does not say which broker sent it, so the address must tell."""
    same_address = [node_id for node_id, address in brokers.items() if address == dialled]
    same_port = [node_id for node_id, address in brokers.items() if address.port == dialled.port]
    return next((found[0] for found in (same_address, same_port, list(brokers)) if len(found) == 1), None)


def wait_until_ready(address: str, timeout_s: float) -> ClusterConnection:
    """Returns the connection, closed. Raises Failure, with what went wrong last."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            with connect(address, max(_SHORTEST_ATTEMPT_S, deadline - time.monotonic())) as connection:
                if connection.metadata.brokers:
                    return connection
            problem = f"the broker at {address} is still starting"
        except AuthenticationFailed as error:
            raise Failure(str(error)) from None
        except ClientError as error:
            problem = str(error)
        if not time.monotonic() < deadline:
            raise Failure(f"not ready after {timeout_s:g} s: {problem}" if timeout_s else problem)
        time.sleep(_PAUSE_S)
