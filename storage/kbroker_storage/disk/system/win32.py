"""The calls of Windows that `os` does not offer. Each raises OSError."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

_GENERIC_READ, _GENERIC_WRITE, _FILE_APPEND_DATA, _FILE_READ_ATTRIBUTES = 0x80000000, 0x40000000, 0x4, 0x80
_FILE_SHARE_READ_WRITE, _FILE_SHARE_DELETE = 0x3, 0x4
_CREATE_ALWAYS, _OPEN_EXISTING = 2, 3
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000  # which lets it open a folder
_ACCESS_DENIED, _SHARING_VIOLATION, _DIR_NOT_EMPTY, _ALREADY_EXISTS = 5, 32, 145, 183
_FILE_NOT_FOUND, _STATUS_DELETE_PENDING = 2, 0xC0000056
_INVALID_HANDLE = HANDLE(-1).value
_RETRY_DELAYS_MS = [2**power for power in range(10)]

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateMutexW.argtypes = LPVOID, BOOL, LPCWSTR
_kernel.CreateFileW.restype = _kernel.CreateMutexW.restype = HANDLE
_kernel.CloseHandle.argtypes = _kernel.FlushFileBuffers.argtypes = (HANDLE,)
_last_status = ctypes.WinDLL("ntdll").RtlGetLastNtStatus
_last_status.restype = DWORD
_sockets = ctypes.WinDLL("ws2_32", use_last_error=True)
_sockets.send.argtypes = HANDLE, ctypes.c_char_p, ctypes.c_int, ctypes.c_int


def open_file(path: str, flags: int, *, keeps_name: bool = False) -> int:
    """Unlike `os.open`, it opens folders too, and lets others rename or remove the file unless it `keeps_name`.

    With `O_APPEND` it asks for the least access that a sync needs, which a user has even to the top of a disk.
    """
    if flags & os.O_RDWR:
        access, options = _GENERIC_READ | _GENERIC_WRITE, 0
    else:
        access, options = _FILE_APPEND_DATA if flags & os.O_APPEND else _GENERIC_READ, _FILE_FLAG_BACKUP_SEMANTICS
    sharing = _FILE_SHARE_READ_WRITE | (0 if keeps_name else _FILE_SHARE_DELETE)
    return _open(path, access, sharing, _CREATE_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING, options)


def status_of(path: str) -> os.stat_result:
    """By way of a descriptor: `os.stat` may ask Windows in another way, and identities are compared with `fstat`'s."""
    descriptor = _open(
        path, 0, _FILE_SHARE_READ_WRITE | _FILE_SHARE_DELETE, _OPEN_EXISTING, _FILE_FLAG_BACKUP_SEMANTICS
    )
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def flush(descriptor: int) -> None:
    """`os.fsync` would hide the cause of a failure."""
    if not _kernel.FlushFileBuffers(msvcrt.get_osfhandle(descriptor)):
        raise ctypes.WinError(ctypes.get_last_error())


def send(socket_descriptor: int, data: bytes) -> int:
    sent_bytes: int = _sockets.send(socket_descriptor, data, len(data), 0)
    if sent_bytes < 0:
        raise ctypes.WinError(ctypes.get_last_error())
    return sent_bytes


@contextmanager
def unique_name(name: str) -> Iterator[bool]:
    """Says whether nobody else on this machine holds the name. It is held until the block or the process ends."""
    ctypes.set_last_error(0)
    handle = _kernel.CreateMutexW(None, False, f"Global\\{name}")
    code = ctypes.get_last_error()
    if not handle and code != _ACCESS_DENIED:  # that one means that another user holds it
        raise ctypes.WinError(code)
    try:
        yield code not in (_ALREADY_EXISTS, _ACCESS_DENIED)
    finally:
        if handle:
            _kernel.CloseHandle(handle)


def patiently(change: Callable[..., object], *paths: str) -> None:
    """Tries for a second, since virus scanners and indexers hold new files open for a moment."""
    for delay_ms in _RETRY_DELAYS_MS:
        try:
            change(*paths)
            return
        except OSError as error:
            if error.winerror not in (_ACCESS_DENIED, _SHARING_VIOLATION, _DIR_NOT_EMPTY):
                raise
        _kernel.Sleep(delay_ms)
    change(*paths)


def _open(path: str, access: int, sharing: int, disposition: int, options: int) -> int:
    for delay_ms in (*_RETRY_DELAYS_MS, None):
        handle = _kernel.CreateFileW(path, access | _FILE_READ_ATTRIBUTES, sharing, None, disposition, options, None)
        if handle != _INVALID_HANDLE:
            break
        # Where a removed file keeps its name until its last close, Windows says only that access is denied.
        code = ctypes.get_last_error()
        if code == _ACCESS_DENIED and _last_status() == _STATUS_DELETE_PENDING:
            code = _FILE_NOT_FOUND
        if code != _SHARING_VIOLATION or delay_ms is None:
            raise OSError(None, ctypes.FormatError(code), path, code)
        _kernel.Sleep(delay_ms)
    try:
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
    except OSError:
        _kernel.CloseHandle(handle)
        raise
