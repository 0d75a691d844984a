"""What every HTTP handler works with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

from aiohttp import web

from kbroker.broker.cluster import Cluster
from kbroker.control.appends import AppendFeed
from kbroker.control.decoding import Coding
from kbroker.control.hints import Hints
from kbroker.control.pacing import Pace
from kbroker.control.registry import Registry
from kbroker.control.waits import Fetches
from kbroker.faults import FaultRule
from kbroker.web.state.history import History
from kbroker.web.state.options import ConsoleOptions
from kbroker.web.state.traffic import Traffic
from kbroker.web.state.trends import Trends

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
    ) -> None:
        self.cluster = cluster
        self.history = history
        self.hints = hints
        self.options = options
        self.bootstrap_servers = bootstrap_servers
        self.coding = Coding(registry)
        self.trends = Trends(cluster)
        self.traffic = Traffic(cluster)
        self.faults: dict[int, FaultRule] = {}
        self.fault_ids = count(1)
        self._feed: AppendFeed | None = None
        self._feed_users = 0
        self._changes: set[asyncio.Future[Any]] = set()

    @cached_property
    def fetches(self) -> Fetches:
        """Consumers pay for it, so it begins with the first wait that needs it."""
        return Fetches(self.cluster)

    async def run_shielded(self, change: Awaitable[ResultT]) -> ResultT:
        """For a change with pauses, which must not be left half made when its caller hangs up."""
        task = asyncio.ensure_future(change)
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)
        return await asyncio.shield(task)

    async def close(self) -> None:
        self.trends.stop()
        self.coding.close()
        if self._changes:
            await asyncio.wait(self._changes)

    @asynccontextmanager
    async def watching_appends(self) -> AsyncIterator[None]:
        """Producers pay for the feed, so it is open only while somebody waits."""
        feed = self._feed = self._feed or AppendFeed(self.cluster, in_steps=True)
        self._feed_users += 1
        try:
            await Pace(self.cluster).collect(feed.watch_existing())
            yield
        finally:
            self._feed_users -= 1
            if not self._feed_users:
                feed.close()
                self._feed = None


CONSOLE = web.AppKey("console", Console)
