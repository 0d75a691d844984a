"""How requests and time change a transaction.

    EMPTY -> ONGOING -> PREPARE_COMMIT -> COMPLETE_COMMIT -> ONGOING ...
                    \\-> PREPARE_ABORT  -> COMPLETE_ABORT  -> ONGOING ...

A transition returns the next `Transaction`, which holds only once the shell has stored it. It returns the one it was
given if the request repeats what is done, and raises KafkaError to refuse. Storing a PREPARE state is the decision:
from then on the shell owes every partition a marker, and then `complete`.

A producer is fenced by raising the epoch. The highest epoch is never handed out, so there is always one left to fence
with; reaching it moves the transactional id on to a new producer id.
"""

from collections.abc import Callable, Set

from msgspec.structs import replace

from kbroker.transactions.events import (
    AbortCause,
    TransactionAborted,
    TransactionBegun,
    TransactionCommitted,
    TransactionEvent,
)
from kbroker.transactions.transaction import (
    COMMITTED,
    DECIDED,
    NO_EPOCH,
    NO_PRODUCER,
    State,
    Transaction,
)
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

LAST_USABLE_EPOCH = 2**15 - 2

NewId = Callable[[], int]


def create(transactional_id: str, timeout_ms: int, now_ms: int, new_id: NewId) -> Transaction:
    producer = Producer(new_id(), 0)
    return Transaction(transactional_id=transactional_id, producer=producer, timeout_ms=timeout_ms, updated_ms=now_ms)


def abort_previous(current: Transaction, claimed: Producer, now_ms: int, new_id: NewId) -> Transaction:
    """The first half of InitProducerId. `claimed` is who the caller says it was, or NO_PRODUCER."""
    _check_claim(current, claimed)
    return fence(current, AbortCause.FENCED, now_ms, new_id) if current.state is State.ONGOING else current


def grant_epoch(current: Transaction, claimed: Producer, timeout_ms: int, now_ms: int, new_id: NewId) -> Transaction:
    """The second half: a new epoch, or the one that a caller who is one behind has not heard of."""
    _check_claim(current, claimed)
    if current.state is State.ONGOING or current.state in DECIDED:
        raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
    producer, previous_id = current.producer, current.previous_producer_id
    if claimed in (NO_PRODUCER, producer):
        if producer.epoch < LAST_USABLE_EPOCH:
            producer = Producer(producer.id, producer.epoch + 1)
        else:
            producer, previous_id = Producer(new_id(), 0), producer.id
    elif claimed.epoch != current.resumable_epoch:
        raise KafkaError(ErrorCode.PRODUCER_FENCED)
    return Transaction(
        transactional_id=current.transactional_id,
        producer=producer,
        timeout_ms=timeout_ms,
        updated_ms=now_ms,
        previous_producer_id=previous_id,
        resumable_epoch=claimed.epoch,
    )


def check_writer(current: Transaction, producer: Producer) -> None:
    _check_producer(current, producer)
    if current.state in DECIDED:
        raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)


def add_partitions(
    current: Transaction, producer: Producer, partitions: Set[TopicPartition], now_ms: int, *, is_version_2: bool
) -> Transaction:
    check_writer(current, producer)
    is_open = current.state is State.ONGOING
    if is_open and partitions <= current.partitions:
        return current
    return replace(
        current,
        state=State.ONGOING,
        partitions=current.partitions | partitions,
        started_ms=current.started_ms if is_open else now_ms,
        updated_ms=now_ms,
        is_version_2=is_version_2,
        previous_producer_id=NO_PRODUCER.id,
    )


def end(current: Transaction, producer: Producer, commit: bool, now_ms: int) -> Transaction:
    """EndTxn in the older flow, where the epoch stays, so that a retry looks like the first attempt."""
    _check_producer(current, producer)
    if current.state is not State.ONGOING:
        return _repeat_end(current, commit)
    return replace(_decide(current, commit, now_ms), is_version_2=False)


def end_version_2(current: Transaction, producer: Producer, commit: bool, now_ms: int, new_id: NewId) -> Transaction:
    """The epoch rises, so a retry is known by its older one. A transaction with no partitions may be aborted."""
    if current.state not in (State.EMPTY, State.ONGOING) and _was_producer(current, producer):
        return _repeat_end(current, commit)
    _check_producer(current, producer)
    if current.state in DECIDED:
        raise KafkaError(ErrorCode.PRODUCER_FENCED)
    if commit and current.state is not State.ONGOING:
        raise KafkaError(ErrorCode.INVALID_TXN_STATE)
    return _raise_epoch(_decide(current, commit, now_ms), new_id)


def fence(current: Transaction, cause: AbortCause, now_ms: int, new_id: NewId) -> Transaction:
    """The coordinator's own abort. The epoch rises so that the producer cannot commit the rest of its writes."""
    return replace(_raise_epoch(_decide(current, False, now_ms), new_id), abort_cause=cause)


def abort_hanging(current: Transaction, epochs: dict[TopicPartition, int], now_ms: int, new_id: NewId) -> Transaction:
    """Aborts writes that the coordinator does not know of, and fences even the epochs that they were made with."""
    epoch = min(max(current.producer.epoch, *epochs.values()), LAST_USABLE_EPOCH)
    whole = replace(current, producer=Producer(current.producer.id, epoch), partitions=current.partitions.union(epochs))
    return fence(whole, AbortCause.UNKNOWN_WRITES, now_ms, new_id)


def complete(current: Transaction, now_ms: int) -> Transaction:
    has_new_id = current.next_producer_id != NO_PRODUCER.id
    return replace(
        current,
        state=State.COMPLETE_COMMIT if current.state in COMMITTED else State.COMPLETE_ABORT,
        producer=current.next_producer,
        partitions=frozenset(),
        updated_ms=now_ms,
        previous_producer_id=current.producer.id if has_new_id else NO_PRODUCER.id,
        next_producer_id=NO_PRODUCER.id,
    )


def event_between(before: Transaction, after: Transaction) -> TransactionEvent | None:
    who = before.transactional_id, before.producer.id
    match after.state:
        case State.ONGOING if before.state is not State.ONGOING:
            return TransactionBegun(*who)
        case State.COMPLETE_COMMIT:
            return TransactionCommitted(*who, before.partitions)
        case State.COMPLETE_ABORT:
            return TransactionAborted(*who, before.partitions, before.abort_cause)
    return None


def _check_producer(current: Transaction, producer: Producer) -> None:
    if producer != current.producer:
        is_known = producer.id == current.producer.id
        raise KafkaError(ErrorCode.PRODUCER_FENCED if is_known else ErrorCode.INVALID_PRODUCER_ID_MAPPING)


def _check_claim(current: Transaction, claimed: Producer) -> None:
    if claimed.epoch != NO_EPOCH and claimed.id != current.producer.id and not _ran_out(current, claimed):
        raise KafkaError(ErrorCode.PRODUCER_FENCED)


def _ran_out(current: Transaction, producer: Producer) -> bool:
    return producer.id == current.previous_producer_id != NO_PRODUCER.id and producer.epoch >= LAST_USABLE_EPOCH


def _was_producer(current: Transaction, producer: Producer) -> bool:
    """Whether it was the producer until the epoch last rose."""
    if current.producer.epoch == 0:
        return _ran_out(current, producer)
    return producer == (current.producer.id, current.producer.epoch - 1)


def _repeat_end(current: Transaction, commit: bool) -> Transaction:
    if current.state is State.EMPTY or commit != (current.state in COMMITTED):
        raise KafkaError(ErrorCode.INVALID_TXN_STATE)
    if current.state in DECIDED:
        raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
    return current


def _decide(current: Transaction, commit: bool, now_ms: int) -> Transaction:
    return replace(
        current,
        state=State.PREPARE_COMMIT if commit else State.PREPARE_ABORT,
        started_ms=current.started_ms if current.state is State.ONGOING else now_ms,
        updated_ms=now_ms,
        abort_cause=AbortCause.REQUESTED,
    )


def _raise_epoch(current: Transaction, new_id: NewId) -> Transaction:
    producer_id, epoch = current.producer
    return replace(
        current,
        producer=Producer(producer_id, epoch + 1),
        resumable_epoch=epoch,
        next_producer_id=new_id() if epoch == LAST_USABLE_EPOCH else NO_PRODUCER.id,
        is_version_2=True,
    )
