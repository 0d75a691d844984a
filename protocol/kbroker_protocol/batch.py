"""The fixed header of a record batch (message format 2), and its checksum.

The checksum covers everything from the attributes on, so the base offset and leader epoch can change without it.
"""

import functools
import struct
from collections.abc import Callable, Iterator

import msgspec

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode, KafkaError

Buffer = bytes | bytearray | memoryview
WritableBuffer = bytearray | memoryview

HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = HEADER.size
# The base offset and the length, which the length does not count.
LOG_OVERHEAD_BYTES = 12
MAGIC_POSITION = 16
CHECKSUMMED_FROM = 21
MAGIC = 2

NO_TIMESTAMP = -1
NO_PRODUCER_ID = -1
NO_LEADER_EPOCH = -1
SEQUENCE_MASK = 0x7FFF_FFFF

# Attribute bits. Plain numbers, because every append tests them and an IntFlag is many times slower.
COMPRESSION_MASK = 0x07
LOG_APPEND_TIME_FLAG = 0x08
TRANSACTIONAL_FLAG = 0x10
CONTROL_FLAG = 0x20
# Compaction sets it, and then the base timestamp is when the batch's tombstones, or its marker, may go.
DELETE_HORIZON_FLAG = 0x40

_CHECKSUM = struct.Struct(">I")


class BatchHeader(msgspec.Struct, gc=False):
    """The fields in wire order."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp_ms: int
    max_timestamp_ms: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def last_sequence(self) -> int:
        return (self.base_sequence + self.last_offset_delta) & SEQUENCE_MASK

    @property
    def size_bytes(self) -> int:
        return LOG_OVERHEAD_BYTES + self.length

    @property
    def compression(self) -> Compression:
        """Raises ValueError for an unknown codec."""
        return Compression(self.attributes & COMPRESSION_MASK)

    @property
    def has_log_append_time(self) -> bool:
        return bool(self.attributes & LOG_APPEND_TIME_FLAG)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL_FLAG)

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & CONTROL_FLAG)


def read_header(data: Buffer, position: int = 0) -> BatchHeader:
    """Checks nothing. `data` must hold HEADER_BYTES from `position` on."""
    return BatchHeader(*HEADER.unpack_from(data, position))


def write_header(batch: WritableBuffer, header: BatchHeader) -> None:
    """Puts `header` at the front of `batch`, and gives both the length and checksum that now apply."""
    header.length = len(batch) - LOG_OVERHEAD_BYTES
    HEADER.pack_into(batch, 0, *msgspec.structs.astuple(header))
    header.crc = checksum(batch)
    _CHECKSUM.pack_into(batch, CHECKSUMMED_FROM - _CHECKSUM.size, header.crc)


def checksum(batch: Buffer) -> int:
    return crc32c_function()(memoryview(batch)[CHECKSUMMED_FROM:])


@functools.cache
def crc32c_function() -> Callable[[Buffer], int]:
    """An empty broker starts without the library, which knows CRC-32C by its other name."""
    from fastcrc.crc32 import iscsi

    return iscsi


def split_batches(data: Buffer) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Yields each whole batch, without checking its CRC. A fetch reply may end in a partial one, which is left out."""
    view = memoryview(data)
    position = 0
    while position + HEADER_BYTES <= len(view):
        header = read_header(view, position)
        if header.magic != MAGIC or header.size_bytes < HEADER_BYTES:
            raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"There is no record batch of format 2 at byte {position}.")
        end = position + header.size_bytes
        if end > len(view):
            return
        yield header, view[position:end]
        position = end
