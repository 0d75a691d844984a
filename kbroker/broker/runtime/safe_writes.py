"""The one way to wait until a write is safe, and so may be acknowledged: synced if the flush settings ask for that,
and held by every in-sync replica.

Whoever has written asks the replica `when_safe`. A write that is safe at once gets None, and costs no future.
"""

import asyncio
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

from kbroker_protocol.errors import KafkaError

ResultT = TypeVar("ResultT")

Pending = asyncio.Future[KafkaError | None]
"""Gives None once a write is safe, or the reason why it cannot be acknowledged. Cancelling it ends only the wait."""

Steps = Generator[asyncio.Future[Any] | None, None, ResultT]
"""Work that yields a future where it must wait, and None where it may give way. Anything may change at a yield."""


class NotYetAdmitted(Exception):
    """Wait and ask again: no marker would end a write to a partition whose addition the coordinator then lost."""

    def __init__(self, admission: Pending) -> None:
        self.admission = admission


def until_safe(*writes: Pending | None) -> Steps[None]:
    """Raises the KafkaError of the first that fails."""
    for pending in filter(None, writes):
        yield pending
        if error := pending.result():
            raise KafkaError(error.code, error.message)


async def wait_until_safe(*writes: Pending | None) -> None:
    await finish_steps(until_safe(*writes))


async def finish_steps(steps: Iterable[asyncio.Future[Any] | None]) -> None:
    for future in filter(None, steps):
        await future


def failed(error: KafkaError) -> Pending:
    pending: Pending = asyncio.get_running_loop().create_future()
    pending.set_result(error)
    return pending


class OffsetWaiters(dict[Pending, int]):
    """Writes that wait for one of a replica's offsets to reach their end."""

    def add(self, end_offset: int) -> Pending:
        pending: Pending = asyncio.get_running_loop().create_future()
        pending.add_done_callback(self.pop)
        self[pending] = end_offset
        return pending

    def release(self, offset: int, error: KafkaError | None = None) -> None:
        """Ends the wait of those that end at or below this offset."""
        for pending, end_offset in self.items():
            if end_offset <= offset and not pending.done():
                pending.set_result(error)
