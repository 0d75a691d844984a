"""Joining, syncing, heartbeats and leaving, on the wire."""

import pytest

from kbroker.groups.events import Cause, RebalanceStarted
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequestProtocol, JoinGroupResponse, JoinGroupResponseMember
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from tests.groups.members import GROUP, Member, form_group, join_together


@pytest.fixture
def pair(broker):
    return form_group(Member(broker, "a"), Member(broker, "b"))


@pytest.mark.parametrize("version", range(10))
def test_a_lone_member_joins_syncs_heartbeats_and_leaves_in_every_version(broker, version):
    member = Member(broker, "a", version=version)
    assert member.join() == JoinGroupResponse(
        generation_id=1,
        protocol_type="consumer" if version >= 7 else None,
        protocol_name="range",
        leader=member.id,
        member_id=member.id,
        members=[JoinGroupResponseMember(member.id, None, b"a")],
    )
    assert member.id.startswith("a-")
    assert member.sync([member], min(version, 5)).assignment == b"a"
    assert member.heartbeat(min(version, 4)) == ErrorCode.NONE
    assert member.leave(min(version, 5)) == ErrorCode.NONE
    assert member.leave(min(version, 5)) == ErrorCode.UNKNOWN_MEMBER_ID


def test_only_the_leader_is_told_the_members(pair):
    a, b = pair
    assert {(each.member_id, each.metadata) for each in a.joined.members} == {(a.id, b"a"), (b.id, b"b")}
    assert (b.joined.members, b.joined.leader) == ([], a.id)


def test_members_learn_of_a_newcomer_from_heartbeats_that_succeed_again_once_all_have_joined(broker, pair):
    newcomer = Member(broker, "c")
    newcomer.begin_join()
    assert [member.heartbeat() for member in pair] == [ErrorCode.REBALANCE_IN_PROGRESS] * 2
    for member in pair:
        member.begin_join()
    assert [member.finish_join().generation_id for member in (*pair, newcomer)] == [3, 3, 3]
    assert newcomer.heartbeat() == ErrorCode.NONE


def test_a_follower_waits_for_the_leaders_sync_and_gets_empty_bytes_if_left_out(broker):
    a, b = join_together(Member(broker, "a"), Member(broker, "b"))
    b.begin_sync([b])
    assert a.sync([a]).assignment == b"a"
    response = b.wire.receive()
    assert (response.error_code, response.protocol_name, response.assignment) == (ErrorCode.NONE, "range", b"")


def test_a_new_rebalance_releases_the_followers_that_wait_for_an_assignment(broker):
    a, b = join_together(Member(broker, "a"), Member(broker, "b"))
    b.begin_sync()
    Member(broker, "c").begin_join()
    assert b.wire.receive().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert a.sync([a, b]).error_code == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_follower_that_rejoins_unchanged_gets_the_same_generation(pair):
    a, b = pair
    assert b.join().generation_id == 2
    assert a.heartbeat() == ErrorCode.NONE


def test_each_rebalance_is_announced_with_its_cause(broker, pair):
    a, b = pair
    started = []
    broker.server.events.subscribe(RebalanceStarted, started.append)
    b.subscription = b"more topics"
    for first, second in (b, a), (a, b):
        first.begin_join(reason="as the client puts it")
        second.join()
        first.finish_join()
        a.sync(pair)
    b.leave(reason="closing")
    assert started == [
        RebalanceStarted(GROUP, Cause.METADATA_CHANGED, b.id, "as the client puts it"),
        RebalanceStarted(GROUP, Cause.LEADER_REJOINED, a.id, "as the client puts it"),
        RebalanceStarted(GROUP, Cause.MEMBER_LEFT, b.id, "closing"),
    ]


def test_the_protocol_is_chosen_by_vote_among_those_that_all_speak(broker):
    leader, *_ = join_together(
        Member(broker, "a", protocols=["range", "sticky"]),
        Member(broker, "b", protocols=["custom", "sticky", "range"]),
        Member(broker, "c", protocols=["custom", "sticky", "range"]),
    )
    assert leader.joined.protocol_name == "sticky"


def test_another_member_leads_when_the_leader_leaves(pair):
    a, b = pair
    a.leave()
    assert b.join().leader == b.id


def test_a_closed_connection_is_not_a_leave(broker, pair):
    a, b = pair
    a.begin_join()
    a.wire.close()
    broker.settle()
    assert b.join().leader == a.id


def test_a_retried_join_overtakes_the_one_that_is_parked(pair):
    a, b = pair
    a.begin_join()
    first_connection = a.wire
    a.reconnect()
    a.begin_join()
    assert first_connection.receive().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert b.join().generation_id == a.finish_join().generation_id == 3


def test_an_unused_id_that_leaves_sets_off_a_rebalance(broker, pair):
    invited = Member(broker, "c")
    invited.ask_for_id()
    assert pair[0].heartbeat() == ErrorCode.NONE
    assert invited.leave() == ErrorCode.NONE
    assert pair[0].heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"group_id": ""}, ErrorCode.INVALID_GROUP_ID),
        ({"session_timeout_ms": 5_999}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 1_800_001}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"member_id": "stranger"}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"member_id": "stranger", "group_id": "new"}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"protocol_type": "connect"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": [JoinGroupRequestProtocol("sticky")]}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": [], "group_id": "new"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_type": "", "group_id": "new"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
    ],
)
def test_a_bad_join_is_refused_and_leaves_the_group_alone(broker, changes, code):
    [member] = form_group(Member(broker, "a"))
    newcomer = Member(broker, "b")
    request = newcomer.join_request(**changes)
    expected = JoinGroupResponse(error_code=code, member_id=request.member_id, protocol_name=None)
    assert newcomer.wire.call(request) == expected
    assert member.heartbeat() == ErrorCode.NONE


def test_a_bad_sync_is_refused(pair):
    a, _ = pair
    assert a.sync(generation_id=1).error_code == ErrorCode.ILLEGAL_GENERATION
    assert a.sync(member_id="stranger").error_code == ErrorCode.UNKNOWN_MEMBER_ID
    for changes in {"protocol_type": "connect"}, {"protocol_name": "sticky"}, {"protocol_name": None}:
        assert a.sync(**changes).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL


@pytest.mark.parametrize(("name", "code"), [("", ErrorCode.INVALID_GROUP_ID), ("absent", ErrorCode.UNKNOWN_MEMBER_ID)])
def test_requests_to_a_group_that_does_not_exist_are_refused(wire, name, code):
    assert wire.call(HeartbeatRequest(name, 1, "m")).error_code == code
    assert wire.call(SyncGroupRequest(name, 1, "m"), 4).error_code == code
    assert wire.call(LeaveGroupRequest(name, "m"), 2).error_code == code


@pytest.mark.parametrize("settings", [{"group.max.size": 2}])
def test_a_full_group_turns_newcomers_away(broker, pair):
    newcomer = Member(broker, "c")
    assert newcomer.wire.call(newcomer.join_request()).error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert pair[0].heartbeat() == ErrorCode.NONE


def test_the_longest_client_id_still_gets_a_member_id(broker):
    [member] = form_group(Member(broker, "x" * 32_767))
    assert member.heartbeat() == ErrorCode.NONE


class TestStaticMembers:
    @pytest.fixture
    def pair(self, broker):
        return form_group(Member(broker, "a", static=True), Member(broker, "b", static=True))

    def test_one_that_returns_keeps_its_assignment_and_fences_its_old_id(self, broker, pair):
        a, old = pair
        new = Member(broker, "b", static=True)
        assert new.join().generation_id == 2
        assert new.sync().assignment == b"b"
        assert a.heartbeat() == ErrorCode.NONE
        codes = {old.heartbeat(), old.sync().error_code, old.join().error_code, old.leave()}
        assert codes == {ErrorCode.FENCED_INSTANCE_ID}

    def test_a_returning_leader_is_told_to_skip_the_assignment(self, broker, pair):
        joined = Member(broker, "a", static=True).join()
        assert (joined.leader, joined.skip_assignment, len(joined.members)) == (joined.member_id, True, 2)

    def test_an_older_returning_leader_is_told_that_its_old_id_leads(self, broker, pair):
        joined = Member(broker, "a", static=True, version=8).join()
        assert (joined.leader, joined.members) == (pair[0].id, [])

    def test_one_that_returns_before_the_assignment_fences_its_parked_sync_and_forces_a_rebalance(self, broker):
        a, old = join_together(Member(broker, "a"), Member(broker, "b", static=True))
        old.begin_sync()
        Member(broker, "b", static=True).begin_join()
        assert old.wire.receive().error_code == ErrorCode.FENCED_INSTANCE_ID
        assert a.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS

    def test_one_that_returns_and_changes_the_vote_forces_a_rebalance(self, broker):
        form_group(Member(broker, "a", static=True, protocols=["range", "sticky"]))
        joined = Member(broker, "a", static=True, protocols=["sticky"]).join()
        assert (joined.generation_id, joined.protocol_name) == (2, "sticky")

    def test_an_admin_removes_them_by_instance_id_and_each_succeeds_or_fails_alone(self, wire, pair):
        leavers = [MemberIdentity("", "absent"), MemberIdentity("", "b"), MemberIdentity("impostor", "a")]
        response = wire.call(LeaveGroupRequest(GROUP, members=leavers))
        assert [(each.group_instance_id, each.error_code) for each in response.members] == [
            ("absent", ErrorCode.UNKNOWN_MEMBER_ID),
            ("b", ErrorCode.NONE),
            ("a", ErrorCode.FENCED_INSTANCE_ID),
        ]
        assert len(pair[0].join().members) == 1
