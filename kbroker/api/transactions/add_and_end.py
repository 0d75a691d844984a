"""AddPartitionsToTxn, AddOffsetsToTxn and EndTxn: what a transaction covers, and how it ends."""

from collections.abc import Callable

from kbroker.api.dispatch.access import Need, all_of, each_topic, on_group, on_transactional_id
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.security.resources import Operation, Resource, ResourceType
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from kbroker_protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnTopicResult,
)
from kbroker_protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition


def transaction_code(error: KafkaError, *, knows_fenced: bool) -> ErrorCode:
    """The nearest code that a client expects of its transaction coordinator."""
    if error.code == ErrorCode.PRODUCER_FENCED and not knows_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return coordinator_code(error)


def _partition_results(
    request: AddPartitionsToTxnRequest, code_of: Callable[[TopicPartition], ErrorCode]
) -> AddPartitionsToTxnResponse:
    results: dict[str, dict[int, AddPartitionsToTxnPartitionResult]] = {}
    for topic in request.v3_and_below_topics:
        for index in topic.partitions:
            result = AddPartitionsToTxnPartitionResult(index, code_of(TopicPartition(topic.name, index)))
            results.setdefault(topic.name, {})[index] = result
    topics = [AddPartitionsToTxnTopicResult(name, list(by_index.values())) for name, by_index in results.items()]
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=topics)


def _refuse_partitions(call: Call, request: AddPartitionsToTxnRequest, error: KafkaError) -> AddPartitionsToTxnResponse:
    return _partition_results(request, lambda _: transaction_code(error, knows_fenced=call.version >= 2))


_ADD_PARTITIONS_ACCESS = all_of(
    lambda call, request: [
        Need(Operation.WRITE, Resource(ResourceType.TRANSACTIONAL_ID, request.v3_and_below_transactional_id), True)
    ],
    each_topic(Operation.WRITE, lambda request: (topic.name for topic in request.v3_and_below_topics)),
)


# Later versions pass between brokers.
@handles(
    AddPartitionsToTxnRequest,
    versions=range(4),
    uses=Stored.TRANSACTIONS,
    access=_ADD_PARTITIONS_ACCESS,
    refuse=_refuse_partitions,
)
def add_partitions_to_txn(call: Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse:
    """Adds all of the partitions or none."""
    names = {TopicPartition(topic.name, index) for topic in request.v3_and_below_topics for index in topic.partitions}
    refusals: dict[TopicPartition, ErrorCode] = {}
    for name in names:
        try:
            call.partition(*name)
        except KafkaError as error:
            refusals[name] = error.code
    if refusals:
        return _partition_results(request, lambda name: refusals.get(name, ErrorCode.OPERATION_NOT_ATTEMPTED))
    producer = Producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
    call.cluster.transactions.add_partitions(request.v3_and_below_transactional_id, producer, names)
    return _partition_results(request, lambda _: ErrorCode.NONE)


def _refuse_offsets(call: Call, request: AddOffsetsToTxnRequest, error: KafkaError) -> AddOffsetsToTxnResponse:
    return AddOffsetsToTxnResponse(error_code=transaction_code(error, knows_fenced=call.version >= 2))


@handles(
    AddOffsetsToTxnRequest,
    versions=range(5),
    uses=Stored.TRANSACTIONS,
    access=all_of(on_transactional_id(Operation.WRITE), on_group(Operation.READ)),
    refuse=_refuse_offsets,
)
def add_offsets_to_txn(call: Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse:
    """A group's offsets are records like any others, in its partition of `__consumer_offsets`."""
    index = call.cluster.internal_topics[CONSUMER_OFFSETS].partition_for(request.group_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    call.cluster.transactions.add_partitions(
        request.transactional_id, producer, {TopicPartition(CONSUMER_OFFSETS, index)}
    )
    return AddOffsetsToTxnResponse()


def _refuse_end(call: Call, request: EndTxnRequest, error: KafkaError) -> EndTxnResponse:
    return EndTxnResponse(error_code=transaction_code(error, knows_fenced=call.version >= 2))


@handles(
    EndTxnRequest,
    versions=range(6),
    uses=Stored.TRANSACTIONS | Stored.METADATA,
    access=on_transactional_id(Operation.WRITE),
    refuse=_refuse_end,
)
@paced
def end_txn(call: Call, request: EndTxnRequest) -> Steps[EndTxnResponse]:
    """Success means that the markers are written, so the producer's next transaction never has to wait."""
    producer, is_version_2 = Producer(request.producer_id, request.producer_epoch), call.version >= 5
    next_producer = yield from call.cluster.transactions.end(
        request.transactional_id, producer, commit=request.committed, is_version_2=is_version_2
    )
    return EndTxnResponse(producer_id=next_producer.id, producer_epoch=next_producer.epoch)
