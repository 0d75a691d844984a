"""Turns the files of a partition's folder into a log that is whole.

A snapshot at a segment's base offset is written only once all before it is on the disk. So the newest such snapshot
is where checking starts after a crash. After a clean stop nothing is checked but the last segment's size.
"""

import logging
from itertools import count

import msgspec

from kbroker_protocol.batch import HEADER_BYTES, MAGIC, checksum, read_header
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.log_config import LogConfig
from kbroker_storage.log_file import walk_batches
from kbroker_storage.open_files import File, OpenFiles
from kbroker_storage.producer_state import ProducerState
from kbroker_storage.progress import PROGRESS_NAME, Progress, progress_path, read_progress
from kbroker_storage.segment import INDEX_SUFFIXES, MAX_RELATIVE, Segment, offsets_named, path_stem
from kbroker_storage.segment_swap import finish_swaps
from kbroker_storage.snapshots import Snapshot, read_snapshot, snapshot_path, take_snapshot

logger = logging.getLogger("kbroker.storage")

_COPY_CHUNK_BYTES = 1024 * 1024


class CleanStop(msgspec.Struct, array_like=True, frozen=True):
    """How a log stood when it was synced and closed."""

    log_end_offset: int
    active_base_offset: int
    active_size_bytes: int
    has_producers: bool


class LogContents(msgspec.Struct):
    segments: list[Segment]
    log_end_offset: int
    producers: ProducerState
    # All below this offset is known to be on the disk.
    recovery_point: int
    progress: Progress = Progress()
    # To be written once the segments before it are synced.
    pending_snapshot: Snapshot | None = None


def create_contents(open_files: OpenFiles, folder: str, config: LogConfig) -> LogContents:
    segment = Segment(open_files, folder, 0, config.index_interval_bytes)
    segment.file.create()
    segment.close()
    return LogContents([segment], 0, ProducerState(), 0)


def load_contents(open_files: OpenFiles, folder: str, config: LogConfig, stop: CleanStop | None) -> LogContents:
    filesystem = open_files.filesystem
    names = finish_swaps(filesystem, folder)
    progress = read_progress(filesystem, folder) if PROGRESS_NAME in names else Progress()
    segments = [Segment(open_files, folder, base, config.index_interval_bytes) for base in offsets_named(names, ".log")]
    with_aborts = set(offsets_named(names, ".txnindex"))
    for segment in segments:
        segment.adopt_files(has_aborts=segment.base_offset in with_aborts)
    if (
        segments
        and stop
        and (stop.active_base_offset, stop.active_size_bytes) == (segments[-1].base_offset, segments[-1].size_bytes)
    ):
        producers: ProducerState | None = ProducerState()
        if stop.has_producers:
            producers = read_snapshot(filesystem.read_file(snapshot_path(folder, stop.log_end_offset)))
        if producers is not None:
            return LogContents(segments, stop.log_end_offset, producers, stop.log_end_offset, progress)
    contents = _Recovery(open_files, folder, config, segments, progress.gaps_until_offset).run(names)
    contents.progress = progress.cut_to(contents.log_end_offset)
    if contents.progress != progress:
        filesystem.replace_file(progress_path(folder), msgspec.json.encode(contents.progress))
    return contents


class _Recovery:
    def __init__(
        self, open_files: OpenFiles, folder: str, config: LogConfig, segments: list[Segment], gaps_until_offset: int
    ) -> None:
        self._open_files = open_files
        self._filesystem = open_files.filesystem
        self._folder = folder
        self._config = config
        self._segments = segments
        self._gaps_until_offset = gaps_until_offset

    def run(self, names: list[str]) -> LogContents:
        snapshot_offsets = offsets_named(names, ".snapshot")
        first, producers = self._newest_sound_snapshot(snapshot_offsets)
        start_offset = self._segments[first].base_offset if self._segments else -1
        self._remove_snapshots([offset for offset in snapshot_offsets if offset > start_offset])
        self._remove_orphaned_indexes(names)
        if not self._segments:
            return create_contents(self._open_files, self._folder, self._config)
        contents = LogContents(self._segments[:first], start_offset, producers, start_offset)
        for number, segment in enumerate(self._segments[first:], first):
            if not self._may_follow(contents.log_end_offset, segment.base_offset):
                self._set_aside(self._segments[number:], contents.log_end_offset)
                break
            if number > first:
                contents.pending_snapshot = take_snapshot(producers, segment.base_offset)
            contents.segments.append(segment)
            sound_bytes = self._replay(segment, contents)
            if sound_bytes < segment.size_bytes:
                # Later segments go first: a crash in between must not leave them looking like a continuation.
                self._set_aside(self._segments[number + 1 :], contents.log_end_offset)
                self._cut(segment, sound_bytes)
                break
        return contents

    def _may_follow(self, log_end_offset: int, base_offset: int) -> bool:
        return base_offset == log_end_offset or log_end_offset < base_offset <= self._gaps_until_offset

    def _newest_sound_snapshot(self, snapshot_offsets: list[int]) -> tuple[int, ProducerState]:
        """The number of the segment to start from, and the state before it."""
        numbers = {segment.base_offset: number for number, segment in enumerate(self._segments)}
        for offset in reversed(snapshot_offsets):
            # One that compaction has overtaken may hold a transaction open whose marker is gone.
            if offset in numbers and offset >= self._gaps_until_offset:
                producers = read_snapshot(self._filesystem.read_file(snapshot_path(self._folder, offset)))
                if producers is not None:
                    return numbers[offset], producers
        return 0, ProducerState()

    def _remove_orphaned_indexes(self, names: list[str]) -> None:
        """Or a segment that starts at their offset later would inherit them."""
        base_offsets = {segment.base_offset for segment in self._segments}
        for suffix in INDEX_SUFFIXES:
            for offset in set(offsets_named(names, suffix)) - base_offsets:
                self._filesystem.remove(path_stem(self._folder, offset) + suffix)

    def _remove_snapshots(self, offsets: list[int]) -> None:
        """Durably, or one of them might come to vouch for a segment that starts at its offset later."""
        for offset in offsets:
            self._filesystem.remove(snapshot_path(self._folder, offset))
        if offsets:
            self._filesystem.sync(self._folder)

    def _replay(self, segment: Segment, contents: LogContents) -> int:
        """Rebuilds the indexes and producer state from the segment's sound batches. Returns where those end."""
        contents.log_end_offset = segment.base_offset
        segment.unchecked.clear()
        if segment.aborts:
            self._filesystem.remove(segment.aborts.file.path)
            segment.aborts = None
        if not segment.size_bytes:
            return 0
        indexes = segment.reset_indexes()
        try:
            for position, header, batch in walk_batches(segment.file, 0, segment.size_bytes):
                # The checksum does not cover the base offset.
                follows = self._may_follow(contents.log_end_offset, header.base_offset)
                relative_offset = header.last_offset - segment.base_offset
                if not follows or not 0 <= relative_offset <= MAX_RELATIVE:
                    return position
                indexes.note_batch(relative_offset, position, header.max_timestamp_ms, segment.index_interval_bytes)
                if header.producer_id >= 0 and (abort := contents.producers.apply(header, batch)):
                    segment.note_abort(abort)
                contents.log_end_offset = segment.base_offset + relative_offset + 1
        except DamagedSegment as damage:
            return damage.position
        return segment.size_bytes

    def _cut(self, segment: Segment, position: int) -> None:
        path, cut_bytes = segment.file.path, segment.size_bytes - position
        if _is_torn_tail(segment, position):
            logger.info("Dropped %d bytes of an unfinished write from %s at byte %d", cut_bytes, path, position)
        else:
            kept = File(self._open_files, self._unused_path(segment, position))
            kept.create()
            for start in range(0, cut_bytes, _COPY_CHUNK_BYTES):
                kept.write(start, segment.file.read(position + start, _COPY_CHUNK_BYTES))
            kept.close()
            self._filesystem.sync(kept.path)
            self._filesystem.sync(self._folder)
            logger.warning(
                "%s is damaged at byte %d. The log now ends there; the %d bytes cut off are kept in %s",
                *(path, position, cut_bytes, kept.path),
            )
        segment.size_bytes = position
        segment.trim()
        self._filesystem.sync(path)

    def _set_aside(self, segments: list[Segment], log_end_offset: int) -> None:
        for segment in reversed(segments):
            for path in segment.index_paths:
                self._filesystem.remove(path)
            if not segment.size_bytes:
                self._filesystem.remove(segment.file.path)
                continue
            kept_path = self._unused_path(segment, 0)
            self._filesystem.rename(segment.file.path, kept_path)
            logger.warning(
                "%s, from byte 0, does not follow on from the log, which ends at offset %d. It is kept as %s",
                *(segment.file.path, log_end_offset, kept_path),
            )
        if segments:
            self._filesystem.sync(self._folder)

    def _unused_path(self, segment: Segment, position: int) -> str:
        taken = {f"{self._folder}/{name}" for name in self._filesystem.list_folder(self._folder)}
        paths = (f"{segment.file.path}.{position}{f'-{attempt}' if attempt else ''}.cut" for attempt in count())
        return next(path for path in paths if path not in taken)


def _is_torn_tail(segment: Segment, position: int) -> bool:
    """Whether all that follows `position` is the first part of one batch, as a write that was cut short leaves it."""
    remaining_bytes = segment.size_bytes - position
    if remaining_bytes < HEADER_BYTES:
        return True
    header = read_header(segment.file.read(position, HEADER_BYTES))
    if header.magic != MAGIC or header.size_bytes <= remaining_bytes:
        return False
    # A damaged length looks the same, but then the batch is whole, or the next one's offset is there to be found.
    next_offset = (header.last_offset + 1).to_bytes(9, signed=True)[1:]
    for start in range(position + HEADER_BYTES, segment.size_bytes, _COPY_CHUNK_BYTES):
        if next_offset in segment.file.read(start, _COPY_CHUNK_BYTES + len(next_offset)):
            return False
    return checksum(segment.file.read(position, remaining_bytes)) != header.crc
