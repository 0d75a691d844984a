"""Makes a forked child let go of the brokers' sockets and locks.

Otherwise a port would stay open, and a folder locked, for as long as the child lives. The child finds them among its
descriptors, since the broker's thread may have been opening or closing one at the moment of the fork.
"""

import _socket  # gevent and eventlet replace `socket.socket` with one that changes a descriptor's mode
import os
import stat
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

from kbroker import system
from kbroker.broker.runtime.import_reserve import ImportReserve


class Owner(Protocol):
    @property
    def ports(self) -> Collection[int]: ...
    @property
    def locked_folders(self) -> Collection[Path]: ...

    def disown(self) -> None:
        """In the child, which does not have the broker's thread."""


owners: WeakSet[Owner] = WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.pipe = [*map(FileIO, os.pipe(), "rw")] if owners else None


def _in_parent() -> None:
    """Waits for the child, or a restart straight after the fork could find the port taken."""
    if _forking.pipe:
        reading, writing = _forking.pipe
        writing.close()
        with reading:
            reading.read(1)


def _in_child() -> None:
    if not _forking.pipe:
        return
    reading, writing = _forking.pipe
    try:
        sys.meta_path = [each for each in sys.meta_path if not isinstance(each, ImportReserve)]  # its lock may be held
        _release(
            {port for each in owners for port in each.ports}, [path for each in owners for path in each.locked_folders]
        )
        while owners:
            owners.pop().disown()
    finally:
        with reading, writing:
            writing.write(b".")


def _release(ports: Collection[int], folders: Collection[Path]) -> None:
    """Each descriptor is pointed at nothing, and not closed, since some object still has its number."""
    locks = [folder.stat() for folder in folders if folder.exists()]
    default_timeout = _socket.getdefaulttimeout()
    _socket.setdefaulttimeout(None)  # or looking at a socket would make it non-blocking, for the parent too
    with open(os.devnull, "rb") as nothing:
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # such as that of the listing itself
                status = os.fstat(descriptor)
                is_port = stat.S_ISSOCK(status.st_mode) and _tcp_port_of(descriptor) in ports
                if is_port or any(os.path.samestat(status, lock) for lock in locks):
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _socket.setdefaulttimeout(default_timeout)


def _tcp_port_of(descriptor: int) -> int | None:
    borrowed = _socket.socket(fileno=descriptor)
    try:
        is_tcp = borrowed.family in (_socket.AF_INET, _socket.AF_INET6) and borrowed.type == _socket.SOCK_STREAM
        return int(borrowed.getsockname()[1]) if is_tcp else None
    finally:
        borrowed.detach()


system.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
