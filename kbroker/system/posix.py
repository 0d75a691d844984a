"""The process on Linux and macOS."""

import sys

assert sys.platform != "win32"

import os
import resource
import signal
import time
from collections.abc import Callable, Sequence
from io import IOBase
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from socket import socket

_MOST_OPEN_FILES = 2**20
_SOL_SOCKET, _SO_NWRITE = 0xFFFF, 0x1024  # macOS
_SIOCOUTQNSD = 0x894B  # Linux

# Unlike `time.time` and `time.monotonic`, this keeps running when a user's test freezes time with freezegun.
clock_gettime_ns = time.clock_gettime_ns
CLOCK_REALTIME, CLOCK_MONOTONIC = time.CLOCK_REALTIME, time.CLOCK_MONOTONIC

register_at_fork = os.register_at_fork

write_to_socket = os.write
"""Past the socket's transport. Returns the bytes written, and the transport must be given the rest."""

BINDS_OVERLAP = sys.platform != "linux"
"""Whether one address of a port can be bound while another program listens on all of them, or the other way round."""
BOUND_PORT_REFUSES = sys.platform == "linux"
"""Whether a client of a port that is bound and not listening is refused. macOS leaves it waiting."""
NEEDS_REUSEADDR = True
"""Whether it takes `SO_REUSEADDR` to bind a port that closed connections still have."""


def new_event_loop() -> "AbstractEventLoop":
    import uvloop

    return uvloop.new_event_loop()


def open_files_limit() -> int:
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft_limit == resource.RLIM_INFINITY else soft_limit


socket_number_limit = open_files_limit
"""No socket can have this number, or a higher one."""


def raise_open_files_limit() -> None:
    """As far as the system lets it. macOS reports no hard limit, and refuses what is above its real one."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, _MOST_OPEN_FILES)
    while soft_limit != resource.RLIM_INFINITY and wanted > soft_limit:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))
            break
        except (ValueError, OSError):
            wanted //= 2


def return_free_memory() -> None:
    """glibc keeps what was freed in the middle of its heap until it is asked."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def stop_signals() -> list[signal.Signals]:
    # A closed terminal stops the broker too, except under nohup.
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]


def call_on_signal(loop: "AbstractEventLoop", number: signal.Signals, callback: Callable[[], None]) -> None:
    loop.add_signal_handler(number, callback)


def unsent_bytes(connection: "socket") -> int:
    """What the kernel holds for the other end. Raises OSError."""
    if sys.platform == "darwin":
        return connection.getsockopt(_SOL_SOCKET, _SO_NWRITE)
    import fcntl

    return int.from_bytes(fcntl.ioctl(connection.fileno(), _SIOCOUTQNSD, bytes(4)), sys.byteorder)


def prepare_terminal() -> None:
    """For a command, before it reads or prints. Nothing is needed here."""


def is_file_on_disk(stream: IO[Any] | IOBase) -> bool:
    return stream.seekable() and not stream.isatty()


def command_line(arguments: Sequence[str]) -> str:
    """For a person to paste into a shell."""
    import shlex

    return shlex.join(arguments)
