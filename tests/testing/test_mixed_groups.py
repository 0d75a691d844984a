"""The fixture's waits, steering and faults, with classic and consumer members in one group."""

import pytest

from kbroker_protocol.errors import ErrorCode
from tests.groups.classic_consumers import mix
from tests.groups.members import GROUP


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
