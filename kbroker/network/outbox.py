"""A connection's way out: gathers small replies into one write, and sends large ones as the socket takes them.

Records that wait stay in their files, which are pinned meanwhile. The transport never holds more than about one slice.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from kbroker.system import write_to_socket
from kbroker_protocol.codec import Chunk
from kbroker_protocol.schema import MIN_SENDFILE_BYTES

SLICE_BYTES = 128 * 1024  # small enough to stay in the CPU's cache from file to socket
_GATHERED_BYTES = 64 * 1024
_PROBE_BYTES = 4 * 1024
_TURN_BYTES = 8 * 1024 * 1024  # a reader that keeps up would otherwise hold the loop for a whole reply
_BOOKKEEPING_BYTES = 256  # roughly, for each chunk that waits


class Outbox:
    def __init__(
        self, transport: asyncio.Transport, on_room: Callable[[], None], on_failure: Callable[[str], None]
    ) -> None:
        """`on_room` must call `send_more`, as must the protocol's `resume_writing`. `on_failure` must abort."""
        transport.set_write_buffer_limits(0)  # so that it reports each time the socket fills and drains
        self.waiting: deque[Chunk] = deque()
        """What follows the gathered bytes."""
        self._transport = transport
        self._socket_fd: int = transport.get_extra_info("socket").fileno()
        self._on_room = on_room
        self._on_failure = on_failure
        self._gathered = bytearray()
        self._position = 0  # in the first chunk that waits
        self._waiting_bytes = 0

    @property
    def held_bytes(self) -> int:
        """Of memory."""
        return self._waiting_bytes + self._transport.get_write_buffer_size()

    def add(self, chunks: list[Chunk]) -> None:
        """Records on disk are sent or pinned at once, since the next request may delete them. Raises OSError."""
        turn_bytes = 0
        for index, chunk in enumerate(chunks):
            if len(chunk) >= MIN_SENDFILE_BYTES or self.waiting:
                self._queue(chunks[index:])
                return
            self._gathered += chunk if isinstance(chunk, bytes) else chunk.read_from(0)
            if len(self._gathered) > _GATHERED_BYTES:
                turn_bytes += len(self._gathered)
                self.flush()
                if turn_bytes >= _TURN_BYTES or not self._can_write_directly():
                    self._queue(chunks[index + 1 :])
                    return

    def send_more(self) -> None:
        """Goes on with what waits, until the socket is full or it is another connection's turn."""
        waiting, turn_bytes = self.waiting, 0
        try:
            while waiting and self._can_write_directly():
                if turn_bytes >= _TURN_BYTES:
                    asyncio.get_running_loop().call_soon(self._on_room)
                    return
                size_bytes = self._send_part(waiting[0], self._position)
                turn_bytes += max(size_bytes, _PROBE_BYTES)
                self._position += size_bytes
                if self._position == len(waiting[0]):
                    self._forget_first()
        except ConnectionError:
            self._transport.abort()
        except OSError as error:
            self._on_failure(f"the rest of its reply cannot be read: {error}")

    def flush(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._send(gathered)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def discard(self) -> None:
        while self.waiting:
            self._forget_first()

    def _queue(self, chunks: list[Chunk]) -> None:
        self.waiting += chunks
        self._waiting_bytes += sum(map(_memory_bytes, chunks))
        self.send_more()
        for chunk in self.waiting:
            if not isinstance(chunk, bytes):
                chunk.pin(self._on_failure)

    def _forget_first(self) -> None:
        chunk, self._position = self.waiting.popleft(), 0
        self._waiting_bytes -= _memory_bytes(chunk)
        if not isinstance(chunk, bytes):
            chunk.unpin()

    def _send_part(self, chunk: Chunk, position: int) -> int:
        """Returns how many of the chunk's bytes have been dealt with."""
        left_bytes = len(chunk) - position
        if left_bytes >= MIN_SENDFILE_BYTES:
            return self._send_large_part(chunk, position)
        self._gathered += part_of(chunk, position, left_bytes)
        if len(self._gathered) > _GATHERED_BYTES:
            self.flush()
        return left_bytes

    def _send_large_part(self, chunk: Chunk, position: int) -> int:
        self.flush()
        if not self._can_write_directly():
            return 0
        if isinstance(chunk, bytes):
            self._send(part := part_of(chunk, position, SLICE_BYTES))
            return len(part)
        sent_bytes = chunk.send_to(self._socket_fd, position)
        if position + sent_bytes == len(chunk):
            return sent_bytes
        # Only the transport can wait for room in its socket, so it is given a little to wait with.
        self._send(probe := chunk.read_from(position + sent_bytes, _PROBE_BYTES))
        return sent_bytes + len(probe)

    def _send(self, data: bytes | bytearray | memoryview) -> None:
        sent_bytes = self._write_directly(data) if self._can_write_directly() else 0
        if sent_bytes < len(data) and not self._transport.is_closing():
            self._transport.write(memoryview(data)[sent_bytes:])

    def _can_write_directly(self) -> bool:
        """Bytes may go round the transport only while it is empty."""
        return not self._transport.get_write_buffer_size() and not self._transport.is_closing()

    def _write_directly(self, data: bytes | bytearray | memoryview) -> int:
        try:
            return write_to_socket(self._socket_fd, data)
        except OSError:  # full or broken: either way the transport knows what to do
            return 0


def part_of(chunk: Chunk, position: int, max_bytes: int) -> bytes | memoryview:
    if isinstance(chunk, bytes):
        return memoryview(chunk)[position : position + max_bytes]
    return chunk.read_from(position, max_bytes)


def _memory_bytes(chunk: Chunk) -> int:
    return _BOOKKEEPING_BYTES + (len(chunk) if isinstance(chunk, bytes) else 0)
