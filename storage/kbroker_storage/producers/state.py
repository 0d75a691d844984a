"""What a partition remembers of its producers: their epochs, latest batches and open transactions.

The state is a function of the log: replaying the batches after a snapshot gives what appending them gave.
"""

from kbroker_protocol.batch import (
    CONTROL_FLAG,
    NO_TIMESTAMP,
    SEQUENCE_MASK,
    TRANSACTIONAL_FLAG,
    BatchHeader,
    Buffer,
)
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import read_marker
from kbroker_storage.segments.transaction_index import Abort

NO_SEQUENCE = -1
NO_COORDINATOR_EPOCH = -1

# A producer has at most this many requests in flight, so it retries no older batch.
_REMEMBERED_BATCHES = 5


class StoredBatch:
    """Like Producer, it is not a msgspec structure, because a compiled class's attributes need no look-up."""

    __slots__ = ("base_offset", "base_sequence", "last_offset_delta", "max_timestamp_ms")

    def __init__(self, base_sequence: int, last_offset_delta: int, base_offset: int, max_timestamp_ms: int) -> None:
        self.base_sequence = base_sequence
        self.last_offset_delta = last_offset_delta
        self.base_offset = base_offset
        self.max_timestamp_ms = max_timestamp_ms

    @property
    def last_sequence(self) -> int:
        return (self.base_sequence + self.last_offset_delta) & SEQUENCE_MASK

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta


class Producer:
    __slots__ = ("batches", "coordinator_epoch", "epoch", "last_offset", "last_timestamp_ms")

    def __init__(
        self,
        epoch: int,
        batches: list[StoredBatch],
        last_offset: int = -1,
        last_timestamp_ms: int = NO_TIMESTAMP,
        coordinator_epoch: int = NO_COORDINATOR_EPOCH,
    ) -> None:
        self.epoch = epoch
        # The latest of this epoch that have sequences. There are none just after a marker has raised the epoch.
        self.batches = batches
        # Of the producer's last batch of any kind, markers included.
        self.last_offset = last_offset
        self.last_timestamp_ms = last_timestamp_ms
        self.coordinator_epoch = coordinator_epoch

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else NO_SEQUENCE


class ProducerState:
    def __init__(self) -> None:
        self.by_id: dict[int, Producer] = {}
        self.open_transactions: dict[int, int] = {}
        """Each one's first offset, by producer id, oldest first."""

    def stable_offset(self, log_end_offset: int) -> int:
        """Every transaction below this offset has ended."""
        return next(iter(self.open_transactions.values()), log_end_offset)

    def check(self, header: BatchHeader, must_start_at_zero: bool) -> StoredBatch | None:
        """Returns the batch that this one repeats, or None if it is the next. Raises KafkaError if it is neither."""
        producer_id, sequence = header.producer_id, header.base_sequence
        producer = self.by_id.get(producer_id)
        if producer is None and not must_start_at_zero:
            return None
        expected = 0
        if producer is not None and header.producer_epoch == producer.epoch:
            for batch in producer.batches:
                if batch.base_sequence == sequence and batch.last_offset_delta == header.last_offset_delta:
                    return batch
            if producer.batches:
                batch = producer.batches[-1]
                expected = (batch.base_sequence + batch.last_offset_delta + 1) & SEQUENCE_MASK
        else:
            self.check_epoch(producer_id, header.producer_epoch)
        if sequence != expected:
            message = f"Producer {producer_id} sent sequence {sequence}, where {expected} was next."
            raise KafkaError(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
        if producer_id in self.open_transactions and not header.is_transactional:
            message = f"Producer {producer_id} sent a plain batch while its transaction is open."
            raise KafkaError(ErrorCode.INVALID_TXN_STATE, message)
        return None

    def check_epoch(self, producer_id: int, epoch: int) -> None:
        producer = self.by_id.get(producer_id)
        if producer is not None and epoch < producer.epoch:
            message = f"Producer {producer_id} sent epoch {epoch}, after epoch {producer.epoch}."
            raise KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH, message)

    def apply(self, header: BatchHeader, batch: Buffer) -> Abort | None:
        """Takes in a producer's batch that is in the log, at the offset in its header. Returns what it aborted."""
        producer = self.by_id.get(header.producer_id)
        if producer is None:
            producer = self.by_id[header.producer_id] = Producer(header.producer_epoch, [])
        elif header.producer_epoch != producer.epoch and not _is_late_marker(header, producer):
            producer.epoch = header.producer_epoch
            producer.batches.clear()
        base_offset, last_delta, timestamp_ms = header.base_offset, header.last_offset_delta, header.max_timestamp_ms
        producer.last_offset = base_offset + last_delta
        producer.last_timestamp_ms = timestamp_ms
        if (attributes := header.attributes) & TRANSACTIONAL_FLAG:
            if attributes & CONTROL_FLAG:
                return self._end_transaction(producer, header, batch)
            self.open_transactions.setdefault(header.producer_id, base_offset)
        if (sequence := header.base_sequence) >= 0:
            producer.batches.append(StoredBatch(sequence, last_delta, base_offset, timestamp_ms))
            if len(producer.batches) > _REMEMBERED_BATCHES:
                producer.batches.pop(0)
        return None

    def last_batch_ends(self) -> set[int]:
        """Where the batches end that a replay of the log needs, to find each producer's epoch and next sequence."""
        return {(each.batches[-1] if each.batches else each).last_offset for each in self.by_id.values()}

    def _end_transaction(self, producer: Producer, header: BatchHeader, batch: Buffer) -> Abort | None:
        marker = read_marker(batch)
        producer.coordinator_epoch = marker.coordinator_epoch
        first_offset = self.open_transactions.pop(header.producer_id, None)
        if first_offset is None or marker.committed:
            return None
        return Abort(header.producer_id, first_offset, header.base_offset, self.stable_offset(header.base_offset + 1))


def _is_late_marker(header: BatchHeader, producer: Producer) -> bool:
    """A power loss can leave the coordinator an epoch behind a partition. Its marker must not lift the fence."""
    return header.is_control and header.producer_epoch < producer.epoch
