"""Produce, Fetch and DeleteRecords on replicated partitions."""

import threading

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.produce import PartitionProduceData
from kbroker_storage.disk.filesystem import FileSystem
from tests.cluster.protocol.scene import SETTINGS, Scene, is_answered, produced
from tests.support.admin_requests import SET, TOPIC, edit
from tests.support.batches import batch_of, values_in
from tests.support.wire import fetch_request, produce_request

EARLIEST = -2


def numbered(value):
    return batch_of(value, producer_id=7, producer_epoch=0, base_sequence=0)


def test_follower_refuses_a_write_and_names_the_leader(scene):
    reply = scene.connect(2).call(produce_request("orders", batch_of(b"a")), 10)
    [part], [endpoint] = reply.responses[0].partition_responses, reply.node_endpoints
    assert (part.error_code, part.current_leader.leader_id) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, 1)
    assert (endpoint.node_id, f"{endpoint.host}:{endpoint.port}") == (1, scene.addresses[1])


def test_fetch_in_an_old_epoch_is_told_the_new_leader(scene):
    scene.move_leader("orders", 3)
    request = fetch_request("")
    request.topics[0].topic_id = scene.partition("orders").topic.topic_id
    request.topics[0].partitions[0].current_leader_epoch = 0
    reply = scene.connect(1).call(request, 16)
    [part] = reply.responses[0].partitions
    assert part.error_code == ErrorCode.FENCED_LEADER_EPOCH
    assert (part.current_leader.leader_id, part.current_leader.leader_epoch) == (3, 1)
    assert [each.node_id for each in reply.node_endpoints] == [3]


def test_repeated_batch_waits_for_the_high_watermark(scene):
    scene.do("hold-replication", 3)
    assert scene.connect(1).produce("orders", numbered(b"a"), acks=1).base_offset == 0
    retry = scene.park(1, produce_request("orders", numbered(b"a")), 11)
    scene.do("release-replication", 3)
    assert produced(retry).base_offset == 0
    assert scene.partition("orders").high_watermark == 1


def test_new_leader_answers_a_repeated_batch_with_its_first_offset(scene):
    scene.write(b"before")
    assert scene.connect(1).produce("orders", numbered(b"a")).base_offset == 1
    scene.do("crash", 1)
    assert scene.connect(2).produce("orders", numbered(b"a")).base_offset == 1
    assert values_in(scene.connect(2).fetch("orders")) == [b"before", b"a"]


def test_write_times_out_partition_by_partition(scene):
    scene.create("split", replicas=[(1, 3), (1, 2)])
    scene.do("hold-replication", 3)
    request = produce_request("split", batch_of(b"a"))
    request.topic_data[0].partition_data.append(PartitionProduceData(1, batch_of(b"b")))
    request.timeout_ms = 20_000
    wire = scene.park(1, request, 11)
    scene.advance(20_000)
    parts = wire.receive().responses[0].partition_responses
    assert [(each.error_code, each.base_offset) for each in parts] == [(ErrorCode.REQUEST_TIMED_OUT, -1), (0, 0)]


def test_parked_write_fails_when_its_leader_is_replaced(scene):
    scene.do("hold-replication", 3)
    wire = scene.park(1, produce_request("orders", batch_of(b"a")), 11)
    scene.move_leader("orders", 2)
    assert produced(wire).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER


@pytest.mark.parametrize(
    ("version", "epoch", "code"), [(12, 0, ErrorCode.FENCED_LEADER_EPOCH), (8, -1, ErrorCode.NOT_LEADER_OR_FOLLOWER)]
)
def test_parked_fetch_fails_when_its_leader_is_replaced(scene, version, epoch, code):
    request = fetch_request("orders", max_wait_ms=60_000, min_bytes=1)
    request.topics[0].partitions[0].current_leader_epoch = epoch
    wire = scene.park(1, request, version)
    scene.move_leader("orders", 2)
    scene.settle()
    assert is_answered(wire)
    assert wire.receive().responses[0].partitions[0].error_code == code


def test_below_the_minimum_nothing_is_committed_until_the_set_grows(scene):
    scene.create("strict", {"min.insync.replicas": "3"})
    scene.do("stop", 3)
    wire = scene.connect(1)
    assert wire.produce("strict", batch_of(b"refused")).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    scene.write(b"stored", topic="strict", acks=1)
    assert values_in(wire.fetch("strict")) == []
    scene.do("start", 3)
    assert values_in(wire.fetch("strict")) == [b"stored"]


def test_lowering_the_minimum_commits_what_was_stored(scene):
    scene.do("stop", 3)
    scene.create("strict", {"min.insync.replicas": "3"})
    scene.write(b"stored", topic="strict", acks=1)
    wire = scene.connect(1)
    wire.call(edit(TOPIC, "strict", ("min.insync.replicas", SET, "2")))
    assert values_in(wire.fetch("strict")) == [b"stored"]


@pytest.mark.parametrize("settings", [{"cluster.racks": "a,b,c"}])
def test_consumer_is_sent_to_the_follower_in_its_rack_while_that_is_in_sync(scene):
    scene.write(b"a")
    leader = scene.connect(1)
    sent_on = leader.fetch("orders", rack_id="c")
    assert (sent_on.preferred_read_replica, values_in(sent_on)) == (3, [])
    assert values_in(scene.connect(3).fetch("orders", rack_id="c")) == [b"a"]
    assert leader.fetch("orders", rack_id="a").preferred_read_replica == -1
    scene.do("stop", 3)
    assert values_in(leader.fetch("orders", rack_id="c")) == [b"a"]


def deletion(offset):
    return DeleteRecordsRequest([DeleteRecordsTopic("orders", [DeleteRecordsPartition(0, offset)])], 20_000)


def test_deleted_records_do_not_return_with_the_next_leader(scene):
    scene.write(b"a", b"b")
    scene.do("hold-replication", 2)
    wire = scene.park(1, deletion(1))
    scene.advance(10_000)
    assert not is_answered(wire)
    scene.do("release-replication", 2)
    assert wire.receive().topics[0].partitions[0].low_watermark == 1
    scene.do("crash", 1)
    assert scene.connect(2).list_offset("orders", EARLIEST).offset == 1


@pytest.mark.parametrize(
    ("then", "code"),
    [
        (lambda scene: scene.advance(20_000), ErrorCode.REQUEST_TIMED_OUT),
        (lambda scene: scene.move_leader("orders", 3), ErrorCode.NOT_LEADER_OR_FOLLOWER),
        (lambda scene: scene.do("stop", 2), ErrorCode.NONE),
        (lambda scene: scene.reassign("orders", (1,)), ErrorCode.NONE),
    ],
)
def test_deletion_that_waits_for_a_follower_ends(scene, then, code):
    scene.write(b"a")
    scene.do("hold-replication", 2)
    wire = scene.park(1, deletion(1))
    then(scene)
    assert wire.receive().topics[0].partitions[0].error_code == code


class SlowFollowerDisk(FileSystem):
    def __init__(self):
        super().__init__(durable=False)
        self.is_free = threading.Event()

    def sync(self, path):
        if "/node3/orders-0/" in path and path.endswith(".log"):
            assert self.is_free.wait(30)


def test_flush_settings_make_a_write_wait_for_each_followers_disk(tmp_path):
    disk = SlowFollowerDisk()
    with Scene(tmp_path, SETTINGS, disk) as scene:
        scene.create("orders", {"flush.messages": "1"})
        try:
            wire = scene.park(1, produce_request("orders", batch_of(b"a")), 11)
            scene.write(b"synced by the leader, like the one before", acks=1)
            assert (is_answered(wire), scene.partition("orders").high_watermark) == (False, 0)
        finally:
            disk.is_free.set()
        assert produced(wire).error_code == ErrorCode.NONE
