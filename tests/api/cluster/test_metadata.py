import pytest

from kbroker.server import StartupError
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.batches import batch_of


def ask_for(wire, name, version=None, **fields):
    [topic] = wire.call(MetadataRequest([MetadataRequestTopic(name=name)], **fields), version).topics
    return topic


@pytest.mark.parametrize("settings", [{"num.partitions": 2, "default.replication.factor": 3}])
def test_a_topic_that_metadata_creates_is_usable_in_the_same_reply(wire):
    for version in range(14):
        topic = ask_for(wire, f"v{version}", version)
        assert topic.error_code == ErrorCode.NONE
        assert [(each.leader_id, each.replica_nodes, each.isr_nodes) for each in topic.partitions] == [
            (1, [1], [1])
        ] * 2
        assert wire.produce(topic.name, batch_of(b"a"), 1).error_code == ErrorCode.NONE


@pytest.mark.parametrize(("pause_ms", "code"), [(0, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION), (5000, ErrorCode.NONE)])
def test_the_request_that_brings_back_a_topic_just_deleted_is_told_that_it_is_gone(broker, wire, pause_ms, code):
    wire.create_topic("orders")
    wire.call(DeleteTopicsRequest([DeleteTopicState("orders")]))
    broker.advance(pause_ms)
    assert ask_for(wire, "orders").error_code == code
    assert len(ask_for(wire, "orders", allow_auto_topic_creation=False).partitions) == 1


@pytest.mark.parametrize(("settings", "allowed"), [({}, False), ({"auto.create.topics.enable": False}, True)])
def test_auto_creation_needs_both_the_broker_and_the_request(wire, allowed):
    assert ask_for(wire, "new", allow_auto_topic_creation=allowed).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_an_illegal_name_is_invalid_rather_than_unknown(wire):
    assert ask_for(wire, "a b", allow_auto_topic_creation=False).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_an_empty_list_means_all_topics_only_in_version_0(wire):
    wire.create_topic("orders")
    counts = [
        len(wire.call(MetadataRequest(topics), version).topics) for topics, version in [([], 0), ([], 1), (None, 1)]
    ]
    assert counts == [1, 0, 1]


def test_authorized_operations_are_kafkas_without_an_authorizer(wire):
    assert ask_for(wire, "orders", include_topic_authorized_operations=True).topic_authorized_operations == 3576


def test_the_coordinator_and_controller_are_the_listed_broker(broker, wire):
    metadata = wire.call(MetadataRequest())
    [listed] = metadata.brokers
    assert (f"{listed.host}:{listed.port}", listed.node_id) == (broker.address, metadata.controller_id)
    for found in (
        wire.call(FindCoordinatorRequest("g"), 0),
        *wire.call(FindCoordinatorRequest(coordinator_keys=["g"])).coordinators,
    ):
        assert (found.error_code, found.node_id, found.host, found.port) == (
            0,
            listed.node_id,
            listed.host,
            listed.port,
        )


@pytest.mark.parametrize(
    ("settings", "node_id"),
    [({}, 1), ({"node.id": 0}, 0), ({"broker.id": -1}, 1001), ({"broker.id": -1, "reserved.broker.max.id": 50}, 51)],
)
def test_the_identity_is_kept_through_a_restart(broker, wire, node_id):
    before, after = wire.call(MetadataRequest()), broker.restart().call(MetadataRequest())
    assert (before.controller_id, after.controller_id) == (node_id, node_id)
    assert before.cluster_id == after.cluster_id


def test_another_node_id_is_refused_with_the_stored_one(broker):
    with pytest.raises(StartupError, match=r"set node\.id=1 or"):
        broker.restart({"node.id": 7})
