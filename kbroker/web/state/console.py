"""What every HTTP handler works with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any, TypeVar

from aiohttp import web

from kbroker.broker.cluster import Cluster
from kbroker.control.diagnosis.hints import Hints
from kbroker.control.pacing import Pace
from kbroker.control.schemas.decoding import Coding
from kbroker.control.schemas.registry import Registry
from kbroker.control.topics.appends import AppendFeed
from kbroker.control.waits import Fetches
from kbroker.faults import FaultRule
from kbroker.web.state.broker_host import BrokerHost
from kbroker.web.state.history import History
from kbroker.web.state.options import ConsoleOptions
from kbroker.web.state.traffic import Traffic
from kbroker.web.state.trends import Trends
from kbroker.web.state.trial import Trial

ResultT = TypeVar("ResultT")


class Console:
    def __init__(
        self,
        cluster: Cluster,
        history: History,
        hints: Hints,
        options: ConsoleOptions,
        bootstrap_servers: str,
        registry: Registry | None,
        host: BrokerHost | None,
    ) -> None:
        self.options = options
        self.bootstrap_servers = bootstrap_servers
        self.host = host
        self.faults: dict[int, FaultRule] = {}
        self.fault_ids = count(1)
        self.trial = Trial()
        self._feed_users = 0
        self._fetches_users = 0
        self._changes: set[asyncio.Future[Any]] = set()
        self.follow(cluster, history)
        self.resume(hints, registry)

    def follow(self, cluster: Cluster, history: History | None = None) -> None:
        """For each start of the broker. All that belongs to one run of it is made here, or in `resume`."""
        self.cluster = cluster
        self.history = history or History(cluster)
        self.trends = Trends(cluster, self.history)
        self.traffic = Traffic(cluster)
        self._fetches = Fetches(cluster) if self.trial.timeline else None
        self._feed = AppendFeed(cluster) if self.trial.timeline else None
        for rule in self.faults.values():
            cluster.faults.add(rule)
        self.trial.follow(cluster)

    def resume(self, hints: Hints, registry: Registry | None) -> None:
        """Once the broker serves its clients."""
        self.hints = hints
        self.coding = Coding(registry)
        self.is_running = True

    async def let_go(self) -> None:
        """Before the broker stops."""
        self.trends.stop()
        self.coding.close()
        if self._changes:
            await asyncio.wait(self._changes)

    async def close(self) -> None:
        await self.trial.end_chaos()
        await self.let_go()

    def likely_causes(self) -> list[str]:
        """Of a stopped broker, those that were found last."""
        if self.is_running:
            self.trial.causes.gather(self.cluster, self.hints)
        return self.trial.causes.texts(self.bootstrap_servers if self.trial.has_waited_in_vain else None)

    async def run_alone(self, change: Callable[[], Awaitable[ResultT]]) -> ResultT:
        """For a change that stops or starts nodes. Requests and chaos wait for it, and it is never left half made."""
        await self.trial.node_changes.finish()
        return await self.trial.node_changes.begin(change())

    async def run_shielded(self, change: Awaitable[ResultT]) -> ResultT:
        """For a change with pauses, which must not be left half made when its caller hangs up."""
        task = asyncio.ensure_future(change)
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)
        return await asyncio.shield(task)

    @contextmanager
    def watching_fetches(self) -> Iterator[Fetches]:
        """Consumers pay for it. Only a test's broker goes on after the wait, so that its next wait needs no fetch."""
        fetches = self._fetches = self._fetches or Fetches(self.cluster)
        self._fetches_users += 1
        try:
            yield fetches
        finally:
            self._fetches_users -= 1
            if not (self._fetches_users or self.options.test_controls):
                fetches.close()
                self._fetches = None

    @asynccontextmanager
    async def watching_appends(self) -> AsyncIterator[None]:
        """Producers pay for the feed, so it is open only while somebody waits, or for the timeline."""
        feed = self._feed = self._feed or AppendFeed(self.cluster, in_steps=True)
        self._feed_users += 1
        try:
            await Pace(self.cluster).collect(feed.watch_existing())
            yield
        finally:
            self._feed_users -= 1
            if not (self._feed_users or self.trial.timeline):
                feed.close()
                self._feed = None


CONSOLE = web.AppKey("console", Console)
