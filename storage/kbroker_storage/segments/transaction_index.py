"""A segment's `.txnindex`, in Kafka's layout: the transactions that its markers abort, in the markers' order.

The file exists only if there are some, so the log's progress keeps its size: that is how start-up tells a lost one.
It is read when first needed, and recovery rebuilds it with its segment.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kbroker_storage.disk.open_files import File
from kbroker_storage.errors import DamagedSegment

_VERSION = 0
_ENTRY = struct.Struct(">hqqqq")


class Abort(NamedTuple):
    producer_id: int
    first_offset: int
    marker_offset: int
    # The last stable offset just after the marker: no transaction that ends later began below it.
    stable_offset: int


class TransactionIndex:
    __slots__ = ("_entries", "_stored_bytes", "file")

    def __init__(self, file: File, stored_bytes: int) -> None:
        self.file = file
        self._entries = None if stored_bytes else bytearray()
        self._stored_bytes = stored_bytes

    @property
    def size_bytes(self) -> int:
        return self._stored_bytes if self._entries is None else len(self._entries)

    def load(self) -> bytearray:
        """Raises OSError."""
        if self._entries is None:
            entries = bytearray(self.file.read(0, self._stored_bytes))
            self.file.close()
            torn_bytes = len(entries) % _ENTRY.size
            if torn_bytes or len(entries) < self._stored_bytes:
                raise DamagedSegment(self.file.path, len(entries) - torn_bytes)
            self._entries = entries
        return self._entries

    def append(self, abort: Abort) -> None:
        """Never fails once it is loaded: what cannot be written stays in memory, for `flush` to report."""
        self.load().extend(_ENTRY.pack(_VERSION, *abort))
        with suppress(OSError):
            self.flush()

    def flush(self) -> None:
        if self._entries is not None and self._stored_bytes < len(self._entries):
            if not self._stored_bytes:
                self.file.create()
            self.file.write(self._stored_bytes, self._entries[self._stored_bytes :])
            self._stored_bytes = len(self._entries)

    def cut(self, end_offset: int) -> None:
        """Drops those whose marker is at or after `end_offset`. Raises OSError."""
        entries = self.load()
        del entries[len(entries) - _ENTRY.size * sum(1 for _ in self.ending_from(end_offset)) :]
        if len(entries) < self._stored_bytes:
            self.file.truncate(len(entries))
            self._stored_bytes = len(entries)

    def ending_from(self, offset: int) -> Iterator[Abort]:
        """Those whose marker is at or after `offset`. Raises OSError."""
        positions = range(0, len(self.load()), _ENTRY.size)
        first = bisect_left(positions, offset, key=lambda position: self._entry_at(position).marker_offset)
        return map(self._entry_at, positions[first:])

    def _entry_at(self, position: int) -> Abort:
        version, *fields = _ENTRY.unpack_from(self.load(), position)
        abort = Abort(*fields)
        is_ordered = 0 <= abort.first_offset <= abort.marker_offset and abort.stable_offset <= abort.marker_offset + 1
        if version != _VERSION or not is_ordered:
            raise DamagedSegment(self.file.path, position)
        return abort
