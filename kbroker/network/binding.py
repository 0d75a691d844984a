"""Binds a listener's sockets: every address that its host stands for, all on one port."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from kbroker import system

BACKLOG = 4096
_FREE_PORT_ATTEMPTS = 20
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT)

# Clients resolve "localhost" to either address, whatever this machine's resolver says of it.
_ADDRESSES_OF = {"localhost": ["127.0.0.1", "::1"], "": ["0.0.0.0", "::"]}
_LOOPBACKS, _WILDCARDS = _ADDRESSES_OF["localhost"], _ADDRESSES_OF[""]


def bind(host: str, port: int) -> list[socket.socket]:
    """Port 0 picks one that is free on all the addresses. Raises OSError."""
    addresses = _ADDRESSES_OF.get(host) or sorted(
        {str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}, key=_is_ipv6
    )
    if port and system.BINDS_OVERLAP:
        _refuse_overlap(addresses, port)
    attempts_left = 1 if port else _FREE_PORT_ATTEMPTS
    while True:
        try:
            return _bind_all(addresses, port)
        except OSError as error:
            attempts_left -= 1
            if error.errno != errno.EADDRINUSE or not attempts_left:
                raise


@contextmanager
def held_port(host: str, port: int) -> Iterator[None]:
    """For a stopped listener: clients are refused, and except on macOS, the system gives the port to nobody else."""
    with _new_socket(host) as placeholder:
        if system.BOUND_PORT_REFUSES:
            with suppress(OSError):
                placeholder.bind((host, port))
        yield


def _refuse_overlap(addresses: list[str], port: int) -> None:
    """Or 127.0.0.1:9092 would silently take the clients of a Kafka on *:9092. Only the very same address is refused."""
    for rival in _LOOPBACKS if set(addresses) & set(_WILDCARDS) else _WILDCARDS:
        try:
            with _new_socket(rival) as probe:
                probe.bind((rival, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise


def _new_socket(address: str) -> socket.socket:
    unbound = socket.socket(_family_of(address))
    unbound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, system.NEEDS_REUSEADDR)
    return unbound


def _bind_all(addresses: list[str], port: int) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    with ExitStack() as on_failure:
        for address in addresses:
            try:
                bound = socket.create_server((address, port), family=_family_of(address), backlog=BACKLOG)
            except OSError as error:
                if sockets and _is_ipv6(address) and error.errno in _NO_IPV6:
                    continue
                raise
            sockets.append(on_failure.enter_context(bound))
            port = bound.getsockname()[1]
        on_failure.pop_all()
    return sockets


def _family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if _is_ipv6(address) else socket.AF_INET


def _is_ipv6(address: str) -> bool:
    return ":" in address
