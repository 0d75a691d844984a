"""Runs the transaction state machine against the clock and the logs.

No transaction stays open in a partition for ever: the coordinator either knows of it, and ends it within its timeout,
or comes across it and aborts it.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator, Set
from functools import partial

from kbroker.broker.coordinators.transactions.markers import MarkerWriter
from kbroker.broker.coordinators.transactions.transaction_log import TransactionLog
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.runtime.safe_writes import NotYetAdmitted, Steps
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.broker.topics.topic import Partition
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.transactions import transitions
from kbroker.transactions.events import AbortCause
from kbroker.transactions.transaction import DECIDED, IDLE, State, Transaction
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import Marker
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

logger = logging.getLogger(__name__)


class TransactionCoordinator:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        timers: Timers,
        housekeeping: Housekeeping,
        topics: TopicManager,
        state_topic: InternalTopic,
        log: TransactionLog,
        markers: MarkerWriter,
        new_producer_id: Callable[[], int],
    ) -> None:
        self._state_topic = state_topic
        self._log = log
        self._markers = markers
        self._config = config
        self._clock = clock
        self._timers = timers
        self._topics = topics
        self._new_id = new_producer_id
        state_topic.on_leader_changed = self._reload
        housekeeping.every(config.transaction_abort_timed_out_transaction_cleanup_interval_ms, self._abort_overdue)
        housekeeping.every(config.transaction_remove_expired_transaction_cleanup_interval_ms, self._forget_idle_ids)

    def load(self) -> None:
        """Takes up what the last run left. The groups must have been loaded, to hear of their offsets' outcome."""
        for index in self._state_topic.existing_journals():
            self._log.reload(index)
        for transaction in self._log:
            self._resume(transaction)
        self._abort_overdue(is_starting=True)

    def __iter__(self) -> Iterator[Transaction]:
        return iter(self._log)

    def coordinated_by(self, node_id: int) -> Iterator[Transaction]:
        topic = self._state_topic
        return (each for each in self._log if topic.is_led_by(node_id, topic.partition_for(each.transactional_id)))

    def find(self, transactional_id: str) -> Transaction | None:
        return self._log.find(transactional_id)

    def init_producer(self, transactional_id: str, claimed: Producer, timeout_ms: int) -> Steps[Producer]:
        """Aborts what an earlier producer left open, and gives the id to the new one."""
        if not transactional_id:
            raise KafkaError(ErrorCode.INVALID_REQUEST)
        if not 0 < timeout_ms <= self._config.transaction_max_timeout_ms:
            raise KafkaError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
        if aborting := self.abort_previous(transactional_id, claimed):
            yield aborting
        now_ms = self._clock.wall_ms()
        if current := self._log.find(transactional_id):
            transaction = transitions.grant_epoch(current, claimed, timeout_ms, now_ms, self._new_id)
        else:
            transaction = transitions.create(transactional_id, timeout_ms, now_ms, self._new_id)
        self._log.store(transaction)
        return transaction.producer

    def abort_previous(self, transactional_id: str, claimed: Producer) -> asyncio.Future[None] | None:
        """Returns what to wait for, if the abort is not over yet."""
        if (current := self._log.find(transactional_id)) is None:
            return None
        return self._decide(current, transitions.abort_previous(current, claimed, self._clock.wall_ms(), self._new_id))

    def abort(self, transactional_id: str, cause: AbortCause) -> asyncio.Future[None] | None:
        """If it is open. Its producer can then no longer commit it. Returns what to wait for, if anything."""
        if (current := self.get(transactional_id)).state is not State.ONGOING:
            return None
        return self._decide(current, transitions.fence(current, cause, self._clock.wall_ms(), self._new_id))

    def forget(self, transactional_id: str) -> None:
        self._log.forget(transactional_id)

    def add_partitions(
        self, transactional_id: str, producer: Producer, partitions: Set[TopicPartition], *, is_version_2: bool = False
    ) -> None:
        current, now_ms = self.get(transactional_id), self._clock.wall_ms()
        self._log.store(transitions.add_partitions(current, producer, partitions, now_ms, is_version_2=is_version_2))
        if current.state is not State.ONGOING:
            self._arm_timeout(transactional_id, current.timeout_ms)

    def admit(
        self, node_id: int, transactional_id: str, producer: Producer, name: TopicPartition, *, add: bool
    ) -> None:
        """Raises unless the producer may write to the partition. Under version 2 the write itself adds it."""
        self._state_topic.require_link(node_id, transactional_id)
        if add:
            self.add_partitions(transactional_id, producer, {name}, is_version_2=True)
            if admission := self._log.when_safe(transactional_id):
                raise NotYetAdmitted(admission)
        elif self._config.transaction_partition_verification_enable or producer.id < 0:  # no marker ends those
            current = self.get(transactional_id)
            transitions.check_writer(current, producer)
            if name not in current.partitions:
                raise KafkaError(ErrorCode.TRANSACTION_ABORTABLE)

    def end(self, transactional_id: str, producer: Producer, *, commit: bool, is_version_2: bool) -> Steps[Producer]:
        """Returns, once the markers are written, who may begin the next transaction."""
        if commit:
            yield from self._markers.sync_records(self.get(transactional_id))
        current, now_ms = self.get(transactional_id), self._clock.wall_ms()
        if is_version_2:
            ended = transitions.end_version_2(current, producer, commit, now_ms, self._new_id)
        else:
            ended = transitions.end(current, producer, commit, now_ms)
        if finishing := self._decide(current, ended):
            yield finishing
        # A write failed, and will be retried. In a cluster that is routine, and as in Kafka the decision is enough.
        if self.get(transactional_id).state in DECIDED and self._config.cluster_brokers == 1:
            raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
        return ended.next_producer

    async def close(self) -> None:
        await self._markers.close()

    def get(self, transactional_id: str) -> Transaction:
        if transaction := self._log.find(transactional_id):
            return transaction
        raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING if transactional_id else ErrorCode.INVALID_REQUEST)

    def _decide(self, current: Transaction, decided: Transaction) -> asyncio.Future[None] | None:
        if decided is current:
            return None
        self._log.store(decided)
        return self._markers.finish(decided, {})

    def _reload(self, index: int) -> None:
        for transaction in () if self._state_topic.is_offline(index) else self._log.reload(index):
            self._resume(transaction)
            self._enforce_timeout(transaction.transactional_id)

    def _resume(self, transaction: Transaction) -> None:
        if transaction.state in DECIDED:
            partitions = filter(None, map(self._topics.find_partition, transaction.partitions))
            marked = {each.name: each.state.leader_epoch for each in partitions if _has_marker(transaction, each)}
            self._markers.finish(transaction, marked)

    def _arm_timeout(self, transactional_id: str, delay_ms: int) -> None:
        """The timer outlives its transaction: putting it off for the next one is cheaper than setting it anew."""
        deadline_ms = self._clock.monotonic_ms() + delay_ms
        self._timers.set((self, transactional_id), deadline_ms, partial(self._enforce_timeout, transactional_id))

    def _enforce_timeout(self, transactional_id: str) -> None:
        current = self._log.find(transactional_id)
        if current is None or current.state is not State.ONGOING:
            return
        remaining_ms = current.timeout_ms - self._clock.age_ms(current.started_ms)
        if remaining_ms > 0:
            self._arm_timeout(transactional_id, remaining_ms)
            return
        with contextlib.suppress(KafkaError):  # it has been logged, and housekeeping tries again
            self.abort(transactional_id, AbortCause.TIMED_OUT)

    def _abort_overdue(self, *, is_starting: bool = False) -> None:
        self._abort_unknown_writes(is_starting)
        for transaction in self._log:
            self._enforce_timeout(transaction.transactional_id)

    def _abort_unknown_writes(self, is_starting: bool) -> None:
        """A power loss can leave the coordinator behind a partition, or ahead of it."""
        if self._state_topic.has_offline_partitions:  # whose transactions may be known to their next leaders
            return
        owners = {transaction.producer.id: transaction for transaction in self._log}
        unknown: dict[int, dict[TopicPartition, int]] = {}
        for name, (producer_id, epoch), is_open in self._writers(owners.keys() if is_starting else set()):
            owner = owners.get(producer_id)
            if not (owner and owner.accounts_for(name, epoch, is_open=is_open)):
                unknown.setdefault(producer_id, {})[name] = epoch
        for producer_id, epochs in unknown.items():
            logger.warning("aborting writes of producer %d that belong to no known transaction", producer_id)
            with contextlib.suppress(KafkaError):
                if owner := owners.get(producer_id):
                    self._decide(owner, transitions.abort_hanging(owner, epochs, self._clock.wall_ms(), self._new_id))
                else:
                    for name, epoch in epochs.items():
                        leader = self._topics.get(name.topic).partitions[name.partition].leader
                        self._markers.mark(leader, Producer(producer_id, epoch), Marker(False, 0))

    def _writers(self, producer_ids: Set[int]) -> Iterator[tuple[TopicPartition, Producer, bool]]:
        """Each partition's producers that are among these or have a transaction open there, and whether they have."""
        for partition in self._topics.partitions():
            by_id, open_ids = partition.log.producers.by_id, partition.log.producers.open_transactions
            for producer_id in {*open_ids, *(by_id.keys() & producer_ids)} if partition.has_leader else ():
                yield partition.name, Producer(producer_id, by_id[producer_id].epoch), producer_id in open_ids

    def _forget_idle_ids(self) -> None:
        cutoff_ms = self._clock.cutoff_ms(self._config.transactional_id_expiration_ms)
        with contextlib.suppress(KafkaError):
            for transaction in self._log:
                if transaction.state in IDLE and transaction.updated_ms <= cutoff_ms:
                    self._log.forget(transaction.transactional_id)


def _has_marker(decided: Transaction, partition: Partition) -> bool:
    """Or needs none. Writes with another epoch are another transaction's. Under version 2 the marker's is the next."""
    producers, (producer_id, epoch) = partition.log.producers, decided.producer
    if not partition.has_leader or producer_id not in producers.open_transactions:
        return partition.has_leader
    return producers.by_id[producer_id].epoch != (epoch - 1 if decided.is_version_2 else epoch)
