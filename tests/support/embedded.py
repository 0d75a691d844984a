"""The real server on a thread of the test's process, with a clock that the test can move.

`@pytest.mark.parametrize("settings", [{...}])`, or a `settings` fixture, configures the `broker` fixture.
"""

import inspect

import pytest

from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.events import BugFound
from kbroker.server import Server
from kbroker.testing.hosting.loop_thread import LoopThread
from tests.support.wire import TIMEOUT_S, Wire


class MovableClock(Clock):
    ahead_ms = 0

    def wall_ms(self):
        return super().wall_ms() + self.ahead_ms

    def monotonic_ms(self):
        return super().monotonic_ms() + self.ahead_ms


class BrokerThread:
    def __init__(self, data_dir, settings=None, filesystem=None):
        self.data_dir = data_dir
        self.settings = {"log.dirs": str(data_dir), "listeners": "PLAINTEXT://127.0.0.1:0", **(settings or {})}
        self.filesystem = filesystem
        self.clock = MovableClock()
        self.server = None
        self._bugs = []
        self._wires = []

    def __enter__(self):
        self._thread = LoopThread()
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        for wire in self._wires:
            wire.close()
        self._thread.close()
        assert not self._bugs

    def run(self, function, *arguments):
        """Calls the function on the broker's loop."""

        async def call():
            result = function(*arguments)
            return await result if inspect.isawaitable(result) else result

        return self._thread.submit(call()).result(TIMEOUT_S)

    def start(self, settings=None):
        """On the same data. The port may change."""
        self.settings |= settings or {}
        config = BrokerConfig.from_mapping(self.settings)
        self.server = Server(config, durable=False, clock=self.clock, filesystem=self.filesystem)
        self.server.events.subscribe(BugFound, self._bugs.append)
        self.run(self.server.start)
        self.address = self.server.addresses[0][1]

    def stop(self):
        if self.server:
            self.run(self.server.stop)

    def crash(self):
        self.run(self.server.crash)

    def restart(self, settings=None, *, crash=False):
        """Returns a new connection."""
        self.crash() if crash else self.stop()
        self.start(settings)
        return self.connect()

    def connect(self, client_id="wire", tls=None):
        self._wires.append(Wire(self.address, client_id, tls))
        return self._wires[-1]

    def settle(self):
        """Returns once the broker has handled what was sent to it before: a round trip on a new connection."""
        Wire(self.address).close()

    def advance(self, duration_ms):
        """Moves both clocks, and fires the timers that fall due."""
        self.settle()

        def move():
            self.clock.ahead_ms += duration_ms
            self.server.cluster.timers.run_due()

        self.run(move)


@pytest.fixture
def settings():
    return {}


@pytest.fixture
def broker(tmp_path, settings):
    # A move of the clock would otherwise close every connection as idle.
    with BrokerThread(tmp_path / "data", {"connections.max.idle.ms": -1, **settings}) as running:
        yield running


@pytest.fixture
def wire(broker):
    return broker.connect()
