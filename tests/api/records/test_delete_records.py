"""DeleteRecords and DescribeProducers. Tests that take `shared` pass on Apache Kafka too, with `--bootstrap`."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.markers import Marker
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.describe_producers import DescribeProducersRequest, ProducerState, TopicRequest
from tests.storage.disks import WatchedFileSystem
from tests.support.batches import batch_of
from tests.support.embedded import BrokerThread
from tests.support.waiting import wait_until
from tests.support.wire import Wire

EARLIEST, LATEST = -2, -1


@pytest.fixture
def shared(bootstrap):
    with Wire(bootstrap) as wire:
        yield wire


def fill(wire, topic, configs=None):
    wire.create_topic(topic, configs={"retention.ms": -1, **(configs or {})})
    wait_until(lambda: not wire.list_offset(topic, LATEST).error_code, "a leader")
    for _ in range(2):
        wire.produce(topic, batch_of(b"a", b"b", b"c"))


def delete_before(wire, topic, *offsets, partition=0, version=None):
    wanted = DeleteRecordsTopic(topic, [DeleteRecordsPartition(partition, offset) for offset in offsets])
    [answer] = wire.call(DeleteRecordsRequest([wanted], timeout_ms=30_000), version).topics
    [result] = answer.partitions
    return result.error_code, result.low_watermark


def describe_producers(wire, topic, partition=0):
    [answer] = wire.call(DescribeProducersRequest([TopicRequest(topic, [partition])])).topics
    return answer.partitions[0]


@pytest.mark.parametrize("version", range(3))
def test_the_log_start_only_rises_and_may_fall_inside_a_batch(shared, topic, version):
    fill(shared, topic)
    assert [delete_before(shared, topic, offset, version=version) for offset in (0, 2, 1)] == [(0, 0), (0, 2), (0, 2)]
    assert shared.list_offset(topic, EARLIEST).offset == 2
    assert shared.fetch(topic, 1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert shared.fetch(topic, 2).log_start_offset == 2
    assert delete_before(shared, topic, LATEST, version=version) == (0, 6)
    assert shared.produce(topic, batch_of(b"d")).base_offset == 6


def test_the_last_mention_of_a_partition_counts(shared, topic):
    fill(shared, topic)
    assert delete_before(shared, topic, 4, 2) == (0, 2)


def test_what_is_not_there_cannot_be_deleted(shared, topic):
    assert delete_before(shared, topic, 0) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    fill(shared, topic)
    assert delete_before(shared, topic, 0, partition=1) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    for offset in (7, -2):
        assert delete_before(shared, topic, offset) == (ErrorCode.OFFSET_OUT_OF_RANGE, -1)
    assert shared.list_offset(topic, EARLIEST).offset == 0


@pytest.mark.parametrize(
    ("policy", "outcome"), [("compact", (ErrorCode.POLICY_VIOLATION, -1)), ("compact,delete", (0, 1)), ("", (0, 1))]
)
def test_only_a_topic_that_is_merely_compacted_refuses(shared, topic, policy, outcome):
    fill(shared, topic, {"cleanup.policy": policy})
    assert delete_before(shared, topic, 1) == outcome


def test_an_internal_topic_keeps_its_records(wire):
    wire.create_topic("__consumer_offsets")
    assert delete_before(wire, "__consumer_offsets", 0) == (ErrorCode.INVALID_TOPIC_EXCEPTION, -1)


def test_an_acknowledged_deletion_survives_a_crash(broker, wire):
    fill(wire, "orders")
    delete_before(wire, "orders", 4)
    assert broker.restart(crash=True).list_offset("orders", EARLIEST).offset == 4


def test_a_deletion_that_cannot_be_synced_is_not_acknowledged(tmp_path):
    with BrokerThread(tmp_path, filesystem=WatchedFileSystem()) as broker:
        wire = broker.connect()
        fill(wire, "orders")
        broker.filesystem.can_sync = False
        assert delete_before(wire, "orders", 4) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)


def test_checkpoint_files_report_each_partitions_offsets(broker, wire):
    def text(name):
        return (broker.data_dir / name).read_text()

    fill(wire, "orders")
    wire.create_topic("idle")
    delete_before(wire, "orders", 4)
    wire.produce("orders", batch_of(b"unsynced"))
    broker.run(broker.server.cluster.housekeeping.run_all)
    assert text("replication-offset-checkpoint") == "0\n2\norders 0 7\nidle 0 0\n"
    assert text("recovery-point-offset-checkpoint") == "0\n2\norders 0 6\nidle 0 0\n"
    assert text("log-start-offset-checkpoint") == "0\n1\norders 0 4\n"
    assert text("cleaner-offset-checkpoint") == "0\n0\n"
    assert text("orders-0/leader-epoch-checkpoint") == "0\n1\n0 4\n"
    assert text("idle-0/leader-epoch-checkpoint") == "0\n1\n0 0\n"
    broker.stop()
    assert text("recovery-point-offset-checkpoint") == "0\n2\norders 0 7\nidle 0 0\n"


def test_a_producer_is_described_by_its_last_batch_even_when_that_is_deleted(shared, topic):
    fill(shared, topic)
    assert describe_producers(shared, topic).active_producers == []
    shared.produce(topic, batch_of(b"a", b"b", b"c", producer_id=77, producer_epoch=2, base_sequence=0))
    expected = [ProducerState(77, 2, last_sequence=2, last_timestamp=1002, coordinator_epoch=-1)]
    assert describe_producers(shared, topic).active_producers == expected
    delete_before(shared, topic, LATEST)
    assert describe_producers(shared, topic).active_producers == expected


def test_a_producer_is_described_with_its_open_transaction(broker, wire):
    fill(wire, "orders")
    partition = broker.server.cluster.topics.get("orders").partitions[0].leader
    broker.run(partition.append, batch_of(b"a", producer_id=7, producer_epoch=0, base_sequence=0, transactional=True))
    assert describe_producers(wire, "orders").active_producers[0].current_txn_start_offset == 6
    broker.run(partition.append_marker, 7, 0, Marker(True, 3))
    [producer] = describe_producers(wire, "orders").active_producers
    assert (producer.current_txn_start_offset, producer.coordinator_epoch) == (-1, 3)


def test_producers_of_an_unknown_or_illegal_partition_cannot_be_described(shared, topic):
    assert describe_producers(shared, topic).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert describe_producers(shared, "a/b").error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
    fill(shared, topic)
    assert describe_producers(shared, topic, 1).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
