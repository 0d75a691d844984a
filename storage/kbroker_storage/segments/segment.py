"""One `.log` file with its indexes.

The first `size_bytes` of the file are whole batches. The indexes are loaded when first needed, and rebuilt whenever
they turn out to disagree with the log. A rebuild goes a few batches at a time. Until it ends, appends go on and
look-ups raise Rebuilding.
"""

import logging
from itertools import islice
from typing import NamedTuple

from kbroker_protocol.batch import LOG_OVERHEAD_BYTES, NO_TIMESTAMP, BatchHeader, Buffer
from kbroker_storage.disk.open_files import File, OpenFiles
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.segments.file_names import path_stem
from kbroker_storage.segments.index_search import Headers, IndexSearch, first_reaching
from kbroker_storage.segments.indexes import MAX_RELATIVE, OFFSET, POSITION, SegmentIndexes, StaleIndex
from kbroker_storage.segments.log_file import walk_headers
from kbroker_storage.segments.transaction_index import Abort, TransactionIndex

logger = logging.getLogger("kbroker.storage")

_BATCHES_AT_ONCE = 256


class Unchecked(NamedTuple):
    """Whole batches between two positions that this process has not yet seen."""

    start: int
    stop: int
    # The offset that follows the batch before them, if that is known.
    first_offset: int | None


class Rebuilding(OSError):
    """Call the segment's `continue_rebuild` until it is done, and ask again."""

    def __init__(self, segment: "Segment") -> None:
        super().__init__(f"the indexes of {segment.file.path} are being rebuilt")
        self.segment = segment


class Segment:
    __slots__ = (
        "_indexes",
        "_open_files",
        "_rebuilt_bytes",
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
        self._rebuilt_bytes: int | None = None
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
    def is_rebuilding(self) -> bool:
        return self._rebuilt_bytes is not None

    @property
    def indexes(self) -> SegmentIndexes:
        """While they are being rebuilt, they cover only the first batches."""
        if self._indexes is not None:
            return self._indexes
        if not self.size_bytes:
            return self.reset_indexes()
        try:
            return self._load_indexes()
        except StaleIndex as fault:
            return self._rebuild_indexes(fault)

    def whole_indexes(self, fault: StaleIndex | None = None) -> SegmentIndexes:
        """With a `fault`, they are rebuilt first. Raises Rebuilding."""
        indexes = self._rebuild_indexes(fault) if fault else self.indexes
        if self._rebuilt_bytes is not None:
            raise Rebuilding(self)
        return indexes

    def continue_rebuild(self) -> None:
        """Indexes a few more batches, if a rebuild is under way."""
        if self._indexes is None or self._rebuilt_bytes is None:
            return
        try:
            self._rebuilt_bytes = self._index_sound_headers(self._indexes, self._rebuilt_bytes)
            if self._rebuilt_bytes is None:
                self._indexes.complete()
        except OSError:
            self._drop_indexes()
            raise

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
        indexes = self.indexes if self._indexes is None else self._indexes
        position = self.size_bytes
        self.file.write(position, batch)
        self.size_bytes = position + len(batch)
        if self._rebuilt_bytes is not None:
            return False  # the rebuild will come to it
        return indexes.note_batch(last_offset - self.base_offset, position, max_timestamp_ms, self.index_interval_bytes)

    def note_abort(self, abort: Abort) -> None:
        self.aborts = self.aborts or self._transaction_index(0)
        self.aborts.append(abort)

    def trim(self) -> None:
        """Drops whatever lies beyond the whole batches."""
        self.file.truncate(self.size_bytes)

    def end_below(self, offset: int) -> tuple[int, int]:
        """The position and offset at which the batches end that lie wholly below `offset`. Raises Rebuilding."""
        found = self.find_offset(offset) if self.size_bytes else None
        position = found[0] if found else self.size_bytes
        if not position:
            return 0, self.base_offset
        _, last = next(walk_headers(self.file, self.find_boundary(position - 1)[0], position))
        return position, last.last_offset + 1

    def cut(self, size_bytes: int, end_offset: int) -> None:
        """Ends the segment at a place that `end_below` gave."""
        self.size_bytes = size_bytes
        self.trim()
        self.unchecked = [
            span._replace(stop=min(span.stop, size_bytes)) for span in self.unchecked if span.start < size_bytes
        ]
        if self.aborts:
            self.aborts.cut(end_offset)
        if self._indexes is None or self.is_rebuilding or not size_bytes:
            self.reset_indexes()
            self._rebuilt_bytes = 0 if size_bytes else None
        else:
            self._rebuilt_bytes = self._indexes.cut(size_bytes, end_offset - self.base_offset)
        self.continue_rebuild()

    def first_header(self) -> BatchHeader:
        return next(walk_headers(self.file, 0, self.size_bytes))[1]

    def newest_ms(self) -> int:
        """Its largest timestamp. If it has none, or damage may hide one, the file's own time stands in."""
        timestamp_ms = self.whole_indexes().max_timestamp_ms
        if timestamp_ms == NO_TIMESTAMP or self.is_damaged:
            return max(timestamp_ms, self._open_files.filesystem.modified_ms(self.file.path))
        return timestamp_ms

    def find_offset(self, offset: int) -> tuple[int, BatchHeader] | None:
        """The batch that holds `offset`, or the next one after a gap, with its position."""
        return first_reaching(self._headers_from(OFFSET, offset - self.base_offset), offset)

    def find_boundary(self, limit: int) -> tuple[int, int]:
        """The position and base offset of the batch that holds the byte at `limit`."""
        for position, header in self._headers_from(POSITION, limit):
            if position + header.length + LOG_OVERHEAD_BYTES > limit:
                return position, header.base_offset
        raise DamagedSegment(self.file.path, limit)

    def headers_reaching_time(self, timestamp_ms: int, first_offset: int) -> Headers:
        """The batches from `first_offset` on that have a record stamped at or after `timestamp_ms`."""
        if not self.size_bytes or self.whole_indexes().max_timestamp_ms < timestamp_ms:
            return iter(())
        try:
            position = self._search(self.whole_indexes()).position_by_time(timestamp_ms)
        except StaleIndex as fault:
            position = self._search(self.whole_indexes(fault)).position_by_time(timestamp_ms)
        if first_offset > self.base_offset:
            first = self.find_offset(first_offset)
            position = max(position, first[0]) if first else self.size_bytes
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
        self._indexes = self._rebuilt_bytes = None

    def _search(self, indexes: SegmentIndexes) -> IndexSearch:
        return IndexSearch(indexes, self.file, self.base_offset, self.size_bytes)

    def _headers_from(self, column: int, value: int) -> Headers:
        try:
            return self._search(self.whole_indexes()).headers_from(column, value)
        except StaleIndex as fault:
            return self._search(self.whole_indexes(fault)).headers_from(column, value)

    def _load_indexes(self) -> SegmentIndexes:
        indexes = SegmentIndexes(self._open_files, self._stem)
        try:
            indexes.load()
            self._search(indexes).check_last_entries(self.index_interval_bytes)
        except DamagedSegment as error:
            raise StaleIndex(error) from error
        finally:
            indexes.close()
        self._indexes = indexes
        return indexes

    def _rebuild_indexes(self, fault: StaleIndex) -> SegmentIndexes:
        logger.warning("Rebuilding the indexes of a segment: %s", fault)
        indexes = self.reset_indexes()
        self._rebuilt_bytes = 0
        self.continue_rebuild()
        return indexes

    def _index_sound_headers(self, indexes: SegmentIndexes, start: int) -> int | None:
        """Returns where to go on, or None at the end. The batches before any damage can still be served."""
        stop = start
        try:
            for position, header in islice(walk_headers(self.file, start, self.size_bytes), _BATCHES_AT_ONCE):
                relative_offset = header.last_offset - self.base_offset
                if not 0 <= relative_offset <= MAX_RELATIVE:
                    raise DamagedSegment(self.file.path, position)
                indexes.note_batch(relative_offset, position, header.max_timestamp_ms, self.index_interval_bytes)
                stop = position + header.size_bytes
        except DamagedSegment as damage:
            logger.error("%s", damage)
            self.is_damaged = True
            return None
        return stop if stop < self.size_bytes else None
