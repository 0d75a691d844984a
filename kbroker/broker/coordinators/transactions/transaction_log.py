"""Every transactional id's latest state, kept in `__transaction_state`. A state holds only once it is stored."""

from collections.abc import Iterator

from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.events import EventBus
from kbroker.transactions.records import decode_record, encode_key, encode_value
from kbroker.transactions.transaction import Transaction
from kbroker.transactions.transitions import event_between


class TransactionLog:
    def __init__(self, topic: InternalTopic, events: EventBus) -> None:
        self._topic = topic
        self._events = events
        self._transactions: dict[str, Transaction] = {}
        self._end_offsets: dict[str, int] = {}

    def reload(self, index: int) -> list[Transaction]:
        """Reads a partition from its leader, in place of what was known of it."""
        for transactional_id in [each for each in self._transactions if self._topic.partition_for(each) == index]:
            del self._transactions[transactional_id]
            del self._end_offsets[transactional_id]
        journal = self._topic.journal(index)
        # Each transaction leaves three records, and only an id's last one is worth decoding.
        records = {record.key: record for record in journal.replay()}.values()
        loaded = list(filter(None, (journal.decode(record, decode_record) for record in records)))
        for transaction in loaded:
            self._transactions[transaction.transactional_id] = transaction
            self._end_offsets[transaction.transactional_id] = journal.replica.log.log_end_offset
        return loaded

    def __iter__(self) -> Iterator[Transaction]:
        """Over a copy, so that the caller may store and forget as it goes."""
        return iter(list(self._transactions.values()))

    def find(self, transactional_id: str) -> Transaction | None:
        return self._transactions.get(transactional_id)

    def replica_of(self, transactional_id: str) -> Replica:
        return self._topic.leader(self._topic.partition_for(transactional_id))

    def when_safe(self, transactional_id: str) -> Pending | None:
        """For this id's latest state, whatever others have stored since."""
        return self._topic.when_safe(self._topic.partition_for(transactional_id), self._end_offsets[transactional_id])

    def store(self, transaction: Transaction) -> None:
        """Raises NOT_COORDINATOR, as Kafka does, if the record cannot be written."""
        before = self._transactions.get(transaction.transactional_id)
        if transaction is before:
            return
        self._end_offsets[transaction.transactional_id] = self._append(
            transaction.transactional_id, encode_value(transaction)
        )
        self._transactions[transaction.transactional_id] = transaction
        if before and (event := event_between(before, transaction)):
            self._events.publish(event)

    def forget(self, transactional_id: str) -> None:
        self._append(transactional_id, None)
        del self._transactions[transactional_id]
        del self._end_offsets[transactional_id]

    def _append(self, transactional_id: str, value: bytes | None) -> int:
        return self._topic.append(self._topic.partition_for(transactional_id), [(encode_key(transactional_id), value)])
