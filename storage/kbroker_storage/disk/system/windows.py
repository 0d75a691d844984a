"""POSIX's rules for files, on Windows: a file or folder can be renamed, replaced or removed while it is open.

A removed file may keep its name until its last close, so an open one is first moved to the top of the data folder.
Windows refuses to replace an open file, or to rename a folder that has one in it. Such files are closed for that moment
and opened again, so a descriptor here is a number of our own, which stays the same meanwhile.
"""

import sys

assert sys.platform == "win32"

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from threading import Lock, RLock

from kbroker_storage.disk.system import win32
from kbroker_storage.disk.system.win32 import patiently

TO_LIST = os.O_RDONLY
TO_SYNC = os.O_APPEND

_LONG = "\\\\?\\"
_REMOVED_NAME = re.compile(r"kbroker\.[0-9a-f]{16}\.deleted")
_SENT_BYTES = 256 * 1024


class _OpenFile:
    def __init__(self, path: str, flags: int, *, keeps_name: bool = False) -> None:
        self.path = path
        self.flags = flags & ~os.O_CREAT
        self.descriptor = win32.open_file(path, flags, keeps_name=keeps_name)
        self.in_use = Lock()
        self.on_close = ExitStack()

    def let_go(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor != -1:
            os.close(descriptor)


# These stand for the process's table of descriptors, so all brokers share them.
_files: dict[int, _OpenFile] = {}
_numbers = count()
_changing_names = RLock()


def long_path(path: str | os.PathLike[str]) -> str:
    """In this form it may be longer than 260 characters, and a name such as `con.x-0` is no device."""
    # Not `abspath`, which would already take `con.x-0` for one.
    whole = os.path.normpath(os.path.join(os.getcwd(), path).replace("/", "\\"))
    if whole.startswith(_LONG):
        return whole
    return f"{_LONG}UNC{whole[1:]}" if whole.startswith("\\\\") else _LONG + whole


def open_file(path: str, flags: int, mode: int = 0, *, dir_fd: int | None) -> int:
    with _changing_names:
        return _register(_OpenFile(_follow(path, dir_fd), flags))


def close(descriptor: int) -> None:
    file = _files[descriptor]
    with file.in_use, file.on_close:
        try:
            file.let_go()
        finally:
            del _files[descriptor]


def pread(descriptor: int, size_bytes: int, position: int) -> bytes:
    file = _files[descriptor]
    with file.in_use:
        os.lseek(file.descriptor, position, os.SEEK_SET)
        return os.read(file.descriptor, size_bytes)


def pwrite(descriptor: int, data: bytes | bytearray | memoryview, position: int) -> int:
    file = _files[descriptor]
    with file.in_use:
        os.lseek(file.descriptor, position, os.SEEK_SET)
        return os.write(file.descriptor, data)


def ftruncate(descriptor: int, size_bytes: int) -> None:
    file = _files[descriptor]
    with file.in_use:
        os.ftruncate(file.descriptor, size_bytes)


def sendfile(socket_descriptor: int, descriptor: int, position: int, size_bytes: int) -> int:
    """Not TransmitFile, of which desktop editions run only two at a time."""
    return win32.send(socket_descriptor, pread(descriptor, min(size_bytes, _SENT_BYTES), position))


def fsync(descriptor: int) -> None:
    file = _files[descriptor]
    with file.in_use:
        win32.flush(file.descriptor)


flush_drive: Callable[[int], None] | None = None


def sync_whole_disk(descriptor: int) -> bool:
    """Only an administrator may."""
    return False


def fstat(descriptor: int) -> os.stat_result:
    file = _files[descriptor]
    with file.in_use:
        return os.fstat(file.descriptor)


def stat(path: str, *, dir_fd: int | None = None) -> os.stat_result:
    return win32.status_of(_follow(path, dir_fd))


def space(path: str | int) -> tuple[int, int]:
    disk = shutil.disk_usage(_files[path].path if isinstance(path, int) else long_path(path))
    return disk.total, disk.free


def listdir(descriptor: int) -> list[str]:
    return [name for name in os.listdir(_files[descriptor].path) if not _REMOVED_NAME.fullmatch(name)]


def mkdir(path: str, *, dir_fd: int | None) -> None:
    os.mkdir(_follow(path, dir_fd))


def replace(path: str, new_path: str, *, src_dir_fd: int | None, dst_dir_fd: int | None) -> None:
    path, new_path = _follow(path, src_dir_fd), _follow(new_path, dst_dir_fd)
    with _changing_names, ExitStack() as afterwards:
        moved, inside, replaced = _open_at(path), _open_in(path), _open_at(new_path)
        kept_path = new_path
        if replaced:  # a second name keeps it for its readers, and lets the first change hands in one step
            os.link(new_path, kept_path := _removed_path(new_path, dst_dir_fd))
            afterwards.callback(_clear_away, kept_path)
        with _closed_meanwhile(inside + replaced):
            patiently(os.replace, path, new_path)
            for file in moved + inside:
                file.path = new_path + file.path.removeprefix(path)
            for file in replaced:
                file.path = kept_path


def unlink(path: str, *, dir_fd: int | None) -> None:
    path = _follow(path, dir_fd)
    with _changing_names:
        if _open_at(path):
            _remove_open_file(path, dir_fd)
        else:
            patiently(os.unlink, path)


def rmtree(path: str, *, dir_fd: int | None) -> None:
    path = _follow(path, dir_fd)
    with _changing_names:
        for open_path in {file.path for file in _open_in(path)}:
            _remove_open_file(open_path, dir_fd)
    patiently(shutil.rmtree, path)


def lock_folder(path: str) -> int:
    """The lock is a named object, so nothing is written to a folder that may not be ours. Nobody can move it."""
    folder = _OpenFile(long_path(path), TO_LIST, keeps_name=True)
    descriptor = _register(folder)
    try:
        status = fstat(descriptor)
        if not folder.on_close.enter_context(win32.unique_name(f"kbroker-{status.st_dev:x}-{status.st_ino:x}")):
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN), path)
        for name in filter(_REMOVED_NAME.fullmatch, os.listdir(folder.path)):  # a crash left it
            _clear_away(os.path.join(folder.path, name))
    except OSError:
        close(descriptor)
        raise
    return descriptor


def remove_locked_folder(path: str, lock: int) -> None:
    _files[lock].let_go()
    patiently(os.rmdir, long_path(path))


def _register(file: _OpenFile) -> int:
    _files[descriptor := next(_numbers)] = file
    return descriptor


def _follow(path: str, start: int | None) -> str:
    if start is None:
        return long_path(path)
    return _files[start].path if path == "." else os.path.join(_files[start].path, path.replace("/", "\\"))


def _open_at(path: str) -> list[_OpenFile]:
    return [file for file in list(_files.values()) if file.path == path]


def _open_in(folder: str) -> list[_OpenFile]:
    prefix = f"{folder}\\"
    return [file for file in list(_files.values()) if file.path.startswith(prefix)]


@contextmanager
def _closed_meanwhile(files: list[_OpenFile]) -> Iterator[None]:
    """Waits for each one's read or sync to end. It is opened again at the path that it has by then."""

    def reopen(file: _OpenFile) -> None:
        with suppress(OSError):  # its next use reports it
            file.descriptor = win32.open_file(file.path, file.flags)

    with ExitStack() as afterwards:
        for file in files:
            afterwards.enter_context(file.in_use)
            if file.descriptor != -1:
                file.let_go()
                afterwards.callback(reopen, file)
        yield


def _remove_open_file(path: str, data_folder: int | None) -> None:
    patiently(os.rename, path, removed_path := _removed_path(path, data_folder))
    for file in _open_at(path):
        file.path = removed_path
    _clear_away(removed_path)


def _removed_path(path: str, data_folder: int | None) -> str:
    """A partition's folder may be a link to another disk, and then the file stays in it."""
    folder = os.path.dirname(path)
    if data_folder is not None and fstat(data_folder).st_dev == win32.status_of(folder).st_dev:
        folder = _files[data_folder].path
    return os.path.join(folder, f"kbroker.{os.urandom(8).hex()}.deleted")


def _clear_away(removed_path: str) -> None:
    with suppress(OSError):  # the next start tries again
        patiently(os.unlink, removed_path)
