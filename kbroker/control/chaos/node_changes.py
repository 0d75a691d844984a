"""Keeps a test's calls and chaos from meeting a node that is half stopped or half started."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

ResultT = TypeVar("ResultT")


class NodeChanges:
    """One at a time. None is ever cancelled, since a node that was left half stopped would keep its folder locked."""

    def __init__(self) -> None:
        self._latest: asyncio.Future[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return self._latest is not None and not self._latest.done()

    def begin(self, change: Awaitable[ResultT]) -> asyncio.Future[ResultT]:
        """Only while it is not busy."""
        self._latest = asyncio.ensure_future(change)
        return asyncio.shield(self._latest)

    async def finish(self) -> None:
        while self._latest and not self._latest.done():
            await asyncio.wait([self._latest])
