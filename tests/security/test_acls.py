"""Keeping ACLs, and how a change of them reaches clients that are connected."""

import pytest
from msgspec.structs import replace

from kbroker.api.dispatch import pacing
from kbroker.config import BrokerConfig, ConfigError
from kbroker.control.diagnosis.timeline import error_codes
from kbroker.security.acls import MATCH, PatternType
from kbroker.security.resources import CLUSTER, Operation, ResourceType
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from tests.support.acls import AUTHORIZER, allow, create_acls, delete_acls, deny, describe_acls
from tests.support.batches import batch_of, values_in
from tests.support.java import run_kafka_tool
from tests.support.wire import fetch_request, produce_request

TOPIC, GROUP, READ, WRITE = ResourceType.TOPIC, ResourceType.GROUP, Operation.READ, Operation.WRITE
DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture
def settings():
    return AUTHORIZER | {"sasl.users": "root:x,alice:x,bob:x", "super.users": "User:root"}


@pytest.fixture
def root(broker):
    wire = broker.connect().log_in("root", "x")
    for name in "orders", "salaries":
        wire.create_topic(name)
    return wire


@pytest.fixture
def alice(broker):
    return broker.connect().log_in("alice", "x")


def test_acls_outlast_a_crash_and_a_start_with_no_authorizer(broker, root):
    kept, gone = allow(WRITE, TOPIC, "ord*"), deny(WRITE, TOPIC, "orders")
    assert create_acls(root, kept, gone, kept) == [0, 0, 0]
    assert delete_acls(root, permission=gone.permission) == {gone}
    broker.restart({"authorizer.class.name": ""}, crash=True)
    assert describe_acls(broker.restart(AUTHORIZER).log_in("root", "x")) == {kept}
    alice = broker.connect().log_in("alice", "x")
    assert [alice.produce(name, batch_of(b"x")).error_code for name in ("orders", "salaries")] == [0, DENIED]


def test_a_filter_takes_a_name_as_it_is_unless_asked_to_match(root):
    literal, prefixed, wildcard, other = (allow(READ, TOPIC, name) for name in ("orders", "ord*", "*", "audit"))
    create_acls(root, literal, prefixed, wildcard, other)
    assert describe_acls(root, resource_name="orders") == {literal}
    assert describe_acls(root, resource_name="orders", pattern_type=MATCH) == {literal, prefixed, wildcard}
    assert describe_acls(root, pattern_type=PatternType.PREFIXED) == {prefixed}
    assert describe_acls(root, operation=WRITE) == describe_acls(root, principal="User:*") == set()
    assert delete_acls(root, version=0) == {literal, wildcard, other}, "version 0 knows no prefixes"


def test_a_bad_acl_fails_alone(root):
    good = allow(READ, TOPIC, "orders")
    faults = [{"resource_name": ""}, {"resource_type": CLUSTER.type}, {"principal": "alice"}, {"host": ""}]
    faults += [{"host": "10/x"}, {"operation": 1}, {"permission": 9}, {"pattern_type": MATCH}, {"resource_type": 8}]
    codes = create_acls(root, *(replace(good, **fault) for fault in faults), good)
    assert codes == [ErrorCode.INVALID_REQUEST] * len(faults) + [ErrorCode.NONE]
    assert set(create_acls(root, *[good] * 10_001)) == {ErrorCode.POLICY_VIOLATION}
    assert describe_acls(root) == {good}


def test_a_change_applies_to_the_next_request_of_an_open_connection(broker, root, alice):
    def outcomes(wire):
        return wire.produce("orders", batch_of(b"x")).error_code, wire.fetch("orders").error_code

    assert outcomes(alice) == (DENIED, DENIED)
    create_acls(root, allow(WRITE, TOPIC, "orders"))
    assert outcomes(alice) == outcomes(alice) == (0, DENIED)
    assert outcomes(broker.connect().log_in("bob", "x")) == (DENIED, DENIED)
    create_acls(root, allow(READ, TOPIC, "orders"), deny(WRITE, TOPIC, "orders", host="127.0.0.0/8"))
    assert outcomes(alice) == (DENIED, 0)
    delete_acls(root)
    assert outcomes(alice) == (DENIED, DENIED)


def test_a_fetch_session_loses_a_topic_that_it_no_longer_names(root, alice):
    create_acls(root, allow(READ, TOPIC, "orders"))
    session_id = alice.call(fetch_request("orders", session_epoch=0), 12).session_id

    def carry_on(epoch):
        return alice.call(replace(fetch_request("", session_id=session_id, session_epoch=epoch), topics=[]), 12)

    assert not any(error_codes(carry_on(1)))
    delete_acls(root)
    root.produce("orders", batch_of(b"private"))
    [partition] = carry_on(2).responses[0].partitions
    assert (partition.error_code, bytes(partition.records)) == (DENIED, b"")


@pytest.mark.parametrize("turn_ms", [pacing.TURN_MS, 0], ids=["at once", "with pauses"])
def test_a_forbidden_topic_fails_beside_one_that_succeeds(root, alice, monkeypatch, turn_ms):
    monkeypatch.setattr(pacing, "TURN_MS", turn_ms)
    create_acls(root, allow(WRITE, TOPIC, "orders"))
    for value in b"1", b"2":
        data = [PartitionProduceData(0, batch_of(value))]
        topics = [TopicProduceData(name, partition_data=data) for name in ("salaries", "orders")]
        alice.send(ProduceRequest(acks=1, topic_data=topics), 11)
    assert [list(error_codes(alice.receive())) for _ in range(2)] == [[DENIED, 0]] * 2
    assert (values_in(root.fetch("salaries")), values_in(root.fetch("orders"))) == ([], [b"1", b"2"])


def test_a_forbidden_write_without_acks_closes_the_connection(root, alice):
    alice.send(produce_request("orders", batch_of(b"x"), acks=0), 11, expect_reply=False)
    assert alice.is_closed_by_broker()
    assert values_in(root.fetch("orders")) == []


def test_a_groups_offsets_are_committed_and_shown_only_for_the_topics_allowed(root, alice):
    def commit(wire, offset):
        partitions = [OffsetCommitRequestPartition(0, offset)]
        topics = [OffsetCommitRequestTopic(name, partitions=partitions) for name in ("salaries", "orders")]
        return list(error_codes(wire.call(OffsetCommitRequest("billing", topics=topics))))

    def committed(wire):
        topics = wire.call(OffsetFetchRequest("billing", None), 7).topics
        return {topic.name: topic.partitions[0].committed_offset for topic in topics}

    create_acls(root, allow(READ, TOPIC, "orders"), allow(READ, GROUP, "billing"))
    assert (commit(root, 1), commit(alice, 2)) == ([0, 0], [DENIED, 0])
    assert (committed(root), committed(alice)) == ({"salaries": 1, "orders": 2}, {"orders": 2})


@pytest.mark.parametrize("right", [allow(Operation.CREATE, TOPIC, "new"), allow(Operation.CREATE, *CLUSTER)])
def test_naming_a_topic_creates_it_only_for_a_user_who_may_create_it(root, alice, right):
    request = MetadataRequest([MetadataRequestTopic(name="new")], allow_auto_topic_creation=True)
    create_acls(root, allow(WRITE, TOPIC, "new"))
    assert alice.call(request).topics[0].error_code == DENIED
    assert root.fetch("new").error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    create_acls(root, right)
    assert alice.call(request).topics[0].error_code == ErrorCode.NONE


def test_deleting_a_topic_needs_describe_by_its_name_and_not_by_its_id(root, alice):
    def delete(doomed):
        return alice.call(DeleteTopicsRequest([doomed]), 6).responses[0].error_code

    topic_id = root.create_topic("old").topic_id
    create_acls(root, allow(Operation.DELETE, TOPIC, "old"), deny(Operation.DESCRIBE, TOPIC, "old"))
    assert (delete(DeleteTopicState("old")), delete(DeleteTopicState(None, topic_id))) == (DENIED, 0)


def test_a_warning_says_who_lacked_which_permission(alice, caplog):
    alice.produce("orders\x1b[2J", batch_of(b"x"))
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("WARNING", r"denied: 'User:alice' at 127.0.0.1 (client 'wire') lacks Write on Topic 'orders\x1b[2J'")
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("authorizer.class.name", "com.example.OwnAuthorizer"),
        ("super.users", "root"),
        ("super.users", "User:root,User:admin"),
        ("super.users", '"User:root"'),
        ("allow.everyone.if.no.acl.found", "yes"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_start_up(name, value):
    with pytest.raises(ConfigError, match=name):
        BrokerConfig.from_mapping(AUTHORIZER | {name: value})


def test_super_users_are_split_at_semicolons_and_mean_nothing_without_an_authorizer():
    config = BrokerConfig.from_mapping({"super.users": "User:root; User:CN=ops,O=Shop;"})
    assert config.super_users == ("User:root", "User:CN=ops,O=Shop")
    assert "ACLs are off" in config.warnings()[0]


@pytest.mark.full
@pytest.mark.parametrize("settings", [AUTHORIZER | {"super.users": "User:ANONYMOUS"}])
def test_kafkas_acl_command_adds_lists_and_removes(broker, wire):
    def acl_command(*arguments):
        return run_kafka_tool("AclCommand", "--bootstrap-server", broker.address, *arguments).stdout

    consumer = ["--allow-principal", "User:alice", "--consumer", "--topic", "ord", "--group", "bill"]
    consumer += ["--resource-pattern-type", "prefixed"]
    acl_command("--add", *consumer)
    expected = {allow(READ, TOPIC, "ord*"), allow(Operation.DESCRIBE, TOPIC, "ord*"), allow(READ, GROUP, "bill*")}
    assert describe_acls(wire) == expected
    listed = acl_command("--list", "--topic", "orders", "--resource-pattern-type", "match")
    assert "name=ord, patternType=PREFIXED" in listed
    assert "(principal=User:alice, host=*, operation=READ, permissionType=ALLOW)" in listed
    acl_command("--remove", "--force", *consumer)
    assert describe_acls(wire) == set()
