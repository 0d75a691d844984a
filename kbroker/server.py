"""Builds a cluster of one node or more, and starts and stops it and its nodes. A server has its loop to itself."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.broker.cluster import Cluster
from kbroker.broker.events import NodeChange
from kbroker.broker.node import Node
from kbroker.broker.runtime.errors import StartupError
from kbroker.broker.runtime.import_reserve import ImportReserve
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.events import BrokerStopping, BugFound, EventBus
from kbroker.network.listeners import ListenError, Listeners
from kbroker.system import open_files_limit
from kbroker.zookeeper.errors import ForeignZooKeeper
from kbroker_protocol.errors import KafkaError
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders.log_manager import LogManager

if TYPE_CHECKING:
    from kbroker.zookeeper.registration import Registration

__all__ = ["Server", "StartupError"]

logger = logging.getLogger(__name__)

_MAX_OPEN_SEGMENT_FILES = 8192


class Server:
    def __init__(
        self,
        config: BrokerConfig,
        *,
        durable: bool = True,
        clock: Clock | None = None,
        filesystem: FileSystem | None = None,
        ports: Mapping[tuple[int, str], int] | None = None,
    ) -> None:
        """Data that is not `durable` is thrown away afterwards, so it is never synced.

        `ports` are those of an earlier run, to be used in place of port 0.
        """
        self.config = config
        self.events = EventBus()
        self._clock = clock or Clock()
        self._filesystem = filesystem or FileSystem(durable=durable)
        self._cluster: Cluster | None = None
        self.ports = dict(ports or {})
        """The ports that are bound, by node id and listener name."""
        self.listeners: dict[int, Listeners] = {}
        self._opening = ExitStack()
        self._crashed: set[int] = set()
        self._changing_nodes = asyncio.Lock()
        self._registration: Registration | None = None
        self._import_reserve = ImportReserve()

    @property
    def cluster(self) -> Cluster:
        return self._cluster or self.open()

    @property
    def addresses(self) -> list[tuple[str, str]]:
        """Each listener's name, and the `bootstrap.servers` to give to a client: every node's `host:port`."""
        by_listener = zip(*(listeners.addresses for listeners in self.listeners.values()), strict=True)
        return [(nodes[0][0], ",".join(address for _, address in nodes)) for nodes in by_listener]

    def open(self, on_locked: Callable[[], None] | None = None) -> Cluster:
        """Locks and recovers the data, so that it can be prepared before any client is let in."""
        asyncio.get_running_loop().set_exception_handler(self._report_bug)
        with self._opening_logs():
            logs = self._lock(self.config, with_metadata=True)
            if on_locked:
                on_locked()
            self._cluster = Cluster(self._config_for(logs), self._clock, self.events, logs, self)
        return self._cluster

    async def start(self) -> None:
        """When this returns, every request is answered in full."""
        cluster = self.cluster
        dispatcher, nodes = Dispatcher(cluster), cluster.links.running()
        try:
            # Every port is known before any node answers, since each tells of the others.
            for node in nodes:
                self._bind(node, dispatcher)
            await cluster.replicator.catch_up()
            for node in nodes:
                await self.listeners[node.id].serve(node)
            if self.config.zookeeper_connect:
                from kbroker.zookeeper.registration import Registration

                self._registration = Registration(cluster, {each.id: self.listeners[each.id].bound for each in nodes})
                await self._registration.start()
        except (ListenError, ForeignZooKeeper) as error:
            await self.stop()
            raise StartupError(str(error)) from None
        self._import_reserve.open()

    async def stop(self) -> None:
        """A clean stop: the next start has nothing to recover."""
        with ExitStack() as closing:
            for logs in reversed(await self._stop_work()):
                closing.callback(logs.close)

    async def crash(self) -> None:
        """Leaves the data as `kill -9` would."""
        for logs in await self._stop_work():
            logs.abandon()

    def open_logs(self, config: BrokerConfig) -> LogManager:
        return self._lock(config, with_metadata=False)

    async def start_node(self, node_id: int) -> None:
        """Does nothing if it is running. Raises StartupError."""
        async with self._changing_nodes:
            if (cluster := self._cluster) is None or cluster.links.nodes[node_id].is_running:
                return
            listeners = self.listeners[node_id]
            try:
                listeners.bind()
                with self._opening_logs():
                    node = cluster.reopen_node(node_id, self.open_logs(cluster.links.nodes[node_id].config))
            except (ListenError, StartupError) as error:
                await listeners.close(hold_ports=True)
                raise StartupError(str(error)) from None
            cluster.controller.note_start(node, after_crash=node_id in self._crashed)
            self._crashed.discard(node_id)
            try:
                await listeners.serve(node)
            except ListenError as error:
                await self._take_down(cluster, node, crash=False)
                raise StartupError(str(error)) from None

    async def stop_node(self, node_id: int, *, crash: bool) -> None:
        """For a cluster of several nodes. Does nothing if it is not running."""
        async with self._changing_nodes:
            if (cluster := self._cluster) is None or not (node := cluster.links.nodes[node_id]).is_running:
                return
            if crash:
                self._crashed.add(node_id)
            else:
                await cluster.replicator.catch_up()
            await self._take_down(cluster, node, crash=crash)

    async def _take_down(self, cluster: Cluster, node: Node, *, crash: bool) -> None:
        # No turn of the loop comes between these, so a crashed node says nothing more to nodes or clients.
        node.halt()
        cluster.controller.note(node.id, NodeChange.CRASHED if crash else NodeChange.STOPPED)
        await self.listeners[node.id].close(hold_ports=True)
        await cluster.replicator.let_go_of(node.id)
        await node.quiesce()
        node.logs.abandon() if crash else node.logs.close()

    def _bind(self, node: Node, dispatcher: Dispatcher) -> None:
        wanted = [
            replace(each, port=each.port or self.ports.get((node.id, each.name), 0)) for each in node.config.listeners
        ]
        listeners = self.listeners[node.id] = Listeners(self.cluster, dispatcher, wanted)
        listeners.bind()
        self.ports |= {(node.id, each.name): each.port for each in listeners.bound}
        node.ports = {each.name: each.advertised_port or each.port for each in listeners.bound}

    def _lock(self, config: BrokerConfig, *, with_metadata: bool) -> LogManager:
        node_count = self.config.cluster_brokers
        logs = LogManager(
            config.log_dirs,
            self._filesystem,
            max_open_files=_open_file_budget() // node_count,
            replicated=node_count > 1,
            with_metadata=with_metadata,
        )
        self._opening.callback(logs.abandon)
        return logs

    @contextmanager
    def _opening_logs(self) -> Iterator[None]:
        """If the block fails, the folders that it has locked are let go."""
        try:
            with self._opening:
                yield
                self._opening.pop_all()
        except (DataFolderError, ForeignZooKeeper, ConfigError) as error:
            raise StartupError(str(error)) from None
        except (OSError, KafkaError) as error:
            raise StartupError(f"cannot open the data in {self.config.log_dirs[0]}: {error}") from None

    def _config_for(self, logs: LogManager) -> BrokerConfig:
        """A new broker that has a ZooKeeper and no id takes one from there."""
        if logs.identity or not self.config.zookeeper_connect or self.config.node_id not in (None, -1):
            return self.config
        from kbroker.zookeeper.broker_id import generate_broker_id

        return self.config.with_entries(Entry("node.id", generate_broker_id(self.config), "ZooKeeper"))

    async def _stop_work(self) -> list[LogManager]:
        async with self._changing_nodes:
            listeners, registration, cluster = self.listeners, self._registration, self._cluster
            self.listeners, self._registration, self._cluster = {}, None, None
        self._import_reserve.close()
        self.events.publish(BrokerStopping())
        for each in listeners.values():
            each.release_ports()
        await asyncio.gather(*(each.close() for each in listeners.values()))
        if registration:
            await registration.stop()
        return await cluster.quiesce() if cluster else []

    def _report_bug(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        logger.error("bug: %s", context["message"], exc_info=context.get("exception"))
        self.events.publish(BugFound(context["message"], context.get("exception")))


def _open_file_budget() -> int:
    """Half of the process's descriptors go to segments, and the rest stay for sockets."""
    return min(open_files_limit() // 2, _MAX_OPEN_SEGMENT_FILES)
