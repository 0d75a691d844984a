"""A coordinator tells of nothing that its followers lack, and does nothing once it has been replaced."""

import pytest

from kbroker.groups.events import OffsetsCommitted
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE
from kbroker_protocol.batch import split_batches
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.markers import read_marker
from kbroker_protocol.messages import offset_commit, txn_offset_commit
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from tests.support.share import ACCEPT, ShareMember
from tests.support.transactions import WireProducer, contents


def commit_request():
    partitions = [offset_commit.OffsetCommitRequestPartition(0, 5)]
    topics = [offset_commit.OffsetCommitRequestTopic("orders", partitions=partitions)]
    return offset_commit.OffsetCommitRequest("billing", -1, topics=topics)


def marker_after_first_record(wire, topic):
    [(_, batch)] = split_batches(wire.fetch(topic, 1, min_bytes=1, max_wait_ms=20_000).records)
    return "commit" if read_marker(batch).committed else "abort"


def first_code(wire):
    return wire.receive().topics[0].partitions[0].error_code


@pytest.mark.parametrize("settings", [{"group.initial.rebalance.delay.ms": 60_000}])
def test_parked_join_fails_when_the_coordinator_moves(scene):
    scene.coordinate(CONSUMER_OFFSETS)
    protocols = [JoinGroupRequestProtocol("range", b"")]
    wire = scene.park(1, JoinGroupRequest("billing", 30_000, 60_000, protocol_type="x", protocols=protocols), 3)
    scene.move_leader(CONSUMER_OFFSETS, 2)
    assert wire.receive().error_code == ErrorCode.NOT_COORDINATOR


@pytest.mark.parametrize(("wait_ms", "code"), [(0, ErrorCode.NONE), (5000, ErrorCode.COORDINATOR_NOT_AVAILABLE)])
def test_commit_is_announced_once_it_is_replicated_however_late(scene, wait_ms, code):
    scene.coordinate(CONSUMER_OFFSETS)
    scene.server.events.subscribe(OffsetsCommitted, (events := []).append)
    scene.do("hold-replication", 3)
    wire = scene.park(1, commit_request(), 8)
    scene.advance(wait_ms)
    assert not events
    scene.do("release-replication", 3)
    assert first_code(wire) == code
    scene.settle()
    assert len(events) == 1


def test_commit_that_only_the_old_coordinator_had_is_refused_and_forgotten(scene):
    scene.coordinate(CONSUMER_OFFSETS)
    scene.server.events.subscribe(OffsetsCommitted, (events := []).append)
    scene.do("hold-replication", 3)
    wire = scene.park(1, commit_request(), 8)
    scene.move_leader(CONSUMER_OFFSETS, 3)
    assert first_code(wire) == ErrorCode.NOT_COORDINATOR
    assert not scene.run(scene.server.cluster.groups.offsets_of, "billing").committed
    assert not events


@pytest.mark.parametrize(("held", "outcome"), [(2, "abort"), (3, "commit")])
def test_next_coordinator_alone_ends_the_transaction_of_a_crashed_one(scene, held, outcome):
    """Broker 2 takes over, and commits only if the decision had reached it."""
    scene.create("solo", replicas=[(2,)])
    scene.coordinate(TRANSACTION_STATE)
    producer = WireProducer(scene.connect(1)).start(timeout_ms=60_000)
    assert producer.add("solo", 0) == [ErrorCode.NONE]
    producer.wire = reader = scene.connect(2)
    assert producer.produce("solo", b"a") == ErrorCode.NONE
    scene.do("hold-replication", held)
    scene.park(1, EndTxnRequest(producer.transactional_id, producer.id, producer.epoch, True), 4)
    scene.do("crash", 1)
    assert contents(reader, "solo") == [b"a"]
    scene.do("release-replication", held)
    scene.jump(60_000)
    assert marker_after_first_record(reader, "solo") == outcome


def test_open_transaction_outlasts_a_time_without_a_coordinator(scene):
    scene.coordinate(TRANSACTION_STATE, (2,))
    producer = WireProducer(coordinator := scene.connect(2), version_2=True).start()
    producer.wire = reader = scene.connect(1)
    producer.write("orders", b"a")
    scene.do("isolate", 2)
    scene.jump(10_000)
    scene.jump(10_000)
    scene.do("reconnect", 2)
    producer.wire = coordinator
    assert producer.commit() == ErrorCode.NONE
    assert marker_after_first_record(reader, "orders") == "commit"


@pytest.mark.parametrize(
    "then", [lambda scene: scene.advance(5000), lambda scene: scene.move_leader(TRANSACTION_STATE, 2)]
)
def test_offsets_that_cannot_join_their_transaction_get_a_coordinators_error(scene, then):
    scene.coordinate(CONSUMER_OFFSETS)
    scene.coordinate(TRANSACTION_STATE)
    producer = WireProducer(scene.connect(1), version_2=True).start()
    scene.do("hold-replication", 3)
    partitions = [txn_offset_commit.TxnOffsetCommitRequestPartition(0, 5)]
    topics = [txn_offset_commit.TxnOffsetCommitRequestTopic("orders", partitions=partitions)]
    sender = producer.transactional_id, "billing", producer.id, producer.epoch
    wire = scene.park(1, txn_offset_commit.TxnOffsetCommitRequest(*sender, topics=topics), 5)
    then(scene)
    assert first_code(wire) == ErrorCode.COORDINATOR_NOT_AVAILABLE


def test_parked_share_fetch_does_not_confirm_an_acknowledgement_that_was_lost(scene):
    scene.coordinate(CONSUMER_OFFSETS)
    scene.coordinate(SHARE_GROUP_STATE, (2, 3))
    with ShareMember(scene.addresses[1], "workers", "orders").join() as member:
        assert member.acquire() == []
        scene.write(b"a")
        assert member.acquire() == [(0, 0, 1)]
        scene.do("hold-replication", 3)
        scene.park(1, member.fetch_request((0, 0, ACCEPT), max_wait_ms=3000), wire=member)
        scene.move_leader(SHARE_GROUP_STATE, 3)
        scene.advance(3000)
        reply = member.receive()
    assert reply.error_code or reply.responses[0].partitions[0].acknowledge_error_code
