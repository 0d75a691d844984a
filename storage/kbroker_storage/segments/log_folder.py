"""A partition's folder, for threads other than the loop's.

Once a log is closed, a new topic of the same name may take its paths. So whatever changes a name checks under a lock
that the log is still open, and raises LogClosed if not.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.segments.segment import Segment

UNFINISHED_SUFFIX = ".tmp"


class LogClosed(OSError):
    """The log was deleted, or the broker stopped, while work on it was under way."""


class LogFolder:
    def __init__(self, filesystem: FileSystem, path: str) -> None:
        self.filesystem = filesystem
        self.path = path
        self.is_closed = False
        self.loss: str | None = None
        """Why it was closed, if that is because its files were taken away."""
        self._lock = Lock()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True

    def names(self) -> list[str]:
        return self.filesystem.list_folder(self.path)

    def sync(self) -> None:
        self.filesystem.sync(self.path)

    def write(self, path: str, data: bytes) -> None:
        with self._while_open():
            self.filesystem.write_file(path, data)

    def replace(self, path: str, data: bytes) -> None:
        """Durably, and so that a crash leaves the old content or the new."""
        unfinished = path + UNFINISHED_SUFFIX
        self.write(unfinished, data)
        self.filesystem.sync(unfinished)
        with self._while_open():
            self.filesystem.rename(unfinished, path)
        self.sync()

    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""
        try:
            descriptor = self.filesystem.open(path)
        except FileNotFoundError:
            return
        # Freeing a large file is slow. With a descriptor open that happens at its close, outside the lock.
        try:
            with self._while_open():
                self.filesystem.remove(path)
        finally:
            self.filesystem.close(descriptor)

    def remove_segment(self, segment: Segment) -> None:
        for path in (*segment.index_paths, segment.file.path):
            self.remove(path)

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        with self._lock:
            if self.is_closed:
                raise LogClosed(f"{self.path} is closed")
            yield
