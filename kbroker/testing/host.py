"""Keeps a test's broker: its thread, folder and port, and what is known of it across restarts.

While the broker runs, all of that belongs to its thread, and is reached through `call` and `submit`.
"""

import asyncio
import contextlib
import shutil
import socket
import tempfile
import warnings
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import FaultFired
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, Entry
from kbroker.config.listeners import move_port
from kbroker.control import groups
from kbroker.control.appends import AppendFeed
from kbroker.control.hints import Hints, no_client_hint
from kbroker.control.timeline import Timeline
from kbroker.events import BugFound, DataFolderLost
from kbroker.faults import FaultRule
from kbroker.server import Server, StartupError
from kbroker.testing.loop_thread import LoopThread
from kbroker.testing.snapshot import Snapshot
from kbroker_protocol.errors import KafkaError
from kbroker_storage.errors import DamagedSegment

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
        for warning in self.config.warnings():
            warnings.warn(warning, stacklevel=3)
        self.address: str | None = None
        self.timeline = Timeline(Clock())
        self.bugs: list[BugFound] = []
        self.rules: list[FaultRule] = []
        self.fired: list[str] = []
        self.keeps_folder = False
        self.is_closed = False
        self._losses: list[str] = []
        self._has_lost_folder = False
        self._snapshot = snapshot
        self._folder: Path | None = None
        self._thread: LoopThread | None = None
        self._placeholder = contextlib.ExitStack()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._last_hints: list[str] = []
        self._has_had_clients = False

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    def start(self) -> None:
        if self.is_closed:
            raise RuntimeError("the broker is closed and its data is gone; use stop() and start() to restart one")
        if self._thread:
            raise RuntimeError("the broker is already running; call stop() or crash() first")
        if self._has_own_folder and self._folder is None:
            self._make_folder()
        self._placeholder.close()
        thread = LoopThread()
        try:
            thread.submit(self._start()).result()
        except BaseException as error:
            thread.close()
            if isinstance(error, StartupError):
                raise RuntimeError(f"the broker cannot start: {error}") from None
            raise
        self._thread = thread

    def stop(self, *, crash: bool) -> None:
        thread, self._thread = self._running_thread(), None
        try:
            thread.submit(self._stop(crash)).result()
        finally:
            thread.close()
        self._hold_port()

    def close(self) -> None:
        try:
            if self._thread:
                self.stop(crash=False)
        finally:
            self.is_closed = True
            self._placeholder.close()
            if self._folder and not self.keeps_folder:
                self._remove_folder(self._folder)
                self._folder = None

    def call(self, function: Callable[[Cluster], ResultT]) -> ResultT:
        return self._running_thread().call(lambda: function(self._server.cluster))

    def submit(self, work: Callable[[Cluster], Awaitable[ResultT]]) -> Future[ResultT]:
        """If the broker stops first, the result is a RuntimeError."""

        async def run() -> ResultT:
            task = asyncio.current_task()
            assert task is not None
            self._tasks.add(task)
            try:
                return await work(self._server.cluster)
            except asyncio.CancelledError:
                raise RuntimeError("the broker was stopped during the wait") from None
            except (DamagedSegment, KafkaError) as error:
                damage = error.__cause__ if isinstance(error, KafkaError) else error
                if isinstance(damage, DamagedSegment):
                    way_out = "restore the file or delete the topic"
                    raise RuntimeError(f"the broker cannot read its log: {damage}; {way_out}") from None
                raise
            finally:
                self._tasks.remove(task)

        thread = self._running_thread()
        return thread.submit(run())

    def call_even_if_stopped(self, function: Callable[[], ResultT]) -> ResultT:
        return self._thread.call(function) if self._thread else function()

    def add_rule(self, rule: FaultRule) -> None:
        """It outlasts a restart."""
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

    def likely_causes(self) -> list[str]:
        """On the broker's thread, if it has one."""
        if self._thread:
            self._collect_hints()
        is_lonely = self.address and not self._has_had_clients
        return self._losses + self._last_hints + ([no_client_hint(str(self.address))] if is_lonely else [])

    def forget_history(self) -> None:
        """On the broker's thread, if it has one. A shared broker's next test starts with a clean sheet."""
        self.timeline.clear()
        self.fired.clear()
        self._last_hints = []
        if self._thread:
            self.hints.forget()

    def check(self, rules: list[FaultRule]) -> None:
        """Raises AssertionError for a bug, a lost data folder, or one of these rules that never fired; each once."""
        __tracebackhide__ = True
        for rule in list(rules):
            self.remove_rule(rule)
        bugs, self.bugs = self.bugs, []
        if bugs:
            message = f"kbroker hit a bug, which is no fault of the test: {bugs[0].description}"
            raise AssertionError(message) from bugs[0].exception
        if self._thread:
            self.call(lambda cluster: cluster.find_loss())
        losses, self._losses = self._losses, []
        if losses:
            raise AssertionError(f"kbroker lost its data: {losses[0]}. Stop the broker before you change its folder")
        if unfired := [str(rule) for rule in rules if not rule.fired and rule.condition is None]:
            raise AssertionError(
                f"a fault never fired, as no such request came: {'; '.join(unfired)}. "
                "Wait for the client to send one, or cancel() the fault"
            )

    def _running_thread(self) -> LoopThread:
        if self._thread:
            return self._thread
        if self.is_closed:
            raise RuntimeError("the broker is closed; use it inside its `with` block, or its fixture's scope")
        state = "is stopped" if self.address else "has not been started"
        raise RuntimeError(f"the broker {state}; call start() first")

    def _make_folder(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="kbroker-"))
        count = len(self._snapshot._folders) if self._snapshot else 1
        folders = [self._folder / str(number) for number in range(count)] if count > 1 else [self._folder]
        self.config = self.config.with_entries(Entry("log.dirs", folders))
        if self._snapshot:
            self._snapshot._write(folders)

    def _remove_folder(self, folder: Path) -> None:
        if not self._has_lost_folder:
            shutil.rmtree(folder)
            return
        with contextlib.suppress(OSError):  # whatever is there now may be somebody else's
            folder.rmdir()

    def _note_loss(self, lost: DataFolderLost) -> None:
        self._losses.append(lost.cause)
        self._has_lost_folder = True

    async def _start(self) -> None:
        self._server = Server(self.config, durable=not self._has_own_folder)
        self._server.events.subscribe(BugFound, lambda bug: self.bugs.append(bug))
        self._server.events.subscribe(DataFolderLost, self._note_loss)
        self._server.events.subscribe(FaultFired, lambda fired: self.fired.append(str(fired.rule)))
        cluster = self._server.open()
        if self._snapshot:
            groups.dismiss_members(cluster)
            self._snapshot = None
        for rule in self.rules:
            cluster.faults.add(rule)
        AppendFeed(cluster)
        self.hints = Hints(cluster)
        self.timeline.follow(cluster)
        await self._server.start()
        if self.address:
            self.timeline.note("the broker started again")
        self.address = self._server.addresses[0][1]

    async def _stop(self, crash: bool) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        try:
            self._collect_hints()
            self._pin_ports()
        finally:
            await (self._server.crash() if crash else self._server.stop())
        self.timeline.note("the broker crashed" if crash else "the broker stopped")

    def _collect_hints(self) -> None:
        self._last_hints = [hint.text for hint in self.hints.current()]
        self._has_had_clients |= self.hints.has_had_clients

    def _pin_ports(self) -> None:
        for listener, (_, address) in zip(self.config.listeners, self._server.addresses, strict=True):
            if not listener.port and not listener.advertised_port:
                endpoints = move_port(self.config.bound_endpoints, listener, int(address.rpartition(":")[2]))
                self.config = self.config.with_entries(Entry("listeners", endpoints))

    def _hold_port(self) -> None:
        """Bound and not listening: clients are refused, and the system gives the port to nobody else."""
        listener = self.config.listeners[0]
        placeholder = self._placeholder.enter_context(socket.socket())
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):  # an IPv6 listener goes without
            placeholder.bind((listener.host, listener.port))
