import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from kbroker.config import BrokerConfig
from kbroker.network.binding import held_port
from kbroker.server import StartupError
from kbroker.zookeeper.claim import check_is_ours, take
from kbroker.zookeeper.errors import ForeignZooKeeper
from kbroker.zookeeper.session import open_session
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.embedded import BrokerThread
from tests.support.processes import BrokerProcess, free_ports
from tests.support.relay import Relay
from tests.support.waiting import wait_until
from tests.support.wire import Wire

STOCK_FILE = Path(__file__).parents[1] / "config" / "stock" / "3-zookeeper.properties"


def node_id_of(broker):
    with Wire(broker.address) as wire:
        return wire.call(MetadataRequest()).controller_id


def wait_for_epoch(nodes, epoch, node_id=1001):
    wait_until(lambda: nodes.json("/controller_epoch") >= epoch, f"controller epoch {epoch}")
    nodes.json(f"/brokers/ids/{node_id}")
    return nodes.exists(f"/brokers/ids/{node_id}").ephemeralOwner


def test_kazoo_is_not_imported_without_the_setting(tmp_path):
    with BrokerProcess(tmp_path, python_options=["-X", "importtime"]) as broker:
        imported = re.findall(r"\| +(\S+)", broker.log)
        assert ("kbroker.server" in imported, "kazoo" in imported) == (True, False)


@pytest.mark.parametrize("connect", ["host:port", "a:2181 b:2181", "a:99999", "a:2181/../up", "a:2181//x"])
def test_a_bad_connect_string_is_refused(tmp_path, connect):
    command = [sys.executable, "-m", "kbroker", "--temp", "--port", "0", "--override", f"zookeeper.connect={connect}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "optional /chroot" in result.stderr) == (2, True)


def test_kafkas_stock_file_starts_with_one_warning_when_no_zookeeper_runs(tmp_path):
    port, unheard_port = free_ports(2)
    with held_port("127.0.0.1", unheard_port):
        address = f"127.0.0.1:{unheard_port}"
        with BrokerProcess(tmp_path, {"zookeeper.connect": address}, port=port, arguments=[STOCK_FILE]) as broker:
            assert node_id_of(broker) == 0
            [warning] = wait_until(lambda: re.findall("warning: (.*)", broker.log), "the warning")
            assert warning.startswith(f"Cannot use the ZooKeeper at {address}")
            assert broker.stop() == 0


@pytest.mark.full
def test_a_zookeeper_that_never_answers_does_not_hold_up_serving(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings = {"zookeeper.connect": f"127.0.0.1:{mute.getsockname()[1]}", "broker.id": -1}
        with BrokerProcess(tmp_path, settings) as broker:
            assert node_id_of(broker) == 1001
            assert broker.stop() == 0


@pytest.mark.full
def test_an_absent_zookeeper_is_warned_of_once_and_used_when_it_comes(tmp_path, own_zookeeper):
    with Relay(own_zookeeper.port) as relay:
        connect = f"127.0.0.1:{free_ports(1)[0]},{relay.address}"
        with BrokerProcess(tmp_path / "broker", {"zookeeper.connect": connect, "broker.id": 5}) as broker:
            with Wire(broker.address) as wire:
                wire.create_topic("orders")
            wait_until(lambda: relay.connection_count >= 3, "a second attempt")
            with own_zookeeper.start().client() as nodes:
                assert nodes.json("/brokers/topics/orders")["partitions"] == {"0": [5]}
            assert broker.log.count("ZooKeeper") == 1


@pytest.mark.full
def test_a_generated_id_comes_from_the_sequence_and_is_kept(tmp_path, nodes, settings):
    nodes.ensure_path("/brokers/seqid")
    for _ in range(6):
        nodes.set("/brokers/seqid", b"")
    with BrokerThread(tmp_path, settings | {"broker.id": -1}) as broker:
        assert node_id_of(broker) == 1007
        broker.restart()
        assert node_id_of(broker) == 1007
    assert nodes.exists("/brokers/seqid").version == 7


@pytest.mark.full
def test_a_restart_after_kill_9_replaces_its_own_leftover_nodes(tmp_path, nodes, settings):
    with BrokerProcess(tmp_path, settings | {"zookeeper.session.timeout.ms": 60_000}) as broker:
        killed_session = wait_for_epoch(nodes, 1)
        broker.kill()
        assert nodes.exists("/controller").ephemeralOwner == killed_session
        broker.start()
        assert wait_for_epoch(nodes, 2) != killed_session
        assert "ZooKeeper" not in broker.log


@pytest.mark.full
def test_after_its_session_expires_the_broker_registers_again(tmp_path, zookeeper, chroot, nodes):
    with Relay(zookeeper.port) as relay:
        settings = {"zookeeper.connect": relay.address + chroot, "zookeeper.session.timeout.ms": 2000}
        with BrokerThread(tmp_path, settings) as broker:
            expired_session = wait_for_epoch(nodes, 1)
            relay.is_cut = True
            wait_until(lambda: not nodes.exists("/controller"), "the session to expire")
            broker.connect().create_topic("meanwhile")
            relay.is_cut = False
            assert wait_for_epoch(nodes, 2) != expired_session
            assert nodes.json("/brokers/topics/meanwhile/partitions/0/state")["controller_epoch"] >= 2


@pytest.mark.full
def test_a_hung_zookeeper_holds_up_neither_clients_nor_a_restart(tmp_path, own_zookeeper):
    with BrokerProcess(tmp_path / "broker", {"zookeeper.connect": own_zookeeper.start().address}) as broker:
        with own_zookeeper.client() as nodes:
            wait_for_epoch(nodes, 1)
        own_zookeeper.process.send_signal(signal.SIGSTOP)
        with Wire(broker.address) as wire:
            wire.create_topic("meanwhile", 200)
        assert broker.stop() == 0
        assert node_id_of(broker.start()) == 1001
        own_zookeeper.process.send_signal(signal.SIGCONT)
        with own_zookeeper.client() as nodes:
            assert nodes.json("/brokers/topics/meanwhile/partitions/199/state")["leader"] == 1001


@pytest.mark.full
def test_everything_is_published_again_after_zookeeper_restarts_with_or_without_its_data(tmp_path, own_zookeeper):
    own_zookeeper.start()
    with BrokerThread(tmp_path / "broker", {"zookeeper.connect": own_zookeeper.address}) as broker:
        for name, loses_data in ("kept", False), ("wiped", True):
            own_zookeeper.kill()
            if loses_data:
                own_zookeeper.wipe()
            broker.connect().create_topic(name)
            with own_zookeeper.start().client() as nodes:
                nodes.json(f"/brokers/topics/{name}")
                assert nodes.json("/brokers/topics/kept")["partitions"] == {"0": [1001]}
                assert nodes.get_children("/brokers/ids") == ["1001"]


@pytest.mark.full
@pytest.mark.parametrize("broker_id", [-1, 1])
@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("/cluster/id", b'{"version":"1","id":"other"}', "belongs to the cluster other"),
        ("/brokers/ids/1", b"{}", "already has a live broker 1"),
        ("/brokers/topics/theirs", b"{}", "holds another cluster's topics"),
    ],
)
def test_a_foreign_zookeeper_stops_start_up_and_is_untouched(
    tmp_path, nodes, settings, broker_id, path, content, cause
):
    nodes.create(path, content, makepath=True, ephemeral="/ids/" in path)
    before = nodes.tree()
    with pytest.raises(StartupError, match=f"{cause}.*cannot join a cluster"):
        BrokerThread(tmp_path, settings | {"broker.id": broker_id}).__enter__()
    assert nodes.tree() == before


@pytest.mark.full
def test_a_foreign_zookeeper_found_later_is_logged_and_serving_goes_on(tmp_path, zookeeper, chroot, nodes):
    nodes.create("/brokers/ids/9", makepath=True, ephemeral=True)
    before = nodes.tree()
    with Relay(zookeeper.port) as relay:
        relay.is_cut = True
        with BrokerProcess(tmp_path, {"zookeeper.connect": relay.address + chroot, "broker.id": 1}) as broker:
            relay.is_cut = False
            wait_until(lambda: "cannot join a cluster" in broker.log, "the explanation")
            assert node_id_of(broker) == 1
            assert nodes.tree() == before


@pytest.mark.full
def test_the_loser_of_a_race_for_the_controller_hears_that_it_cannot_join(nodes, settings):
    with open_session(BrokerConfig.from_mapping(settings)) as session:
        assert check_is_ours(session, "ours", []) == {}
        nodes.create("/controller", b"winner", ephemeral=True)
        with pytest.raises(ForeignZooKeeper, match=r"another live broker.*cannot join a cluster"):
            take(session, "/controller", b"loser")
    assert nodes.get("/controller")[0] == b"winner"
