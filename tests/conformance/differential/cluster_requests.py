"""The requests of the failover script. Each topic has one partition."""

from kbroker_protocol.messages import alter_partition_reassignments as reassignments
from kbroker_protocol.messages import elect_leaders, offset_commit, offset_delete, offset_fetch, txn_offset_commit
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker_protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from kbroker_protocol.messages.alter_share_group_offsets import AlterShareGroupOffsetsRequest
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequestGroup,
)
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.list_transactions import ListTransactionsRequest
from kbroker_protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from kbroker_protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from tests.conformance.differential.batches import Batch
from tests.support.wire import produce_request

GROUP, TRANSACTIONAL_ID = "billing", "ledger"
PREFERRED, UNCLEAN = 0, 1
DEBUGGING_REPLICA = -2
TIMEOUT_MS = 600_000


def create(topic, replicas, min_insync_replicas=1):
    """`replicas` is an assignment or a replication factor."""
    configs = [CreatableTopicConfig("min.insync.replicas", str(min_insync_replicas))]
    if isinstance(replicas, int):
        return CreateTopicsRequest([CreatableTopic(topic, 1, replicas, [], configs)])
    return CreateTopicsRequest([CreatableTopic(topic, -1, -1, [CreatableReplicaAssignment(0, replicas)], configs)])


def produce(topic, stamp_ms, acks=-1, transactional_id=None, **sender):
    """One record, which its timestamp tells apart."""
    batch = Batch([stamp_ms], transactional=bool(transactional_id), **sender)
    return produce_request(topic, batch, acks=acks, transactional_id=transactional_id)


def fetch(topic, offset=0, epoch=-1, last_epoch=-1, topic_id=None, **fields):
    wanted = FetchPartition(0, epoch, offset, last_epoch, partition_max_bytes=2**20)
    named = FetchTopic(topic_id=topic_id, partitions=[wanted]) if topic_id else FetchTopic(topic, partitions=[wanted])
    return FetchRequest(topics=[named], **fields)


def list_offset(topic, timestamp, epoch=-1, replica_id=-1):
    return ListOffsetsRequest(replica_id, 0, [ListOffsetsTopic(topic, [ListOffsetsPartition(0, epoch, timestamp)])])


def end_of_epoch(topic, wanted, epoch=-1):
    return OffsetForLeaderEpochRequest(-1, [OffsetForLeaderTopic(topic, [OffsetForLeaderPartition(0, epoch, wanted)])])


def delete_records(topic, offset):
    return DeleteRecordsRequest([DeleteRecordsTopic(topic, [DeleteRecordsPartition(0, offset)])], TIMEOUT_MS)


def elect(kind, *topics):
    return elect_leaders.ElectLeadersRequest(kind, [elect_leaders.TopicPartitions(topic, [0]) for topic in topics])


def reassign(topic, replicas, **fields):
    wanted = reassignments.ReassignableTopic(topic, [reassignments.ReassignablePartition(0, replicas)])
    return reassignments.AlterPartitionReassignmentsRequest(topics=[wanted], **fields)


def commit(topic, offset):
    partitions = [offset_commit.OffsetCommitRequestPartition(0, offset)]
    return offset_commit.OffsetCommitRequest(
        GROUP, topics=[offset_commit.OffsetCommitRequestTopic(topic, partitions=partitions)]
    )


def committed():
    return offset_fetch.OffsetFetchRequest(groups=[offset_fetch.OffsetFetchRequestGroup(GROUP, topics=None)])


def add_partition(topic, producer):
    return AddPartitionsToTxnRequest([], TRANSACTIONAL_ID, *producer, [AddPartitionsToTxnTopic(topic, [0])])


def for_coordinators(topic, producer):
    """A request of each kind that only a coordinator serves, with its version."""
    protocols = [JoinGroupRequestProtocol("range", b"")]
    doomed = offset_delete.OffsetDeleteRequestTopic(topic, [offset_delete.OffsetDeleteRequestPartition(0)])
    offsets = txn_offset_commit.TxnOffsetCommitRequestTopic(
        topic, partitions=[txn_offset_commit.TxnOffsetCommitRequestPartition(0, 1)]
    )
    joining = {"rebalance_timeout_ms": 10_000, "subscribed_topic_names": [topic], "topic_partitions": []}
    return [
        (JoinGroupRequest(GROUP, 10_000, 10_000, protocol_type="consumer", protocols=protocols), 9),
        (SyncGroupRequest(GROUP, 1, "member", protocol_type="consumer", protocol_name="range"), 5),
        (HeartbeatRequest(GROUP, 1, "member"), 4),
        (LeaveGroupRequest(GROUP, members=[MemberIdentity("member")]), 5),
        (commit(topic, 9), 9),
        (committed(), 9),
        (offset_fetch.OffsetFetchRequest(GROUP, [offset_fetch.OffsetFetchRequestTopic(topic, [0])]), 1),
        (offset_fetch.OffsetFetchRequest(GROUP, [offset_fetch.OffsetFetchRequestTopic(topic, [0])]), 7),
        (offset_delete.OffsetDeleteRequest(GROUP, [doomed]), 0),
        (DescribeGroupsRequest([GROUP]), 5),
        (DescribeGroupsRequest([GROUP]), 6),
        (DeleteGroupsRequest([GROUP]), 2),
        (ListGroupsRequest(), 5),
        (ConsumerGroupHeartbeatRequest(GROUP, "member", **joining), 1),
        (ConsumerGroupDescribeRequest([GROUP]), 1),
        (ShareGroupHeartbeatRequest(GROUP, "member", subscribed_topic_names=[topic]), 1),
        (ShareGroupDescribeRequest([GROUP]), 1),
        (DescribeShareGroupOffsetsRequest([DescribeShareGroupOffsetsRequestGroup(GROUP, None)]), 1),
        (AlterShareGroupOffsetsRequest(GROUP), 0),
        (DeleteShareGroupOffsetsRequest(GROUP, [DeleteShareGroupOffsetsRequestTopic(topic)]), 0),
        (InitProducerIdRequest(TRANSACTIONAL_ID, TIMEOUT_MS), 5),
        (add_partition(topic, producer), 3),
        (AddOffsetsToTxnRequest(TRANSACTIONAL_ID, *producer, GROUP), 4),
        (txn_offset_commit.TxnOffsetCommitRequest(TRANSACTIONAL_ID, GROUP, *producer, topics=[offsets]), 3),
        (EndTxnRequest(TRANSACTIONAL_ID, *producer, True), 4),
        (DescribeTransactionsRequest([TRANSACTIONAL_ID]), 0),
        (ListTransactionsRequest(), 2),
    ]
