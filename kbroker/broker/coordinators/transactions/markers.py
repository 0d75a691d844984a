"""Carries a decided transaction to its end: a marker in each partition, and then the record that says so.

Usually that is done before EndTxn returns. A write that fails is tried again until it succeeds, or until the next
start finds the decision in the log.

Logs reach the disk in any order unless they are synced. So where flush settings ask for durability, each stage is
synced before the next is written: the data, the decision, the markers, the completion. A power loss then never leaves
a commit half done. Consumers see a transaction's markers only when all of them are synced, so never a part of it.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from itertools import chain

from kbroker.broker.coordinators.groups import GroupCoordinator
from kbroker.broker.coordinators.transactions.transaction_log import TransactionLog
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import Steps, finish_steps
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config.value_types import LONG_MAX
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker.transactions import transitions
from kbroker.transactions.transaction import COMMITTED, Transaction
from kbroker_protocol.errors import NOT_SYNCED, ErrorCode, KafkaError
from kbroker_protocol.markers import Marker
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

_RETRY_DELAY_MS = 500
_COORDINATOR_EPOCH = 0  # the leader epoch of `__transaction_state`, whose leader never changes


class MarkerWriter:
    def __init__(
        self,
        clock: Clock,
        timers: Timers,
        topics: TopicManager,
        groups: GroupCoordinator,
        log: TransactionLog,
    ) -> None:
        self._clock = clock
        self._timers = timers
        self._topics = topics
        self._groups = groups
        self._log = log
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_shown: asyncio.Future[None] | None = None

    def find_replica(self, name: TopicPartition) -> Replica | None:
        """None once its topic is deleted."""
        topic = self._topics.find(name.topic)
        return topic.partitions[name.partition].leader if topic and name.partition < len(topic.partitions) else None

    def sync_records(self, transaction: Transaction) -> Steps[None]:
        """Comes before the decision to commit. Raises KafkaError."""
        if self._needs_syncs(transaction):
            yield from _until_synced(self._replicas_of(transaction))

    def finish(self, decided: Transaction, unmarked: set[TopicPartition]) -> asyncio.Future[None] | None:
        """Empties `unmarked`. Returns None if this attempt is over, or else a future that anyone may cancel."""
        steps = self._attempt(decided, unmarked)
        if (first_wait := next(steps, None)) is None:
            return None
        task = asyncio.create_task(finish_steps(chain([first_wait], steps)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    def mark(self, name: TopicPartition, producer: Producer, *, committed: bool) -> None:
        if replica := self.find_replica(name):
            replica.append_marker(producer.id, producer.epoch, Marker(committed, _COORDINATOR_EPOCH))
            if name.topic == CONSUMER_OFFSETS:
                self._groups.complete_transaction(name.partition, producer.id, committed)

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _attempt(self, decided: Transaction, unmarked: set[TopicPartition]) -> Steps[None]:
        journal = [self._log.replica_of(decided.transactional_id)] if self._needs_syncs(decided) else []
        try:
            yield from _until_synced(journal)
            if journal:
                yield from self._mark_and_show_together(decided, unmarked)
            else:
                self._mark_all(decided, unmarked)
            self._log.store(transitions.complete(decided, self._clock.wall_ms()))
        except KafkaError:
            self._retry_later(decided, unmarked)
            return
        # Were the completion lost, the next start would commit the producer's next writes along with these.
        with contextlib.suppress(KafkaError):
            yield from _until_synced(journal)

    def _mark_and_show_together(self, decided: Transaction, unmarked: set[TopicPartition]) -> Steps[None]:
        """In the order of marking, or an earlier transaction could still hide this one in some of its partitions."""
        replicas, earlier = self._replicas_of(decided), self._last_shown
        shown = self._last_shown = asyncio.get_running_loop().create_future()
        with contextlib.ExitStack() as hiding:
            hiding.callback(shown.set_result, None)
            for replica in replicas:
                hiding.enter_context(replica.hiding_new_records())
            self._mark_all(decided, unmarked)
            yield from _until_synced(replicas)
            if earlier and not earlier.done():
                yield earlier

    def _needs_syncs(self, transaction: Transaction) -> bool:
        replicas = [self._log.replica_of(transaction.transactional_id), *self._replicas_of(transaction)]
        return any(replica.config.flush_messages != LONG_MAX for replica in replicas)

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

    def _replicas_of(self, transaction: Transaction) -> list[Replica]:
        return list(filter(None, map(self.find_replica, transaction.partitions)))


def _until_synced(replicas: Iterable[Replica]) -> Steps[None]:
    for replica, synced in [(each, each.when_synced()) for each in replicas if each.log.unsynced_messages]:
        yield synced
        if synced.result() and not replica.is_deleted:
            raise KafkaError(ErrorCode.NOT_COORDINATOR, NOT_SYNCED)
