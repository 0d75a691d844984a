"""Builds the parts of a broker, and starts and stops them in order. A server has its event loop to itself."""

import asyncio
import logging
import resource
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.import_reserve import ImportReserve
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, Entry
from kbroker.events import BrokerStopping, BugFound, EventBus
from kbroker.network.listeners import ListenError, Listeners
from kbroker.zookeeper.errors import ForeignZooKeeper
from kbroker_protocol.errors import KafkaError
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders.log_manager import LogManager

if TYPE_CHECKING:
    from kbroker.zookeeper.registration import Registration

logger = logging.getLogger(__name__)

_MAX_OPEN_SEGMENT_FILES = 8192


class StartupError(Exception):
    """The broker cannot start. The message tells a person why, and what to do."""


class Server:
    def __init__(
        self,
        config: BrokerConfig,
        *,
        durable: bool = True,
        clock: Clock | None = None,
        filesystem: FileSystem | None = None,
    ) -> None:
        """Data that is not `durable` is thrown away afterwards, so it is never synced."""
        self.config = config
        self.events = EventBus()
        self._clock = clock or Clock()
        self._filesystem = filesystem or FileSystem(durable=durable)
        self._cluster: Cluster | None = None
        self._listeners: Listeners | None = None
        self._registration: Registration | None = None
        self._import_reserve = ImportReserve()

    @property
    def cluster(self) -> Cluster:
        return self._cluster or self.open()

    @property
    def addresses(self) -> list[tuple[str, str]]:
        """Each listener's name, and the `host:port` to give to a client."""
        return self._listeners.addresses if self._listeners else []

    def open(self, on_locked: Callable[[], None] | None = None) -> Cluster:
        """Locks and recovers the data, so that it can be prepared before any client is let in."""
        asyncio.get_running_loop().set_exception_handler(self._report_bug)
        try:
            logs = LogManager(self.config.log_dirs, self._filesystem, max_open_files=_open_file_budget())
            try:
                if on_locked:
                    on_locked()
                self._cluster = Cluster(self._config_for(logs), self._clock, self.events, logs)
            except BaseException:
                logs.abandon()
                raise
        except (DataFolderError, ForeignZooKeeper) as error:
            raise StartupError(str(error)) from None
        except (OSError, KafkaError) as error:
            raise StartupError(f"cannot open the data in {self.config.log_dirs[0]}: {error}") from None
        return self._cluster

    async def start(self) -> None:
        """When this returns, every request is answered in full."""
        self._listeners = Listeners(self.cluster, Dispatcher(self.cluster))
        try:
            for listener in self.config.listeners:
                await self._listeners.open(listener)
            if self.config.zookeeper_connect:
                from kbroker.zookeeper.registration import Registration

                self._registration = Registration(self.cluster, self._listeners.bound)
                await self._registration.start()
        except (ListenError, ForeignZooKeeper) as error:
            await self.stop()
            raise StartupError(str(error)) from None
        self._import_reserve.open()

    async def stop(self) -> None:
        """A clean stop: the next start has nothing to recover."""
        if logs := await self._stop_work():
            logs.close()

    async def crash(self) -> None:
        """Leaves the data as `kill -9` would."""
        if logs := await self._stop_work():
            logs.abandon()

    def _config_for(self, logs: LogManager) -> BrokerConfig:
        """A new broker that has a ZooKeeper and no id takes one from there."""
        if logs.identity or not self.config.zookeeper_connect or self.config.node_id not in (None, -1):
            return self.config
        from kbroker.zookeeper.broker_id import generate_broker_id

        return self.config.with_entries(Entry("node.id", generate_broker_id(self.config), "ZooKeeper"))

    async def _stop_work(self) -> LogManager | None:
        listeners, registration, cluster = self._listeners, self._registration, self._cluster
        self._listeners = self._registration = self._cluster = None
        self._import_reserve.close()
        self.events.publish(BrokerStopping())
        if listeners:
            await listeners.close()
        if registration:
            await registration.stop()
        if cluster is None:
            return None
        await cluster.quiesce()
        return cluster.node.logs

    def _report_bug(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        logger.error("bug: %s", context["message"], exc_info=context.get("exception"))
        self.events.publish(BugFound(context["message"], context.get("exception")))


def _open_file_budget() -> int:
    """Half of the process's descriptors go to segments, and the rest stay for sockets."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY:
        return _MAX_OPEN_SEGMENT_FILES
    return min(soft_limit // 2, _MAX_OPEN_SEGMENT_FILES)
