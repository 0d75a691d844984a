from contextlib import closing

import pytest
from confluent_kafka import Consumer

from kbroker.client.connecting.connection import CLIENT_ID
from kbroker.network import stranded_clients
from kbroker.network.stranded_clients import StrandedClients
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.cluster import ClusterThread
from tests.support.processes import BrokerProcess, free_ports
from tests.support.waiting import wait_until

WARNING = "keeps fetching metadata"


@pytest.fixture
def settings():
    """It advertises a name for its own address, so that the tests can connect."""
    return {"advertised.listeners": "PLAINTEXT://localhost:0"}


@pytest.fixture
def warnings(broker, wire, caplog):
    wire.create_topic("orders")
    broker.run(lambda: StrandedClients(broker.server.cluster).watch())
    return lambda: [message for message in caplog.messages if "advertises" in message]


def keep_asking(broker, client_id="app", topics=("orders",), pause_ms=1000):
    request = MetadataRequest([MetadataRequestTopic(name=name) for name in topics], allow_auto_topic_creation=False)
    for _ in range(10):
        broker.connect(client_id=client_id).call(request)
        broker.advance(pause_ms)


def test_one_line_names_the_client_the_address_and_the_setting(broker, warnings):
    keep_asking(broker, "app\n")
    keep_asking(broker, "another")
    [warning] = warnings()
    assert warning.startswith(rf"client 'app\n' at 127.0.0.1 {WARNING} and never comes back to {broker.address},")
    assert "KAFKA_ADVERTISED_LISTENERS" in warning


def test_in_a_cluster_it_names_every_address_and_spares_a_client_that_waits_for_a_leader(tmp_path, settings, caplog):
    with ClusterThread(tmp_path, {**settings, "default.replication.factor": 1}) as cluster:
        cluster.connect().create_topic("orders", 3)
        cluster.run(lambda: StrandedClients(cluster.server.cluster).watch())
        cluster.do("crash", 3)
        keep_asking(cluster, "patient")
        cluster.do("start", 3)
        keep_asking(cluster, "lost")
    [warning] = [message for message in caplog.messages if "advertises" in message]
    assert warning.startswith("client 'lost'")
    assert ",".join(cluster.addresses.values()) in warning


def test_a_client_that_has_come_back_on_another_connection_is_not_stranded(broker, warnings):
    broker.connect("app").list_offset("orders", -1)
    keep_asking(broker)
    assert warnings() == []


@pytest.mark.parametrize(
    "habit",
    [{"topics": []}, {"topics": ["missing"]}, {"pause_ms": 300_000}],
    ids=["a health check", "waiting for a topic", "an idle client"],
)
def test_other_reasons_to_keep_asking_draw_no_warning(broker, warnings, habit):
    keep_asking(broker, **habit)
    assert warnings() == []


@pytest.mark.parametrize("settings", [{"published.host": "localhost"}])
def test_a_client_that_is_told_the_address_that_it_reached_is_not_stranded(broker, warnings):
    keep_asking(broker)
    assert warnings() == []


def test_a_real_client_behind_a_remapped_port_draws_the_warning(tmp_path):
    port, unpublished_port = free_ports(2)
    advertised = f"127.0.0.1:{unpublished_port}"
    settings = {"advertised.listeners": f"PLAINTEXT://{advertised}"}
    with (
        BrokerProcess(tmp_path, settings, port=port, arguments=["--topic=orders"]) as broker,
        closing(Consumer({"bootstrap.servers": broker.address, "group.id": "g", "log_level": 0})) as consumer,
    ):
        consumer.subscribe(["orders"])
        wait_until(lambda: f"{WARNING} and never comes back to {advertised}" in broker.log, "the warning")


@pytest.mark.parametrize(
    ("client_id", "comes_back", "count"), [("app", False, 1), ("app", True, 0), (CLIENT_ID, False, 0)]
)
def test_silence_is_excused_for_the_commands_and_by_a_neighbour_that_came_back(
    broker, warnings, monkeypatch, client_id, comes_back, count
):
    """Which addresses are obstacles is tested in network namespaces."""
    monkeypatch.setattr(stranded_clients, "_obstacle", lambda *_, **__: "it is far away")
    broker.connect(client_id).call(MetadataRequest([]))
    if comes_back:
        broker.connect("neighbour").list_offset("orders", -1)
    broker.advance(60_000)
    assert len(warnings()) == count
