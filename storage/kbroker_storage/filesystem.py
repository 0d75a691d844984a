"""The only door to the disk, so that a test can put faults behind it.

Every method raises OSError. Nothing is durable until `sync` has been called on the file, and on its folder for its
name. Paths are strings, because pathlib would cost more than the system calls do.
"""

import errno
import os
import sys
from contextlib import suppress

_FILE_MODE = 0o666


class FileSystem:
    """Keeps no state, so any thread may use it. With `durable=False` it never syncs: for temporary data."""

    def __init__(self, durable: bool = True) -> None:
        self.durable = durable

    def open(self, path: str, *, create: bool = False) -> int:
        """Opens for reading and writing. `create` makes a new, empty file, in place of any old one."""
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC if create else os.O_RDWR, _FILE_MODE)

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def read(self, descriptor: int, position: int, size_bytes: int) -> bytes:
        return os.pread(descriptor, size_bytes, position)

    def write(self, descriptor: int, position: int, data: bytes | bytearray | memoryview) -> None:
        """Writes all of `data`, or raises having written some part of it."""
        written = os.pwrite(descriptor, data, position)
        while written < len(data):
            written += os.pwrite(descriptor, memoryview(data)[written:], position + written)

    def truncate(self, descriptor: int, size_bytes: int) -> None:
        os.ftruncate(descriptor, size_bytes)

    def send(self, descriptor: int, position: int, size_bytes: int, socket_descriptor: int) -> int:
        """Copies to a non-blocking socket. Returns the bytes sent, which may be few or none."""
        try:
            # On macOS a partial send fails with EAGAIN, which Python turns back into the count.
            return os.sendfile(socket_descriptor, descriptor, position, size_bytes)
        except BlockingIOError:
            return 0

    def sync(self, path: str) -> None:
        """Makes a file's bytes, or a folder's names, durable, whichever descriptor wrote them."""
        if not self.durable:
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if sys.platform == "darwin":
                _flush_drive(descriptor)
            else:
                os.fsync(descriptor)
        except OSError as error:
            # Some shared folders of virtual machines cannot sync a folder.
            if error.errno != errno.EINVAL or not os.path.isdir(path):
                raise
        finally:
            os.close(descriptor)

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def modified_ms(self, path: str) -> int:
        return os.stat(path).st_mtime_ns // 1_000_000

    def space(self, path: str) -> tuple[int, int]:
        """The size of the disk that holds `path`, and how much of it is left for us, in bytes."""
        disk = os.statvfs(path)
        return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize

    def read_file(self, path: str) -> bytes | None:
        """The whole file, or None if there is none."""
        try:
            with open(path, "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write_file(self, path: str, data: bytes) -> None:
        descriptor = self.open(path, create=True)
        try:
            self.write(descriptor, 0, data)
        finally:
            self.close(descriptor)

    def replace_file(self, path: str, data: bytes) -> None:
        """Durably, and so that a crash leaves the old content or the new."""
        draft = f"{path}.tmp"
        self.write_file(draft, data)
        self.sync(draft)
        self.rename(draft, path)
        self.sync(os.path.dirname(path))

    def rename(self, path: str, new_path: str) -> None:
        os.replace(path, new_path)

    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""
        with suppress(FileNotFoundError):
            os.unlink(path)

    def make_folder(self, path: str) -> None:
        os.mkdir(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def list_folder(self, path: str) -> list[str]:
        return os.listdir(path)

    def remove_folder(self, path: str) -> None:
        import shutil

        shutil.rmtree(path)

    def lock(self, path: str) -> int:
        """Locks a folder until the returned descriptor is closed. Raises BlockingIOError if another holds it."""
        import fcntl

        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor


if sys.platform == "darwin":

    def _flush_drive(descriptor: int) -> None:
        """On macOS, fsync stops at the drive's cache."""
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
            os.fsync(descriptor)
