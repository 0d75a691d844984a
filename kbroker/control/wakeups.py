"""Looks at a condition again whenever something has happened, so that no wait polls."""

import asyncio
from collections.abc import Awaitable, Callable

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.events import Event
from kbroker_protocol.errors import ErrorCode, KafkaError

UNAVAILABLE = ErrorCode.LEADER_NOT_AVAILABLE, ErrorCode.COORDINATOR_NOT_AVAILABLE
"""A condition that raises one of these does not hold yet."""


class Wait:
    """Every event wakes it."""

    def __init__(self, cluster: Cluster) -> None:
        self._events = cluster.events
        self._changed = asyncio.Event()
        self._watched: set[Partition] = set()
        self._time_is_up = False

    def watch(self, partition: Partition) -> None:
        """For a condition that needs the progress of replication, of which no event tells."""
        self._watched.add(partition)
        partition.watch(self._wake)

    async def until(self, condition: Callable[[], Awaitable[bool]], timeout_s: float) -> bool:
        """A look is never cut short, and the last one begins after the time is up."""
        self._events.subscribe(Event, self._wake)
        timer = asyncio.get_running_loop().call_later(timeout_s, self._time_out)
        try:
            while not self._time_is_up:
                self._changed.clear()
                if await _holds(condition):
                    return True
                await self._changed.wait()
            return await _holds(condition)
        finally:
            timer.cancel()
            self._events.unsubscribe(Event, self._wake)
            for partition in self._watched:
                partition.unwatch(self._wake)

    def _wake(self, _: object) -> None:
        self._changed.set()

    def _time_out(self) -> None:
        self._time_is_up = True
        self._changed.set()


async def _holds(condition: Callable[[], Awaitable[bool]]) -> bool:
    try:
        return await condition()
    except KafkaError as error:
        if error.code not in UNAVAILABLE:
            raise
        return False
