import base64
from unittest.mock import ANY

import pytest
from kafka import KafkaConsumer, KafkaProducer

from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.support.embedded import BrokerThread
from tests.support.waiting import wait_until

pytestmark = pytest.mark.full

TOPIC_RESOURCE = 2


def commit(wire, group, offset, version):
    topics = [OffsetCommitRequestTopic("orders", partitions=[OffsetCommitRequestPartition(0, offset)])]
    assert not wire.call(OffsetCommitRequest(group, topics=topics), version).topics[0].partitions[0].error_code


def test_the_broker_registers_as_kafka_does(broker, wire, nodes):
    port = int(broker.address.rpartition(":")[2])
    assert nodes.json("/brokers/ids/1001") == {
        "features": {},
        "listener_security_protocol_map": {"PLAINTEXT": "PLAINTEXT"},
        "endpoints": [f"PLAINTEXT://127.0.0.1:{port}"],
        "jmx_port": -1,
        "port": port,
        "host": "127.0.0.1",
        "version": 5,
        "timestamp": ANY,
    }
    assert nodes.json("/controller") == {"version": 2, "brokerid": 1001, "timestamp": ANY, "kraftControllerEpoch": -1}
    assert nodes.json("/controller_epoch") == 1
    assert nodes.json("/cluster/id") == {"version": "1", "id": wire.call(MetadataRequest()).cluster_id}


def test_a_missing_chroot_is_created(tmp_path, zookeeper, chroot):
    with BrokerThread(tmp_path, {"zookeeper.connect": f"{zookeeper.address}{chroot}/"}), zookeeper.client() as nodes:
        assert nodes.json(f"{chroot}/controller")["brokerid"] == 1001


def test_a_clean_stop_removes_only_the_two_ephemeral_nodes(broker, wire, nodes):
    wire.create_topic("orders")
    nodes.json("/brokers/topics/orders/partitions/0/state")
    before = set(nodes.tree())
    broker.stop()
    wait_until(lambda: set(nodes.tree()) == before - {"/controller", "/brokers/ids/1001"}, "the two nodes to go")


@pytest.mark.parametrize("path", ["/controller", "/brokers/ids/1001"])
def test_an_ephemeral_node_that_somebody_deletes_is_taken_again(broker, nodes, path):
    nodes.json("/brokers/ids/1001")
    for epoch in 2, 3:
        nodes.delete(path)
        wait_until(lambda epoch=epoch: nodes.json("/controller_epoch") == epoch, "an election")
        assert nodes.json("/brokers/ids/1001")["version"] == 5
        assert nodes.json("/controller")["brokerid"] == 1001


def test_many_topics_are_published_across_a_stop_and_then_removed(broker, wire, nodes):
    def published():
        return [len(nodes.get_children(path)) for path in ("/brokers/topics", "/config/topics")]

    names = [f"topic-{number}" for number in range(300)]
    nodes.json("/brokers/ids/1001")
    wire.call(CreateTopicsRequest([CreatableTopic(name, 1, -1) for name in names]))
    wire = broker.restart()
    wait_until(lambda: published() == [300, 300], "every topic")
    wire.call(DeleteTopicsRequest([DeleteTopicState(name) for name in names]))
    wait_until(lambda: published() == [0, 0], "their removal")


def test_a_client_that_knows_only_zookeeper_produces_and_consumes(broker, nodes):
    [broker_id] = wait_until(lambda: nodes.get_children("/brokers/ids"), "a broker")
    address = "{host}:{port}".format(**nodes.json(f"/brokers/ids/{broker_id}"))
    producer = KafkaProducer(bootstrap_servers=address)
    producer.send("orders", b"found you").get(60)
    producer.close()
    [topic] = wait_until(lambda: nodes.get_children("/brokers/topics"), "the topic")
    consumer = KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")
    assert next(consumer).value == b"found you"
    consumer.close()


def test_topics_are_published_as_they_change(wire, nodes):
    topic_id = wire.create_topic("orders", 1, {"retention.ms": 3600000}).topic_id
    assert nodes.json("/brokers/topics/orders") == {
        "partitions": {"0": [1001]},
        "topic_id": base64.urlsafe_b64encode(topic_id).decode().rstrip("="),
        "adding_replicas": {},
        "removing_replicas": {},
        "version": 3,
    }
    assert nodes.json("/config/topics/orders") == {"version": 1, "config": {"retention.ms": "3600000"}}

    wire.call(CreatePartitionsRequest([CreatePartitionsTopic("orders", 2, None)]))
    state = {"controller_epoch": 1, "leader": 1001, "version": 1, "leader_epoch": 0, "isr": [1001]}
    assert nodes.json("/brokers/topics/orders/partitions/1/state") == state
    assert nodes.json("/brokers/topics/orders")["partitions"] == {"0": [1001], "1": [1001]}

    change = AlterConfigsResource(TOPIC_RESOURCE, "orders", [AlterableConfig("retention.ms", value="5")])
    wire.call(IncrementalAlterConfigsRequest([change]))
    wait_until(lambda: nodes.json("/config/topics/orders")["config"] == {"retention.ms": "5"}, "the new setting")

    wire.call(DeleteTopicsRequest([DeleteTopicState("orders")]))
    wait_until(lambda: not nodes.get_children("/brokers/topics") + nodes.get_children("/config/topics"), "the removal")


def test_only_offsets_committed_with_version_0_are_mirrored(wire, nodes):
    wire.create_topic("orders")
    for group, version in ("new", 2), ("../../brokers/ids", 0), ("..", 0), ("old", 0), ("moved-on", 0), ("deleted", 0):
        commit(wire, group, 7, version)
    assert nodes.json("/consumers/deleted/offsets/orders/0") == 7
    commit(wire, "old", 8, 0)
    commit(wire, "moved-on", 8, 2)
    wire.call(DeleteGroupsRequest(["deleted"]))
    wait_until(lambda: nodes.get_children("/consumers") == ["old"], "one mirrored group")
    wait_until(lambda: nodes.json("/consumers/old/offsets/orders/0") == 8, "the later offset")


def test_on_connecting_zookeeper_is_brought_into_line_with_the_data(broker, wire, nodes, settings):
    wire.create_topic("orders", 3)
    wire.create_topic("gone")
    commit(wire, "old", 7, 0)
    commit(wire, "deleted", 7, 0)
    for path in "/brokers/topics/orders/partitions/2/state", "/consumers/deleted/offsets/orders/0":
        nodes.json(path)
    nodes.create("/consumers/independent/offsets/orders/0", b"3", makepath=True)
    nodes.create("/someone-elses", b"kept")

    wire = broker.restart({"zookeeper.connect": ""})
    wire.call(DeleteTopicsRequest([DeleteTopicState("gone"), DeleteTopicState("orders")]))
    wire.create_topic("orders", 1)
    commit(wire, "old", 9, 0)
    broker.restart(settings)

    wait_until(lambda: sorted(nodes.get_children("/consumers")) == ["independent", "old"], "the offsets")
    wait_until(lambda: nodes.json("/consumers/old/offsets/orders/0") == 9, "the later offset")
    for path in "/brokers/topics", "/config/topics":
        assert sorted(nodes.get_children(path)) == ["__consumer_offsets", "orders"]
    assert nodes.get_children("/brokers/topics/orders/partitions") == ["0"]
    assert nodes.json("/brokers/topics/orders/partitions/0/state")["controller_epoch"] == 2
    assert nodes.get("/someone-elses")[0] == b"kept"
