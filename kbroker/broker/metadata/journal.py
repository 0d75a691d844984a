"""Keyed records in a compacted log: how the broker stores its own state."""

import logging
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kbroker.broker.replicas.replica import Replica
from kbroker.clock import Clock
from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.records import Record, build_batch, read_records

logger = logging.getLogger(__name__)

DecodedT = TypeVar("DecodedT")


class Journal:
    def __init__(self, replica: Replica, clock: Clock) -> None:
        self.replica = replica
        self._clock = clock

    def append(self, entries: Sequence[tuple[bytes, bytes | None]], producer: tuple[int, int] | None = None) -> int:
        """Writes all the entries and returns the offset after them, or raises KafkaError and writes none.

        A value of None deletes its key. With a producer's id and epoch, they become part of its open transaction.
        """
        now_ms = self._clock.wall_ms()
        records = [Record(key, value, timestamp_ms=now_ms) for key, value in entries]
        if producer is None:
            batch = build_batch(records)
        else:
            producer_id, epoch = producer
            batch = build_batch(
                records, producer_id=producer_id, producer_epoch=epoch, base_sequence=0, transactional=True
            )
        self.replica.append_own(batch)
        return self.replica.log.log_end_offset

    def replay(self) -> Iterator[Record]:
        """For a journal that takes no part in transactions. A client can still have a marker put in it."""
        for header, batch in self.batches():
            if not header.is_control:
                yield from read_records(batch)

    def decode(self, record: Record, decoder: Callable[[bytes, bytes | None], DecodedT]) -> DecodedT | None:
        """None for a record that is not the broker's: `__admin_client` may write anything to an internal topic."""
        try:
            return decoder(record.key or b"", record.value)
        except (KeyError, ValueError, struct.error, MalformedRequest):
            logger.warning("skipped an unreadable record at offset %d of %s", record.offset, self.replica.log.folder)
            return None

    def batches(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        return self.replica.log.replay()
