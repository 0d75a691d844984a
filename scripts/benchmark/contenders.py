"""The brokers under measurement. Whatever one writes is deleted before the next measurement begins."""

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

import psutil

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from scripts.benchmark.builds import Build, BuildProcess
from tests.support.processes import ApacheKafka, ServerProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire

KAFKA = "Kafka"
EARLIER = "earlier"
LATEST_TIMESTAMP = -1
# By default Kafka keeps a deleted topic's files for a minute, in which the rounds would write tens of gigabytes.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 200, "log.initial.task.delay.ms": 200}


class Contender(ExitStack):
    """One kind of broker. `build` makes one, not yet started, on a data folder. Kafka has no `install`."""

    def __init__(self, name: str, build: Callable[[Path], ServerProcess], install: Build | None = None) -> None:
        super().__init__()
        self.name = name
        self.build = build
        self.install = install

    @cached_property
    def server(self) -> ServerProcess:
        """The long-lived broker that rows share, started at its first use."""
        server: ServerProcess = self.enter_context(self.build(self.enter_context(scratch_folder())))
        # A clean stop, because that is when a profile is written.
        self.callback(server.stop)
        return server

    def close(self) -> None:
        """The next use starts another."""
        vars(self).pop("server", None)
        super().close()

    def another(self) -> "Contender":
        """For a row that needs a broker with no past."""
        return Contender(self.name, self.build, self.install)

    def process_ids(self) -> list[int]:
        return [self.server.process.pid]

    def cpu_s(self) -> float:
        return sum(map(_cpu_s, self.process_ids()))

    def resident_mb(self) -> float:
        return float(psutil.Process(self.server.process.pid).memory_info().rss / 1e6)

    def connect(self) -> Wire:
        return Wire(self.server.address)

    @contextmanager
    def fresh_topic(self, partition_count: int = 1) -> Iterator[tuple[Wire, str]]:
        """A new connection, and a new topic whose partitions are ready."""
        topic = f"bench-{uuid.uuid4().hex}"
        with self.open_topic(topic, partition_count) as wire:
            yield wire, topic
            [deleted] = wire.call(DeleteTopicsRequest(topic_names=[topic], timeout_ms=30_000), 5).responses
        assert deleted.error_code == ErrorCode.NONE, deleted
        wait_until(lambda: not self._has_files_of(topic), "the topic's files to be deleted")

    def open_topic(self, topic: str, partition_count: int) -> Wire:
        """Creates it, and returns a connection to its leader."""
        with self.connect() as wire:
            create_ready_topic(wire, topic, partition_count)
        return self.connect()

    def _has_files_of(self, topic: str) -> bool:
        return any(topic in folder for folder, _, _ in os.walk(self.server.data_dir))


def _cpu_s(process_id: int) -> float:
    if sys.platform == "linux":
        # The clock that clock_getcpuclockid gives. psutil counts in steps of 10 ms, too coarse for half a second.
        return time.clock_gettime(~process_id << 3 | 2)
    times = psutil.Process(process_id).cpu_times()
    return float(times.user + times.system)


def create_ready_topic(wire: Wire, topic: str, partition_count: int = 1) -> None:
    def has_leader(partition: int) -> bool:
        return bool(wire.list_offset(topic, LATEST_TIMESTAMP, partition).error_code == ErrorCode.NONE)

    wire.create_topic(topic, partition_count)
    for partition in range(partition_count):
        wait_until(partial(has_leader, partition), "a leader", interval_s=0.001)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kbroker-bench-") as folder:
        yield Path(folder)


def kbroker(name: str, install: Build, profile: Path | None) -> Contender:
    python_options = ["-m", "cProfile", "-o", str(profile)] if profile else []
    return Contender(name, partial(BuildProcess, build=install, python_options=python_options), install)


def apache_kafka() -> Contender:
    def build(folder: Path) -> ApacheKafka:
        kafka = ApacheKafka(folder, PROMPT_DELETION)
        kafka.format()
        return kafka

    return Contender(KAFKA, build)
