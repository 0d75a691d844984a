"""The HTTP ports. Each listens from the start, and the web server behind it is built when somebody first connects."""

import asyncio
import importlib
import logging
import socket
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.control.diagnosis.hints import Hints
from kbroker.web.state.history import History
from kbroker.web.state.options import ConsoleOptions, RegistryOptions

if TYPE_CHECKING:
    from kbroker.control.schemas.registry import Registry
    from kbroker.web.http.server import HttpServer
    from kbroker.web.state.broker_host import BrokerHost

logger = logging.getLogger(__name__)

_RETRY_DELAY_MS = 1000


class _Port:
    _name: str
    _site_module: str

    def __init__(self, cluster: Cluster, sockets: Sequence[socket.socket]) -> None:
        """It takes over the sockets."""
        self._cluster = cluster
        self._sockets = sockets
        self._opening: asyncio.Task[None] | None = None
        self._site: HttpServer | None = None

    @property
    def port(self) -> int:
        return int(self._sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._opening:
            await self._opening
        self._cluster.timers.cancel(self)
        if self._site:
            await self._site.close()
        else:
            self._stop_watching()
        for listening in self._sockets:
            listening.close()

    def _watch(self, build_site: Callable[[], "HttpServer"]) -> None:
        def on_first_connection() -> None:
            self._stop_watching()
            self._opening = asyncio.create_task(self._open(build_site))

        for listening in self._sockets:
            asyncio.get_running_loop().add_reader(listening.fileno(), on_first_connection)

    def _stop_watching(self) -> None:
        for listening in self._sockets:
            asyncio.get_running_loop().remove_reader(listening.fileno())

    async def _open(self, build_site: Callable[[], "HttpServer"]) -> None:
        # On a thread, so that Kafka's clients are served meanwhile.
        try:
            await asyncio.to_thread(importlib.import_module, self._site_module)
        except OSError as error:  # as when descriptors have run out
            logger.error("cannot open the %s for now: %s", self._name, error)
            retry_ms = self._cluster.clock.monotonic_ms() + _RETRY_DELAY_MS
            self._cluster.timers.set(self, retry_ms, lambda: self._watch(build_site))
            return
        self._site = build_site()
        await self._site.open(self._sockets)


class ConsolePort(_Port):
    _name = "console"
    _site_module = "kbroker.web.site"

    def __init__(
        self,
        cluster: Cluster,
        sockets: Sequence[socket.socket],
        options: ConsoleOptions,
        history: History | None = None,
    ) -> None:
        """Make it, or else its `history`, before any Kafka client is let in, so that the history is whole."""
        super().__init__(cluster, sockets)
        self.options = options
        self._history = history or History(cluster)

    def answer(
        self,
        bootstrap_servers: str,
        hints: Hints,
        registry_port: "RegistryPort | None" = None,
        host: "BrokerHost | None" = None,
    ) -> None:
        """Until this is called, whoever connects waits. Without a `host`, callers cannot stop the whole broker."""

        def build_site() -> "HttpServer":
            from kbroker.web.site import Site
            from kbroker.web.state.console import Console

            registry = registry_port.registry if registry_port else None
            return Site(Console(self._cluster, self._history, hints, self.options, bootstrap_servers, registry, host))

        self._watch(build_site)


class RegistryPort(_Port):
    _name = "Schema Registry"
    _site_module = "kbroker.web.registry.site"

    def __init__(self, registry: "Registry", sockets: Sequence[socket.socket], options: RegistryOptions) -> None:
        super().__init__(registry.cluster, sockets)
        self.options = options
        self.registry = registry

    def answer(self) -> None:
        """Until this is called, whoever connects waits."""

        def build_site() -> "HttpServer":
            from kbroker.web.registry.site import registry_site

            return registry_site(self.registry, self.options)

        self._watch(build_site)
