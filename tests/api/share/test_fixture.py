"""Share groups under the embedded broker's waits, clock and faults."""

from datetime import timedelta

import pytest

from kbroker.testing import EmbeddedBroker
from kbroker_protocol.errors import ErrorCode
from tests.support.share import ACCEPT, ShareMember


@pytest.fixture
def embedded():
    with EmbeddedBroker() as broker:
        broker.create_topic("jobs")
        yield broker


@pytest.fixture
def member(embedded):
    with ShareMember(embedded.bootstrap_servers, "g", "jobs") as member:
        yield member.join()


def test_a_group_that_was_waited_for_gets_every_later_record_and_catches_up_by_finishing_them(embedded, member):
    embedded.produce("jobs", "before")
    embedded.wait_for_group("g")
    for _ in range(3):
        embedded.produce("jobs", "after")
    assert member.acquire() == [(1, 3, 1)]
    member.acknowledge((2, 3, ACCEPT))
    assert (embedded.lag("g"), embedded.committed("g")) == (1, {("jobs", 0): 1})
    with pytest.raises(AssertionError, match=r"(?s)behind by 1 in jobs-0.*share\.auto\.offset\.reset=earliest"):
        embedded.wait_until_caught_up("g", timeout=0.01)
    member.acknowledge((1, 1, ACCEPT))
    embedded.wait_until_caught_up("g")


def test_a_jump_in_time_expires_the_locks_that_are_due_and_no_member(embedded, member):
    embedded.wait_for_group("g")
    embedded.produce("jobs", "job")
    member.acquire()
    embedded.advance_time(timedelta(seconds=10))
    assert member.acquire() == []
    embedded.advance_time(timedelta(minutes=5))
    assert member.acquire() == [(0, 0, 2)]
    assert member.acquire() == []
    assert member.heartbeat().error_code == ErrorCode.NONE


def test_a_fault_hits_the_session_or_the_partition_as_its_code_would_in_kafka(embedded, member):
    member.acquire()
    embedded.faults.error("ShareFetch", "NOT_LEADER_OR_FOLLOWER", topic="jobs")
    [topic] = member.share_fetch(topics=[]).responses
    assert topic.partitions[0].error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    embedded.faults.error("ShareFetch", "SHARE_SESSION_NOT_FOUND", group="g")
    assert member.share_fetch().error_code == ErrorCode.SHARE_SESSION_NOT_FOUND
    embedded.faults.error("ShareAcknowledge", "INVALID_RECORD_STATE")
    embedded.produce("jobs", "job")
    member.acquire()
    assert [member.acknowledge((0, 0, ACCEPT)) for _ in range(2)] == [ErrorCode.INVALID_RECORD_STATE, ErrorCode.NONE]


def test_a_clear_moves_the_group_past_all_records_and_its_member_carries_on(embedded, member):
    embedded.wait_for_group("g")
    embedded.produce("jobs", "held")
    assert member.acquire() == [(0, 0, 1)]
    embedded.produce("jobs", "waiting")
    embedded.clear()
    assert embedded.committed("g") == {("jobs", 0): 2}
    embedded.produce("jobs", "new")
    assert member.acquire((0, 0, ACCEPT)) == [(2, 2, 1)]
