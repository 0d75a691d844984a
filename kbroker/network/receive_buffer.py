"""Cuts a connection's bytes into frames without copying them.

The buffer grows with the bytes that have arrived, never with the size that a frame claims. It is replaced rather than
resized, because a frame may still be in view.
"""

from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.framing import SIZE_PREFIX

_PREFIX_BYTES = SIZE_PREFIX.size
_unpack_prefix = SIZE_PREFIX.unpack_from
_INITIAL_BYTES = 4 * 1024
_PIPELINE_BYTES = 256 * 1024  # how far it grows to take many small frames in one read
_KEPT_BYTES = 2 * 1024 * 1024  # a larger one is let go at the first read that finds it empty
_GROWTH_FACTOR = 4
_SLACK_BYTES = 1024  # so that a large frame is followed by little, which is cheap to move

_HTTP_OPENINGS = (b"GET ", b"POST", b"PUT ", b"HEAD", b"DELE", b"OPTI", b"PATC", b"CONN", b"PRI ")
_TLS_OPENING = b"\x16\x03"


class ReceiveBuffer:
    def __init__(self, max_frame_bytes: int) -> None:
        self.limit_frames("socket.request.max.bytes", max_frame_bytes)
        self._view = memoryview(bytearray(_INITIAL_BYTES))
        self.grown_bytes = 0
        """Its size, if that is more than every connection starts with."""
        self._start = 0
        self._end = 0
        self._awaited_bytes = 0  # of the frame that begins at `_start`, once its prefix has been seen

    def limit_frames(self, setting_name: str, max_bytes: int) -> None:
        self._limit_name, self._max_frame_bytes = setting_name, max_bytes

    @property
    def is_empty(self) -> bool:
        return self._start == self._end

    @property
    def is_full(self) -> bool:
        return self._end - self._start == len(self._view)

    def free_space(self) -> memoryview:
        """Where the next bytes go. It invalidates the frames given out so far."""
        capacity, held_bytes = len(self._view), self._end - self._start
        if self._end == capacity:
            wanted = max(_PIPELINE_BYTES, self._awaited_bytes + _SLACK_BYTES)
            if held_bytes == capacity or capacity < _PIPELINE_BYTES:
                capacity = min(capacity * _GROWTH_FACTOR, wanted)
            self._move_to_front(capacity)
        elif not held_bytes:
            if capacity > _KEPT_BYTES:
                self._move_to_front(_PIPELINE_BYTES)
            self._start = self._end = 0
        elif self._start and self._start + self._awaited_bytes > capacity:
            self._move_to_front(capacity)
        return self._view[self._end :]

    def received(self, size_bytes: int) -> None:
        self._end += size_bytes

    def next_frame(self) -> memoryview | None:
        """The next whole frame, without its size prefix."""
        start = self._start + _PREFIX_BYTES
        if start > self._end:
            return None
        (size_bytes,) = _unpack_prefix(self._view, self._start)
        if not 0 <= size_bytes <= self._max_frame_bytes:
            raise MalformedRequest(self._explain_size(size_bytes))
        if start + size_bytes > self._end:
            self._awaited_bytes = _PREFIX_BYTES + size_bytes
            return None
        self._awaited_bytes = 0
        self._start = start + size_bytes
        return self._view[start : self._start]

    def reset(self) -> None:
        """Forgets what it holds, and goes back to its first size."""
        self._start = self._end = self._awaited_bytes = 0
        self._move_to_front(_INITIAL_BYTES)

    def _move_to_front(self, capacity: int) -> None:
        held = self._view[self._start : self._end]
        if capacity != len(self._view):
            self._view = memoryview(bytearray(capacity))
            self.grown_bytes = capacity if capacity > _INITIAL_BYTES else 0
        self._view[: len(held)] = held
        self._start, self._end = 0, len(held)

    def _explain_size(self, size_bytes: int) -> str:
        opening = SIZE_PREFIX.pack(size_bytes)
        if opening in _HTTP_OPENINGS:
            return "it spoke HTTP, and this port speaks the Kafka protocol"
        if opening.startswith(_TLS_OPENING):
            return "it began a TLS handshake on a plaintext listener; set security.protocol=PLAINTEXT or SASL_PLAINTEXT"
        if size_bytes < 0:
            return f"it sent a frame size of {size_bytes}, which is not the Kafka protocol"
        return f"it sent a frame of {size_bytes} bytes, and {self._limit_name} is {self._max_frame_bytes}"
