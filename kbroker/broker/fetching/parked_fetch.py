"""A fetch that waits for records. Appends and transaction markers wake it directly; nothing polls."""

import asyncio

import msgspec

from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.timers import Timers
from kbroker_protocol.batch import NO_LEADER_EPOCH

READ_COMMITTED = 1
"""The isolation level that stops at the last stable offset."""


class FetchPosition(msgspec.Struct, gc=False):
    offset: int
    max_bytes: int
    read_committed: bool
    leader_epoch: int = NO_LEADER_EPOCH


class ParkedFetch:
    """Either it watches its partitions, or their fetch session does and has it `count` those that change."""

    def __init__(self, min_bytes: int, deadline_ms: int, timers: Timers) -> None:
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when the fetch should be read again and answered. Cancel it to give up."""
        self._watched: dict[Replica, FetchPosition] = {}
        self._timers = timers
        self._missing_bytes = min_bytes
        self._counted_bytes: dict[Replica, int] = {}
        self.ready.add_done_callback(self._stop_watching)
        timers.set(self, deadline_ms, self._wake)

    def watch(self, positions: dict[Replica, FetchPosition]) -> None:
        self._watched = positions
        watcher = self._on_change
        for replica, position in positions.items():
            replica.watchers.add(watcher)
            self.count(replica, position)

    def count(self, replica: Replica, position: FetchPosition) -> None:
        offset = position.offset
        end_offset = replica.last_stable_offset if position.read_committed else replica.high_watermark
        has_moved = NO_LEADER_EPOCH != position.leader_epoch != replica.leader_epoch
        if has_moved or replica.is_deleted or offset < replica.log.log_start_offset:
            self._wake()
        elif offset < end_offset and not self.ready.done():
            if self._missing_bytes > 1:  # otherwise any record will do, and the log need not be asked
                available_bytes = min(
                    replica.log.bytes_after(offset) - replica.log.bytes_after(end_offset), position.max_bytes
                )
                self._missing_bytes -= available_bytes - self._counted_bytes.get(replica, 0)
                self._counted_bytes[replica] = available_bytes
                if self._missing_bytes > 0:
                    return
            self._wake()

    def _on_change(self, replica: Replica) -> None:
        self.count(replica, self._watched[replica])

    def _wake(self) -> None:
        if not self.ready.done():
            self.ready.set_result(None)

    def _stop_watching(self, _ready: object) -> None:
        self._timers.cancel(self)
        watcher = self._on_change
        for replica in self._watched:
            replica.watchers.discard(watcher)
