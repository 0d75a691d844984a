"""The consumer protocol on the wire, with what the differential test cannot reach: time, restarts and `uniform`."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.consumer_group_heartbeat import TopicPartitions
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.list_config_resources import ListConfigResourcesRequest
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestGroup
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.groups.consumers import REBALANCE_MS, WireConsumer, describe, settle
from tests.groups.disk import Disk
from tests.groups.members import GROUP, Member, form_group
from tests.groups.offsets import commit_alone, committed, group_ids
from tests.support import admin_requests as admin
from tests.support.embedded import BrokerThread
from tests.support.transactions import WireProducer

SESSION_MS = 45_000


@pytest.fixture
def broker(tmp_path, settings):
    with BrokerThread(tmp_path, {"connections.max.idle.ms": -1, **settings}, Disk()) as running:
        running.connect().create_topic("orders", 4)
        yield running


@pytest.fixture
def a(wire):
    consumer = WireConsumer(wire, "a")
    assert consumer.join("orders") == ErrorCode.NONE
    return consumer


@pytest.fixture
def b(wire, a):
    """It has joined, and `a` has not yet heard of it."""
    consumer = WireConsumer(wire, "b")
    assert consumer.join("orders") == ErrorCode.NONE
    return consumer


def listed(wire, **filters):
    return [(one.group_id, one.group_type, one.group_state) for one in wire.call(ListGroupsRequest(**filters)).groups]


def topics_of(consumer):
    [member] = (one for one in describe(consumer.wire).members if one.member_id == consumer.member_id)
    return sorted(topic.topic_name for topic in member.assignment.topic_partitions)


def set_for_group(wire, name, value, **fields):
    [result] = wire.call(admin.edit(admin.GROUP, GROUP, (name, admin.SET, value), **fields)).responses
    return result


def test_the_first_member_is_assigned_everything_in_its_first_reply(wire, a):
    assert (a.epoch, a.partitions, a.reply.heartbeat_interval_ms) == (2, [0, 1, 2, 3], 250)
    assert (a.beat(), a.reply.assignment) == (ErrorCode.NONE, None)
    assert listed(wire) == listed(wire, types_filter=["Consumer"]) == [(GROUP, "consumer", "Stable")]
    assert listed(wire, types_filter=["classic"]) == []


def test_a_partition_is_given_only_once_its_last_holder_has_let_go(wire, a, b):
    everything = a.assigned
    a.beat()
    assert (a.epoch, a.partitions) == (2, [0, 1])
    for unfinished in (None, everything):
        a.beat(topic_partitions=unfinished)
        b.beat()
        assert (a.epoch, b.epoch, b.partitions, describe(wire).group_state) == (2, 3, [], "Reconciling")
    a.beat()
    b.beat()
    assert (a.epoch, b.partitions, describe(wire).group_state) == (3, [2, 3], "Stable")


def test_a_member_that_does_not_let_go_is_removed_after_its_rebalance_timeout(broker, a, b):
    everything = a.assigned
    a.beat()
    broker.advance(REBALANCE_MS // 2)
    assert a.beat(topic_partitions=everything) == ErrorCode.NONE
    broker.advance(REBALANCE_MS // 2)
    assert (a.beat(), settle(b)) == (ErrorCode.UNKNOWN_MEMBER_ID, [[0, 1, 2, 3]])


def test_a_silent_member_is_removed_after_the_session_timeout(broker, a, b):
    settle(a, b)
    broker.advance(SESSION_MS // 2)
    assert settle(a) == [[0, 1]]
    broker.advance(SESSION_MS // 2)
    assert (settle(a), b.beat()) == ([[0, 1, 2, 3]], ErrorCode.UNKNOWN_MEMBER_ID)


def test_a_static_member_hands_its_partitions_to_its_successor_alone(broker, wire, a):
    first, second = (WireConsumer(wire, name, instance_id="pod") for name in ("first", "second"))
    first.join("orders")
    settle(a, first)
    assert second.join("orders") == ErrorCode.UNRELEASED_INSTANCE_ID
    first.leave()
    assert (a.beat(), a.epoch, a.partitions) == (ErrorCode.NONE, 3, [0, 1])
    assert (second.join("orders"), second.epoch, second.partitions) == (ErrorCode.NONE, 3, [2, 3])
    assert first.beat(member_epoch=3) == ErrorCode.FENCED_INSTANCE_ID
    second.leave()
    broker.advance(SESSION_MS // 2)
    a.beat()
    broker.advance(SESSION_MS // 2)
    assert settle(a) == [[0, 1, 2, 3]]


def test_the_assignor_is_the_one_that_most_members_ask_for(wire, a, b):
    wire.create_topic("audit", 1)
    wire.create_topic("refunds", 1)
    for consumer in (a, b):
        consumer.beat(subscribed_topic_names=["audit", "refunds"])
    assert (settle(a, b), describe(wire).assignor_name) == ([[0], [0]], "uniform")
    b.beat(server_assignor="range")
    assert (settle(a, b), describe(wire).assignor_name) == ([[0, 0], []], "range")


def test_topics_that_are_created_grown_deleted_and_made_again_are_followed(wire):
    consumer = WireConsumer(wire, "a")
    consumer.join("later")
    wire.create_topic("later", 1)
    assert settle(consumer) == [[0]]
    wire.call(admin.grow("later", 3))
    assert settle(consumer) == [[0, 1, 2]]
    wire.call(DeleteTopicsRequest(topic_names=["later"]), 5)
    topic_id = wire.create_topic("later", 3).topic_id
    settle(consumer)
    assert consumer.assigned == [TopicPartitions(topic_id, [0, 1, 2])]


def test_an_expression_matches_whole_names_and_adds_to_the_named_topics(wire, a):
    for name in ("log-1", "log-1-old", "my-log-1"):
        wire.create_topic(name)
    a.beat(subscribed_topic_regex=r"log-\d")
    assert topics_of(a) == ["log-1", "orders"]
    wire.create_topic("log-2")
    a.beat()
    assert topics_of(a) == ["log-1", "log-2", "orders"]
    epoch = a.epoch
    wire.create_topic("unrelated")
    assert (a.beat(), a.epoch) == (ErrorCode.NONE, epoch)
    a.beat(subscribed_topic_regex="")
    settle(a)
    assert topics_of(a) == ["orders"]


def test_an_expression_that_would_backtrack_for_ever_is_answered(wire, a):
    wire.create_topic("a" * 200)
    assert (a.beat(subscribed_topic_regex="(a+)+b"), topics_of(a)) == (ErrorCode.NONE, ["orders"])


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"member_epoch": 1}, ErrorCode.FENCED_MEMBER_EPOCH),
        ({"member_epoch": 3}, ErrorCode.FENCED_MEMBER_EPOCH),
        ({"member_epoch": -3}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": 0}, ErrorCode.INVALID_REQUEST),
        ({"member_id": "nobody"}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"group_id": "other"}, ErrorCode.GROUP_ID_NOT_FOUND),
        ({"server_assignor": "sticky"}, ErrorCode.UNSUPPORTED_ASSIGNOR),
        ({"subscribed_topic_regex": r"a\C"}, ErrorCode.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": "(a"}, ErrorCode.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": "(?=a)a"}, ErrorCode.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": "((a{1000}){1000}){1000}"}, ErrorCode.INVALID_REGULAR_EXPRESSION),
    ],
    ids=str,
)
def test_a_bad_heartbeat_gets_its_code_and_changes_nothing(wire, a, fields, code):
    before = describe(wire), wire.list_offset("__consumer_offsets", -1).offset
    assert a.beat(subscribed_topic_names=["other"], **fields) == code
    assert a.reply.error_message
    assert (describe(wire), wire.list_offset("__consumer_offsets", -1).offset) == before
    assert group_ids(wire) == [GROUP]


def test_a_refused_join_leaves_no_group(wire):
    assert WireConsumer(wire, "a").join(subscribed_topic_regex="*") == ErrorCode.INVALID_REGULAR_EXPRESSION
    assert group_ids(wire) == []


@pytest.mark.parametrize("settings", [{"group.consumer.max.size": 1}])
def test_a_full_group_takes_no_newcomer_and_takes_its_member_back(wire, a):
    assert WireConsumer(wire, "b").join("orders") == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert a.join("orders") == ErrorCode.NONE


def test_version_0_is_given_a_member_id(wire):
    request = WireConsumer(wire, "").request(rebalance_timeout_ms=1000, subscribed_topic_names=["orders"])
    assert wire.call(request, 0).member_id == describe(wire).members[0].member_id != ""


def test_a_commit_in_an_older_epoch_passes_only_for_partitions_held_since(wire, a, b):
    settle(a, b)
    b.leave()
    assert (settle(a), a.epoch) == ([[0, 1, 2, 3]], 4)
    assert [a.commit("orders", 0, epoch) for epoch in (1, 2, 4, 5)] == [113, 0, 0, 113]
    assert [a.commit("orders", 3, epoch) for epoch in (2, 3, 4)] == [113, 113, 0]
    assert (a.commit("orders", 0, version=8), b.commit("orders", 0)) == (35, 25)
    asked = [OffsetFetchRequestGroup(GROUP, *sender, None) for sender in (("a", 4), ("a", 3), ("b", 4), (None, -1))]
    assert [group.error_code for group in wire.call(OffsetFetchRequest(groups=asked), 9).groups] == [0, 113, 25, 0]


def test_a_transaction_cannot_commit_for_a_partition_that_has_moved(wire, a, b):
    producer = WireProducer(wire, version_2=True).start()
    identity = producer.transactional_id, GROUP, producer.id, producer.epoch

    def send(partition):
        topics = [TxnOffsetCommitRequestTopic("orders", partitions=[TxnOffsetCommitRequestPartition(partition, 9)])]
        return wire.call(TxnOffsetCommitRequest(*identity, 2, "a", topics=topics)).topics[0].partitions[0].error_code

    settle(a, b)
    assert (send(3), send(0), committed(wire)) == (ErrorCode.ILLEGAL_GENERATION, ErrorCode.NONE, {})
    wire.call(EndTxnRequest(producer.transactional_id, producer.id, producer.epoch, True))
    assert committed(wire) == {"orders": 9}


@pytest.mark.parametrize("settings", [{"group.consumer.migration.policy": "disabled"}])
def test_without_migration_a_live_group_refuses_the_other_protocol_and_an_empty_one_changes_with_its_offsets(
    broker, wire
):
    [classic], consumer = form_group(Member(broker, "classic")), WireConsumer(wire, "a")
    classic.commit("orders", 5)
    assert consumer.join("orders") == describe(wire).error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert "group.protocol=classic" in consumer.reply.error_message
    classic.leave()
    assert (consumer.join("orders"), committed(wire)) == (ErrorCode.NONE, {"orders": 5})

    assert Member(broker, "classic", static=True).join().error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    assert wire.call(DescribeGroupsRequest([GROUP])).groups[0].error_code == ErrorCode.GROUP_ID_NOT_FOUND
    consumer.leave()
    assert Member(broker, "classic", static=True).join(session_timeout_ms=1).error_code == 26
    assert listed(broker.restart(crash=True)) == [(GROUP, "consumer", "Empty")]
    form_group(Member(broker, "classic"))
    wire = broker.restart(crash=True)
    assert (listed(wire), committed(wire)) == ([(GROUP, "classic", "Stable")], {"orders": 5})


def test_only_an_empty_group_is_deleted(broker, wire, a):
    a.commit("orders", 0)
    assert wire.call(DeleteGroupsRequest([GROUP])).results[0].error_code == ErrorCode.NON_EMPTY_GROUP
    a.leave()
    assert wire.call(DeleteGroupsRequest([GROUP])).results[0].error_code == ErrorCode.NONE
    wire = broker.restart()
    assert (group_ids(wire), committed(wire)) == ([], {})


@pytest.mark.parametrize("settings", [{"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 10**9}])
def test_offsets_expire_unless_their_topic_is_subscribed_to(broker, wire):
    wire.create_topic("audit")
    commit_alone(wire, "audit", 1)
    commit_alone(wire, "orders", 2)
    consumer = WireConsumer(wire, "a")
    consumer.join(subscribed_topic_regex="ord.*")
    for _ in range(2):
        broker.advance(31_000)
        consumer.beat()
    broker.run(broker.server.cluster.groups.expire)
    assert committed(wire) == {"orders": 2}
    consumer.leave()
    broker.run(broker.server.cluster.groups.expire)
    assert group_ids(wire) == []


@pytest.mark.parametrize("crash", [False, True])
def test_a_group_carries_on_from_the_middle_of_a_revocation_after_a_restart(broker, wire, a, b, crash):
    a.beat()
    before = describe(wire)
    a.wire = b.wire = broker.restart(crash=crash)
    assert (describe(a.wire), b.beat(), b.partitions) == (before, ErrorCode.NONE, [])
    assert (settle(a, b), a.epoch) == ([[0, 1], [2, 3]], 3)


def test_a_topic_that_grew_just_before_a_crash_is_followed(broker, wire, a):
    wire.call(admin.grow("orders", 5))
    a.wire = broker.restart(crash=True)
    assert settle(a) == [[0, 1, 2, 3, 4]]


def test_on_a_full_disk_nothing_changes_and_a_dead_member_goes_afterwards(broker, wire, a, b):
    settle(a, b)
    before = describe(wire)
    broker.filesystem.is_full = True
    assert WireConsumer(wire, "c").join("orders") == b.leave() == ErrorCode.NOT_COORDINATOR
    assert WireConsumer(wire, "c", "other").join("orders") == ErrorCode.NOT_COORDINATOR
    broker.advance(SESSION_MS)
    assert (describe(wire), group_ids(wire)) == (before, [GROUP])
    broker.filesystem.is_full = False
    for _ in range(2):
        a.beat()
        broker.advance(SESSION_MS // 2)
    assert settle(a) == [[0, 1, 2, 3]]


def test_a_groups_own_settings_take_effect_and_outlast_a_restart(broker, wire, a):
    assert set_for_group(wire, "consumer.heartbeat.interval.ms", "40").error_code == ErrorCode.NONE
    set_for_group(wire, "consumer.session.timeout.ms", "20000")
    set_for_group(wire, "consumer.session.timeout.ms", "50000", validate_only=True)
    a.wire = wire = broker.restart(crash=True)
    assert (a.beat(), a.reply.heartbeat_interval_ms) == (ErrorCode.NONE, 40)
    [shown] = wire.call(admin.describe(admin.GROUP, GROUP, "consumer.session.timeout.ms")).results[0].configs
    assert [(each.name, each.value, each.source) for each in shown.synonyms] == [
        ("consumer.session.timeout.ms", "20000", 8),
        ("group.consumer.session.timeout.ms", "45000", 5),
    ]
    resources = wire.call(ListConfigResourcesRequest([admin.GROUP])).config_resources
    assert [each.resource_name for each in resources] == [GROUP]
    broker.advance(20_000)
    assert a.beat() == ErrorCode.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("consumer.session.timeout.ms", "60001", "group.consumer.max.session.timeout.ms"),
        ("consumer.session.timeout.ms", "250", "greater than consumer.heartbeat.interval.ms"),
        ("consumer.session.timeout.ms", "soon", "a whole number"),
        ("consumer.sesion.timeout.ms", "1000", "did you mean"),
    ],
)
def test_a_bad_group_setting_is_refused_with_its_cause(wire, name, value, words):
    result = set_for_group(wire, name, value)
    assert (result.error_code, words in result.error_message) == (ErrorCode.INVALID_CONFIG, True), result
    assert wire.call(ListConfigResourcesRequest([admin.GROUP])).config_resources == []


@pytest.mark.parametrize("settings", [{"group.consumer.min.heartbeat.interval.ms": 5000}])
def test_a_lower_bound_written_for_kafka_raises_the_quick_default(a):
    assert a.reply.heartbeat_interval_ms == 5000


def test_assignments_wait_for_the_assignment_interval(broker, wire, a):
    set_for_group(wire, "consumer.assignment.interval.ms", "15000")
    b = WireConsumer(wire, "b")
    assert (b.join("orders"), b.epoch, describe(wire).group_state) == (ErrorCode.NONE, 2, "Assigning")
    broker.advance(15_000)
    assert settle(a, b) == [[0, 1], [2, 3]]
