"""Tells, inside a container, a client of a published port from a client on the container's own network.

Both reach the container's own address, but only the second can dial it: on macOS and Windows it lies inside a virtual
machine. A client never says what it dialled, so the evidence is where its connection seems to come from.
"""

import socket
from ipaddress import IPv4Address, IPv4Network, IPv6Address, ip_address
from pathlib import Path

_DOCKER_DESKTOP = IPv4Network("192.168.65.0/24")


def host_to_advertise(client_host: str, reached_host: str, published_host: str | None) -> str:
    """For a listener that advertises no host of its own."""
    if published_host and client_host and reached_host and _is_forwarded(client_host, reached_host):
        return published_host
    return reached_host


def _is_forwarded(client_host: str, reached_host: str) -> bool:
    client, reached = ip_address(client_host), ip_address(reached_host)
    if client.is_loopback:
        return False
    return (
        client == reached  # a rootless engine forwards from inside the container
        or (client.is_global and not reached.is_global)  # some releases of Docker Desktop make up a public address
        or is_engine(client)
    )


def is_engine(client: IPv4Address | IPv6Address) -> bool:
    """Its end of a bridge, or of Docker Desktop's machine."""
    try:
        return client in _DOCKER_DESKTOP or client in _gateways()
    except OSError:  # as with no descriptor left; unless told otherwise, an engine takes its network's first address
        return client.packed[-1] == 1


def _gateways() -> list[IPv4Address | IPv6Address]:
    """Read each time, since a running container can join another network."""
    return [
        *(IPv4Address(socket.ntohl(int(route[2], 16))) for route in _routes("route")[1:]),
        *(IPv6Address(int(route[4], 16)) for route in _routes("ipv6_route")),
    ]


def _routes(table: str) -> list[list[str]]:
    """There are none where the kernel is not Linux, or has no IPv6."""
    path = Path("/proc/net", table)
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
