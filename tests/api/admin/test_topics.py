import pytest

from kbroker.api.admin.config_resources import ConfigResourceType
from kbroker.config.edits import EditOperation
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.batches import batch_of, values_in


def partition_counts(wire):
    return {topic.name: len(topic.partitions) for topic in wire.call(MetadataRequest(None)).topics}


def assigned(*replicas_by_partition):
    return CreatableTopic("new", -1, -1, [CreatableReplicaAssignment(*each) for each in replicas_by_partition])


BAD_TOPICS = [
    (CreatableTopic("a.b", 1, 1), ErrorCode.TOPIC_ALREADY_EXISTS, "already exists"),
    (CreatableTopic("a_b", 1, 1), ErrorCode.INVALID_TOPIC_EXCEPTION, "collides"),
    (CreatableTopic("", 1, 1), ErrorCode.INVALID_TOPIC_EXCEPTION, "empty"),
    (CreatableTopic("..", 1, 1), ErrorCode.INVALID_TOPIC_EXCEPTION, "'..'"),
    (CreatableTopic("../up", 1, 1), ErrorCode.INVALID_TOPIC_EXCEPTION, "'/'"),
    (CreatableTopic("x" * 250, 1, 1), ErrorCode.INVALID_TOPIC_EXCEPTION, "249"),
    (CreatableTopic("new", 0, 1), ErrorCode.INVALID_PARTITIONS, "at least 1"),
    (CreatableTopic("new", 10**9, 1), ErrorCode.POLICY_VIOLATION, "10000"),
    (CreatableTopic("new", 1, 0), ErrorCode.INVALID_REPLICATION_FACTOR, "at least 1"),
    (CreatableTopic("new", 1, 1, configs=[CreatableTopicConfig("retention.ms", "x")]), ErrorCode.INVALID_CONFIG, "x"),
    (CreatableTopic("new", 1, 1, configs=[CreatableTopicConfig("flush.ms", None)]), ErrorCode.INVALID_CONFIG, "null"),
    (CreatableTopic("new", 1, 0, configs=[CreatableTopicConfig("flush.ms", "x")]), ErrorCode.INVALID_CONFIG, "flush"),
    (assigned((0, [1, 1])), ErrorCode.INVALID_REPLICA_ASSIGNMENT, "only once"),
    (assigned((0, [1]), (1, [1, 2])), ErrorCode.INVALID_REPLICA_ASSIGNMENT, "as many replicas"),
    (assigned((1, [1])), ErrorCode.INVALID_REPLICA_ASSIGNMENT, "from 0"),
]


@pytest.mark.parametrize("validate_only", [False, True])
def test_a_bad_topic_gets_kafkas_code_and_the_cause(wire, validate_only):
    wire.create_topic("a.b")
    for wanted, code, cause in BAD_TOPICS:
        [result] = wire.call(CreateTopicsRequest([wanted], validate_only=validate_only)).topics
        assert (result.error_code, cause in result.error_message) == (code, True), result
    assert partition_counts(wire) == {"a.b": 1}


@pytest.mark.parametrize("settings", [{"num.partitions": 4}])
def test_the_partition_count_comes_from_the_request_the_assignment_or_the_default(wire):
    topics = [CreatableTopic("x" * 249, 3, 1), CreatableTopic("default", -1, -1), assigned((1, [1]), (0, [1]))]
    wire.call(CreateTopicsRequest(topics, validate_only=True))
    assert partition_counts(wire) == {}
    wire.call(CreateTopicsRequest(topics))
    assert partition_counts(wire) == {"x" * 249: 3, "default": 4, "new": 2}


@pytest.mark.parametrize(
    ("settings", "code"), [({}, ErrorCode.NONE), ({"replication.enforced": True}, ErrorCode.INVALID_REPLICATION_FACTOR)]
)
def test_a_replication_factor_of_three_is_accepted_unless_enforced(wire, code):
    assert wire.call(CreateTopicsRequest([CreatableTopic("safe", 1, 3)])).topics[0].error_code == code


@pytest.mark.parametrize(
    ("settings", "code"), [({}, ErrorCode.NONE), ({"replication.enforced": True}, ErrorCode.INVALID_REPLICA_ASSIGNMENT)]
)
def test_an_assignment_to_other_brokers_is_accepted_unless_enforced(wire, code):
    assert wire.call(CreateTopicsRequest([assigned((0, [1, 2]), (1, [2, 3]))])).topics[0].error_code == code


@pytest.mark.parametrize("settings", [{"offsets.topic.num.partitions": 2}])
def test_an_internal_topic_that_a_client_creates_is_fit_for_its_coordinator(wire):
    created = wire.create_topic("__consumer_offsets", 7, {"cleanup.policy": "delete"})
    assert {config.name: config.value for config in created.configs}["cleanup.policy"] == "compact"
    assert partition_counts(wire) == {"__consumer_offsets": created.num_partitions} == {"__consumer_offsets": 2}


@pytest.mark.parametrize("settings", [{"max.partitions": 5}])
def test_the_brokers_partitions_are_limited(wire):
    results = wire.call(CreateTopicsRequest([CreatableTopic("a", 3, 1), CreatableTopic("b", 3, 1)])).topics
    assert [result.error_code for result in results] == [ErrorCode.NONE, ErrorCode.POLICY_VIOLATION]


@pytest.mark.parametrize("crash", [False, True])
def test_topics_keep_their_ids_settings_and_records_through_a_restart(broker, wire, crash):
    topic_id = wire.create_topic("kept", 2, {"max.message.bytes": 100}).topic_id
    wire.create_topic("gone")
    wire.produce("kept", batch_of(b"a"), 1)
    wire.call(DeleteTopicsRequest([DeleteTopicState("gone")]))
    wire = broker.restart(crash=crash)
    assert [(topic.name, topic.topic_id) for topic in wire.call(MetadataRequest(None)).topics] == [("kept", topic_id)]
    assert values_in(wire.fetch("kept", partition=1)) == [b"a"]
    assert wire.produce("kept", batch_of(bytes(100))).error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_a_topic_made_again_is_empty_and_has_a_new_id(broker, wire):
    old_id = wire.create_topic("orders").topic_id
    wire.produce("orders", batch_of(b"a"))
    [deleted] = wire.call(DeleteTopicsRequest([DeleteTopicState(topic_id=old_id)])).responses
    assert (deleted.error_code, deleted.name) == (ErrorCode.NONE, "orders")
    assert wire.create_topic("orders").topic_id != old_id
    assert wire.fetch("orders").high_watermark == 0
    [by_old_id] = wire.call(MetadataRequest([MetadataRequestTopic(old_id, None)])).topics
    assert by_old_id.error_code == ErrorCode.UNKNOWN_TOPIC_ID
    broker.stop()
    assert [path.name for path in broker.data_dir.glob("orders*")] == ["orders-0"]


def test_a_deletion_that_cannot_be_done_gets_kafkas_code(wire):
    wire.create_topic("twice")
    doomed = [DeleteTopicState("missing"), DeleteTopicState(topic_id=b"?" * 16), *[DeleteTopicState("twice")] * 2]
    assert [result.error_code for result in wire.call(DeleteTopicsRequest(doomed)).responses] == [
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.INVALID_REQUEST,
    ]
    assert partition_counts(wire) == {"twice": 1}


@pytest.mark.parametrize("settings", [{"delete.topic.enable": False}])
def test_deletion_can_be_turned_off(wire):
    wire.create_topic("orders")
    [result] = wire.call(DeleteTopicsRequest([DeleteTopicState("orders")])).responses
    assert result.error_code == ErrorCode.TOPIC_DELETION_DISABLED


@pytest.mark.parametrize("name", ["", "a b"])
def test_appending_to_a_setting_that_is_no_list_outranks_a_bad_topic_name(wire, name):
    change = AlterableConfig("retention.ms", EditOperation.APPEND, "1")
    request = IncrementalAlterConfigsRequest([AlterConfigsResource(ConfigResourceType.TOPIC, name, [change])])
    assert wire.call(request).responses[0].error_code == ErrorCode.INVALID_CONFIG
