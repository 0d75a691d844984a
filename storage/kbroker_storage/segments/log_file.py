"""Reading a `.log` file, which is record batches laid end to end. Memory stays within one batch or one chunk."""

from collections.abc import Callable, Iterator

from kbroker_protocol.batch import (
    CHECKSUMMED_FROM,
    HEADER,
    HEADER_BYTES,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    BatchHeader,
    crc32c_function,
)
from kbroker_storage.disk.open_files import File, Pin
from kbroker_storage.errors import DamagedSegment

# Enough to cross the default index interval in one read.
_HEADER_CHUNK_BYTES = 4096 + 512
_BATCH_CHUNK_BYTES = 256 * 1024


class LogSlice:
    """Whole batches of one file, not yet read. Use it or pin it before the loop runs anything else."""

    __slots__ = ("_file", "_pin", "_position", "_size_bytes", "end_offset")

    def __init__(self, file: File, position: int, size_bytes: int, end_offset: int) -> None:
        self.end_offset = end_offset
        """Above every offset in the slice, and no higher than the next batch's first."""
        self._file = file
        self._pin: Pin | None = None
        self._position = position
        self._size_bytes = size_bytes

    def __len__(self) -> int:
        return self._size_bytes

    def __bytes__(self) -> bytes:
        return self.read_from(0)

    def read_from(self, skip_bytes: int, max_bytes: int | None = None) -> bytes:
        """The slice without its first `skip_bytes`. Raises OSError."""
        position, size_bytes = self._position + skip_bytes, self._size_bytes - skip_bytes
        if max_bytes is not None:
            size_bytes = min(size_bytes, max_bytes)
        data = self._file.read(position, size_bytes)
        if len(data) != size_bytes:
            raise DamagedSegment(self._file.path, position + len(data))
        return data

    def batches(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Reads only as far as the caller goes. Raises OSError."""
        for _, header, batch in walk_batches(self._file, self._position, self._position + self._size_bytes):
            yield header, batch

    def unchecked_batches(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        """Reads the whole slice at once, and computes no checksum: the log has checked it. Raises OSError."""
        data, position = memoryview(self.read_from(0)), 0
        while position < self._size_bytes:
            if position + HEADER_BYTES > self._size_bytes:
                raise DamagedSegment(self._file.path, self._position + position)
            header = BatchHeader(*HEADER.unpack_from(data, position))
            stop = position + header.length + LOG_OVERHEAD_BYTES
            if header.magic != MAGIC or not position + HEADER_BYTES <= stop <= self._size_bytes:
                raise DamagedSegment(self._file.path, self._position + position)
            yield header, data[position:stop]
            position = stop

    def send_to(self, socket_descriptor: int, skip_bytes: int = 0) -> int:
        """Sends what a non-blocking socket will take, and returns how much that was. Raises OSError."""
        return self._file.send(self._position + skip_bytes, self._size_bytes - skip_bytes, socket_descriptor)

    def pin(self, on_cut: Callable[[str], None]) -> None:
        """Keeps it readable until `unpin`. If that fails, `on_cut` is told why, and it must not be read again."""
        self._pin = self._pin or self._file.pin(self._position + self._size_bytes, on_cut)

    def unpin(self) -> None:
        if self._pin:
            self._file.unpin(self._pin)
            self._pin = None


def walk_headers(file: File, position: int, end: int) -> Iterator[tuple[int, BatchHeader]]:
    """Yields each batch's position and header, without reading its records. Raises DamagedSegment."""
    chunk = b""
    chunk_position = position
    while position < end:
        if position + HEADER_BYTES > chunk_position + len(chunk):
            chunk, chunk_position = file.read(position, _HEADER_CHUNK_BYTES), position
            if len(chunk) < HEADER_BYTES:
                raise DamagedSegment(file.path, position)
        header = BatchHeader(*HEADER.unpack_from(chunk, position - chunk_position))
        size_bytes = header.length + LOG_OVERHEAD_BYTES
        if header.magic != MAGIC or not HEADER_BYTES <= size_bytes <= end - position:
            raise DamagedSegment(file.path, position)
        yield position, header
        position += size_bytes


def walk_batches(file: File, position: int, end: int) -> Iterator[tuple[int, BatchHeader, memoryview]]:
    """Yields each batch's position, header and bytes, having checked its CRC. Raises DamagedSegment."""
    ahead = memoryview(b"")
    while position < end:
        if len(ahead) < HEADER_BYTES:
            ahead = _read_ahead(file, position, HEADER_BYTES, end)
        header = BatchHeader(*HEADER.unpack_from(ahead))
        size_bytes = header.length + LOG_OVERHEAD_BYTES
        if header.magic != MAGIC or not HEADER_BYTES <= size_bytes <= end - position:
            raise DamagedSegment(file.path, position)
        if len(ahead) < size_bytes:
            ahead = _read_ahead(file, position, size_bytes, end)
        if crc32c_function()(ahead[CHECKSUMMED_FROM:size_bytes]) != header.crc:
            raise DamagedSegment(file.path, position)
        yield position, header, ahead[:size_bytes]
        ahead = ahead[size_bytes:]
        position += size_bytes


def _read_ahead(file: File, position: int, needed_bytes: int, end: int) -> memoryview:
    data = file.read(position, min(max(needed_bytes + HEADER_BYTES, _BATCH_CHUNK_BYTES), end - position))
    if len(data) < needed_bytes:
        raise DamagedSegment(file.path, position)
    return memoryview(data)
