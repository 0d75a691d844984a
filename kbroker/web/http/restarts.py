"""Stops and starts the whole broker behind a console that goes on. No request ever works on a stopped broker."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from kbroker.control.consumers import groups
from kbroker.control.resets.clear import recall_clears
from kbroker.control.resets.snapshots import Files, replace_folder
from kbroker.web.http.exchange import Refusal
from kbroker.web.state.broker_host import BrokerHost
from kbroker.web.state.console import Console

HandlerT = TypeVar("HandlerT", bound=Callable[..., object])


def works_while_stopped(handler: HandlerT) -> HandlerT:
    vars(handler)["works_while_stopped"] = True
    return handler


class Restarts:
    def __init__(self, console: Console) -> None:
        self.snapshots: dict[str, Files] = {}
        self._console = console
        self._requests: dict[asyncio.Timeout, asyncio.Future[None]] = {}
        """What interrupts each request that is being served, and what tells that it has ended."""
        self._noun = "broker" if len(console.cluster.links.nodes) == 1 else "cluster"

    @property
    def temporary_folder(self) -> Path:
        if folder := self._host.temporary_folder:
            return folder
        raise Refusal(HTTPStatus.CONFLICT, "A snapshot replaces the whole data folder, so it needs --temp.")

    @asynccontextmanager
    async def serving(self, request: web.Request) -> AsyncIterator[None]:
        """A request begins when no node is being stopped or started, and ends if the broker stops."""
        await self._console.trial.node_changes.finish()
        if request.match_info.http_exception or hasattr(request.match_info.handler, "works_while_stopped"):
            yield
            return
        if not self._console.is_running:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"The {self._noun} is stopped; POST /api/start starts it.")
        interruption = asyncio.timeout(None)
        self._requests[interruption] = asyncio.get_running_loop().create_future()
        try:
            async with interruption:
                yield
        except TimeoutError:
            if interruption.expired():
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"The {self._noun} was stopped meanwhile.") from None
            raise
        finally:
            self._requests.pop(interruption).set_result(None)

    async def stop(self, *, crash: bool) -> None:
        await self._console.run_alone(lambda: self._stop(crash))

    async def start(self) -> None:
        await self._console.run_alone(self._start)

    async def restore(self, name: str) -> None:
        folder, files = self.temporary_folder, self.snapshots[name]

        async def restore() -> None:
            await self._stop(crash=False)
            replace_folder(folder, files)
            self._console.trial.note(f"the snapshot {name!r} was restored")
            await self._start(is_copy=True)

        await self._console.run_alone(restore)

    @property
    def _host(self) -> BrokerHost:
        if self._console.host is None:
            raise Refusal(HTTPStatus.CONFLICT, "This broker belongs to a Python test, which stops and starts it.")
        return self._console.host

    async def _stop(self, crash: bool) -> None:
        console, host = self._console, self._host
        if not console.is_running:
            return
        console.likely_causes()  # which are kept, for a test that fails while the broker is down
        console.is_running = False
        for interruption in self._requests:
            interruption.reschedule(0)
        await asyncio.gather(*self._requests.values())
        await console.let_go()
        await host.stop(crash=crash)
        console.trial.note(f"the {self._noun} {'crashed' if crash else 'stopped'}")

    async def _start(self, *, is_copy: bool = False) -> None:
        console, host = self._console, self._host
        if console.is_running:
            return
        try:
            cluster = await host.open()
            await cluster.replicator.catch_up()  # or what was written before would pass for new
            if is_copy:
                groups.dismiss_members(cluster)
            recall_clears(console.cluster, cluster)
            console.follow(cluster)
            await host.start()
        except Exception:
            await host.stop(crash=False)
            raise
        console.resume(host.hints, host.registry)
        console.trial.note(f"the {self._noun} started again")


RESTARTS = web.AppKey("restarts", Restarts)
