"""A bound on open descriptors: files borrow one when they are used, and the longest-held is taken back.

A descriptor is good only until the next file is used, so nobody keeps one, and only the loop's thread comes here.
"""

from collections import OrderedDict

from kbroker_storage.errors import OUT_OF_DESCRIPTORS
from kbroker_storage.filesystem import FileSystem

_CLOSED = -1


class OpenFiles:
    def __init__(self, filesystem: FileSystem, limit: int) -> None:
        self.filesystem = filesystem
        self._limit = max(1, limit)
        self._files: OrderedDict[File, None] = OrderedDict()

    def lend(self, file: "File", *, create: bool = False) -> int:
        if len(self._files) >= self._limit:
            self.take_back(next(iter(self._files)))
        try:
            file.descriptor = self.filesystem.open(file.path, create=create)
        except OSError as error:
            if error.errno not in OUT_OF_DESCRIPTORS or not self._files:
                raise
            self.take_back(next(iter(self._files)))
            file.descriptor = self.filesystem.open(file.path, create=create)
        self._files[file] = None
        return file.descriptor

    def take_back(self, file: "File") -> None:
        if file.descriptor != _CLOSED:
            descriptor, file.descriptor = file.descriptor, _CLOSED
            del self._files[file]
            self.filesystem.close(descriptor)

    def close_all(self) -> None:
        for file in list(self._files):
            self.take_back(file)


class File:
    """A file that is open when it needs to be."""

    __slots__ = ("_filesystem", "_open_files", "descriptor", "path")

    def __init__(self, open_files: OpenFiles, path: str) -> None:
        self.path = path
        self.descriptor = _CLOSED
        self._open_files = open_files
        self._filesystem = open_files.filesystem

    def create(self) -> None:
        """Makes the file exist, empty."""
        self.close()
        self._open_files.lend(self, create=True)

    def read(self, position: int, size_bytes: int) -> bytes:
        return self._filesystem.read(self._borrow(), position, size_bytes)

    def write(self, position: int, data: bytes | bytearray | memoryview) -> None:
        self._filesystem.write(self._borrow(), position, data)

    def send(self, position: int, size_bytes: int, socket_descriptor: int) -> int:
        return self._filesystem.send(self._borrow(), position, size_bytes, socket_descriptor)

    def truncate(self, size_bytes: int) -> None:
        self._filesystem.truncate(self._borrow(), size_bytes)

    def size(self) -> int:
        return self._filesystem.size(self.path)

    def relocate(self, folder: str) -> None:
        self.close()
        self.path = f"{folder}/{self.path.rpartition('/')[2]}"

    def close(self) -> None:
        self._open_files.take_back(self)

    def _borrow(self) -> int:
        return self.descriptor if self.descriptor != _CLOSED else self._open_files.lend(self)
