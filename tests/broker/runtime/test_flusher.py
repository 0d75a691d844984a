import errno
import threading

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_storage.disk.filesystem import FileSystem
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.waiting import wait_until
from tests.support.wire import TIMEOUT_S, produce_request


class SlowDisk(FileSystem):
    """Counts the syncs of the topic's segment, and holds or fails them on demand."""

    def __init__(self):
        super().__init__(durable=False)
        self.sync_count = 0
        self.is_broken = False
        self.may_finish = threading.Event()
        self.may_finish.set()

    def sync(self, path):
        if "/orders-0/" in path and path.endswith(".log"):
            self.sync_count += 1
            assert self.may_finish.wait(TIMEOUT_S)
            if self.is_broken:
                raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
def disk():
    return SlowDisk()


@pytest.fixture
def broker(tmp_path, disk):
    with BrokerThread(tmp_path / "data", filesystem=disk) as running:
        yield running


def test_nothing_is_synced_by_default(wire, disk):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a"))
    assert disk.sync_count == 0


def test_a_sync_falls_due_every_flush_messages_records(wire, disk):
    wire.create_topic("orders", configs={"flush.messages": 3})
    counts = []
    for _ in range(6):
        wire.produce("orders", batch_of(b"a"))
        counts.append(disk.sync_count)
    assert counts == [0, 0, 1, 1, 1, 2]


def test_a_sync_falls_due_flush_ms_after_an_append(broker, wire, disk):
    wire.create_topic("orders", configs={"flush.ms": 60_000})
    wire.produce("orders", batch_of(b"a"))
    assert disk.sync_count == 0
    broker.advance(60_000)
    wait_until(lambda: disk.sync_count == 1, "the sync")


def test_producers_share_a_sync_while_others_are_served_and_see_nothing_unsynced(broker, wire, disk):
    wire.create_topic("orders", configs={"flush.messages": 1})
    disk.may_finish.clear()
    producers = [broker.connect() for _ in range(10)]
    for producer in producers:
        producer.send(produce_request("orders", batch_of(b"a")), 11)
    broker.settle()
    assert wire.fetch("orders").high_watermark == 0
    disk.may_finish.set()
    assert [each.receive().responses[0].partition_responses[0].error_code for each in producers] == [0] * 10
    assert disk.sync_count <= 2
    assert wire.fetch("orders").high_watermark == 10


def test_a_failed_sync_is_not_acknowledged_nor_is_its_retry_until_one_succeeds(wire, disk):
    wire.create_topic("orders", configs={"flush.messages": 1})
    batch = batch_of(b"a", producer_id=1, producer_epoch=0, base_sequence=0)
    disk.is_broken = True
    assert [wire.produce("orders", batch).error_code for _ in range(2)] == [ErrorCode.KAFKA_STORAGE_ERROR] * 2
    disk.is_broken = False
    assert wire.produce("orders", batch).error_code == ErrorCode.NONE
    assert values_in(wire.fetch("orders")) == [b"a"]
