"""Elections, and what a replica makes of its log when it returns."""

import shutil

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from tests.support.batches import batch_of, values_in

PREFERRED, UNCLEAN = 0, 1
HOUR_MS = 3_600_000


def described(wire):
    return wire.call(MetadataRequest([MetadataRequestTopic(name="orders")])).topics[0].partitions[0]


def elect(wire, kind):
    [result] = wire.call(ElectLeadersRequest(kind, [TopicPartitions("orders", [0])])).replica_election_results
    return result.partition_result[0].error_code


def end_of_epoch(wire, topic, epoch):
    asked = OffsetForLeaderTopic(topic, [OffsetForLeaderPartition(0, leader_epoch=epoch)])
    return wire.call(OffsetForLeaderEpochRequest(topics=[asked])).topics[0].partitions[0].end_offset


def test_stopped_leader_hands_over_and_cannot_be_elected(scene):
    scene.do("stop", 1)
    found = described(scene.connect(3))
    assert (found.leader_id, found.leader_epoch, found.isr_nodes, found.offline_replicas) == (2, 1, [2, 3], [1])
    assert elect(scene.connect(3), PREFERRED) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE


def test_old_leader_cuts_its_log_where_an_unclean_election_ended_its_epoch(scene):
    scene.write(b"kept")
    scene.do("stop", 2)
    scene.do("stop", 3)
    scene.write(b"lost", b"lost too")
    scene.do("stop", 1)
    scene.do("start", 2)
    wire = scene.connect(2)
    assert described(wire).leader_id == -1
    assert elect(wire, UNCLEAN) == ErrorCode.NONE
    scene.write(b"new")
    assert end_of_epoch(wire, "orders", 0) == 1
    scene.do("start", 1)
    assert values_in(scene.connect(1).fetch("orders")) == [b"kept", b"new"]


def test_restarted_replica_does_not_show_what_only_it_has(scene):
    scene.create("strict", {"min.insync.replicas": "2"})
    scene.write(b"committed", topic="strict")
    scene.do("stop", 2)
    scene.do("stop", 3)
    scene.write(b"alone", topic="strict", acks=1)
    scene.do("stop", 1)
    scene.do("start", 1)
    assert values_in(scene.connect(1).fetch("strict")) == [b"committed"]


@pytest.mark.parametrize(
    ("settings", "leader"), [({}, 1), ({"auto.leader.rebalance.enable": False}, 2)], ids=["on", "off"]
)
def test_leadership_returns_to_the_preferred_replica_by_itself(scene, leader):
    scene.do("stop", 1)
    scene.do("start", 1)
    scene.jump(200_000)
    assert described(scene.connect()).leader_id == 2
    scene.jump(100_000)
    assert described(scene.connect()).leader_id == leader


def test_moving_a_partition_to_a_new_leader_is_no_unclean_election(scene, caplog):
    scene.create("moved", replicas=[(1,)])
    scene.write(b"a", topic="moved")
    scene.reassign("moved", (2,))
    assert values_in(scene.connect(2).fetch("moved")) == [b"a"]
    assert "unclean" not in caplog.text


@pytest.mark.parametrize("folder", ["node1", "node1/orders-0"])
@pytest.mark.parametrize("all_were_down", [False, True])
def test_replica_whose_folder_was_deleted_is_copied_again(scene, folder, all_were_down):
    scene.write(b"a", b"b")
    scene.stop() if all_were_down else scene.do("stop", 1)
    shutil.rmtree(scene.data_dir / folder)
    scene.start() if all_were_down else scene.do("start", 1)
    scene.settle()
    assert (described(scene.connect()).leader_id, sorted(described(scene.connect()).isr_nodes)) == (2, [1, 2, 3])
    assert (scene.data_dir / "node1/meta.properties").exists()
    scene.restart()
    assert values_in(scene.connect(1).fetch("orders")) == [b"a", b"b"]


def test_follower_learns_where_epochs_began_from_a_compacted_log(scene):
    """Or as leader it would let another replica keep the end of an old epoch."""
    scene.create("table", {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"})
    scene.write(b"epoch 0", topic="table")
    scene.do("stop", 3)
    scene.move_leader("table", 2)
    scene.write(b"replaced", b"replaced too", b"last", topic="table")
    scene.jump(1000)
    assert values_in(scene.connect(2).fetch("table")) == [b"last"]
    scene.do("start", 3)
    scene.restart()
    scene.move_leader("table", 3)
    assert end_of_epoch(scene.connect(3), "table", 0) == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_jump_in_time_does_not_age_records_that_replace_lost_ones(scene, restarts):
    scene.create("brief", {"retention.ms": str(HOUR_MS)})
    scene.do("isolate", 1)
    scene.write(b"lost", b"lost too", topic="brief", acks=1)
    scene.jump(2 * HOUR_MS)
    assert scene.partition("brief").state.leader == 2
    scene.write(b"new", topic="brief")
    if restarts:
        scene.restart()
    scene.jump(1)
    assert values_in(scene.connect(2).fetch("brief")) == [b"new"]


@pytest.mark.parametrize(
    "actions", [["crash"], ["crash", "start"], ["isolate"], ["isolate", "reconnect"]], ids=" ".join
)
def test_topic_appears_whole_whatever_befalls_a_node_while_it_is_made(scene, actions):
    steps = scene.server.cluster.topics.create_in_steps("wide", 3, {}, reason="a test")
    scene.run(next, steps)
    for action in actions:
        scene.do(action, 2)
    scene.run(list, steps)
    for action in ("start", "reconnect"):
        scene.do(action, 2)
    for index in range(3):
        partition = scene.partition("wide", index)
        assert scene.connect(partition.state.leader).produce("wide", batch_of(b"a"), index).error_code == ErrorCode.NONE
        assert values_in(scene.connect(2).fetch("wide", partition=index)) == [b"a"]
