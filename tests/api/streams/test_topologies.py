"""Topologies, the internal topics that follow from them, and why a streams group may not be ready."""

import pytest
from msgspec.structs import replace

from kbroker.groups.streams.layout import StatusCode
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.streams_group_heartbeat import (
    CopartitionGroup,
    KeyValue,
    Subtopology,
    TopicInfo,
    Topology,
)
from tests.groups.members import GROUP
from tests.groups.offsets import group_ids
from tests.groups.streams import WireStreams, counting, describe, settle
from tests.support import admin_requests as admin
from tests.support.acls import AUTHORIZER, allow, create_acls, delete_acls

ALL_TASKS = ["0_0", "0_1", "1_0", "1_1"]
WITH_ACLS = pytest.mark.parametrize("settings", [AUTHORIZER | {"allow.everyone.if.no.acl.found": True}])


def partition_counts(wire):
    topics = wire.call(MetadataRequest(None)).topics
    return {topic.name: len(topic.partitions) for topic in topics if not topic.is_internal}


def test_the_first_heartbeat_creates_the_internal_topics_and_the_second_gets_the_tasks(wire):
    member = WireStreams(wire, "a")
    member.join()
    assert member.statuses == {
        StatusCode.MISSING_INTERNAL_TOPICS: "These internal topics are missing: changelog, repartition."
    }
    assert (member.active, describe(wire).group_state) == ([], "NotReady")
    assert partition_counts(wire) == {"orders": 2, "repartition": 2, "changelog": 2}
    [policy] = wire.call(admin.describe(admin.TOPIC, "changelog", "cleanup.policy")).results[0].configs
    assert policy.value == "compact"
    member.beat()
    assert (member.active, member.statuses, describe(wire).group_state) == (ALL_TASKS, {}, "Stable")


def test_a_source_topic_is_never_created_and_the_group_starts_when_it_appears(wire):
    member = WireStreams(wire, "a")
    member.join(counting("later"))
    assert member.statuses == {StatusCode.MISSING_SOURCE_TOPICS: "These source topics are missing: later."}
    assert partition_counts(wire) == {"orders": 2}
    wire.create_topic("later")
    assert settle(member) == [["0_0", "1_0"]]


def test_counts_pass_down_a_chain_in_any_order_and_a_join_overrules_them(wire):
    wire.create_topic("customers", 3)
    joined = [CopartitionGroup([0], [], [0])]
    subtopologies = [
        Subtopology("0", ["customers"], [], [TopicInfo("store")], [], [TopicInfo("second")], joined),
        Subtopology("1", [], [], [], ["second", "fixed"], [TopicInfo("first")]),
        Subtopology("2", ["orders"], [], [], ["first"]),
        Subtopology("3", [], [], [TopicInfo("wide-store")], [], [TopicInfo("fixed", 5)]),
    ]
    WireStreams(wire, "a").join(Topology(0, subtopologies))
    created = {"first": 2, "second": 3, "store": 3, "fixed": 5, "wide-store": 5}
    assert partition_counts(wire) == {"orders": 2, "customers": 3, **created}


def test_joined_topics_of_different_sizes_are_named(wire):
    wire.create_topic("customers", 3)
    member, joined = WireStreams(wire, "a"), [CopartitionGroup([0, 1])]
    member.join(Topology(0, [Subtopology("0", ["orders", "customers"], copartition_groups=joined)]))
    assert member.statuses[StatusCode.INCORRECTLY_PARTITIONED_TOPICS].endswith("customers has 3, orders has 2.")


def test_a_source_that_outgrows_its_internal_topics_stops_the_group_until_they_are_deleted(wire, a):
    wire.call(admin.grow("orders", 3))
    a.beat()
    assert (
        "repartition has 2 partitions, and the topology needs 3"
        in a.statuses[StatusCode.INCORRECTLY_PARTITIONED_TOPICS]
    )
    assert (a.active, describe(wire).group_state) == ([], "NotReady")
    wire.call(DeleteTopicsRequest(topic_names=["repartition", "changelog"]), 5)
    assert settle(a) == [["0_0", "0_1", "0_2", "1_0", "1_1", "1_2"]]


@pytest.mark.parametrize(
    ("changelog", "cause"),
    [({"replication_factor": 3}, "replication factor of 3"), ({"topic_configs": [KeyValue("no", "1")]}, "config")],
)
@pytest.mark.parametrize("settings", [{"replication.enforced": True}])
def test_the_status_says_why_an_internal_topic_cannot_be_created(wire, changelog, cause):
    member = WireStreams(wire, "a")
    member.join(counting(**changelog))
    for _ in range(2):
        assert member.beat() == ErrorCode.NONE
        _, problem = member.statuses[StatusCode.MISSING_INTERNAL_TOPICS].split("changelog cannot be created:")
        assert cause in problem


@pytest.mark.parametrize(
    ("subtopologies", "cause"),
    [
        ([Subtopology("0", ["orders"]), Subtopology("0", ["other"])], "the same id"),
        ([Subtopology("0", ["orders"]), Subtopology("1", ["orders"])], "more than once"),
        ([Subtopology("0", [], [], [], ["loop"], [TopicInfo("loop")])], "No source topic leads to"),
        ([Subtopology("0", [], [], [], [], [TopicInfo("less", -1)])], "cannot have -1 partitions"),
        ([Subtopology("0", ["orders"], copartition_groups=[CopartitionGroup([-1])])], "does not read"),
        ([Subtopology("0", ["orders"], [], [TopicInfo("../store")])], "contains '/'"),
    ],
)
def test_a_topology_that_could_never_run_is_refused_and_leaves_no_group(wire, subtopologies, cause):
    member = WireStreams(wire, "a")
    assert member.join(Topology(0, subtopologies)) == ErrorCode.STREAMS_INVALID_TOPOLOGY
    assert (cause in member.reply.error_message, group_ids(wire)) == (True, [])


def test_a_group_keeps_its_topology_until_it_is_deleted(wire, a):
    changed = replace(counting(prefix="new-"), epoch=1)
    a.leave()
    assert a.join(changed) == ErrorCode.INVALID_REQUEST
    assert "delete the group" in a.reply.error_message
    wire.call(DeleteGroupsRequest([GROUP]))
    assert (a.join(changed), settle(a)) == (ErrorCode.NONE, [ALL_TASKS])


@WITH_ACLS
def test_no_internal_topic_is_created_unless_the_member_may_create_them_all(wire):
    create_acls(
        wire,
        allow(Operation.DESCRIBE, ResourceType.TOPIC, "changelog", principal="User:*"),
        allow(Operation.ALTER, ResourceType.CLUSTER, "kafka-cluster", principal="User:*"),
    )
    member = WireStreams(wire, "a")
    assert member.join() == ErrorCode.NONE
    assert member.statuses[StatusCode.MISSING_INTERNAL_TOPICS].endswith("User:ANONYMOUS lacks Create on changelog.")
    assert partition_counts(wire) == {"orders": 2}
    delete_acls(wire)
    assert settle(member) == [ALL_TASKS]


@WITH_ACLS
def test_joining_and_describing_need_describe_on_every_topic_of_the_topology(wire, a):
    create_acls(wire, allow(Operation.DESCRIBE, ResourceType.TOPIC, "changelog"))
    assert WireStreams(wire, "b").join() == describe(wire).error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED
    assert describe(wire).topology is None
