"""Mixed groups on the wire, with what the differential test cannot reach: policies, time, crashes and refusals."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.groups.classic_consumers import WireClassicConsumer, mix
from tests.groups.consumers import WireConsumer, describe
from tests.groups.disk import Disk
from tests.groups.members import GROUP, Member, form_group
from tests.support.embedded import BrokerThread

EVERYTHING = {("orders", index) for index in range(4)}
POLICY = "group.consumer.migration.policy"


@pytest.fixture
def broker(tmp_path, settings):
    patient = {"connections.max.idle.ms": -1, "group.consumer.max.session.timeout.ms": 10**7}
    with BrokerThread(tmp_path, {**patient, "group.consumer.session.timeout.ms": 10**7, **settings}, Disk()) as running:
        running.connect().create_topic("orders", 4)
        yield running


def listed(wire):
    [group] = wire.call(ListGroupsRequest()).groups
    return group.group_type, group.group_state


def classic_owner(wire, **options):
    member = WireClassicConsumer(wire, **options)
    assert member.settle() == EVERYTHING
    return member


@pytest.mark.parametrize(
    ("settings", "upgrades", "admits_classic", "downgrades"),
    [
        ({}, True, True, True),
        ({POLICY: "UPGRADE"}, True, True, False),
        ({POLICY: "downgrade"}, False, True, True),
        ({POLICY: "disabled"}, False, False, False),
    ],
)
def test_the_policy_decides_who_may_join_and_which_way_a_group_changes(wire, upgrades, admits_classic, downgrades):
    classic, consumer = classic_owner(wire), WireConsumer(wire, "new")
    assert consumer.join("orders") == (ErrorCode.NONE if upgrades else ErrorCode.GROUP_ID_NOT_FOUND)
    assert upgrades or POLICY in consumer.reply.error_message
    wire.call(classic.leave_request())
    assert consumer.join("orders") == ErrorCode.NONE

    classic = WireClassicConsumer(wire)
    assert classic.turn() == (ErrorCode.MEMBER_ID_REQUIRED if admits_classic else ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if admits_classic:
        assert classic.settle() == set()
        consumer.leave()
        assert classic.settle() == EVERYTHING
        assert listed(wire) == ("classic" if downgrades else "consumer", "Stable")


def test_a_crash_right_after_a_downgrade_does_not_forget_the_rebalance(broker, wire):
    classic, consumer = mix(wire)
    consumer.leave()
    classic.wire = broker.restart(crash=True)
    assert listed(classic.wire) == ("classic", "PreparingRebalance")
    assert classic.turn() == ErrorCode.REBALANCE_IN_PROGRESS
    assert classic.settle() == EVERYTHING


def test_a_mixed_group_goes_on_after_a_crash_without_a_rebalance(broker, wire):
    classic, consumer = mix(wire)
    before = describe(wire)
    classic.wire = consumer.wire = broker.restart(crash=True)
    assert (classic.turn(), consumer.beat(), describe(classic.wire)) == (ErrorCode.NONE, ErrorCode.NONE, before)


def test_a_cooperative_member_keeps_what_it_has_not_yet_given_up(broker, wire):
    classic = classic_owner(wire, is_cooperative=True)
    classic.rejoin(partition_count=2)
    assert (classic.owned, len(classic.assigned)) == (EVERYTHING, 2)
    consumer = WireConsumer(wire, "new")
    assert (consumer.join("orders"), consumer.partitions) == (ErrorCode.NONE, [])
    classic.settle()
    assert (consumer.beat(), consumer.partitions) == (ErrorCode.NONE, [2, 3])


def test_a_classic_member_that_does_not_rejoin_in_time_is_removed(broker, wire):
    classic, consumer = classic_owner(wire), WireConsumer(wire, "new")
    consumer.join("orders")
    heartbeat = classic.request({})
    for _ in range(2):
        assert wire.call(heartbeat).error_code == ErrorCode.REBALANCE_IN_PROGRESS
        broker.advance(classic.timeout_ms * 6 // 10)
    assert wire.call(heartbeat).error_code == ErrorCode.UNKNOWN_MEMBER_ID
    assert (consumer.beat(), consumer.partitions) == (ErrorCode.NONE, [0, 1, 2, 3])


def test_a_classic_member_has_its_own_session_timeout_after_a_restart_too(broker, wire):
    classic, _ = mix(wire)
    wire = broker.restart()
    broker.advance(classic.timeout_ms)
    assert [member.member_id for member in describe(wire).members] == ["new"]


def test_an_assignor_with_data_of_its_own_stops_an_upgrade(wire):
    classic, consumer = WireClassicConsumer(wire), WireConsumer(wire, "new")
    classic.user_data = b"state"
    classic.settle()
    assert consumer.join("orders") == ErrorCode.GROUP_ID_NOT_FOUND
    assert "its assignor, range, sends data of its own" in consumer.reply.error_message
    assert (classic.turn(), listed(wire)) == (ErrorCode.NONE, ("classic", "Stable"))


def test_members_whose_bytes_cannot_be_read_stop_an_upgrade(broker, wire):
    form_group(Member(broker, "odd"))
    consumer = WireConsumer(wire, "new", GROUP)
    assert consumer.join("orders") == ErrorCode.GROUP_ID_NOT_FOUND
    assert "cannot be read" in consumer.reply.error_message


@pytest.mark.parametrize("settings", [{"group.consumer.max.size": 1}])
def test_a_join_that_is_refused_leaves_the_group_classic(wire):
    classic = classic_owner(wire)
    assert WireConsumer(wire, "new").join("orders") == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert (classic.turn(), listed(wire)) == (ErrorCode.NONE, ("classic", "Stable"))


@pytest.mark.parametrize("settings", [{"group.max.size": 1}])
def test_a_group_too_large_to_be_classic_is_not_downgraded(wire):
    first, consumer = mix(wire)
    second = WireClassicConsumer(wire)
    second.settle()
    consumer.leave()
    assert [len(member.settle()) for member in (first, second)] == [2, 2]
    assert listed(wire) == ("consumer", "Stable")


@pytest.mark.parametrize("version", [9, 10])
def test_a_commit_in_a_wrong_epoch_gets_the_code_of_its_members_protocol(wire, version):
    classic, consumer = mix(wire)
    [topic_id] = [topic.topic_id for topic in wire.call(MetadataRequest(None)).topics if topic.name == "orders"]
    topics = [OffsetCommitRequestTopic("orders", topic_id, [OffsetCommitRequestPartition(0, 7)])]

    def commit(member, epoch):
        reply = wire.call(OffsetCommitRequest(GROUP, epoch, member.member_id, topics=topics), version)
        return reply.topics[0].partitions[0].error_code

    assert (commit(classic, 99), commit(consumer, 99)) == (ErrorCode.ILLEGAL_GENERATION, ErrorCode.STALE_MEMBER_EPOCH)
    assert commit(classic, classic.joined.generation_id) == commit(consumer, consumer.epoch) == ErrorCode.NONE
