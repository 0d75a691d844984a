"""Runs retention, compaction and producer expiry over every partition, as often as Kafka's settings say.

The broker's own journals are replayed at every start, so they do not wait for their segments to fill or for the
cleaner's next round: each is rolled and compacted as soon as it has grown a little.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary, WeakSet

from kbroker.broker.events import BrokerConfigChanged
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replicas.replica_manager import ReplicaManager
from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.config import BrokerConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.events import EventBus
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.cleaning.chores import CleanupConfig, ResultT
from kbroker_storage.errors import LastingFault
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.segments.log_folder import LogClosed
from kbroker_storage.segments.segment import Rebuilding

logger = logging.getLogger(__name__)

# About 3,000 committed offsets. Replaying twice as many can double the time to start.
_JOURNAL_ROLL_BYTES = 256 * 1024
_MIN_BACKOFF_MS = 10
_REPLICAS_PER_TURN = 200


class Cleanup:
    def __init__(
        self,
        config: BrokerConfig,
        housekeeping: Housekeeping,
        events: EventBus,
        flusher: Flusher,
        replicas: ReplicaManager,
    ) -> None:
        self._config = config
        self._housekeeping = housekeeping
        self._flusher = flusher
        self._replicas = replicas
        self._uncleanable: WeakSet[Replica] = WeakSet()
        # Why the last try failed, for those that are tried again in the cleaner's next round.
        self._passing_faults: WeakKeyDictionary[Replica, str] = WeakKeyDictionary()
        housekeeping.every(config.producer_id_expiration_check_interval_ms, self._expire_producers)
        housekeeping.every(config.log_retention_check_interval_ms, self._apply_retention)
        self._schedule_compaction()
        replicas.on_new_journal = lambda journal: journal.watchers.add(self._note_growth)
        events.subscribe(BrokerConfigChanged, lambda _: self._schedule_compaction())

    def _schedule_compaction(self) -> None:
        """As two jobs, so that a large topic never keeps the journals waiting."""
        for job in (self._compact_topics, self._compact_journals):
            self._housekeeping.every(max(self._config.log_cleaner_backoff_ms, _MIN_BACKOFF_MS), job)

    def _note_growth(self, journal: Replica) -> None:
        if _has_grown(journal) and self._is_compacted(journal) and journal not in self._passing_faults:
            self._housekeeping.start_now(self._compact_journals)

    def _is_compacted(self, replica: Replica) -> bool:
        is_wanted = self._config.log_cleaner_enable and CleanupPolicy.COMPACT in replica.config.cleanup_policy
        return is_wanted and replica not in self._uncleanable

    async def _expire_producers(self) -> None:
        from kbroker_storage.cleaning.retention import expire_producers

        for replica in list(self._replicas):
            if replica.log.producers.by_id:
                for _ in expire_producers(replica.log, self._config.producer_id_expiration_ms, replica.ageing_clock()):
                    await asyncio.sleep(0)
                await asyncio.sleep(0)

    async def _apply_retention(self) -> None:
        for replica in list(self._replicas):
            if fault := await self._run(self._retain, replica):
                logger.error("Cannot apply retention to %s: %s", replica.log.folder, fault)

    async def _compact_topics(self) -> None:
        for count, replica in enumerate(list(self._replicas), 1):
            if count % _REPLICAS_PER_TURN == 0:  # one that is not compacted never pauses
                await asyncio.sleep(0)
            if not replica.is_internal:
                await self._compact_or_give_up(self._compact, replica)

    async def _compact_journals(self) -> None:
        for journal in list(self._replicas.journals):
            await self._compact_or_give_up(self._compact_journal, journal)
        # What came meanwhile may have been the end of a burst, with no later append to ask again.
        for journal in self._replicas.journals:
            asyncio.get_running_loop().call_soon(self._note_growth, journal)

    async def _compact_or_give_up(self, chore: Callable[[Replica], Awaitable[None]], replica: Replica) -> None:
        if not self._is_compacted(replica):
            return
        try:
            fault = await self._run(chore, replica)
        except Exception:
            self._uncleanable.add(replica)
            raise
        if fault is None:
            self._passing_faults.pop(replica, None)
        elif _is_lasting(fault):
            self._uncleanable.add(replica)
            logger.error("%s will not be compacted until the next start: %s", replica.log.folder, fault)
        elif self._passing_faults.get(replica) != str(fault):
            self._passing_faults[replica] = str(fault)
            logger.error("Cannot compact %s for now: %s", replica.log.folder, fault)

    async def _run(self, chore: Callable[[Replica], Awaitable[None]], replica: Replica) -> Exception | None:
        """Returns what the disk did wrong, if anything."""
        await asyncio.sleep(0)
        async with replica.cleaning:
            try:
                if not replica.is_deleted and not replica.log.files.loss:
                    await self._run_once_indexed(chore, replica)
            except (OSError, KafkaError) as fault:
                return None if replica.is_deleted else fault
        return None

    async def _run_once_indexed(self, chore: Callable[[Replica], Awaitable[None]], replica: Replica) -> None:
        """A chore asks for segments' times while it decides what to do, so it can begin again."""
        pacer = LoopPacer(replica.log, self._flusher)
        while True:
            try:
                return await chore(replica)
            except Rebuilding as unfinished:
                while unfinished.segment.is_rebuilding:
                    unfinished.segment.continue_rebuild()
                    await pacer.pause()

    async def _retain(self, replica: Replica) -> None:
        from kbroker_storage.cleaning.retention import apply_retention

        log, start_offset = replica.log, replica.log.log_start_offset
        pacer = LoopPacer(log, self._flusher)
        await apply_retention(log, self._settings(replica), replica.ageing_clock(), pacer, replica.high_watermark)
        if log.log_start_offset != start_offset:
            replica.update_offsets()

    async def _compact_journal(self, journal: Replica) -> None:
        if _has_grown(journal):
            journal.roll()
        await self._compact(journal)

    async def _compact(self, replica: Replica) -> None:
        from kbroker_storage.cleaning.compaction_schedule import is_compaction_due, is_overdue

        log, settings, time_at = replica.log, self._settings(replica), replica.ageing_clock()
        if is_overdue(log.segments[-1], settings, time_at):
            replica.roll()
        if is_compaction_due(log, settings, time_at, replica.last_stable_offset):
            from kbroker_storage.cleaning.compaction import compact_if_due

            await compact_if_due(log, settings, time_at, LoopPacer(log, self._flusher), replica.last_stable_offset)

    def _settings(self, replica: Replica) -> CleanupConfig:
        config = replica.config
        deletes = CleanupPolicy.DELETE in config.cleanup_policy
        return CleanupConfig(
            retention_ms=config.retention_ms if deletes else -1,
            retention_bytes=config.retention_bytes if deletes else -1,
            delete_retention_ms=config.delete_retention_ms,
            min_dirty_ratio=config.min_cleanable_dirty_ratio,
            min_compaction_lag_ms=config.min_compaction_lag_ms,
            max_compaction_lag_ms=config.max_compaction_lag_ms,
            key_memory_bytes=self._config.log_cleaner_dedupe_buffer_size,
        )


class LoopPacer:
    def __init__(self, log: PartitionLog, flusher: Flusher) -> None:
        self._log = log
        self._flusher = flusher

    async def pause(self) -> None:
        await self._resume_after(asyncio.sleep(0))

    async def off_loop(self, work: Callable[[], ResultT]) -> ResultT:
        return await self._resume_after(self._flusher.off_loop(work))

    async def sync(self, log: PartitionLog) -> bool:
        return await self._resume_after(asyncio.shield(self._flusher.sync(log)))

    async def _resume_after(self, waiting: Awaitable[ResultT]) -> ResultT:
        result = await waiting
        if self._log.files.is_closed:
            raise LogClosed(f"{self._log.folder} is closed")
        return result


def _has_grown(journal: Replica) -> bool:
    return journal.log.segments[-1].size_bytes >= _JOURNAL_ROLL_BYTES


def _is_lasting(fault: Exception) -> bool:
    if isinstance(fault, KafkaError):
        return fault.code != ErrorCode.KAFKA_STORAGE_ERROR
    return isinstance(fault, LastingFault)
