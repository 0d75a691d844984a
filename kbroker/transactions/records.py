"""The records of `__transaction_state`, in Kafka's format.

A key starts with its int16 record type and a value with its int16 version. A null value deletes the key.
"""

from functools import lru_cache

from kbroker.transactions.transaction import DECIDED, State, Transaction
from kbroker.transactions.transitions import LAST_USABLE_EPOCH
from kbroker_protocol import codec
from kbroker_protocol.messages.transaction_records import PartitionsSchema, TransactionLogKey, TransactionLogValue
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

_PREFIX_BYTES = 2
_VALUE_VERSION = 1
_KEY_PREFIX = TransactionLogKey.RECORD_TYPE.to_bytes(_PREFIX_BYTES)
_VALUE_PREFIX = _VALUE_VERSION.to_bytes(_PREFIX_BYTES)


@lru_cache(maxsize=256)  # a transaction writes its key three times
def encode_key(transactional_id: str) -> bytes:
    return _KEY_PREFIX + codec.encode(TransactionLogKey(transactional_id), 0)


def encode_value(transaction: Transaction) -> bytes:
    partitions = [PartitionsSchema(*topic) for topic in transaction.partitions_by_topic().items()]
    value = TransactionLogValue(
        producer_id=transaction.producer.id,
        previous_producer_id=transaction.previous_producer_id,
        next_producer_id=transaction.next_producer_id,
        producer_epoch=transaction.producer.epoch,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_status=transaction.state,
        transaction_partitions=None if transaction.state is State.EMPTY else partitions,
        transaction_last_update_timestamp_ms=transaction.updated_ms,
        transaction_start_timestamp_ms=transaction.started_ms,
        client_transaction_version=2 if transaction.is_version_2 else 0,
    )
    return _VALUE_PREFIX + codec.encode(value, _VALUE_VERSION)


def decode_record(key: bytes, data: bytes | None) -> Transaction | None:
    """None if the record deletes its key."""
    if not key.startswith(_KEY_PREFIX):
        raise ValueError("the record is of an unknown type")
    if data is None:
        return None
    value = codec.decode(TransactionLogValue, data[_PREFIX_BYTES:], int.from_bytes(data[:_PREFIX_BYTES]))
    topics = value.transaction_partitions or []
    transaction = Transaction(
        transactional_id=codec.decode(TransactionLogKey, key[_PREFIX_BYTES:], 0).transactional_id,
        producer=Producer(value.producer_id, value.producer_epoch),
        timeout_ms=value.transaction_timeout_ms,
        state=State(value.transaction_status),
        partitions=frozenset(TopicPartition(topic.topic, index) for topic in topics for index in topic.partition_ids),
        started_ms=value.transaction_start_timestamp_ms,
        updated_ms=value.transaction_last_update_timestamp_ms,
        is_version_2=value.client_transaction_version == 2,
        previous_producer_id=value.previous_producer_id,
        next_producer_id=value.next_producer_id,
    )
    if transaction.state not in DECIDED and transaction.producer.epoch > LAST_USABLE_EPOCH:
        raise ValueError("no epoch is left to fence its producer with")
    if any(index < 0 for _, index in transaction.partitions):
        raise ValueError("a partition's index is negative")
    return transaction
