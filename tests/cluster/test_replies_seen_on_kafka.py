"""Details of a cluster's replies, with the values that three nodes of Apache Kafka gave."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.differential.cluster_requests import DEBUGGING_REPLICA, create, list_offset
from tests.support.batches import batch_of
from tests.support.transactions import LATEST
from tests.support.waiting import wait_until
from tests.support.wire import Wire


@pytest.mark.parametrize("version", [0, 5, 6])
def test_a_node_that_is_not_the_coordinator_does_not_call_a_group_dead(kafka_cluster, version):
    coordinator = kafka_cluster.coordinator("billing")
    with Wire(next(node for node in kafka_cluster.nodes if node != coordinator).address) as wire:
        [group] = wire.call(DescribeGroupsRequest(["billing"]), version).groups
    assert (group.error_code, group.group_state) == (ErrorCode.NOT_COORDINATOR, "")


@pytest.mark.parametrize(
    ("replicas", "version", "code", "listed"),
    [
        ([1, 2, 3], 0, ErrorCode.REPLICA_NOT_AVAILABLE, [2, 3]),
        ([1, 2, 3], 1, ErrorCode.NONE, [1, 2, 3]),
        ([3, 2], 0, ErrorCode.NONE, [3, 2]),
        ([1], 0, ErrorCode.LEADER_NOT_AVAILABLE, []),
    ],
)
def test_only_the_first_version_of_metadata_hides_replicas_that_are_down(
    kafka_cluster, replicas, version, code, listed
):
    with Wire(kafka_cluster.node(2).address) as wire:
        wire.call(create("orders", replicas))
        kafka_cluster.node(1).stop()
        [topic] = wire.call(MetadataRequest([MetadataRequestTopic(name="orders")]), version).topics
    assert [(each.error_code, each.replica_nodes) for each in topic.partitions] == [(code, listed)]


def test_a_debugging_client_is_told_the_log_end_of_any_replica(kafka_cluster):
    kafka_cluster.create_topic("orders")
    leader, [ahead, behind] = kafka_cluster.leader("orders"), kafka_cluster.followers("orders")
    behind.hold_replication()
    with Wire(leader.address) as wire:
        wire.produce("orders", batch_of(b"uncommitted"), acks=1)
    wait_until(lambda: ahead.records("orders"), "the record to be copied")

    def latest(node, replica_id):
        with Wire(node.address) as wire:
            [found] = wire.call(list_offset("orders", LATEST, replica_id=replica_id)).topics[0].partitions
        return found.error_code, found.offset

    assert [latest(node, DEBUGGING_REPLICA) for node in (leader, ahead, behind)] == [(0, 1), (0, 1), (0, 0)]
    assert [latest(node, -1) for node in (leader, ahead)] == [(0, 0), (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1)]
