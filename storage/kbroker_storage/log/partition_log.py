"""One partition's log: append, roll and sync, on top of what ReadableLog reads.

A batch is checked in full before any state changes, and is in the kernel's hands before `append` returns. Nothing
here waits for the disk but `Sync.run`.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader, Buffer, WritableBuffer, read_header
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import Marker, build_marker
from kbroker_protocol.validation import CheckedBatch, InvalidRecords, validate_batch
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.disk.sync import Sync
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.log.durability import Durability
from kbroker_storage.log.log_reader import TimestampOffset
from kbroker_storage.log.readable_log import ReadableLog
from kbroker_storage.log.rolling import RollLimits, roll_limits
from kbroker_storage.log_config import LogConfig
from kbroker_storage.producers.snapshots import take_snapshot
from kbroker_storage.producers.state import ProducerState
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.recovery.progress import Progress, abort_bytes_of
from kbroker_storage.recovery.survey import CleanStop
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.log_file import LogSlice
from kbroker_storage.segments.log_folder import LogFolder
from kbroker_storage.segments.segment import Segment

__all__ = ["AppendResult", "InvalidRecords", "LogSlice", "PartitionLog", "Sync", "TimestampOffset"]

# The base offset, length and leader epoch, which lie outside the checksum.
_PLACEMENT = struct.Struct(">qii")


class AppendResult(msgspec.Struct, gc=False):
    base_offset: int
    log_append_time_ms: int
    duplicate: bool


class PartitionLog(ReadableLog):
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
        super().__init__(LogFolder(open_files.filesystem, folder), contents)
        self.progress = contents.progress
        """Replace it, and the next sync stores it."""
        if self.log_start_offset > self.progress.log_start_offset:
            self.progress = replace(self.progress, log_start_offset=self.log_start_offset)
        self.rewriting_until_offset = 0
        """Compaction may shorten the transaction indexes below it, so the progress does not give their sizes."""
        self.durability = Durability(self.files, contents, self.epochs, parents)
        self._open_files = open_files
        self._config = config
        self._active = contents.segments[-1]
        self._active_since_ms = now_ms
        self._always_sync_parents = always_sync_parents
        self._is_journal = contents.is_journal
        self._checked_batches = contents.checked_batches
        # None whenever the next append must look at the active segment afresh.
        self._limits: RollLimits | None = None
        self._needs_trim = False
        self._needs_closing_sync = contents.recovery_point < contents.log_end_offset or contents.is_progress_in_doubt

    @property
    def config(self) -> LogConfig:
        return self._config

    @config.setter
    def config(self, config: LogConfig) -> None:
        self._config = config
        self._active.index_interval_bytes = config.index_interval_bytes
        self._limits = None

    @property
    def recovery_point(self) -> int:
        return self.durability.recovery_point

    @property
    def cleaner_offset(self) -> int:
        """The first offset that compaction has yet to see."""
        return max(self.progress.cleaner_offset, self.log_start_offset)

    @property
    def unsynced_messages(self) -> int:
        return self.log_end_offset - self.durability.recovery_point

    @property
    def has_unsynced_segments(self) -> bool:
        """Whether a segment has rolled since the last sync. Until one succeeds, a crash means checking it again."""
        return self.durability.pending_snapshot is not None

    def replay(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Every batch of a journal. Raises DataFolderError."""
        checked, self._checked_batches = self._checked_batches, None
        if checked and checked[-1][0].last_offset + 1 == self.log_end_offset and not self.log_start_offset:
            return iter(checked)
        return self.batches(self.log_start_offset)

    def append(
        self,
        batch: WritableBuffer,
        leader_epoch: int,
        now_ms: int,
        must_start_at_zero: bool = False,
        light_only: bool = False,
        checked: CheckedBatch | None = None,
    ) -> AppendResult:
        """Checks a client's batch and stores it, patching it in place. Raises KafkaError, having stored nothing.

        A producer that the log does not know may begin at any sequence, unless it `must_start_at_zero`.
        If `light_only`, this may raise NeedsTime: then have the batch `checked` elsewhere, and come again.
        """
        config = self._config
        header, batch = checked or validate_batch(batch, config, now_ms, light_only)
        if len(batch) > config.segment_bytes:
            message = f"The batch takes {len(batch)} bytes, and segment.bytes is {config.segment_bytes}."
            raise KafkaError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        if header.producer_id >= 0 and (original := self.producers.check(header, must_start_at_zero)):
            # Kafka reports the timestamp of a duplicate whatever the topic's timestamp type.
            return AppendResult(original.base_offset, original.max_timestamp_ms, True)
        base_offset = self._store(header, batch, leader_epoch, now_ms)
        return AppendResult(base_offset, header.max_timestamp_ms if config.log_append_time else NO_TIMESTAMP, False)

    def append_own(self, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> AppendResult:
        """Stores a batch that the broker built, checking only its producer's epoch. Raises KafkaError."""
        header = read_header(batch)
        if header.producer_id >= 0:
            self.producers.check_epoch(header.producer_id, header.producer_epoch)
        return AppendResult(self._store(header, batch, leader_epoch, now_ms), NO_TIMESTAMP, False)

    def append_marker(
        self, producer_id: int, producer_epoch: int, marker: Marker, leader_epoch: int, now_ms: int
    ) -> AppendResult:
        """Ends the producer's transaction, if it has one here. No epoch is refused: that could leave it open."""
        batch = build_marker(producer_id, producer_epoch, marker, now_ms)
        return AppendResult(self._store(read_header(batch), batch, leader_epoch, now_ms), NO_TIMESTAMP, False)

    def append_replicated(self, header: BatchHeader, batch: Buffer, now_ms: int) -> None:
        """Stores a leader's batch as it is, unchecked, even after a gap. Raises KafkaError, having stored nothing."""
        if header.base_offset != self.log_end_offset:
            self._check_gap(header)
        self._write(header, batch, now_ms)

    def roll(self, now_ms: int) -> None:
        """Starts a new segment, unless the active one is empty. Raises KafkaError(KAFKA_STORAGE_ERROR)."""
        if self._active.size_bytes:
            try:
                self._prepare_to_write()
                self._roll(now_ms)
            except OSError as error:
                raise self._storage_error("write to", error) from error

    def raise_start_offset(self, offset: int) -> None:
        """Hides the records below `offset` at once, and for good after the next sync. Retention frees their room."""
        if offset > self.log_start_offset:
            self.log_start_offset = self.epochs.log_start_offset = offset
            self.progress = replace(self.progress, log_start_offset=offset)

    def forget_producer(self, producer_id: int) -> None:
        del self.producers.by_id[producer_id]
        self._needs_closing_sync = True

    def new_segment(self, base_offset: int, tag: str = "") -> Segment:
        return Segment(self._open_files, self.folder, base_offset, self._config.index_interval_bytes, tag=tag)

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

    def _store(self, header: BatchHeader, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> int:
        base_offset = header.base_offset = self.log_end_offset
        header.leader_epoch = leader_epoch
        _PLACEMENT.pack_into(batch, 0, base_offset, header.length, leader_epoch)
        self._write(header, batch, now_ms)
        return base_offset

    def _write(self, header: BatchHeader, batch: Buffer, now_ms: int) -> None:
        last_offset = header.base_offset + header.last_offset_delta
        try:
            limits = self._limits or self._prepare_active(header)
            if self._active.size_bytes and (
                self._active.size_bytes + len(batch) > limits.size_bytes
                or header.max_timestamp_ms > limits.timestamp_ms
                or now_ms > limits.clock_ms
                or last_offset > limits.last_offset
            ):
                self._roll(now_ms)
                limits = self._prepare_active(header)
            indexed = self._active.append(batch, last_offset, header.max_timestamp_ms)
        except OSError as error:
            self._undo_write()
            raise self._storage_error("write to", error) from error
        if indexed and self._active.indexes.is_full(self._config.segment_index_bytes):
            limits.size_bytes = 0
        self.log_end_offset = last_offset + 1
        if header.leader_epoch > self.epochs.latest:
            self.epochs.begin(header.leader_epoch, header.base_offset)
        if header.producer_id >= 0 and (abort := self.producers.apply(header, batch)):
            self._active.note_abort(abort)

    def _check_gap(self, header: BatchHeader) -> None:
        if header.base_offset < self.log_end_offset:
            message = f"The batch begins at offset {header.base_offset}, and the log ends at {self.log_end_offset}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        if header.last_offset - self.log_end_offset > MAX_RELATIVE:
            message = f"No segment can span the gap from offset {self.log_end_offset} to {header.base_offset}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)

    def _prepare_active(self, incoming: BatchHeader) -> RollLimits:
        self._prepare_to_write()
        self._limits = roll_limits(self._active, self._active_since_ms, incoming, self._config)
        return self._limits

    def _prepare_to_write(self) -> None:
        self.require_open()
        if self._needs_trim:
            self._active.trim()
            self._needs_trim = False
        if self._active.aborts:
            # Now, because nothing may fail once a marker is written.
            self._active.aborts.load()
        self._needs_closing_sync = True

    def _roll(self, now_ms: int) -> None:
        # If this fails, the sync that the roll calls for tries again.
        with suppress(OSError):
            self._active.complete_indexes()
        segment = self.new_segment(self.log_end_offset)
        segment.file.create()
        self._active.close()
        self.durability.pending_snapshot = take_snapshot(self.producers, self.log_end_offset)
        self.segments.append(segment)
        self._active = segment
        self._active_since_ms = now_ms
        self._limits = None
        self._last_fault = ""  # a disk that fills again next week is news

    def _undo_write(self) -> None:
        self._limits = None
        try:
            self._active.trim()
        except OSError:
            self._needs_trim = True

    def _storage_error(self, action: str, error: OSError) -> KafkaError:
        if isinstance(error, DamagedSegment) and error.path == self._active.file.path:
            self._active.is_damaged = True
            self._limits = None
        return super()._storage_error(action, error)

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
