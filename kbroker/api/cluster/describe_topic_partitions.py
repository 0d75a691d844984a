"""DescribeTopicPartitions: topics in name order, a page of partitions at a time. Unlike Metadata, it creates none."""

from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.broker.topics.topic import Topic
from kbroker.controller.partition_state import NO_LEADER
from kbroker.security.resources import Operation, Resource, ResourceType
from kbroker.topics.names import INTERNAL_TOPICS, check_topic_name
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition,
    DescribeTopicPartitionsResponseTopic,
)


def _refuse(call: Call, request: DescribeTopicPartitionsRequest, error: KafkaError) -> DescribeTopicPartitionsResponse:
    return DescribeTopicPartitionsResponse(topics=[_not_described(wanted.name, error) for wanted in request.topics])


@handles(
    DescribeTopicPartitionsRequest,
    versions=range(1),
    access=each_topic(Operation.DESCRIBE, lambda request: (topic.name for topic in request.topics)),
    refuse=_refuse,
)
def describe_topic_partitions(call: Call, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse:
    cursor = request.cursor or Cursor()
    room = min(max(request.response_partition_limit, 1), call.config.max_request_partition_size_limit)
    response = DescribeTopicPartitionsResponse()
    for name in sorted(name for name in _asked_for(call, request) if name >= cursor.topic_name):
        if not room:
            response.next_cursor = Cursor(name, 0)
            break
        try:
            call.check(ResourceType.TOPIC, name)
            check_topic_name(name)
            topic = call.topic(name)
            remaining = range(cursor.partition_index if name == cursor.topic_name else 0, topic.partition_count)
            described = _describe(call, topic, remaining[:room])
        except KafkaError as error:
            remaining, described = range(0), _not_described(name, error)
        if described.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
            described.topic_authorized_operations = call.authorized_operations(Resource(ResourceType.TOPIC, name))
        response.topics.append(described)
        if len(remaining) > room:
            response.next_cursor = Cursor(name, remaining[room])
            break
        room -= len(remaining)
    return response


def _asked_for(call: Call, request: DescribeTopicPartitionsRequest) -> set[str]:
    names, cursor = {wanted.name for wanted in request.topics}, request.cursor
    if cursor and (cursor.partition_index < 0 or (names and cursor.topic_name not in names)):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    return names or {topic.name for topic in call.cluster.topics if call.may_see(ResourceType.TOPIC, topic.name)}


def _describe(call: Call, topic: Topic, indexes: range) -> DescribeTopicPartitionsResponseTopic:
    image = call.image
    partitions = [
        DescribeTopicPartitionsResponsePartition(
            partition_index=index,
            leader_id=state.leader,
            leader_epoch=state.leader_epoch,
            replica_nodes=list(state.replicas),
            isr_nodes=list(state.in_sync),
            eligible_leader_replicas=list(state.eligible),
            last_known_elr=[state.last_leader] if state.last_leader != NO_LEADER else [],
            offline_replicas=[each for each in state.replicas if each not in image.live],
        )
        for index in indexes
        if (state := image.state_of(topic.partitions[index]))
    ]
    return DescribeTopicPartitionsResponseTopic(
        name=topic.name, topic_id=topic.topic_id, is_internal=topic.is_internal, partitions=partitions
    )


def _not_described(name: str, error: KafkaError) -> DescribeTopicPartitionsResponseTopic:
    is_internal = name in INTERNAL_TOPICS and error.code != ErrorCode.TOPIC_AUTHORIZATION_FAILED
    return DescribeTopicPartitionsResponseTopic(error.code, name, is_internal=is_internal)
