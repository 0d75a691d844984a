"""A realistic error lets a request pass if Kafka would never answer it so, and waits for one that could get it."""

import pytest

from kbroker.control.diagnosis.timeline import error_codes
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker_protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.share_acknowledge import ShareAcknowledgeRequest
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.support.batches import batch_of
from tests.support.wire import fetch_request, produce_request

PRODUCER = "ledger", 7, 0
EARLIEST, LATEST = (
    ListOffsetsRequest(replica_id=-1, topics=[ListOffsetsTopic("orders", [ListOffsetsPartition(0, timestamp=which)])])
    for which in (-2, -1)
)
FIND_GROUP, FIND_TRANSACTION = (FindCoordinatorRequest(key_type=kind, coordinator_keys=["key"]) for kind in (0, 1))
INIT_PLAIN, INIT_TRANSACTIONAL = (InitProducerIdRequest(name, 60_000) for name in (None, "ledger"))
DELETE_BY_NAME = DeleteTopicsRequest(topics=[DeleteTopicState("other")])
DELETE_BY_ID = DeleteTopicsRequest(topics=[DeleteTopicState(None, b"\1" * 16)])
ELECT_PREFERRED, ELECT_UNCLEAN = (ElectLeadersRequest(kind, [TopicPartitions("orders", [0])]) for kind in (0, 1))
ELECT_ALL = ElectLeadersRequest(0, None)
CLOSE_SESSION, CONTINUE_SESSION = (ShareAcknowledgeRequest("jobs", "member", epoch) for epoch in (-1, 1))
OFFSETS = [TxnOffsetCommitRequestTopic("orders", partitions=[TxnOffsetCommitRequestPartition(0, 1)])]

BY_VERSION = [
    ("UNSUPPORTED_COMPRESSION_TYPE", produce_request("orders", batch_of(b"a")), 7, 6),
    ("UNSUPPORTED_COMPRESSION_TYPE", fetch_request("orders"), 10, 9),
    ("KAFKA_STORAGE_ERROR", fetch_request("orders"), 5, 6),
    ("LEADER_NOT_AVAILABLE", LATEST, 5, 4),
    ("GROUP_ID_NOT_FOUND", DescribeGroupsRequest(["billing"]), 5, 6),
    ("INVALID_PRODUCER_EPOCH", InitProducerIdRequest("ledger", 60_000, 7, 0), 4, 3),
    (
        "INVALID_PRODUCER_EPOCH",
        AddPartitionsToTxnRequest([], *PRODUCER, [AddPartitionsToTxnTopic("orders", [0])]),
        2,
        1,
    ),
    ("INVALID_PRODUCER_EPOCH", AddOffsetsToTxnRequest(*PRODUCER, "billing"), 2, 1),
    ("INVALID_PRODUCER_EPOCH", EndTxnRequest(*PRODUCER, True), 2, 1),
    ("COORDINATOR_LOAD_IN_PROGRESS", TxnOffsetCommitRequest("ledger", "billing", 7, 0, topics=OFFSETS), 1, 2),
    ("THROTTLING_QUOTA_EXCEEDED", CreateTopicsRequest([CreatableTopic("new", 1, 1)]), 5, 6),
    ("THROTTLING_QUOTA_EXCEEDED", CreatePartitionsRequest([CreatePartitionsTopic("orders", 3, None)]), 2, 3),
    ("THROTTLING_QUOTA_EXCEEDED", DeleteTopicsRequest(topic_names=["other"]), 4, 5),
    ("TOPIC_DELETION_DISABLED", DeleteTopicsRequest(topic_names=["other"]), 2, 3),
]
BY_CONTENT = [
    ("OFFSET_NOT_AVAILABLE", EARLIEST, LATEST),
    ("GROUP_AUTHORIZATION_FAILED", FIND_TRANSACTION, FIND_GROUP),
    ("TRANSACTIONAL_ID_AUTHORIZATION_FAILED", FIND_GROUP, FIND_TRANSACTION),
    ("CLUSTER_AUTHORIZATION_FAILED", INIT_TRANSACTIONAL, INIT_PLAIN),
    ("COORDINATOR_NOT_AVAILABLE", INIT_PLAIN, INIT_TRANSACTIONAL),
    ("INVALID_SHARE_SESSION_EPOCH", CLOSE_SESSION, CONTINUE_SESSION),
    ("UNKNOWN_TOPIC_ID", DELETE_BY_NAME, DELETE_BY_ID),
    ("UNKNOWN_TOPIC_OR_PARTITION", DELETE_BY_ID, DELETE_BY_NAME),
    ("ELECTION_NOT_NEEDED", ELECT_ALL, ELECT_PREFERRED),
    ("UNKNOWN_TOPIC_OR_PARTITION", ELECT_ALL, ELECT_PREFERRED),
    ("PREFERRED_LEADER_NOT_AVAILABLE", ELECT_UNCLEAN, ELECT_PREFERRED),
    ("ELIGIBLE_LEADERS_NOT_AVAILABLE", ELECT_PREFERRED, ELECT_UNCLEAN),
]


@pytest.fixture
def check(inject, connect):
    wire = connect()

    def check_error(error, spared, met):
        """`spared` and `met` are each a request, and its version if that matters."""
        fault = inject(ApiKey(met[0].API_KEY).name, error)
        wire.call(*spared)
        assert "Kafka gives it only to" in repr(fault)
        assert ErrorCode[error] in error_codes(wire.call(*met)), fault
        assert fault.fired, fault

    return check_error


def test_an_error_waits_for_a_version_that_can_get_it(check):
    for error, request, spared, met in BY_VERSION:
        check(error, (request, spared), (request, met))


def test_an_error_waits_for_the_kind_of_request_that_can_get_it(check):
    for error, spared, met in BY_CONTENT:
        check(error, (spared,), (met,))
