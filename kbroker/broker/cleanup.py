"""Runs retention, compaction and producer expiry over every partition, as often as Kafka's settings say.

The broker's own journals are replayed at every start, so they do not wait for their segments to fill or for the
cleaner's next round: each is rolled and compacted as soon as it has grown a little.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from weakref import WeakKeyDictionary, WeakSet

from kbroker.broker.dynamic_config import BrokerConfigChanged
from kbroker.broker.flusher import Flusher
from kbroker.broker.housekeeping import Housekeeping
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import TopicManager
from kbroker.config import BrokerConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.events import EventBus
from kbroker.topics.events import TopicCreated
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.chores import CleanupConfig, ResultT
from kbroker_storage.errors import LastingFault
from kbroker_storage.log_folder import LogClosed
from kbroker_storage.partition_log import PartitionLog
from kbroker_storage.segment import Rebuilding

logger = logging.getLogger(__name__)

# About 3,000 committed offsets. Replaying twice as many can double the time to start.
_JOURNAL_ROLL_BYTES = 256 * 1024
_MIN_BACKOFF_MS = 10


class Cleanup:
    def __init__(
        self,
        config: BrokerConfig,
        housekeeping: Housekeeping,
        events: EventBus,
        flusher: Flusher,
        topics: TopicManager,
        metadata: Partition,
    ) -> None:
        self._config = config
        self._housekeeping = housekeeping
        self._flusher = flusher
        self._topics = topics
        self._metadata = metadata
        self._uncleanable: WeakSet[Partition] = WeakSet()
        # Why the last try failed, for those that are tried again in the cleaner's next round.
        self._passing_faults: WeakKeyDictionary[Partition, str] = WeakKeyDictionary()
        housekeeping.every(config.producer_id_expiration_check_interval_ms, self._expire_producers)
        housekeeping.every(config.log_retention_check_interval_ms, self._apply_retention)
        self._schedule_compaction()
        self._watch_journals()
        events.subscribe(BrokerConfigChanged, lambda _: self._schedule_compaction())
        events.subscribe(TopicCreated, lambda event: self._watch_journals() if event.name in INTERNAL_TOPICS else None)

    def _schedule_compaction(self) -> None:
        """As two jobs, so that a large topic never keeps the journals waiting."""
        for job in (self._compact_topics, self._compact_journals):
            self._housekeeping.every(max(self._config.log_cleaner_backoff_ms, _MIN_BACKOFF_MS), job)

    def _partitions(self) -> list[Partition]:
        return [partition for topic in self._topics for partition in topic.partitions]

    def _journals(self) -> Iterator[Partition]:
        yield self._metadata
        for topic in filter(None, map(self._topics.find, INTERNAL_TOPICS)):
            yield from topic.partitions

    def _watch_journals(self) -> None:
        for journal in self._journals():
            journal.watchers.add(self._note_growth)

    def _note_growth(self, journal: Partition) -> None:
        if _has_grown(journal) and self._is_compacted(journal) and journal not in self._passing_faults:
            self._housekeeping.start_now(self._compact_journals)

    def _is_compacted(self, partition: Partition) -> bool:
        is_wanted = self._config.log_cleaner_enable and CleanupPolicy.COMPACT in partition.config.cleanup_policy
        return is_wanted and partition not in self._uncleanable

    async def _expire_producers(self) -> None:
        from kbroker_storage.retention import expire_producers

        for partition in self._partitions():
            if partition.log.producers.by_id:
                expire_producers(partition.log, self._config.producer_id_expiration_ms, partition.ageing_clock())
                await asyncio.sleep(0)

    async def _apply_retention(self) -> None:
        for partition in self._partitions():
            if fault := await self._run(self._retain, partition):
                logger.error("Cannot apply retention to %s: %s", partition.log.folder, fault)

    async def _compact_topics(self) -> None:
        journals = set(self._journals())
        for partition in self._partitions():
            if partition not in journals:
                await self._compact_or_give_up(self._compact, partition)

    async def _compact_journals(self) -> None:
        for journal in list(self._journals()):
            await self._compact_or_give_up(self._compact_journal, journal)
        # What came meanwhile may have been the end of a burst, with no later append to ask again.
        for journal in self._journals():
            asyncio.get_running_loop().call_soon(self._note_growth, journal)

    async def _compact_or_give_up(self, chore: Callable[[Partition], Awaitable[None]], partition: Partition) -> None:
        if not self._is_compacted(partition):
            return
        try:
            fault = await self._run(chore, partition)
        except Exception:
            self._uncleanable.add(partition)
            raise
        if fault is None:
            self._passing_faults.pop(partition, None)
        elif _is_lasting(fault):
            self._uncleanable.add(partition)
            logger.error("%s will not be compacted until the next start: %s", partition.log.folder, fault)
        elif self._passing_faults.get(partition) != str(fault):
            self._passing_faults[partition] = str(fault)
            logger.error("Cannot compact %s for now: %s", partition.log.folder, fault)

    async def _run(self, chore: Callable[[Partition], Awaitable[None]], partition: Partition) -> Exception | None:
        """Returns what the disk did wrong, if anything."""
        await asyncio.sleep(0)
        async with partition.cleaning:
            try:
                if not partition.is_deleted and not partition.log.files.loss:
                    await self._run_once_indexed(chore, partition)
            except (OSError, KafkaError) as fault:
                return None if partition.is_deleted else fault
        return None

    async def _run_once_indexed(self, chore: Callable[[Partition], Awaitable[None]], partition: Partition) -> None:
        """A chore asks for segments' times while it decides what to do, so it can begin again."""
        pacer = _LoopPacer(partition.log, self._flusher)
        while True:
            try:
                return await chore(partition)
            except Rebuilding as unfinished:
                while unfinished.segment.is_rebuilding:
                    unfinished.segment.continue_rebuild()
                    await pacer.pause()

    async def _retain(self, partition: Partition) -> None:
        from kbroker_storage.retention import apply_retention

        log, start_offset = partition.log, partition.log.log_start_offset
        pacer = _LoopPacer(log, self._flusher)
        await apply_retention(log, self._settings(partition), partition.ageing_clock(), pacer, partition.high_watermark)
        if log.log_start_offset != start_offset:
            partition.note_log_start()

    async def _compact_journal(self, journal: Partition) -> None:
        if _has_grown(journal):
            journal.roll()
        await self._compact(journal)

    async def _compact(self, partition: Partition) -> None:
        from kbroker_storage.compaction_schedule import is_compaction_due, is_overdue

        log, settings, time_at = partition.log, self._settings(partition), partition.ageing_clock()
        if is_overdue(log.segments[-1], settings, time_at):
            partition.roll()
        if is_compaction_due(log, settings, time_at, partition.last_stable_offset):
            from kbroker_storage.compaction import compact_if_due

            await compact_if_due(log, settings, time_at, _LoopPacer(log, self._flusher), partition.last_stable_offset)

    def _settings(self, partition: Partition) -> CleanupConfig:
        config = partition.config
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


class _LoopPacer:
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


def _has_grown(journal: Partition) -> bool:
    return journal.log.segments[-1].size_bytes >= _JOURNAL_ROLL_BYTES


def _is_lasting(fault: Exception) -> bool:
    if isinstance(fault, KafkaError):
        return fault.code != ErrorCode.KAFKA_STORAGE_ERROR
    return isinstance(fault, LastingFault)
