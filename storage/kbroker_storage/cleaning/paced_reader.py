"""Reads a log for compaction: checking every batch, and pausing after each half millisecond or so of work.

Python on another thread would cost a request the interpreter's switch interval, 5 ms, at each system call. So the
work stays on the loop, in slices, and only what releases the interpreter goes to a thread.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from kbroker_protocol.batch import COMPRESSION_MASK, HEADER_BYTES, BatchHeader
from kbroker_protocol.compression import compress, decompress
from kbroker_protocol.errors import KafkaError
from kbroker_storage.cleaning.chores import Pacer
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.segment import Segment
from kbroker_storage.segments.transaction_index import Abort

# Work is counted in records. A batch costs a few, and its bytes some more.
_SLICE_RECORDS = 256
_BATCH_RECORDS = 3
_RECORD_BYTES = 1024
_MAX_CODEC_BYTES_ON_LOOP = 32 * 1024
_ABORT_WINDOW_OFFSETS = 1024


class PacedReader:
    """For one walk through the log, in offset order."""

    def __init__(self, log: PartitionLog, pacer: Pacer) -> None:
        self._log = log
        self._pacer = pacer
        self._budget = _SLICE_RECORDS
        self._aborts: defaultdict[int, deque[Abort]] = defaultdict(deque)
        self._aborts_until_offset = 0

    def is_tired(self, record_count: int = 1) -> bool:
        """Counts work done. If it returns True, await `rest`."""
        self._budget -= record_count
        return self._budget <= 0

    async def rest(self) -> None:
        self._budget = _SLICE_RECORDS
        await self._pacer.pause()

    def batches(self, segment: Segment, end_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Raises DamagedSegment, so that no damage is ever copied under a fresh checksum."""
        for header, batch in self._log.reader.batches_of(segment, 0, end_offset):
            self._budget -= _BATCH_RECORDS + len(batch) // _RECORD_BYTES
            yield header, batch

    def abort_of(self, header: BatchHeader) -> Abort | None:
        """The aborted transaction that a batch or marker belongs to."""
        if not header.is_transactional:
            return None
        offset = header.base_offset
        if offset >= self._aborts_until_offset:
            self._aborts.clear()
            self._aborts_until_offset = offset + _ABORT_WINDOW_OFFSETS
            for abort in self._log.reader.aborts(offset, self._aborts_until_offset):
                self._aborts[abort.producer_id].append(abort)
        aborts = self._aborts[header.producer_id]
        while aborts and aborts[0].marker_offset < offset:
            aborts.popleft()
        return aborts[0] if aborts and aborts[0].first_offset <= offset else None

    async def record_data(self, header: BatchHeader, batch: memoryview) -> bytes:
        payload = batch[HEADER_BYTES:]
        if not header.attributes & COMPRESSION_MASK:
            return bytes(payload)
        if len(payload) <= _MAX_CODEC_BYTES_ON_LOOP:
            with suppress(KafkaError):
                return decompress(header.compression, payload, _MAX_CODEC_BYTES_ON_LOOP)
        return await self._pacer.off_loop(partial(decompress, header.compression, payload, MAX_RELATIVE))

    async def payload(self, header: BatchHeader, data: bytes) -> bytes:
        """The other way."""
        if not header.attributes & COMPRESSION_MASK:
            return data
        work = partial(compress, header.compression, data)
        if len(data) > _MAX_CODEC_BYTES_ON_LOOP:
            return await self._pacer.off_loop(work)
        self._budget -= _SLICE_RECORDS * len(data) // _MAX_CODEC_BYTES_ON_LOOP
        return work()
