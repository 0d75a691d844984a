"""A partition as clients from before Kafka 0.11 see it: Produce 0 to 2, Fetch 0 to 3 and ListOffsets 0.

Messages are converted on their way in and out, and the log holds record batches only. Imported on first use.
"""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.batch_work import BatchThread, BatchWork
from kbroker_protocol.batch import MAGIC, MAGIC_POSITION, BatchHeader, WritableBuffer, split_batches
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.legacy import to_batch, to_messages

logger = logging.getLogger(__name__)

_FORMAT_1_SINCE_FETCH = 2
_OVERSIZED_FIRST_SINCE_FETCH = 3
_LATEST, _EARLIEST = -1, -2
# Conversion holds up every other client. A fetch takes no further batch after this many records or decompressed bytes.
_RECORDS_PER_FETCH = 5000
_BYTES_PER_FETCH = 4 * 2**20
_READ_BYTES = 64 * 1024


def batch_for(replica: Replica, produced: WritableBuffer, light_only: bool) -> WritableBuffer:
    """What an old Produce carries, as a batch to append. Raises KafkaError, or NeedsTime if `light_only`."""
    if len(produced) > MAGIC_POSITION and produced[MAGIC_POSITION] == MAGIC:
        return produced
    try:
        return to_batch(produced, replica.log.config, light_only)
    except KafkaError as error:
        # These versions have no room for a message in the reply.
        logger.warning("Refused an old client's messages for %s: %s", replica.log.folder, error)
        raise


class MessageSet(NamedTuple):
    data: bytes
    first_offset: int
    """Past any markers at the offset that was asked for. The client never sees them, so they must not end its wait."""


class LegacyFetch:
    """Reads the partitions of one fetch, which share one allowance of work."""

    def __init__(self, thread: BatchThread, version: int) -> None:
        self._version = version
        self._magic = 1 if version >= _FORMAT_1_SINCE_FETCH else 0
        self._work = BatchWork[list[bytes]](thread)
        self._records_left = _RECORDS_PER_FETCH
        self._bytes_left = _BYTES_PER_FETCH

    def start_over(self) -> asyncio.Future[list[bytes]]:
        """Follows NeedsTime. Returns the conversion to wait for, before the partitions are all read again."""
        self._records_left = _RECORDS_PER_FETCH
        self._bytes_left = _BYTES_PER_FETCH
        self._work.expanded_bytes = 0
        return self._work.pending

    def read(self, replica: Replica, offset: int, max_bytes: int, is_first: bool) -> MessageSet:
        """`is_first` says that no earlier partition has given anything. Raises KafkaError or NeedsTime."""
        data = bytearray()
        try:
            for header, batch in self._batches(replica, offset):
                for message in self._convert(replica, header, batch, offset):
                    if len(data) + len(message) > max_bytes:
                        return MessageSet(bytes(data) or self._oversized(message, header, max_bytes, is_first), offset)
                    data += message
                if not data:
                    offset = header.last_offset + 1
                    continue
                self._records_left -= header.record_count
                self._bytes_left -= header.size_bytes
        except KafkaError as error:
            if data:  # the next fetch begins at the fault, and is told of it
                return MessageSet(bytes(data), offset)
            if error.code == ErrorCode.KAFKA_STORAGE_ERROR:  # which is newer than these clients
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, error.message) from error
            raise
        return MessageSet(bytes(data), offset)

    def _convert(self, replica: Replica, header: BatchHeader, batch: memoryview, offset: int) -> Iterable[bytes]:
        return self._work.result_of(
            lambda: list(to_messages(header, batch, self._magic, offset)), batch, (replica, offset)
        )

    def _batches(self, replica: Replica, offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        while stored := replica.log.read(offset, _READ_BYTES, at_least_one=True, end_offset=replica.high_watermark):
            if self._is_spent():
                return
            for header, batch in split_batches(bytes(stored)):
                yield header, batch
                if self._is_spent():
                    return
                offset = header.last_offset + 1

    def _is_spent(self) -> bool:
        return self._records_left <= 0 or self._bytes_left <= self._work.expanded_bytes

    def _oversized(self, message: bytes, header: BatchHeader, max_bytes: int, is_first: bool) -> bytes:
        """What a partition gives when even its first message is over the limit."""
        self._records_left -= header.record_count
        self._bytes_left -= header.size_bytes
        if header.size_bytes <= max_bytes:  # it is only the conversion that made it so
            return message
        if self._version >= _OVERSIZED_FIRST_SINCE_FETCH:
            return message if is_first else b""
        # A message cut short is how these clients learn that they must ask for more.
        return message[: max(max_bytes, 0)]


def offsets_before(replica: Replica, timestamp_ms: int, max_count: int, now_ms: int) -> list[int]:
    """Where the segments begin that were last written by that time, newest first. The log's end counts as now."""
    if timestamp_ms < _EARLIEST:
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    log = replica.log
    starts = [(max(base_offset, log.log_start_offset), written_ms) for base_offset, written_ms in log.segment_times()]
    if starts[-1][0] < log.log_end_offset:
        starts.append((log.log_end_offset, now_ms))
    if timestamp_ms == _EARLIEST:
        del starts[1:]
    elif timestamp_ms != _LATEST:
        while starts and starts[-1][1] > timestamp_ms:
            starts.pop()
    visible = dict.fromkeys(min(offset, replica.high_watermark) for offset, _ in reversed(starts))
    return list(visible)[: max(max_count, 0)]
