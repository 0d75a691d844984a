"""Descriptors that are set aside for loading code, since most of the broker's is loaded only when it is first used.

The reserve is an import hook, so it covers every late import, a library's too. It takes no part in an import while the
process has descriptors to spare. Otherwise it closes its own for the length of the import, and then takes them back
before a socket or a segment can.
"""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from io import FileIO
from types import ModuleType
from typing import Any

# An import has one file open at a time. The others are for a thread that takes one meanwhile.
_SIZE = 3
_CHANGING_HOOKS = threading.Lock()


class ImportReserve:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may import while it is held
        self._held: list[FileIO] = []  # not bare descriptors, since gevent puts off `os.close`
        self._borrower_count = 0
        self._is_open = False

    def open(self) -> None:
        self._is_open = True
        self._fill()
        # A new list, since another thread may be going through the old one.
        with _CHANGING_HOOKS:
            sys.meta_path = [self, *sys.meta_path]

    def close(self) -> None:
        with _CHANGING_HOOKS:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        with self._lock:
            self._is_open = False
            self._release()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        self._fill()
        if _has_a_free_descriptor() or not (self._held or self._borrower_count):
            return None
        with self.lent():
            others = (finder for finder in sys.meta_path if not isinstance(finder, ImportReserve))
            finders = (finder for finder in others if hasattr(finder, "find_spec"))  # an old copy of six has none
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            spec.loader = _BorrowingLoader(self, spec.loader)  # type: ignore[assignment]
        return spec

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self._lock:
            self._borrower_count += 1
            self._release()
        try:
            yield
        finally:
            with self._lock:
                self._borrower_count -= 1
                self._fill()

    def _fill(self) -> None:
        with self._lock, suppress(OSError):
            while self._is_open and not self._borrower_count and len(self._held) < _SIZE:
                self._held.append(FileIO(os.devnull))

    def _release(self) -> None:
        while self._held:
            self._held.pop().close()


class _BorrowingLoader:
    def __init__(self, reserve: ImportReserve, loader: Any) -> None:
        self._reserve = reserve
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> Any:
        with self._reserve.lent():
            return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with self._reserve.lent():
            self._loader.exec_module(module)


def _has_a_free_descriptor() -> bool:
    try:
        FileIO(os.devnull).close()
    except OSError:
        return False
    return True
