import errno
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from confluent_kafka import Producer

from kbroker.control.resets.reset import reset
from kbroker.system import BOUND_PORT_REFUSES
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire


@pytest.fixture
def orders(kafka_cluster):
    """The nodes of a new topic's one partition, with the leader first."""
    kafka_cluster.create_topic("orders")
    return kafka_cluster.leader("orders"), *kafka_cluster.followers("orders")


@pytest.fixture
def background():
    with ThreadPoolExecutor() as executor:
        yield executor.submit


def values(records):
    return [record.value for record in records]


def commit(cluster, group, offset):
    asked = OffsetCommitRequestTopic(name="orders", partitions=[OffsetCommitRequestPartition(0, offset)])
    with Wire(cluster.coordinator(group).address) as wire:
        return wire.call(OffsetCommitRequest(group_id=group, topics=[asked]), 9).topics[0].partitions[0].error_code


def leave_unreplicated(cluster, value):
    with pytest.raises(AssertionError, match="may still become visible"):
        cluster.produce("orders", value, timeout=0)


def timeout_of(wait, *arguments):
    with pytest.raises(AssertionError, match="waited 0 s") as raised:
        wait(*arguments, timeout=0)
    return str(raised.value)


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_a_failover_keeps_what_the_fixture_wrote(kafka_cluster, orders, how):
    leader, heir, _ = orders
    kafka_cluster.produce("orders", "before")
    getattr(leader, how)()
    assert not leader.is_running
    assert kafka_cluster.leader("orders", 0) == heir
    kafka_cluster.produce("orders", "after")
    assert values(kafka_cluster.records("orders")) == [b"before", b"after"]
    assert (leader.offsets("orders").end_offset, leader.offsets("orders").is_in_sync) == (1, False)
    leader.start()
    kafka_cluster.wait_until_in_sync()
    assert [values(node.records("orders")) for node in kafka_cluster.nodes] == [[b"before", b"after"]] * 3


def test_clients_are_told_of_the_nodes_that_the_fixture_names(kafka_cluster, orders):
    kafka_cluster.controller().crash()
    kafka_cluster.move_leader("orders", 0, to=(last := [node for node in orders if node.is_running][-1]))
    keys = [f"key-{number}" for number in range(6)]
    groups = [kafka_cluster.coordinator(key).id for key in keys]
    transactions = [kafka_cluster.coordinator(transactional_id=key).id for key in keys]
    with Wire(last.address) as wire:
        metadata = wire.call(MetadataRequest(topics=None), 12)
        for key_type, expected in enumerate((groups, transactions)):
            found = wire.call(FindCoordinatorRequest(key_type=key_type, coordinator_keys=keys), 4).coordinators
            assert [each.node_id for each in found] == expected
    running = {node.id: node.address for node in orders if node.is_running}
    assert {each.node_id: f"{each.host}:{each.port}" for each in metadata.brokers} == running
    assert [topic.partitions[0].leader_id for topic in metadata.topics if topic.name == "orders"] == [last.id]
    assert kafka_cluster.controller().id in running
    assert set(groups) == running.keys()


def test_produce_waits_for_a_held_follower(kafka_cluster, orders, background):
    leader, held, _ = orders
    held.hold_replication()
    writing = background(kafka_cluster.produce, "orders", "a")
    wait_until(lambda: leader.records("orders"), "the write")
    assert (writing.done(), kafka_cluster.records("orders"), held.records("orders")) == (False, [], [])
    held.release_replication()
    assert [writing.result()] == kafka_cluster.records("orders") == held.records("orders")


@pytest.mark.parametrize("heir_has_it", [True, False])
def test_produce_stores_its_record_once_through_a_failover(kafka_cluster, orders, background, heir_has_it):
    leader, heir, last = orders
    (last if heir_has_it else heir).hold_replication()
    writing = background(kafka_cluster.produce, "orders", "a")
    wait_until(lambda: (heir if heir_has_it else last).records("orders"), "the copy")
    leader.crash()
    last.release_replication()
    assert [writing.result()] == kafka_cluster.records("orders") == heir.records("orders") == last.records("orders")


def test_produce_outlasts_an_isolated_leader(kafka_cluster, orders, background):
    leader, heir, _ = orders
    leader.isolate()
    writing = background(kafka_cluster.produce, "orders", "a")
    wait_until(lambda: leader.records("orders"), "the write")
    kafka_cluster.advance_time(timedelta(seconds=8))
    assert kafka_cluster.leader("orders") == leader
    kafka_cluster.advance_time(timedelta(seconds=2))
    assert [writing.result()] == heir.records("orders")


def test_produce_is_refused_below_the_minimum(kafka_cluster):
    kafka_cluster.create_topic("orders", config={"min.insync.replicas": 3})
    kafka_cluster.followers("orders")[0].stop()
    with pytest.raises(RuntimeError, match=r"min\.insync\.replicas needs 3"):
        kafka_cluster.produce("orders", "a")
    assert kafka_cluster.leader("orders").records("orders") == []
    assert "so acks=all is refused" in timeout_of(kafka_cluster.wait_for_records, "orders")


def test_advance_time_ages_a_followers_lag(kafka_cluster, orders):
    _, held, _ = orders
    held.hold_replication()
    leave_unreplicated(kafka_cluster, "a")
    kafka_cluster.advance_time(timedelta(seconds=20))
    assert held.offsets("orders").is_in_sync
    stalled = f"wait at offset 0 of orders-0 for broker {held.id} (replication held)"
    assert stalled in timeout_of(kafka_cluster.wait_for_records, "orders")
    kafka_cluster.advance_time(timedelta(seconds=11))
    assert not held.offsets("orders").is_in_sync
    assert values(kafka_cluster.records("orders")) == [b"a"]


def test_advance_time_runs_retention_on_every_replica(kafka_cluster):
    kafka_cluster.create_topic("orders", config={"retention.ms": 60_000})
    kafka_cluster.produce("orders", "old")
    (away := kafka_cluster.followers("orders")[0]).stop()
    kafka_cluster.advance_time(timedelta(minutes=2))
    kafka_cluster.produce("orders", "new")
    away.start()
    kafka_cluster.wait_until_in_sync()
    assert [values(node.records("orders")) for node in kafka_cluster.nodes] == [[b"new"]] * 3


def test_without_a_leader_calls_raise_and_waits_go_on(kafka_cluster, background):
    kafka_cluster.create_topic("orders", 2, replication_factor=1)
    record = kafka_cluster.produce("orders", "a", partition=1)
    (only := kafka_cluster.leader("orders", 1)).crash()
    cause = rf"orders-1 has no leader; it waits for broker {only.id} \(not running\)"
    for call in (
        lambda: kafka_cluster.records("orders"),
        lambda: kafka_cluster.leader("orders", 1),
        lambda: kafka_cluster.produce("orders", "b", partition=1),
    ):
        with pytest.raises(RuntimeError, match=cause):
            call()
    with pytest.raises(AssertionError, match=f"cannot tell: {cause}"):
        kafka_cluster.wait_for_records("orders", timeout=0)
    keyless = [kafka_cluster.produce("orders", value) for value in "cde"]
    waiting = background(kafka_cluster.wait_for_records, "orders", 4)
    only.start()
    assert waiting.result() == [*keyless, record]


@pytest.mark.kafka_config({"offsets.topic.replication.factor": 1})
def test_a_group_without_a_coordinator_does_not_seem_gone(kafka_cluster, orders, background):
    kafka_cluster.produce("orders", "a")
    assert not commit(kafka_cluster, "billing", 1)
    (coordinator := kafka_cluster.coordinator("billing")).crash()
    for call in (kafka_cluster.committed, kafka_cluster.lag, kafka_cluster.rebalance):
        with pytest.raises(RuntimeError, match="'billing' has no coordinator"):
            call("billing")
    assert "'billing' has no coordinator" in timeout_of(kafka_cluster.wait_for_group, "billing", 0)
    waiting = background(kafka_cluster.wait_until_caught_up, "billing")
    coordinator.start()
    waiting.result()
    assert kafka_cluster.committed("billing") == {("orders", 0): 1}


def test_a_group_has_not_caught_up_while_a_failover_could_undo_its_commit(kafka_cluster, orders, background):
    kafka_cluster.produce("orders", "a")
    held = next(node for node in orders if node != kafka_cluster.coordinator("billing"))
    held.hold_replication()
    committing = background(commit, kafka_cluster, "billing", 1)
    wait_until(lambda: kafka_cluster.committed("billing"), "the commit")
    assert "its commits are not safe yet" in timeout_of(kafka_cluster.wait_until_caught_up, "billing")
    waiting = background(kafka_cluster.wait_until_caught_up, "billing")
    held.release_replication()
    assert (waiting.result(), committing.result()) == (None, ErrorCode.NONE)


@pytest.mark.asyncio
async def test_the_wait_for_sync_says_what_is_behind(kafka_cluster, orders):
    leader, held, stopped = orders
    stopped.stop()
    held.hold_replication()
    leave_unreplicated(kafka_cluster, "a")
    behind = f"1 offset behind broker {leader.id}"
    assert timeout_of(kafka_cluster.wait_until_in_sync).splitlines()[1:] == [
        f"  orders-0 on broker {held.id} (replication held) is {behind}",
        f"  orders-0 on broker {stopped.id} (not running) is out of the in-sync set and {behind}",
    ]
    stopped.start()
    held.release_replication()
    await kafka_cluster.wait_until_in_sync_async()
    assert [node.offsets("orders").high_watermark for node in orders] == [1, 1, 1]


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_the_whole_cluster_restarts_on_its_ports_and_data(kafka_cluster, orders, how):
    record = kafka_cluster.produce("orders", "a")
    addresses = [node.address for node in orders]
    orders[1].crash()
    getattr(kafka_cluster, how)()
    for node in orders:
        host, port = node.address.split(":")
        if BOUND_PORT_REFUSES:  # or it is not held
            with socket.socket() as other, pytest.raises(OSError, check=lambda error: error.errno == errno.EADDRINUSE):
                other.bind((host, int(port)))
        assert not node.is_running
    kafka_cluster.start()
    assert sorted(kafka_cluster.bootstrap_servers.split(",")) == sorted(addresses)
    assert [node.address for node in orders] == addresses
    assert kafka_cluster.records("orders") == orders[1].records("orders") == [record]


def test_every_node_can_stop_and_come_back(kafka_cluster, orders):
    record = kafka_cluster.produce("orders", "a")
    for node in orders:
        node.crash()
    with pytest.raises(RuntimeError, match="no node is running"):
        kafka_cluster.controller()
    for needs_a_new_topic in (kafka_cluster.create_topic, kafka_cluster.coordinator):
        with pytest.raises(RuntimeError, match="No broker is running; start one"):
            needs_a_new_topic("billing")
    for node in orders:
        node.start()
    kafka_cluster.wait_until_in_sync()
    assert kafka_cluster.records("orders") == [record]


@pytest.mark.kafka_config({"min.insync.replicas": 2})
def test_a_snapshot_of_a_broken_cluster_gives_a_whole_one(kafka_cluster, orders, kafka_broker_factory):
    record = kafka_cluster.produce("orders", "a")
    assert not commit(kafka_cluster, "billing", 1)
    orders[0].crash()
    orders[1].stop()
    copy = kafka_broker_factory.cluster(snapshot=pickle.loads(pickle.dumps(kafka_cluster.snapshot())))
    assert copy.committed("billing") == {("orders", 0): 1}
    assert [node.records("orders") for node in copy.nodes] == [[record]] * 3
    assert not [line for line in copy._host.diary.timeline.lines() if "was written to" in line]
    assert copy.produce("orders", "b").offset == 1
    with pytest.raises(ValueError, match="the snapshot is of 3 brokers"):
        EmbeddedCluster(brokers=5, snapshot=copy.snapshot())


def test_a_reset_mends_the_nodes_and_empties_the_cluster(kafka_cluster, orders):
    kafka_cluster.create_topic("lonely", 3, replication_factor=1)
    coordinators = [kafka_cluster.coordinator(group) for group in "abc"]
    assert not any(commit(kafka_cluster, group, 1) for group in "abc")
    producer = Producer({"bootstrap.servers": kafka_cluster.bootstrap_servers, "transactional.id": "t", "log_level": 0})
    producer.list_topics(timeout=PATIENCE_S)
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("orders", b"open")
    assert not producer.flush(PATIENCE_S)
    orders[0].crash()
    orders[1].isolate()
    orders[2].hold_replication()
    kafka_cluster._host.run(reset)
    kafka_cluster.wait_until_in_sync(timeout=0)
    assert [kafka_cluster.coordinator(group) for group in "abc"] == coordinators
    coordinators[0].crash()
    assert [kafka_cluster.committed(group) for group in "abc"] == [{}] * 3
    assert kafka_cluster._host.call(lambda cluster: list(cluster.transactions)) == []
    assert kafka_cluster.produce("orders", "a").offset == kafka_cluster.produce("lonely", "a").offset == 0


@pytest.mark.parametrize(
    ("slip", "kind", "message"),
    [
        (lambda cluster: cluster.node(7), ValueError, "no node 7; the ids are 1, 2, 3"),
        (lambda cluster: cluster.leader("order"), ValueError, "the topics are 'orders'"),
        (lambda cluster: cluster.leader("orders", 1), ValueError, "partitions 0 to 0"),
        (lambda cluster: cluster.coordinator(), TypeError, "name one thing"),
        (lambda cluster: cluster.create_topic("a", replication_factor=4), ValueError, "only 3 brokers"),
        (lambda cluster: cluster.create_topic("a", replication_factor=0), ValueError, "at least 1"),
        (lambda cluster: cluster.elect_unclean_leader("orders"), ValueError, "is led by node 1"),
        (lambda cluster: cluster.move_leader("orders", 0, "2"), TypeError, "a Node or its id"),
        (lambda cluster: cluster.move_leader("orders", 0, 3), RuntimeError, "in sync are"),
        (lambda cluster: cluster.node(3).records("orders"), ValueError, "no replica of orders-0"),
        (lambda cluster: cluster.faults.disconnect("Fetch", node=0), ValueError, "no node 0"),
        (lambda cluster: cluster.node(2).stop() or cluster.node(2).isolate(), RuntimeError, "start it first"),
        (lambda cluster: cluster.node(2).stop() or cluster.node(2).records("orders"), RuntimeError, "start it first"),
        (lambda _: EmbeddedCluster(brokers=1), ValueError, "at least 2 brokers"),
        (lambda _: EmbeddedCluster().nodes, RuntimeError, "the cluster has not been started"),
    ],
)
def test_a_slip_raises_where_it_was_made(kafka_cluster, slip, kind, message):
    kafka_cluster.create_topic("orders", replication_factor=2)
    with pytest.raises(kind, match=message):
        slip(kafka_cluster)


def test_a_single_brokers_snapshot_makes_no_cluster():
    with EmbeddedBroker() as broker, pytest.raises(ValueError, match="the snapshot is of a single broker"):
        EmbeddedCluster(snapshot=broker.snapshot())


def test_the_report_tells_of_nodes_elections_and_losses(run_pytest):
    source = """
        import contextlib, datetime

        def test_it(kafka_cluster):
            kafka_cluster.create_topic("orders", 15)
            one, two, three = kafka_cluster.nodes
            two.hold_replication()
            three.hold_replication()
            with contextlib.suppress(AssertionError):
                kafka_cluster.produce("orders", "a", partition=0, timeout=0)
            one.crash()
            kafka_cluster.create_topic("pairs", 2, replication_factor=2)
            two.isolate()
            assert False
    """
    output = run_pytest(source, "--kafka-keep").stdout
    told = [
        "broker 2 had its replication held",
        "s  broker 1 crashed\n",
        "orders-0 is led by broker 2 in epoch 1; orders-3 ",
        "and 2 more, because broker 1 crashed",
        "broker 2 became the controller",
        "broker 2 was isolated",
        "Likely cause: orders-0 lost 1 offset from 0 on, which broker 2 had not copied when it took over from broker 1",
        "Likely cause: broker 2 is isolated and still acts as the leader of orders-0",
        "--override cluster.brokers=3",
    ]
    rest = output
    for phrase in told:
        assert phrase in rest, output
        rest = rest.partition(phrase)[2]


def test_an_unclean_election_is_named_as_the_cause_of_its_loss(kafka_cluster):
    kafka_cluster.create_topic("orders", replication_factor=2)
    leader, [follower] = kafka_cluster.leader("orders"), kafka_cluster.followers("orders")
    follower.stop()
    kafka_cluster.produce("orders", "a")
    leader.crash()
    follower.start()
    kafka_cluster.elect_unclean_leader("orders")
    lost = f"orders-0 lost 1 offset from 0 on, when an unclean election chose broker {follower.id}"
    assert lost in timeout_of(kafka_cluster.wait_for_records, "orders")
