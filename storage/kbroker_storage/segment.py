"""One `.log` file with its indexes.

The first `size_bytes` of the file are whole batches. The indexes are loaded when first needed, and rebuilt whenever
they turn out to disagree with the log.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from kbroker_protocol.batch import LOG_OVERHEAD_BYTES, NO_TIMESTAMP, BatchHeader, Buffer
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.indexes import OFFSET, POSITION, TIMESTAMP, SegmentIndexes, StaleIndex
from kbroker_storage.log_file import walk_headers
from kbroker_storage.open_files import File, OpenFiles
from kbroker_storage.transaction_index import Abort, TransactionIndex

logger = logging.getLogger("kbroker.storage")

# Indexes hold offsets and positions in 32 bits.
MAX_RELATIVE = 2**31 - 1
INDEX_SUFFIXES = (".index", ".timeindex", ".txnindex")
_OFFSET_DIGITS = 20

Headers = Iterator[tuple[int, BatchHeader]]


def path_stem(folder: str, offset: int) -> str:
    return f"{folder}/{offset:0{_OFFSET_DIGITS}d}"


def offsets_named(names: list[str], suffix: str) -> list[int]:
    """The offsets, in order, of those files in `names` that are an offset followed by `suffix`."""
    stems = (name.removesuffix(suffix) for name in names if name.endswith(suffix))
    return sorted(int(stem) for stem in stems if len(stem) == _OFFSET_DIGITS and stem.isdecimal())


class Unchecked(NamedTuple):
    """Whole batches between two positions that this process has not yet seen."""

    start: int
    stop: int
    # The offset that follows the batch before them, if that is known.
    first_offset: int | None


class Segment:
    __slots__ = (
        "_indexes",
        "_open_files",
        "_stem",
        "aborts",
        "base_offset",
        "file",
        "index_interval_bytes",
        "is_damaged",
        "size_bytes",
        "unchecked",
    )

    def __init__(
        self, open_files: OpenFiles, folder: str, base_offset: int, index_interval_bytes: int, *, tag: str = ""
    ) -> None:
        """A `tag` goes into its files' names, after the offset, and keeps them from being taken for the log's."""
        self.base_offset = base_offset
        self.index_interval_bytes = index_interval_bytes
        self.size_bytes = 0
        self.unchecked: list[Unchecked] = []
        self.aborts: TransactionIndex | None = None
        self._open_files = open_files
        self._stem = path_stem(folder, base_offset) + tag
        self._indexes: SegmentIndexes | None = None
        self.is_damaged = False
        self.file = File(open_files, f"{self._stem}.log")

    @property
    def index_paths(self) -> list[str]:
        paths = [f"{self._stem}.index", f"{self._stem}.timeindex"]
        return [*paths, self.aborts.file.path] if self.aborts else paths

    @property
    def aborts_path(self) -> str:
        return f"{self._stem}.txnindex"

    @property
    def abort_bytes(self) -> int:
        return self.aborts.size_bytes if self.aborts else 0

    @property
    def indexes(self) -> SegmentIndexes:
        if self._indexes is not None:
            return self._indexes
        if not self.size_bytes:
            return self.reset_indexes()
        try:
            return self._load_indexes()
        except StaleIndex as fault:
            return self._rebuild_indexes(fault)

    def adopt_files(self, *, has_aborts: bool) -> None:
        """Takes what is on the disk as its own, without reading it."""
        self.size_bytes = self.file.size()
        self.unchecked = [Unchecked(0, self.size_bytes, self.base_offset)] if self.size_bytes else []
        if has_aborts:
            self.aborts = self._transaction_index(self._open_files.filesystem.size(self.aborts_path))

    def adopt_draft(self, draft: "Segment") -> None:
        """The same, for files that this process wrote under another name."""
        self.size_bytes = draft.size_bytes
        self.aborts = self._transaction_index(draft.abort_bytes) if draft.aborts else None

    def append(self, batch: Buffer, last_offset: int, max_timestamp_ms: int) -> bool:
        """Returns whether the indexes grew. After an OSError, `trim` must succeed before anything else is appended."""
        indexes = self._indexes or self.indexes
        position = self.size_bytes
        self.file.write(position, batch)
        self.size_bytes = position + len(batch)
        return indexes.note_batch(last_offset - self.base_offset, position, max_timestamp_ms, self.index_interval_bytes)

    def note_abort(self, abort: Abort) -> None:
        self.aborts = self.aborts or self._transaction_index(0)
        self.aborts.append(abort)

    def trim(self) -> None:
        """Drops whatever lies beyond the whole batches."""
        self.file.truncate(self.size_bytes)

    def first_header(self) -> BatchHeader:
        return next(walk_headers(self.file, 0, self.size_bytes))[1]

    def newest_ms(self) -> int:
        """Its largest timestamp. If it has none, or damage may hide one, the file's own time stands in."""
        timestamp_ms = self.indexes.max_timestamp_ms
        if timestamp_ms == NO_TIMESTAMP or self.is_damaged:
            return max(timestamp_ms, self._open_files.filesystem.modified_ms(self.file.path))
        return timestamp_ms

    def find_offset(self, offset: int) -> tuple[int, BatchHeader] | None:
        """The batch that holds `offset`, or the next one after a gap, with its position."""
        return self._first_reaching(self._headers_from(OFFSET, offset - self.base_offset), offset)

    def find_boundary(self, limit: int) -> tuple[int, int]:
        """The position and base offset of the batch that holds the byte at `limit`."""
        for position, header in self._headers_from(POSITION, limit):
            if position + header.length + LOG_OVERHEAD_BYTES > limit:
                return position, header.base_offset
        raise DamagedSegment(self.file.path, limit)

    def headers_reaching_time(self, timestamp_ms: int) -> Headers:
        """The batches that have a record stamped at or after `timestamp_ms`."""
        if not self.size_bytes or self.indexes.max_timestamp_ms < timestamp_ms:
            return iter(())
        try:
            position = self._position_by_time(self.indexes, timestamp_ms)
        except StaleIndex as fault:
            position = self._position_by_time(self._rebuild_indexes(fault), timestamp_ms)
        headers = walk_headers(self.file, position, self.size_bytes)
        return (found for found in headers if found[1].max_timestamp_ms >= timestamp_ms)

    def reset_indexes(self) -> SegmentIndexes:
        self._drop_indexes()
        indexes = SegmentIndexes(self._open_files, self._stem)
        indexes.create()
        self._indexes = indexes
        return indexes

    def complete_indexes(self, *, load: bool = False) -> None:
        """Writes out the entries that are in memory. With `load`, indexes that nothing has used yet are checked."""
        if load or self._indexes is not None:
            self.indexes.complete()
        if self.aborts:
            self.aborts.flush()

    def relocate(self, folder: str) -> None:
        self._stem = path_stem(folder, self.base_offset)
        self.file.relocate(folder)
        if self.aborts:
            self.aborts.file.relocate(folder)
        if self._indexes is not None:
            self._indexes.offsets.file.relocate(folder)
            self._indexes.times.file.relocate(folder)

    def close(self) -> None:
        """Gives back its descriptors."""
        self.file.close()
        if self._indexes is not None:
            self._indexes.close()
        if self.aborts:
            self.aborts.file.close()

    def _transaction_index(self, stored_bytes: int) -> TransactionIndex:
        return TransactionIndex(File(self._open_files, self.aborts_path), stored_bytes)

    def _drop_indexes(self) -> None:
        if self._indexes is not None:
            self._indexes.close()
        self._indexes = None

    @staticmethod
    def _first_reaching(headers: Headers, offset: int) -> tuple[int, BatchHeader] | None:
        for found in headers:
            if found[1].base_offset + found[1].last_offset_delta >= offset:
                return found
        return None

    def _headers_from(self, column: int, value: int) -> Headers:
        try:
            return self._follow_offset_index(self.indexes, column, value)
        except StaleIndex as fault:
            return self._follow_offset_index(self._rebuild_indexes(fault), column, value)

    def _follow_offset_index(self, indexes: SegmentIndexes, column: int, value: int) -> Headers:
        entry = indexes.offsets.floor(column, value)
        if entry is None:
            return walk_headers(self.file, 0, self.size_bytes)
        if 0 <= entry[POSITION] < self.size_bytes:
            headers = walk_headers(self.file, entry[POSITION], self.size_bytes)
            with suppress(DamagedSegment):
                first = next(headers)
                if first[1].last_offset == self.base_offset + entry[OFFSET]:
                    return chain((first,), headers)
        raise StaleIndex(f"{indexes.offsets.file.path} names a batch that is not there")

    def _position_by_time(self, indexes: SegmentIndexes, timestamp_ms: int) -> int:
        entry = indexes.times.floor(TIMESTAMP, timestamp_ms)
        if entry is None:
            return 0
        indexed_ms, relative_offset = entry
        offset = self.base_offset + relative_offset
        found = self._first_reaching(self._follow_offset_index(indexes, OFFSET, relative_offset), offset)
        if found is None or (found[1].last_offset, found[1].max_timestamp_ms) != (offset, indexed_ms):
            raise StaleIndex(f"{indexes.times.file.path} names a batch that is not there")
        return found[0]

    def _load_indexes(self) -> SegmentIndexes:
        indexes = SegmentIndexes(self._open_files, self._stem)
        try:
            indexes.load()
            self._position_by_time(indexes, indexes.max_timestamp_ms)
            tail = self._follow_offset_index(indexes, POSITION, MAX_RELATIVE)
            # Damage to the log itself is for the read that meets it to report.
            with suppress(DamagedSegment):
                if any(header.max_timestamp_ms > indexes.max_timestamp_ms for _, header in tail):
                    raise StaleIndex(f"{indexes.times.file.path} lacks the segment's largest timestamp")
        except DamagedSegment as error:
            raise StaleIndex(error) from error
        finally:
            indexes.close()
        self._indexes = indexes
        return indexes

    def _rebuild_indexes(self, fault: StaleIndex) -> SegmentIndexes:
        logger.warning("Rebuilding the indexes of a segment: %s", fault)
        indexes = self.reset_indexes()
        try:
            self._index_sound_headers(indexes)
            indexes.complete()
        except OSError:
            self._drop_indexes()
            raise
        return indexes

    def _index_sound_headers(self, indexes: SegmentIndexes) -> None:
        """The batches before any damage can still be served."""
        try:
            for position, header in walk_headers(self.file, 0, self.size_bytes):
                relative_offset = header.last_offset - self.base_offset
                if not 0 <= relative_offset <= MAX_RELATIVE:
                    raise DamagedSegment(self.file.path, position)
                indexes.note_batch(relative_offset, position, header.max_timestamp_ms, self.index_interval_bytes)
        except DamagedSegment as damage:
            logger.error("%s", damage)
            self.is_damaged = True
