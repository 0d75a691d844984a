"""A topic and a group on some broker, the consumers that a test runs there, and what they handled."""

import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from kbroker.workers import ParallelConsumer
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.records import Record, build_batch
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

PROMPT = {"heartbeat_interval_ms": 50, "fetch_max_wait_ms": 50, "commit_interval_ms": 50, "retry_backoff_ms": 20}


class Scene(ExitStack):
    def __init__(self, address, topic, group):
        super().__init__()
        self.address, self.topic, self.group = address, topic, group
        self.wire = self.enter_context(Wire(address))
        self.handled = []
        """(partition, key, offset), in the order in which handlers returned."""
        self.written = []
        self.end_offsets = {}

    def create(self, partitions=1, records=0, keys=5, configs=None):
        self.wire.create_topic(self.topic, partitions, configs)
        for partition in range(partitions):
            wait_until(lambda p=partition: not self.wire.list_offset(self.topic, -1, p).error_code, "a leader")
            if records:
                self.write(partition, [f"k{number % keys}".encode() for number in range(records)])

    def write(self, partition, keys):
        answer = self.wire.produce(self.topic, build_batch([Record(key, b"job") for key in keys]), partition)
        assert answer.error_code == ErrorCode.NONE
        self.written += [(partition, key, answer.base_offset + index) for index, key in enumerate(keys)]
        self.end_offsets[partition] = answer.base_offset + len(keys)

    def consumer(self, handler=None, **options):
        def handle(record):
            if handler:
                handler(record)
            self.handled.append((record.partition, record.key, record.offset))

        options = {"bootstrap_servers": self.address, "group_id": self.group} | PROMPT | options
        return self.enter_context(ParallelConsumer([self.topic], handle, **options))

    def start(self, handler=None, **options):
        return self.enter_context(running(self.consumer(handler, **options)))

    def gate(self):
        """An event for handlers to wait on, which a failing test does not leave shut."""
        gate = threading.Event()
        self.callback(gate.set)
        return gate

    def committed(self):
        """By partition. Empty while the coordinator loads."""
        topics = self.wire.call(OffsetFetchRequest(self.group, None), 7).topics
        return {entry.partition_index: entry.committed_offset for topic in topics for entry in topic.partitions}

    def wait_for_commits(self, offsets=None):
        offsets = offsets or self.end_offsets
        wait_until(lambda: self.committed() == offsets, lambda: f"commits of {offsets}, not {self.committed()}")

    def assert_all_handled_in_order(self, ordering):
        """A record may come again after a crash, but never for the first time before one that precedes it."""
        assert lanes(dict.fromkeys(self.handled), ordering) == lanes(self.written, ordering)

    def assert_all_handled_once_in_order(self, ordering):
        assert lanes(self.handled, ordering) == lanes(self.written, ordering)


def lanes(entries, ordering):
    offsets = defaultdict(list)
    for partition, key, offset in entries:
        offsets[partition, {"partition": None, "key": key, "none": offset}[ordering]].append(offset)
    return offsets


class Running:
    def __init__(self, consumer):
        self.consumer = consumer
        self.outcome = Future()

    def run(self):
        try:
            self.outcome.set_result(self.consumer.run())
        except BaseException as error:
            self.outcome.set_exception(error)

    def stop(self):
        self.consumer.stop()
        self.outcome.result(PATIENCE_S)

    def stats(self):
        """By partition number."""
        if self.outcome.done():
            self.outcome.result()
        return {partition: stats for (_, partition), stats in self.consumer.stats().items()}


@contextmanager
def running(consumer):
    member = Running(consumer)
    threading.Thread(target=member.run, daemon=True).start()
    try:
        yield member
    finally:
        member.stop()
