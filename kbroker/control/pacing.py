"""Work that grows with records, partitions, topics or groups gives the loop back every half millisecond.

Anything may have changed after a pause. So whoever pauses walks a copy of a collection, and keeps its place in a log
as an offset.
"""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from kbroker.broker.cluster import Cluster
from kbroker_protocol.batch import HEADER_BYTES, BatchHeader, Buffer, read_header
from kbroker_protocol.compression import decompress_if_light
from kbroker_protocol.errors import NeedsTime
from kbroker_protocol.records import Record, read_records
from kbroker_storage.errors import IndexesNotReady

ItemT = TypeVar("ItemT")

_SLICE_NS = 500_000
_SORTED_AT_ONCE = 1000
_LIGHT_BYTES = 256 * 1024
_MAX_BATCH_BYTES = 2**31 - 1
_REBUILD_POLL_S = 0.01


class Pace:
    """For one task."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._now_ns = cluster.clock.monotonic_ns
        self._slice_end_ns = self._now_ns() + _SLICE_NS

    async def give_way(self) -> None:
        """Pauses if the slice is used up."""
        if self._now_ns() > self._slice_end_ns:
            await asyncio.sleep(0)
            self._slice_end_ns = self._now_ns() + _SLICE_NS

    async def each(self, items: Iterable[ItemT]) -> AsyncIterator[ItemT]:
        for item in items:
            yield item
            if self._now_ns() > self._slice_end_ns:
                await self.give_way()

    async def collect(self, items: Iterable[ItemT]) -> list[ItemT]:
        return [item async for item in self.each(items)]

    async def in_order(self, items: list[ItemT], key: Callable[[ItemT], Any]) -> Iterator[ItemT]:
        """Sorts short runs now, and merges them as the result is walked."""
        starts = range(0, len(items), _SORTED_AT_ONCE)
        runs = await self.collect(sorted(items[start : start + _SORTED_AT_ONCE], key=key) for start in starts)
        return heapq.merge(*runs, key=key)

    async def once_indexed(self, look_up: Callable[[], ItemT]) -> ItemT:
        """Tries a look-up in a log until the indexes that it needs have been rebuilt."""
        while True:
            try:
                return look_up()
            except IndexesNotReady:
                await asyncio.sleep(_REBUILD_POLL_S)

    async def decompressing(self, header: BatchHeader, batch: Buffer, work: Callable[[], ItemT]) -> ItemT:
        """Does work that decompresses the batch: on another thread, if the batch expands to much."""
        return await self._cluster.batch_thread.run(work) if _is_heavy(header, batch) else work()

    async def records_of(self, batch: Buffer) -> Iterator[Record]:
        def begin() -> Iterator[Record]:
            records = iter(read_records(batch))
            return chain(list(islice(records, 1)), records)  # reading the first decompresses them all

        return await self.decompressing(read_header(batch), batch, begin)


def _is_heavy(header: BatchHeader, batch: Buffer) -> bool:
    if not header.compression:
        return False
    try:
        decompress_if_light(header.compression, memoryview(batch)[HEADER_BYTES:], _MAX_BATCH_BYTES, _LIGHT_BYTES)
    except NeedsTime:
        return True
    return False
