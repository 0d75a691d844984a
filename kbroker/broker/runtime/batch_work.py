"""One request's work on the records of stored batches. That on a heavy batch is done on another thread.

The request then waits, starts over, and finds the result here. So it never holds a place in a log while it waits.
"""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from kbroker.config.value_types import INT_MAX
from kbroker_protocol.batch import HEADER_BYTES, Buffer, read_header
from kbroker_protocol.compression import decompress_if_light
from kbroker_protocol.errors import NeedsTime

ResultT = TypeVar("ResultT")

_LIGHT_RECORDS = 2000
_LIGHT_BYTES = 256 * 1024


class BatchThread:
    """For heavy work on a copy of a batch. There is one, so one batch at a time is held decompressed."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="kbroker-batches")

    def run(self, work: Callable[[], ResultT]) -> asyncio.Future[ResultT]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


class BatchWork(Generic[ResultT]):
    def __init__(self, thread: BatchThread) -> None:
        self.expanded_bytes = 0
        """How much larger than stored the batches have proved to be."""
        self._thread = thread
        self._results: dict[Hashable, asyncio.Future[ResultT]] = {}

    @property
    def pending(self) -> asyncio.Future[ResultT]:
        """What to wait for after NeedsTime."""
        return next(reversed(self._results.values()))

    def result_of(self, work: Callable[[], ResultT], batch: Buffer, key: Hashable) -> ResultT:
        """`key` says what is asked of the batch, and in which log. Raises NeedsTime."""
        header, payload = read_header(batch), memoryview(batch)[HEADER_BYTES:]
        try:
            size_bytes = len(decompress_if_light(header.compression, payload, INT_MAX, _LIGHT_BYTES))
        except NeedsTime:
            size_bytes = _LIGHT_BYTES
        self.expanded_bytes += max(size_bytes - len(batch), 0)
        if size_bytes < _LIGHT_BYTES and header.record_count <= _LIGHT_RECORDS:
            return work()
        if (key := (key, header.base_offset)) not in self._results:
            self._results[key] = self._thread.run(work)
            raise NeedsTime
        return self._results[key].result()
