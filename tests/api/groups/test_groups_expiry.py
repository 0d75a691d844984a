"""Offsets and empty groups expire by Kafka's rules."""

import pytest

from tests.groups.members import GROUP, Member, consumer_of, form_group, pass_time
from tests.groups.offsets import commit_alone, committed, group_ids

MINUTE_MS = 60_000


@pytest.fixture
def settings():
    return {"offsets.retention.minutes": 10, "offsets.retention.check.interval.ms": 1000}


@pytest.fixture(autouse=True)
def topics(wire):
    wire.create_topic("orders")
    wire.create_topic("refunds")


def pass_minutes(broker, minutes, *alive):
    pass_time(broker, minutes * MINUTE_MS, *alive)
    broker.settle()


def test_offsets_committed_without_joining_expire_one_by_one_and_then_their_group(broker, wire):
    commit_alone(wire, "orders", 1)
    pass_minutes(broker, 6)
    commit_alone(wire, "refunds", 2)
    pass_minutes(broker, 6)
    assert (group_ids(wire), committed(wire)) == ([GROUP], {"refunds": 2})
    pass_minutes(broker, 6)
    assert (group_ids(wire), committed(wire)) == ([], {})
    assert group_ids(broker.restart()) == []


def test_a_live_group_loses_only_the_offsets_of_topics_that_it_has_given_up(broker, wire):
    [a] = form_group(consumer_of(broker, "orders"))
    a.commit("orders", 1)
    a.commit("refunds", 2)
    pass_minutes(broker, 11, a)
    assert committed(wire) == {"orders": 1}


def test_retention_counts_from_when_the_last_member_left_even_across_a_restart(broker):
    [a] = form_group(consumer_of(broker, "orders"))
    a.commit("orders", 1)
    pass_minutes(broker, 8, a)
    a.leave()
    wire = broker.restart()
    pass_minutes(broker, 8)
    assert committed(wire) == {"orders": 1}
    pass_minutes(broker, 3)
    assert (group_ids(wire), committed(wire)) == ([], {})


def test_a_live_group_of_another_protocol_keeps_all_its_offsets(broker, wire):
    a = Member(broker, "a")
    a.join(protocol_type="connect")
    a.sync([a], protocol_type="connect")
    a.commit("orders", 1)
    pass_minutes(broker, 11, a)
    assert committed(wire) == {"orders": 1}


def test_a_retention_time_in_the_commit_outranks_the_brokers(broker, wire):
    commit_alone(wire, "orders", 1, version=2, retention_time_ms=MINUTE_MS)
    commit_alone(wire, "refunds", 2, version=2, retention_time_ms=2**63 - 1)
    pass_minutes(broker, 2)
    assert committed(wire) == {"refunds": 2}
    pass_minutes(broker, 10)
    assert committed(wire) == {"refunds": 2}


def test_an_empty_group_without_offsets_goes_at_the_next_check_unless_someone_is_joining(broker, wire):
    form_group(Member(broker, "a"))[0].leave()
    Member(broker, "b", group="forming").ask_for_id()
    pass_minutes(broker, 1)
    assert group_ids(wire) == ["forming"]
