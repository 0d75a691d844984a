"""Carries a decided transaction to its end: a marker in each partition, and then the record that says so.

Usually that is done before EndTxn returns. A write that fails is tried again until it succeeds, or until the next
start finds the decision in the log.

Logs reach the disk in any order unless they are synced. So where flush settings ask for durability, each stage is
synced before the next is written: the data, the decision, the markers, the completion. A power loss then never leaves
a commit half done.
"""

import asyncio
import contextlib
from collections.abc import Iterable

from kbroker.broker.flusher import Flusher
from kbroker.broker.group_coordinator import GroupCoordinator
from kbroker.broker.partition import Partition
from kbroker.broker.timers import Timers
from kbroker.broker.topic_manager import TopicManager
from kbroker.broker.transaction_log import TransactionLog
from kbroker.clock import Clock
from kbroker.config.value_types import LONG_MAX
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker.transactions import transitions
from kbroker.transactions.transaction import COMMITTED, Producer, Transaction
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition

_RETRY_DELAY_MS = 500
_COORDINATOR_EPOCH = 0  # the leader epoch of `__transaction_state`, whose leader never changes


class MarkerWriter:
    def __init__(
        self,
        clock: Clock,
        timers: Timers,
        flusher: Flusher,
        topics: TopicManager,
        groups: GroupCoordinator,
        log: TransactionLog,
    ) -> None:
        self._clock = clock
        self._timers = timers
        self._flusher = flusher
        self._topics = topics
        self._groups = groups
        self._log = log
        self._tasks: set[asyncio.Task[None]] = set()

    def find_partition(self, name: TopicPartition) -> Partition | None:
        """None once its topic is deleted."""
        topic = self._topics.find(name.topic)
        return topic.partitions[name.partition] if topic and name.partition < len(topic.partitions) else None

    def must_be_durable(self, transaction: Transaction) -> bool:
        partitions = [self._log.partition_of(transaction.transactional_id), *self._partitions_of(transaction)]
        return any(partition.config.flush_messages != LONG_MAX for partition in partitions)

    async def sync_partitions(self, transaction: Transaction) -> None:
        await self._sync(self._partitions_of(transaction))

    def finish(self, decided: Transaction, unmarked: set[TopicPartition]) -> asyncio.Future[None] | None:
        """Empties `unmarked`. Returns None if this attempt is over, or else a future that anyone may cancel."""
        if self.must_be_durable(decided):
            task = asyncio.create_task(self._finish_durably(decided, unmarked))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return asyncio.shield(task)
        try:
            self._mark_all(decided, unmarked)
            self._log.store(transitions.complete(decided, self._clock.wall_ms()))
        except KafkaError:
            self._retry_later(decided, unmarked)
        return None

    def mark(self, name: TopicPartition, producer: Producer, *, committed: bool) -> None:
        if partition := self.find_partition(name):
            partition.append_marker(producer.id, producer.epoch, committed, _COORDINATOR_EPOCH)
            if name.topic == CONSUMER_OFFSETS:
                self._groups.complete_transaction(name.partition, producer.id, committed)

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _finish_durably(self, decided: Transaction, unmarked: set[TopicPartition]) -> None:
        own_partition = [self._log.partition_of(decided.transactional_id)]
        try:
            await self._sync(own_partition)
            self._mark_all(decided, unmarked)
            await self.sync_partitions(decided)
            self._log.store(transitions.complete(decided, self._clock.wall_ms()))
        except KafkaError:
            self._retry_later(decided, unmarked)
        else:
            # Were the completion lost, the next start would commit the producer's next writes along with these.
            await self._flusher.sync(own_partition[0].log)

    def _mark_all(self, decided: Transaction, unmarked: set[TopicPartition]) -> None:
        """A partition that cannot be written to does not hold back the others."""
        for name in sorted(unmarked):
            with contextlib.suppress(KafkaError):  # the log has reported it
                self.mark(name, decided.producer, committed=decided.state in COMMITTED)
                unmarked.remove(name)
        if unmarked:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR)

    def _retry_later(self, decided: Transaction, unmarked: set[TopicPartition]) -> None:
        def retry() -> None:
            self.finish(decided, unmarked)

        self._timers.set((self, decided.transactional_id), self._clock.monotonic_ms() + _RETRY_DELAY_MS, retry)

    def _partitions_of(self, transaction: Transaction) -> list[Partition]:
        return list(filter(None, map(self.find_partition, transaction.partitions)))

    async def _sync(self, partitions: Iterable[Partition]) -> None:
        syncs = {
            partition: self._flusher.sync(partition.log) for partition in partitions if partition.log.unsynced_messages
        }
        for partition, synced in syncs.items():
            if not await asyncio.shield(synced) and not partition.is_deleted:
                raise KafkaError(ErrorCode.NOT_COORDINATOR, "The broker could not sync its log to disk.")
