"""The listening sockets, and the connections that they have accepted."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.broker.cluster import Cluster
from kbroker.broker.node import Node
from kbroker.config import ConfigError, Listener
from kbroker.config.settings.sasl import Mechanism
from kbroker.network.binding import BACKLOG, bind, held_port
from kbroker.network.connection import Connection, OpenConnections

if TYPE_CHECKING:
    from kbroker.broker.token_issuer import TokenIssuer
    from kbroker.config.listener_security import ListenerSecurity


class ListenError(Exception):
    """The message is for a person."""


class Listeners:
    """One node's. Its ports stay the same through its stops and starts."""

    def __init__(self, cluster: Cluster, dispatcher: Dispatcher, listeners: Sequence[Listener]) -> None:
        self.bound = list(listeners)
        """After `bind`, each has the port that it got."""
        self.connections = OpenConnections(cluster.config)
        self._cluster = cluster
        self._dispatcher = dispatcher
        self._sockets: dict[str, list[socket.socket]] = {}
        self._servers: list[asyncio.Server] = []
        self._placeholders = ExitStack()
        self._issuers: list[TokenIssuer] = []

    @property
    def addresses(self) -> list[tuple[str, str]]:
        """Each listener's name, and the `host:port` to give to a client."""
        return [(listener.name, _address_for_clients(listener)) for listener in self.bound]

    def bind(self) -> None:
        """From now on a client that connects waits for `serve`. Raises ListenError."""
        self.release_ports()
        for number, listener in enumerate(self.bound):
            try:
                sockets = self._sockets[listener.name] = bind(listener.host, listener.port)
            except OSError as error:
                raise ListenError(_explain(listener, error)) from None
            self.bound[number] = replace(listener, port=sockets[0].getsockname()[1])

    async def serve(self, node: Node) -> None:
        """Raises ListenError."""
        loop = asyncio.get_running_loop()
        for listener in self.bound:
            connect = cast(Callable[[], asyncio.BufferedProtocol], self._connection_factory(node, listener))
            for bound in self._sockets.pop(listener.name):
                self._servers.append(await loop.create_server(connect, sock=bound, backlog=BACKLOG))

    async def close(self, *, hold_ports: bool = False) -> None:
        """Ports that are held are kept for the next start."""
        while self._servers:
            self._servers.pop().close()
        while self._sockets:
            for unserved in self._sockets.popitem()[1]:
                unserved.close()
        for listener in self.bound if hold_ports else ():
            self._placeholders.enter_context(held_port(listener.host, listener.port))
        while True:
            for connection in self.connections:
                connection.abort()
            await asyncio.sleep(0)  # a connection that was just accepted joins the set on the loop's next turn
            if not self.connections:
                break
        while self._issuers:
            await self._issuers.pop().close()

    def release_ports(self) -> None:
        self._placeholders.close()

    def _connection_factory(self, node: Node, listener: Listener) -> Callable[[], Connection]:
        arguments = self._cluster, node, self._dispatcher, listener, self.connections
        if (settings := self._cluster.config.listener_security.get(listener.name)) is None:
            return partial(Connection, *arguments)
        from kbroker.network.secured_connection import SecuredConnection

        try:
            tls_context = _tls_context(self._cluster, listener) if listener.protocol.has_tls else None
            return partial(SecuredConnection, *arguments, tls_context, self._token_issuer(settings))
        except ConfigError as error:
            raise ListenError(f"listener {listener.name}: {error}") from None

    def _token_issuer(self, settings: "ListenerSecurity") -> "TokenIssuer | None":
        bearer = settings.mechanisms.get(Mechanism.OAUTHBEARER)
        if bearer is None or bearer.signed_tokens is None:
            return None
        from kbroker.broker.token_issuer import TokenIssuer

        self._issuers.append(TokenIssuer(bearer.signed_tokens, self._cluster.clock, self._cluster.timers))
        return self._issuers[-1]


def _tls_context(cluster: Cluster, listener: Listener) -> ssl.SSLContext:
    from kbroker.network.tls import listener_context

    return listener_context(cluster, listener, cluster.config.listener_security[listener.name])


def https_context(cluster: Cluster) -> ssl.SSLContext | None:
    """That of the first TLS listener, if there is one, but asking for no client's certificate. Raises ConfigError."""
    config = cluster.config
    if (listener := next((each for each in config.listeners if each.protocol.has_tls), None)) is None:
        return None
    context = _tls_context(cluster, listener)
    context.verify_mode = ssl.CERT_NONE
    return context


def _address_for_clients(listener: Listener) -> str:
    is_wildcard = listener.host in ("", "0.0.0.0", "::")
    host = listener.advertised_host or ("localhost" if is_wildcard else listener.host)
    port = listener.advertised_port or listener.port
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _explain(listener: Listener, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {listener.port} is in use; stop the other broker or pass --port"
    if error.errno == errno.EACCES and listener.port > 1023:  # as Windows does with ranges for Hyper-V
        return f"port {listener.port} is reserved by the system or by another program; pass --port with another"
    if error.errno == errno.EACCES:
        return f"this user may not listen on port {listener.port}; pass --port with one above 1023"
    return (
        f"listener {listener.name} cannot use the host {listener.host!r} ({error.strerror}); "
        "in listeners, name an address of this machine"
    )
