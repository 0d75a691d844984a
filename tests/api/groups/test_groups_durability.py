"""Groups and offsets through restarts and a full disk."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from tests.groups.disk import Disk
from tests.groups.members import SESSION_MS, Member, form_group, join_together, pass_time
from tests.groups.offsets import committed
from tests.support.embedded import BrokerThread


@pytest.fixture
def broker(tmp_path):
    settings = {"connections.max.idle.ms": -1, "offsets.topic.num.partitions": 5}
    with BrokerThread(tmp_path, settings, Disk()) as running:
        running.connect().create_topic("orders")
        yield running


def restart(broker, members, **options):
    broker.restart(**options)
    for member in members:
        member.reconnect()


@pytest.mark.parametrize("crash", [False, True])
def test_a_stable_group_carries_on_through_a_restart(broker, crash):
    a, b = members = form_group(Member(broker, "a"), Member(broker, "b", static=True))
    a.commit("orders", 7)
    restart(broker, members, crash=crash)
    assert (a.heartbeat(), b.sync().assignment) == (ErrorCode.NONE, b"b")
    assert committed(broker.connect()) == {"orders": 7}
    assert Member(broker, "b", static=True).join().generation_id == 2


def test_a_member_that_does_not_come_back_after_a_restart_is_removed(broker):
    a, _ = form_group(Member(broker, "a"), Member(broker, "b"))
    restart(broker, [a])
    pass_time(broker, SESSION_MS, a)
    assert a.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


def test_a_static_members_new_id_outlasts_a_restart(broker):
    [old] = form_group(Member(broker, "a", static=True))
    new = Member(broker, "a", static=True)
    new.join()
    restart(broker, [old, new])
    assert (old.heartbeat(), new.heartbeat()) == (ErrorCode.FENCED_INSTANCE_ID, ErrorCode.NONE)


def test_an_emptied_group_keeps_its_generation(broker):
    form_group(Member(broker, "a"))[0].leave()
    broker.restart()
    assert Member(broker, "b").join().generation_id == 3


def test_a_group_shrinks_to_a_limit_lowered_at_restart(broker):
    a, b = members = form_group(Member(broker, "a"), Member(broker, "b"))
    restart(broker, members, settings={"group.max.size": 1})
    assert b.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    b.begin_join()
    assert a.join().error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert b.finish_join().leader == b.id


def test_groups_are_found_on_their_partitions_whatever_the_setting_later_says(broker):
    names = [f"group-{number}" for number in range(5)]
    for offset, name in enumerate(names):
        form_group(Member(broker, "a", group=name))[0].commit("orders", offset)
    broker.restart({"offsets.topic.num.partitions": 2})
    assert [committed(broker.connect(), name)["orders"] for name in names] == [0, 1, 2, 3, 4]
    logs = broker.data_dir.glob("__consumer_offsets-*/*.log")
    assert sum(log.stat().st_size > 0 for log in logs) == 5


def test_a_commit_that_cannot_be_written_is_refused_and_never_seen(broker):
    [a] = form_group(Member(broker, "a"))
    a.commit("orders", 1)
    broker.filesystem.is_full = True
    assert a.commit("orders", 2) == ErrorCode.NOT_COORDINATOR
    assert committed(broker.connect()) == {"orders": 1}
    broker.filesystem.is_full = False
    assert a.commit("orders", 3) == ErrorCode.NONE


def test_a_failed_sync_is_reported_with_a_code_that_group_clients_retry(broker):
    broker.restart({"log.flush.interval.messages": 1})
    [a] = form_group(Member(broker, "a"))
    broker.filesystem.cannot_sync = True
    assert a.commit("orders", 1) == ErrorCode.NOT_COORDINATOR
    assert a.leave() == ErrorCode.NOT_COORDINATOR


def test_an_assignment_that_cannot_be_written_reaches_nobody_and_the_group_starts_over(broker):
    a, b = join_together(Member(broker, "a"), Member(broker, "b"))
    broker.filesystem.is_full = True
    b.begin_sync()
    for response in a.sync([a, b]), b.wire.receive():
        assert (response.error_code, response.assignment) == (ErrorCode.NOT_COORDINATOR, b"")
    broker.filesystem.is_full = False
    b.begin_join()
    assert a.join().generation_id == 3
    assert a.sync([a, b]).assignment == b"a"


@pytest.mark.parametrize("recreated", [False, True])
def test_offsets_of_a_deleted_topic_stay_deleted_even_if_that_could_not_be_written(broker, recreated):
    form_group(Member(broker, "a"))[0].commit("orders", 1)
    broker.filesystem.is_full = True
    wire = broker.connect()
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    if recreated:
        wire.create_topic("orders")
    assert committed(broker.connect()) == {}
    broker.filesystem.is_full = False
    broker.restart()
    assert committed(broker.connect()) == {}
