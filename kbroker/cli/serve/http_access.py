"""Where the console and the Schema Registry listen, and who may call them."""

import re
import socket
from collections.abc import Mapping

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.cli.rendering.terminal import BadInput
from kbroker.config import BrokerConfig
from kbroker.config.environment import CONSOLE_TOKEN_VARIABLE, variables_with


class HttpAccess(msgspec.Struct, frozen=True):
    """What the console and the Schema Registry share."""

    host: str
    allowed_hosts: frozenset[str]
    token: str | None
    is_token_new: bool


def http_access(
    config: BrokerConfig, *, serves_every_interface: bool, allowed_hosts: frozenset[str], token: str | None
) -> HttpAccess:
    if serves_every_interface:
        # The names by which Kafka's clients reach the container.
        names = [socket.gethostname(), config.published_host, *(each.advertised_host for each in config.listeners)]
        allowed_hosts |= {name.lower() for name in names if name}
    is_token_new = token is None and config.is_secured
    host = "" if serves_every_interface else "localhost"
    return HttpAccess(host, allowed_hosts, _new_token() if is_token_new else token, is_token_new)


def kafka_ports(cluster: Cluster) -> set[int]:
    return {each.port for node in cluster.links.nodes.values() for each in node.config.listeners}


def chosen_token(environment: Mapping[str, str]) -> str | None:
    """It has no flag, because other users can read a command line."""
    token = variables_with(CONSOLE_TOKEN_VARIABLE, environment).get(CONSOLE_TOKEN_VARIABLE)
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise BadInput(f"{CONSOLE_TOKEN_VARIABLE} must be ASCII letters, digits or punctuation, and not empty")
    return token


def _new_token() -> str:
    import secrets  # here, as it loads the hash functions, which a plain start does not need

    return secrets.token_urlsafe(24)
