"""Metadata: the broker's address and its topics. The only request that creates a topic by naming it."""

from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps, until_safe
from kbroker.broker.topics.assignments import check_replication_factor
from kbroker.broker.topics.topic import Topic
from kbroker.controller.partition_state import NO_LEADER
from kbroker.security.resources import CLUSTER, Operation, Resource, ResourceType
from kbroker.topics.names import INTERNAL_TOPICS, check_topic_name
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.metadata import (
    MetadataRequest,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponsePartition,
    MetadataResponseTopic,
)
from kbroker_protocol.schema import ZERO_UUID


def _asked_for(request: MetadataRequest) -> list[str | bytes]:
    """Names or ids, each once. As in Kafka, if any topic is asked for by id then the names are ignored."""
    topics = request.topics or []
    ids: list[str | bytes] = [topic.topic_id for topic in topics if topic.topic_id != ZERO_UUID]
    return list(dict.fromkeys(ids or [topic.name or "" for topic in topics]))


def _refuse(call: Call, request: MetadataRequest, error: KafkaError) -> MetadataResponse:
    topics = [_refuse_topic(name_or_id, error) for name_or_id in _asked_for(request)]
    return MetadataResponse(topics=topics, error_code=error.code)


@handles(MetadataRequest, versions=range(14), access=each_topic(Operation.DESCRIBE, _asked_for), refuse=_refuse)
@paced
def metadata(call: Call, request: MetadataRequest) -> Steps[MetadataResponse]:
    if call.version < 12 and any(topic.name is None or topic.topic_id != ZERO_UUID for topic in request.topics or []):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    cluster = call.cluster
    if request.topics is None or (call.version == 0 and not request.topics):
        topics = [_describe(call, topic) for topic in cluster.topics if call.may_see(ResourceType.TOPIC, topic.name)]
        topics = [topic for topic in topics if not topic.error_code]
    else:
        topics, has_created = [], False
        for name_or_id in _asked_for(request):
            yield None
            is_missing = not cluster.topics.find(name_or_id)
            topics.append(_look_up(call, request, name_or_id))
            has_created |= is_missing and cluster.topics.find(name_or_id) is not None
        if has_created:
            yield from until_safe(cluster.metadata.when_safe())
    if request.include_topic_authorized_operations:
        for topic in topics:
            if topic.name is not None and topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                topic.topic_authorized_operations = call.authorized_operations(Resource(ResourceType.TOPIC, topic.name))
    brokers = [MetadataResponseBroker(*call.endpoint_of(node_id)) for node_id in sorted(call.image.live)]
    response = MetadataResponse(
        brokers=brokers, cluster_id=cluster.id, controller_id=call.image.controller_id, topics=topics
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorized_operations(CLUSTER)
    return response


def _look_up(call: Call, request: MetadataRequest, name_or_id: str | bytes) -> MetadataResponseTopic:
    try:
        if isinstance(name_or_id, str) and not call.cluster.topics.find(name_or_id):
            _meet_missing(call, request, name_or_id)
        return _describe(call, call.topic(name_or_id))
    except KafkaError as error:
        return _refuse_topic(name_or_id, error)


def _meet_missing(call: Call, request: MetadataRequest, name: str) -> None:
    call.check(ResourceType.TOPIC, name)
    is_wanted = request.allow_auto_topic_creation and call.config.auto_create_topics_enable
    if is_wanted and not call.may(Operation.CREATE, CLUSTER):
        call.require(Operation.CREATE, Resource(ResourceType.TOPIC, name))
    check_topic_name(name)
    if is_wanted:
        _auto_create(call, name)


def _auto_create(call: Call, name: str) -> None:
    cluster = call.cluster
    if cluster.topics.is_being_made(name) or not cluster.links.reaches_controller(call.node.id):
        raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE)
    if name in cluster.internal_topics:
        cluster.internal_topics[name].ensure()
    else:
        check_replication_factor(cluster.config, cluster.config.default_replication_factor)
        cluster.topics.create(name, cluster.config.num_partitions, {}, reason=f"client {call.client_id!r} named it")
        if cluster.topics.was_just_deleted(name):
            # Kafka says this of every topic that it is creating, and clients rely on it to confirm a deletion.
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)


def _describe(call: Call, topic: Topic) -> MetadataResponseTopic:
    image = call.image
    described = MetadataResponseTopic(name=topic.name, topic_id=topic.topic_id, is_internal=topic.is_internal)
    for index, state in enumerate(filter(None, map(image.state_of, topic.partitions))):
        described.partitions.append(
            MetadataResponsePartition(
                error_code=ErrorCode.LEADER_NOT_AVAILABLE if state.leader == NO_LEADER else ErrorCode.NONE,
                partition_index=index,
                leader_id=state.leader,
                leader_epoch=state.leader_epoch,
                replica_nodes=list(state.replicas),
                isr_nodes=list(state.in_sync),
                offline_replicas=[each for each in state.replicas if each not in image.live],
            )
        )
    if call.version == 0:
        for partition in described.partitions:
            _hide_offline_replicas(partition)
    if not described.partitions:  # it was made after this node was cut off
        return _refuse_topic(topic.name, KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION))
    return described


def _hide_offline_replicas(partition: MetadataResponsePartition) -> None:
    """The oldest clients look up each replica among the brokers."""
    if offline := partition.offline_replicas:
        partition.replica_nodes = [each for each in partition.replica_nodes if each not in offline]
        partition.error_code = partition.error_code or ErrorCode.REPLICA_NOT_AVAILABLE


def _refuse_topic(name_or_id: str | bytes, error: KafkaError) -> MetadataResponseTopic:
    if isinstance(name_or_id, str):
        is_internal = name_or_id in INTERNAL_TOPICS and error.code != ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return MetadataResponseTopic(error_code=error.code, name=name_or_id, is_internal=is_internal)
    return MetadataResponseTopic(error_code=error.code, name=None, topic_id=name_or_id)
