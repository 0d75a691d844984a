"""One partition's log: its progress, its syncs and its closing, on top of what WritableLog appends.

Nothing here waits for the disk but `Sync.run`.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.validation import InvalidRecords
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.disk.sync import Sync
from kbroker_storage.log.log_reader import TimestampOffset
from kbroker_storage.log.writable_log import AppendResult, WritableLog
from kbroker_storage.log_config import LogConfig
from kbroker_storage.producers.snapshots import take_snapshot
from kbroker_storage.producers.state import ProducerState
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.recovery.progress import Progress, abort_bytes_of
from kbroker_storage.recovery.survey import CleanStop
from kbroker_storage.segments.log_file import LogSlice
from kbroker_storage.segments.segment import Segment

__all__ = ["AppendResult", "InvalidRecords", "LogSlice", "PartitionLog", "Sync", "TimestampOffset"]


class PartitionLog(WritableLog):
    def __init__(
        self,
        open_files: OpenFiles,
        folder: str,
        config: LogConfig,
        contents: LogContents,
        now_ms: int,
        *,
        parents: Sequence[str],
        always_sync_parents: bool = False,
    ) -> None:
        """Made by LogManager."""
        super().__init__(open_files, folder, config, contents, now_ms, parents)
        self.progress = contents.progress
        """Replace it, and the next sync stores it."""
        if self.log_start_offset > self.progress.log_start_offset:
            self.progress = replace(self.progress, log_start_offset=self.log_start_offset)
        self.rewriting_until_offset = 0
        """Compaction may shorten the transaction indexes below it, so the progress does not give their sizes."""
        self._always_sync_parents = always_sync_parents
        self._is_journal = contents.is_journal
        self._checked_batches = contents.checked_batches

    @property
    def recovery_point(self) -> int:
        return self.durability.recovery_point

    @property
    def cleaner_offset(self) -> int:
        """The first offset that compaction has yet to see."""
        return max(self.progress.cleaner_offset, self.log_start_offset)

    def replay(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Every batch of a journal. Raises DataFolderError."""
        checked, self._checked_batches = self._checked_batches, None
        if checked and checked[-1][0].last_offset + 1 == self.log_end_offset and not self.log_start_offset:
            return iter(checked)
        return self.batches(self.log_start_offset)

    def raise_start_offset(self, offset: int) -> None:
        """Hides the records below `offset` at once, and for good after the next sync. Retention frees their room."""
        if offset > self.log_start_offset:
            self.log_start_offset = self.epochs.log_start_offset = offset
            self.progress = replace(self.progress, log_start_offset=offset)

    def forget_producer(self, producer_id: int) -> None:
        del self.producers.by_id[producer_id]
        self._needs_closing_sync = True

    def replace_segments(self, old: list[Segment], new: list[Segment]) -> None:
        """Takes a run of inactive segments out of service. Their files are the caller's to remove."""
        first = self.segments.index(old[0])
        self.segments[first : first + len(old)] = new
        self.durability.removal_count += 1
        self.reader.forget_positions()
        for segment in old:
            segment.file.retire()
            segment.close()

    def resume(self, segments: list[Segment], end_offset: int, producers: ProducerState, progress: Progress) -> None:
        """Goes on from what a truncation has left."""
        self.segments[:] = segments
        self.log_start_offset = self.epochs.log_start_offset = progress.log_start_offset
        self.log_end_offset = end_offset
        self.producers = producers
        self.progress = progress
        self.reader.gaps_until_offset = progress.gaps_until_offset
        self.reader.forget_positions()
        self._active = segments[-1]
        self._active.index_interval_bytes = self._config.index_interval_bytes
        self._checked_batches = self._limits = None
        self.rewriting_until_offset = 0
        self._needs_trim = False
        self._needs_closing_sync = True

    def relocate(self, folder: str, parents: Sequence[str]) -> None:
        """Goes on in a folder that has the same files. No sync or chore may be under way."""
        self.files.path = folder
        self.durability.change_parents(parents)
        for segment in self.segments:
            segment.relocate(folder)

    def begin_sync(self) -> Sync:
        return self._begin_sync(closing=False)

    def begin_closing_sync(self) -> Sync | None:
        """The first step of a clean stop. None if the log has not changed since the last one."""
        has_changed = self._needs_closing_sync or self.progress is not self.durability.stored_progress
        return self._begin_sync(closing=True) if has_changed and not self.files.loss else None

    def record_clean_stop(self) -> CleanStop | None:
        """The second step. None if the next start must check the log after all. Raises OSError."""
        if self.durability.has_failed or self.files.loss:
            return None
        has_producers = bool(self.producers.by_id)
        if has_producers and self._needs_closing_sync:
            self.durability.write_closing_snapshot(take_snapshot(self.producers, self.log_end_offset))
        return CleanStop(self.log_end_offset, self._active.base_offset, self._active.size_bytes, has_producers)

    def close(self) -> None:
        """Gives back its descriptors. Appends and reads fail from now on, as another log may take this folder."""
        self.files.close()
        self._limits = None
        for segment in self.segments:
            segment.file.retire()
            segment.close()

    def give_up(self, loss: str) -> None:
        """Closes a log whose files were taken away. Requests get the `loss` as a storage error, and syncs fail."""
        self.files.loss = loss
        self.close()

    def _begin_sync(self, *, closing: bool) -> Sync:
        if closing or self.has_unsynced_segments or self.progress is not self.durability.stored_progress:
            synced = self.segments if closing else self.segments[:-1]
            abort_bytes = abort_bytes_of([each for each in synced if each.base_offset >= self.rewriting_until_offset])
            if abort_bytes != self.progress.abort_bytes:
                self.progress = replace(self.progress, abort_bytes=abort_bytes)
        # A journal notes how far it is synced in a way that outlasts the next start: the metadata log does so always,
        # and the others at a clean stop, which writes that snapshot anyway if there are producers.
        is_marked = self._always_sync_parents or (self._is_journal and closing and not self.producers.by_id)
        mark = take_snapshot(self.producers, self.log_end_offset) if is_marked and self._active.size_bytes else None
        return self.durability.begin(
            self.log_end_offset, self.progress, mark, closing=closing, parents_changed=self._always_sync_parents
        )
