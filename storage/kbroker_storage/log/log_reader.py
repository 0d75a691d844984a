"""Finding things in a partition's segments: by offset, size, time and transaction. All of it may raise OSError."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

import msgspec

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_protocol.records import read_records
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.segments.log_file import LogSlice, walk_batches, walk_headers
from kbroker_storage.segments.segment import Rebuilding, Segment, Unchecked
from kbroker_storage.segments.transaction_index import Abort
from kbroker_storage.segments.verification import GAPS_ANYWHERE, sound_batches, verify

_MAX_BOOKMARKS = 32
_BASE_OFFSET = attrgetter("base_offset")


class TimestampOffset(msgspec.Struct, frozen=True):
    timestamp_ms: int
    offset: int
    leader_epoch: int


Search = Callable[[], TimestampOffset | None]
Searcher = Callable[[Search, memoryview], TimestampOffset | None]
"""Runs the search of one batch, which any thread may do."""


class LogReader:
    def __init__(self, segments: list[Segment], gaps_until_offset: int, *, is_replicated: bool) -> None:
        """`segments` is the log's own list. Whoever removes or replaces one must call `forget_positions`."""
        self.gaps_until_offset = gaps_until_offset
        self._is_replicated = is_replicated
        self._segments = segments
        # Where recent reads ended, which is where their consumers will ask next: these need no search.
        self._bookmarks: dict[int, tuple[Segment, int]] = {}

    def forget_positions(self) -> None:
        self._bookmarks.clear()

    def read(
        self, offset: int, max_bytes: int, at_least_one: bool, end_offset: int, log_end_offset: int
    ) -> LogSlice | None:
        place = self._locate(offset)
        if place is None:
            return None
        segment, start = place
        segment_end_offset = log_end_offset if segment is self._segments[-1] else self._end_offset_of(segment)
        stop, next_offset = segment.size_bytes, segment_end_offset
        if end_offset < next_offset and (found := segment.find_offset(end_offset)):
            stop, next_offset = found[0], found[1].base_offset
        if stop <= start:
            return None
        if stop - start > max_bytes:
            stop, next_offset = self._boundary(segment, start, max_bytes) if max_bytes > 0 else (start, offset)
            if stop == start:
                if not at_least_one:
                    return None
                _, header = next(walk_headers(segment.file, start, segment.size_bytes))
                stop, next_offset = start + header.size_bytes, header.last_offset + 1
        if segment.unchecked:
            stop, next_offset = self._sound_part(segment, start, stop, offset, next_offset, segment_end_offset)
        self._bookmark(next_offset, segment, stop)
        return LogSlice(segment.file, start, stop - start, next_offset)

    def aborts(self, from_offset: int, until_offset: int) -> Iterator[Abort]:
        """The aborted transactions that overlap a range, in their markers' order."""
        for segment in self._segments[self._number_of(from_offset) :]:
            if segment.aborts:
                for abort in segment.aborts.ending_from(from_offset):
                    if abort.first_offset < until_offset:
                        yield abort
                    if abort.stable_offset >= until_offset:
                        return

    def bytes_after(self, offset: int) -> int:
        """Only an estimate during a rebuild: a waiting fetch asks this in the middle of a producer's append."""
        try:
            place = self._locate(offset)
        except Rebuilding as unfinished:
            place = unfinished.segment, 0
        if place is None:
            return 0
        segment, position = place
        return sum(later.size_bytes for later in self._segments[self._number_of(segment.base_offset) :]) - position

    def batches(self, offset: int, log_end_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """For start-up, when nobody waits: it finishes any rebuild that it needs."""
        place = self._locate_after_rebuilds(offset)
        if place is None:
            return
        first, position = place
        for segment in self._segments[self._number_of(first.base_offset) :]:
            end_offset = log_end_offset if segment is self._segments[-1] else self._end_offset_of(segment)
            yield from self.batches_of(segment, position, end_offset)
            position = 0

    def batches_of(self, segment: Segment, position: int, end_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """The rest of one segment, with every batch checked, and none missing."""
        span = Unchecked(position, segment.size_bytes, None if position else segment.base_offset)
        next_offset = segment.base_offset
        for _, header, batch in sound_batches(segment, span, end_offset, self._batch_gaps_until_offset):
            next_offset = header.base_offset + header.last_offset_delta + 1
            yield header, batch
        self._require_no_loss(segment, next_offset, end_offset)

    def offset_for_time(
        self, timestamp_ms: int, log_start_offset: int, searcher: Searcher | None
    ) -> TimestampOffset | None:
        for segment in self._segments[self._number_of(log_start_offset) :]:
            for position, found in segment.headers_reaching_time(timestamp_ms, log_start_offset):
                _, header, batch = next(walk_batches(segment.file, position, position + found.size_bytes))
                search = partial(_first_reaching_time, header, batch, timestamp_ms, log_start_offset)
                if result := searcher(search, batch) if searcher else search():
                    return result
        return None

    def max_timestamp_ms(self) -> int:
        filled = (segment for segment in self._segments if segment.size_bytes)
        return max((segment.whole_indexes().max_timestamp_ms for segment in filled), default=NO_TIMESTAMP)

    @property
    def _batch_gaps_until_offset(self) -> int:
        return GAPS_ANYWHERE if self._is_replicated else self.gaps_until_offset

    def _number_of(self, offset: int) -> int:
        return max(0, bisect_right(self._segments, offset, key=_BASE_OFFSET) - 1)

    def _end_offset_of(self, inactive: Segment) -> int:
        return self._segments[self._number_of(inactive.base_offset) + 1].base_offset

    def _require_no_loss(self, segment: Segment, offset: int, end_offset: int) -> None:
        """The segment ends before `offset`, which is as it should be only if compaction took the rest."""
        if max(offset, self.gaps_until_offset) < end_offset:
            raise DamagedSegment(segment.file.path, segment.size_bytes)

    def _boundary(self, segment: Segment, start: int, max_bytes: int) -> tuple[int, int]:
        """Where the batches that fit end, and the offset there. With damage in the way, the first batch has to do."""
        try:
            return segment.find_boundary(start + max_bytes)
        except DamagedSegment:
            return start, segment.base_offset

    def _sound_part(
        self, segment: Segment, start: int, stop: int, offset: int, next_offset: int, segment_end_offset: int
    ) -> tuple[int, int]:
        """The batches before any damage are served, and the read that would begin with it fails."""
        if not any(span.start < stop and start < span.stop for span in segment.unchecked):
            return stop, next_offset
        _, first = next(walk_headers(segment.file, start, stop))
        if first.base_offset > max(offset, self._batch_gaps_until_offset):
            raise DamagedSegment(segment.file.path, start)
        try:
            verify(segment, start, stop, segment_end_offset, self._batch_gaps_until_offset)
        except DamagedSegment as damage:
            if damage.position == start:
                raise
            *_, (_, last) = walk_headers(segment.file, start, damage.position)
            return damage.position, last.last_offset + 1
        return stop, next_offset

    def _locate(self, offset: int) -> tuple[Segment, int] | None:
        """Where the batch is that holds `offset`, or the next one after a gap."""
        place = self._bookmarks.get(offset)
        if place is not None and place[1] < place[0].size_bytes:
            return place
        for number in range(self._number_of(offset), len(self._segments)):
            segment = self._segments[number]
            if segment.size_bytes:
                if offset <= segment.base_offset:
                    return segment, 0
                if found := segment.find_offset(offset):
                    self._bookmark(offset, segment, found[0])
                    return segment, found[0]
            if segment is not self._segments[-1]:
                self._require_no_loss(segment, max(offset, segment.base_offset), self._end_offset_of(segment))
        return None

    def _locate_after_rebuilds(self, offset: int) -> tuple[Segment, int] | None:
        while True:
            try:
                return self._locate(offset)
            except Rebuilding as unfinished:
                unfinished.segment.continue_rebuild()

    def _bookmark(self, offset: int, segment: Segment, position: int) -> None:
        if len(self._bookmarks) >= _MAX_BOOKMARKS:
            del self._bookmarks[next(iter(self._bookmarks))]
        self._bookmarks[offset] = segment, position


def _first_reaching_time(
    header: BatchHeader, batch: memoryview, timestamp_ms: int, first_offset: int
) -> TimestampOffset | None:
    for record in read_records(batch, with_headers=False):
        if record.timestamp_ms >= timestamp_ms and record.offset >= first_offset:
            return TimestampOffset(record.timestamp_ms, record.offset, header.leader_epoch)
    return None
