"""A broker with no socket and no thread of its own: frames go straight to its dispatcher."""

import asyncio

from kbroker.api.dispatch.call import Session
from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.api.dispatch.handler import Parked
from kbroker.config import BrokerConfig
from kbroker.events import BugFound
from kbroker.server import Server
from kbroker.system import new_event_loop
from kbroker_protocol.framing import SIZE_PREFIX, decode_response, encode_request
from tests.storage.golden_folder import StoppedClock

# Enough for a sync, and the request is dropped if it waits for anything slower.
_PATIENCE_S = 0.02
# So that no input is slow merely for being allowed much.
_SETTINGS = {"max.partitions": 50, "request.max.elements": 5000, "message.max.decompressed.bytes": 2**20}


class InProcessBroker:
    """Entering raises StartupError if the data is refused. A bug that the broker would only log is raised."""

    def __init__(self, data_dir):
        config = BrokerConfig.from_mapping({"log.dirs": str(data_dir), **_SETTINGS})
        self.server = Server(config, durable=False, clock=StoppedClock())
        self._bugs = []
        self.server.events.subscribe(BugFound, self._bugs.append)

    def __enter__(self):
        async def start():
            self.dispatcher = Dispatcher(self.server.open())

        self._loop = new_event_loop()
        try:
            self.run(start())
        except BaseException:
            self._loop.close()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.run(self.server.stop())
        finally:
            self._loop.close()

    def run(self, coroutine):
        try:
            return self._loop.run_until_complete(coroutine)
        finally:
            if self._bugs:
                raise AssertionError(self._bugs[0].description) from self._bugs[0].exception

    def answer(self, frame):
        """The reply's frame, or nothing. Raises what would close a connection."""
        return self.run(self._answer(memoryview(bytearray(frame))))

    def call(self, request, version):
        reply = self.answer(encode_request(request, version)[SIZE_PREFIX.size :])
        return decode_response(type(request), version, reply[SIZE_PREFIX.size :])[1]

    async def _answer(self, frame):
        session = Session(
            node=self.server.cluster.links.running()[0],
            listener_name="PLAINTEXT",
            advertised_host="localhost",
            advertised_port=9092,
            client_host="127.0.0.1",
            client_port=50000,
        )
        reply = self.dispatcher.dispatch(session, frame)
        while isinstance(reply, Parked):
            await asyncio.wait([reply.ready], timeout=_PATIENCE_S)
            reply = [] if reply.ready.cancel() else reply.finish()
        session.abandon_steps()
        return b"".join(map(bytes, reply))
