"""A bound on open descriptors: files borrow one when they are used, and the longest-held is taken back.

A descriptor is good only until the next file is used, so nobody keeps one, and only the loop's thread comes here.

A reply that is partly sent pins its files. A pin needs no descriptor while the file can be opened by name. A file that
is retired while pinned keeps one until its last pin goes, and such files take at most half of the bound.
"""

from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import OUT_OF_DESCRIPTORS

_CLOSED = -1


class Pin:
    """A reader's claim on a file's bytes below `end`."""

    __slots__ = ("end", "on_cut")

    def __init__(self, end: int, on_cut: Callable[[str], None]) -> None:
        self.end = end
        self.on_cut = on_cut


class OpenFiles:
    def __init__(self, filesystem: FileSystem, limit: int) -> None:
        self.filesystem = filesystem
        self._limit = max(1, limit)
        self._files: OrderedDict[File, None] = OrderedDict()
        self._pins: dict[File, set[Pin]] = {}
        self._retired: dict[File, None] = {}
        self._closer: ThreadPoolExecutor | None = None

    def lend(self, file: "File", *, create: bool = False) -> int:
        if len(self._files) + len(self._retired) >= self._limit:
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
        if file in self._files:
            descriptor, file.descriptor = file.descriptor, _CLOSED
            del self._files[file]
            self.filesystem.close(descriptor)

    def close_all(self) -> None:
        for file in list(self._files):
            self.take_back(file)
        for file in list(self._pins):
            self.cut_pins(file, 0, "was closed")
        if closer := self._closer:
            self._closer = None
            closer.shutdown()

    def pin(self, file: "File", pin: Pin) -> None:
        self._pins.setdefault(file, set()).add(pin)

    def unpin(self, file: "File", pin: Pin) -> None:
        if pin not in (pins := self._pins.get(file, set())):  # it was cut
            return
        pins.remove(pin)
        if not pins:
            del self._pins[file]
            if file in self._retired:
                self._close_retired(file)

    def cut_pins(self, file: "File", position: int, what_happened: str) -> None:
        """Tells the readers of any byte from `position` on that they cannot have it."""
        for pin in [pin for pin in self._pins.get(file, ()) if pin.end > position]:
            self.unpin(file, pin)
            pin.on_cut(f"its reply was being sent from {file.path}, which {what_happened}")

    def retire(self, file: "File") -> None:
        if file not in self._pins or file in self._retired:
            self.take_back(file)
            return
        try:
            if file not in self._files:
                self.lend(file)
        except OSError as error:
            self.cut_pins(file, 0, f"cannot be kept open: {error}")
            return
        del self._files[file]
        self._retired[file] = None
        if len(self._retired) > self._limit // 2:
            why = f"was deleted, and only {self._limit // 2} deleted files are kept open; raise ulimit -n"
            self.cut_pins(next(iter(self._retired)), 0, why)

    def _close_retired(self, file: "File") -> None:
        """On another thread, because the last close of a deleted file frees it, which takes long."""
        del self._retired[file]
        descriptor, file.descriptor = file.descriptor, _CLOSED
        self._closer = self._closer or ThreadPoolExecutor(1, thread_name_prefix="kbroker-disk")
        self._closer.submit(self.filesystem.close, descriptor)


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
        self._open_files.cut_pins(self, 0, "was emptied")
        self.close()
        self._open_files.lend(self, create=True)

    def read(self, position: int, size_bytes: int) -> bytes:
        return self._filesystem.read(self._borrow(), position, size_bytes)

    def write(self, position: int, data: bytes | bytearray | memoryview) -> None:
        self._filesystem.write(self.descriptor if self.descriptor != _CLOSED else self._borrow(), position, data)

    def send(self, position: int, size_bytes: int, socket_descriptor: int) -> int:
        return self._filesystem.send(self._borrow(), position, size_bytes, socket_descriptor)

    def truncate(self, size_bytes: int) -> None:
        """Takes records back from readers: a reply that still needs them loses its connection."""
        self.cut_readers(size_bytes)
        self._filesystem.truncate(self._borrow(), size_bytes)

    def cut_readers(self, size_bytes: int = 0) -> None:
        """The same, for a file that a truncation removes."""
        self._open_files.cut_pins(self, size_bytes, f"was truncated to {size_bytes} bytes")

    def size(self) -> int:
        return self._filesystem.size(self.path)

    def relocate(self, folder: str) -> None:
        self.close()
        self.path = f"{folder}/{self.path.rpartition('/')[2]}"

    def pin(self, end: int, on_cut: Callable[[str], None]) -> Pin:
        self._open_files.pin(self, pin := Pin(end, on_cut))
        return pin

    def unpin(self, pin: Pin) -> None:
        self._open_files.unpin(self, pin)

    def retire(self) -> None:
        """Call it before the file is removed or its name is given to another. Those who pinned it read on."""
        self._open_files.retire(self)

    def close(self) -> None:
        self._open_files.take_back(self)

    def _borrow(self) -> int:
        return self.descriptor if self.descriptor != _CLOSED else self._open_files.lend(self)
