"""What only some systems have: one sync for a whole disk on Linux, and a flush of the drive's cache on macOS."""

import errno
import os
import re
import sys
from collections.abc import Callable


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
