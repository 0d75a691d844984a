"""Under flush settings a commit's markers are synced one by one, and a read_committed reader sees all of it or none."""

import threading
from pathlib import Path

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_storage.disk.filesystem import FileSystem
from tests.support.batches import batch_of
from tests.support.embedded import BrokerThread
from tests.support.transactions import WireProducer, last_stable_offset
from tests.support.waiting import wait_until
from tests.support.wire import TIMEOUT_S


class HeldDisk(FileSystem):
    """Notes which partitions have begun a sync, and holds that of `orders-0` while `released` is clear."""

    def __init__(self):
        super().__init__(durable=False)
        self.syncing = set()
        self.released = threading.Event()
        self.released.set()

    def sync(self, path):
        if path.endswith(".log"):
            self.syncing.add(folder := Path(path).parent.name)
            assert folder != "orders-0" or self.released.wait(TIMEOUT_S)


@pytest.fixture
def broker(tmp_path):
    with BrokerThread(tmp_path, filesystem=HeldDisk()) as running:
        running.connect().create_topic("orders", 3, {"flush.messages": 1})
        yield running
        running.filesystem.released.set()


class Transaction:
    """It has written one record to each of its partitions."""

    def __init__(self, broker, *partitions):
        self.broker, self.reader = broker, broker.connect()
        self.producer = WireProducer(broker.connect()).start()
        self.offsets = {}
        for partition in partitions:
            self.offsets[partition] = self.reader.fetch("orders", 0, partition).high_watermark
            self.producer.write("orders", b"a", partition)

    def begin_commit(self):
        """Returns once its markers are synced, except in the partition that the disk holds."""
        disk, producer = self.broker.filesystem, self.producer
        disk.released.clear()
        disk.syncing.clear()
        producer.wire.send(EndTxnRequest(producer.transactional_id, producer.id, producer.epoch, True), 4)
        wait_until(lambda: {f"orders-{each}" for each in self.offsets} <= disk.syncing, "the markers' syncs")
        for partition in self.offsets.keys() - {0}:
            # Its reply comes after a sync that covers the marker.
            assert self.reader.produce("orders", batch_of(b"later"), partition).error_code == ErrorCode.NONE

    def finish_commit(self):
        self.broker.filesystem.released.set()
        assert self.producer.wire.receive().error_code == ErrorCode.NONE

    def visible_in(self):
        return {
            each for each, offset in self.offsets.items() if last_stable_offset(self.reader, "orders", each) > offset
        }


def test_a_commit_is_hidden_everywhere_until_its_last_marker_is_synced(broker):
    transaction = Transaction(broker, 0, 1, 2)
    transaction.begin_commit()
    assert transaction.visible_in() == set()
    transaction.finish_commit()
    assert transaction.visible_in() == {0, 1, 2}


def test_a_commit_is_hidden_everywhere_while_an_earlier_one_hides_a_partition_that_they_share(broker):
    earlier, later = Transaction(broker, 0, 1), Transaction(broker, 1, 2)
    earlier.begin_commit()
    later.begin_commit()
    assert (earlier.visible_in(), later.visible_in()) == (set(), set())
    earlier.finish_commit()
    later.finish_commit()
    assert (earlier.visible_in(), later.visible_in()) == ({0, 1}, {1, 2})
