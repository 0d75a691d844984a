"""The fixture's waits, steering and faults, with a streams group."""

import pytest

from kbroker_protocol.errors import ErrorCode
from tests.groups.streams import WireStreams, describe, settle


@pytest.fixture
def member(kafka_broker, connect):
    kafka_broker.create_topic("orders")
    member = WireStreams(connect(), "a")
    member.join()
    return member


def test_a_wait_ends_once_the_group_is_ready_and_lag_covers_the_repartition_topic(kafka_broker, member):
    with pytest.raises(AssertionError, match="it is NotReady with 1 member"):
        kafka_broker.wait_for_group("billing", timeout=0.01)
    settle(member)
    kafka_broker.wait_for_group("billing")
    kafka_broker.produce("repartition", b"1")
    kafka_broker.produce("changelog", b"1", key=b"k")
    with pytest.raises(AssertionError, match=r"behind by 1 in repartition-0 \(committed: nothing\)$"):
        kafka_broker.wait_until_caught_up("billing", timeout=0.01)


def test_a_forced_rebalance_takes_every_task_away_and_gives_it_back(kafka_broker, member):
    before = settle(member)
    kafka_broker.rebalance("billing")
    assert (member.beat(), member.active) == (ErrorCode.NONE, [])
    assert settle(member) == before


def test_a_realistic_unknown_member_fault_removes_the_member(kafka_broker, member):
    kafka_broker.faults.error("StreamsGroupHeartbeat", "UNKNOWN_MEMBER_ID", realistic=True, group="billing")
    assert (member.beat(), describe(member.wire).members) == (ErrorCode.UNKNOWN_MEMBER_ID, [])


def test_a_snapshot_keeps_the_offsets_and_not_the_members(kafka_broker, kafka_broker_factory, member):
    member.commit("orders", 0)
    copy = kafka_broker_factory(snapshot=kafka_broker.snapshot())
    copy.wait_for_group("billing", members=0, timeout=0.01)
    assert copy.committed("billing") == {("orders", 0): 7}
