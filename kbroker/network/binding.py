"""Binds a listener's sockets: every address that its host stands for, all on one port."""

import errno
import socket
from contextlib import ExitStack

BACKLOG = 4096
_FREE_PORT_ATTEMPTS = 20
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT)

# Clients resolve "localhost" to either address, whatever this machine's resolver says of it.
_ADDRESSES_OF = {"localhost": ["127.0.0.1", "::1"], "": ["0.0.0.0", "::"]}


def bind(host: str, port: int) -> list[socket.socket]:
    """Port 0 picks one that is free on all the addresses. Raises OSError."""
    addresses = _ADDRESSES_OF.get(host) or sorted(
        {str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}, key=_is_ipv6
    )
    attempts_left = 1 if port else _FREE_PORT_ATTEMPTS
    while True:
        try:
            return _bind_all(addresses, port)
        except OSError as error:
            attempts_left -= 1
            if error.errno != errno.EADDRINUSE or not attempts_left:
                raise


def _bind_all(addresses: list[str], port: int) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    with ExitStack() as on_failure:
        for address in addresses:
            family = socket.AF_INET6 if _is_ipv6(address) else socket.AF_INET
            try:
                bound = socket.create_server((address, port), family=family, backlog=BACKLOG)
            except OSError as error:
                if sockets and _is_ipv6(address) and error.errno in _NO_IPV6:
                    continue
                raise
            sockets.append(on_failure.enter_context(bound))
            port = bound.getsockname()[1]
        on_failure.pop_all()
    return sockets


def _is_ipv6(address: str) -> bool:
    return ":" in address
