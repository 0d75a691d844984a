"""Targets for what arrives on a connection."""

import tempfile
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

from kbroker.api.dispatch.catalog import all_handlers, handler_for
from kbroker.api.dispatch.handler import Disconnect
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.framing import REQUEST_HEADER, SIZE_PREFIX, decode_response
from kbroker_protocol.messages import ApiKey
from tests.fuzz.files import unpack_golden_folder
from tests.fuzz.in_process import InProcessBroker
from tests.support.mutator import Mutator

_MAX_FRAME_BYTES = 20_000
_REQUESTS_PER_BROKER = 500


class Frames:
    """The first four bytes give the sizes of the reads. The rest comes ten times, so that the buffer must grow."""

    def seeds(self):
        for sizes in ([0], [10, 300, 1], [3000]):
            yield b"\1\7\200\377" + b"".join(SIZE_PREFIX.pack(size) + bytes([size % 251]) * size for size in sizes)

    def check(self, data):
        stream = data[4:] * 10
        assert list(self._buffered(stream, cycle(1 + size * size // 8 for size in data[:4]))) == list(self._cut(stream))

    def _buffered(self, stream, read_sizes):
        buffer, position = ReceiveBuffer(_MAX_FRAME_BYTES), 0
        try:
            while position < len(stream):
                space = buffer.free_space()
                assert space
                read = stream[position : position + min(len(space), next(read_sizes))]
                space[: len(read)] = read
                position += len(read)
                buffer.received(len(read))
                yield from map(bytes, iter(buffer.next_frame, None))
        except MalformedRequest:
            yield "refused"

    def _cut(self, stream):
        while len(stream) >= 4:
            end = 4 + int.from_bytes(stream[:4])
            if end - 4 > _MAX_FRAME_BYTES:
                yield "refused"
            if end - 4 > _MAX_FRAME_BYTES or end > len(stream):
                return
            yield stream[4:end]
            stream = stream[end:]


class Requests:
    """One frame, for a broker that has topics, groups and transactions.

    A broker serves many, so a fault may need earlier inputs too. It must then start again on what they stored.
    """

    def __init__(self):
        self._cleanup = ExitStack()
        self._start_afresh()

    def seeds(self):
        mutator = Mutator(1, self._broker.server.cluster.topics.get("orders").topic_id)
        for handler in all_handlers().values():
            for version in [*handler.versions] * 2:
                yield bytes(mutator.frame(handler.request_type, version)[SIZE_PREFIX.size :])

    def check(self, data):
        if not self._requests_left:
            self.close()
            self._start_afresh()
        self._requests_left -= 1
        reply = b""
        with suppress(MalformedRequest, Disconnect):
            reply = self._broker.answer(data)
        if reply:
            api_key, version, correlation_id, _ = REQUEST_HEADER.unpack_from(data)
            handler = handler_for(api_key)
            version = 0 if api_key == ApiKey.API_VERSIONS and version not in handler.versions else version
            assert SIZE_PREFIX.unpack_from(reply)[0] == len(reply) - SIZE_PREFIX.size
            assert decode_response(handler.request_type, version, reply[SIZE_PREFIX.size :])[0] == correlation_id

    def close(self):
        self._cleanup.close()

    def _start_afresh(self):
        data_dir = unpack_golden_folder(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())))
        self._cleanup.callback(_start_and_stop, data_dir)
        self._broker = self._cleanup.enter_context(InProcessBroker(data_dir))
        self._requests_left = _REQUESTS_PER_BROKER


def _start_and_stop(data_dir):
    with InProcessBroker(data_dir) as broker:
        broker.run(broker.server.cluster.housekeeping.run_all())
