"""Listeners: how they are spelled, and how four settings combine into the ones to serve.

A listener that asks for security is never served without it.
"""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

from kbroker.config.entry import Entry, as_text

MAX_PORT = 65535
_ENDPOINT = r"([\w.-]+)://(?:\[([\w.:%-]+)\]|([\w.:%-]*)):([0-9]{1,5})"
_EVERY_INTERFACE = "0.0.0.0"


class SecurityProtocol(StrEnum):
    PLAINTEXT = "PLAINTEXT"
    SSL = "SSL"
    SASL_PLAINTEXT = "SASL_PLAINTEXT"
    SASL_SSL = "SASL_SSL"

    @property
    def has_sasl(self) -> bool:
        return self.startswith("SASL")

    @property
    def has_tls(self) -> bool:
        return self.endswith("SSL")


class Listener(msgspec.Struct, frozen=True):
    """An empty host is every interface. An advertised host or port of None is the one that the client reached."""

    name: str
    host: str
    port: int
    advertised_host: str | None = None
    advertised_port: int | None = None
    protocol: SecurityProtocol = SecurityProtocol.PLAINTEXT


class Endpoint(msgspec.Struct, frozen=True):
    """One item of `listeners` or `advertised.listeners`."""

    name: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.name}://{host}:{self.port}"


class EndpointType:
    kafka_type = "STRING"
    expected = "NAME://host:port"

    def parse(self, value: object) -> Endpoint:
        match = re.fullmatch(_ENDPOINT, as_text(value))
        if match is None or int(match[4]) > MAX_PORT:
            raise ValueError(value)
        return Endpoint(match[1].upper(), match[2] or match[3], int(match[4]))


class ProtocolMapType:
    kafka_type = "STRING"
    expected = "a comma-separated list, each item NAME:PLAINTEXT, NAME:SSL, NAME:SASL_PLAINTEXT or NAME:SASL_SSL"

    def parse(self, value: object) -> Mapping[str, SecurityProtocol]:
        pairs = [item.split(":") for item in as_text(value).upper().split(",") if item.strip()]
        stated = [(name.strip(), SecurityProtocol(protocol.strip())) for name, protocol in pairs]
        protocols = dict(stated)
        # Of two protocols for one listener, the open one might win.
        if len(protocols) < len(set(stated)):
            raise ValueError(value)
        return protocols


def protocol_of(name: str, protocols: Mapping[str, SecurityProtocol]) -> SecurityProtocol | None:
    return protocols.get(name) or SecurityProtocol.__members__.get(name)


def check_served(entry: Entry, served: Sequence[Endpoint], protocols: Mapping[str, SecurityProtocol]) -> None:
    """Refuse a `listeners` entry that cannot be served as it asks."""
    if not served:
        raise entry.invalid("every listener is in controller.listener.names; add one for clients")
    _check_names_differ(entry, served)
    fixed_addresses = [(endpoint.host, endpoint.port) for endpoint in served if endpoint.port]
    if len(set(fixed_addresses)) < len(fixed_addresses):
        raise entry.invalid("each listener needs a port of its own")
    for endpoint in served:
        name = endpoint.name
        if protocol_of(name, protocols) is None:
            raise entry.invalid(f"{name} has no protocol; add {name}:PLAINTEXT to listener.security.protocol.map")


def check_advertised(entry: Entry, advertised: Sequence[Endpoint], served: Sequence[Endpoint]) -> None:
    """Refuse an `advertised.listeners` entry that would send clients nowhere."""
    _check_names_differ(entry, advertised)
    names = [endpoint.name for endpoint in served]
    for endpoint in advertised:
        if endpoint.name not in names:
            raise entry.invalid(f"{endpoint.name} is not among the listeners ({', '.join(names)}); add it to listeners")
        if endpoint.host == _EVERY_INTERFACE:
            raise entry.invalid(
                f"clients cannot connect to {endpoint.host}; give a host that they can reach, or leave the host empty"
            )


def pair_up(
    served: Sequence[Endpoint], advertised: Sequence[Endpoint], protocols: Mapping[str, SecurityProtocol]
) -> list[Listener]:
    addresses = {endpoint.name: (endpoint.host or None, endpoint.port or None) for endpoint in advertised}
    return [
        Listener(
            e.name,
            e.host,
            e.port,
            *addresses.get(e.name, (None, None)),
            protocols.get(e.name) or SecurityProtocol(e.name),
        )
        for e in served
    ]


def secure(listeners: Sequence[Listener], *, sasl: bool, tls: bool) -> tuple[Listener, ...]:
    """Users or a local CA that no listener would use turn SASL or TLS on for all of them."""
    adds_sasl = sasl and not any(listener.protocol.has_sasl for listener in listeners)
    adds_tls = tls and not any(listener.protocol.has_tls for listener in listeners)

    def secured(protocol: SecurityProtocol) -> SecurityProtocol:
        transport = "SSL" if adds_tls or protocol.has_tls else "PLAINTEXT"
        return SecurityProtocol(f"SASL_{transport}" if adds_sasl or protocol.has_sasl else transport)

    return tuple(msgspec.structs.replace(each, protocol=secured(each.protocol)) for each in listeners)


def prefix_of(name: str) -> str:
    """What a listener's own settings begin with."""
    return f"listener.name.{name.lower()}."


def dotted_prefix_of(name: str) -> str:
    """In a variable's name, a listener's own underscores and hyphens have often become dots."""
    return prefix_of(name).replace("_", ".").replace("-", ".")


def move_port(endpoints: Sequence[Endpoint], listener: Listener, port: int) -> list[Endpoint]:
    """Change this listener's port. One advertised under another port stays there: something forwards it."""
    return [
        Endpoint(endpoint.name, endpoint.host, port)
        if (endpoint.name, endpoint.port) == (listener.name, listener.port)
        else endpoint
        for endpoint in endpoints
    ]


def _check_names_differ(entry: Entry, endpoints: Sequence[Endpoint]) -> None:
    if len({endpoint.name for endpoint in endpoints}) < len(endpoints):
        raise entry.invalid("each listener needs a name of its own")
