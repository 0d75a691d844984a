"""DescribeProducers: the idempotent and transactional producers that a partition remembers."""

from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import check_repeats
from kbroker.security.resources import Operation
from kbroker.topics.names import check_topic_name
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.describe_producers import (
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionResponse,
    ProducerState,
    TopicResponse,
)

_NO_TRANSACTION = -1


def _refuse(call: Call, request: DescribeProducersRequest, error: KafkaError) -> DescribeProducersResponse:
    topics = [
        TopicResponse(
            topic.name, [PartitionResponse(index, error.code, error.message) for index in topic.partition_indexes]
        )
        for topic in request.topics
    ]
    return DescribeProducersResponse(topics=topics)


@handles(
    DescribeProducersRequest,
    versions=range(1),
    access=each_topic(Operation.READ, lambda request: (topic.name for topic in request.topics)),
    refuse=_refuse,
)
def describe_producers(call: Call, request: DescribeProducersRequest) -> DescribeProducersResponse:
    check_repeats(call, ((topic.name, index) for topic in request.topics for index in topic.partition_indexes))
    topics = [
        TopicResponse(topic.name, [_describe(call, topic.name, index) for index in topic.partition_indexes])
        for topic in request.topics
    ]
    return DescribeProducersResponse(topics=topics)


def _describe(call: Call, name: str, index: int) -> PartitionResponse:
    try:
        check_topic_name(name)
        producers = call.replica(name, index).log.producers
    except KafkaError as error:
        return PartitionResponse(index, error.code, error.message)
    states = [
        ProducerState(
            producer_id,
            producer.epoch,
            producer.last_sequence,
            producer.last_timestamp_ms,
            producer.coordinator_epoch,
            producers.open_transactions.get(producer_id, _NO_TRANSACTION),
        )
        for producer_id, producer in producers.by_id.items()
    ]
    return PartitionResponse(index, active_producers=states)
