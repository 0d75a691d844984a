"""Ready-made requests, five in flight on one connection. No record is encoded while the clock runs."""

import functools
import itertools
import random
import socket
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.records import Record, build_batch

IN_FLIGHT = 5
KIB = 1024
MIB = 1024 * KIB
_RECEIVE_BUFFER_BYTES = 4 * MIB
_TIMEOUT_S = 30


def batch_of(count: int, value_bytes: int) -> bytes:
    generator = random.Random(0)
    now_ms = time.time_ns() // 1_000_000
    return bytes(build_batch(Record(value=generator.randbytes(value_bytes), timestamp_ms=now_ms) for _ in range(count)))


@functools.cache
def records_that_fit(batch_bytes: int, value_bytes: int) -> int:
    count = batch_bytes // value_bytes
    while len(batch_of(count, value_bytes)) > batch_bytes:
        count -= 1
    return count


def pump(
    connection: socket.socket, frames: Iterable[bytes], duration_s: float, on_reply: Callable[[memoryview], object]
) -> float:
    """Sends frames until they or the time run out, and returns the seconds from the first one to the last reply.

    Each frame is a write of its own, as a real client's is. A reply's view is valid only during `on_reply`.
    """
    unsent = iter(frames)
    replies = _replies(connection)
    with _blocking(connection):
        started = time.perf_counter()
        in_flight = 0
        for frame in itertools.islice(unsent, IN_FLIGHT):
            connection.sendall(frame)
            in_flight += 1
        for frame in unsent:
            on_reply(next(replies))
            connection.sendall(frame)
            if time.perf_counter() - started > duration_s:
                break
        for _ in range(in_flight):
            on_reply(next(replies))
        return time.perf_counter() - started


def _replies(connection: socket.socket) -> Iterator[memoryview]:
    """Frames without their size prefix. Small ones are read several at a time, and large ones are never moved."""
    buffer = memoryview(bytearray(_RECEIVE_BUFFER_BYTES))
    start = end = 0
    while True:
        wanted = 4 * KIB
        if end - start >= SIZE_PREFIX.size:
            frame_end = start + SIZE_PREFIX.size + SIZE_PREFIX.unpack_from(buffer, start)[0]
            if frame_end <= end:
                yield buffer[start + SIZE_PREFIX.size : frame_end]
                start = frame_end
                continue
            wanted = frame_end - end
        if start:
            buffer[: end - start] = buffer[start:end]
            start, end = 0, end - start
        if not (received := connection.recv_into(buffer[end:], wanted)):
            raise ConnectionError("the broker closed the connection")
        end += received


@contextmanager
def _blocking(connection: socket.socket) -> Iterator[None]:
    """Leaves time-outs to the kernel: Python's own cost one more system call for each send and receive."""
    timeout_s = connection.gettimeout()
    connection.settimeout(None)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _TIMEOUT_S, 0))
    yield
    connection.settimeout(timeout_s)
