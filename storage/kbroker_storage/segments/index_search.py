"""Follows a segment's indexes to its batches. An entry that disagrees with the log raises StaleIndex."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_storage.disk.open_files import File
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.segments.indexes import MAX_RELATIVE, OFFSET, POSITION, TIMESTAMP, SegmentIndexes, StaleIndex
from kbroker_storage.segments.log_file import walk_headers

_MAX_UNINDEXED_BATCHES = 256

Headers = Iterator[tuple[int, BatchHeader]]


def first_reaching(headers: Headers, offset: int) -> tuple[int, BatchHeader] | None:
    for found in headers:
        if found[1].base_offset + found[1].last_offset_delta >= offset:
            return found
    return None


class IndexSearch:
    """For one look-up, during which the segment does not change."""

    __slots__ = ("_base_offset", "_file", "_indexes", "_size_bytes")

    def __init__(self, indexes: SegmentIndexes, file: File, base_offset: int, size_bytes: int) -> None:
        self._indexes = indexes
        self._file = file
        self._base_offset = base_offset
        self._size_bytes = size_bytes

    def headers_from(self, column: int, value: int) -> Headers:
        """The batches from the last offset entry whose `column` is at most `value`."""
        entry = self._indexes.offsets.floor(column, value)
        if entry is None:
            return walk_headers(self._file, 0, self._size_bytes)
        if 0 <= entry[POSITION] < self._size_bytes:
            headers = walk_headers(self._file, entry[POSITION], self._size_bytes)
            with suppress(DamagedSegment):
                first = next(headers)
                if first[1].last_offset == self._base_offset + entry[OFFSET]:
                    return chain((first,), headers)
        raise StaleIndex(f"{self._indexes.offsets.file.path} names a batch that is not there")

    def position_by_time(self, timestamp_ms: int) -> int:
        """No batch before it reaches the time, and the first that does is within one index interval."""
        indexes, times = self._indexes, self._indexes.times
        earlier_count = times.count_up_to(TIMESTAMP, timestamp_ms - 1)
        position = self._position_of(*times.entry(earlier_count - 1)) if earlier_count else 0
        if earlier_count < times.count:
            reached_ms, relative_offset = times.entry(earlier_count)
        else:
            reached_ms, relative_offset = indexes.max_timestamp_ms, indexes.max_timestamp_offset
        if reached_ms == NO_TIMESTAMP or timestamp_ms <= NO_TIMESTAMP:
            return position
        self._position_of(reached_ms, relative_offset)
        # Had the time been reached by the offset entry before that batch, the time index would say so.
        return max(position, next(self.headers_from(OFFSET, relative_offset - 1))[0])

    def check_last_entries(self, interval_bytes: int) -> None:
        """For indexes that were just loaded."""
        indexes = self._indexes
        tail = self.headers_from(POSITION, MAX_RELATIVE)
        # Damage to the log itself is for the read that meets it to report.
        with suppress(DamagedSegment):
            self._check_tail(tail, interval_bytes)
        if indexes.times.count:
            self._position_of(indexes.max_timestamp_ms, indexes.max_timestamp_offset)

    def _position_of(self, indexed_ms: int, relative_offset: int) -> int:
        """Checks an entry of the time index against its batch."""
        offset = self._base_offset + relative_offset
        found = first_reaching(self.headers_from(OFFSET, relative_offset), offset)
        if found is None or (found[1].last_offset, found[1].max_timestamp_ms) != (offset, indexed_ms):
            raise StaleIndex(f"{self._indexes.times.file.path} names a batch that is not there")
        return found[0]

    def _check_tail(self, tail: Headers, interval_bytes: int) -> None:
        """The batches from the last offset entry on. Too many mean that entries are missing, and look-ups are slow."""
        indexes, indexed_position = self._indexes, 0
        for number, (position, header) in enumerate(tail):
            if header.max_timestamp_ms > indexes.max_timestamp_ms:
                raise StaleIndex(f"{indexes.times.file.path} lacks the segment's largest timestamp")
            if not number:
                indexed_position = position
            elif number > _MAX_UNINDEXED_BATCHES and position - indexed_position > interval_bytes:
                raise StaleIndex(f"{indexes.offsets.file.path} ends long before its segment")
