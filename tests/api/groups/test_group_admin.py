"""Listing, describing and deleting groups and their offsets."""

import pytest

from kbroker.groups.events import (
    Cause,
    DeletionCause,
    GroupDeleted,
    GroupEvent,
    OffsetsCommitted,
    OffsetsDeleted,
    RebalanceStarted,
)
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.describe_groups import DescribedGroupMember, DescribeGroupsRequest
from kbroker_protocol.messages.list_groups import ListedGroup, ListGroupsRequest
from kbroker_protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteRequestPartition,
    OffsetDeleteRequestTopic,
)
from tests.groups.members import GROUP, SESSION_MS, Member, consumer_of, form_group
from tests.groups.offsets import commit_alone, committed, group_ids


@pytest.fixture(autouse=True)
def topics(wire):
    wire.create_topic("orders")
    wire.create_topic("refunds")


@pytest.fixture
def events(broker):
    heard = []
    broker.server.events.subscribe(GroupEvent, heard.append)
    return heard


def describe(wire, version=6, **fields):
    return wire.call(DescribeGroupsRequest([GROUP], **fields), version).groups[0]


def delete(wire, *names):
    return [(each.group_id, each.error_code) for each in wire.call(DeleteGroupsRequest(list(names))).results]


def delete_offsets(wire, *names, group=GROUP):
    topics = [OffsetDeleteRequestTopic(name, [OffsetDeleteRequestPartition(0)]) for name in names]
    response = wire.call(OffsetDeleteRequest(group, topics))
    return response.error_code or {topic.name: topic.partitions[0].error_code for topic in response.topics}


def test_groups_are_listed_by_state_and_type_in_any_case(broker, wire):
    form_group(Member(broker, "a"))
    commit_alone(wire, "orders", 1, group="by-hand")
    stable, empty = ListedGroup(GROUP, "consumer", "Stable", "classic"), ListedGroup("by-hand", "", "Empty", "classic")
    assert wire.call(ListGroupsRequest()).groups == [stable, empty]
    assert wire.call(ListGroupsRequest([" STABLE", "nonsense"], ["Classic"])).groups == [stable]
    assert wire.call(ListGroupsRequest(types_filter=["consumer"])).groups == []


def test_subscriptions_are_described_only_while_the_group_is_stable(broker, wire):
    [a] = form_group(Member(broker, "a", static=True))
    stable = describe(wire, include_authorized_operations=True)
    assert (stable.group_state, stable.protocol_data, stable.authorized_operations) == ("Stable", "range", 3400)
    assert stable.members == [DescribedGroupMember(a.id, "a", "a", "/127.0.0.1", b"a", b"a")]
    Member(broker, "b").begin_join()
    moving = describe(wire)
    assert (moving.group_state, moving.protocol_type, moving.protocol_data) == ("PreparingRebalance", "consumer", "")
    assert [(each.member_metadata, each.member_assignment) for each in moving.members] == [(b"", b"a"), (b"", b"")]


@pytest.mark.parametrize(("version", "code"), [(5, ErrorCode.NONE), (6, ErrorCode.GROUP_ID_NOT_FOUND)])
def test_an_unknown_group_is_described_as_dead(wire, version, code):
    described = describe(wire, version)
    assert (described.error_code, described.group_state) == (code, "Dead")


def test_only_a_group_without_members_is_deleted_and_its_offsets_go_for_good(broker, wire, events):
    [a] = form_group(Member(broker, "a"))
    a.commit("orders", 5)
    assert delete(wire, GROUP, "x", "x") == [(GROUP, ErrorCode.NON_EMPTY_GROUP), ("x", ErrorCode.GROUP_ID_NOT_FOUND)]
    a.leave()
    assert delete(wire, GROUP) == [(GROUP, ErrorCode.NONE)]
    cause = DeletionCause.REQUESTED
    assert events[-2:] == [OffsetsDeleted(GROUP, (("orders", 0),), cause), GroupDeleted(GROUP, cause)]
    assert (group_ids(wire), committed(wire)) == ([], {})
    wire = broker.restart()
    assert (group_ids(wire), committed(wire)) == ([], {})


def test_a_member_id_handed_out_by_a_deleted_group_is_forgotten(broker, wire):
    a = Member(broker, "a")
    a.ask_for_id()
    assert delete(wire, GROUP) == [(GROUP, ErrorCode.NONE)]
    assert a.join().error_code == ErrorCode.UNKNOWN_MEMBER_ID
    broker.advance(SESSION_MS)


def test_offsets_are_deleted_unless_the_group_subscribes_to_their_topic(broker, wire):
    [a] = form_group(consumer_of(broker, "orders"))
    a.commit("orders", 1)
    a.commit("refunds", 2)
    assert delete_offsets(wire, "orders", "refunds", "missing") == {
        "orders": ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
        "refunds": ErrorCode.NONE,
        "missing": ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    }
    wire = broker.restart()
    assert delete_offsets(wire, "orders") == {"orders": ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC}
    assert committed(wire) == {"orders": 1}
    a.reconnect()
    a.leave()
    assert delete_offsets(wire, "orders") == {"orders": ErrorCode.NONE}
    assert committed(wire) == {}


def test_a_subscription_that_cannot_be_read_protects_every_topic(broker, wire):
    form_group(Member(broker, "a"))
    assert delete_offsets(wire, "refunds") == {"refunds": ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC}


def test_deleting_offsets_needs_a_known_group_that_is_empty_or_of_consumers(broker, wire):
    assert delete_offsets(wire, "orders") == ErrorCode.GROUP_ID_NOT_FOUND
    assert delete_offsets(wire, "orders", group="") == ErrorCode.INVALID_GROUP_ID
    Member(broker, "a").join(protocol_type="connect")
    assert delete_offsets(wire, "orders") == ErrorCode.NON_EMPTY_GROUP


def test_events_tell_which_offsets_moved_and_which_went_with_their_topic(wire, events):
    commit_alone(wire, "orders", 4, version=0)
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    assert events == [
        OffsetsCommitted(GROUP, (("orders", 0, 4),), api_version=0),
        OffsetsDeleted(GROUP, (("orders", 0),), DeletionCause.TOPIC_DELETED),
    ]


def test_a_forced_rebalance_makes_the_members_join_again(broker, events):
    force = broker.server.cluster.groups.force_rebalance
    with pytest.raises(KafkaError, match="GROUP_ID_NOT_FOUND"):
        broker.run(force, GROUP)
    [a] = form_group(Member(broker, "a"))
    broker.run(force, GROUP)
    assert events[-1] == RebalanceStarted(GROUP, Cause.FORCED)
    assert a.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert a.join().generation_id == 2
