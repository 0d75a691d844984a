"""Turns the files of a partition's folder into a log that is whole.

A snapshot at a segment's base offset is written only once all before it is on the disk. So the newest such snapshot
is where checking starts after a crash. After a clean stop nothing is checked but the last segment's size.
"""

import logging
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from kbroker_protocol.batch import BatchHeader
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.open_files import OpenFiles
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.log_config import LogConfig
from kbroker_storage.producers.snapshots import Snapshot, read_snapshot, snapshot_path, take_snapshot
from kbroker_storage.producers.state import ProducerState
from kbroker_storage.recovery.cutting import cut_segment, set_aside
from kbroker_storage.recovery.progress import PROGRESS_NAME, Progress, progress_path
from kbroker_storage.recovery.survey import CleanStop, Survey
from kbroker_storage.recovery.truncation_marks import finish_truncation
from kbroker_storage.segments.file_names import INDEX_SUFFIXES, offsets_named, path_stem
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.leader_epochs import EpochStarts, leader_epoch_file, read_epoch_start
from kbroker_storage.segments.log_file import walk_batches
from kbroker_storage.segments.segment import Segment
from kbroker_storage.segments.segment_swap import finish_swaps

logger = logging.getLogger("kbroker.storage")


class LogContents(msgspec.Struct):
    segments: list[Segment]
    log_end_offset: int
    producers: ProducerState
    # All below this offset is known to be on the disk.
    recovery_point: int
    progress: Progress = Progress()
    # To be written once the segments before it are synced.
    pending_snapshot: Snapshot | None = None
    # A process that was killed may have put the progress file in place, and not yet synced its name.
    is_progress_in_doubt: bool = False
    # The broker replays it to learn its own state, and start-up has checked every batch.
    is_journal: bool = False
    # All of a small journal, as that check read it, so that its replay need not read it again.
    checked_batches: list[tuple[BatchHeader, memoryview]] | None = None
    is_replicated: bool = False
    # Of a replicated log: its leader epochs, and those in its checkpoint if it has one.
    epoch_starts: EpochStarts = ()
    stored_epoch_starts: EpochStarts | None = None


def create_contents(open_files: OpenFiles, folder: str, config: LogConfig) -> LogContents:
    segment = Segment(open_files, folder, 0, config.index_interval_bytes)
    segment.file.create()
    segment.close()
    return LogContents([segment], 0, ProducerState(), 0)


def load_contents(survey: Survey, config: LogConfig, *, is_journal: bool) -> LogContents:
    filesystem, folder = survey.open_files.filesystem, survey.folder
    if survey.has_unfinished_work:
        finish_swaps(filesystem, folder)
        survey = survey.again()
    if survey.was_being_truncated:
        finish_truncation(filesystem, folder)
        survey = survey.again()
    names, segments, progress, stop = survey.names, survey.segments, survey.progress, survey.stop
    for segment in segments:
        segment.index_interval_bytes = config.index_interval_bytes
    if PROGRESS_NAME in names and segments and not survey.is_replicated:
        _compare_log_starts(filesystem, folder, progress.log_start_offset, segments[0].base_offset)
    if segments and segments[0].base_offset > progress.log_start_offset:
        logger.warning("%s has no segment before offset %d, so it now starts there", folder, segments[0].base_offset)
    trusted = _with_whole_transaction_indexes(segments, progress)
    if stop and survey.is_as_left and len(trusted) == len(segments) and (producers := _as_left(survey, stop)):
        return LogContents(segments, stop.log_end_offset, producers, stop.log_end_offset, progress)
    synced_offset = survey.synced_offset()
    recovery = _Recovery(survey, config, synced_offset, is_journal=is_journal)
    contents = recovery.run(names, starts=segments[: len(trusted) + 1])
    if contents.log_end_offset < synced_offset:
        logger.warning(
            "%s ended at offset %d when %s, and now ends at %d",
            *(folder, synced_offset, "the broker stopped" if stop else "it was synced", contents.log_end_offset),
        )
    contents.progress = progress.cut_to(contents.segments, contents.log_end_offset)
    if is_journal and contents.segments[0].base_offset > progress.log_start_offset:
        # A power loss took its first segment. Once it has been synced, that would look like damage.
        contents.progress = replace(contents.progress, log_start_offset=contents.segments[0].base_offset)
    contents.is_progress_in_doubt = PROGRESS_NAME in names
    if contents.progress != progress:
        filesystem.replace_file(progress_path(folder), msgspec.json.encode(contents.progress))
    return contents


def _compare_log_starts(filesystem: FileSystem, folder: str, start_offset: int, first_offset: int) -> None:
    """The second copy is not synced and so may lag, which is why a difference does not stop the start."""
    copied = read_epoch_start(filesystem, folder)
    if copied is not None and max(copied, first_offset) != max(start_offset, first_offset):
        logger.warning(
            "%s starts the log at offset %d, but leader-epoch-checkpoint beside it said %d. Unless records were being "
            "deleted just before a crash, the first is damaged: stop the broker and set its log_start_offset to %d",
            *(progress_path(folder), start_offset, copied, copied),
        )
        with suppress(OSError):
            filesystem.write_file(*leader_epoch_file(folder, start_offset))


def _with_whole_transaction_indexes(segments: list[Segment], progress: Progress) -> list[Segment]:
    """The segments before the first that has lost any of its aborts, which would then pass for commits."""
    for number, segment in enumerate(segments):
        # A power loss can bring back a part of what retention removed. Nobody reads it, so it costs no snapshot.
        is_deleted = segment is not segments[-1] and segments[number + 1].base_offset <= progress.log_start_offset
        if not is_deleted and segment.abort_bytes < progress.abort_bytes.get(segment.base_offset, 0):
            logger.warning("Rebuilding %s, which is missing or shorter than it was", segment.aborts_path)
            return segments[:number]
    return segments


def _as_left(survey: Survey, stop: CleanStop) -> ProducerState | None:
    """The producers as the clean stop left them, unless their snapshot is lost."""
    if not stop.has_producers:
        return ProducerState()
    return read_snapshot(survey.open_files.filesystem.read_file(snapshot_path(survey.folder, stop.log_end_offset)))


def _may_follow(log_end_offset: int, base_offset: int, gaps_until_offset: int) -> bool:
    return base_offset == log_end_offset or log_end_offset < base_offset <= gaps_until_offset


class _Recovery:
    def __init__(self, survey: Survey, config: LogConfig, synced_offset: int, *, is_journal: bool) -> None:
        self._open_files = survey.open_files
        self._filesystem = survey.open_files.filesystem
        self._folder = survey.folder
        self._config = config
        self._segments = survey.segments
        self._gaps_until_offset = survey.progress.gaps_until_offset
        self._batch_gaps_until_offset = survey.batch_gaps_until_offset
        self._synced_offset = synced_offset
        self._is_journal = is_journal

    def run(self, names: list[str], starts: list[Segment]) -> LogContents:
        """`starts` are the first few segments, one of which the check must start from."""
        snapshot_offsets = offsets_named(names, ".snapshot")
        first, producers = self._newest_sound_snapshot(snapshot_offsets, starts)
        start_offset = self._segments[first].base_offset if self._segments else -1
        later = {offset for offset in snapshot_offsets if offset > start_offset}
        if self._is_journal:
            # It is known to reach them all, and one within a segment goes on saying how far it was synced.
            later &= {segment.base_offset for segment in self._segments}
        self._remove_snapshots(sorted(later))
        self._remove_orphaned_indexes(names)
        if not self._segments:
            return create_contents(self._open_files, self._folder, self._config)
        contents = LogContents(self._segments[:first], start_offset, producers, start_offset)
        for number, segment in enumerate(self._segments[first:], first):
            if not _may_follow(contents.log_end_offset, segment.base_offset, self._gaps_until_offset):
                set_aside(self._filesystem, self._segments[number:], contents.log_end_offset)
                break
            if number > first:
                contents.pending_snapshot = take_snapshot(producers, segment.base_offset)
            contents.segments.append(segment)
            sound_bytes = self._replay(segment, contents)
            if sound_bytes < segment.size_bytes:
                # Later segments go first: a crash in between must not leave them looking like a continuation.
                set_aside(self._filesystem, self._segments[number + 1 :], contents.log_end_offset)
                was_synced = contents.log_end_offset < self._synced_offset
                cut_segment(self._open_files, segment, sound_bytes, was_synced=was_synced)
                break
        if contents.log_end_offset in set(snapshot_offsets) - later and contents.log_end_offset > start_offset:
            self._sync_aborts(contents.segments[first:])
        return contents

    def _sync_aborts(self, rebuilt: list[Segment]) -> None:
        """A snapshot at the log end will vouch for them as soon as a segment starts there."""
        indexes = [segment.aborts for segment in rebuilt if segment.aborts]
        for aborts in indexes:
            aborts.flush()
            self._filesystem.sync(aborts.file.path)
        if indexes:
            self._filesystem.sync(self._folder)

    def _newest_sound_snapshot(self, snapshot_offsets: list[int], starts: list[Segment]) -> tuple[int, ProducerState]:
        """The number of the segment to start from, and the state before it."""
        numbers = {segment.base_offset: number for number, segment in enumerate(starts)}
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
                follows = _may_follow(contents.log_end_offset, header.base_offset, self._batch_gaps_until_offset)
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
