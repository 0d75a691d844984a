"""The broker of this process. Test controls can stop it and start it again, while the process and its console go on."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.serve.http_access import HttpAccess
from kbroker.cli.serve.ready_file import keep_ready_file, remove_stale_ready_file
from kbroker.config import BrokerConfig
from kbroker.control.diagnosis.hint_log import HintLog
from kbroker.control.diagnosis.hints import Hints
from kbroker.events import DataFolderLost
from kbroker.network.binding import held_port
from kbroker.server import Server
from kbroker.web.port import RegistryPort

if TYPE_CHECKING:
    from kbroker.control.schemas.registry import Registry


class ServedBroker:
    """It is the console's `BrokerHost`."""

    hints: Hints

    def __init__(
        self,
        config: BrokerConfig,
        access: HttpAccess,
        on_loss: Callable[[DataFolderLost], None],
        *,
        is_temporary: bool,
        registry_port: int | None,
        ready_file: Path | None,
    ) -> None:
        self.temporary_folder = config.log_dirs[0] if is_temporary else None
        self.registry_port: RegistryPort | None = None
        self.addresses: Sequence[tuple[str, str]] = ()
        self._config = config
        self._access = access
        self._on_loss = on_loss
        self._ready_file = ready_file
        self._registry_port_number = registry_port
        self._ports: dict[tuple[int, str], int] = {}
        self._server: Server | None = None
        self._seeds: Sequence[TopicSeed] = ()
        self._serving_registry = AsyncExitStack()
        self._placeholders = ExitStack()

    @property
    def registry(self) -> "Registry | None":
        return self.registry_port.registry if self.registry_port else None

    async def open(self) -> Cluster:
        """Recovers the data, and lets no client in yet. Raises StartupError."""
        server = Server(self._config, durable=self.temporary_folder is None, ports=self._ports)
        server.events.subscribe(DataFolderLost, self._on_loss)
        cluster = server.open(partial(remove_stale_ready_file, self._ready_file) if self._ready_file else None)
        self._server, self._cluster, cluster.seeder.kept = server, cluster, self._seeds
        self._placeholders.close()
        if logging.getLogger("kbroker").isEnabledFor(logging.INFO):
            from kbroker.control.diagnosis.activity_log import log_activity

            log_activity(cluster)
        if self._config.advertised_endpoints or self._config.published_host:
            from kbroker.network.stranded_clients import StrandedClients

            StrandedClients(cluster).watch()
        if self._registry_port_number is not None:
            from kbroker.cli.serve.registry_port import open_registry_port

            opening = open_registry_port(cluster, self._registry_port_number, self._access)
            self.registry_port = await self._serving_registry.enter_async_context(opening)
            self._registry_port_number = self.registry_port.port
        return cluster

    async def start(self) -> None:
        """After `open`. Raises StartupError."""
        assert self._server is not None
        cluster = self._cluster
        await self._server.start()
        self.addresses, self._ports = self._server.addresses, self._server.ports
        self.hints = HintLog(cluster, self.addresses[0][1]).hints
        if self.registry_port:
            self.registry_port.answer()
        if self._ready_file:
            keep_ready_file(self._ready_file, cluster, self._ports)

    async def stop(self, *, crash: bool) -> None:
        """Keeps the ports and the seed for the next start."""
        await self._halt(crash)
        hosts = {listener.name: listener.host for listener in self._config.listeners}
        for (_, name), port in self._ports.items():
            self._placeholders.enter_context(held_port(hosts[name], port))
        if self._registry_port_number:
            self._placeholders.enter_context(held_port(self._access.host, self._registry_port_number))

    async def close(self) -> None:
        self._placeholders.close()
        await self._halt(crash=False)

    async def _halt(self, crash: bool) -> None:
        server, self._server = self._server, None
        if server:
            self._seeds = self._cluster.seeder.kept
            try:
                await self._serving_registry.aclose()
            finally:
                await (server.crash() if crash else server.stop())
