"""Keeps track of how much of a log is on the disk, and writes the files that tell recovery so.

A snapshot at a segment's base is written only after everything before it has been synced, indexes included. The
log's progress comes after both, so that it never speaks of records that a power loss can take. A replicated log's
leader epochs come before the snapshot, since recovery does not read the batches that it vouches for.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from kbroker_storage.disk.sync import Outcome, Sync
from kbroker_storage.errors import LastingFault
from kbroker_storage.producers.snapshots import Snapshot, snapshot_path
from kbroker_storage.recovery.loading import LogContents
from kbroker_storage.recovery.progress import Progress, progress_path
from kbroker_storage.segments.file_names import offsets_named
from kbroker_storage.segments.leader_epochs import EpochStarts, LeaderEpochs, epoch_checkpoint, leader_epoch_file
from kbroker_storage.segments.log_folder import LogFolder
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger("kbroker.storage")


class Durability:
    def __init__(self, folder: LogFolder, contents: LogContents, epochs: LeaderEpochs, parents: Sequence[str]) -> None:
        """`parents` are the folders whose names must be durable before the log's records are."""
        self.recovery_point = contents.recovery_point
        self.pending_snapshot = contents.pending_snapshot
        self.stored_progress = contents.progress
        self.stored_epoch_starts = contents.stored_epoch_starts
        self.has_failed = False
        self.removal_count = 0
        """Raise it before taking a segment's files away, and a sync under way will not miss them."""
        self._folder = folder
        self._segments = contents.segments
        self._epochs = epochs if contents.is_replicated else None
        self._parents = parents
        self._has_synced = False

    def begin(
        self, log_end_offset: int, progress: Progress, mark: Snapshot | None, *, closing: bool, parents_changed: bool
    ) -> Sync:
        """A `mark` is a snapshot within the active segment, whose name will tell start-up how far the sync came."""
        snapshot, removal_count = self.pending_snapshot, self.removal_count
        paths = list(self._parents) if parents_changed or not self._has_synced else []
        failure: OSError | None = LastingFault(self._folder.loss) if self._folder.loss else None
        for segment in () if self._folder.is_closed else self._unsynced():
            paths.append(segment.file.path)
            # Recovery rebuilds the active segment's indexes, so they matter only to a clean stop.
            if segment.size_bytes and (closing or segment is not self._segments[-1]):
                try:
                    segment.complete_indexes(load=True)
                except OSError as error:
                    failure = error
                paths += segment.index_paths
        if snapshot or closing or not self._has_synced:
            paths.append(self._folder.path)
        return Sync(
            self._folder.filesystem,
            paths,
            failure=failure,
            may_be_gone=lambda: self._is_deleted or self.removal_count != removal_count,
            then=partial(
                self._write_recovery_files,
                self._epochs.to_store(self.stored_progress.log_start_offset) if self._epochs else None,
                snapshot,
                mark,
                self._base_offsets() if snapshot or mark else set(),
                progress,
            ),
            on_finish=partial(self._finish, log_end_offset, snapshot, progress),
        )

    def store_epochs(self, starts: EpochStarts) -> None:
        if starts != self.stored_epoch_starts:
            self._folder.replace(*epoch_checkpoint(self._folder.path, starts))
            self.stored_epoch_starts = starts

    def paths_to_sync(self, last: Segment) -> list[str]:
        """For a truncation that will end in `last`: what is unsynced up to there. Raises OSError."""
        paths = [last.file.path]
        for segment in self._unsynced():
            if segment.base_offset < last.base_offset:
                paths.append(segment.file.path)
                if segment.size_bytes:
                    segment.complete_indexes(load=True)
                    paths += segment.index_paths
        return paths

    def rewind(self, log_end_offset: int, stored_progress: Progress) -> None:
        """After a cut, which has synced its `paths_to_sync`."""
        self.recovery_point = min(self.recovery_point, log_end_offset)
        self.stored_progress = stored_progress
        if self.pending_snapshot and self.pending_snapshot.offset > log_end_offset:
            self.pending_snapshot = None

    def start_afresh(self, stored_progress: Progress) -> None:
        self.recovery_point = stored_progress.log_start_offset
        self.stored_progress = stored_progress
        self.stored_epoch_starts = ()
        self.pending_snapshot = None

    def change_parents(self, parents: Sequence[str]) -> None:
        self._parents = parents
        self._has_synced = False

    def write_closing_snapshot(self, snapshot: Snapshot) -> None:
        """Within a segment it needs no sync: recovery passes over it if it is lost or torn, and checks the segment."""
        base_offsets = self._base_offsets()
        write = self._folder.replace if snapshot.offset in base_offsets else self._folder.write
        write(snapshot_path(self._folder.path, snapshot.offset), snapshot.data)
        self._remove_snapshots_before(snapshot.offset, base_offsets)

    @property
    def _is_deleted(self) -> bool:
        return self._folder.is_closed and not self._folder.loss

    def _base_offsets(self) -> set[int]:
        return {segment.base_offset for segment in self._segments}

    def _unsynced(self) -> list[Segment]:
        first = len(self._segments) - 1
        # A segment that ends at the recovery point has its records on the disk, but perhaps not its indexes.
        while first and self._segments[first].base_offset >= self.recovery_point and self.pending_snapshot:
            first -= 1
        return self._segments[first:]

    def _write_recovery_files(
        self,
        epoch_starts: EpochStarts | None,
        snapshot: Snapshot | None,
        mark: Snapshot | None,
        base_offsets: set[int],
        progress: Progress,
    ) -> None:
        """Runs on the sync's thread."""
        folder = self._folder
        if epoch_starts is not None:
            try:
                self.store_epochs(epoch_starts)
            except OSError:
                if not self._is_deleted:
                    raise
        if snapshot is not None and not self.has_failed:
            try:
                folder.replace(snapshot_path(folder.path, snapshot.offset), snapshot.data)
                self._remove_snapshots_before(snapshot.offset, base_offsets)
            except OSError as error:
                if not folder.is_closed:
                    logger.warning("A start after a crash will be slower, as a snapshot is not written: %s", error)
        if mark is not None and not self.has_failed:
            with suppress(OSError):  # without it, start-up only knows less
                folder.write(snapshot_path(folder.path, mark.offset), mark.data)
                self._remove_snapshots_before(mark.offset, base_offsets)
        if progress is not self.stored_progress:
            try:
                folder.replace(progress_path(folder.path), msgspec.json.encode(progress))
            except OSError:
                if not self._is_deleted:
                    raise
            if epoch_starts is None and progress.log_start_offset != self.stored_progress.log_start_offset:
                with suppress(OSError):  # nothing depends on it
                    folder.write(*leader_epoch_file(folder.path, progress.log_start_offset))

    def _remove_snapshots_before(self, offset: int, base_offsets: set[int]) -> None:
        older = [found for found in offsets_named(self._folder.names(), ".snapshot") if found < offset]
        # The newest one that recovery could start from stays, in case its successor is damaged.
        fallback = max(base_offsets.intersection(older), default=None)
        for found in older:
            # A truncation can go back to any segment.
            if found != fallback and not (self._epochs and found in base_offsets):
                self._folder.remove(snapshot_path(self._folder.path, found))

    def _finish(
        self, log_end_offset: int, snapshot: Snapshot | None, progress: Progress, outcome: Outcome, succeeded: bool
    ) -> None:
        if outcome is Outcome.IN_DOUBT:
            # No snapshot vouches for this log again until recovery has read it.
            self.has_failed = True
        if outcome is not Outcome.SYNCED:
            return
        self._has_synced = True
        self.recovery_point = max(self.recovery_point, log_end_offset)
        if self.pending_snapshot is snapshot:
            self.pending_snapshot = None
        if succeeded:
            self.stored_progress = progress
