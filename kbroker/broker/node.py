"""What each broker of a cluster has for itself: its data folders, its replicas and its clients' sessions.

A node that is started again is a new object.
"""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from kbroker.broker.replicas.cleanup import Cleanup
from kbroker.broker.replicas.folder_check import FolderCheck
from kbroker.broker.replicas.replica import ReplicaContext
from kbroker.broker.replicas.replica_manager import ReplicaManager
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.config import BrokerConfig
from kbroker.events import EventBus, ScopedEvents
from kbroker_storage.folders.log_manager import LogManager

if TYPE_CHECKING:
    from kbroker.broker.fetching.fetch_sessions import FetchSessions
    from kbroker.broker.fetching.share_sessions import ShareSessions
    from kbroker.broker.replicas.log_mover import LogMover

_CHECKPOINT_INTERVAL_MS = 60_000


class Node:
    def __init__(
        self, context: ReplicaContext, config: BrokerConfig, logs: LogManager, events: EventBus, jobs: Housekeeping
    ) -> None:
        self.id = context.node_id
        self.config = config
        self.logs = logs
        self.flusher = context.flusher
        self.is_running = True
        self.ports: dict[str, int] = {}
        """What clients are told for each listener, by its name."""
        events = self._events = ScopedEvents(events)
        self.replicas = ReplicaManager(context, logs)
        self.folder_check = FolderCheck(logs.watch, jobs, events)
        self._housekeeping = jobs
        jobs.every(_CHECKPOINT_INTERVAL_MS, self._write_checkpoints)
        self._cleanup = Cleanup(config, jobs, events, context.flusher, self.replicas)

    @cached_property
    def fetch_sessions(self) -> "FetchSessions":
        from kbroker.broker.fetching.fetch_sessions import FetchSessions

        return FetchSessions(self.config.fetch_sessions_max_partitions, self.replicas, self._events)

    @cached_property
    def share_sessions(self) -> "ShareSessions":
        from kbroker.broker.fetching.share_sessions import ShareSessions

        return ShareSessions(self.id, self.config.group_share_max_share_sessions, self._events)

    @cached_property
    def mover(self) -> "LogMover":
        from kbroker.broker.replicas.log_mover import LogMover

        return LogMover(self.logs, self.flusher)

    def halt(self) -> None:
        """From now on it leads nothing and follows nothing."""
        self.is_running = False
        for replica in self.replicas:
            replica.resign()

    def end_jobs(self) -> None:
        self._housekeeping.stop()
        self._events.close()

    async def quiesce(self) -> None:
        """Ends its background work, so that the logs can be closed."""
        self.end_jobs()
        await self._housekeeping.close()
        if "mover" in vars(self):
            await self.mover.close()
        await self.flusher.close()
        self.folder_check.find_loss()  # one that came since the last look must not pass for a clean stop

    async def _write_checkpoints(self) -> None:
        for _ in self.logs.write_checkpoints_in_steps():
            await asyncio.sleep(0)
