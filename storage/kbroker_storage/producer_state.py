"""What a partition remembers of its idempotent producers, and the `.snapshot` format that keeps it.

The state is a function of the log: replaying the batches after a snapshot gives what appending them gave.
"""

import struct
from typing import NamedTuple

import msgspec

from kbroker_protocol.batch import SEQUENCE_MASK, BatchHeader, crc32c_function
from kbroker_protocol.errors import ErrorCode, KafkaError

# A producer has at most this many requests in flight, so it retries no older batch.
_REMEMBERED_BATCHES = 5

_SNAPSHOT_VERSION = 1
_SNAPSHOT_HEAD = struct.Struct(">hI")
_SNAPSHOT_COUNT_BYTES = 4
# Producer id and epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch, transaction's start.
_SNAPSHOT_ENTRY = struct.Struct(">qhiqiqiq")
_NONE = -1


class StoredBatch(NamedTuple):
    base_sequence: int
    last_offset_delta: int
    base_offset: int
    max_timestamp_ms: int

    @property
    def last_sequence(self) -> int:
        return (self.base_sequence + self.last_offset_delta) & SEQUENCE_MASK


class Producer(msgspec.Struct):
    epoch: int
    batches: list[StoredBatch]


class ProducerState:
    def __init__(self) -> None:
        self.producers: dict[int, Producer] = {}

    def check(self, header: BatchHeader) -> StoredBatch | None:
        """Returns the batch that this one repeats, or None if it is the next. Raises KafkaError if it is neither."""
        producer = self.producers.get(header.producer_id)
        if producer is None:
            return None
        if header.producer_epoch < producer.epoch:
            raise KafkaError(
                ErrorCode.INVALID_PRODUCER_EPOCH,
                f"Producer {header.producer_id} sent epoch {header.producer_epoch}, after epoch {producer.epoch}.",
            )
        expected = 0
        if header.producer_epoch == producer.epoch:
            for batch in producer.batches:
                if batch.base_sequence == header.base_sequence and batch.last_offset_delta == header.last_offset_delta:
                    return batch
            expected = (producer.batches[-1].last_sequence + 1) & SEQUENCE_MASK
        if header.base_sequence != expected:
            raise KafkaError(
                ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
                f"Producer {header.producer_id} sent sequence {header.base_sequence}, where {expected} was next.",
            )
        return None

    def apply(self, header: BatchHeader) -> None:
        """Takes in a batch that is in the log, at the offset that its header gives."""
        if header.producer_id >= 0 and header.base_sequence >= 0:
            batch = StoredBatch(
                header.base_sequence, header.last_offset_delta, header.base_offset, header.max_timestamp_ms
            )
            self._remember(header.producer_id, header.producer_epoch, batch)

    def to_snapshot(self) -> bytes:
        """Kafka writes a producer's last batch only. We write an entry for each, and its reader keeps the last."""
        entries = [
            _SNAPSHOT_ENTRY.pack(
                producer_id,
                producer.epoch,
                batch.last_sequence,
                batch.base_offset + batch.last_offset_delta,
                batch.last_offset_delta,
                batch.max_timestamp_ms,
                _NONE,
                _NONE,
            )
            for producer_id, producer in self.producers.items()
            for batch in producer.batches
        ]
        body = len(entries).to_bytes(_SNAPSHOT_COUNT_BYTES) + b"".join(entries)
        return _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32c_function()(body)) + body

    @classmethod
    def from_snapshot(cls, snapshot: bytes | None) -> "ProducerState | None":
        """None if the snapshot is missing, torn or damaged."""
        if snapshot is None:
            return None
        head, body = snapshot[: _SNAPSHOT_HEAD.size], snapshot[_SNAPSHOT_HEAD.size :]
        count = int.from_bytes(body[:_SNAPSHOT_COUNT_BYTES])
        if len(body) != _SNAPSHOT_COUNT_BYTES + count * _SNAPSHOT_ENTRY.size:
            return None
        if head != _SNAPSHOT_HEAD.pack(_SNAPSHOT_VERSION, crc32c_function()(body)):
            return None
        state = cls()
        for entry in _SNAPSHOT_ENTRY.iter_unpack(body[_SNAPSHOT_COUNT_BYTES:]):
            producer_id, epoch, last_sequence, last_offset, delta, timestamp_ms, _, _ = entry
            batch = StoredBatch((last_sequence - delta) & SEQUENCE_MASK, delta, last_offset - delta, timestamp_ms)
            state._remember(producer_id, epoch, batch)
        return state

    def _remember(self, producer_id: int, epoch: int, batch: StoredBatch) -> None:
        producer = self.producers.get(producer_id)
        if producer is None or producer.epoch != epoch:
            self.producers[producer_id] = Producer(epoch, [batch])
            return
        producer.batches.append(batch)
        if len(producer.batches) > _REMEMBERED_BATCHES:
            del producer.batches[0]
