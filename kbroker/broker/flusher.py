"""Runs fsync off the loop, with one sync shared by everyone who waits for it.

A log has at most one sync under way and one more wanted. Whoever asks meanwhile joins the wanted one, which begins later
and so covers their records too.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kbroker_storage.partition_log import PartitionLog

logger = logging.getLogger(__name__)

_DISK_THREADS = 4


class Flusher:
    def __init__(self, metadata_log: PartitionLog) -> None:
        self.owed: set[asyncio.Future[bool]] = set()
        """Syncs that the request being handled must wait for. The dispatcher empties it."""
        self._metadata_log = metadata_log
        self._wanted: dict[PartitionLog, asyncio.Future[bool]] = {}
        self._syncing: dict[PartitionLog, asyncio.Task[None]] = {}
        self._removals: set[asyncio.Task[None]] = set()
        self._threads = ThreadPoolExecutor(_DISK_THREADS, thread_name_prefix="kbroker-disk")
        self._free_threads = asyncio.Semaphore(_DISK_THREADS)  # a sync pins descriptors from the moment it begins

    def sync(self, log: PartitionLog) -> asyncio.Future[bool]:
        """Whether all that the log holds now has reached the disk. The future is shared: never cancel it."""
        if log not in self._wanted:
            self._wanted[log] = asyncio.get_running_loop().create_future()
            if log not in self._syncing:
                self._syncing[log] = asyncio.create_task(self._sync_while_wanted(log))
        return self._wanted[log]

    def sync_before_reply(self, log: PartitionLog) -> asyncio.Future[bool]:
        synced = self.sync(log)
        self.owed.add(synced)
        synced.add_done_callback(self.owed.discard)
        return synced

    def forget(self, log: PartitionLog) -> None:
        """The log is being deleted, so a sync that has not begun never will."""
        if wanted := self._wanted.pop(log, None):
            wanted.set_result(False)

    def remove_in_background(self, remove: Callable[[], None]) -> None:
        """Removes files, once the metadata record that disowns them is safe."""
        task = asyncio.create_task(self._remove(remove))
        self._removals.add(task)
        task.add_done_callback(self._removals.discard)

    async def close(self) -> None:
        while tasks := [*self._syncing.values(), *self._removals]:
            await asyncio.wait(tasks)
        self._threads.shutdown()

    async def _sync_while_wanted(self, log: PartitionLog) -> None:
        try:
            while log in self._wanted:
                # Synced records are of no use if a power loss takes away the record of their topic.
                if log is not self._metadata_log and self._metadata_log in self._syncing:
                    await asyncio.shield(self.sync(self._metadata_log))
                async with self._free_threads:
                    if wanted := self._wanted.pop(log, None):
                        succeeded = False
                        try:
                            succeeded = await self._sync_once(log)
                        finally:
                            wanted.set_result(succeeded)
        finally:
            del self._syncing[log]

    async def _sync_once(self, log: PartitionLog) -> bool:
        sync = None
        try:
            sync = log.begin_sync()
            await asyncio.get_running_loop().run_in_executor(self._threads, sync.run)
        except OSError as error:
            logger.error("cannot sync %s to disk: %s", log.folder, error)
            if sync:
                sync.finish(succeeded=False)
            return False
        sync.finish(succeeded=True)
        return True

    async def _remove(self, remove: Callable[[], None]) -> None:
        if await asyncio.shield(self.sync(self._metadata_log)):
            try:
                async with self._free_threads:
                    await asyncio.get_running_loop().run_in_executor(self._threads, remove)
            except OSError as error:
                logger.warning("cannot remove deleted data; the next start will try again: %s", error)
