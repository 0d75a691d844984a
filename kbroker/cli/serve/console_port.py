"""The console's flags, turned into a bound port. No trouble with that port stops the broker."""

import logging
import re
import socket
from collections.abc import Mapping

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.cli.rendering.terminal import BadInput
from kbroker.config import BrokerConfig
from kbroker.config.environment import CONSOLE_TOKEN_VARIABLE, variables_with
from kbroker.network.binding import bind
from kbroker.web.port import ConsolePort
from kbroker.web.state.options import ConsoleOptions

logger = logging.getLogger(__name__)

_DEFAULT_PORT = 9644


class ConsolePlan(msgspec.Struct, frozen=True, kw_only=True):
    is_asked_for: bool
    """The console bypasses logins and ACLs, so a broker that has them serves it only on request."""
    port: int | None
    """None if the user has not chosen one."""
    serves_every_interface: bool
    allowed_hosts: frozenset[str]
    test_controls: bool
    token: str | None
    """None if the user has not chosen one."""


def chosen_token(environment: Mapping[str, str]) -> str | None:
    """It has no flag, because other users can read a command line."""
    token = variables_with(CONSOLE_TOKEN_VARIABLE, environment).get(CONSOLE_TOKEN_VARIABLE)
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise BadInput(f"{CONSOLE_TOKEN_VARIABLE} must be ASCII letters, digits or punctuation, and not empty")
    return token


def open_console_port(cluster: Cluster, plan: ConsolePlan) -> ConsolePort | None:
    config = cluster.config
    if _is_withheld(config, plan):
        return None
    token = plan.token or (_new_token() if config.is_secured else None)
    allowed_hosts = set(plan.allowed_hosts)
    if plan.serves_every_interface:
        # The names by which Kafka's clients reach the container.
        names = [socket.gethostname(), config.published_host, *(each.advertised_host for each in config.listeners)]
        allowed_hosts |= {name.lower() for name in names if name}
    usual_port = _DEFAULT_PORT if config.listeners[0].port else 0
    kafka_ports = {each.port for node in cluster.links.nodes.values() for each in node.config.listeners}
    for port in (usual_port if plan.port is None else plan.port, 0):
        if port and port in kafka_ports:
            continue  # Kafka's clients come first
        try:
            sockets = bind("" if plan.serves_every_interface else "localhost", port)
        except OSError as error:
            # A second broker on the machine is nothing to warn of, and the ready lines give the port that it took.
            level = logging.INFO if port and plan.port is None else logging.WARNING
            outcome = "it takes a free one instead" if port else "there is no console"
            logger.log(level, "the console cannot listen on port %d (%s); %s", port, error.strerror, outcome)
        else:
            return ConsolePort(cluster, sockets, ConsoleOptions(frozenset(allowed_hosts), plan.test_controls, token))
    return None


def console_lines(config: BrokerConfig, plan: ConsolePlan | None, console_port: ConsolePort | None) -> list[str]:
    """For the ready lines. They hand over a token that was made here, and never repeat one that the user chose."""
    if plan and console_port:
        # A browser does not send what follows the `#`, so no proxy logs it.
        login = f"/#token={console_port.options.token}" if console_port.options.token != plan.token else ""
        return [f"  Console at http://localhost:{console_port.port}{login}"]
    if plan and _is_withheld(config, plan):
        return ["  The console is off because security is on; --console turns it on, with a token"]
    return []


def _is_withheld(config: BrokerConfig, plan: ConsolePlan) -> bool:
    return config.is_secured and not plan.is_asked_for


def _new_token() -> str:
    import secrets  # here, as it loads the hash functions, which a plain start does not need

    return secrets.token_urlsafe(24)
