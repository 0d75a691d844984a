"""The part of a partition's log that appends batches and rolls segments.

A batch is checked in full before any state changes, and is in the kernel's hands before `append` returns.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader, Buffer, WritableBuffer, read_header
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.markers import Marker, build_marker
from kbroker_protocol.validation import CheckedBatch, validate_batch
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.log.durability import Durability
from kbroker_storage.log.readable_log import ReadableLog
from kbroker_storage.log.rolling import RollLimits, roll_limits
from kbroker_storage.log_config import LogConfig
from kbroker_storage.producers.snapshots import take_snapshot
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.log_folder import LogFolder
from kbroker_storage.segments.segment import Segment

# The base offset, length and leader epoch, which lie outside the checksum.
_place = struct.Struct(">qii").pack_into


class AppendResult(msgspec.Struct, gc=False):
    base_offset: int
    log_append_time_ms: int
    duplicate: bool


class WritableLog(ReadableLog):
    def __init__(
        self,
        open_files: OpenFiles,
        folder: str,
        config: LogConfig,
        contents: LogContents,
        now_ms: int,
        parents: Sequence[str],
    ) -> None:
        super().__init__(LogFolder(open_files.filesystem, folder), contents)
        self.durability = Durability(self.files, contents, self.epochs, parents)
        self._open_files = open_files
        self._config = config
        self._active = contents.segments[-1]
        self._active_since_ms = now_ms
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
    def unsynced_messages(self) -> int:
        return self.log_end_offset - self.durability.recovery_point

    @property
    def has_unsynced_segments(self) -> bool:
        """Whether a segment has rolled since the last sync. Until one succeeds, a crash means checking it again."""
        return self.durability.pending_snapshot is not None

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

    def new_segment(self, base_offset: int, tag: str = "") -> Segment:
        return Segment(self._open_files, self.folder, base_offset, self._config.index_interval_bytes, tag=tag)

    def _store(self, header: BatchHeader, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> int:
        base_offset = header.base_offset = self.log_end_offset
        header.leader_epoch = leader_epoch
        _place(batch, 0, base_offset, header.length, leader_epoch)
        self._write(header, batch, now_ms)
        return base_offset

    def _write(self, header: BatchHeader, batch: Buffer, now_ms: int) -> None:
        last_offset, timestamp_ms = header.base_offset + header.last_offset_delta, header.max_timestamp_ms
        try:
            limits = self._limits or self._prepare_active(header)
            if self._active.size_bytes and (
                self._active.size_bytes + len(batch) > limits.size_bytes
                or timestamp_ms > limits.timestamp_ms
                or now_ms > limits.clock_ms
                or last_offset > limits.last_offset
            ):
                self._roll(now_ms)
                limits = self._prepare_active(header)
            indexed = self._active.append(batch, last_offset, timestamp_ms)
        except OSError as error:
            self._undo_write()
            raise self._storage_error("write to", error) from error
        if indexed:
            indexes = self._active.indexes
            if indexes.is_full(self._config.segment_index_bytes):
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
