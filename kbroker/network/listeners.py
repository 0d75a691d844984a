"""The listening sockets, and the connections that they have accepted."""

import asyncio
import errno
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.broker.cluster import Cluster
from kbroker.config import ConfigError, Listener
from kbroker.network.binding import BACKLOG, bind
from kbroker.network.connection import Connection, OpenConnections


class ListenError(Exception):
    """The message is for a person."""


class Listeners:
    def __init__(self, cluster: Cluster, dispatcher: Dispatcher) -> None:
        self.addresses: list[tuple[str, str]] = []
        """Each listener's name, and the `host:port` to give to a client."""
        self.bound: list[Listener] = []
        """The open listeners, each with the port that it got."""
        self.connections = OpenConnections(cluster.config)
        self._cluster = cluster
        self._dispatcher = dispatcher
        self._servers: list[asyncio.Server] = []

    async def open(self, listener: Listener) -> None:
        connect = self._connection_factory(listener)
        try:
            sockets = bind(listener.host, listener.port)
        except OSError as error:
            raise ListenError(_explain(listener, error)) from None
        self.bound.append(replace(listener, port=sockets[0].getsockname()[1]))
        self.addresses.append((listener.name, _address_for_clients(self.bound[-1])))
        for bound in sockets:
            self._servers.append(await asyncio.get_running_loop().create_server(connect, sock=bound, backlog=BACKLOG))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        await asyncio.sleep(0)  # a connection that was just accepted joins the set on the loop's next turn
        while self.connections:
            for connection in self.connections:
                connection.abort()
            await asyncio.sleep(0)

    def _connection_factory(self, listener: Listener) -> Callable[[], Connection]:
        arguments = self._cluster, self._dispatcher, listener, self.connections
        if (settings := self._cluster.config.listener_security.get(listener.name)) is None:
            return partial(Connection, *arguments)
        from kbroker.network.secured_connection import SecuredConnection

        if not listener.protocol.has_tls:
            return partial(SecuredConnection, *arguments, None)
        from kbroker.network.tls import listener_context

        try:
            return partial(SecuredConnection, *arguments, listener_context(self._cluster, listener, settings))
        except ConfigError as error:
            raise ListenError(f"listener {listener.name}: {error}") from None


def _address_for_clients(listener: Listener) -> str:
    is_wildcard = listener.host in ("", "0.0.0.0", "::")
    host = listener.advertised_host or ("localhost" if is_wildcard else listener.host)
    port = listener.advertised_port or listener.port
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _explain(listener: Listener, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {listener.port} is in use; stop the other broker or pass --port"
    if error.errno == errno.EACCES:
        return f"this user may not listen on port {listener.port}; pass --port with one above 1023"
    return (
        f"listener {listener.name} cannot use the host {listener.host!r} ({error.strerror}); "
        "in listeners, name an address of this machine"
    )
