"""The fixture's waits, steering and faults, with classic and consumer members in one group."""

from contextlib import ExitStack

import pytest

from kbroker.faults import Effect, FaultRule
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from tests.groups.classic_consumers import WireClassicConsumer, mix
from tests.groups.consumers import WireConsumer
from tests.groups.members import GROUP
from tests.support.waiting import wait_until
from tests.support.wire import Wire


@pytest.fixture
def members(kafka_broker, connect):
    kafka_broker.create_topic("orders", partitions=4)
    return mix(connect())


def test_a_wait_counts_both_kinds_of_member_and_a_forced_rebalance_reaches_both(kafka_broker, members):
    classic, consumer = members
    kafka_broker.wait_for_group(GROUP, members=2)
    kafka_broker.rebalance(GROUP)
    with pytest.raises(AssertionError, match=r"with 2 members .*, 1 of them with group\.protocol=classic"):
        kafka_broker.wait_for_group(GROUP, members=2, timeout=0.01)
    assert (classic.settle(), consumer.beat(), consumer.partitions) == (set(), ErrorCode.NONE, [])
    for _ in range(3):
        consumer.beat()
        classic.settle()
    kafka_broker.wait_for_group(GROUP, members=2)
    assert (len(classic.owned), len(consumer.partitions)) == (2, 2)


def test_a_realistic_fault_for_classic_members_passes_a_consumer_member_by(kafka_broker, members):
    classic, consumer = members
    kafka_broker.faults.error("OffsetCommit", "ILLEGAL_GENERATION", realistic=True, group=GROUP)
    assert consumer.commit("orders", 2) == ErrorCode.NONE
    consumer.epoch, consumer.member_id, _ = classic.identity
    assert consumer.commit("orders", 0) == ErrorCode.ILLEGAL_GENERATION


def test_a_rebalance_refuses_no_commit_of_a_classic_member(kafka_broker, members):
    classic, committer = members
    committer.epoch, committer.member_id, _ = classic.identity
    fault = kafka_broker.faults.error("OffsetCommit", "REBALANCE_IN_PROGRESS", realistic=True)
    assert committer.commit("orders", 0) == ErrorCode.NONE
    fault.cancel()
    kafka_broker._host.add_rule(FaultRule(OffsetCommitRequest.API_KEY, Effect.REBALANCE))  # as chaos sets it
    assert committer.commit("orders", 0) == ErrorCode.NONE
    assert classic.turn() == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_migration_goes_on_when_the_coordinator_crashes_half_way(kafka_broker_factory):
    cluster = kafka_broker_factory.cluster()
    cluster.create_topic("orders", partitions=4, replication_factor=3)
    with ExitStack() as wires:

        def fail_over():
            cluster.wait_until_in_sync()
            crashed = cluster.coordinator(GROUP)
            crashed.crash()
            classic.wire = consumer.wire = wires.enter_context(Wire(cluster.coordinator(GROUP).address))
            wait_until(listed, "the new coordinator")
            crashed.start()

        def listed():
            return consumer.wire.call(ListGroupsRequest()).groups

        wire = wires.enter_context(Wire(cluster.coordinator(GROUP).address))
        classic, consumer = WireClassicConsumer(wire, is_cooperative=True), WireConsumer(wire, "new")
        assert len(classic.settle()) == 4
        assert (consumer.join("orders"), classic.turn()) == (ErrorCode.NONE, ErrorCode.REBALANCE_IN_PROGRESS)
        assert [classic.turn(), classic.turn()] == [ErrorCode.NONE] * 2
        fail_over()  # while the classic member has yet to give two partitions up
        assert (consumer.beat(), consumer.partitions, len(classic.owned)) == (ErrorCode.NONE, [], 4)
        kept = [index for _, index in classic.settle()]
        assert (consumer.beat(), len(kept)) == (ErrorCode.NONE, 2)
        assert sorted(kept + consumer.partitions) == [0, 1, 2, 3]
        assert consumer.commit("orders", consumer.partitions[0]) == ErrorCode.NONE
        committed = cluster.committed(GROUP)
        consumer.leave()
        fail_over()  # before the downgraded group has rebalanced
        assert len(classic.settle()) == 4
        assert ([group.group_type for group in listed()], cluster.committed(GROUP)) == (["classic"], committed)
