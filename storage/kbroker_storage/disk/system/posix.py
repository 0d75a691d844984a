"""The disk on Linux and macOS. Most names are the system's own calls, so that going through here costs nothing."""

import sys

assert sys.platform != "win32"

import errno
import os
import posix
import re
from collections.abc import Callable

TO_LIST = os.O_RDONLY | os.O_DIRECTORY
TO_SYNC = os.O_RDONLY

open_file = os.open
close = posix.close  # gevent replaces `os.close` with one that leaves a folder open, and so locked, until later
pread = os.pread
pwrite = os.pwrite
ftruncate = os.ftruncate
sendfile = os.sendfile
fsync = os.fsync
fstat = os.fstat
stat = os.stat
listdir = os.listdir
mkdir = os.mkdir
replace = os.replace
unlink = os.unlink


def long_path(path: str | os.PathLike[str]) -> str:
    """For code that reaches a data folder without a `FileSystem`: a form in which any topic's path can be opened."""
    return os.fspath(path)


def space(path: str | int) -> tuple[int, int]:
    disk = os.statvfs(path)
    return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize


def rmtree(path: str, *, dir_fd: int | None) -> None:
    import shutil

    shutil.rmtree(path, dir_fd=dir_fd)


def lock_folder(path: str) -> int:
    """Until the returned descriptor is closed. Raises BlockingIOError if it is locked."""
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        close(descriptor)
        raise
    return descriptor


def remove_locked_folder(path: str, lock: int) -> None:
    os.rmdir(path)


def sync_whole_disk(descriptor: int) -> bool:
    """Linux's syncfs. False if it is not to be trusted here, or if a write failed, since it does not say which."""
    # Before 5.8 it reported no errors. Shared and network folders may not pass it on to whoever has the disk.
    if sys.platform != "linux" or [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [5, 8]:
        return False
    device = os.fstat(descriptor).st_dev
    is_local = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (ext4|xfs) ".encode()
    try:
        import ctypes

        with open("/proc/self/mountinfo", "rb") as mounts:
            return bool(re.search(is_local, mounts.read(), re.MULTILINE)) and not ctypes.CDLL(None).syncfs(descriptor)
    except (OSError, ImportError, AttributeError):
        return False


flush_drive: Callable[[int], None] | None = None
"""Where fsync stops at the drive's cache: syncs a file, and saves all that earlier syncs have left in that cache."""

if sys.platform == "darwin":

    def _full_fsync(descriptor: int) -> None:
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
            os.fsync(descriptor)

    flush_drive = _full_fsync
