"""The process on Windows."""

import sys

assert sys.platform == "win32"

import ctypes
import io
import msvcrt
import os
import signal
import stat
import subprocess
from collections.abc import Callable, Sequence
from ctypes.wintypes import DWORD, HANDLE
from typing import IO, TYPE_CHECKING, Any

from kbroker.system.piped_output import reporting_closed_pipe

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from socket import socket

_MOST_OPEN_FILES = 8192  # the C runtime's table
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # of 100 ns, since 1601
_ENABLE_VIRTUAL_TERMINAL_PROCESSING = 0x4

CLOCK_REALTIME, CLOCK_MONOTONIC = 0, 1
BINDS_OVERLAP = True
BOUND_PORT_REFUSES = True
NEEDS_REUSEADDR = False  # here it would take the port from whoever has it

_kernel = ctypes.PyDLL("kernel32")  # these calls are too short to let other threads in
_counts_per_second = ctypes.c_int64()
_kernel.QueryPerformanceFrequency(ctypes.byref(_counts_per_second))


def clock_gettime_ns(clock: int) -> int:
    """Before Python 3.13, the clocks of `time` move in steps of 16 ms."""
    reading = ctypes.c_int64()
    if clock == CLOCK_REALTIME:
        _kernel.GetSystemTimePreciseAsFileTime(ctypes.byref(reading))
        return (reading.value - _TICKS_BEFORE_1970) * 100
    _kernel.QueryPerformanceCounter(ctypes.byref(reading))
    return reading.value * 10**9 // _counts_per_second.value


def register_at_fork(**hooks: Callable[[], None]) -> None:
    """There is no fork here."""


def write_to_socket(descriptor: int, data: bytes | bytearray | memoryview) -> int:
    """A socket is no file here, and its transport writes at once."""
    return 0


def new_event_loop() -> "AbstractEventLoop":
    """Of asyncio's own loops, one stops at 512 sockets, and the other cannot watch a socket without reading it."""
    import winloop

    loop: AbstractEventLoop = winloop.new_event_loop()
    return loop


def open_files_limit() -> int:
    return _MOST_OPEN_FILES


def socket_number_limit() -> int:
    return sys.maxsize


def raise_open_files_limit() -> None:
    """It is fixed."""


def return_free_memory() -> None:
    """Windows takes it back unasked."""


def stop_signals() -> list[signal.Signals]:
    return [signal.SIGINT, signal.SIGBREAK, signal.SIGTERM]


def call_on_signal(loop: "AbstractEventLoop", number: signal.Signals, callback: Callable[[], None]) -> None:
    """winloop's own `add_signal_handler` hears only Ctrl-C."""
    signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(callback))


def unsent_bytes(connection: "socket") -> int:
    """Windows does not say."""
    return 0


def prepare_terminal() -> None:
    """Ctrl-Break acts as Ctrl-C, a console shows colours, and pipes and files get the same bytes as elsewhere."""
    signal.signal(signal.SIGBREAK, lambda *_: signal.raise_signal(signal.SIGINT))
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and stream.isatty():
            console, mode = HANDLE(msvcrt.get_osfhandle(stream.fileno())), DWORD()
            if _kernel.GetConsoleMode(console, ctypes.byref(mode)):
                _kernel.SetConsoleMode(console, mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING)
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
            if stream is sys.__stdout__:
                sys.stdout = reporting_closed_pipe(stream)


def is_file_on_disk(stream: IO[Any] | io.IOBase) -> bool:
    """Here a pipe claims to be seekable."""
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


def command_line(arguments: Sequence[str]) -> str:
    return subprocess.list2cmdline(arguments)
