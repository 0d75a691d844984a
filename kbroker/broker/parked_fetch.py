"""A fetch that waits for records. Appends and transaction markers wake it directly; nothing polls."""

import asyncio
from typing import NamedTuple

from kbroker.broker.partition import Partition
from kbroker.broker.timers import Timers

READ_COMMITTED = 1
"""The isolation level that stops at the last stable offset."""


class FetchPosition(NamedTuple):
    offset: int
    max_bytes: int
    read_committed: bool


class ParkedFetch:
    def __init__(
        self, positions: dict[Partition, FetchPosition], min_bytes: int, deadline_ms: int, timers: Timers
    ) -> None:
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when the fetch should be read again and answered. Cancel it to give up."""
        self._positions = positions
        self._timers = timers
        self._missing_bytes = min_bytes
        self._counted_bytes: dict[Partition, int] = {}
        self.ready.add_done_callback(self._stop_watching)
        timers.set(self, deadline_ms, self._wake)
        for partition in positions:
            partition.watchers.add(self._count)
            self._count(partition)

    def _count(self, partition: Partition) -> None:
        offset, max_bytes, read_committed = self._positions[partition]
        end_offset = partition.last_stable_offset if read_committed else partition.high_watermark
        if partition.is_deleted or offset < partition.log.log_start_offset:
            self._wake()
        elif offset < end_offset and not self.ready.done():
            if self._missing_bytes > 1:  # otherwise any record will do, and the log need not be asked
                available_bytes = min(
                    partition.log.bytes_after(offset) - partition.log.bytes_after(end_offset), max_bytes
                )
                self._missing_bytes -= available_bytes - self._counted_bytes.get(partition, 0)
                self._counted_bytes[partition] = available_bytes
                if self._missing_bytes > 0:
                    return
            self._wake()

    def _wake(self) -> None:
        if not self.ready.done():
            self.ready.set_result(None)

    def _stop_watching(self, _ready: object) -> None:
        self._timers.cancel(self)
        for partition in self._positions:
            partition.watchers.discard(self._count)
