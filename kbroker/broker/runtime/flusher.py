"""Runs fsync and file removal off the loop, with one sync shared by everyone who waits for it.

A log has at most one sync under way and one more wanted. Whoever asks meanwhile joins the wanted one, which begins
later and so covers their records too.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from kbroker_storage.log.partition_log import PartitionLog

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_DISK_THREADS = 4


class Flusher:
    def __init__(self, metadata_log: PartitionLog, metadata_flusher: "Flusher | None" = None) -> None:
        """In a cluster, the metadata log belongs to no node, and has a flusher of its own."""
        self._metadata_flusher = metadata_flusher or self
        self._metadata_log = metadata_log
        self._wanted: dict[PartitionLog, asyncio.Future[bool]] = {}
        self._syncing: dict[PartitionLog, asyncio.Task[None]] = {}
        self._turns: WeakValueDictionary[PartitionLog, asyncio.Lock] = WeakValueDictionary()
        self._removals: set[asyncio.Task[None]] = set()
        self._threads = ThreadPoolExecutor(_DISK_THREADS, thread_name_prefix="kbroker-disk")

    def sync(self, log: PartitionLog) -> asyncio.Future[bool]:
        """Whether all that the log holds now has reached the disk. The future is shared: never cancel it."""
        if log not in self._wanted:
            self._wanted[log] = asyncio.get_running_loop().create_future()
            if log not in self._syncing:
                self._syncing[log] = asyncio.create_task(self._sync_while_wanted(log))
        return self._wanted[log]

    def remove_in_background(self, remove: Callable[[], None]) -> None:
        """Removes files, once the metadata record that disowns them is safe."""
        task = asyncio.create_task(self._remove(remove))
        self._removals.add(task)
        task.add_done_callback(self._removals.discard)

    def off_loop(self, work: Callable[[], ResultT]) -> asyncio.Future[ResultT]:
        """Runs work on a disk thread. Closing waits for it, even if nothing else does."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def holding_syncs(self, log: PartitionLog) -> asyncio.Lock:
        """While it is held, no sync of the log is under way."""
        return self._turns.setdefault(log, asyncio.Lock())

    async def close(self) -> None:
        while tasks := [*self._syncing.values(), *self._removals]:
            await asyncio.wait(tasks)
        self._threads.shutdown()

    async def _sync_while_wanted(self, log: PartitionLog) -> None:
        while wanted := self._wanted.pop(log, None):
            try:
                # Synced records are of no use if a power loss takes away the record of their topic.
                has_topic = log is self._metadata_log or await self._metadata_is_synced()
                async with self.holding_syncs(log):
                    wanted.set_result(has_topic and await self._sync_once(log))
            except Exception as bug:
                wanted.set_exception(bug)
        del self._syncing[log]

    async def _metadata_is_synced(self) -> bool:
        return not self._metadata_log.unsynced_messages or await self._metadata_flusher.sync(self._metadata_log)

    async def _sync_once(self, log: PartitionLog) -> bool:
        sync = log.begin_sync()
        try:
            await self.off_loop(sync.run)
        except OSError as error:
            logger.error("Cannot sync %s: %s", log.folder, error)
            sync.finish(succeeded=False)
            return False
        sync.finish(succeeded=True)
        return True

    async def _remove(self, remove: Callable[[], None]) -> None:
        if await self._metadata_is_synced():
            await self.off_loop(remove)
