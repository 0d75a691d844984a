"""Looks at a log's folder before anything in it is changed: what it holds, and how much of that is known to be synced.

Nothing here writes. So a start that is refused finds the same files the next time, and is refused again.
"""

from contextlib import suppress

import msgspec

from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.errors import DamagedSegment, DataFolderError
from kbroker_storage.recovery.progress import PROGRESS_NAME, Progress, progress_path, read_progress
from kbroker_storage.recovery.truncation_marks import AFRESH_SUFFIX, CUTTING_NAME
from kbroker_storage.segments.file_names import offsets_named
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.log_file import walk_headers
from kbroker_storage.segments.segment import Segment
from kbroker_storage.segments.segment_swap import has_unfinished_work, segment_tags
from kbroker_storage.segments.verification import GAPS_ANYWHERE

ACCEPT_LOSS_NAME = "kbroker.accept-loss"


class CleanStop(msgspec.Struct, array_like=True, frozen=True):
    """How a log stood when it was synced and closed."""

    log_end_offset: int
    active_base_offset: int
    active_size_bytes: int
    has_producers: bool

    @property
    def is_possible(self) -> bool:
        """Its file has no checksum."""
        offset_count = self.log_end_offset - self.active_base_offset
        return 0 < offset_count <= MAX_RELATIVE + 1 if self.active_size_bytes else offset_count == 0


class Survey:
    """Raises OSError, or DataFolderError if the log's progress cannot be true."""

    def __init__(self, open_files: OpenFiles, folder: str, stop: CleanStop | None, *, is_replicated: bool) -> None:
        self.is_replicated = is_replicated
        self.open_files = open_files
        self.folder = folder
        self.stop = stop if stop and stop.is_possible else None
        self.names = open_files.filesystem.list_folder(folder)
        is_emptied = is_replicated and bool(offsets_named(self.names, AFRESH_SUFFIX))
        self.was_being_truncated = is_emptied or (is_replicated and CUTTING_NAME in self.names)
        self.has_unfinished_work = has_unfinished_work(self.names)
        if is_emptied:  # none of its files will stay
            self.names, self.stop = [], None
        self.segments = self._find_segments()
        """As they will be once every committed swap is finished."""
        self.losses: list[str] = []
        """What would have stopped the start, had the folder's owner not accepted it."""
        self.progress = Progress()
        self.has_lost_progress = False
        if PROGRESS_NAME in self.names:
            self._read_progress()

    def again(self, folder: str | None = None) -> "Survey":
        """After its files have changed, or have come to be in another `folder`."""
        return Survey(self.open_files, folder or self.folder, self.stop, is_replicated=self.is_replicated)

    @property
    def batch_gaps_until_offset(self) -> int:
        """How far there may be gaps within a segment."""
        return GAPS_ANYWHERE if self.is_replicated else self.progress.gaps_until_offset

    @property
    def accepts_loss(self) -> bool:
        return ACCEPT_LOSS_NAME in self.names

    @property
    def is_as_left(self) -> bool:
        """Whether the last segment is the one that a clean stop left, and of that size."""
        if not self.stop or not self.segments:
            return False
        active = self.segments[-1]
        return (active.base_offset, active.size_bytes) == (self.stop.active_base_offset, self.stop.active_size_bytes)

    def synced_offset(self) -> int:
        """All below it has been on the disk: a snapshot, the progress and a clean stop each follow a sync."""
        stopped_at = self.stop.log_end_offset if self.stop else 0
        return max(stopped_at, self.progress.highest_offset, *offsets_named(self.names, ".snapshot"))

    def end_offset(self, enough: int) -> int:
        """Where the log ends, or any offset in it from `enough` on. Raises DamagedSegment."""
        if not self.segments:
            return 0
        active = self.segments[-1]
        end_offset = active.base_offset
        headers = walk_headers(active.file, 0, active.size_bytes)
        try:
            while end_offset < enough and (found := next(headers, None)):
                end_offset = found[1].last_offset + 1
        finally:
            active.close()
        return end_offset

    def refuse(self, fault: str, loss: str) -> None:
        """Returns only if the loss has been accepted."""
        if not self.accepts_loss:
            raise DataFolderError(
                f"{fault}. No file was changed. Restore {self.folder} from a copy; or, to go on without {loss}, "
                f"create the empty file {self.folder}/{ACCEPT_LOSS_NAME} and start again"
            )
        self.losses.append(fault)

    def _find_segments(self) -> list[Segment]:
        """Their index interval is set when the log is opened."""
        segments, names = [], set(self.names)
        tags = segment_tags(self.names) if self.has_unfinished_work else {}
        for base_offset in tags or offsets_named(self.names, ".log"):
            segment = Segment(self.open_files, self.folder, base_offset, 0, tag=tags.get(base_offset, ""))
            segment.adopt_files(has_aborts=segment.aborts_path.rpartition("/")[2] in names)
            segments.append(segment)
        return segments

    def _read_progress(self) -> None:
        try:
            self.progress = read_progress(self.open_files.filesystem, self.folder)
            self._check_progress_against_log()
        except ValueError as error:
            self.refuse(f"{progress_path(self.folder)} is damaged ({error})", "that file")
            self.has_lost_progress = True
            # Compaction may have been anywhere but in the active segment.
            self.progress = Progress(gaps_until_offset=self.segments[-1].base_offset if self.segments else 0)

    def _check_progress_against_log(self) -> None:
        highest_offset = self.progress.highest_offset
        if self.stop and highest_offset > self.stop.log_end_offset:
            self.stop = None  # one of the two is wrong, and the log says which
        if self.is_as_left:
            return
        with suppress(DamagedSegment):  # then the fault is the segment's, and is reported as such
            if (end_offset := self.end_offset(highest_offset)) < highest_offset:
                raise ValueError(f"it names offset {highest_offset}, and the log ends at {end_offset}")
