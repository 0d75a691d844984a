"""Finding things in a partition's segments: by offset, by size and by time. Everything here may raise OSError."""

from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_protocol.records import read_records
from kbroker_storage.log_file import LogSlice, walk_batches, walk_headers
from kbroker_storage.segment import Segment

_MAX_BOOKMARKS = 32
_BASE_OFFSET = attrgetter("base_offset")


class TimestampOffset(msgspec.Struct, frozen=True):
    timestamp_ms: int
    offset: int
    leader_epoch: int


class LogReader:
    def __init__(self, segments: list[Segment]) -> None:
        """`segments` is the log's own list. Whoever removes or replaces one must call `forget_positions`."""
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
        stop, next_offset = segment.size_bytes, log_end_offset
        if segment is not self._segments[-1]:
            next_offset = self._segments[self._number_of(segment.base_offset) + 1].base_offset
        if end_offset < next_offset and (found := segment.find_offset(end_offset)):
            stop, next_offset = found[0], found[1].base_offset
        if stop <= start:
            return None
        if stop - start > max_bytes:
            stop, next_offset = segment.find_boundary(start + max_bytes) if max_bytes > 0 else (start, offset)
            if stop == start:
                if not at_least_one:
                    return None
                _, header = next(walk_headers(segment.file, start, segment.size_bytes))
                stop, next_offset = start + header.size_bytes, header.last_offset + 1
        self._bookmark(next_offset, segment, stop)
        return LogSlice(segment.file, start, stop - start)

    def bytes_after(self, offset: int) -> int:
        place = self._locate(offset)
        if place is None:
            return 0
        segment, position = place
        return sum(later.size_bytes for later in self._segments[self._number_of(segment.base_offset) :]) - position

    def batches(self, offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        place = self._locate(offset)
        if place is None:
            return
        first, position = place
        for segment in self._segments[self._number_of(first.base_offset) :]:
            for _, header, batch in walk_batches(segment.file, position, segment.size_bytes):
                yield header, batch
            position = 0

    def offset_for_time(self, timestamp_ms: int, log_start_offset: int) -> TimestampOffset | None:
        for segment in self._segments:
            for position, found in segment.headers_reaching_time(timestamp_ms):
                _, header, batch = next(walk_batches(segment.file, position, position + found.size_bytes))
                for record in read_records(batch):
                    if record.timestamp_ms >= timestamp_ms and record.offset >= log_start_offset:
                        return TimestampOffset(record.timestamp_ms, record.offset, header.leader_epoch)
        return None

    def max_timestamp_ms(self) -> int:
        filled = (segment for segment in self._segments if segment.size_bytes)
        return max((segment.indexes.max_timestamp_ms for segment in filled), default=NO_TIMESTAMP)

    def _number_of(self, offset: int) -> int:
        return max(0, bisect_right(self._segments, offset, key=_BASE_OFFSET) - 1)

    def _locate(self, offset: int) -> tuple[Segment, int] | None:
        """Where the batch is that holds `offset`, or the next one after a gap."""
        place = self._bookmarks.get(offset)
        if place is not None and place[1] < place[0].size_bytes:
            return place
        for number in range(self._number_of(offset), len(self._segments)):
            segment = self._segments[number]
            if not segment.size_bytes:
                continue
            if offset <= segment.base_offset:
                return segment, 0
            if found := segment.find_offset(offset):
                self._bookmark(offset, segment, found[0])
                return segment, found[0]
        return None

    def _bookmark(self, offset: int, segment: Segment, position: int) -> None:
        if len(self._bookmarks) >= _MAX_BOOKMARKS:
            del self._bookmarks[next(iter(self._bookmarks))]
        self._bookmarks[offset] = segment, position
