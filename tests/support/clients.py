"""Real Kafka clients behind one interface, so that a scenario is written once for all of them.

Each library runs in a driver process of its own. A test that takes the `client` fixture runs once for each library;
`@pytest.mark.needs("feature")` leaves out those that lack the feature.
"""

import contextlib
import functools
import json
import socket
import subprocess

import msgspec
import pytest

from tests.support.libraries import LIBRARIES
from tests.support.systems import OutputFile
from tests.support.waiting import PATIENCE_S, wait_until


class Record(msgspec.Struct, frozen=True):
    """Text stands for bytes, as Latin-1. The last two fields are the broker's to fill in."""

    value: str | None
    key: str | None = None
    headers: tuple[tuple[str, str | None], ...] = ()
    partition: int = 0
    timestamp_ms: int | None = None
    offset: int | None = None
    is_append_time: bool = False


class Polled(msgspec.Struct):
    records: list[Record]
    rebalances: list[tuple[str, list[int]]]


class ClientError(Exception):
    """What the library raised."""


class Driver:
    """The process in which one library's clients run."""

    def __init__(self, library):
        self._log = OutputFile()
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(library.command(), stdin=pipe, stdout=pipe, stderr=self._log)
        port = self._process.stdout.readline()
        assert port, f"the {library.name} driver did not start:\n{self.log}"
        self.port = int(port)

    @property
    def log(self):
        return self._log.read()

    def kill(self):
        self._process.kill()
        self._process.communicate()


class Remote:
    """An admin, producer or consumer in a driver. Its methods are those of the driver's class."""

    def __init__(self, driver, kind, *arguments):
        with socket.create_connection(("127.0.0.1", driver.port), timeout=PATIENCE_S) as connection:
            self._stream = connection.makefile("rwb")
        self._call(kind, *arguments)

    def __getattr__(self, method):
        return functools.partial(self._call, method)

    def close(self):
        if not self._stream.closed:
            # A driver that the test killed, or that has already timed out, has nothing more to say.
            with contextlib.suppress(OSError), self._stream:
                self._call("close")

    def _call(self, *call):
        self._stream.write(msgspec.json.encode(call) + b"\n")
        self._stream.flush()
        if not (line := self._stream.readline()):
            raise ConnectionError("the driver has gone")
        reply = json.loads(line)
        if "error" in reply:
            raise ClientError(reply["error"])
        return reply["result"]


class Consumer(Remote):
    def poll(self):
        return msgspec.convert(self._call("poll"), Polled)

    def take(self, count):
        """Polls until at least `count` records have come, and returns all that did."""
        records = []

        def has_enough():
            records.extend(self.poll().records)
            return len(records) >= count

        wait_until(has_enough, lambda: f"{count} records, and got {len(records)}")
        return records


class Client:
    """One library, pointed at one broker. Settings go by the Java client's names. It closes all that it opened."""

    def __init__(self, driver, address, security=None):
        """`security` holds settings for all its connections, by the library's own names."""
        self.driver = driver
        self._address = {"bootstrap.servers": address, **(security or {})}
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    @functools.cached_property
    def admin(self):
        return self._open(Remote, "Admin", None)

    def producer(self, settings=None):
        return self._open(Remote, "Producer", settings)

    def consumer(self, topic, settings=None):
        # A short fetch wait, because several libraries let a parked fetch hold up a seek or a close.
        defaults = {"auto.offset.reset": "earliest", "fetch.max.wait.ms": 50}
        return self._open(Consumer, "Consumer", defaults | (settings or {}), topic)

    def create_topic(self, topic, partitions=1, settings=None):
        self.admin.create_topic(topic, partitions, settings or {})
        # Kafka answers before the topic is visible, and a group that forms meanwhile is assigned nothing.
        wait_until(lambda: topic in self.admin.topics(), "the new topic")

    def produce(self, topic, records, settings=None):
        """Sends the records with a new producer, and returns their offsets."""
        with contextlib.closing(self.producer(settings)) as producer:
            return producer.send(topic, records)

    def consume(self, topic, count, partitions=(0,)):
        """Reads from the start with a new consumer outside any group."""
        with contextlib.closing(self.consumer(topic)) as consumer:
            consumer.assign(list(partitions))
            return consumer.take(count)

    def _open(self, remote_class, kind, settings, *arguments):
        remote = remote_class(self.driver, kind, self._address | (settings or {}), *arguments)
        self.cleanup.callback(remote.close)
        return remote


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(feature): only for the client libraries that have this feature")


def pytest_generate_tests(metafunc):
    if "library" in metafunc.fixturenames:
        needed = {marker.args[0] for marker in metafunc.definition.iter_markers("needs")}
        libraries = [
            pytest.param(library, id=library.name, marks=[pytest.mark.full] * library.is_full)
            for library in LIBRARIES
            if needed.isdisjoint(library.lacks)
        ]
        metafunc.parametrize("library", libraries)


@pytest.fixture(scope="session")
def shared_drivers():
    drivers = {}
    yield drivers
    for driver in drivers.values():
        driver.kill()


@pytest.fixture
def driver(library, shared_drivers):
    """The library's driver, which other tests use too. What it logs meanwhile is shown if the test fails."""
    if library not in shared_drivers:
        shared_drivers[library] = Driver(library)
    driver = shared_drivers[library]
    logged_before = len(driver.log)
    yield driver
    print(driver.log[logged_before:], end="")


@pytest.fixture
def client(driver, bootstrap):
    with Client(driver, bootstrap) as client:
        yield client
