"""Three brokers in one ZooKeeper."""

import json

import pytest
from kazoo.exceptions import NoNodeError

from kbroker.control.topics.partitions import coordinating_partition
from kbroker.server import StartupError
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.groups.offsets import commit_alone
from tests.support.cluster import ClusterThread
from tests.support.processes import BrokerProcess
from tests.support.relay import Relay
from tests.support.waiting import wait_until

pytestmark = pytest.mark.full

IDS = [1, 2, 3]


@pytest.fixture
def settings(settings):
    return settings | {"broker.id": 1, "zookeeper.session.timeout.ms": 60_000}


@pytest.fixture
def cluster(tmp_path, settings):
    with ClusterThread(tmp_path, settings | {"cluster.racks": "a,b,c"}) as running:
        yield running


def wait_for_brokers(nodes, ids):
    """Returns each one's session."""

    def sessions():
        found = {int(name): nodes.exists(f"/brokers/ids/{name}") for name in nodes.get_children("/brokers/ids")}
        return sorted(found) == ids and all(found.values()) and {key: found[key].ephemeralOwner for key in found}

    wait_until(lambda: nodes.exists("/brokers/ids"), "a registration")
    return wait_until(sessions, f"the brokers {ids}")


def holder(nodes):
    try:
        return json.loads(nodes.get("/controller")[0])["brokerid"]
    except NoNodeError:
        return None


def wait_for_agreement(cluster, nodes):
    """Returns the controller, once ZooKeeper and Metadata name the same one."""

    def agreed():
        named = cluster.connect().call(MetadataRequest([])).controller_id
        return holder(nodes) == named and named

    return wait_until(agreed, "one controller")


def wait_for_state(nodes, **wanted):
    def state():
        return nodes.json("/brokers/topics/orders/partitions/0/state")

    wait_until(lambda: wanted.items() <= (state() | {"isr": sorted(state()["isr"])}).items(), state)


def test_each_broker_registers_in_a_session_of_its_own(cluster, nodes):
    sessions = wait_for_brokers(nodes, IDS)
    assert len(set(sessions.values())) == 3
    for node_id, rack in zip(IDS, "abc", strict=True):
        found = nodes.json(f"/brokers/ids/{node_id}")
        assert (f"{found['host']}:{found['port']}", found["rack"]) == (cluster.addresses[node_id], rack)
    assert nodes.exists("/controller").ephemeralOwner == sessions[wait_for_agreement(cluster, nodes)]
    cluster.stop()
    wait_until(lambda: not nodes.get_children("/brokers/ids") and not holder(nodes), "the sessions to end")


@pytest.mark.parametrize("action", ["stop", "crash"])
def test_a_failover_is_published_by_the_next_controller(cluster, nodes, action):
    cluster.connect().create_topic("orders")
    cluster.run(cluster.server.cluster.controller.move_leader, cluster.partition("orders"), 1)
    before = wait_for_brokers(nodes, IDS)
    wait_for_state(nodes, leader=1, isr=IDS)

    cluster.do(action, 1)
    assert wait_for_brokers(nodes, [2, 3]) == {2: before[2], 3: before[3]}
    state = cluster.partition("orders").state
    wait_for_state(nodes, leader=state.leader, leader_epoch=state.leader_epoch, isr=[2, 3], controller_epoch=2)
    successor = wait_for_agreement(cluster, nodes)

    cluster.do("start", 1)
    assert wait_for_brokers(nodes, IDS)[1] != before[1]
    wait_for_state(nodes, isr=IDS)
    assert wait_for_agreement(cluster, nodes) == successor != 1


def test_an_isolated_broker_gives_up_the_controller_at_once_and_its_registration_after_its_session(cluster, nodes):
    before = wait_for_brokers(nodes, IDS)
    cluster.do("isolate", 1)
    assert wait_for_agreement(cluster, nodes) != 1
    assert wait_for_brokers(nodes, IDS) == before
    cluster.run(cluster.server.cluster.time_jumps.advance, cluster.server.config.broker_session_timeout_ms)
    wait_for_brokers(nodes, [2, 3])
    cluster.do("reconnect", 1)
    wait_for_brokers(nodes, IDS)


def test_the_winner_of_the_race_becomes_the_controller(cluster, nodes):
    sessions = wait_for_brokers(nodes, IDS)

    def another_has_won():
        epoch = nodes.json("/controller_epoch")
        nodes.delete("/controller")
        wait_until(lambda: nodes.json("/controller_epoch") == epoch + 1, "an election")
        return wait_for_agreement(cluster, nodes) != 1

    wait_for_agreement(cluster, nodes)
    wait_until(another_has_won, "another winner")
    cluster.connect().create_topic("orders")
    wait_for_state(nodes, controller_epoch=nodes.json("/controller_epoch"))
    assert wait_for_brokers(nodes, IDS) == sessions


def test_a_reassignment_is_published_while_it_is_under_way(cluster, nodes):
    def assignment():
        found = nodes.json("/brokers/topics/orders")
        return sorted(found["partitions"]["0"]), found["adding_replicas"], found["removing_replicas"]

    cluster.connect().create_topic("orders")
    reassign, partition = cluster.server.cluster.controller.reassign, cluster.partition("orders")
    cluster.run(reassign, partition, (1, 2))
    cluster.do("hold-replication", 3)
    cluster.run(reassign, partition, (1, 3))
    wait_until(lambda: assignment() == (IDS, {"0": [3]}, {"0": [2]}), assignment)
    cluster.do("release-replication", 3)
    wait_until(lambda: assignment() == ([1, 3], {}, {}), assignment)


def test_while_zookeeper_is_away_the_cluster_chooses(tmp_path, zookeeper, chroot, nodes, settings, caplog):
    with (
        Relay(zookeeper.port) as relay,
        ClusterThread(tmp_path, settings | {"zookeeper.connect": relay.address + chroot}) as cluster,
    ):
        cluster.connect().create_topic("orders")
        wait_for_state(nodes, isr=IDS)
        wait_for_brokers(nodes, IDS)
        relay.is_cut = True
        wait_until(lambda: "Cannot use the ZooKeeper" in caplog.text, "the warning")
        cluster.do("crash", 1)
        cluster.do("crash", 2)
        cluster.do("start", 2)
        assert (cluster.connect(2).call(MetadataRequest([])).controller_id, holder(nodes)) == (3, 1)
        relay.is_cut = False
        wait_for_brokers(nodes, [2, 3])
        wait_for_state(nodes, leader=3, isr=[2, 3])
        assert wait_for_agreement(cluster, nodes) == 3


def test_a_restart_after_kill_9_replaces_every_brokers_leftovers(tmp_path, nodes, settings):
    with BrokerProcess(tmp_path, settings, arguments=["--brokers", "3"]) as process:
        killed = set(wait_for_brokers(nodes, IDS).values())
        process.kill()
        process.port = 0
        process.start()
        wait_until(lambda: not killed & set(wait_for_brokers(nodes, IDS).values()), "new sessions")
        wait_until(lambda: nodes.json("/controller_epoch") == 2, "an election")
        assert "ZooKeeper" not in process.log


def test_a_mirrored_offset_outlives_its_controller_and_a_restart(cluster, nodes):
    cluster.connect().create_topic("orders")
    cluster.do("stop", 1)
    offsets = cluster.run(coordinating_partition, cluster.server.cluster, "__consumer_offsets", "old")
    commit_alone(cluster.connect(offsets.state.leader), "orders", 7, "old", 0)
    assert nodes.json("/consumers/old/offsets/orders/0") == 7
    cluster.stop()
    nodes.delete("/consumers/old", recursive=True)
    cluster.start()
    assert nodes.json("/consumers/old/offsets/orders/0") == 7


def test_generated_ids_use_up_the_sequence(tmp_path, nodes, settings):
    with ClusterThread(tmp_path, settings | {"broker.id": -1}):
        wait_for_brokers(nodes, [1001, 1002, 1003])
    assert nodes.exists("/brokers/seqid").version == 3


def test_a_zookeeper_with_a_strangers_broker_stops_start_up_and_is_untouched(tmp_path, nodes, settings):
    nodes.create("/brokers/ids/2", makepath=True, ephemeral=True)
    before = nodes.tree()
    with pytest.raises(StartupError, match="already has a live broker 2"):
        ClusterThread(tmp_path, settings).__enter__()
    assert nodes.tree() == before
