"""Moves partitions between data folders in the background, one at a time, so that syncs keep their disk threads."""

import asyncio
import logging

from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.flusher import Flusher
from kbroker_storage.folders.data_folder import DataFolder
from kbroker_storage.folders.log_manager import LogManager
from kbroker_storage.folders.log_move import LogMove
from kbroker_storage.log.partition_log import PartitionLog

logger = logging.getLogger(__name__)


class LogMover:
    def __init__(self, logs: LogManager, flusher: Flusher) -> None:
        self.moves: dict[PartitionLog, LogMove] = {}
        """Each log's latest move, until it has ended."""
        self._logs = logs
        self._flusher = flusher
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()

    def move(self, replica: Replica, destination: DataFolder) -> None:
        """Calls off a move to anywhere else. Asking for the folder that it is in does only that."""
        if earlier := self.moves.get(replica.log):
            if earlier.destination is destination:
                return
            earlier.is_wanted = False
        move = self.moves[replica.log] = LogMove(self._logs, replica.log, destination)
        task = asyncio.create_task(self._run(replica, move))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for move in self.moves.values():
            move.is_wanted = False
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _run(self, replica: Replica, move: LogMove) -> None:
        log = replica.log
        try:
            async with self._turn, replica.cleaning:
                await move.run(self._flusher)
        except OSError as error:
            logger.error("Cannot move %s to %s: %s", log.folder, move.destination.name, error)
        finally:
            if self.moves.get(log) is move:
                del self.moves[log]
