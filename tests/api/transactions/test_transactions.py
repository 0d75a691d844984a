"""The coordinator on the wire, in both flows. Every code here is the one that Apache Kafka gives."""

import copy

import pytest

from kbroker.transactions.events import (
    AbortCause,
    TransactionAborted,
    TransactionBegun,
    TransactionCommitted,
    TransactionEvent,
)
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.api_versions import ApiVersionsRequest, FinalizedFeatureKey
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.describe_transactions import TopicData
from kbroker_protocol.messages.list_transactions import ListTransactionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.support.batches import batch_of
from tests.support.transactions import WireProducer, contents, last_stable_offset
from tests.support.wire import produce_request

NONE, FENCED, OLD_EPOCH = ErrorCode.NONE, ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH
DAY_MS = 24 * 3600 * 1000

both_flows = pytest.mark.parametrize("version_2", [False, True])


@pytest.fixture
def version_2():
    return False


@pytest.fixture
def producer(wire, version_2):
    wire.create_topic("orders", 2)
    return WireProducer(wire, "billing", version_2=version_2).start()


@pytest.fixture
def events(broker):
    heard = []
    broker.server.events.subscribe(TransactionEvent, heard.append)
    return heard


@both_flows
def test_markers_are_in_every_partition_when_the_end_is_acknowledged(wire, events, producer):
    producer.write("orders", b"a")
    producer.write("orders", b"b", 1)
    assert producer.commit() == NONE
    producer.write("orders", b"c")
    assert producer.abort() == NONE
    assert contents(wire, "orders") == [b"a", "commit", b"c", "abort"]
    assert contents(wire, "orders", 1) == [b"b", "commit"]
    assert producer.epoch == (2 if producer.version_2 else 0)
    assert events == [
        TransactionBegun("billing", producer.id),
        TransactionCommitted("billing", producer.id, frozenset({("orders", 0), ("orders", 1)})),
        TransactionBegun("billing", producer.id),
        TransactionAborted("billing", producer.id, frozenset({("orders", 0)}), AbortCause.REQUESTED),
    ]


@both_flows
def test_a_repeated_end_succeeds_and_the_opposite_one_fails(wire, producer):
    assert producer.commit() == ErrorCode.INVALID_TXN_STATE
    producer.write("orders", b"a")
    unanswered = copy.copy(producer)
    assert producer.commit() == NONE
    assert unanswered.abort() == ErrorCode.INVALID_TXN_STATE
    assert (unanswered.commit(), unanswered.epoch) == (NONE, producer.epoch)
    assert contents(wire, "orders") == [b"a", "commit"]


def test_only_version_2_aborts_an_empty_transaction(producer):
    assert producer.abort(version=4) == ErrorCode.INVALID_TXN_STATE
    assert (producer.abort(version=5), producer.epoch) == (NONE, 1)


@pytest.mark.parametrize(
    ("version", "code"), [(10, ErrorCode.INVALID_TXN_STATE), (11, ErrorCode.TRANSACTION_ABORTABLE)]
)
def test_a_write_outside_the_transaction_is_refused(wire, producer, version, code):
    producer.write("orders", b"a", 1)
    assert producer.produce("orders", b"b", 0, version=version) == code
    assert producer.commit() == NONE
    assert producer.produce("orders", b"late", 1, version=version) == code
    assert contents(wire, "orders") == []


def test_version_2_takes_only_sequence_0_from_a_producer_that_is_new_to_the_partition(producer):
    assert producer.produce("orders", b"a", version=12, sequence=1) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_partitions_are_added_all_or_none(producer):
    assert producer.add("orders", 0, 7) == [ErrorCode.OPERATION_NOT_ATTEMPTED, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION]
    assert producer.describe().transaction_state == "Empty"


@both_flows
def test_a_new_producer_aborts_and_fences_the_old_one_at_its_first_attempt(wire, events, producer):
    producer.write("orders", b"a")
    successor = WireProducer(wire, "billing")
    assert (successor.init(), successor.id, successor.epoch) == (NONE, producer.id, 2)
    assert (contents(wire, "orders"), events[-1].cause) == ([b"a", "abort"], AbortCause.FENCED)
    assert [producer.commit(version=version) for version in (1, 2, 5)] == [OLD_EPOCH, FENCED, FENCED]
    assert [producer.add("orders", 0, version=version) for version in (1, 2)] == [[OLD_EPOCH], [FENCED]]
    assert [producer.add_offsets("group", version=version) for version in (1, 2)] == [OLD_EPOCH, FENCED]
    assert [producer.init(resume=True, version=version) for version in (3, 4)] == [OLD_EPOCH, FENCED]
    assert [producer.produce("orders", b"b", 1, version=version) for version in (3, 12)] == [OLD_EPOCH] * 2


def test_a_retried_request_for_a_new_epoch_gets_the_same_one(producer):
    unanswered = copy.copy(producer)
    assert (producer.init(resume=True), producer.epoch) == (NONE, 1)
    assert (unanswered.init(resume=True), unanswered.epoch) == (NONE, 1)


def test_bad_ids_and_timeouts_are_refused(wire, producer):
    assert [producer.init(timeout_ms) for timeout_ms in (0, 900_001)] == [ErrorCode.INVALID_TRANSACTION_TIMEOUT] * 2
    assert WireProducer(wire, "").init() == ErrorCode.INVALID_REQUEST
    assert WireProducer(wire, "stranger").commit() == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    producer.id += 1
    assert producer.add("orders", 0) == [ErrorCode.INVALID_PRODUCER_ID_MAPPING]


@both_flows
def test_a_transaction_is_aborted_at_its_timeout_and_its_producer_can_start_over(broker, wire, events, producer):
    producer.write("orders", b"a")
    broker.advance(30_000)
    producer.write("orders", b"b", 1)
    assert last_stable_offset(wire, "orders") == 0
    broker.advance(30_001)
    assert (contents(wire, "orders"), events[-1].cause) == ([b"a", "abort"], AbortCause.TIMED_OUT)
    assert producer.commit() == (ErrorCode.INVALID_TXN_STATE if producer.version_2 else FENCED)
    assert producer.init(resume=True) == NONE
    producer.write("orders", b"c")
    assert producer.commit() == NONE


def test_an_idle_id_expires(broker, producer):
    broker.advance(6 * DAY_MS)
    broker.run(broker.server.cluster.housekeeping.run_all)
    assert producer.describe().error_code == NONE
    broker.advance(DAY_MS + 1)
    broker.run(broker.server.cluster.housekeeping.run_all)
    assert producer.add("orders", 0) == [ErrorCode.INVALID_PRODUCER_ID_MAPPING]
    producer.wire = broker.restart()
    assert producer.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND


def test_a_deleted_topic_does_not_hold_up_the_rest_of_a_transaction(wire, producer):
    wire.create_topic("doomed")
    producer.write("doomed", b"a")
    producer.write("orders", b"b")
    wire.call(DeleteTopicsRequest(topic_names=["doomed"]), 5)
    assert producer.commit() == NONE
    assert contents(wire, "orders") == [b"b", "commit"]


def test_transactions_are_described_and_listed(broker, wire, producer):
    idle = WireProducer(wire, "audit").start()
    producer.add("orders", 1, 0)
    described = producer.describe()
    assert (described.transaction_state, described.topics) == ("Ongoing", [TopicData("orders", [0, 1])])
    broker.advance(5000)

    def listed(**filters):
        return {state.transactional_id for state in wire.call(ListTransactionsRequest(**filters)).transaction_states}

    assert listed() == {"audit", "billing"}
    assert listed(producer_id_filters=[idle.id]) == listed(transactional_id_pattern="a.*") == {"audit"}
    assert listed(state_filters=["Ongoing"], duration_filter=4000) == {"billing"}
    assert listed(state_filters=["Ongoing"], duration_filter=50_000) == listed(state_filters=["ongoing"]) == set()
    assert wire.call(ListTransactionsRequest(["Dead", "Odd"])).unknown_state_filters == ["Odd"]
    unbalanced = ListTransactionsRequest(transactional_id_pattern="(")
    assert wire.call(unbalanced).error_code == ErrorCode.INVALID_REGULAR_EXPRESSION


def test_transaction_version_2_is_announced(wire):
    response = wire.call(ApiVersionsRequest("client", "1.0"))
    assert FinalizedFeatureKey("transaction.version", 2, 2) in response.finalized_features
    assert response.finalized_features_epoch >= 0


@pytest.mark.parametrize(
    ("name", "code"), [("orders", NONE), ("__transaction_state", ErrorCode.INVALID_TOPIC_EXCEPTION)]
)
def test_a_topic_id_gives_the_same_right_to_write_as_its_name(wire, producer, name, code):
    request = produce_request("", batch_of(b"a"))
    request.topic_data[0].topic_id = wire.call(MetadataRequest([MetadataRequestTopic(name=name)])).topics[0].topic_id
    assert wire.call(request, 13).responses[0].partition_responses[0].error_code == code


def test_a_listing_pattern_is_re2_and_so_cannot_backtrack(wire):
    def listed(pattern):
        response = wire.call(ListTransactionsRequest(transactional_id_pattern=pattern))
        return response.error_code, len(response.transaction_states)

    WireProducer(wire, "a" * 100).start()
    assert listed("(a+)+b") == (NONE, 0)
    assert listed(r"\pL+") == (NONE, 1)
    assert listed(r"(a)\1+") == (ErrorCode.INVALID_REGULAR_EXPRESSION, 0)
