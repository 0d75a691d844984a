"""Moves a log to another data folder, which may be on another disk, while it goes on serving.

The files are copied into a `-future` folder there. Renaming the original to `-moved` commits the move: start-up goes
by the original if it still has its name, and by the copy if not. No sync of the log runs from the copy's last sync
until the renames are on the disk, so whichever of the two survives has all that was ever synced.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from functools import partial
from typing import Protocol

from kbroker_storage.folders.data_folder import DataFolder
from kbroker_storage.folders.log_manager import LogManager
from kbroker_storage.folders.partition_folders import Aside
from kbroker_storage.log.partition_log import PartitionLog

_CHUNK_BYTES = 1024 * 1024
# Syncs are not held for ever for a copy that cannot catch up.
_MAX_LAST_ROUNDS = 8


class DiskThreads(Protocol):
    def off_loop(self, work: Callable[[], None]) -> Awaitable[None]:
        """Runs slow work on another thread."""

    def holding_syncs(self, log: PartitionLog) -> AbstractAsyncContextManager[None]:
        """Waits for the log's sync that is under way, and lets no other begin."""


class _CalledOff(Exception):
    """The move is no longer wanted, or its log is gone."""


class LogMove:
    def __init__(
        self, logs: LogManager, log: PartitionLog, destination: DataFolder, caught_up_bytes: int = _CHUNK_BYTES
    ) -> None:
        """When the copy lacks no more than `caught_up_bytes`, the loop itself copies the rest."""
        self.destination = destination
        self.is_wanted = True
        """Clear it to end the move soon, with the log in one place or the other."""
        self.copied_bytes = 0
        self.copied_offset = log.log_start_offset
        self._caught_up_bytes = caught_up_bytes
        self._logs = logs
        self._log = log
        self._home = logs.homes[log]
        self._filesystem = log.files.filesystem
        self._future = self._home.aside_path(destination.path, Aside.FUTURE)
        self._copied_sizes: dict[str, int] = {}

    async def run(self, threads: DiskThreads) -> None:
        """Retention and compaction must wait for it. Raises OSError, with the log still in service."""
        log, home, source = self._log, self._home, self._home.data_folder
        if self._is_called_off() or source is self.destination:
            return
        if log.folder != f"{source.path}/{home.topic_partition}":
            raise OSError("an earlier move could not be finished; restart the broker to finish it")
        moved = home.aside_path(source.path, Aside.MOVED)
        try:
            await threads.off_loop(self._prepare)
            await self._copy_most(threads)
            async with threads.holding_syncs(log):
                await self._copy_rest(threads)
                self._filesystem.rename(log.folder, moved)
                self._logs.rehome(log, self._future, parents=(source.path, self.destination.path))
                await self._take_plain_name(threads, source)
        except (_CalledOff, OSError) as error:
            if home.data_folder is source:
                with suppress(OSError):
                    await threads.off_loop(partial(self._filesystem.remove_folder, self._future))
            if isinstance(error, OSError) and not self._is_called_off():
                raise
        else:
            await threads.off_loop(partial(self._filesystem.remove_folder, moved))

    def _prepare(self) -> None:
        """What an earlier move left behind must never be taken for part of this one."""
        for parent in self._logs.folders.paths:
            for reason in (Aside.FUTURE, Aside.MOVED):
                if self._filesystem.is_folder(path := self._home.aside_path(parent, reason)):
                    self._filesystem.remove_folder(path)
            self._filesystem.sync(parent)
        self._filesystem.make_folder(self._future)

    async def _copy_most(self, threads: DiskThreads) -> None:
        """Only segments: a sync may yet replace the other files."""
        while self._log.size_bytes - self.copied_bytes > self._caught_up_bytes:
            await self._copy_round(threads, self._segment_sizes(), sync=True)

    async def _copy_rest(self, threads: DiskThreads) -> None:
        """With syncs held, files only appear and grow. On return the copy is exact."""
        await self._copy_round(threads, self._all_sizes(), sync=True)
        for _ in range(_MAX_LAST_ROUNDS):
            if self._log.size_bytes - self.copied_bytes <= self._caught_up_bytes:
                break
            await self._copy_round(threads, self._all_sizes(), sync=False)
        self._copy(self._all_sizes(), sync=False)

    async def _take_plain_name(self, threads: DiskThreads, source: DataFolder) -> None:
        parent = self.destination.path
        await threads.off_loop(partial(self._filesystem.sync, source.path))
        if not self._log.files.is_closed:
            folder = f"{parent}/{self._home.topic_partition}"
            self._filesystem.rename(self._future, folder)
            self._logs.rehome(self._log, folder, parents=(parent,))
        await threads.off_loop(partial(self._filesystem.sync, parent))

    async def _copy_round(self, threads: DiskThreads, sizes: dict[str, int], *, sync: bool) -> None:
        reached = self._log.size_bytes, self._log.log_end_offset
        await threads.off_loop(partial(self._copy, sizes, sync=sync))
        self.copied_bytes, self.copied_offset = reached

    def _segment_sizes(self) -> dict[str, int]:
        """A segment's file can be longer than this, after a write that failed."""
        return {segment.file.path.rpartition("/")[2]: segment.size_bytes for segment in self._log.segments}

    def _all_sizes(self) -> dict[str, int]:
        self._check_still_wanted()
        sizes = {name: self._filesystem.size(f"{self._log.folder}/{name}") for name in self._log.files.names()}
        return sizes | self._segment_sizes()

    def _copy(self, sizes: dict[str, int], *, sync: bool) -> None:
        for name, size_bytes in sizes.items():
            if self._copied_sizes.get(name) != size_bytes:
                self._copy_file(name, size_bytes)
                if sync:
                    self._filesystem.sync(f"{self._future}/{name}")
        if sync:
            self._filesystem.sync(self._future)
            self._filesystem.sync(self.destination.path)

    def _copy_file(self, name: str, size_bytes: int) -> None:
        filesystem = self._filesystem
        start = self._copied_sizes.get(name, 0)
        if start > size_bytes:  # an index was rebuilt
            start = 0
        with ExitStack() as descriptors:
            descriptors.callback(filesystem.close, original := filesystem.open(f"{self._log.folder}/{name}"))
            descriptors.callback(filesystem.close, copy := filesystem.open(f"{self._future}/{name}", create=not start))
            for position in range(start, size_bytes, _CHUNK_BYTES):
                self._check_still_wanted()
                data = filesystem.read(original, position, min(_CHUNK_BYTES, size_bytes - position))
                filesystem.write(copy, position, data)
        self._copied_sizes[name] = size_bytes

    def _is_called_off(self) -> bool:
        return not self.is_wanted or self._log.files.is_closed

    def _check_still_wanted(self) -> None:
        if self._is_called_off():
            raise _CalledOff
