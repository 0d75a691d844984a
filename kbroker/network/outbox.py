"""A connection's way out: gathers small replies into one write, and sends large fetches straight from their files."""

import asyncio
import os

from kbroker_protocol.codec import Chunk
from kbroker_protocol.schema import RecordSource

_GATHERED_BYTES = 64 * 1024


class Outbox:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._socket_fd: int = transport.get_extra_info("socket").fileno()
        self._gathered = bytearray()

    def add(self, chunks: list[Chunk]) -> None:
        """Records on disk are sent or copied before this returns, since the next request may delete them."""
        for chunk in chunks:
            if isinstance(chunk, bytes):
                self._gathered += chunk
            else:
                self._send_from_file(chunk)
        if len(self._gathered) > _GATHERED_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._send(gathered)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def _send(self, data: bytes | bytearray) -> None:
        sent_bytes = self._write_directly(data) if self._can_write_directly() else 0
        if sent_bytes < len(data) and not self._transport.is_closing():
            self._transport.write(memoryview(data)[sent_bytes:])

    def _send_from_file(self, records: RecordSource) -> None:
        self.flush()
        sent_bytes = 0
        try:
            if self._can_write_directly():
                sent_bytes = records.send_to(self._socket_fd)
        except ConnectionError:
            self._transport.abort()
        if sent_bytes < len(records) and not self._transport.is_closing():
            self._transport.write(records.read_from(sent_bytes))

    def _can_write_directly(self) -> bool:
        """The transport holds small writes until the loop's next turn; bytes may go round it only while it is empty."""
        return not self._transport.get_write_buffer_size() and not self._transport.is_closing()

    def _write_directly(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._socket_fd, data)
        except OSError:  # full or broken: either way the transport knows what to do
            return 0
