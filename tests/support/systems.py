"""What the tests do differently on Windows and macOS."""

import ctypes
import os
import signal
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

IS_WINDOWS = sys.platform == "win32"
# Windows has no SIGTERM that a process can catch. Ctrl-Break stands for it.
STOP_SIGNAL = signal.SIGBREAK if IS_WINDOWS else signal.SIGTERM


def needs_linux(what):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"only Linux has {what}")


def needs_posix(what):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {what}")


def send_signal(process, number):
    """On Windows it does what a console does for the key, which would otherwise reach the test run too."""
    if not IS_WINDOWS:
        process.send_signal(number)
        return
    kernel, handle = ctypes.WinDLL("kernelbase", use_last_error=True), ctypes.c_void_p
    kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = handle
    event = {signal.SIGINT: signal.CTRL_C_EVENT, signal.SIGBREAK: signal.CTRL_BREAK_EVENT}[number]
    target = handle(kernel.OpenProcess(0x1FFFFF, False, _interpreter_of(process).pid))
    thread = kernel.CreateRemoteThread(target, None, handle(0), kernel.CtrlRoutine, handle(event), 0, None)
    assert thread, ctypes.WinError(ctypes.get_last_error())
    kernel.CloseHandle(handle(thread))
    kernel.CloseHandle(target)


def kill(process):
    """Returns once its files and ports are free."""
    if IS_WINDOWS and process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            (interpreter := _interpreter_of(process)).kill()
            interpreter.wait()
    process.kill()
    process.wait()


def _interpreter_of(process):
    """In a virtual environment on Windows, python.exe only launches the real one."""
    started = psutil.Process(process.pid)
    children = started.children() if sys.prefix != sys.base_prefix else ()
    return next((child for child in children if child.name().startswith("python")), started)


class OutputFile:
    """For a child to write to while the test reads it, which a NamedTemporaryFile does not allow on Windows."""

    def __init__(self):
        self._descriptor, self._path = tempfile.mkstemp(suffix=".log")
        self.close = weakref.finalize(self, _discard, self._descriptor, self._path)

    def fileno(self):
        return self._descriptor

    def read(self):
        return Path(self._path).read_text(encoding="utf-8", errors="replace")


def _discard(descriptor, path):
    os.close(descriptor)
    with suppress(PermissionError):  # on Windows, while a child still has it
        os.unlink(path)
