"""The four codecs, in the framings that Kafka's clients use.

Decompression stops at a cap, whatever the input claims. A codec's library is imported on first use.
"""

import io
import struct
from collections.abc import Iterator
from enum import IntEnum

from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.varint import read_unsigned

_CHUNK_BYTES = 256 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_PIECE_BYTES = 8 * 1024
_GZIP_WINDOW_BITS = 31
_LZ4_FLAGS_POSITION = 4
_LZ4_INDEPENDENT_BLOCKS = 0x20
# Kafka's default level stands for the fast compressor, and every other for the thorough one.
_LZ4_FAST_LEVEL = 9
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_ZSTD_DEFAULT_LEVEL = 3
# This much can expand to 32 MiB at most.
_ZSTD_PIECE_BYTES = 1024


class Compression(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class DecompressionError(ValueError):
    """The bytes are not what their codec writes."""


def compress(compression: Compression, data: bytes, level: int | None = None) -> bytes:
    """`level` is on the scale of Kafka's `compression.<codec>.level`."""
    match compression:
        case Compression.NONE:
            return data
        case Compression.GZIP:
            import zlib

            return zlib.compress(data, level or zlib.Z_DEFAULT_COMPRESSION, _GZIP_WINDOW_BITS)
        case Compression.SNAPPY:
            return _compress_snappy(data)
        case Compression.LZ4:
            import lz4.frame

            effort = 0 if level is None or level == _LZ4_FAST_LEVEL else max(level, lz4.frame.COMPRESSIONLEVEL_MINHC)
            return bytes(lz4.frame.compress(data, compression_level=effort, block_linked=False, store_size=False))
        case Compression.ZSTD:
            import zstandard

            return zstandard.compress(data, level or _ZSTD_DEFAULT_LEVEL)


def decompress(compression: Compression, data: bytes | memoryview, max_bytes: int) -> bytes:
    """Raises DecompressionError for bad input, and KafkaError(MESSAGE_TOO_LARGE) for output past `max_bytes`."""
    match compression:
        case Compression.NONE:
            return bytes(data)
        case Compression.GZIP:
            chunks = _gzip_chunks(memoryview(data))
        case Compression.SNAPPY:
            chunks = _snappy_chunks(bytes(data), max_bytes)
        case Compression.LZ4:
            chunks = _lz4_chunks(memoryview(data))
        case Compression.ZSTD:
            chunks = _zstd_chunks(data)
    output = io.BytesIO()  # unlike a join, it never holds the bytes twice
    for chunk in chunks:
        if output.tell() + len(chunk) > max_bytes:
            raise _too_large(max_bytes)
        output.write(chunk)
    return output.getvalue()


def decompress_if_light(compression: Compression, data: bytes | memoryview, max_bytes: int, quick_bytes: int) -> bytes:
    """As `decompress`, but raises NeedsTime for output past `quick_bytes`."""
    if len(data) > quick_bytes:
        raise NeedsTime
    try:
        return decompress(compression, data, min(max_bytes, quick_bytes))
    except KafkaError:
        if max_bytes <= quick_bytes:
            raise
        raise NeedsTime from None


def _too_large(max_bytes: int) -> KafkaError:
    message = f"The batch expands past message.max.decompressed.bytes, which is {max_bytes}; send smaller batches."
    return KafkaError(ErrorCode.MESSAGE_TOO_LARGE, message)


def _gzip_chunks(data: memoryview) -> Iterator[bytes]:
    import zlib

    member = zlib.decompressobj(_GZIP_WINDOW_BITS)
    while not member.eof:
        piece = data[:_GZIP_PIECE_BYTES]  # the library copies whatever input it leaves
        try:
            chunk = member.decompress(piece, _CHUNK_BYTES)
        except zlib.error as error:
            raise DecompressionError(f"bad gzip data: {error}") from error
        if not (chunk or piece or member.eof):
            raise DecompressionError("bad gzip data: it is cut short")
        data = data[len(piece) - len(member.unused_data if member.eof else member.unconsumed_tail) :]
        # Java reads on into a further member, and ignores anything else.
        if member.eof and data[: len(_GZIP_MAGIC)] == _GZIP_MAGIC:
            member = zlib.decompressobj(_GZIP_WINDOW_BITS)
        yield chunk


def _compress_snappy(data: bytes) -> bytes:
    import snappy

    parts = [_XERIAL_HEADER]
    for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
        block = snappy.compress(data[start : start + _XERIAL_BLOCK_BYTES])
        parts += (len(block).to_bytes(4), block)
    return b"".join(parts)


def _snappy_chunks(data: bytes, max_bytes: int) -> Iterator[bytes]:
    import snappy

    # Java and the Python clients frame their blocks; librdkafka and franz-go send a bare one.
    blocks = _xerial_blocks(data) if data.startswith(_XERIAL_MAGIC) else [data]
    try:
        for block in blocks:
            # The library allocates whatever size the block declares.
            if read_unsigned(block, 0)[0] > max_bytes:
                raise _too_large(max_bytes)
            yield snappy.uncompress(block)
    except (snappy.UncompressError, IndexError, ValueError) as error:
        raise DecompressionError("bad snappy data") from error


def _xerial_blocks(data: bytes) -> Iterator[bytes]:
    position = len(_XERIAL_HEADER)
    while position < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start])
        if position > len(data):
            raise ValueError("a block is cut short")
        yield data[start:position]


def _lz4_chunks(data: memoryview) -> Iterator[bytes]:
    import lz4.frame

    if len(data) > _LZ4_FLAGS_POSITION and not data[_LZ4_FLAGS_POSITION] & _LZ4_INDEPENDENT_BLOCKS:
        raise DecompressionError("bad lz4 data: Java consumers can read only independent blocks")
    context = lz4.frame.create_decompression_context()
    finished = False
    while not finished:
        try:
            chunk, consumed_bytes, finished = lz4.frame.decompress_chunk(context, data, max_length=_CHUNK_BYTES)
        except RuntimeError as error:
            raise DecompressionError(f"bad lz4 data: {error}") from error
        if not (chunk or consumed_bytes or finished):
            raise DecompressionError("bad lz4 data: the frame is cut short")
        data = data[consumed_bytes:]
        yield chunk


def _zstd_chunks(data: bytes | memoryview) -> Iterator[bytes]:
    import zstandard

    # As a stream, because a frame need not declare its size. Of the library's two streams, only this one tells when
    # a frame is cut short; it has no cap on output, so it gets little input at a time.
    decompressor = zstandard.ZstdDecompressor()
    frame = None
    position = 0
    while position < len(data):
        frame = frame or decompressor.decompressobj()
        piece = data[position : position + _ZSTD_PIECE_BYTES]
        try:
            yield frame.decompress(piece)
        except zstandard.ZstdError as error:
            raise DecompressionError(f"bad zstd data: {error}") from error
        position += len(piece) - len(frame.unused_data)
        if frame.eof:
            frame = None
    if frame is not None:
        raise DecompressionError("bad zstd data: the frame is cut short")
