"""The only door to the disk, so that a test can put faults behind it.

Every method raises OSError. Nothing is durable until `sync` has been called on the file, and on its folder for its
name. Paths are strings, because pathlib would cost more than the system calls do.

A path inside a locked folder is followed from the lock's descriptor, so it never leads into another folder that has
taken that one's name. A folder or segment that has been claimed raises Replaced if another has taken its place.
"""

import errno
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from stat import S_ISDIR
from typing import Any, TypeVar

import msgspec

from kbroker_storage.disk import system
from kbroker_storage.disk.claims import Claims, FileIdentity
from kbroker_storage.disk.threads import run_on_threads
from kbroker_storage.errors import Replaced

ResultT = TypeVar("ResultT")

_FILE_MODE = 0o666
_FEW_SYNCS = 32


class Found(msgspec.Struct, frozen=True):
    size_bytes: int
    modified_ns: int


class FileSystem:
    """Any thread may use it. With `durable=False` it never syncs: for temporary data."""

    def __init__(self, durable: bool = True) -> None:
        self.durable = durable
        self._locks: dict[str, int] = {}
        self._claims = Claims()

    def open(self, path: str, *, create: bool = False) -> int:
        """Opens for reading and writing. `create` makes a new, empty file, in place of any old one."""
        if not create:
            return self._open(path, os.O_RDWR)
        self._verify_folder(path)
        descriptor = self._call(system.open_file, path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, _FILE_MODE)
        if self._claims.covers(path):
            self._claims.add_file(path, _identity(system.fstat(descriptor)))
        return descriptor

    def close(self, descriptor: int) -> None:
        system.close(descriptor)

    def read(self, descriptor: int, position: int, size_bytes: int) -> bytes:
        return system.pread(descriptor, size_bytes, position)

    def write(self, descriptor: int, position: int, data: bytes | bytearray | memoryview) -> None:
        """Writes all of `data`, or raises having written some part of it."""
        written = system.pwrite(descriptor, data, position)
        while written < len(data):
            written += system.pwrite(descriptor, memoryview(data)[written:], position + written)

    def truncate(self, descriptor: int, size_bytes: int) -> None:
        system.ftruncate(descriptor, size_bytes)

    def send(self, descriptor: int, position: int, size_bytes: int, socket_descriptor: int) -> int:
        """Copies to a non-blocking socket. Returns the bytes sent, which may be few or none."""
        try:
            # On macOS a partial send fails with EAGAIN, which Python turns back into the count.
            return system.sendfile(socket_descriptor, descriptor, position, size_bytes)
        except BlockingIOError:
            return 0

    def sync(self, path: str) -> None:
        """Makes a file's bytes, or a folder's names, durable, whichever descriptor wrote them."""
        if self.durable:
            self._sync(path, system.flush_drive or system.fsync)

    def sync_together(self, paths: Collection[str]) -> dict[str, OSError]:
        """Syncs them all, in no order, with as few waits for the drive as it can. Returns those that failed."""
        failures: dict[str, OSError] = {}
        left = dict.fromkeys(paths)
        for folder, lock in self._locks.items() if self.durable else ():
            # Another node's lock may be closed at any moment.
            if not any(path.startswith(f"{folder}/") or path == folder for path in left):
                continue
            device, _ = _identity(system.fstat(lock))
            inside = [path for path in left if self._device_of(path, folder) == device]
            if system.flush_drive and inside:
                failures |= run_on_threads(partial(self._sync, flush=system.fsync), inside, few=_FEW_SYNCS)
                try:
                    self._sync(folder, system.flush_drive)
                except OSError as error:
                    failures |= dict.fromkeys(inside, error)
            elif len(inside) <= _FEW_SYNCS or not system.sync_whole_disk(lock):
                continue
            for path in inside:
                del left[path]
        return failures | run_on_threads(self.sync, left, few=_FEW_SYNCS)

    def size(self, path: str) -> int:
        return self._call(system.stat, path).st_size

    def modified_ms(self, path: str) -> int:
        return self._call(system.stat, path).st_mtime_ns // 1_000_000

    def space(self, path: str) -> tuple[int, int]:
        """The size of the disk that holds `path`, and how much of it is left for us, in bytes."""
        return system.space(self._locks.get(path, path))

    def read_file(self, path: str) -> bytes | None:
        """The whole file, or None if there is none."""
        try:
            descriptor = self._open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            data, size_bytes = b"", system.fstat(descriptor).st_size
            while part := system.pread(descriptor, size_bytes + 1, len(data)):
                data += part
            return data
        except OSError as error:
            error.filename = path
            raise
        finally:
            system.close(descriptor)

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
        self._verify_folder(path)
        (start, rest), (new_start, new_rest) = self._route(path), self._route(new_path)
        try:
            system.replace(rest, new_rest, src_dir_fd=start, dst_dir_fd=new_start)
        except OSError as error:
            error.filename, error.filename2 = path, new_path
            raise
        self._claims.rename(path, new_path)

    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""
        with suppress(FileNotFoundError):
            self._verify_folder(path)
            self._call(system.unlink, path)
        self._claims.drop(path)

    def make_folder(self, path: str) -> None:
        self._call(system.mkdir, path)
        self._claims.drop(path)

    def is_folder(self, path: str) -> bool:
        try:
            return S_ISDIR(self._call(system.stat, path).st_mode)
        except (OSError, ValueError):
            return False

    def list_folder(self, path: str) -> list[str]:
        descriptor = self._open(path, system.TO_LIST)
        try:
            return system.listdir(descriptor)
        finally:
            system.close(descriptor)

    def remove_folder(self, path: str) -> None:
        """With all that is in it, unless it is a locked one, which must be empty."""
        if path in self._locks:
            self.inspect(path)
            system.remove_locked_folder(path, self._locks[path])
            return
        self._verify_folder(path)
        self._call(system.rmtree, path)
        self._claims.drop(path)

    def claim(self, folder: str, segment_paths: Iterable[str]) -> None:
        """Remembers which folder and files have these paths. Never raises: what is gone, `inspect` will report."""
        with suppress(OSError):
            if folder not in self._claims:
                self._claims.add_folder(folder, _identity(self._call(system.stat, folder)))
            for path in segment_paths:
                if path not in self._claims:
                    self._claims.add_file(path, _identity(self._call(system.stat, path)))

    def unclaim(self, folder: str) -> None:
        self._claims.drop(folder)

    def inspect(self, path: str) -> Found:
        """Raises Replaced if `path` no longer leads to what was locked or claimed under that name."""
        if path in self._locks:
            status = system.stat(path)
            if not os.path.samestat(status, system.fstat(self._locks[path])):
                raise Replaced(path)
        else:
            status = self._call(system.stat, path)
            self._claims.verify(path, _identity(status))
        return Found(status.st_size, status.st_mtime_ns)

    def lock(self, path: str) -> int:
        """Locks a folder until `unlock` is given the returned descriptor. Raises BlockingIOError if it is locked."""
        if path in self._locks:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN), path)
        descriptor = system.lock_folder(path)
        # A new dictionary, as other threads may be reading the old one. A folder inside another comes first.
        self._locks = dict(sorted({**self._locks, path: descriptor}.items(), reverse=True))
        return descriptor

    def unlock(self, path: str, descriptor: int) -> None:
        """No work in the folder may be under way."""
        self._locks = {other: lock for other, lock in self._locks.items() if other != path}
        self._claims.drop_all_in(path)
        self.close(descriptor)

    def _route(self, path: str) -> tuple[int | None, str]:
        """The descriptor to start from, if any, and the way from there."""
        for folder, lock in self._locks.items():
            if path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("/", ""):
                return lock, path[len(folder) + 1 :] or "."
        return None, path

    def _call(self, function: Callable[..., ResultT], path: str, *arguments: Any) -> ResultT:
        start, rest = self._route(path)
        try:
            return function(rest, *arguments, dir_fd=start)
        except OSError as error:
            if error.errno is not None:
                error.filename = path
            raise

    def _open(self, path: str, flags: int) -> int:
        if path not in self._claims:
            self._verify_folder(path)
            return self._call(system.open_file, path, flags)
        descriptor = self._call(system.open_file, path, flags)
        try:
            self._claims.verify(path, _identity(system.fstat(descriptor)))
        except OSError:
            system.close(descriptor)
            raise
        return descriptor

    def _verify_folder(self, path: str) -> None:
        if folder := self._claims.folder_of(path):
            self.inspect(folder)

    def _device_of(self, path: str, locked_folder: str) -> int | None:
        """None unless it is known to be in that folder. A partition's folder may be a link to another disk."""
        if path == locked_folder:
            return _identity(system.fstat(self._locks[path]))[0]
        folder = self._claims.folder_of(path)
        if folder is None or folder.rpartition("/")[0] != locked_folder:
            return None
        identity = self._claims.identity_of(path) or self._claims.identity_of(folder)
        return identity[0] if identity else None

    def _sync(self, path: str, flush: Callable[[int], None]) -> None:
        descriptor = self._open(path, system.TO_SYNC)
        try:
            flush(descriptor)
        except OSError as error:
            # Some shared folders of virtual machines cannot sync a folder.
            if error.errno != errno.EINVAL or not self.is_folder(path):
                raise
        finally:
            system.close(descriptor)


def _identity(status: os.stat_result) -> FileIdentity:
    return status.st_dev, status.st_ino
