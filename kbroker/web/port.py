"""The console's port. It listens from the start, and the web server behind it is built when somebody first connects."""

import asyncio
import importlib
import logging
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.control.hints import Hints
from kbroker.web.state.history import History
from kbroker.web.state.options import ConsoleOptions

if TYPE_CHECKING:
    from kbroker.web.site import Site

logger = logging.getLogger(__name__)

_RETRY_DELAY_MS = 1000


class ConsolePort:
    def __init__(self, cluster: Cluster, sockets: Sequence[socket.socket], options: ConsoleOptions) -> None:
        """Make it before any Kafka client is let in, so that its history is whole. It takes over the sockets."""
        self._cluster = cluster
        self._sockets = sockets
        self.options = options
        self._history = History(cluster)
        self._opening: asyncio.Task[None] | None = None
        self._site: Site | None = None

    @property
    def port(self) -> int:
        return int(self._sockets[0].getsockname()[1])

    def answer(self, bootstrap_servers: str, hints: Hints) -> None:
        """Until this is called, whoever connects waits."""

        def on_first_connection() -> None:
            self._stop_watching()
            self._opening = asyncio.create_task(self._open(bootstrap_servers, hints))

        for listening in self._sockets:
            asyncio.get_running_loop().add_reader(listening.fileno(), on_first_connection)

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

    def _stop_watching(self) -> None:
        for listening in self._sockets:
            asyncio.get_running_loop().remove_reader(listening.fileno())

    async def _open(self, bootstrap_servers: str, hints: Hints) -> None:
        # On a thread, so that Kafka's clients are served meanwhile.
        try:
            await asyncio.to_thread(importlib.import_module, "kbroker.web.site")
        except OSError as error:  # as when descriptors have run out
            logger.error("cannot open the console for now: %s", error)
            retry_ms = self._cluster.clock.monotonic_ms() + _RETRY_DELAY_MS
            self._cluster.timers.set(self, retry_ms, lambda: self.answer(bootstrap_servers, hints))
            return
        from kbroker.web.site import Site
        from kbroker.web.state.console import Console

        self._site = Site(Console(self._cluster, self._history, hints, self.options, bootstrap_servers))
        await self._site.open(self._sockets)
