"""A segment's two sparse indexes, in Kafka's layouts.

Indexes are disposable: the log is the truth, and whoever follows an entry checks it against the batch that it names.
Only the newest entries are in memory; the others are searched where they lie.
"""

import struct
from bisect import bisect_right
from contextlib import suppress

from kbroker_protocol.batch import NO_TIMESTAMP, Buffer
from kbroker_storage.disk.open_files import File, OpenFiles

# A batch's last offset, relative to the segment's base; and where the batch begins.
_OFFSET_ENTRY = struct.Struct(">ii")
# The largest timestamp so far; and the relative last offset of the first batch that has it.
_TIME_ENTRY = struct.Struct(">qi")
_OFFSET_ENTRY_BYTES, _TIME_ENTRY_BYTES = _OFFSET_ENTRY.size, _TIME_ENTRY.size
_BUFFERED_ENTRIES = 128
_ENTRIES_PER_READ = 1024  # a search reads its last few thousand bytes at once

# Entries hold offsets and positions in 32 bits.
MAX_RELATIVE = 2**31 - 1
OFFSET, POSITION = 0, 1
TIMESTAMP, _TIMESTAMP_OFFSET = 0, 1


class StaleIndex(OSError):
    """An index disagrees with its log, and must be rebuilt."""


class Index:
    """A file of pairs that rise in both columns."""

    __slots__ = ("_buffer", "_entry", "_stored_count", "count", "file")

    def __init__(self, file: File, entry: struct.Struct) -> None:
        self.file = file
        self.count = 0
        self._entry = entry
        self._stored_count = 0
        self._buffer = bytearray()

    def load(self) -> None:
        self.count, torn_bytes = divmod(self.file.size(), self._entry.size)
        self._stored_count = self.count
        if torn_bytes:
            raise StaleIndex(f"{self.file.path} ends in part of an entry")

    def append(self, first: int, second: int) -> None:
        """Never fails: what cannot be written stays in the buffer, for `flush` to report."""
        self._buffer += self._entry.pack(first, second)
        self.count += 1
        if self.count % _BUFFERED_ENTRIES == 0:
            with suppress(OSError):
                self.flush()

    def flush(self) -> None:
        if self._buffer:
            self.file.write(self._stored_count * self._entry.size, bytes(self._buffer))
            self._stored_count = self.count
            self._buffer.clear()

    def cut(self, count: int) -> None:
        self.flush()
        self.file.truncate(count * self._entry.size)
        self.count = self._stored_count = count

    def entry(self, number: int) -> tuple[int, int]:
        if number >= self._stored_count:
            return self._entry.unpack_from(self._buffer, (number - self._stored_count) * self._entry.size)
        return self._entry.unpack(self._read(number, 1))

    def floor(self, column: int, value: int) -> tuple[int, int] | None:
        """The last entry whose `column` is at most `value`."""
        count = self.count_up_to(column, value)
        return self.entry(count - 1) if count else None

    def count_up_to(self, column: int, value: int) -> int:
        low, high = 0, self._stored_count
        if self._buffer and self.entry(high)[column] <= value:
            return high + self._count_in(self._buffer, column, value)
        while high - low > _ENTRIES_PER_READ:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.entry(middle)[column] <= value else (low, middle)
        return low + self._count_in(self._read(low, high - low), column, value) if high > low else low

    def _count_in(self, entries: Buffer, column: int, value: int) -> int:
        unpack, positions = self._entry.unpack_from, range(0, len(entries), self._entry.size)
        return bisect_right(positions, value, key=lambda position: unpack(entries, position)[column])

    def _read(self, number: int, count: int) -> bytes:
        size = self._entry.size
        try:
            entries = self.file.read(number * size, count * size)
        except FileNotFoundError:
            entries = b""
        if len(entries) < count * size:
            raise StaleIndex(f"{self.file.path} has lost entries")
        return entries


class SegmentIndexes:
    """Both indexes, and the largest timestamp, which the time index ends with once it is completed."""

    __slots__ = (
        "_indexed_position",
        "_indexed_timestamp_ms",
        "max_timestamp_ms",
        "max_timestamp_offset",
        "offsets",
        "times",
    )

    def __init__(self, open_files: OpenFiles, path_stem: str) -> None:
        self.offsets = Index(File(open_files, f"{path_stem}.index"), _OFFSET_ENTRY)
        self.times = Index(File(open_files, f"{path_stem}.timeindex"), _TIME_ENTRY)
        self.max_timestamp_ms = NO_TIMESTAMP
        self.max_timestamp_offset = 0
        self._indexed_timestamp_ms = NO_TIMESTAMP
        self._indexed_position = 0

    def create(self) -> None:
        for index in (self.offsets, self.times):
            index.file.create()
            index.file.close()

    def load(self) -> None:
        try:
            self.offsets.load()
            self.times.load()
        except FileNotFoundError as error:
            raise StaleIndex(f"{error.filename} is missing") from error
        self._resume()

    def cut(self, size_bytes: int, relative_end_offset: int) -> int:
        """Drops the entries of the batches that are cut off. Returns the position from which to note the rest again."""
        self.offsets.cut(self.offsets.count_up_to(POSITION, size_bytes - 1))
        self.times.cut(self.times.count_up_to(_TIMESTAMP_OFFSET, relative_end_offset - 1))
        self.max_timestamp_ms = self._indexed_timestamp_ms = NO_TIMESTAMP
        self.max_timestamp_offset = self._indexed_position = 0
        self._resume()
        return self._indexed_position

    def _resume(self) -> None:
        if self.offsets.count:
            self._indexed_position = self.offsets.entry(self.offsets.count - 1)[POSITION]
        if self.times.count:
            self.max_timestamp_ms, self.max_timestamp_offset = self.times.entry(self.times.count - 1)
            self._indexed_timestamp_ms = self.max_timestamp_ms

    def note_batch(self, relative_offset: int, position: int, max_timestamp_ms: int, interval_bytes: int) -> bool:
        """Takes in the segment's next batch. Returns whether that made an entry."""
        if max_timestamp_ms > self.max_timestamp_ms:
            self.max_timestamp_ms = max_timestamp_ms
            self.max_timestamp_offset = relative_offset
        if position - self._indexed_position <= interval_bytes:
            return False
        self._indexed_position = position
        self.offsets.append(relative_offset, position)
        self._index_max_timestamp()
        return True

    def is_full(self, max_bytes: int) -> bool:
        if (self.offsets.count + 1) * _OFFSET_ENTRY_BYTES > max_bytes:
            return True
        # The time index keeps room for the entry that completes it.
        return (self.times.count + 2) * _TIME_ENTRY_BYTES > max_bytes

    def complete(self) -> None:
        """Writes out all that `load` needs."""
        self._index_max_timestamp()
        self.offsets.flush()
        self.times.flush()

    def close(self) -> None:
        self.offsets.file.close()
        self.times.file.close()

    def _index_max_timestamp(self) -> None:
        if self.max_timestamp_ms > self._indexed_timestamp_ms:
            self._indexed_timestamp_ms = self.max_timestamp_ms
            self.times.append(self.max_timestamp_ms, self.max_timestamp_offset)
