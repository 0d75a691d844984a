"""Carries a decided transaction to its end: a marker in each partition, and then the record that says so.

Usually that is done before EndTxn returns. A write that fails is tried again until it succeeds, or until the next
start or the next coordinator finds the decision in the log.

Each stage is safe before the next is written: the decision, the markers, the completion. Logs reach the disk in any
order unless they are synced, so where flush settings ask for durability each stage is synced too, and the data before
them. A power loss then never leaves a commit half done, and consumers see the markers only when all are synced.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from functools import partial
from itertools import chain

from kbroker.broker.coordinators.groups import GroupCoordinator
from kbroker.broker.coordinators.transactions.transaction_log import TransactionLog
from kbroker.broker.links import Links
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import Steps, finish_steps, until_safe
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.topic import Partition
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

Marked = dict[TopicPartition, int]
"""The partitions that have their marker, each with its leader epoch then. A later leader may lack the marker."""


class MarkerWriter:
    def __init__(
        self,
        clock: Clock,
        timers: Timers,
        links: Links,
        topics: TopicManager,
        groups: GroupCoordinator,
        log: TransactionLog,
        timeout_ms: int,
    ) -> None:
        self._clock = clock
        self._timers = timers
        self._links = links
        self._topics = topics
        self._groups = groups
        self._log = log
        self._timeout_ms = timeout_ms
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_shown: asyncio.Future[None] | None = None

    def sync_records(self, transaction: Transaction) -> Steps[None]:
        """Comes before the decision to commit. Raises KafkaError."""
        if self._needs_syncs(transaction):
            yield from _until_synced(self._leaders_of(transaction))

    def finish(self, decided: Transaction, marked: Marked) -> asyncio.Future[None] | None:
        """Returns None if this attempt is over, or else a future that anyone may cancel."""
        steps = self._attempt(decided, marked)
        if (first_wait := next(steps, None)) is None:
            return None
        task = asyncio.create_task(finish_steps(chain([first_wait], steps)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    def mark(self, leader: Replica, producer: Producer, marker: Marker) -> None:
        leader.append_marker(producer.id, producer.epoch, marker)
        if leader.name.topic == CONSUMER_OFFSETS:
            self._groups.complete_transaction(leader.name.partition, producer.id, marker.committed)

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _attempt(self, decided: Transaction, marked: Marked) -> Steps[None]:
        transactional_id = decided.transactional_id
        try:
            to_sync = [self._coordinator_of(decided)] if self._needs_syncs(decided) else []
            yield from _until_synced(to_sync)
            self._coordinator_of(decided)
            yield from until_safe(self._log.when_safe(transactional_id))
            if to_sync:
                yield from self._mark_and_show_together(decided, marked)
            else:
                self._mark_all(decided, marked)
            yield from until_safe(*(each.when_safe(timeout_ms=self._timeout_ms) for each in self._leaders_of(decided)))
            if self._unmarked(decided, marked):
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            self._coordinator_of(decided)
            self._log.store(transitions.complete(decided, self._clock.wall_ms()))
        except KafkaError:
            if self._log.find(transactional_id) is decided:
                retry_ms = self._clock.monotonic_ms() + _RETRY_DELAY_MS
                self._timers.set((self, transactional_id), retry_ms, partial(self.finish, decided, marked))
            return
        # Were the completion lost, the next start would commit the producer's next writes along with these.
        with contextlib.suppress(KafkaError):
            yield from _until_synced(to_sync)

    def _coordinator_of(self, decided: Transaction) -> Replica:
        """Raises KafkaError if its partition has no leader, or another leader has taken the transaction over."""
        if self._log.find(decided.transactional_id) is not decided:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        return self._log.replica_of(decided.transactional_id)

    def _mark_and_show_together(self, decided: Transaction, marked: Marked) -> Steps[None]:
        """In the order of marking, or an earlier transaction could still hide this one in some of its partitions."""
        replicas, earlier = self._leaders_of(decided), self._last_shown
        shown = self._last_shown = asyncio.get_running_loop().create_future()
        with contextlib.ExitStack() as hiding:
            hiding.callback(shown.set_result, None)
            for replica in replicas:
                hiding.enter_context(replica.hiding_new_records())
            self._mark_all(decided, marked)
            yield from _until_synced(replicas)
            if earlier and not earlier.done():
                yield earlier

    def _needs_syncs(self, transaction: Transaction) -> bool:
        replicas = [self._log.replica_of(transaction.transactional_id), *self._leaders_of(transaction)]
        return any(replica.config.flush_messages != LONG_MAX for replica in replicas)

    def _mark_all(self, decided: Transaction, marked: Marked) -> None:
        """A partition that cannot be written to does not hold back the others."""
        coordinator, has_failed = self._coordinator_of(decided), False
        marker = Marker(decided.state in COMMITTED, coordinator.leader_epoch)
        for partition in self._unmarked(decided, marked):
            try:
                if not self._links.connects(coordinator.node_id, partition.leader.node_id):
                    raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
                self.mark(partition.leader, decided.producer, marker)
                marked[partition.name] = partition.state.leader_epoch
            except KafkaError:  # a log reports its own failures
                has_failed = True
        if has_failed:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR)

    def _unmarked(self, decided: Transaction, marked: Marked) -> list[Partition]:
        return [each for each in self._partitions_of(decided) if marked.get(each.name) != each.state.leader_epoch]

    def _partitions_of(self, transaction: Transaction) -> list[Partition]:
        """Without those whose topics have been deleted."""
        return list(filter(None, map(self._topics.find_partition, sorted(transaction.partitions))))

    def _leaders_of(self, transaction: Transaction) -> list[Replica]:
        return [partition.leader for partition in self._partitions_of(transaction) if partition.has_leader]


def _until_synced(replicas: Iterable[Replica]) -> Steps[None]:
    for replica, synced in [(each, each.when_synced()) for each in replicas if each.log.unsynced_messages]:
        yield synced
        if synced.result() and not replica.is_deleted:
            raise KafkaError(ErrorCode.NOT_COORDINATOR, NOT_SYNCED)
