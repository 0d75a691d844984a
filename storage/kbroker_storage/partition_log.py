"""One partition's log: append, roll, read and sync.

A batch is checked in full before any state changes, and is in the kernel's hands before `append` returns. Nothing
here waits for the disk but `Sync.run`.
"""

import logging
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader, WritableBuffer, read_header
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.validation import InvalidRecords, validate_batch
from kbroker_storage.durability import Durability
from kbroker_storage.errors import DataFolderError
from kbroker_storage.log_config import LogConfig
from kbroker_storage.log_file import LogSlice, walk_headers
from kbroker_storage.log_reader import LogReader, TimestampOffset
from kbroker_storage.open_files import OpenFiles
from kbroker_storage.recovery import CleanStop, LogContents, Snapshot
from kbroker_storage.segment import MAX_RELATIVE, Segment
from kbroker_storage.sync import Sync

__all__ = ["AppendResult", "InvalidRecords", "LogSlice", "PartitionLog", "Sync", "TimestampOffset"]

logger = logging.getLogger("kbroker.storage")

# The base offset, length and leader epoch, which lie outside the checksum.
_PLACEMENT = struct.Struct(">qii")


class AppendResult(msgspec.Struct, gc=False):
    base_offset: int
    log_append_time_ms: int
    duplicate: bool


class _RollLimits(msgspec.Struct, gc=False):
    """A batch that would pass any of these goes into a new segment."""

    size_bytes: int
    last_offset: int
    # As in Kafka, age is measured between the records' own timestamps, and by the clock only if they have none.
    timestamp_ms: float
    clock_ms: float


class PartitionLog:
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
        self.folder = folder
        self.log_start_offset = contents.segments[0].base_offset
        self.log_end_offset = contents.log_end_offset
        self._open_files = open_files
        self._config = config
        self._segments = contents.segments
        self._active = contents.segments[-1]
        self._active_since_ms = now_ms
        self._producers = contents.producers
        self._reader = LogReader(self._segments)
        self._durability = Durability(open_files.filesystem, folder, contents, parents)
        self._always_sync_parents = always_sync_parents
        # None whenever the next append must look at the active segment afresh.
        self._limits: _RollLimits | None = None
        self._needs_trim = False
        self._needs_closing_sync = contents.recovery_point < contents.log_end_offset
        self._last_fault = ""

    @property
    def config(self) -> LogConfig:
        return self._config

    @config.setter
    def config(self, config: LogConfig) -> None:
        self._config = config
        self._active.index_interval_bytes = config.index_interval_bytes
        self._limits = None

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self._segments)

    @property
    def unsynced_messages(self) -> int:
        return self.log_end_offset - self._durability.recovery_point

    @property
    def has_unsynced_segments(self) -> bool:
        """Whether a segment has rolled since the last sync. Until one succeeds, a crash means checking it again."""
        return self._durability.pending_snapshot is not None

    def append(self, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> AppendResult:
        """Checks a client's batch and stores it, patching it in place. Raises KafkaError, having stored nothing."""
        config = self._config
        header, batch = validate_batch(batch, config, now_ms)
        if len(batch) > config.segment_bytes:
            message = f"The batch takes {len(batch)} bytes, and segment.bytes is {config.segment_bytes}."
            raise KafkaError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        if header.producer_id >= 0 and (original := self._producers.check(header)):
            # Kafka reports the timestamp of a duplicate whatever the topic's timestamp type.
            return AppendResult(original.base_offset, original.max_timestamp_ms, True)
        base_offset = self._store(header, batch, leader_epoch, now_ms)
        return AppendResult(base_offset, now_ms if config.log_append_time else NO_TIMESTAMP, False)

    def append_own(self, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> AppendResult:
        """Stores a batch that the broker built, unchecked. Raises KafkaError(KAFKA_STORAGE_ERROR)."""
        return AppendResult(self._store(read_header(batch), batch, leader_epoch, now_ms), NO_TIMESTAMP, False)

    def read(self, offset: int, max_bytes: int, *, at_least_one: bool, end_offset: int) -> LogSlice | None:
        """Whole batches of one segment, from the one that holds `offset`, and below `end_offset`."""
        if not self.log_start_offset <= offset <= self.log_end_offset:
            message = f"Offset {offset} is outside the log's range, {self.log_start_offset} to {self.log_end_offset}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        if offset >= end_offset or offset == self.log_end_offset:
            return None
        self._require_open()
        try:
            return self._reader.read(offset, max_bytes, at_least_one, end_offset, self.log_end_offset)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def bytes_after(self, offset: int) -> int:
        """The size of the batches from the one that holds `offset` to the end of the log."""
        if offset >= self.log_end_offset:
            return 0
        try:
            return self._reader.bytes_after(offset)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def batches(self, start_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """For replay at start-up: every batch from the one that holds `start_offset`. Raises DataFolderError."""
        try:
            yield from self._reader.batches(start_offset)
        except OSError as error:
            raise DataFolderError(f"cannot read {self.folder}: {error}; restore it from a copy") from error

    def offset_for_time(self, timestamp_ms: int) -> TimestampOffset | None:
        """The first record, in offset order, that is stamped at or after `timestamp_ms`."""
        try:
            return self._reader.offset_for_time(timestamp_ms, self.log_start_offset)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def offset_of_max_timestamp(self) -> TimestampOffset | None:
        """The first record that has the log's largest timestamp."""
        try:
            timestamp_ms = self._reader.max_timestamp_ms()
        except OSError as error:
            raise self._storage_error("read", error) from error
        return None if timestamp_ms == NO_TIMESTAMP else self.offset_for_time(timestamp_ms)

    def begin_sync(self) -> Sync:
        return self._begin_sync(closing=False)

    def begin_closing_sync(self) -> Sync | None:
        """The first step of a clean stop. None if the log has not changed since the last one."""
        return self._begin_sync(closing=True) if self._needs_closing_sync else None

    def record_clean_stop(self) -> CleanStop | None:
        """The second step. None if the next start must check the log after all. Raises OSError."""
        if self._durability.has_failed:
            return None
        has_producers = bool(self._producers.producers)
        if has_producers and self._needs_closing_sync:
            self._durability.write_snapshot(self._snapshot(), self._segments)
        return CleanStop(self.log_end_offset, self._active.base_offset, self._active.size_bytes, has_producers)

    def close(self) -> None:
        """Gives back its descriptors. Appends and reads fail from now on, as another log may take this folder."""
        self._durability.is_closed = True
        self._limits = None
        for segment in self._segments:
            segment.close()

    def _require_open(self) -> None:
        if self._durability.is_closed:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The partition's log is closed.")

    def _store(self, header: BatchHeader, batch: WritableBuffer, leader_epoch: int, now_ms: int) -> int:
        base_offset = self.log_end_offset
        last_offset = base_offset + header.last_offset_delta
        _PLACEMENT.pack_into(batch, 0, base_offset, header.length, leader_epoch)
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
        if header.producer_id >= 0:
            header.base_offset = base_offset
            self._producers.apply(header)
        return base_offset

    def _prepare_active(self, incoming: BatchHeader) -> _RollLimits:
        self._require_open()
        active, config = self._active, self._config
        if self._needs_trim:
            active.trim()
            self._needs_trim = False
        first = next(walk_headers(active.file, 0, active.size_bytes))[1] if active.size_bytes else incoming
        age_ms = config.segment_ms - self._jitter_ms()
        is_full = active.size_bytes and active.indexes.is_full(config.segment_index_bytes)
        is_stamped = first.max_timestamp_ms >= 0
        self._limits = _RollLimits(
            size_bytes=0 if is_full else min(config.segment_bytes, MAX_RELATIVE),
            last_offset=active.base_offset + MAX_RELATIVE,
            timestamp_ms=first.max_timestamp_ms + age_ms if is_stamped else float("inf"),
            clock_ms=float("inf") if is_stamped else self._active_since_ms + age_ms,
        )
        self._needs_closing_sync = True
        return self._limits

    def _jitter_ms(self) -> int:
        """It need only differ between segments, so a hash of the path serves, with no source of randomness."""
        limit_ms = min(self._config.segment_jitter_ms, self._config.segment_ms)
        return zlib.crc32(os.fsencode(self._active.file.path)) % limit_ms if limit_ms > 0 else 0

    def _roll(self, now_ms: int) -> None:
        # If this fails, the sync that the roll calls for tries again.
        with suppress(OSError):
            self._active.complete_indexes()
        segment = Segment(self._open_files, self.folder, self.log_end_offset, self._config.index_interval_bytes)
        segment.file.create()
        self._active.close()
        self._durability.pending_snapshot = self._snapshot()
        self._segments.append(segment)
        self._active = segment
        self._active_since_ms = now_ms

    def _undo_write(self) -> None:
        self._limits = None
        try:
            self._active.trim()
        except OSError:
            self._needs_trim = True

    def _snapshot(self) -> Snapshot:
        return Snapshot(self.log_end_offset, self._producers.to_snapshot())

    def _begin_sync(self, *, closing: bool) -> Sync:
        return self._durability.begin(
            self._segments, self.log_end_offset, closing=closing, parents_changed=self._always_sync_parents
        )

    def _storage_error(self, action: str, error: OSError) -> KafkaError:
        message = f"Cannot {action} {self.folder}: {error}"
        # Clients retry many times a second, and a person needs to be told once.
        if message != self._last_fault:
            self._last_fault = message
            logger.error("%s", message)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message)
