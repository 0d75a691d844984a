"""The half of a partition's log that requests read. A fault of the disk becomes KAFKA_STORAGE_ERROR here."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.errors import DataFolderError, IndexesNotReady
from kbroker_storage.log.log_reader import LogReader, Searcher, TimestampOffset
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.segments.leader_epochs import EpochStart, LeaderEpochs
from kbroker_storage.segments.log_file import LogSlice
from kbroker_storage.segments.log_folder import LogFolder
from kbroker_storage.segments.segment import Rebuilding, Segment

logger = logging.getLogger("kbroker.storage")

_ONLY_EPOCH = (EpochStart(0, 0),)


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int


class ReadableLog:
    def __init__(self, files: LogFolder, contents: LogContents) -> None:
        self.log_start_offset = max(contents.segments[0].base_offset, contents.progress.log_start_offset)
        self.log_end_offset = contents.log_end_offset
        self.producers = contents.producers
        self.segments = contents.segments
        self.files = files
        self.reader = LogReader(
            self.segments, contents.progress.gaps_until_offset, is_replicated=contents.is_replicated
        )
        has_one_epoch = contents.log_end_offset and not contents.is_replicated
        self.epochs = LeaderEpochs(_ONLY_EPOCH if has_one_epoch else contents.epoch_starts, self.log_start_offset)
        self.on_rebuilding: Callable[[ReadableLog, Segment], None] = _rebuild_a_little
        """Told of a segment whose indexes a look-up has found unfinished, so that it can finish them."""
        self._last_fault = ""

    @property
    def folder(self) -> str:
        return self.files.path

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self.segments)

    @property
    def stable_offset(self) -> int:
        """The first offset of the oldest open transaction, or else the log end."""
        return max(self.producers.stable_offset(self.log_end_offset), self.log_start_offset)

    def read(self, offset: int, max_bytes: int, *, at_least_one: bool, end_offset: int) -> LogSlice | None:
        """Whole batches of one segment, from the one that holds `offset`, and below `end_offset`."""
        if not self.log_start_offset <= offset <= self.log_end_offset:
            message = f"Offset {offset} is outside the log's range, {self.log_start_offset} to {self.log_end_offset}."
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        if offset >= end_offset or offset == self.log_end_offset:
            return None
        self.require_open()
        try:
            return self.reader.read(offset, max_bytes, at_least_one, end_offset, self.log_end_offset)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def aborted_transactions(self, from_offset: int, until_offset: int) -> list[AbortedTransaction]:
        """Those with any part, or their marker, in the range, even if they began before it."""
        try:
            return [AbortedTransaction(*abort[:2]) for abort in self.reader.aborts(from_offset, until_offset)]
        except OSError as error:
            raise self._storage_error("read", error) from error

    def bytes_after(self, offset: int) -> int:
        """The size of the batches from the one that holds `offset` to the end of the log."""
        if offset >= self.log_end_offset:
            return 0
        try:
            return self.reader.bytes_after(offset)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def batches(self, start_offset: int) -> Iterator[tuple[BatchHeader, memoryview]]:
        """For replay at start-up: every batch from the one that holds `start_offset`. Raises DataFolderError."""
        try:
            yield from self.reader.batches(start_offset, self.log_end_offset)
        except OSError as error:
            raise DataFolderError(f"cannot read {self.folder}: {error}; restore it from a copy") from error

    def offset_for_time(self, timestamp_ms: int, searcher: Searcher | None = None) -> TimestampOffset | None:
        """The first record, in offset order, that is stamped at or after `timestamp_ms`."""
        try:
            return self.reader.offset_for_time(timestamp_ms, self.log_start_offset, searcher)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def offset_of_max_timestamp(self, searcher: Searcher | None = None) -> TimestampOffset | None:
        """The first record that has the log's largest timestamp."""
        try:
            timestamp_ms = self.reader.max_timestamp_ms()
            # As in Kafka, even if DeleteRecords has hidden it.
            return None if timestamp_ms == NO_TIMESTAMP else self.reader.offset_for_time(timestamp_ms, 0, searcher)
        except OSError as error:
            raise self._storage_error("read", error) from error

    def segment_ranges(self) -> list[tuple[Segment, int]]:
        """Each segment, with the offset at which the next begins."""
        end_offsets = [segment.base_offset for segment in self.segments[1:]]
        return list(zip(self.segments, [*end_offsets, self.log_end_offset], strict=True))

    def segment_times(self) -> list[tuple[int, int]]:
        """Each segment's base offset, and when its file was last written."""
        try:
            return [(each.base_offset, self.files.filesystem.modified_ms(each.file.path)) for each in self.segments]
        except OSError as error:
            raise self._storage_error("read", error) from error

    def require_open(self) -> None:
        if self.files.is_closed:
            if self.files.loss:
                raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"{self.files.loss}.")
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The partition's log is closed.")

    def _storage_error(self, action: str, error: OSError) -> KafkaError:
        if isinstance(error, Rebuilding):
            self.on_rebuilding(self, error.segment)
            return IndexesNotReady(ErrorCode.KAFKA_STORAGE_ERROR, f"Cannot {action} {self.folder} yet: {error}")
        message = f"Cannot {action} {self.folder}: {error}"
        # Clients retry many times a second, and a person needs to be told once.
        if message != self._last_fault:
            self._last_fault = message
            logger.error("%s", message)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message)


def _rebuild_a_little(_: ReadableLog, segment: Segment) -> None:
    """With nobody to finish a rebuild, each look-up takes it further."""
    with suppress(OSError):  # the next look-up begins again, and reports it
        segment.continue_rebuild()
