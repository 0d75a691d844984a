"""A page of a topic's records, in either direction and through a filter, without holding up the broker.

Each partition has a reader with an offset to go on from, and their records are merged by timestamp. A reader takes one
chunk at a time and keeps no more than a page. The loop is given back every half millisecond, and a search that has not
filled its page in time returns what it has. No position in a file is kept across a pause, as compaction may run then.
"""

import heapq
import math
from collections import deque
from functools import partial

from kbroker.broker.topics.topic import Partition
from kbroker.clock import Clock
from kbroker.control.pacing import Pace
from kbroker.control.schemas.decoding import TopicDecoder
from kbroker.web.routes.record_views import Outcome, RecordView, decoded_view
from kbroker.web.routes.records.filters import Filter
from kbroker_protocol.batch import BatchHeader, split_batches
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.records import Record

_CHUNK_BYTES = 256 * 1024
_SEARCH_MS = 400


class Search:
    """What the readers of one page share."""

    def __init__(
        self, clock: Clock, pace: Pace, decoder: TopicDecoder, wanted: Filter, limit: int, *, is_backward: bool
    ) -> None:
        self.decoder = decoder
        self.pace = pace
        self.wanted = wanted
        self.limit = limit
        self.is_backward = is_backward
        self._clock = clock
        self._deadline_ms = clock.monotonic_ms() + _SEARCH_MS

    async def page(self, readers: list["PartitionReader"]) -> list[RecordView]:
        """Leaves each reader where the next page begins."""
        for reader in readers:
            await reader.read_more(self)
        queue = [
            (reader.rank(self), reader.index, reader)
            async for reader in self.pace.each(readers)
            if not reader.is_exhausted
        ]
        heapq.heapify(queue)
        records: list[RecordView] = []
        while queue and len(records) < self.limit:
            _, _, reader = heapq.heappop(queue)
            if reader.found:
                records.append(reader.take(self))
            else:
                await reader.read_more(self)
                if not reader.found and self._clock.monotonic_ms() > self._deadline_ms:
                    break
            if not reader.is_exhausted:
                heapq.heappush(queue, (reader.rank(self), reader.index, reader))
        return records


class PartitionReader:
    """The offsets of one partition that are still to be shown: from `low` up to, and without, `high`."""

    def __init__(self, index: int, partition: Partition, low: int, high: int) -> None:
        self.index = index
        self.low = max(low, partition.log.log_start_offset)
        self.high = min(high, partition.high_watermark)
        self.found: deque[RecordView] = deque()
        self._partition = partition
        self._reached_ms = 0
        self._span = 64

    @property
    def is_exhausted(self) -> bool:
        return self.low >= self.high

    def rank(self, search: Search) -> float:
        """The lowest goes first."""
        timestamp_ms = self.found[0].timestamp_ms if self.found else self._reached_ms
        return -timestamp_ms if search.is_backward else timestamp_ms

    def take(self, search: Search) -> RecordView:
        record = self.found.popleft()
        if search.is_backward:
            self.high = record.offset
        else:
            self.low = record.offset + 1
        return record

    async def read_more(self, search: Search) -> None:
        """Finds some records, or else moves past a chunk that has none."""
        await search.pace.give_way()
        chunk, reached_offset = await search.pace.once_indexed(partial(self._next_chunk, search))
        if self.is_exhausted:
            return
        batches = []
        for header, batch in split_batches(chunk):
            if header.base_offset >= self.high:
                break
            batches.append((header, batch))
            await search.pace.give_way()
        for header, batch in reversed(batches) if search.is_backward else batches:
            self._reached_ms = header.max_timestamp_ms
            if not header.is_control and await _may_match(search, header, batch):
                await self._read_batch(search, header, batch)
                if len(self.found) >= search.limit:
                    break
            await search.pace.give_way()
        if not self.found:
            self.low, self.high = (self.low, reached_offset) if search.is_backward else (reached_offset, self.high)

    async def _read_batch(self, search: Search, header: BatchHeader, batch: memoryview) -> None:
        room = search.limit - len(self.found)
        matches: deque[Record] = deque(maxlen=room)
        for record in await search.pace.records_of(batch):
            if record.offset >= self.high or (len(matches) == room and not search.is_backward):
                break
            if record.offset >= self.low and await search.wanted.matches(record, search.decoder):
                matches.append(record)
            await search.pace.give_way()
        outcome = self._outcome(header)
        for record in reversed(matches) if search.is_backward else matches:
            self.found.append(await decoded_view(search.decoder, record, self.index, outcome))
            await search.pace.give_way()

    def _next_chunk(self, search: Search) -> tuple[bytes, int]:
        self._require_partition()
        self.low = max(self.low, self._partition.log.log_start_offset)
        if self.is_exhausted:
            return b"", self.high
        return self._last_chunk() if search.is_backward else self._first_chunk()

    def _first_chunk(self) -> tuple[bytes, int]:
        """With the offset at which it ends."""
        partition = self._partition
        found = partition.leader.log.read(
            self.low, _CHUNK_BYTES, at_least_one=True, end_offset=partition.high_watermark
        )
        return (bytes(found), found.end_offset) if found else (b"", self.high)

    def _last_chunk(self) -> tuple[bytes, int]:
        """With the offset at which it begins. A log is indexed forwards, so that offset is found by trial."""
        partition = self._partition
        while True:
            start = max(self.low, self.high - self._span)
            found = partition.leader.log.read(
                start, _CHUNK_BYTES, at_least_one=True, end_offset=partition.high_watermark
            )
            if not found or found.end_offset >= self.high or self._span == 1:
                self._span *= 2
                return bytes(found or b""), start
            self._span //= 2

    def _outcome(self, header: BatchHeader) -> Outcome | None:
        if not header.is_transactional:
            return None
        self._require_partition()
        log = self._partition.leader.log
        if log.producers.open_transactions.get(header.producer_id, math.inf) <= header.base_offset:
            return Outcome.OPEN
        aborted = log.aborted_transactions(header.base_offset, header.last_offset + 1)
        return Outcome.ABORTED if any(each.producer_id == header.producer_id for each in aborted) else Outcome.COMMITTED

    def _require_partition(self) -> None:
        if self._partition.is_deleted:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The topic has just been deleted.")


async def _may_match(search: Search, header: BatchHeader, batch: memoryview) -> bool:
    may_match = partial(search.wanted.may_match, header, batch, can_decode=search.decoder.can_decode)
    return await search.pace.decompressing(header, batch, may_match)
