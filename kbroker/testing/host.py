"""Keeps a test's broker: its thread, folder and port, and what is known of it across restarts.

While the broker runs, all of that belongs to its thread, and is reached through `call` and `submit`.
"""

import asyncio
import contextlib
import warnings
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kbroker.api.dispatch.call import Session
from kbroker.broker.cluster import Cluster
from kbroker.config import BrokerConfig, Entry
from kbroker.control.chaos.abandoned_joins import AbandonedJoins
from kbroker.control.chaos.node_changes import NodeChanges
from kbroker.control.chaos.outages import Outages
from kbroker.control.consumers import groups
from kbroker.control.resets.clear import recall_clears
from kbroker.control.topics.appends import AppendFeed
from kbroker.control.waits import Fetches
from kbroker.control.wording import counted
from kbroker.events import RequestAnswered, RequestWatch
from kbroker.faults import FaultRule
from kbroker.network.binding import held_port
from kbroker.server import Server, StartupError
from kbroker.testing.errors import plain_errors
from kbroker.testing.hosting import forks
from kbroker.testing.hosting.diary import Diary
from kbroker.testing.hosting.folder import TemporaryFolder
from kbroker.testing.hosting.loop_thread import LoopThread
from kbroker.testing.hosting.real_clock import RealClock
from kbroker.testing.hosting.sites import Sites
from kbroker.testing.hosting.threads import start_loop_thread
from kbroker.testing.snapshot import Snapshot

ResultT = TypeVar("ResultT")

_FOLDER_SETTINGS = ("log.dirs", "log.dir")
_PLACE_SETTINGS = (*_FOLDER_SETTINGS, "listeners", "advertised.listeners")


class Host:
    def __init__(self, settings: Mapping[str, object], snapshot: Snapshot | None) -> None:
        settings = {**(snapshot._settings if snapshot else {}), **settings}
        self.portable_settings = {name: value for name, value in settings.items() if name not in _PLACE_SETTINGS}
        self.config = BrokerConfig.from_mapping({"listeners": "PLAINTEXT://127.0.0.1:0", **settings})
        self._has_own_folder = not any(name in self.config.entries for name in _FOLDER_SETTINGS)
        if snapshot and not self._has_own_folder:
            raise ValueError("a broker made from a snapshot gets a folder of its own; leave out log.dirs")
        if snapshot and (count := snapshot._node_count) != self.config.cluster_brokers:
            raise ValueError(f"the snapshot is of {counted(count, 'broker')}, and a copy cannot have another number")
        for warning in self.config.warnings():
            warnings.warn(warning, stacklevel=3)
        self.address: str | None = None
        self.node_addresses: dict[int, str] = {}
        self.diary = Diary()
        self.rules: list[FaultRule] = []
        self.outages: Outages | None = None
        self.sites = Sites(self.diary)
        self.locked_folders: list[Path] = []
        self.keeps_folder = False
        self.is_closed = False
        self._snapshot = snapshot
        self._is_inherited = False
        self._folder: TemporaryFolder | None = None
        self._last_cluster: Cluster | None = None
        self._thread: LoopThread | None = None
        self._ports: dict[tuple[int, str], int] = {}
        self._placeholder = contextlib.ExitStack()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    @property
    def ports(self) -> list[int]:
        return [*self._ports.values(), *(port for _, port in self.sites.addresses)]

    @property
    def _noun(self) -> str:
        return "broker" if self.config.cluster_brokers == 1 else "cluster"

    def require_started(self) -> str:
        """Returns the address."""
        if self.address is None:
            raise RuntimeError(
                f"the {self._noun} has not been started; use it in a `with` block, or call start() first"
            )
        return self.address

    def start(self) -> None:
        self._require_own_process()
        if self.is_closed:
            raise RuntimeError("the broker is closed and its data is gone; use stop() and start() to restart one")
        if self._thread:
            raise RuntimeError("the broker is already running; call stop() or crash() first")
        if self._has_own_folder and self._folder is None:
            self._make_folder()
        self._placeholder.close()
        thread = start_loop_thread()
        try:
            thread.submit(self._start()).result()
        except BaseException as error:
            thread.close()
            if isinstance(error, StartupError):
                raise RuntimeError(f"the broker cannot start: {error}") from None
            raise
        self._thread = thread
        forks.owners.add(self)

    def stop(self, *, crash: bool) -> None:
        thread, self._thread = self._running_thread(), None
        try:
            thread.submit(self._stop(crash)).result()
        finally:
            thread.close()
        self._hold_ports()

    def close(self) -> None:
        try:
            if self._thread:
                self.stop(crash=False)
        finally:
            self.is_closed = True
            forks.owners.discard(self)
            self._placeholder.close()
            if self._folder and not self.keeps_folder:
                self._folder.remove(is_lost=self.diary.has_lost_folder)
                self._folder = None

    def disown(self) -> None:
        """In a forked child, which must neither stop the broker nor remove its data."""
        self._is_inherited = True
        self._thread, self._folder, self.rules = None, None, []

    def call(self, function: Callable[[Cluster], ResultT]) -> ResultT:
        async def work(cluster: Cluster) -> ResultT:
            return function(cluster)

        return self.run(work)

    def run(self, work: Callable[[Cluster], Awaitable[ResultT]], *, alone: bool = False) -> ResultT:
        return self.submit(work, alone=alone).result()

    def submit(self, work: Callable[[Cluster], Awaitable[ResultT]], *, alone: bool = False) -> Future[ResultT]:
        """If the broker stops first, the result is a RuntimeError.

        Work begins when no node is being stopped or started. Work that does that itself runs `alone`.
        """

        async def run() -> ResultT:
            task = asyncio.current_task()
            assert task is not None
            self._tasks.add(task)
            try:
                with plain_errors():
                    await self._node_changes.finish()
                    working = work(self._server.cluster)
                    return await (self._node_changes.begin(working) if alone else working)
            except asyncio.CancelledError:
                raise RuntimeError(f"the {self._noun} was stopped during the wait") from None
            finally:
                self._tasks.remove(task)

        thread = self._running_thread()
        return thread.submit(run())

    def call_even_if_stopped(self, function: Callable[[], ResultT]) -> ResultT:
        return self._thread.call(function) if self._thread else function()

    def add_rule(self, rule: FaultRule) -> None:
        """It outlasts a restart."""
        self._require_own_process()
        if rule not in self.rules:
            self.rules.append(rule)
        if self._thread:
            self.call(lambda cluster: cluster.faults.add(rule))

    def remove_rule(self, rule: FaultRule) -> None:
        self.rules = [other for other in self.rules if other is not rule]
        if self._thread:
            self.call(lambda cluster: cluster.faults.remove(rule))

    def take_snapshot(self) -> Snapshot:
        """Between two requests, the files are as a crash would leave them."""
        if self.address is None or self.is_closed:
            self._running_thread()
        return self.call_even_if_stopped(lambda: Snapshot(self.portable_settings, self.config.log_dirs))

    def check(self, rules: list[FaultRule]) -> None:
        """Raises AssertionError for a bug, a lost data folder, or one of these rules that never fired; each once."""
        __tracebackhide__ = True
        for rule in list(rules):
            self.remove_rule(rule)
        self.diary.raise_bug()
        if self._thread:
            self.call(lambda cluster: cluster.find_loss())
        self.diary.raise_loss()
        if unfired := [str(rule) for rule in rules if not rule.fired and rule.condition is None]:
            raise AssertionError(
                f"a fault never fired, as no such request came: {'; '.join(unfired)}. "
                "Wait for the client to send one, or cancel() the fault"
            )

    def _require_own_process(self) -> None:
        if self._is_inherited:
            raise RuntimeError(
                f"the {self._noun} runs in the process that this one was forked from; "
                "call its methods there, and here use a Kafka client with its bootstrap_servers"
            )

    def _running_thread(self) -> LoopThread:
        self._require_own_process()
        if self._thread:
            return self._thread
        if self.is_closed:
            raise RuntimeError("the broker is closed; use it inside its `with` block, or its fixture's scope")
        state = "is stopped" if self.address else "has not been started"
        raise RuntimeError(f"the broker {state}; call start() first")

    def _make_folder(self) -> None:
        self._folder = TemporaryFolder(len(self._snapshot._folders) if self._snapshot else 1)
        self.config = self.config.with_entries(Entry("log.dirs", self._folder.log_dirs))
        if self._snapshot:
            self._snapshot._write(self._folder.log_dirs)

    async def _start(self) -> None:
        self._server = Server(self.config, durable=not self._has_own_folder, clock=RealClock(), ports=self._ports)
        self._node_changes = NodeChanges()
        self.diary.listen(self._server.events)
        cluster = self._server.open()
        await cluster.replicator.catch_up()  # or what was written before would pass for new
        if self._last_cluster:
            recall_clears(self._last_cluster, cluster)
        self._last_cluster = cluster
        if self._snapshot:
            groups.dismiss_members(cluster)
            self._snapshot = None
        for rule in self.rules:
            cluster.faults.add(rule)
        AppendFeed(cluster)
        self.fetches = Fetches(cluster)
        self.diary.follow(cluster)
        AbandonedJoins(cluster, lambda: self.outages is not None)
        if len(cluster.links.nodes) > 1:
            cluster.events.watch(RequestWatch(partial(self._cause_outages, cluster)))
        await self._server.start()
        if self.address:
            self.diary.timeline.note(f"the {self._noun} started again")
        self.address = self.diary.address = self._server.addresses[0][1]
        self.node_addresses = {node_id: each.addresses[0][1] for node_id, each in self._server.listeners.items()}
        self._ports = self._server.ports
        self.locked_folders = [folder for node in cluster.links.nodes.values() for folder in node.config.log_dirs]
        try:
            self.sites.resume(cluster)
        except StartupError:
            await self.sites.stop()
            await self._server.stop()
            raise

    def _cause_outages(self, cluster: Cluster, answered: RequestAnswered) -> None:
        if self.outages and self._thread and isinstance(answered.peer, Session):
            self.outages.follow(cluster, self._node_changes, answered.peer.node.id, answered)

    async def _stop(self, crash: bool) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self._node_changes.finish()
        try:
            await self.sites.stop()
            self.diary.let_go()
        finally:
            await (self._server.crash() if crash else self._server.stop())
        self.diary.timeline.note(f"the {self._noun} crashed" if crash else f"the {self._noun} stopped")

    def _hold_ports(self) -> None:
        hosts = {listener.name: listener.host for listener in self.config.listeners}
        addresses = [(hosts[name], port) for (_, name), port in self._ports.items()]
        for address in addresses + self.sites.addresses:
            self._placeholder.enter_context(held_port(*address))
