"""DescribeLogDirs, and moving partitions with AlterReplicaLogDirs. Power losses are in tests/storage/recovery."""

import errno
import os
import threading

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDir,
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirTopic,
)
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.describe_log_dirs import DescribableLogDirTopic, DescribeLogDirsRequest
from kbroker_storage.disk.filesystem import FileSystem
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.waiting import PATIENCE_S, wait_until


class SeparateDisks(FileSystem):
    """Each data folder is a disk of its own. A copy's sync waits until it `may_copy`, and fails if it `is_full`."""

    def __init__(self):
        super().__init__(durable=False)
        self.is_full = False
        self.is_copying = threading.Event()
        self.may_copy = threading.Event()
        self.may_copy.set()

    def rename(self, path, new_path):
        if os.path.dirname(path) != os.path.dirname(new_path):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        super().rename(path, new_path)

    def sync(self, path):
        if "-future/" in path:
            self.is_copying.set()
            assert self.may_copy.wait(PATIENCE_S)
            if self.is_full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def broker(tmp_path):
    settings = {"log.dirs": ",".join(str(tmp_path / name) for name in "abc"), "log.retention.ms": -1}
    with BrokerThread(tmp_path, settings, SeparateDisks()) as running:
        yield running
        running.filesystem.may_copy.set()


def move(wire, path, topic="orders", partition=0, version=None):
    wanted = AlterReplicaLogDir(str(path), [AlterReplicaLogDirTopic(topic, [partition])])
    [answer] = wire.call(AlterReplicaLogDirsRequest([wanted]), version).results
    return answer.partitions[0].error_code


def replicas(wire, topics=None, version=None):
    return {
        (os.path.basename(result.log_dir), topic.name, replica.partition_index): replica
        for result in wire.call(DescribeLogDirsRequest(topics), version).results
        for topic in result.topics
        for replica in topic.partitions
    }


def wait_for_folders(broker, *expected):
    def found():
        return sorted(path.relative_to(broker.data_dir).as_posix() for path in broker.data_dir.glob("?/orders*"))

    wait_until(lambda: not broker.server.cluster.links.running()[0].mover.moves and found() == list(expected), found)


def all_values(wire):
    values = []
    while more := values_in(wire.fetch("orders", len(values))):
        values += more
    return values


def begin_slow_move(broker, wire):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"before"))
    broker.filesystem.may_copy.clear()
    assert move(wire, broker.data_dir / "b") == ErrorCode.NONE
    assert broker.filesystem.is_copying.wait(PATIENCE_S)


@pytest.mark.parametrize("version", range(6))
def test_every_folder_is_described_with_its_partitions_sizes(broker, wire, version):
    wire.create_topic("orders", 2)
    batch = batch_of(b"x")
    wire.produce("orders", batch, 1)
    sizes = {place: replica.partition_size for place, replica in replicas(wire, version=version).items()}
    assert sizes == {("a", "orders", 0): 0, ("b", "orders", 1): len(batch)}
    results = wire.call(DescribeLogDirsRequest([]), version).results
    assert [(result.log_dir, result.topics) for result in results] == [(str(broker.data_dir / x), []) for x in "abc"]
    assert all(0 < result.usable_bytes <= result.total_bytes for result in results) == (version >= 4)


def test_only_partitions_that_are_asked_for_and_exist_are_described(wire):
    wire.create_topic("orders", 2)
    wanted = [DescribableLogDirTopic("orders", [1, 1, 5]), DescribableLogDirTopic("unknown", [0])]
    assert list(replicas(wire, wanted)) == [("b", "orders", 1)]


@pytest.mark.parametrize("version", range(3))
def test_a_move_needs_a_known_folder_and_then_a_known_partition(broker, wire, version):
    wire.create_topic("orders")
    for path in (broker.data_dir, f"{broker.data_dir}/b/", "b", ""):
        assert move(wire, path, partition=7, version=version) == ErrorCode.LOG_DIR_NOT_FOUND
    for topic, partition in [("orders", 7), ("unknown", 0)]:
        assert move(wire, broker.data_dir / "b", topic, partition, version) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert move(wire, broker.data_dir / "a", version=version) == ErrorCode.NONE
    wait_for_folders(broker, "a/orders-0")


@pytest.mark.parametrize("configs", [{}, {"flush.messages": 1}])
def test_a_partition_moves_while_it_is_written_to(broker, wire, configs):
    wire.create_topic("orders", configs={"segment.bytes": 2**20, **configs})
    values = []

    def write():
        values.append(b"%d" % len(values) * 20_000)
        batch = batch_of(values[-1], producer_id=1, producer_epoch=0, base_sequence=len(values) - 1)
        assert wire.produce("orders", batch).base_offset == len(values) - 1

    for _ in range(100):
        write()
    for name in "bca":
        move(wire, broker.data_dir / name)
        wait_until(lambda name=name: write() or list(replicas(wire)) == [(name, "orders", 0)], "the move")
        wait_for_folders(broker, f"{name}/orders-0")
    assert all_values(wire) == values
    wire = broker.restart(crash=True)
    write()
    assert all_values(wire) == values


def test_a_move_under_way_shows_as_a_future_replica_and_delays_nobody(broker, wire):
    begin_slow_move(broker, wire)
    wire.produce("orders", batch_of(b"during"))
    assert all_values(wire) == [b"before", b"during"]
    states = {place[0]: (replica.is_future_key, replica.offset_lag) for place, replica in replicas(wire).items()}
    assert states == {"a": (False, 0), "b": (True, 2)}
    broker.filesystem.may_copy.set()
    wait_for_folders(broker, "b/orders-0")
    assert all_values(broker.restart()) == [b"before", b"during"]


@pytest.mark.parametrize("name", "abc")
def test_the_latest_request_decides_where_a_partition_ends_up(broker, wire, name):
    begin_slow_move(broker, wire)
    move(wire, broker.data_dir / name)
    broker.filesystem.may_copy.set()
    wait_for_folders(broker, f"{name}/orders-0")
    assert all_values(wire) == [b"before"]


def test_a_topic_that_is_deleted_and_made_again_during_a_move_starts_empty(broker, wire):
    begin_slow_move(broker, wire)
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    wire.create_topic("orders")
    broker.filesystem.may_copy.set()
    wait_for_folders(broker, "a/orders-0")
    assert all_values(wire) == []


def test_a_move_to_a_full_disk_is_reported_and_leaves_the_partition_in_place(broker, wire, caplog):
    begin_slow_move(broker, wire)
    broker.filesystem.is_full = True
    broker.filesystem.may_copy.set()
    wait_for_folders(broker, "a/orders-0")
    assert f"to {broker.data_dir}/b: [Errno 28]" in caplog.text
    assert all_values(wire) == [b"before"]


def test_a_name_of_the_greatest_length_can_move(broker, wire):
    name = "orders".ljust(249, "s")
    wire.create_topic(name)
    move(wire, broker.data_dir / "c", name)
    wait_for_folders(broker, f"c/{name}-0")
