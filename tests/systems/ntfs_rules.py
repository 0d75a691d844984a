"""A pytest plugin that adds a rule of Windows that Wine lacks: a folder with an open file in it cannot be renamed."""

import _winapi
import ctypes
import os

import pytest

_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = ctypes.c_ssize_t


def _is_open(path):
    """Then it cannot be opened without sharing it."""
    handle = _kernel.CreateFileW(path, _winapi.GENERIC_READ, 0, None, _winapi.OPEN_EXISTING, 0, None)
    if handle == -1:
        return ctypes.get_last_error() == _SHARING_VIOLATION
    _winapi.CloseHandle(handle)
    return False


@pytest.fixture(autouse=True, scope="session")
def _open_files_hold_their_folder():
    replace = os.replace

    def strict_replace(path, new_path):
        if os.path.isdir(path) and any(_is_open(os.path.join(path, name)) for name in os.listdir(path)):
            raise ctypes.WinError(_ACCESS_DENIED)
        replace(path, new_path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", strict_replace)
        yield
