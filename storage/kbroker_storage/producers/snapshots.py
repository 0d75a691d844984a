"""The `.snapshot` file, which keeps producer state in Kafka's layout.

Kafka writes one entry for a producer. We write one for each remembered batch, led by one with no sequence if a marker
came after them. Kafka's reader keeps the last.
"""

import struct
from collections.abc import Iterator

import msgspec

from kbroker_protocol.batch import SEQUENCE_MASK, crc32c_function
from kbroker_storage.producers.state import NO_SEQUENCE, Producer, ProducerState, StoredBatch
from kbroker_storage.segments.file_names import path_stem

_VERSION = 1
_HEAD = struct.Struct(">hI")
_COUNT_BYTES = 4
# Producer id and epoch, last sequence, last offset, offset delta, timestamp, coordinator epoch, transaction's start.
_ENTRY = struct.Struct(">qhiqiqiq")
_NO_TRANSACTION = -1


class Snapshot(msgspec.Struct, frozen=True):
    """The producers' state just before `offset`."""

    offset: int
    data: bytes


def snapshot_path(folder: str, offset: int) -> str:
    return f"{path_stem(folder, offset)}.snapshot"


def take_snapshot(state: ProducerState, offset: int) -> Snapshot:
    entries = []
    for producer_id, producer in state.by_id.items():
        first_offset = state.open_transactions.get(producer_id, _NO_TRANSACTION)
        for batch in _batch_fields(producer):
            entries.append(_ENTRY.pack(producer_id, producer.epoch, *batch, producer.coordinator_epoch, first_offset))
    body = len(entries).to_bytes(_COUNT_BYTES) + b"".join(entries)
    return Snapshot(offset, _head_for(body) + body)


def read_snapshot(data: bytes | None) -> ProducerState | None:
    """None if the snapshot is missing, torn or damaged."""
    if data is None:
        return None
    head, body = data[: _HEAD.size], data[_HEAD.size :]
    if len(body) != _COUNT_BYTES + int.from_bytes(body[:_COUNT_BYTES]) * _ENTRY.size or head != _head_for(body):
        return None
    state = ProducerState()
    first_offsets = {}
    for entry in _ENTRY.iter_unpack(body[_COUNT_BYTES:]):
        producer_id, epoch, last_sequence, last_offset, delta, timestamp_ms, coordinator_epoch, first_offset = entry
        producer = state.by_id.setdefault(producer_id, Producer(epoch, [], coordinator_epoch=coordinator_epoch))
        if last_sequence != NO_SEQUENCE:
            base_sequence = (last_sequence - delta) & SEQUENCE_MASK
            producer.batches.append(StoredBatch(base_sequence, delta, last_offset - delta, timestamp_ms))
        if last_offset > producer.last_offset:
            producer.last_offset, producer.last_timestamp_ms = last_offset, timestamp_ms
        if first_offset != _NO_TRANSACTION:
            first_offsets[first_offset] = producer_id
    state.open_transactions = {first_offsets[offset]: offset for offset in sorted(first_offsets)}
    return state


def _batch_fields(producer: Producer) -> Iterator[tuple[int, int, int, int]]:
    if not producer.batches or producer.batches[-1].last_offset < producer.last_offset:
        yield NO_SEQUENCE, producer.last_offset, 0, producer.last_timestamp_ms
    for batch in producer.batches:
        yield batch.last_sequence, batch.last_offset, batch.last_offset_delta, batch.max_timestamp_ms


def _head_for(body: bytes) -> bytes:
    return _HEAD.pack(_VERSION, crc32c_function()(body))
