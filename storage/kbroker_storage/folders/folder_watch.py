"""Notices that a data folder, a partition's folder or a segment is no longer where the broker left it.

A write to an open file succeeds even if the file is deleted, so only looking tells. A round looks at the data folders
and at every log that has been written to. It takes the idle logs a few at a time, and so costs an idle broker little.
"""

import logging
from collections import deque
from collections.abc import Collection, Iterator

from kbroker_storage.disk.filesystem import FileSystem, Found
from kbroker_storage.errors import describe_loss
from kbroker_storage.folders.data_folders import DataFolders
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger("kbroker.storage")

_IDLE_LOGS_PER_ROUND = 64


class FolderWatch:
    """Its generators yield after each system call, and the logs may change meanwhile."""

    def __init__(self, filesystem: FileSystem, folders: DataFolders, logs: Collection[PartitionLog]) -> None:
        """`logs` is a live view of the partitions."""
        self.metadata_log: PartitionLog | None = None
        self._loss: str | None = None
        self._filesystem = filesystem
        self._folders = folders
        self._logs = logs
        self._end_offsets: dict[PartitionLog, int] = {}
        self._listings: dict[PartitionLog, Found] = {}
        self._data_listings: list[Found | None] = []
        self._idle: deque[PartitionLog] = deque()

    def follow(self, log: PartitionLog) -> None:
        """Takes the folder and segments that the log has now for its own."""
        self._filesystem.claim(log.folder, [segment.file.path for segment in log.segments])
        self._end_offsets.setdefault(log, log.log_end_offset)

    def forget(self, log: PartitionLog) -> None:
        self._end_offsets.pop(log, None)
        self._listings.pop(log, None)

    def find_loss(self) -> str | None:
        """Why the broker as a whole cannot go on, if so. From then on, every log refuses to be read or written."""
        if self._loss is None and (loss := self._data_folder_loss() or self._metadata_loss()):
            self._loss = loss
            for log in self._end_offsets:
                log.give_up(loss)
        return self._loss

    def round(self) -> Iterator[None]:
        """Gives up each partition that it finds to have lost a file."""
        if self.find_loss():
            return
        if not self._idle:
            self._idle.extend(self._logs)
        due = [log for log, end_offset in self._end_offsets.items() if log.log_end_offset != end_offset]
        due += (self._idle.popleft() for _ in range(min(_IDLE_LOGS_PER_ROUND, len(self._idle))))
        for log in dict.fromkeys(due):
            yield from self._check(log)
        listings = [self._look(folder.path)[0] for folder in self._folders]
        if listings != self._data_listings:  # some partition's folder may have come or gone
            self._data_listings = listings
            for log in list(self._logs):
                self._give_up(log, self._look(log.folder)[1])
                yield

    def check_all(self) -> None:
        for log in self._logs:
            self._listings.pop(log, None)
            self._give_up(log, next(filter(None, self._losses(log)), None))

    def _check(self, log: PartitionLog) -> Iterator[None]:
        if log in self._logs:
            self._end_offsets[log] = log.log_end_offset
            for loss in self._losses(log):
                self._give_up(log, loss)
                yield

    def _give_up(self, log: PartitionLog, loss: str | None) -> None:
        # It may be only the first sign that the whole data folder is going.
        if loss and not log.files.is_closed and not self.find_loss():
            log.give_up(loss)
            logger.error(
                "%s, so its partition can no longer be read or written. Stop the broker, put it back if you can, and "
                "start again; or delete the topic",
                loss,
            )

    def _data_folder_loss(self) -> str | None:
        return next(filter(None, (folder.find_loss() for folder in self._folders)), None)

    def _metadata_loss(self) -> str | None:
        return next(filter(None, self._losses(self.metadata_log)), None) if self.metadata_log else None

    def _losses(self, log: PartitionLog) -> Iterator[str | None]:
        """What is wrong with its folder, and with each segment that may have changed."""
        if log.files.is_closed:
            return
        listing, loss = self._look(log.folder)
        yield loss
        is_unchanged = listing == self._listings.get(log)
        for segment in log.segments[-1:] if is_unchanged else log.segments[::-1]:
            if log.files.is_closed:
                return
            yield self._segment_loss(log, segment)
        if listing and not log.files.is_closed:
            self._listings[log] = listing

    def _segment_loss(self, log: PartitionLog, segment: Segment) -> str | None:
        found, loss = self._look(segment.file.path)
        # The next batch would lie behind a hole, and recovery would cut it off.
        if found and segment is log.segments[-1] and found.size_bytes < segment.size_bytes:
            return f"{segment.file.path} was cut short or overwritten while the broker ran"
        return loss if loss and segment in log.segments else None

    def _look(self, path: str) -> tuple[Found | None, str | None]:
        try:
            return self._filesystem.inspect(path), None
        except OSError as error:
            return None, describe_loss(path, error)
