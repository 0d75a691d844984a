"""Members of a streams group, with what the differential test cannot reach: time, restarts and lost replies."""

import pytest

from kbroker.groups.streams.layout import StatusCode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.api_versions import ApiVersionsRequest, FinalizedFeatureKey
from kbroker_protocol.messages.streams_group_heartbeat import Endpoint, TaskOffset
from tests.groups.consumers import REBALANCE_MS, WireConsumer
from tests.groups.members import GROUP, Member, form_group
from tests.groups.offsets import committed, group_ids
from tests.groups.streams import WireStreams, describe, settle
from tests.support import admin_requests as admin

SESSION_MS = 45_000
ALL_TASKS = ["0_0", "0_1", "1_0", "1_1"]
HALVES = [["0_0", "1_0"], ["0_1", "1_1"]]


def set_for_group(wire, name, value):
    [result] = wire.call(admin.edit(admin.GROUP, GROUP, (name, admin.SET, value))).responses
    return result


def test_streams_version_1_is_announced(wire):
    assert FinalizedFeatureKey("streams.version", 1, 1) in wire.call(ApiVersionsRequest("test", "1")).finalized_features


def test_a_task_is_given_only_once_its_owner_has_let_it_go(a, b):
    a.beat()
    assert (a.active, b.beat(), b.active) == (HALVES[0], ErrorCode.NONE, [])
    a.beat()
    assert (b.beat(), b.active) == (ErrorCode.NONE, HALVES[1])


def test_tasks_with_state_get_standbys_which_take_over(wire, a, b):
    c = WireStreams(wire, "c")
    c.join()
    set_for_group(wire, "streams.num.standby.replicas", "1")
    settle(a, b, c)
    assert sorted(a.standby + b.standby + c.standby) == ["1_0", "1_1"]
    [owner], [heir] = ([one for one in (a, b, c) if "1_1" in getattr(one, role)] for role in ("active", "standby"))
    owner.leave()
    settle(*{a, b, c} - {owner})
    assert "1_1" in heir.active


def test_threads_of_one_process_are_not_each_others_standbys(wire, a):
    set_for_group(wire, "streams.num.standby.replicas", "2")
    twin = WireStreams(wire, "twin", process_id="a")
    twin.join()
    assert (settle(a, twin), a.standby, twin.standby) == (HALVES, [], [])


def test_a_task_goes_to_the_member_that_has_its_state_on_disk(broker, wire, a):
    a.leave()
    set_for_group(wire, "streams.initial.rebalance.delay.ms", "3000")
    b = WireStreams(wire, "b")
    a.join(task_offsets=[TaskOffset("1", 1, 50), TaskOffset("1", 0, 5)])
    b.join(task_offsets=[TaskOffset("1", 0, 50)])
    assert (a.active, list(b.statuses), describe(wire).group_state) == (
        [],
        [StatusCode.ASSIGNMENT_DELAYED],
        "Assigning",
    )
    broker.advance(3000)
    assert describe(wire).group_state == "Reconciling"
    assert [tasks[-1] for tasks in settle(a, b)] == ["1_1", "1_0"]


def test_two_offsets_for_one_task_are_refused(a):
    assert a.beat(task_offsets=[TaskOffset("1", 0, 5), TaskOffset("1", 0, 6)]) == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize("settings", [{"group.streams.assignment.interval.ms": 1000}])
def test_assignments_are_no_closer_than_their_interval(broker, wire):
    member = WireStreams(wire, "a")
    member.join()
    member.beat()
    assert (member.active, list(member.statuses)) == ([], [StatusCode.ASSIGNMENT_DELAYED])
    broker.advance(1000)
    assert settle(member) == [ALL_TASKS]


def test_members_are_told_where_each_partition_is_only_when_that_has_changed(wire, a, b):
    def places(member):
        member.beat()
        found = member.reply.partitions_by_user_endpoint
        return found and {
            each.user_endpoint.port: [(one.topic, one.partitions) for one in each.active_partitions] for each in found
        }

    settle(a, b)
    a.beat(user_endpoint=Endpoint("localhost", 1))
    b.beat(user_endpoint=Endpoint("localhost", 2))
    assert places(a) == {1: [("orders", [0]), ("repartition", [0])], 2: [("orders", [1]), ("repartition", [1])]}
    assert places(a) is None
    b.leave()
    assert places(a) == {1: [("orders", [0, 1]), ("repartition", [0, 1])]}


def test_a_member_whose_reply_was_lost_is_told_its_tasks_again(wire, a, b):
    settle(a, b)
    b.leave()
    wire.call(a.request())
    assert (a.beat(), a.active) == (ErrorCode.NONE, ALL_TASKS)


def test_a_shutdown_reaches_every_member_until_all_have_left(a, b):
    b.beat(member_epoch=-1, shutdown_application=True)
    a.beat()
    assert "Member b" in a.statuses[StatusCode.SHUTDOWN_APPLICATION]
    a.leave()
    assert (a.join(), a.statuses) == (ErrorCode.NONE, {})


def test_a_member_is_removed_for_silence_or_for_keeping_a_revoked_task(broker, a, b):
    a.beat()
    broker.advance(REBALANCE_MS)
    assert (a.beat(), settle(b)) == (ErrorCode.UNKNOWN_MEMBER_ID, [ALL_TASKS])
    broker.advance(SESSION_MS)
    assert b.beat() == ErrorCode.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("settings", [{"group.streams.max.size": 1}])
def test_a_full_group_refuses_a_newcomer(wire, a):
    assert (WireStreams(wire, "b").join(), a.join()) == (ErrorCode.GROUP_MAX_SIZE_REACHED, ErrorCode.NONE)


@pytest.mark.parametrize("crash", [False, True])
def test_a_group_carries_on_from_the_middle_of_a_revocation_after_a_restart(broker, wire, a, b, crash):
    set_for_group(wire, "streams.num.standby.replicas", "1")
    a.beat()
    before = describe(wire)
    a.wire = b.wire = broker.restart(crash=crash)
    assert (describe(a.wire), b.beat(), b.active) == (before, ErrorCode.NONE, [])
    assert (settle(a, b), a.standby, a.epoch) == (HALVES, ["1_1"], before.group_epoch)


def test_on_a_full_disk_nothing_changes(broker, wire, a, b):
    settle(a, b)
    before = describe(wire)
    broker.filesystem.is_full = True
    assert WireStreams(wire, "c").join() == WireStreams(wire, "c", "other").join() == ErrorCode.NOT_COORDINATOR
    assert (b.leave(), describe(wire), group_ids(wire)) == (ErrorCode.NOT_COORDINATOR, before, [GROUP])


def test_an_empty_group_changes_to_the_classic_protocol_and_back_with_its_offsets(broker, wire, a):
    a.commit("orders", 0)
    a.leave()
    assert WireConsumer(wire, "c").join("orders") == ErrorCode.GROUP_ID_NOT_FOUND
    [classic] = form_group(Member(broker, "classic"))
    assert a.join() == ErrorCode.GROUP_ID_NOT_FOUND
    classic.leave()
    a.join()
    a.wire = broker.restart(crash=True)
    assert (settle(a), committed(a.wire)) == ([ALL_TASKS], {"orders": 7})


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("streams.num.standby.replicas", "3", "from 0 to 2 (group.streams.max.standby.replicas)"),
        ("streams.session.timeout.ms", "100", "greater than streams.heartbeat.interval.ms"),
        ("streams.assignment.interval.ms", "-1", "from 0 (group.streams.min.assignment.interval.ms)"),
        ("streams.assignor.name", "range", "expected sticky"),
    ],
)
def test_a_setting_out_of_bounds_is_refused(wire, name, value, cause):
    result = set_for_group(wire, name, value)
    assert (result.error_code, cause in result.error_message) == (ErrorCode.INVALID_CONFIG, True), result
