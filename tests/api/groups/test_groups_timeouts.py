"""What the passing of time does to a classic group."""

import pytest

from kbroker_protocol.errors import ErrorCode
from tests.groups.members import REBALANCE_MS, SESSION_MS, Member, form_group, join_together, pass_time


def ids_in(joined):
    return {member.member_id for member in joined.members}


def test_a_silent_member_is_removed_when_its_session_ends(broker):
    a, b = form_group(Member(broker, "a"), Member(broker, "b"))
    pass_time(broker, SESSION_MS // 2, a)
    assert a.heartbeat() == ErrorCode.NONE
    pass_time(broker, SESSION_MS // 2, a)
    assert (a.heartbeat(), b.heartbeat()) == (ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.UNKNOWN_MEMBER_ID)


def test_a_parked_member_outlives_its_session_and_one_that_never_rejoins_is_dropped(broker):
    a, b = form_group(Member(broker, "a"), Member(broker, "b"))
    a.begin_join()
    pass_time(broker, REBALANCE_MS, b)
    assert ids_in(a.finish_join()) == {a.id}
    assert b.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


def test_version_0_waits_for_rejoins_as_long_as_a_session(broker):
    a, b = form_group(Member(broker, "a", version=0), Member(broker, "b", version=0))
    a.begin_join()
    pass_time(broker, SESSION_MS, b)
    assert ids_in(a.finish_join()) == {a.id}


def test_a_static_member_that_misses_a_rebalance_keeps_its_place_but_not_the_lead(broker):
    a, b = form_group(Member(broker, "a", static=True), Member(broker, "b"))
    b.subscription = b"more topics"
    b.begin_join()
    pass_time(broker, REBALANCE_MS, a)
    assert ids_in(b.finish_join()) == {a.id, b.id}
    assert b.joined.leader == b.id


def test_a_leader_that_heartbeats_and_never_syncs_is_removed(broker):
    a, b = join_together(Member(broker, "a"), Member(broker, "b"))
    b.begin_sync()
    pass_time(broker, REBALANCE_MS, a)
    assert b.wire.receive().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert ids_in(b.join()) == {b.id}


def test_an_unused_id_holds_a_rebalance_up_only_until_it_expires(broker):
    [a] = form_group(Member(broker, "a"))
    invited = Member(broker, "b")
    invited.ask_for_id()
    a.begin_join()
    broker.advance(SESSION_MS)
    assert ids_in(a.finish_join()) == {a.id}
    assert invited.join().error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_a_commit_counts_as_a_heartbeat(broker, wire):
    wire.create_topic("orders")
    [a] = form_group(Member(broker, "a"))
    for offset in range(3):
        broker.advance(SESSION_MS // 2)
        assert a.commit("orders", offset) == ErrorCode.NONE


@pytest.mark.parametrize("settings", [{"group.initial.rebalance.delay.ms": 50_000}])
def test_the_initial_delay_is_extended_while_members_keep_coming(broker):
    members = [Member(broker, name) for name in "abc"]
    members[0].begin_join()
    for member in members[1:]:
        member.begin_join()
        broker.advance(50_000)
    broker.advance(50_000)
    assert [member.finish_join().generation_id for member in members] == [1, 1, 1]
