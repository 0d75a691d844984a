"""Keeps track of how much of a log is on the disk, and writes the snapshots that tell recovery so.

A snapshot at a segment's base is written only after everything before it has been synced, indexes included.
"""

import logging
from collections.abc import Sequence

from kbroker_storage.filesystem import FileSystem
from kbroker_storage.recovery import LogContents, Snapshot, snapshot_path
from kbroker_storage.segment import Segment, offsets_named
from kbroker_storage.sync import Sync

logger = logging.getLogger("kbroker.storage")


class Durability:
    def __init__(self, filesystem: FileSystem, folder: str, contents: LogContents, parents: Sequence[str]) -> None:
        """`parents` are the folders whose names must be durable before the log's records are."""
        self.recovery_point = contents.recovery_point
        self.pending_snapshot = contents.pending_snapshot
        self.has_failed = False
        self.is_closed = False
        self._filesystem = filesystem
        self._folder = folder
        self._parents = parents
        self._has_synced = False
        self._snapshot_offset = -1

    def begin(self, segments: list[Segment], log_end_offset: int, *, closing: bool, parents_changed: bool) -> Sync:
        snapshot = self.pending_snapshot
        active = segments[-1]
        paths = list(self._parents) if parents_changed or not self._has_synced else []
        failure = None
        for segment in () if self.is_closed else self._unsynced(segments):
            paths.append(segment.file.path)
            # Recovery rebuilds the active segment's indexes, so they matter only to a clean stop.
            if segment.size_bytes and (closing or segment is not active):
                try:
                    segment.indexes.complete()
                except OSError as error:
                    failure = error
                paths += segment.index_paths
        if snapshot or closing or not self._has_synced:
            paths.append(self._folder)
        return Sync(
            self._filesystem,
            paths,
            failure=failure,
            is_wanted=lambda: not self.is_closed,
            on_finish=lambda succeeded: self._finish(succeeded, log_end_offset, snapshot, segments),
        )

    def write_snapshot(self, snapshot: Snapshot, segments: list[Segment]) -> None:
        """Needs no sync: recovery passes over a snapshot that is lost or torn, and checks more of the log."""
        older = [
            offset
            for offset in offsets_named(self._filesystem.list_folder(self._folder), ".snapshot")
            if offset < snapshot.offset
        ]
        self._filesystem.write_file(snapshot_path(self._folder, snapshot.offset), snapshot.data)
        # The newest one that recovery could start from stays, in case this one is lost.
        base_offsets = {segment.base_offset for segment in segments}
        fallback = max(base_offsets.intersection(older), default=None)
        for offset in older:
            if offset != fallback:
                self._filesystem.remove(snapshot_path(self._folder, offset))

    def _unsynced(self, segments: list[Segment]) -> list[Segment]:
        first = len(segments) - 1
        # A segment that ends at the recovery point has its records on the disk, but perhaps not its indexes.
        while first and segments[first].base_offset >= self.recovery_point and self.pending_snapshot:
            first -= 1
        return segments[first:]

    def _finish(self, succeeded: bool, log_end_offset: int, snapshot: Snapshot | None, segments: list[Segment]) -> None:
        if not succeeded:
            # The kernel may have dropped the pages, and a later sync would not tell. So no snapshot vouches for this
            # log again until recovery has read it.
            self.has_failed = True
        if self.is_closed or not succeeded:
            return
        self._has_synced = True
        self.recovery_point = max(self.recovery_point, log_end_offset)
        if snapshot is None or snapshot.offset <= self._snapshot_offset:
            return
        self._snapshot_offset = snapshot.offset
        if self.pending_snapshot is snapshot:
            self.pending_snapshot = None
        if not self.has_failed:
            try:
                self.write_snapshot(snapshot, segments)
            except OSError as error:
                logger.warning("A start after a crash will be slower, as a snapshot could not be written: %s", error)
