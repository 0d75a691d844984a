"""A fetch that waits for records. Appends and transaction markers wake it directly; nothing polls."""

import asyncio

import msgspec

from kbroker.broker.partition import Partition
from kbroker.broker.timers import Timers

READ_COMMITTED = 1
"""The isolation level that stops at the last stable offset."""


class FetchPosition(msgspec.Struct, gc=False):
    offset: int
    max_bytes: int
    read_committed: bool


class ParkedFetch:
    """Either it watches its partitions, or their fetch session does and has it `count` those that change."""

    def __init__(self, min_bytes: int, deadline_ms: int, timers: Timers) -> None:
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when the fetch should be read again and answered. Cancel it to give up."""
        self._watched: dict[Partition, FetchPosition] = {}
        self._timers = timers
        self._missing_bytes = min_bytes
        self._counted_bytes: dict[Partition, int] = {}
        self.ready.add_done_callback(self._stop_watching)
        timers.set(self, deadline_ms, self._wake)

    def watch(self, positions: dict[Partition, FetchPosition]) -> None:
        self._watched = positions
        watcher = self._on_change
        for partition, position in positions.items():
            partition.watchers.add(watcher)
            self.count(partition, position)

    def count(self, partition: Partition, position: FetchPosition) -> None:
        offset = position.offset
        end_offset = partition.last_stable_offset if position.read_committed else partition.high_watermark
        if partition.is_deleted or offset < partition.log.log_start_offset:
            self._wake()
        elif offset < end_offset and not self.ready.done():
            if self._missing_bytes > 1:  # otherwise any record will do, and the log need not be asked
                available_bytes = min(
                    partition.log.bytes_after(offset) - partition.log.bytes_after(end_offset), position.max_bytes
                )
                self._missing_bytes -= available_bytes - self._counted_bytes.get(partition, 0)
                self._counted_bytes[partition] = available_bytes
                if self._missing_bytes > 0:
                    return
            self._wake()

    def _on_change(self, partition: Partition) -> None:
        self.count(partition, self._watched[partition])

    def _wake(self) -> None:
        if not self.ready.done():
            self.ready.set_result(None)

    def _stop_watching(self, _ready: object) -> None:
        self._timers.cancel(self)
        watcher = self._on_change
        for partition in self._watched:
            partition.watchers.discard(watcher)
